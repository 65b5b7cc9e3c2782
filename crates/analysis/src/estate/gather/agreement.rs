//! One answer from those of all alternatives: theirs where they agree, and otherwise unknown.

use std::collections::HashSet;
use std::hash::Hash;

use indexmap::IndexMap;
use keelgate_iam::Caller;
use keelgate_sets::Answer;

use super::{Alternative, Estates, Reading};

impl Reading {
    /// The end of a sentence which says that only this reading gives some answer.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Whole => ": name it with -f",
            Self::Apart => " without the folders beside it: name one with -f",
            Self::SelfRun => ": say where they run with --via or a Config",
        }
    }
}

impl Estates {
    /// Why there is no one answer, given that of each alternative in their order.
    pub fn disagreement(&self, answers: &[Answer]) -> Option<String> {
        let whole = || self.all().zip(answers).filter(|(it, _)| !it.is_partial()).map(|(_, answer)| *answer);
        let first = *answers.first()?;
        if whole().any(|answer| answer != first) {
            let place = |wanted: Answer| self.name(|at| answers.get(at) == Some(&wanted));
            let found =
                [Answer::Yes, Answer::Unknown, Answer::No].into_iter().filter(|it| whole().any(|own| own == *it));
            let parts: Vec<String> = found.map(|answer| format!("{} in {}", answer.as_str(), place(answer))).collect();
            return Some(format!("it is {}: name one of them with -f", parts.join(", and ")));
        }
        let alone =
            self.all().zip(answers).enumerate().find(|(_, (it, answer))| it.is_partial() && **answer != Answer::No);
        let alone = alone.map(|(position, (it, answer))| {
            format!("it is {} in {}{}", answer.as_str(), self.name(|at| at == position), it.reading.remedy())
        });
        alone.or_else(|| self.untried.clone()).filter(|_| first == Answer::No)
    }

    /// Joins the lists that the alternatives give, in their order. What is missing from a list is a no there. Each
    /// item comes with the reason why it is unknown, if they disagree on it.
    pub fn join<T, K: Eq + Hash>(
        &self,
        lists: Vec<Vec<T>>,
        key: impl Fn(&T) -> K,
        answer: impl Fn(&T) -> Answer,
    ) -> Vec<(T, Option<String>)> {
        let count = lists.len();
        if count == 1 {
            return lists.into_iter().flatten().map(|item| (item, None)).collect();
        }
        // A list may have one key twice, such as for a yes and for an unknown.
        let mut joined: IndexMap<(K, usize), (T, Vec<Answer>)> = IndexMap::new();
        for (position, list) in lists.into_iter().enumerate() {
            let mut repeats: IndexMap<K, usize> = IndexMap::new();
            for item in list {
                let (own, repeat) = (answer(&item), *repeats.entry(key(&item)).and_modify(|it| *it += 1).or_default());
                let answers = match joined.entry((key(&item), repeat)) {
                    indexmap::map::Entry::Vacant(slot) => &mut slot.insert((item, vec![Answer::No; count])).1,
                    indexmap::map::Entry::Occupied(slot) => {
                        let (shown, answers) = slot.into_mut();
                        if answer(shown) == Answer::No && own != Answer::No {
                            *shown = item;
                        }
                        answers
                    }
                };
                answers.get_mut(position).into_iter().for_each(|slot| *slot = own);
            }
        }
        joined.into_values().map(|(item, answers)| (item, self.disagreement(&answers))).collect()
    }

    /// Why it is not known who an IAM caller is: the alternatives map it differently, or what maps it may be unread.
    pub fn doubt_of_login(&self, caller: &Caller) -> Option<String> {
        let login =
            |it: &Alternative| it.estate.log_in(caller).ok().map(|login| (login.identity.user, login.identity.groups));
        let (first, all) = (login(&self.first), self.all().map(|it| (it.is_partial(), login(it))).collect::<Vec<_>>());
        let other = all.iter().position(|(is_partial, own)| !is_partial && *own != first);
        let of_other = other.map(|other| {
            let [one, another] = [0, other].map(|wanted| self.name(|at| at == wanted));
            format!("{one} and {another} do not map the caller alike: name one of them with -f")
        });
        of_other.or_else(|| self.first.estate.unread_mappings().filter(|_| first.is_none()))
    }

    /// The folders to name in order to get the alternatives at these positions, such as `envs/prod`.
    pub fn name(&self, is_meant: impl Fn(usize) -> bool) -> String {
        const MAX_NAMED: usize = 3;
        let whole = || self.all().enumerate().filter(|(_, it)| !it.is_partial());
        let is_meant = &is_meant;
        let picks = |wanted| whole().filter(move |(at, _)| is_meant(*at) == wanted).flat_map(|(_, it)| &it.picks);
        let mut seen: HashSet<&String> = picks(false).collect();
        let mut names: Vec<&str> = picks(true).filter(|pick| seen.insert(pick)).map(String::as_str).collect();
        // Otherwise no folder tells them from the others, and only a combination does.
        let word = if names.is_empty() { " with " } else { ", " };
        if names.is_empty() {
            let meant = self.all().enumerate().find(|(at, _)| is_meant(*at));
            names.extend(meant.iter().flat_map(|(_, it)| &it.picks).map(String::as_str));
        }
        let more =
            if names.len() > MAX_NAMED { format!(" and {} more", names.len() - MAX_NAMED) } else { String::new() };
        names.truncate(MAX_NAMED);
        let folders = names.join(word) + &more;
        let is_self_run = self.all().enumerate().any(|(at, it)| is_meant(at) && it.reading == Reading::SelfRun)
            && whole().all(|(at, _)| !is_meant(at));
        match (is_self_run, folders.is_empty()) {
            (false, _) => folders,
            (true, true) => "a cluster whose API server asks the Policies".into(),
            (true, false) => format!("{folders} if its API server asks the Policies"),
        }
    }
}
