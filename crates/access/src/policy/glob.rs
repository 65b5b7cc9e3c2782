//! Patterns in which `*` stands for any text, and nothing else is special.

/// One pattern of a Policy.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Glob(String);

/// A pattern from each text.
pub(super) fn globs(texts: &[&str]) -> Vec<Glob> {
    texts.iter().copied().map(Glob::new).collect()
}

impl Glob {
    /// A pattern from its text.
    pub fn new(pattern: impl Into<String>) -> Self {
        Self(pattern.into())
    }

    /// The pattern as written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether it has no `*`.
    pub fn is_literal(&self) -> bool {
        !self.0.contains('*')
    }

    /// Whether it matches every text.
    pub fn is_everything(&self) -> bool {
        !self.0.is_empty() && self.0.bytes().all(|byte| byte == b'*')
    }

    /// Whether it matches the whole of `text`. Takes linear time.
    pub fn matches(&self, text: &str) -> bool {
        let Some((prefix, after_prefix)) = self.0.split_once('*') else { return self.0 == text };
        let (middle, suffix) = after_prefix.rsplit_once('*').unwrap_or(("", after_prefix));
        let between = text.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
        let mut pieces = middle.split('*').filter(|piece| !piece.is_empty());
        between.and_then(|text| pieces.try_fold(text, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
    }

    /// Patterns for the rest of each text that it matches, and that is longer than `start` and begins with it.
    pub(super) fn after(&self, start: &str) -> Vec<Self> {
        // Each character of the pattern but `*` takes up one of `start`, so no later split can match it.
        let splits = self.0.match_indices(|character| character != '*').map(|(at, _)| at).chain([self.0.len()]);
        let rests = splits.take(start.len() + 1).filter_map(|at| {
            let (head, rest) = self.0.split_at_checked(at)?;
            let star = if head.ends_with('*') { "*" } else { "" };
            Self::new(head).matches(start).then(|| Self(format!("{star}{rest}")))
        });
        rests.filter(|rest| !rest.0.is_empty()).collect()
    }

    /// Whether it matches some text that starts with `start`.
    pub(super) fn matches_some_starting_with(&self, start: &str) -> bool {
        match self.0.split_once('*') {
            Some((prefix, _)) => prefix.starts_with(start) || start.starts_with(prefix),
            None => self.0.starts_with(start),
        }
    }

    /// Whether it matches some text that ends with `end`.
    pub(super) fn matches_some_ending_with(&self, end: &str) -> bool {
        match self.0.rsplit_once('*') {
            Some((_, suffix)) => suffix.ends_with(end) || end.ends_with(suffix),
            None => self.0.ends_with(end),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_definition(pattern: &[u8], text: &[u8]) -> bool {
        match pattern.split_first() {
            None => text.is_empty(),
            Some((b'*', rest)) => (0..=text.len()).any(|skipped| by_definition(rest, &text[skipped..])),
            Some((first, rest)) => text.first() == Some(first) && by_definition(rest, &text[1..]),
        }
    }

    #[test]
    fn agrees_with_the_definition() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut word = |letters: &[char]| {
            (0..random.usize(..7)).map(|_| letters[random.usize(..letters.len())]).collect::<String>()
        };
        for _ in 0..20_000 {
            let (pattern, text) = (word(&['a', 'é', '*']), word(&['a', 'é']));
            assert_eq!(
                Glob::new(&pattern).matches(&text),
                by_definition(pattern.as_bytes(), text.as_bytes()),
                "{pattern} {text}"
            );
            let (start, rests) = ("aéa", Glob::new(&pattern).after("aéa"));
            assert!(
                text.is_empty()
                    || rests.iter().any(|rest| rest.matches(&text))
                        == by_definition(pattern.as_bytes(), format!("{start}{text}").as_bytes()),
                "{pattern} {text}"
            );
        }
    }
}
