//! Small random estates, and random edits to them. Their few names make the objects bear on one another.

use fastrand::Rng;
use serde_json::{Value, json};

use super::documents::{Documents, RBAC, binding, cluster_role};

pub(crate) const IAM: &str = "arn:aws:iam::111122223333";
pub(crate) const NAMESPACES: [&str; 3] = ["a", "ab", "b"];
pub(crate) const ROLES: usize = 3;
pub(crate) const EVERYONE: &str = "system:authenticated";
pub(crate) const USERS: [&str; 2] = ["ann", "dev-1"];
pub(crate) const GROUPS: [&str; 2] = ["ops", "team-a"];
const ISSUER: &str = "oidc.eks.eu-west-1.amazonaws.com/id/A";
const NAMES: [&str; 3] = ["web", "db", "default"];
/// Each is all or part of some step.
const STEPS: [(&str, &str, &str); 17] = [
    ("create", "", "pods"),
    ("patch", "apps", "deployments"),
    ("create", "", "pods/exec"),
    ("patch", "", "pods/ephemeralcontainers"),
    ("get", "", "nodes/proxy"),
    ("create", "", "serviceaccounts"),
    ("create", "", "serviceaccounts/token"),
    ("create", "", "secrets"),
    ("get", "", "secrets"),
    ("list", "", "secrets"),
    ("impersonate", "", "serviceaccounts"),
    ("impersonate", "", "users"),
    ("impersonate", "", "groups"),
    ("bind", RBAC, "clusterroles"),
    ("create", RBAC, "rolebindings"),
    ("patch", "", "configmaps"),
    ("patch", "", "namespaces"),
];
/// Conditions that analysis turns into patterns.
const PLAIN_CONDITIONS: [&str; 8] = [
    "request.user.startsWith('dev-')",
    "!('ops' in request.groups)",
    "'team-a' in request.groups || request.user == 'ann'",
    "request.resourceAttributes.namespace != 'a'",
    "has(request.resourceAttributes) && request.resourceAttributes.name.endsWith('b')",
    "request.resourceAttributes.verb in ['get', 'create']",
    "request.resourceAttributes.subresource == '' && request.resourceAttributes.resource == 'pods'",
    "has(request.nonResourceAttributes) ? request.nonResourceAttributes.path == '/metrics' : request.user != 'ann'",
];
/// Conditions that it has to run, or leave open.
const OPAQUE_CONDITIONS: [&str; 4] = [
    "size(request.user) == 3",
    "size(request.resourceAttributes.namespace) == 1",
    "request.resourceAttributes.name.matches('^w.b$')",
    "size(request.resourceAttributes.name) > size(request.resourceAttributes.namespace) + 1",
];

/// What the rules of an estate's roles and Policy are about.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Theme {
    /// Every form of rule, on the requests that the judge tries.
    Requests,
    /// The rights that lead from one identity to another.
    Steps,
}

/// A kind of change.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Edit {
    Binding,
    Role,
    PolicyRule,
    DeploymentAccount,
    DeploymentSecret,
    ServiceAccount,
    TokenSecret,
    NamespaceLabel,
    AwsAuth,
    Trust,
    Permission,
}

pub(crate) struct Generator {
    random: Rng,
    theme: Theme,
    /// How many ClusterRoles there are, and at first how many bindings.
    grants: usize,
    grants_to_everyone: bool,
    pub(crate) has_opaque_conditions: bool,
    /// For names that no other object has.
    serial: usize,
}

impl Generator {
    pub(crate) fn new(seed: u64, theme: Theme) -> Self {
        let mut random = Rng::with_seed(seed);
        let grants = random.usize(3..=if theme == Theme::Steps { 14 } else { 7 });
        let (grants_to_everyone, has_opaque_conditions) = (random.u8(..4) == 0, random.u8(..3) == 0);
        Self { random, theme, grants, grants_to_everyone, has_opaque_conditions, serial: 0 }
    }

    pub(crate) fn documents(&mut self) -> Documents {
        let mut objects: Vec<Value> = (0..self.grants).flat_map(|it| [self.role(it), self.binding(it)]).collect();
        let mut aggregated = cluster_role("aggregated", json!([]));
        aggregated["aggregationRule"] = json!({"clusterRoleSelectors": [{"matchLabels": {"part": "yes"}}]});
        objects.extend([aggregated, self.aws_auth()]);
        objects.extend(NAMESPACES.map(|name| self.namespace(name)));
        let policy_rules = (0..self.random.usize(1..=4)).map(|_| self.policy_rule()).collect();
        let iam_roles = (0..ROLES).map(|number| self.iam_role(number)).collect();
        let mut documents = Documents { objects, policy_rules, iam_roles, is_snapshot: self.random.bool() };
        for make in [Self::deployment, Self::service_account, Self::token_secret] {
            (0..self.random.usize(1..=3)).for_each(|_| documents.apply(make(self)));
        }
        documents
    }

    /// Most edits to an account, a Deployment or a token change nothing in a random estate. This one has a Secret that
    /// only its own account may read for each name, and a user with the right that the edit bears on.
    pub(crate) fn documents_for(&mut self, edit: Edit) -> Documents {
        let mut documents = self.documents();
        let (verb, resource) = match edit {
            Edit::DeploymentAccount | Edit::DeploymentSecret => ("create", "pods/exec"),
            Edit::ServiceAccount => ("create", "serviceaccounts/token"),
            Edit::TokenSecret => ("get", "secrets"),
            _ => return documents,
        };
        documents.apply(cluster_role("eve", json!([{"verbs": [verb], "apiGroups": [""], "resources": [resource]}])));
        for namespace in NAMESPACES {
            documents.apply(binding("eve", Some(namespace), "eve", json!({"kind": "User", "name": "eve"})));
            for name in NAMES {
                let own = format!("{namespace}-{name}");
                let rule =
                    json!({"verbs": ["get"], "apiGroups": [""], "resources": ["secrets"], "resourceNames": [own]});
                let account = json!({"kind": "ServiceAccount", "namespace": namespace, "name": name});
                documents.apply(cluster_role(&own, json!([rule])));
                documents.apply(binding(&own, Some("vault"), &own, account));
            }
        }
        documents
    }

    pub(crate) fn edited(&mut self, before: &Documents, edit: Edit) -> Documents {
        let mut after = before.clone();
        let (grant, iam_role) = (self.random.usize(..self.grants), self.random.usize(..ROLES));
        let deployment = after.objects.iter().position(|it| it["kind"] == "Deployment").unwrap();
        match edit {
            Edit::Binding => after.apply(self.binding(grant)),
            Edit::Role => after.apply(self.role(grant)),
            Edit::PolicyRule => {
                let (position, rule) = (self.random.usize(..after.policy_rules.len()), self.policy_rule());
                match self.random.u8(..4) {
                    0 => after.policy_rules[position] = rule,
                    1 => after.policy_rules.rotate_left(1),
                    _ => after.policy_rules.insert(position, rule),
                }
            }
            Edit::DeploymentAccount => {
                after.objects[deployment]["spec"]["template"]["spec"]["serviceAccountName"] = json!(self.pick(&NAMES));
            }
            Edit::DeploymentSecret => after.objects[deployment]["spec"]["template"]["spec"]["volumes"] = self.volumes(),
            Edit::ServiceAccount => after.apply(self.service_account()),
            Edit::TokenSecret => (0..3).for_each(|_| after.apply(self.token_secret())),
            Edit::NamespaceLabel => NAMESPACES.into_iter().for_each(|name| after.apply(self.namespace(name))),
            Edit::AwsAuth => after.apply(self.aws_auth()),
            Edit::Trust => after.iam_roles[iam_role]["AssumeRolePolicyDocument"] = self.trust(),
            Edit::Permission => after.iam_roles[iam_role]["RolePolicyList"] = self.permissions(),
        }
        after
    }

    pub(crate) fn pick<T: Copy>(&mut self, values: &[T]) -> T {
        values[self.random.usize(..values.len())]
    }

    fn one_or_two(&mut self, values: &[&str]) -> Value {
        let mut picked: Vec<&str> = (0..self.random.usize(1..=2)).map(|_| self.pick(values)).collect();
        picked.dedup();
        json!(picked)
    }

    fn one_in(&mut self, cases: u8) -> bool {
        self.random.u8(..cases) == 0
    }

    fn role(&mut self, number: usize) -> Value {
        let rules: Vec<Value> = (0..self.random.usize(1..=2)).map(|_| self.rbac_rule()).collect();
        let mut role = cluster_role(&format!("g{number}"), json!(rules));
        role["metadata"]["labels"] = json!({"part": self.pick(&["yes", "no", "no"])});
        role
    }

    fn rbac_rule(&mut self) -> Value {
        let names = if self.one_in(4) { self.one_or_two(&NAMES) } else { json!([]) };
        if self.theme == Theme::Steps {
            let (verb, group, resource) = if self.one_in(4) { ("get", "", "secrets") } else { self.pick(&STEPS) };
            return json!({"verbs": [verb], "apiGroups": [group], "resources": [resource], "resourceNames": names});
        }
        if self.one_in(6) {
            let urls = self.one_or_two(&["/metrics", "/metrics/*", "*"]);
            return json!({"verbs": [self.pick(&["get", "post", "*"])], "nonResourceURLs": urls});
        }
        json!({
            "verbs": self.one_or_two(&["get", "list", "create", "delete", "*"]),
            "apiGroups": self.one_or_two(&["", "", "apps", "*"]),
            "resources": self.one_or_two(&["pods", "pods/exec", "secrets", "deployments", "*/scale", "nodes", "*"]),
            "resourceNames": names,
        })
    }

    fn binding(&mut self, number: usize) -> Value {
        let subject = match self.random.u8(..6) {
            _ if self.grants_to_everyone && number < 2 => {
                json!({"kind": "Group", "name": EVERYONE})
            }
            0 | 1 => json!({"kind": "User", "name": self.pick(&USERS)}),
            2 => json!({"kind": "Group", "name": self.pick(&GROUPS)}),
            3 => {
                json!({"kind": "Group", "name": format!("system:serviceaccounts:{}", self.pick(&NAMESPACES))})
            }
            _ if self.theme == Theme::Requests => {
                json!({"kind": "Group", "name": self.pick(&GROUPS)})
            }
            _ => {
                json!({"kind": "ServiceAccount", "namespace": self.pick(&NAMESPACES), "name": self.pick(&NAMES)})
            }
        };
        let role = if self.one_in(8) { "aggregated".into() } else { format!("g{number}") };
        let namespace = self.random.bool().then(|| self.pick(&NAMESPACES));
        binding(&format!("g{number}"), namespace, &role, subject)
    }

    fn policy_rule(&mut self) -> Value {
        self.serial += 1;
        let mut rule = json!({"name": format!("r{}", self.serial), "effect": self.pick(&["Allow", "Deny"])});
        let is_on_urls = self.theme == Theme::Requests && self.one_in(8);
        rule["match"] = match self.theme {
            Theme::Steps => {
                let ((verb, _, resource), (key, callers)) = (self.pick(&STEPS), self.callers());
                json!({"verbs": [verb], "resources": [resource], key: callers})
            }
            Theme::Requests if is_on_urls => {
                json!({"nonResourceURLs": self.one_or_two(&["/metrics", "/m*", "*"])})
            }
            Theme::Requests => {
                json!({"resources": self.one_or_two(&["secrets", "pods", "pods/*", "*/scale", "*s", "*"])})
            }
        };
        for part in ["match", "match", "except", "except"] {
            if self.random.bool() {
                let (key, patterns) = if is_on_urls || self.one_in(3) { self.callers() } else { self.requests() };
                rule[part][key] = patterns;
            }
        }
        if self.one_in(if self.has_opaque_conditions { 2 } else { 4 }) {
            let conditions: &[&str] = if self.has_opaque_conditions { &OPAQUE_CONDITIONS } else { &PLAIN_CONDITIONS };
            rule["when"] = json!(self.pick(conditions));
        }
        if rule["effect"] == "Deny" && self.serial.is_multiple_of(3) {
            rule["seal"] = json!("Strict");
        }
        rule
    }

    fn callers(&mut self) -> (&'static str, Value) {
        match self.random.bool() {
            true => ("users", self.one_or_two(&["ann", "dev-1", "dev-*", "system:serviceaccount:a:*", "system:*:web"])),
            false => ("groups", self.one_or_two(&["ops", "team-a", "team-*", "system:serviceaccounts:b"])),
        }
    }

    fn requests(&mut self) -> (&'static str, Value) {
        match self.random.u8(..if self.theme == Theme::Steps { 4 } else { 7 }) {
            0 | 1 => ("namespaces", self.one_or_two(&["a", "b", "a*", "*b", "*"])),
            2 | 3 => ("names", self.one_or_two(&["web", "db", "web*", "*b", "*e*"])),
            4 => ("apiGroups", json!([self.pick(&["", "*"])])),
            _ => ("verbs", self.one_or_two(&["get", "list", "create", "delete*"])),
        }
    }

    fn namespace(&mut self, name: &str) -> Value {
        let level = self.pick(&["privileged", "baseline", "baseline", "restricted"]);
        let metadata = json!({"name": name, "labels": {"pod-security.kubernetes.io/enforce": level}});
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    }

    fn metadata(&mut self) -> Value {
        json!({"namespace": self.pick(&NAMESPACES), "name": self.pick(&NAMES)})
    }

    fn deployment(&mut self) -> Value {
        let pod = json!({"serviceAccountName": self.pick(&NAMES), "volumes": self.volumes()});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": self.metadata(), "spec": {"template": {"spec": pod}}})
    }

    fn volumes(&mut self) -> Value {
        json!([{"name": "v", "secret": {"secretName": self.pick(&NAMES)}}])
    }

    fn service_account(&mut self) -> Value {
        let mut account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": self.metadata()});
        if self.random.bool() {
            account["metadata"]["annotations"] = json!({"eks.amazonaws.com/role-arn": self.role_arn()});
        }
        account["automountServiceAccountToken"] = json!(!self.one_in(4));
        account
    }

    fn token_secret(&mut self) -> Value {
        let mut metadata = self.metadata();
        metadata["annotations"] = json!({"kubernetes.io/service-account.name": self.pick(&NAMES)});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "kubernetes.io/service-account-token"})
    }

    fn aws_auth(&mut self) -> Value {
        let mapped =
            json!([{"rolearn": self.role_arn(), "username": self.pick(&USERS), "groups": self.one_or_two(&GROUPS)}]);
        let metadata = json!({"namespace": "kube-system", "name": "aws-auth"});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"mapRoles": mapped.to_string()}})
    }

    fn role_arn(&mut self) -> String {
        format!("{IAM}:role/r{}", self.random.usize(..ROLES))
    }

    fn iam_role(&mut self, number: usize) -> Value {
        json!({"Arn": format!("{IAM}:role/r{number}"), "AssumeRolePolicyDocument": self.trust(), "RolePolicyList": self.permissions()})
    }

    fn trust(&mut self) -> Value {
        let account =
            format!("system:serviceaccount:{}:{}", self.pick(&["a", "b", "*"]), self.pick(&["web", "new", "*"]));
        let principal = if self.one_in(4) { format!("{IAM}:root") } else { self.role_arn() };
        json!({"Statement": [
            {
                "Effect": "Allow",
                "Principal": {"Federated": format!("{IAM}:oidc-provider/{ISSUER}")},
                "Action": "sts:AssumeRoleWithWebIdentity",
                "Condition": {"StringLike": {format!("{ISSUER}:sub"): account}},
            },
            {"Effect": "Allow", "Principal": {"AWS": principal}, "Action": "sts:AssumeRole"},
        ]})
    }

    fn permissions(&mut self) -> Value {
        let statements = ["Allow", self.pick(&["Allow", "Deny"])].map(|effect| {
            if self.one_in(4) {
                return json!({"Effect": effect, "Action": "sts:AssumeRole", "Resource": self.role_arn()});
            }
            let objects = format!("arn:aws:s3:::{}", self.pick(&["logs/*", "logs/a/*", "data/*"]));
            json!({"Effect": effect, "Action": self.pick(&["s3:GetObject", "s3:PutObject", "s3:*"]), "Resource": objects})
        });
        json!([{"PolicyName": "own", "PolicyDocument": {"Statement": statements}}])
    }
}
