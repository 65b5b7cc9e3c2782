//! Reads the replies of S3, Secrets Manager, KMS and Organizations into [`Surroundings`].
//!
//! Many of them do not say which bucket, key or account they are about. So all are kept until every input is read,
//! then `matching` finds their subjects, and only then `resources` and `organization` take in what they say.

mod command;
mod matching;
mod organization;
mod pages;
mod resources;

use std::collections::HashMap;
use std::sync::Arc;

use command::{Command, Subject};
use keelgate_document::{Field, Location, Node, Object, Problem, Reader, Repeats};
use keelgate_iam::policy::{Document, DocumentError};
pub(super) use pages::with_reader;
pub(crate) use pages::{for_each_page, is_reply};
use serde_json::Value;

use super::{Cloud, REPLY_KIND};

/// The output of one command.
#[derive(Debug, Clone)]
struct Reply {
    command: Command,
    /// None as long as it is not known.
    subject: Option<Subject>,
    /// The reply names its subject itself.
    is_stated: bool,
    /// Every scalar is text, as it was written.
    body: Arc<Value>,
    /// The policy in it, unless it has none or that does not parse.
    document: Option<Arc<Document>>,
    location: Location,
}

/// The replies that were read so far.
#[derive(Debug, Clone, Default)]
pub(super) struct Replies {
    all: Vec<Reply>,
    order: matching::Order,
}

impl Replies {
    /// False for a document of another sort.
    pub(super) fn read(&mut self, root: &Field<'_>) -> bool {
        let Some((node, command)) = root.node().and_then(|node| Some((node, Command::of(node)?))) else { return false };
        let (body, stated) = (Arc::new(as_text(root)), command.subject(node));
        let warn = |error: &DocumentError| {
            let message = format_args!("has a policy that cannot be read, so what it allows is unknown: {error}");
            root.warn(message, "give it as AWS has it");
        };
        let document = command.policy(&body).and_then(|policy| parse(policy).inspect_err(warn).ok()).map(Arc::new);
        let is_stated = stated.is_some();
        let subject = self.order.next(root.reader().file(), command, stated, has_more(&body));
        self.all.push(Reply { command, subject, is_stated, body, document, location: root.location() });
        true
    }

    /// Notes a document that an alternative leaves out, since the replies after it may be about the same thing.
    pub(super) fn pass_over(&mut self, object: Object<'_>, reader: &Reader) {
        if let Some(command) = Command::of(object.node).filter(|_| matches!(object.kind, "" | REPLY_KIND)) {
            self.order.next(reader.file(), command, command.subject(object.node), false);
        }
    }

    /// Fills the surroundings of a cloud whose principals are known.
    pub(super) fn settle(mut self, cloud: &mut Cloud, warnings: &mut Vec<Problem>) {
        if self.all.is_empty() {
            return;
        }
        let keys = matching::settle(&mut self.all, cloud, warnings);
        let partition = resources::partition(cloud.principals.keys(), &self.all);
        resources::fill(&self.all, &keys, partition, &mut cloud.surroundings);
        cloud.surroundings.organization = organization::read(&self.all, warnings);
        for reply in self.all.iter().filter(|it| it.document.is_none()) {
            let Some(policy) = reply.command.policy(&reply.body) else { continue };
            let what = format!("the {} of {}", reply.command.what(), reply.about().unwrap_or("an unnamed resource"));
            cloud.unparsed.add(what, policy, reply.location.clone());
        }
        for reply in self.all.iter().filter(|it| it.body.get("Statement").is_some()) {
            let what = if reply.command == Command::KeyPolicy { "a key" } else { "a bucket" };
            cloud.remarks.insert(format!("{} is taken to be the policy that {what} has.", reply.location.file));
        }
    }
}

/// The key by which a reply counts as a definition: what it holds, and its subject. `None` unless the reply names its
/// subject. Different replies with the same key are alternatives.
pub(crate) fn identity<'a>(node: &'a Node<'a>) -> Option<[&'a str; 3]> {
    let command = Command::of(node).filter(|it| it.has_one_page())?;
    let subject = command.subject(node)?;
    let name = subject.name();
    let written = node.search(&|it| it.as_str().and_then(|text| text.get(text.find(name)?..)?.get(..name.len())));
    Some([command.what(), "", written?])
}

impl Reply {
    fn items(&self, key: &str) -> &[Value] {
        items(&self.body, key)
    }

    /// Its subject's name, ID or ARN.
    fn about(&self) -> Option<&str> {
        self.subject.as_ref().map(Subject::name)
    }
}

/// The text at a JSON pointer, unless it is empty.
fn text<'v>(value: &'v Value, pointer: &str) -> Option<&'v str> {
    value.pointer(pointer)?.as_str().filter(|it| !it.is_empty())
}

fn items<'v>(value: &'v Value, key: &str) -> &'v [Value] {
    value.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Whether a list goes on in another page.
fn has_more(body: &Value) -> bool {
    ["/NextToken", "/NextMarker", "/ContinuationToken"].iter().any(|key| text(body, key).is_some())
        || text(body, "/Truncated") == Some("true")
}

/// The CLI prints these policies as text, and users often decode that.
fn parse(policy: &Value) -> Result<Document, DocumentError> {
    policy.as_str().map_or_else(|| Document::from_json(policy), Document::parse)
}

/// The reply as JSON in which every scalar is its written text. The CLI's YAML leaves words such as `yes` unquoted, and
/// users leave account IDs unquoted, so YAML's own types cannot be trusted.
fn as_text(field: &Field<'_>) -> Value {
    match field.node().filter(|_| field.is_set()) {
        None => Value::Null,
        Some(node) if node.is_map() => field.entries().map(|(key, value)| (key, as_text(&value))).collect(),
        Some(node) if field.is_empty_list() || !node.items().is_empty() => {
            field.items().map(|item| as_text(&item)).collect()
        }
        Some(_) => field.written().into(),
    }
}

/// The same for a node whose problems are reported elsewhere.
fn node_as_text(node: &Node<'_>) -> Value {
    as_text(&Reader::new("").root(node, Repeats::LastWins))
}

/// The ARNs of the KMS keys that the inputs name, by ID. The copies of a multi-Region key share theirs.
type Keys = HashMap<String, std::collections::BTreeSet<String>>;
