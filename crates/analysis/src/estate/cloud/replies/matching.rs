//! Works out which bucket, key or account a reply is about when the reply does not say. It tries the previous reply in
//! the same file, then the file's path, and then whether only one candidate is left.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use keelgate_document::Problem;
use keelgate_iam::is_account_id;
use keelgate_iam::policy::account_in;

use super::command::{Command, Subject, bucket_in, is_plain, only, resources};
use super::{Keys, Reply, has_more, items, text};
use crate::estate::cloud::Cloud;

/// The words that may stand before and after a name in a file's name, as in `get-bucket-encryption-logs.json`.
const FILLERS: &str = "access account alias aws block bpa bucket encryption for get json key kms list location of pab \
    parents policies policy public rcp resource s3 s3api scp tags target targets yaml yml";
/// The lengths of the five parts of a key's ID.
const UUID: [usize; 5] = [8, 4, 4, 4, 12];

/// What the last replies of the file that is being read were about.
#[derive(Debug, Clone, Default)]
pub(super) struct Order {
    file: Option<Arc<str>>,
    subject: Option<Subject>,
    /// The commands whose reply about that subject is complete. Another one of these is about something else.
    answered: Vec<Command>,
    /// The commands that had a reply before any subject was named. In such a file a name may follow the reply that it
    /// belongs to, so the order proves nothing for these commands.
    leading: Vec<Command>,
}

impl Order {
    /// The subject of the next reply: the `stated` one, or else that of the reply before it.
    pub(super) fn next(
        &mut self,
        file: &Arc<str>,
        command: Command,
        stated: Option<Subject>,
        has_more: bool,
    ) -> Option<Subject> {
        if self.file.as_ref() != Some(file) {
            *self = Self { file: Some(Arc::clone(file)), ..Self::default() };
        }
        let is_open = !self.answered.contains(&command) && !self.leading.contains(&command);
        // After an account's buckets, a list of policies is as likely to be that of the whole organization.
        let follows = command != Command::Policies || !self.answered.contains(&Command::Buckets);
        let subject =
            stated.or_else(|| self.subject.clone().filter(|it| is_open && follows && command.may_be_about(it)));
        if subject.is_none() && !self.answered.contains(&command) && !self.leading.contains(&command) {
            self.leading.push(command);
        }
        if subject != self.subject {
            (self.subject, self.answered) = (subject.clone(), Vec::new());
        }
        if !has_more && subject.is_some() && !self.answered.contains(&command) {
            self.answered.push(command);
        }
        subject
    }
}

/// Gives each reply its subject where that can be told, and warns of the others. A key ends up named by its ARN
/// wherever the inputs have that.
pub(super) fn settle(replies: &mut [Reply], cloud: &mut Cloud, warnings: &mut Vec<Problem>) -> Keys {
    let known = Known::of(replies, cloud);
    for reply in replies.iter_mut() {
        let subject = reply.subject.take().or_else(|| known.in_path(reply.command, &reply.location.file));
        reply.subject = subject.and_then(|it| known.full_name(it));
    }
    by_elimination(replies, &known, cloud);
    drop_rivals(replies, warnings);
    for reply in replies.iter().filter(|it| it.subject.is_none()) {
        let Some(key) = reply.command.key_to_add() else { continue };
        let message = "this reply of AWS does not say what it is about, so the answers that it may bear on are unknown";
        warnings.push(Problem::new(reply.location.clone(), message, format!("add {key} to it")));
    }
    known.keys
}

/// All that a reply may be about.
#[derive(Default)]
struct Known {
    /// What other replies tell of, and the accounts that were read.
    described: BTreeSet<Subject>,
    /// The buckets and keys that users' and roles' policies name.
    mentioned: BTreeSet<Subject>,
    /// Buckets by name, keys by alias, and control policies by name.
    names: HashMap<String, BTreeSet<Subject>>,
    keys: Keys,
}

impl Known {
    fn of(replies: &[Reply], cloud: &Cloud) -> Self {
        let mut known = Self::default();
        known.described.extend(cloud.surroundings.accounts.iter().cloned().map(Subject::Account));
        replies.iter().for_each(|reply| known.learn(reply));
        let mut seen = HashSet::new();
        let policies = cloud.principals.values().flat_map(|it| &it.permissions.policies);
        let documents = policies.filter_map(|it| it.document.as_ref()).filter(|it| seen.insert(Arc::as_ptr(it)));
        for arn in documents.flat_map(|it| resources(it)) {
            let key = Some(arn).filter(|it| is_key_arn(it)).map(|it| Subject::Key(it.into()));
            let subject = key.or_else(|| Some(Subject::Bucket(bucket_in(arn)?.into())));
            known.mentioned.extend(subject.filter(|it| is_plain(it.name())));
        }
        for subject in known.described.iter().chain(&known.mentioned) {
            match subject {
                Subject::Bucket(name) => _ = known.names.entry(name.clone()).or_default().insert(subject.clone()),
                Subject::Key(arn) => _ = known.keys.entry(last_part(arn).into()).or_default().insert(arn.clone()),
                _ => {}
            }
        }
        known
    }

    fn learn(&mut self, reply: &Reply) {
        let stated = reply.subject.clone().filter(|it| matches!(it, Subject::Bucket(_) | Subject::Policy(_)));
        self.described.extend(stated);
        let buckets = reply.items("Buckets").iter().filter_map(|it| text(it, "/Name"));
        self.described.extend(buckets.map(|name| Subject::Bucket(name.into())));
        let rules = reply.body.get("ServerSideEncryptionConfiguration").map_or(&[][..], |it| items(it, "Rules"));
        let keys = (rules.iter().map(|it| text(it, "/ApplyServerSideEncryptionByDefault/KMSMasterKeyID")))
            .chain(reply.items("Keys").iter().map(|it| text(it, "/KeyArn")))
            .chain(reply.items("SecretList").iter().chain([&*reply.body]).map(|it| text(it, "/KmsKeyId")))
            .chain([reply.about()]);
        self.described.extend(keys.flatten().filter(|it| is_key_arn(it)).map(|arn| Subject::Key(arn.into())));
        for (alias, key) in reply.items("Aliases").iter().filter_map(super::resources::alias) {
            self.names.entry(last_part(alias).into()).or_default().insert(Subject::Key(key.clone()));
            self.described.insert(Subject::Key(key));
        }
        for summary in reply.items("Policies").iter().chain(reply.body.pointer("/Policy/PolicySummary")) {
            let Some(policy) = text(summary, "/Id").map(|id| Subject::Policy(id.into())) else { continue };
            self.names.entry(text(summary, "/Name").unwrap_or_default().into()).or_default().insert(policy.clone());
            self.described.insert(policy);
        }
    }

    /// A key by its ARN, if that is known. None if its ID is that of several keys.
    fn full_name(&self, subject: Subject) -> Option<Subject> {
        match &subject {
            Subject::Key(id) => {
                self.keys.get(id).map_or(Some(subject.clone()), |all| only(all).cloned().map(Subject::Key))
            }
            _ => Some(subject),
        }
    }

    /// The subject that the innermost part of a path names, of those that name any.
    fn in_path(&self, command: Command, path: &str) -> Option<Subject> {
        let parts = path.rsplit(['/', '\\']);
        // The list of all policies looks like that of one target's, and may well lie in the folder of an account.
        let depth = if command == Command::Policies && !path.contains("target") { 1 } else { usize::MAX };
        let found = |part: &str| {
            let named = names_in(part).filter_map(|name| self.names.get(name)).flatten().cloned();
            let all: BTreeSet<Subject> = named.chain(ids_in(part)).filter(|it| command.may_be_about(it)).collect();
            // An account's ID beside a bucket's name, or within it, only says whose the bucket is.
            let has_bucket = all.iter().any(|it| matches!(it, Subject::Bucket(_)));
            let all: Vec<_> = all.into_iter().filter(|it| !has_bucket || matches!(it, Subject::Bucket(_))).collect();
            (!all.is_empty()).then(|| only(all))
        };
        let subject = parts.take(depth).find_map(found)??;
        // A folder with an account's ID also holds the replies about its buckets.
        let name = path.rsplit(['/', '\\']).next().unwrap_or_default();
        let is_of_account = ["account", "s3control", subject.name()].iter().any(|word| name.contains(word));
        let is_in_doubt = command == Command::PublicAccessBlock && matches!(subject, Subject::Account(_));
        (!is_in_doubt || is_of_account).then_some(subject)
    }
}

/// Assigns a subject where a command has exactly one reply without one, and the inputs hold exactly one candidate.
fn by_elimination(replies: &mut [Reply], known: &Known, cloud: &mut Cloud) {
    let commands: BTreeSet<Command> =
        replies.iter().map(|it| it.command).filter(|it| it.key_to_add().is_some()).collect();
    for command in commands {
        let (mut open, placed): (Vec<&mut Reply>, Vec<&mut Reply>) =
            replies.iter_mut().filter(|it| it.command == command).partition(|it| it.subject.is_none());
        let Some(file) = open.first().map(|it| Arc::clone(&it.location.file)) else { continue };
        let is_account = |subject: &&Subject| matches!(subject, Subject::Account(_));
        let wants_account =
            command != Command::PublicAccessBlock || file.contains("s3control") || file.contains("account");
        let among = |all: &BTreeSet<Subject>| -> Vec<Subject> {
            let is_fit = |it: &&Subject| command != Command::PublicAccessBlock || is_account(it) == wants_account;
            all.iter().filter(|it| command.may_be_about(it)).filter(is_fit).cloned().collect()
        };
        let described = among(&known.described);
        let candidate = only(if described.is_empty() { among(&known.mentioned) } else { described });
        let candidate = candidate.filter(|it| placed.iter().all(|other| other.subject.as_ref() != Some(it)));
        let Some(subject) = candidate.filter(|_| open.iter().filter(|it| !has_more(&it.body)).count() <= 1) else {
            continue;
        };
        cloud.remarks.insert(format!(
            "{file} does not say what it is about, and is taken to be about {}, the only candidate among the inputs.",
            subject.name()
        ));
        open.iter_mut().for_each(|reply| reply.subject = Some(subject.clone()));
    }
}

/// Replies that name the same subject are alternatives, or replace one another. Where a subject was only inferred and
/// replies about it differ, the inference may be wrong, and neither can be relied on.
fn drop_rivals(replies: &mut [Reply], warnings: &mut Vec<Problem>) {
    let mut groups: HashMap<(Command, Subject), Vec<&mut Reply>> = HashMap::new();
    for reply in replies.iter_mut().filter(|it| it.command.has_one_page()) {
        if let Some(subject) = reply.subject.clone() {
            groups.entry((reply.command, subject)).or_default().push(reply);
        }
    }
    let mut problems = Vec::new();
    for ((command, subject), group) in groups {
        // Replies that name a key once by ARN and once by ID were not recognised as alternatives earlier, so they are
        // still rivals here.
        let is_named_alike =
            group.iter().all(|it| it.is_stated) && only(group.iter().map(|it| text(&it.body, "/KeyId"))).is_some();
        let is_same = |a: &Reply, b: &Reply| a.body == b.body || (a.document.is_some() && a.document == b.document);
        if is_named_alike || group.iter().zip(group.iter().skip(1)).all(|(a, b)| is_same(a, b)) {
            continue;
        }
        for reply in group {
            if command.policy(&reply.body).is_none() {
                reply.subject.take_if(|_| !reply.is_stated);
                continue;
            }
            reply.document = None;
            let message = format!(
                "this is one of several that seem to be the {} of {}, so that is unknown",
                command.what(),
                subject.name()
            );
            let fix = format!("add {} to each", command.key_to_add().unwrap_or("its ARN"));
            problems.push(Problem::new(reply.location.clone(), message, fix));
        }
    }
    problems.sort_by(|a, b| (&a.location.file, a.location.line).cmp(&(&b.location.file, b.location.line)));
    warnings.extend(problems);
}

fn is_key_arn(text: &str) -> bool {
    text.contains(":kms:") && text.contains(":key/") && account_in(text).is_some() && is_plain(text)
}

fn last_part(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

/// What is left of a file's or a folder's name as the fillers at either end are taken off, one by one.
fn names_in(part: &str) -> impl Iterator<Item = &str> {
    const SEPARATORS: [char; 3] = ['-', '_', '.'];
    let is_filler = |word: &str| FILLERS.split(' ').any(|it| it == word) || is_account_id(word);
    let without_first =
        move |rest: &&'_ str| rest.split_once(SEPARATORS).filter(|it| is_filler(it.0)).map(|it| it.1.len());
    let without_last =
        move |rest: &&'_ str| rest.rsplit_once(SEPARATORS).filter(|it| is_filler(it.1)).map(|it| it.0.len());
    let tails = std::iter::successors(Some(part), move |rest| rest.get(rest.len() - without_first(rest)?..));
    tails.flat_map(move |tail| std::iter::successors(Some(tail), move |rest| rest.get(..without_last(rest)?)))
}

/// The IDs of accounts, keys, policies, units and roots in a file's or a folder's name.
fn ids_in(part: &str) -> Vec<Subject> {
    type Naming = fn(String) -> Subject;
    let words: Vec<&str> = part.split(|it: char| !it.is_ascii_alphanumeric()).collect();
    let is_hex = |word: &str, length| word.len() == length && word.bytes().all(|it| it.is_ascii_hexdigit());
    let (mut rest, mut found) = (words.as_slice(), Vec::new());
    loop {
        let (length, subject): (usize, Option<Naming>) = match rest {
            [] => return found,
            [_, _, _, _, _, ..] if rest.iter().zip(UUID).all(|(word, length)| is_hex(word, length)) => {
                (5, Some(Subject::Key))
            }
            ["mrk", id, ..] if is_hex(id, 32) => (2, Some(Subject::Key)),
            ["p", id, ..] if id.len() >= 8 => (2, Some(Subject::Policy)),
            ["ou", root, id, ..] if root.len() >= 4 && id.len() >= 8 => (3, Some(Subject::Unit)),
            ["r", id, ..] if id.len() >= 4 && !FILLERS.split(' ').any(|it| it == *id) => (2, Some(Subject::Unit)),
            [id, ..] if is_account_id(id) => (1, Some(Subject::Account)),
            _ => (1, None),
        };
        let (id, after) = rest.split_at(length);
        found.extend(subject.map(|subject| subject(id.join("-"))));
        rest = after;
    }
}
