//! Who logs in, by a ClusterConfig's `iamIdentityMappings` and `accessConfig`.

use std::collections::{BTreeMap, HashSet};

use keelgate_access::policy::Glob;
use keelgate_document::{Field, Location};
use keelgate_iam::Arn;
use keelgate_iam::mapping::Mapping;

use super::keys::{given, has_value, refuse_beside, require_any, resource_of};
use super::parts::Comparison;
use super::{ClusterConfig, RoleName, emr};
use crate::estate::cloud::entries::principal_key;
use crate::estate::cloud::{AccessEntry, AccessPolicy, STAND_IN_ACCOUNT, access_policies};

const MAPPING_KEYS: [&str; 7] = ["arn", "username", "groups", "account", "serviceName", "namespace", "noDuplicateARNs"];
const ENTRY_KEYS: [&str; 5] = ["principalARN", "type", "kubernetesGroups", "kubernetesUsername", "accessPolicies"];
const MALFORMED: &str = "it names no principal as it is written, and may be a template for one";

/// The user and groups that EKS gives a type of node.
pub(super) type NodeLogin = (&'static str, &'static [&'static str]);

const BY_INSTANCE: &str = "system:node:{{EC2PrivateDNSName}}";
const BY_SESSION: &str = "system:node:{{SessionName}}";
pub(super) const LINUX: NodeLogin = (BY_INSTANCE, &["system:bootstrappers", "system:nodes"]);
pub(super) const WINDOWS: NodeLogin =
    (BY_INSTANCE, &["system:bootstrappers", "system:nodes", "eks:kube-proxy-windows"]);
pub(super) const FARGATE: NodeLogin = (BY_SESSION, &["system:bootstrappers", "system:nodes", "system:node-proxier"]);
const ENTRY_TYPES: [(&str, Option<NodeLogin>); 6] = [
    ("STANDARD", None),
    ("EC2", Some((BY_SESSION, &["system:nodes"]))),
    ("EC2_LINUX", Some(LINUX)),
    ("EC2_WINDOWS", Some(WINDOWS)),
    ("FARGATE_LINUX", Some(FARGATE)),
    ("HYBRID_LINUX", Some((BY_SESSION, &["system:bootstrappers", "system:nodes"]))),
];

/// The access entries of the cluster that one ClusterConfig describes.
#[derive(Debug, Clone)]
pub(crate) struct ClusterLogins {
    pub(crate) name: String,
    pub(crate) ignores_aws_auth: bool,
    /// Both by [`principal_key`].
    entries: BTreeMap<String, AccessEntry>,
    implied: BTreeMap<String, AccessEntry>,
}

impl ClusterLogins {
    pub(super) fn new(
        name: &str,
        ignores_aws_auth: bool,
        entries: &[AccessEntry],
        implied: impl Iterator<Item = AccessEntry>,
    ) -> Self {
        let keyed = |entry: AccessEntry| Some((principal_key(&entry.principal.parse().ok()?), entry));
        let (entries, implied) =
            (entries.iter().cloned().filter_map(keyed).collect(), implied.filter_map(keyed).collect());
        Self { name: name.to_owned(), ignores_aws_auth, entries, implied }
    }

    pub(crate) fn principals(&self) -> impl Iterator<Item = &String> {
        self.entries.values().chain(self.implied.values()).map(|entry| &entry.principal)
    }

    pub(crate) fn entry_of(&self, arn: &Arn) -> Option<&AccessEntry> {
        self.entries.get(&principal_key(arn))
    }

    /// The login that comes with a node group or the like, and a doubt if only the role's name is known to fit.
    pub(crate) fn implied_for(&self, arn: &Arn) -> Option<(&AccessEntry, Option<String>)> {
        if let Some(entry) = self.implied.get(&principal_key(arn)) {
            return Some((entry, None));
        }
        let entry = self.implied.get(&principal_key(&Arn { account: STAND_IN_ACCOUNT.into(), ..arn.clone() }))?;
        let fix = "add the output of `aws eks describe-cluster`";
        Some((entry, Some(format!("the cluster may be in another account than {}: {fix}", arn.account))))
    }
}

impl ClusterConfig {
    pub(super) fn read_mapping(&mut self, item: &Field<'_>) {
        self.check_keys(item, &MAPPING_KEYS);
        let yields = item.get("noDuplicateARNs").boolean() == Some(true);
        if given(&item.get("account")).is_some() {
            refuse_beside(item, "account", &["arn", "username", "groups", "serviceName", "namespace"]);
        } else if given(&item.get("serviceName")).is_some() {
            return self.read_service(item);
        } else if has_value(&item.get("namespace")) {
            return item.get("namespace").refuse("goes only with serviceName", "remove it");
        } else {
            let Some(resource) = resource_of(&item.get("arn")) else { return };
            if !resource.starts_with("role/") && !resource.starts_with("user/") {
                return item.get("arn").refuse("names neither a role nor a user", "write role/NAME or user/NAME");
            }
            require_any(item, &["username", "groups"]);
        }
        let (mapping, flaws) = Mapping::of_eksctl(item, &MAPPING_KEYS);
        self.mappings.flaws.extend(flaws);
        let Some(mapping) = mapping else {
            let written = given(&item.get("arn")).or(given(&item.get("account"))).unwrap_or_default();
            return self.note_without(&format!("the mapping of {written}"), item, &[], MALFORMED);
        };
        let text = format!("{:?} {:?} {yields}", mapping.username, mapping.groups);
        self.note_modelled(&format!("the mapping of {}", mapping.selector), text, item);
        if yields { &mut self.mappings.yielding } else { &mut self.mappings.overriding }.push(mapping);
    }

    fn read_service(&mut self, item: &Field<'_>) {
        if ["arn", "username", "groups"].iter().all(|key| has_value(&item.get(key))) {
            refuse_beside(item, "serviceName", &["arn"]);
        }
        item.get("serviceName").one_of(&[(emr::USER, ())]);
        let Some(namespace) = item.get("namespace").required_text("name the service's namespace") else { return };
        self.emr.push((namespace.to_owned(), item.location()));
        self.note_modelled(&format!("{} in {namespace}", emr::USER), String::new(), item);
        // eksctl maps the service's role in aws-auth.
        if self.ignores_aws_auth != Some(true) {
            self.imply(RoleName::Named(emr::ROLE.into()), (emr::USER, &[]), item);
        }
    }

    /// Lets a role log in, unless a mapping or an entry says otherwise.
    pub(super) fn imply(&mut self, role: RoleName, login: NodeLogin, field: &Field<'_>) {
        let name = format!("the login of {role}");
        if matches!(&role, RoleName::Arn(arn) if arn.parse::<Arn>().is_err()) {
            return self.note(&name, Comparison::Unmodelled, String::new(), field, MALFORMED);
        }
        self.note_modelled(&name, String::new(), field);
        self.implied.push((role, entry("", Some(login), field.location())));
    }

    pub(super) fn read_access_config(&mut self, config: &Field<'_>) {
        const CREATOR: &str = "bootstrapClusterCreatorAdminPermissions";
        self.check_keys(config, &["authenticationMode", CREATOR, "accessEntries"]);
        let (mode, entries) = (config.get("authenticationMode"), config.get("accessEntries"));
        if given(&mode).is_some() {
            self.ignores_aws_auth = mode.one_of(&[("API", true), ("API_AND_CONFIG_MAP", false), ("CONFIG_MAP", false)]);
        }
        if self.ignores_aws_auth != Some(true) {
            self.note_modelled("the use of aws-auth", String::new(), &mode);
        }
        if given(&mode) == Some("CONFIG_MAP") && !entries.is_empty_list() {
            mode.refuse("rules access entries out", "set it to API_AND_CONFIG_MAP or API");
        }
        if config.get(CREATOR).boolean() != Some(false) {
            let why = "whoever creates the cluster administers it, and no input names them";
            self.note("the creator's admin rights", Comparison::Unmodelled, String::new(), &config.get(CREATOR), why);
        }
        let mut seen = HashSet::new();
        for item in entries.items() {
            let Some(entry) = self.read_entry(&item) else { continue };
            let name = format!("the access entry of {}", entry.principal);
            let key = entry.principal.parse().map(|arn| principal_key(&arn));
            if !seen.insert(key.clone().unwrap_or_else(|_| entry.principal.clone())) {
                item.get("principalARN").refuse("has an access entry already", "keep one, with all of its rights");
            }
            match key {
                Ok(_) => self.note_modelled(&name, entry.fingerprint(), &item),
                Err(error) => {
                    item.get("principalARN").warn("is malformed, so the entry matches nobody", error.to_string());
                    self.note_without(&name, &item, &[], MALFORMED);
                    continue;
                }
            }
            self.entries.push(entry);
        }
    }

    fn read_entry(&mut self, item: &Field<'_>) -> Option<AccessEntry> {
        self.check_keys(item, &ENTRY_KEYS);
        resource_of(&item.get("principalARN"))?;
        let kind = given(&item.get("type"));
        let node = if kind.is_some() { item.get("type").one_of(&ENTRY_TYPES)? } else { None };
        if let Some(kind) = kind.filter(|kind| !matches!(*kind, "STANDARD" | "EC2")) {
            let own = ["kubernetesGroups", "kubernetesUsername", "accessPolicies"];
            refuse_beside(item, &format!("the type {kind}"), &own);
        }
        let mut entry = entry(item.get("principalARN").text()?, node, item.location());
        entry.username = given(&item.get("kubernetesUsername")).map(str::to_owned).or(entry.username);
        entry.groups.extend(item.get("kubernetesGroups").strings());
        entry.policies = item.get("accessPolicies").items().filter_map(|it| self.read_access_policy(&it)).collect();
        Some(entry)
    }

    fn read_access_policy(&mut self, item: &Field<'_>) -> Option<AccessPolicy> {
        let (arn, scope) = (item.get("policyARN"), item.get("accessScope"));
        self.check_keys(item, &["policyARN", "accessScope"]);
        self.check_keys(&scope, &["type", "namespaces"]);
        let Some(name) = resource_of(&arn)?.strip_prefix("cluster-access-policy/") else {
            arn.refuse("is no access policy", "write arn:aws:eks::aws:cluster-access-policy/NAME");
            return None;
        };
        let is_narrow = scope.get("type").one_of(&[("cluster", false), ("namespace", true)])?;
        match is_narrow {
            true => require_any(&scope, &["namespaces"]),
            false => refuse_beside(&scope, "the type cluster", &["namespaces"]),
        }
        Some(AccessPolicy {
            name: name.to_owned(),
            rules: access_policies::rules(name, &item.location()),
            namespaces: is_narrow.then(|| scope.get("namespaces").strings().into_iter().map(Glob::new).collect()),
            location: item.location(),
        })
    }
}

fn entry(principal: &str, node: Option<NodeLogin>, location: Location) -> AccessEntry {
    AccessEntry {
        principal: principal.to_owned(),
        username: node.map(|(user, _)| user.to_owned()),
        groups: node.into_iter().flat_map(|(_, groups)| groups).map(|group| (*group).to_owned()).collect(),
        policies: Vec::new(),
        location,
        is_described: true,
        has_all_policies: true,
    }
}

impl AccessEntry {
    /// The access that the entry gives, as text that a diff can compare.
    fn fingerprint(&self) -> String {
        let policies: Vec<_> = self.policies.iter().map(AccessPolicy::fingerprint).collect();
        format!("{:?} {:?} {policies:?}", self.username, self.groups)
    }
}
