//! How a seal closes each kind of step. The match is exhaustive, so a new step does not compile until it is here.

use super::protected::{CHANGING, Protected};
use super::{Closing, Seal, callers_of, spared};
use crate::conditions::Conditions;
use crate::policy::glob::globs;
use crate::policy::{Effect, Glob, Matcher, Rule};
use crate::rbac::read::GROUP as RBAC;
use crate::request::STREAMS;
use crate::step::StepKind;
use crate::workload::WORKLOAD_KINDS;

const WRITING: [&str; 3] = ["create", "update", "patch"];
const ANY_WRITE: [&str; 5] = ["create", "update", "patch", "delete", "deletecollection"];
/// The reply to a request on one of these is the whole object.
const WHOLE: [&str; 5] = ["status", "ephemeralcontainers", "resize", "finalize", "approval"];
const CERTIFICATES: &str = "certificates.k8s.io";

/// What a seal does about a kind of step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Remedy {
    /// It refuses the requests that the step takes, where they lead to what is protected.
    Closed,
    /// It leaves the step open, and this is what to do about that.
    Beyond(&'static str),
    /// The step starts outside the cluster or leads out of it. Any identity that it gives in the cluster is bound by
    /// the rule like any other.
    Outside,
}

impl StepKind {
    /// What a seal does about it.
    pub fn remedy(self) -> Remedy {
        match row(self) {
            Row::Closed(_) => Remedy::Closed,
            Row::Beyond(fix) => Remedy::Beyond(fix),
            Row::Outside => Remedy::Outside,
        }
    }
}

enum Row {
    Closed(fn(&mut ClosingBuilder<'_>)),
    Beyond(&'static str),
    Outside,
}

fn row(step: StepKind) -> Row {
    use StepKind as Step;
    match step {
        Step::Request => Row::Closed(|it| it.same_objects()),
        Step::CreateWorkload => Row::Closed(|it| it.workloads(&["create"])),
        Step::ChangeWorkload => Row::Closed(|it| it.changed_workloads()),
        Step::Exec => Row::Closed(|it| it.shells(&["pods/exec"])),
        Step::Attach => Row::Closed(|it| it.shells(&["pods/attach"])),
        Step::EphemeralContainer => Row::Closed(|it| it.shells(&["pods/ephemeralcontainers"])),
        Step::NodeProxy => {
            Row::Closed(|it| it.everywhere("a kubelet opens a shell in any of its pods", on(&[], "", &["nodes/proxy"])))
        }
        Step::MintToken => Row::Closed(|it| it.tokens(on(&["create"], "", &["serviceaccounts/token"]))),
        Step::TokenSecret => Row::Closed(|it| it.tokens(on(&[], "", &["secrets"]))),
        Step::Impersonate => Row::Closed(|it| {
            let resources = globs(&["users", "groups", "serviceaccounts", "nodes", "uids", "userextras/*"]);
            let matcher = Matcher { verbs: globs(&["impersonate", "impersonate:*"]), resources, ..Matcher::default() };
            it.everywhere("it could pass for someone whom the rule spares", matcher);
        }),
        // A gateway does not see the server's checks of `approve` and `sign`, so the writes are refused.
        Step::ApproveCsr => Row::Closed(|it| it.certificates(&WRITING, "certificatesigningrequests/approval")),
        Step::SignCsr => Row::Closed(|it| it.certificates(&WRITING, "certificatesigningrequests/status")),
        Step::NodeCredentials => Row::Closed(|it| it.node_credentials()),
        Step::EditAwsAuth => Row::Closed(|it| it.mappings()),
        Step::AdmissionWebhook => Row::Closed(|it| {
            let resources = ["*webhookconfigurations", "*admissionpolicies", "*admissionpolicybindings"];
            let matcher = on(&ANY_WRITE, "admissionregistration.k8s.io", &resources);
            it.everywhere("admission could be turned off, or made to see and change what others write", matcher);
        }),
        Step::Grant => Row::Closed(|it| it.rbac("rolebindings")),
        // Binding takes writing a binding, which the row above refuses.
        Step::Bind => Row::Closed(|_| {}),
        Step::Escalate => Row::Closed(|it| it.rbac("roles")),
        Step::HostAccess => Row::Beyond(
            "have admission control refuse privileged pods and hostPath volumes in every namespace, whatever its labels",
        ),
        Step::ArgoCd => Row::Beyond("deny writing Applications and ApplicationSets, or limit them with AppProjects"),
        Step::Flux => {
            Row::Beyond("deny writing Kustomizations and HelmReleases, or give Flux a default service account")
        }
        Step::AccessEntry | Step::Associate => Row::Beyond("take the right to change EKS away in IAM"),
        Step::Login
        | Step::AssumeRole
        | Step::WebIdentity
        | Step::PodIdentity
        | Step::AwsAction
        | Step::Saml
        | Step::ChangeTrust
        | Step::PutPolicy
        | Step::AttachPolicy
        | Step::PolicyVersion
        | Step::RemoveLimit
        | Step::JoinGroup
        | Step::AccessKey
        | Step::LoginProfile
        | Step::CreatePrincipal
        | Step::PassRole
        | Step::EnterService => Row::Outside,
    }
}

/// The Denies that a seal adds to its rule. `homes` are the namespaces of the service accounts that the rule spares.
pub(super) fn closings(rule: &Rule, seal: Seal, protected: &Protected<'_>, homes: &[Glob], policy: &str) -> Vec<Rule> {
    let mut builder = ClosingBuilder { rule, seal, protected, homes, policy, step: StepKind::Request, all: Vec::new() };
    // A refusal names the first rule that applies. aws-auth goes early so that its own reason is given, and not the
    // general one for ConfigMaps.
    let first = [StepKind::Request, StepKind::EditAwsAuth];
    for step in first.into_iter().chain(StepKind::CLOSABLE.into_iter().filter(|it| !first.contains(it))) {
        if let Row::Closed(close) = row(step) {
            builder.step = step;
            close(&mut builder);
        }
    }
    // Drop each added Deny that the rule itself, or an earlier added one, already covers.
    let mut kept: Vec<Rule> = Vec::new();
    for closing in builder.all {
        let holds_anywhere = |it: &&Rule| it.closing.as_ref().is_none_or(|it| !it.is_for_gateway);
        if ![rule].into_iter().chain(&kept).filter(holds_anywhere).any(|it| it.includes(&closing)) {
            kept.push(closing);
        }
    }
    kept
}

/// An empty list stands for any.
fn on(verbs: &[&str], group: &str, resources: &[&str]) -> Matcher {
    Matcher { verbs: globs(verbs), api_groups: globs(&[group]), resources: globs(resources), ..Matcher::default() }
}

/// The same resources, and these subresources of each.
fn with_subresources(resources: &[Glob], parts: &[&str]) -> Vec<Glob> {
    let whole = resources.iter().map(Glob::as_str).filter(|it| !it.contains('/') && !it.ends_with('*'));
    // These have no subresource, and are what is sealed most often.
    let whole = whole.filter(|it| !["secrets", "configmaps"].contains(it));
    let added = whole.flat_map(|resource| parts.iter().map(move |part| Glob::new(format!("{resource}/{part}"))));
    resources.iter().cloned().chain(added).collect()
}

struct ClosingBuilder<'c> {
    rule: &'c Rule,
    seal: Seal,
    protected: &'c Protected<'c>,
    homes: &'c [Glob],
    policy: &'c str,
    step: StepKind,
    all: Vec<Rule>,
}

impl ClosingBuilder<'_> {
    fn add(&mut self, why: &'static str, objects: Matcher, except: Option<Matcher>) {
        let (rule, step) = (self.rule, self.step);
        let message = rule.message.as_ref().map(|it| format!(". {it}")).unwrap_or_default();
        let callers = callers_of(&rule.matcher);
        self.all.push(Rule {
            name: rule.name.clone(),
            effect: Effect::Deny,
            dry_run: rule.dry_run,
            matcher: Matcher { users: callers.users, groups: callers.groups, ..objects },
            except,
            widenings: Vec::new(),
            // A condition on what is asked for says nothing about other requests, which are then refused outright.
            when: if rule.when.may_read_action() { Conditions::default() } else { rule.when.clone() },
            message: rule.message.clone(),
            reason: format!(
                "denied by rule {:?} of Policy {:?}, whose seal closes {}: {why}{message}",
                rule.name,
                self.policy,
                step.name()
            ),
            expires: rule.expires,
            seal: None,
            closings: Vec::new(),
            closing: Some(Closing { step, why, is_for_gateway: false }),
            location: rule.location.clone(),
        });
    }

    fn everywhere(&mut self, why: &'static str, objects: Matcher) {
        self.add(why, objects, self.protected.except_everywhere());
    }

    /// Adds a Deny in the rule's own namespaces.
    fn there(&mut self, why: &'static str, objects: Matcher) {
        let namespaces = self.protected.matcher.namespaces.clone();
        self.add(why, Matcher { namespaces, ..objects }, self.protected.except_in_namespaces());
    }

    /// Adds a Deny in the namespaces of the service accounts that the rule spares.
    fn at_homes(&mut self, why: &'static str, objects: Matcher) {
        self.everywhere(why, Matcher { namespaces: self.homes.to_vec(), ..objects });
    }

    /// Marks the Denies from index `from` on as applying only in a gateway.
    fn only_for_gateway(&mut self, from: usize) {
        self.all.iter_mut().skip(from).flat_map(|it| &mut it.closing).for_each(|it| it.is_for_gateway = true);
    }

    fn same_objects(&mut self) {
        let (protected, changes) = (self.protected, self.protected.stops(&CHANGING));
        if protected.stops_reading() {
            let verbs = [&["get", "list", "watch"][..], &CHANGING].concat();
            self.on_same_objects("the reply would hold what the rule protects", &verbs, &WHOLE);
        }
        if changes {
            let why = "it would change what the rule protects";
            self.on_same_objects(why, &CHANGING, &[&WHOLE[..], &["scale"]].concat());
            let why = "it would remove what the rule protects";
            if protected.stops_on(&CHANGING, "pods") {
                self.there(
                    why,
                    Matcher { names: protected.matcher.names.clone(), ..on(&["create"], "", &["pods/eviction"]) },
                );
            }
            if protected.is_in_namespaces {
                let names = protected.matcher.namespaces.clone();
                self.everywhere(why, Matcher { names, ..on(&["delete"], "", &["namespaces"]) });
            }
        }
        let names = protected.definitions();
        if (changes || protected.stops_reading()) && protected.is_in_namespaces && !names.is_empty() {
            let why = "a definition can have its objects converted by a webhook, and takes them along when it goes";
            self.everywhere(
                why,
                Matcher { names, ..on(&CHANGING, "apiextensions.k8s.io", &["customresourcedefinitions"]) },
            );
        }
    }

    fn on_same_objects(&mut self, why: &'static str, verbs: &[&str], parts: &[&str]) {
        let (Protected { matcher, except, .. }, when) = (self.protected, &self.rule.when);
        let mut resources = with_subresources(&matcher.resources, parts);
        // Writing the object itself also changes its replicas, so a rule on `/scale` must cover the object too.
        resources
            .extend(matcher.resources.iter().filter_map(|it| Some(Glob::new(it.as_str().strip_suffix("/scale")?))));
        let resources = if resources.is_empty() { globs(&["*"]) } else { resources };
        let except = except.clone().map(|it| Matcher { resources: with_subresources(&it.resources, parts), ..it });
        self.add(why, Matcher { verbs: globs(verbs), resources, ..(*matcher).clone() }, except);
        // These requests are on the same objects, so a condition on their names or namespaces still means the same.
        if let Some(added) = self.all.last_mut().filter(|_| !when.may_read_verb() && !when.select("subresource")) {
            added.when = when.clone();
        }
    }

    /// Whether the rule keeps its callers from acting as the service accounts of its namespaces. Any pod there runs as
    /// one of those.
    fn protects_accounts(&self) -> bool {
        self.protected.stops_on(&["create"], "serviceaccounts/token")
            || self.protected.stops_on(&["impersonate"], "serviceaccounts")
    }

    fn workloads(&mut self, verbs: &[&str]) {
        let all = Matcher {
            verbs: globs(verbs),
            api_groups: globs(&["", "apps", "batch"]),
            resources: globs(&WORKLOAD_KINDS.map(|it| it.plural)),
            ..Matcher::default()
        };
        if self.seal == Seal::Strict && !self.protected.mountable().is_empty() {
            self.there("its pods could mount what the rule protects", all.clone());
        } else if self.protects_accounts() || self.protected.stops_on(&["create"], "pods") {
            self.there("it would run pods there", all.clone());
        }
        self.at_homes("its pods could run as an account that the rule spares", all);
    }

    fn changed_workloads(&mut self) {
        self.workloads(&["update", "patch"]);
        // A controller makes pods from these without looking at who wrote them, and nobody else has reason to.
        let revisions = on(&WRITING, "apps", &["controllerrevisions"]);
        if !self.protected.mountable().is_empty() || self.protects_accounts() {
            self.there(
                "a controller would make pods from it that could mount what the rule protects",
                revisions.clone(),
            );
        }
        self.at_homes(
            "a controller would make pods from it that could run as an account that the rule spares",
            revisions,
        );
        // Keelgate's own Policies are in a ConfigMap beside its account.
        let why = "it could change what runs as an account that the rule spares, or stand in for that";
        let resources =
            ["configmaps", "serviceaccounts", "persistentvolumeclaims", "services", "endpoints", "endpointslices"];
        self.at_homes(why, Matcher { api_groups: globs(&["", "discovery.k8s.io"]), ..on(&ANY_WRITE, "", &resources) });
        self.everywhere(why, Matcher { names: self.homes.to_vec(), ..on(&["delete"], "", &["namespaces"]) });
    }

    fn shells(&mut self, resources: &[&str]) {
        let (protected, objects) = (self.protected, on(&["get", "create", "update", "patch"], "", resources));
        let is_about_shells = STREAMS.iter().take(2).any(|it| protected.stops_on(&["create", "get"], it))
            || protected.stops_on(&["update", "patch"], "pods/ephemeralcontainers");
        if is_about_shells || !protected.mountable().is_empty() || self.protects_accounts() {
            self.there("a command in a pod there could get at what the rule protects", objects.clone());
        }
        self.at_homes("the pod may run as an account that the rule spares", objects);
    }

    fn tokens(&mut self, objects: Matcher) {
        if self.protects_accounts() {
            self.there("it could give the token of an account there", objects.clone());
        }
        self.at_homes("it could give the token of an account that the rule spares", objects);
    }

    fn certificates(&mut self, verbs: &[&str], resource: &str) {
        self.everywhere("a certificate can be for someone whom the rule spares", on(verbs, CERTIFICATES, &[resource]));
    }

    /// A bootstrap token is a Secret in kube-system, which is closed with the token Secrets.
    fn node_credentials(&mut self) {
        self.certificates(&["create"], "certificatesigningrequests/nodeclient");
        // The controller manager checks that right with a SubjectAccessReview, which a gateway never sees. So a gateway
        // must refuse the request for the certificate itself.
        let from = self.all.len();
        self.certificates(&["create"], "certificatesigningrequests");
        self.only_for_gateway(from);
    }

    fn mappings(&mut self) {
        let why = "a mapping can make an IAM principal someone whom the rule spares";
        let (namespaces, names) = (globs(&["kube-system"]), globs(&["aws-auth"]));
        self.everywhere(why, Matcher { namespaces, names, ..on(&ANY_WRITE, "", &["configmaps"]) });
        self.everywhere(why, on(&WRITING, "iamauthenticator.k8s.aws", &["iamidentitymappings"]));
    }

    /// Refuses writing roles or bindings. If the rule binds every service account too, granting one the right gains
    /// nothing, so this is then needed only in a gateway, which accounts do not pass through.
    fn rbac(&mut self, resource: &str) {
        let (why, from) = ("it could give the right to a service account that the rule does not bind", self.all.len());
        self.everywhere(why, on(&WRITING, RBAC, &[&format!("cluster{resource}")]));
        if self.protected.is_in_namespaces {
            self.there(why, on(&WRITING, RBAC, &[resource]));
        }
        self.at_homes(why, on(&WRITING, RBAC, &[resource]));
        if !spared::leaves_accounts_out(self.rule) {
            self.only_for_gateway(from);
        }
    }
}
