//! Gathers the documents of the input files, and builds one [`Model`] from them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use keelgate_document::{
    Field, Location, Node, Object, Problem, Problems, Reader, Repeats, for_each_object, read_configuration,
};

use crate::admission::Installed;
use crate::chain::Chain;
use crate::chain::config::{self, Entry, EntryKind};
use crate::conditions::Condition;
use crate::node::{NodeAuthorizer, NodeInputs};
use crate::policy::{self, DeadValue, Effect, Matcher, Policy, Time};
use crate::rbac::read::Scope;
use crate::rbac::{self, Binding, Gaps, Latest, Rbac, Role};
use crate::resources::{Resource, Resources};
use crate::snapshot::{self, SNAPSHOT_KIND, Unlisted};
use crate::topic::Topic;
use crate::unrendered::{refuse_template, refuse_unrendered};
use crate::version::KubernetesVersion;

const DEFAULT_RBAC: &str = include_str!("../data/default-rbac.json");

/// All that the inputs say about access.
#[derive(Debug, Clone)]
pub struct Model {
    /// The authorizers in order.
    pub chain: Chain,
    /// Every Policy in the order read, in the chain or not.
    pub policies: Vec<Arc<Policy>>,
    /// The roles and bindings, whether or not the chain has an RBAC entry.
    pub rbac: Arc<Rbac>,
    /// The Node authorizer, whether or not the chain has an entry for it.
    pub nodes: Arc<NodeAuthorizer>,
    /// The ValidatingAdmissionPolicies and their bindings.
    pub admission: Installed,
    /// If a snapshot or a live cluster is among the inputs, what could not be listed there.
    pub cluster: Option<Vec<Unlisted>>,
    /// The cluster's version, if it is known.
    pub version: Option<KubernetesVersion>,
    /// What was read, but perhaps not as it was meant.
    pub warnings: Vec<Problem>,
}

impl Model {
    /// What is wrong with each of [`Self::unused_policies`], after its name, and the fix.
    pub const UNUSED_POLICY: (&str, &str) = (
        "is never asked, because no Webhook entry of the chain has its name",
        "add an entry of that name, or rename the Policy",
    );

    /// The Policies that no entry of the chain asks.
    pub fn unused_policies(&self) -> impl Iterator<Item = &Arc<Policy>> {
        let used: HashSet<&str> =
            self.chain.authorizers().iter().filter_map(|entry| Some(entry.policy()?.name.as_str())).collect();
        self.policies.iter().filter(move |policy| !used.contains(policy.name.as_str()))
    }
}

/// Gathers documents. Nothing is refused until [`Inputs::finish`], which reports every problem at once.
#[derive(Debug, Clone, Default)]
pub struct Inputs {
    default_namespace: String,
    has_default_rbac: bool,
    /// The version that the user names.
    chosen_version: Option<KubernetesVersion>,
    /// Those that the inputs give. None is for one that cannot be read.
    seen_versions: BTreeSet<Option<KubernetesVersion>>,
    /// The names of the service accounts of kube-system that some workload runs as.
    system_accounts: BTreeSet<String>,
    roles: Latest<Role>,
    bindings: Latest<Binding>,
    /// The different lists of all rules.
    rule_lists: HashSet<Arc<[String]>>,
    /// ClusterRoles that a later input replaced.
    former_roles: Vec<Role>,
    nodes: NodeInputs,
    admission: Installed,
    custom_resources: Vec<Resource>,
    policies: Vec<Arc<Policy>>,
    policy_locations: HashMap<String, Location>,
    configuration: Option<Configuration>,
    snapshots: Vec<Arc<str>>,
    unlisted: Vec<Unlisted>,
    /// Objects that were put in the default namespace.
    homeless: Vec<Location>,
    keeps_dead_values: bool,
    time: Time,
    errors: Vec<Problem>,
    warnings: Vec<Problem>,
}

#[derive(Debug, Clone)]
struct Configuration {
    entries: Vec<Entry>,
    location: Location,
    /// It was named as the chain's file, and so wins over one that is only found among the others.
    named: bool,
}

impl Inputs {
    /// Starts with nothing. Objects without a namespace go to `default_namespace`.
    pub fn new(default_namespace: &str) -> Self {
        Self { default_namespace: default_namespace.to_owned(), ..Self::default() }
    }

    /// Adds Kubernetes' default roles and bindings. A later object of the same name replaces one, and a snapshot all.
    pub fn add_default_rbac(&mut self) {
        self.has_default_rbac = true;
        let reader = Reader::without_lines(rbac::BUILT_IN);
        self.read_objects(reader, DEFAULT_RBAC, |inputs, object, reader| _ = inputs.add(object, reader, None));
    }

    /// Answers for this version of Kubernetes, whatever the inputs say.
    pub fn set_version(&mut self, version: KubernetesVersion) {
        self.chosen_version = Some(version);
    }

    /// Takes note that a workload runs as this account of kube-system, which a later release may give rights.
    pub fn note_system_account(&mut self, name: &str) {
        self.system_accounts.insert(name.to_owned());
    }

    /// Takes note of the version that an input gives. It counts if all that give one agree.
    pub fn note_version(&mut self, text: &str) {
        self.seen_versions.insert(text.parse().ok());
    }

    /// Sets the time at which the chain applies its rules. Without one, no expiring Allow applies.
    pub fn set_time(&mut self, time: Time) {
        self.time = time;
    }

    /// Lets a Policy load with values that no request has, for a caller that reports them itself.
    pub fn keep_dead_values(&mut self) {
        self.keeps_dead_values = true;
    }

    /// Reads the chain's file as kube-apiserver reads its `--authorization-config`. Call this before `add_file`.
    pub fn set_authorization_config(&mut self, file: &str, text: &str) {
        let reader = Reader::new(file);
        let location = reader.location(1);
        let entries = read_configuration(&reader, text, config::KIND, config::read).unwrap_or_else(|problem| {
            self.errors.push(problem);
            Vec::new()
        });
        self.configuration = Some(Configuration { entries, location, named: true });
        self.collect(reader);
    }

    /// Reads every document of a file, passing over unrelated ones.
    pub fn add_file(&mut self, file: &str, text: &str) {
        self.read_objects(Reader::new(file), text, |inputs, object, reader| _ = inputs.add(object, reader, None));
    }

    /// Reads one object, and says whether it is RBAC, the chain, a definition, or Keelgate's own.
    /// `namespace` is where whatever deploys it puts it if it names none. Its problems count once [`Self::collect`]
    /// has been given the reader.
    pub fn add(&mut self, object: Object<'_>, reader: &Reader, namespace: Option<&str>) -> bool {
        self.nodes.read(object, reader, namespace.unwrap_or(&self.default_namespace));
        Topic::of(object).map(|topic| self.add_object(topic, object, reader, namespace)).is_some()
            || self.admission.read(object)
    }

    /// Reads the Policies and CustomResourceDefinitions of a file that a server enforces, and gives the number of
    /// Policies. A file that may have been cut off is refused, since passing over it would drop its Deny rules.
    pub fn add_policy_file(&mut self, file: &str, text: &str) -> usize {
        let (mut policies, mut documents, errors_before) = (0, 0, self.errors.len());
        let policies_before = self.policies.len();
        self.read_objects(Reader::new(file), text, |inputs, object, reader| {
            documents += 1;
            if let Some(topic @ (Topic::Own | Topic::CustomResource)) = Topic::of(object) {
                policies += usize::from(object.kind == "Policy");
                inputs.add_object(topic, object, reader, None);
                refuse_template(object, reader);
            } else if refuse_unrendered(object, reader) {
                // That is said, and more would only distract.
            } else if object.kind.is_empty() || object.api_version.is_empty() {
                let root = reader.root(object.node, Repeats::Refused);
                root.refuse("lacks apiVersion or kind", "complete it, or move the file out of policyFiles");
            }
        });
        if documents == 0 && self.errors.len() == errors_before {
            let fix = "write a Policy in it, or remove it";
            self.errors.push(Problem::new(Location::whole(file), "the file is empty", fix));
        }
        let rules = self.policies.iter().skip(policies_before).flat_map(|policy| &policy.rules);
        for rule in rules.filter(|rule| rule.effect == Effect::Allow) {
            if rule.matcher == Matcher::default() && rule.when.all().is_empty() {
                self.errors.push(Problem::new(
                    rule.location.clone(),
                    format!("rule {:?} has neither `match` nor `when`, so it would allow everything", rule.name),
                    "complete the rule; if it is meant for everyone, write match: {groups: [system:authenticated]}",
                ));
            }
        }
        policies
    }

    /// Builds the model, unless any input was refused.
    pub fn finish(mut self) -> Result<Model, Problems> {
        let agreed = self.seen_versions.first().copied().flatten().filter(|_| self.seen_versions.len() == 1);
        let version = self.chosen_version.or(agreed);
        let damaged = |error| Problem {
            location: Location::whole(rbac::BUILT_IN),
            message: format!("the table of Kubernetes' defaults is damaged: {error}"),
            fix: None,
        };
        let nodes = Arc::new(std::mem::take(&mut self.nodes).finish(&self.snapshots, &self.custom_resources, version));
        let resources = Resources::new(std::mem::take(&mut self.custom_resources)).map_err(damaged)?;
        self.report_newer_cel(version);
        if !self.keeps_dead_values {
            self.report_dead_values(&resources);
        }
        Problems(std::mem::take(&mut self.errors)).or_ok(())?;
        self.warn_of_homeless();
        let is_cluster = !self.snapshots.is_empty();
        if is_cluster {
            // A cluster has what it was seen to have, and may have lost or changed a default.
            self.roles.retain(|role| !rbac::is_built_in(&role.location));
            self.bindings.retain(|binding| !rbac::is_built_in(&binding.location));
        }
        let (mut roles, mut bindings) = (self.roles.into_sorted(), self.bindings.into_sorted());
        if self.has_default_rbac && !is_cluster {
            rbac::add_later_defaults(&mut roles, &mut bindings, version, &self.system_accounts).map_err(damaged)?;
            if let Some(version) = version {
                rbac::remove_newer_defaults(&mut roles, &mut bindings, version);
            }
        }
        let rbac = Arc::new(Rbac::new(roles, bindings, &self.former_roles, Gaps::of(&self.unlisted)));
        let entries = self.configuration.map(|configuration| configuration.entries);
        let chain = Chain::new(entries, &self.policies, &nodes, &rbac, &Arc::new(resources), self.time);
        let cluster = is_cluster.then_some(self.unlisted);
        Ok(Model {
            chain,
            policies: self.policies,
            rbac,
            nodes,
            admission: self.admission,
            cluster,
            version,
            warnings: self.warnings,
        })
    }

    /// kube-apiserver reads the chain's file too, and does not start on a function that it lacks.
    fn report_newer_cel(&mut self, version: Option<KubernetesVersion>) {
        let needed = KubernetesVersion::CEL_INCLUDES;
        let (problems, message) = match version {
            Some(version) => (&mut self.errors, format!("`includes` needs Kubernetes {needed}, and this is {version}")),
            None => (&mut self.warnings, format!("`includes` makes a kube-apiserver before {needed} refuse this file")),
        };
        let server = version.unwrap_or(KubernetesVersion::REFERENCE);
        for entry in self.configuration.iter().flat_map(|configuration| &configuration.entries) {
            let EntryKind::Webhook(conditions, ..) = &entry.kind else { continue };
            for condition in conditions.all().iter().filter(|condition| !condition.compiles_on(server)) {
                problems.push(Problem::new(condition.location.clone(), &message, Condition::WITHOUT_INCLUDES));
            }
        }
    }

    fn report_dead_values(&mut self, known: &Resources) {
        for rule in self.policies.iter().flat_map(|policy| &policy.rules) {
            for DeadValue { what, fix, is_impossible } in rule.dead_values(known) {
                let problem =
                    Problem::new(rule.location.clone(), format!("in rule {:?}, {what} never matches", rule.name), fix);
                if is_impossible { &mut self.errors } else { &mut self.warnings }.push(problem);
            }
        }
    }

    fn warn_of_homeless(&mut self) {
        let Some((first, others)) = self.homeless.split_first() else { return };
        let what = if others.is_empty() {
            "this object has".into()
        } else {
            format!("this and {} more objects have", others.len())
        };
        let message = format!("{what} no namespace, so {:?} is assumed", self.default_namespace);
        self.warnings.push(Problem::new(first.clone(), message, "set metadata.namespace, or pass --default-namespace"));
    }

    fn read_objects(&mut self, reader: Reader, text: &str, mut add: impl FnMut(&mut Self, Object<'_>, &Reader)) {
        let parsed = for_each_object(reader.file(), text, |object| add(self, object, &reader));
        self.collect(reader);
        self.errors.extend(parsed.err());
    }

    /// Takes over a reader's errors and warnings.
    pub fn collect(&mut self, reader: Reader) {
        let (errors, warnings) = reader.finish();
        self.errors.extend(errors);
        self.warnings.extend(warnings);
    }

    fn add_object(&mut self, topic: Topic, object: Object<'_>, reader: &Reader, namespace: Option<&str>) {
        let repeats = if matches!(topic, Topic::Own | Topic::Chain) { Repeats::Refused } else { Repeats::LastWins };
        let root = reader.root(object.node, repeats);
        if !topic.is_labelled(object, &root) {
            return;
        }
        match (topic, object.kind) {
            (Topic::Own, "Policy") => self.add_policy(&root),
            (Topic::Own, SNAPSHOT_KIND) => self.add_snapshot(&root),
            (Topic::Own, _) => {}
            (Topic::Rbac, _) => self.add_rbac(object, &root, namespace),
            (Topic::Chain, _) => self.add_configuration(&root),
            (Topic::CustomResource, _) => self.custom_resources.extend(Resource::read_definition(&root)),
        }
    }

    fn add_policy(&mut self, root: &Field<'_>) {
        let Some(policy) = policy::read::policy(root) else { return };
        match self.policy_locations.insert(policy.name.clone(), policy.location.clone()) {
            Some(earlier) => root.get("metadata").get("name").refuse(
                format_args!("repeats the Policy {:?} at {earlier}", policy.name),
                "put the rules in one Policy, or rename one",
            ),
            None => self.policies.push(Arc::new(policy)),
        }
    }

    fn add_snapshot(&mut self, root: &Field<'_>) {
        let (unlisted, resources) = snapshot::read(root);
        if let Some(version) = root.get("serverVersion").node().and_then(Node::as_str).filter(|it| !it.is_empty()) {
            self.note_version(version);
        }
        for Unlisted { resource, reason } in &unlisted {
            let message = format!("{resource} could not be listed, so what depends on them is unknown: {reason}");
            self.warnings.push(Problem { location: root.location(), message, fix: None });
        }
        self.unlisted.extend(unlisted);
        self.custom_resources.extend(resources);
        self.snapshots.push(root.location().file);
    }

    fn add_rbac(&mut self, object: Object<'_>, root: &Field<'_>, namespace: Option<&str>) {
        let scope = if object.kind.starts_with("Cluster") {
            Scope::Cluster
        } else {
            Scope::Namespace(namespace.unwrap_or(&self.default_namespace))
        };
        if matches!(scope, Scope::Namespace(_)) && object.namespace().or(namespace).is_none() {
            self.homeless.push(root.location());
        }
        let replaced = if object.kind.ends_with("Binding") {
            rbac::read::binding(root, scope).and_then(|binding| self.add_binding(binding, root))
        } else {
            rbac::read::role(root, scope).and_then(|role| self.add_role(role))
        };
        // Replacing what a cluster has is how a change is previewed.
        if let Some(earlier) =
            replaced.filter(|earlier| !rbac::is_built_in(earlier) && !self.snapshots.contains(&earlier.file))
        {
            root.warn(
                format_args!("replaces the {} of the same name at {earlier}", object.kind),
                "if both are meant, rename one",
            );
        }
    }

    /// Gives the place of the binding that it replaces.
    fn add_binding(&mut self, binding: Binding, root: &Field<'_>) -> Option<Location> {
        let role = binding.role.clone();
        let earlier = self.bindings.insert(binding)?;
        if earlier.role != role && self.snapshots.contains(&earlier.location.file) {
            let fix = "delete the binding before you apply this; the answers assume that you do";
            root.get("roleRef").warn("differs from the cluster's, and Kubernetes does not let it change", fix);
        }
        Some(earlier.location)
    }

    /// Gives the place of the role that it replaces.
    fn add_role(&mut self, mut role: Role) -> Option<Location> {
        role.rules.iter_mut().for_each(|rule| rule.share_lists(&mut self.rule_lists));
        let earlier = self.roles.insert(role)?;
        let location = earlier.location.clone();
        self.former_roles
            .extend(Some(earlier).filter(|role| role.id.is_cluster_wide() && !rbac::is_built_in(&location)));
        Some(location)
    }

    fn add_configuration(&mut self, root: &Field<'_>) {
        match &self.configuration {
            Some(Configuration { named: true, .. }) => {}
            Some(Configuration { location, .. }) => root.refuse(
                format_args!("is a second AuthorizationConfiguration, after the one at {location}"),
                "choose one with --authorization-config",
            ),
            None => {
                self.configuration =
                    Some(Configuration { entries: config::read(root), location: root.location(), named: false });
            }
        }
    }
}
