//! Collects the parts of one admission policy, then names it, adds its binding and checks it against the server's
//! limits.

use std::sync::LazyLock;

use indexmap::{IndexMap, IndexSet};
use keelgate_cel::{Environment, Type};
use keelgate_document::{Digest, Problem};
use serde_json::{Value, json};

use super::cel::{self, Test};
use super::{API_VERSION, KINDS};
use crate::policy::{Matcher, Policy, Rule, control_plane};

/// The label of every object, by which stale ones are pruned.
pub const LABEL: &str = "keelgate/admission";
/// Its value.
pub const LABEL_VALUE: &str = "generated";
pub(super) const NAME_PREFIX: &str = "keelgate-";

pub(super) const USER: &str = "request.userInfo.?username.orValue('')";
pub(super) const GROUPS: &str = "request.userInfo.?groups.orValue([])";

/// `kubectl apply` copies an object into an annotation, and the server takes 256 KiB of those.
const MAX_BYTES: usize = 250 << 10;

/// What a condition reads has no static type in admission either, so this refuses what the server would.
static ENVIRONMENT: LazyLock<Environment> =
    LazyLock::new(|| Environment::new(["request", "variables", "object", "oldObject"].map(|name| (name, Type::Dyn))));

/// Which of a rule's policies one is. Each looks at other kinds of object.
#[derive(Debug, Clone, Copy)]
pub(super) enum Part {
    Writes,
    Workloads,
    Accounts,
    Volumes,
}

impl Part {
    pub(super) const ALL: [Self; 4] = [Self::Writes, Self::Workloads, Self::Accounts, Self::Volumes];

    /// The name of the policy and of its binding. The digest keeps apart names that are shortened to the same.
    pub(super) fn name(self, policy: &Policy, rule: &Rule) -> String {
        let digest = Digest::of([&policy.name, &rule.name]);
        let digest: String = digest.as_ref().iter().take(6).map(|byte| format!("{byte:02x}")).collect();
        let suffix = match self {
            Self::Writes => "",
            Self::Workloads => "-workloads",
            Self::Accounts => "-accounts",
            Self::Volumes => "-volumes",
        };
        format!("{NAME_PREFIX}{}-{}-{digest}{suffix}", shortened(&policy.name), shortened(&rule.name))
    }
}

fn shortened(name: &str) -> String {
    name.chars().take(40).map(|it| if it.is_ascii_alphanumeric() { it.to_ascii_lowercase() } else { '-' }).collect()
}

#[derive(Default)]
pub(super) struct Draft {
    resource_rules: IndexSet<Value>,
    /// Each expression with its name. One may refer only to those before it.
    variables: IndexMap<String, String>,
    validations: Vec<Value>,
}

impl Draft {
    pub(super) fn look_at(&mut self, resource_rules: impl IntoIterator<Item = Value>) {
        self.resource_rules.extend(resource_rules);
    }

    /// Declares a variable for an expression, and returns the CEL that refers to it. The server evaluates a variable at
    /// most once, and only if it is needed.
    pub(super) fn variable(&mut self, name: &str, expression: String) -> String {
        format!("variables.{}", self.variables.entry(expression).or_insert_with(|| name.to_owned()))
    }

    /// Whether the caller is one of a matcher's. It is a variable, since a caller may have hundreds of groups.
    pub(super) fn is_caller(&mut self, matcher: &Matcher) -> Test {
        match is_caller(matcher) {
            Test::Open(text) => Test::Open(self.variable(&format!("caller{}", self.variables.len()), text)),
            settled => settled,
        }
    }

    /// Refuses the requests for which `test` holds or fails. `detailed` is an expression for a better message.
    pub(super) fn refuse(&mut self, test: Test, message: &str, detailed: Option<String>) {
        if test == Test::NEVER {
            return;
        }
        let mut validation = serde_json::Map::new();
        validation.insert("expression".into(), test.negated().to_string().into());
        validation.insert("message".into(), one_line(message).into());
        validation.extend(detailed.map(|expression| ("messageExpression".into(), expression.into())));
        validation.insert("reason".into(), "Forbidden".into());
        self.validations.push(validation.into());
    }

    /// The policy and its binding, or nothing if it would refuse nothing.
    pub(super) fn finish(self, policy: &Policy, rule: &Rule, part: Part) -> Result<Vec<Value>, Problem> {
        if self.validations.is_empty() {
            return Ok(Vec::new());
        }
        let refusal = |cause: String, fix: &str| {
            Problem::new(rule.location.clone(), format!("rule {:?} cannot go to admission: {cause}", rule.name), fix)
        };
        let variables: Vec<Value> =
            self.variables.iter().map(|(expression, name)| json!({"name": name, "expression": expression})).collect();
        let is_bound = Test::any(control_plane().iter().map(is_caller)).negated();
        let spec = json!({
            "failurePolicy": "Fail",
            // A request under another group's name for the same objects is another request to an authorizer too.
            "matchConstraints": {"matchPolicy": "Exact", "resourceRules": Vec::from_iter(self.resource_rules)},
            "matchConditions": [{"name": "not-the-control-plane", "expression": is_bound.to_string()}],
            "variables": variables,
            "validations": self.validations,
        });
        let name = part.name(policy, rule);
        let actions: &[&str] = if rule.dry_run { &["Audit", "Warn"] } else { &["Deny"] };
        let specs = [spec, json!({"policyName": name, "validationActions": actions})];
        let metadata = json!({"name": name, "labels": {LABEL: LABEL_VALUE}});
        let object =
            |((kind, _), spec)| json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec});
        let objects: Vec<Value> = KINDS.into_iter().zip(specs).map(object).collect();

        if objects.iter().any(|object| applied_size(object) > MAX_BYTES) {
            let cause = format!("its policy is larger than the limit of {} KiB", MAX_BYTES >> 10);
            return Err(refusal(
                cause,
                "split the rule, or shorten its lists and the Allows before it with groups or `*`",
            ));
        }
        let tests = self.validations.iter().flat_map(|it| [it.get("expression"), it.get("messageExpression")]);
        for expression in self.variables.keys().map(String::as_str).chain(tests.flatten().filter_map(Value::as_str)) {
            let program = ENVIRONMENT.compile(expression).map_err(|error| {
                let fix = "simplify the rule and the Allows before it; in a list or map of a condition, write a field \
                           of the request as string(request.user)";
                refusal(format!("the server would not compile it: {}", error.message), fix)
            })?;
            // A server takes a new policy only if the release before its own could run it, so even 1.37 refuses this.
            if program.calls("includes") {
                let cause = "a server up to Kubernetes 1.37 takes no admission policy that calls `includes`";
                return Err(refusal(cause.to_owned(), crate::Condition::WITHOUT_INCLUDES));
            }
        }
        Ok(objects)
    }
}

/// kubectl's JSON has six bytes for each `&`, `<` and `>`.
fn applied_size(object: &Value) -> usize {
    let text = object.to_string();
    text.len() + 5 * text.matches(['&', '<', '>']).count()
}

fn is_caller(matcher: &Matcher) -> Test {
    let in_group = match cel::fits("g", &matcher.groups) {
        _ if matcher.groups.is_empty() => Test::ALWAYS,
        test => Test::Open(format!("{GROUPS}.exists(g, {test})")),
    };
    Test::all([cel::fits(USER, &matcher.users), in_group])
}

/// The server refuses a message with a line break.
pub(super) fn one_line(text: &str) -> String {
    text.replace(|it: char| it.is_control() || matches!(it, '\u{2028}' | '\u{2029}'), " ")
}
