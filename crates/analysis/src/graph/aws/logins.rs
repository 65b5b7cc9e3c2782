//! The edges by which an IAM principal logs in to the cluster. Where a mapping uses `{{SessionName}}`, the caller picks
//! part of its own name, so each name that would gain it something gets an edge too.

use keelgate_access::groups;
use keelgate_access::rbac::Subject;
use keelgate_sets::{Certainty, Pattern, Set};

use super::{LoginId, PrincipalId};
use crate::Login;
use crate::estate::logins::{ANY_SESSION, SOME_NODE};
use crate::graph::node::{Actor, How, NewEdge, Node, certainty_with};
use crate::graph::ways::Lead;
use crate::graph::{Graph, Party, StepKind};
use crate::space::{Caller, Evidence, Proof};

/// The session name that turns `template` into `name`. Only names that STS accepts count. They have no colon, so a
/// caller cannot use one to add a prefix such as `system:`.
fn session_for<'n>(template: &str, name: &'n str) -> Option<&'n str> {
    let (before, after) = template.split_once(ANY_SESSION)?;
    name.strip_prefix(before)?
        .strip_suffix(after)
        .filter(|it| (2..=64).contains(&it.len()) && keelgate_iam::is_name(it))
}

impl Graph<'_> {
    pub(super) fn logins_for(&self, id: PrincipalId) -> Vec<NewEdge> {
        let mut onward = Vec::new();
        for (id, login) in self.aws.logins_of(id).filter(|_| self.is_open(StepKind::Login)) {
            let actor = |caller: Caller| Actor {
                login: Some(id),
                ..Actor::new(Party::Subject(Subject::User(caller.identity.user.clone())), caller)
            };
            let (caller, certainty) = (self.side.caller_of(login), certainty_with(login.doubt.as_ref()));
            onward.push(NewEdge { to: actor(caller.clone()).into(), certainty, how: How::Login(id, false) });
            let mut chosen: Vec<Node> = Vec::new();
            for session in self.relevant_sessions(login) {
                let mut caller = caller.clone();
                let names = caller.identity.groups.iter_mut().chain([&mut caller.identity.user]);
                names.for_each(|name| *name = name.replace(ANY_SESSION, &session));
                chosen.push(actor(caller).into());
            }
            let is_any_node =
                login.identity.node_name().is_some_and(|it| it.contains(SOME_NODE) || it.contains(ANY_SESSION));
            chosen.extend(is_any_node.then_some(Node::Hub(Lead::Kubelet, Set::ALL)));
            onward.extend(chosen.into_iter().map(|to| NewEdge {
                to,
                certainty: Certainty::Doubtful,
                how: How::Login(id, true),
            }));
        }
        onward
    }

    /// The session names with which a login gets a user name or a group that a binding or the chain refers to.
    fn relevant_sessions(&self, login: &Login<'_>) -> Vec<String> {
        let identity = &login.identity;
        let templates = identity
            .groups
            .iter()
            .map(|it| (it, Subject::Group as fn(String) -> Subject))
            .chain([(&identity.user, Subject::User as _)]);
        let mut sessions = Vec::new();
        for (template, subject) in templates.filter(|_| login.picks_name) {
            let Some((before, _)) = template.split_once(ANY_SESSION) else { continue };
            let (first, own) = (subject(before.into()), Pattern::glob(&template.replacen(ANY_SESSION, "*", 1)));
            let name = |it: &Subject| (it.kind() == first.kind()).then(|| Party::Subject(it.clone()).name().to_owned());
            let literals =
                self.catalog.people.range(&first..).map_while(|it| name(it).filter(|name| name.starts_with(before)));
            let patterns = self.catalog.patterns.iter().filter(|(kind, _)| *kind == first.kind());
            let examples = patterns
                .flat_map(|(_, it)| own.intersection(it).unwrap_or_default())
                .filter(|it| *it != own)
                .map(|it| it.filled("xx"));
            sessions
                .extend(literals.chain(examples).filter_map(|name| session_for(template, &name).map(str::to_owned)));
        }
        sessions
    }

    /// A login in words, with what allows it. `is_chosen` says that it depends on the caller's choice of session name.
    pub(in crate::graph) fn login_step(&self, id: LoginId, is_chosen: bool) -> Option<(String, Proof)> {
        let login = self.aws.login(id)?;
        let proof = Proof::of(Evidence::new(login.source.clone(), Some(&login.location))).doubting(login.doubt.clone());
        let own: Vec<&str> =
            login.identity.groups.iter().map(String::as_str).filter(|it| *it != groups::AUTHENTICATED).collect();
        let (action, doubt) = match (is_chosen, login.identity.is_node()) {
            (true, true) => ("log in as a node".into(), Some("it must be that node's instance")),
            (true, false) => (
                "log in under a session name of its choice".into(),
                Some("whoever assumes the role must be free to name the session"),
            ),
            _ if own.is_empty() => ("log in".into(), None),
            _ => (format!("log in, with the groups {}", own.join(", ")), None),
        };
        Some((action, proof.doubting(doubt.map(str::to_owned))))
    }
}
