//! Everything that the inputs hold: the access model, and the other objects that analysis looks at.

pub mod cloud;
pub(crate) mod cloud_authorizer;
pub(crate) mod defaults;
mod deployment;
mod entrances;
pub mod gather;
pub mod logins;
pub(crate) mod objects;
pub mod snapshot;
mod unread;
pub(crate) mod workload;
mod workload_names;

use std::collections::HashSet;
use std::sync::Arc;

pub use deployment::{Deployment, Way};
use jiff::Timestamp;
use keelgate_access::policy::Time;
use keelgate_access::{API_VERSION, Inputs, KubernetesVersion, Model, SNAPSHOT_KIND};
use keelgate_document::{Digest, Location, Node, Object, Problem, Problems, Reader, Repeats, Unread};
use keelgate_iam::mapping::Source;

use crate::estate::cloud::replies::for_each_page;
use crate::estate::cloud::{Cloud, CloudInputs};
use crate::estate::entrances::Entrances;
use crate::estate::logins::{AWS_AUTH, Logins};
use crate::estate::objects::ClusterObjects;
use crate::query::access_test::AccessTest;

/// What analysis works on.
#[derive(Debug, Clone)]
pub struct Estate {
    /// The chain, the Policies and RBAC.
    pub model: Model,
    /// The AccessTests, in the order read.
    pub tests: Vec<AccessTest>,
    /// Who IAM callers are.
    pub logins: Logins,
    /// What is known of AWS.
    pub cloud: Cloud,
    /// What may bear on access, and could not be read.
    pub unread: Arc<[Unread]>,
    pub(crate) objects: ClusterObjects,
    /// Where the guards run unless the user says otherwise.
    default_deployment: Deployment,
}

/// What a snapshot among the inputs says of itself.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SnapshotHeader {
    /// Its file, or [`LIVE_CLUSTER`].
    pub file: Arc<str>,
    /// As it is written there.
    pub taken_at: Option<String>,
    /// The version that the API server reported.
    pub server_version: Option<String>,
}

/// What stands for a file's name where a cluster is read directly.
pub const LIVE_CLUSTER: &str = "<cluster>";

impl Estate {
    /// The snapshots that were read.
    pub fn snapshots(&self) -> &[SnapshotHeader] {
        &self.objects.snapshots
    }

    /// The cluster's ARN, if EKS has described it.
    pub fn eks_cluster(&self) -> Option<&str> {
        self.cloud.cluster.as_deref()
    }

    /// Where the guards run: as `asked`, or else as the inputs show.
    pub fn deployment(&self, asked: Option<Deployment>) -> Deployment {
        asked.unwrap_or(self.default_deployment)
    }

    /// Whether the inputs hold all of a cluster's objects of a resource, so that one that is not among them is not there.
    pub(crate) fn knows_all(&self, resource: &str) -> bool {
        let is_gap = |gap: &keelgate_access::Unlisted| gap.resource.split('.').next() == Some(resource);
        self.model.cluster.as_ref().is_some_and(|gaps| !gaps.iter().any(is_gap)) && !self.objects.namespaces.is_empty()
    }

    /// The namespaces that the inputs define, or put something in. Some come twice.
    pub(crate) fn namespaces(&self) -> impl Iterator<Item = &str> {
        let objects = &self.objects;
        let accounts = objects.service_accounts.keys().chain(objects.workloads.values().map(|it| &it.account));
        let named = objects.namespaces.keys().chain(accounts.map(|it| &it.namespace)).map(String::as_str);
        named.chain(self.model.rbac.namespaces()).filter(|it| !it.is_empty())
    }
}

/// Gathers the inputs of an [`Estate`].
#[derive(Debug, Clone)]
pub struct EstateInputs {
    inputs: Inputs,
    default_namespace: String,
    tests: Vec<AccessTest>,
    logins: Logins,
    cloud: CloudInputs,
    objects: ClusterObjects,
    /// The digests of the Policies that were read.
    policies: HashSet<Digest>,
    /// The first document without a kind of each file that has one.
    kindless: Vec<Location>,
}

impl EstateInputs {
    /// Starts with Kubernetes' defaults. Objects without a namespace go to `default_namespace`.
    pub fn new(default_namespace: &str) -> Self {
        let mut inputs = Inputs::new(default_namespace);
        inputs.add_default_rbac();
        Self {
            inputs,
            default_namespace: default_namespace.to_owned(),
            tests: Vec::new(),
            logins: Logins::default(),
            cloud: CloudInputs::default(),
            objects: ClusterObjects::default(),
            policies: HashSet::new(),
            kindless: Vec::new(),
        }
    }

    /// Sets the instant at which rules are applied.
    pub fn set_time(&mut self, instant: Timestamp) {
        self.inputs.set_time(Time::At(instant));
    }

    /// See [`Inputs::set_version`].
    pub fn set_version(&mut self, version: KubernetesVersion) {
        self.inputs.set_version(version);
    }

    /// See [`Inputs::keep_dead_values`].
    pub fn keep_dead_values(&mut self) {
        self.inputs.keep_dead_values();
    }

    /// See [`Inputs::set_authorization_config`].
    pub fn set_authorization_config(&mut self, file: &str, text: &str) {
        self.objects.suppressions.read_comments(file, text);
        self.objects.is_chain_named = true;
        self.inputs.set_authorization_config(file, text);
    }

    /// Reads every document of a file.
    pub fn add_file(&mut self, file: &str, text: &str) {
        self.objects.suppressions.read_comments(file, text);
        self.add(Reader::new(file), text);
    }

    /// Reads a snapshot that was just taken, and so has no lines to point at.
    pub fn add_live_cluster(&mut self, snapshot: &str) {
        self.add(Reader::without_lines(LIVE_CLUSTER), snapshot);
    }

    fn add(&mut self, reader: Reader, text: &str) {
        let parsed = for_each_page(reader.file(), text, |object| _ = self.add_object(object, &reader, None));
        parsed.unwrap_or_else(|problem| reader.refuse(problem));
        self.inputs.collect(reader);
    }

    /// Reads one object, and says whether it is about access in itself, as a role or a mapping is and a workload is not.
    fn add_object(&mut self, object: Object<'_>, reader: &Reader, namespace: Option<&str>) -> bool {
        let Self { inputs, default_namespace, tests, logins, cloud, objects, policies, kindless } = self;
        let default_namespace = namespace.unwrap_or(default_namespace);
        match (object.api_version, object.kind) {
            (API_VERSION, "AccessTest") => tests.push(AccessTest::read(&reader.root(object.node, Repeats::Refused))),
            (API_VERSION, "Config") => {
                let has = |key| object.node.get(key).is_some_and(|section| !section.is_null());
                objects.deployment.webhook |= has("webhook");
                objects.deployment.gateway |= has("gateway");
                let takes_iam = object.node.get("authentication").is_some_and(|it| it.get("awsIam").is_some());
                objects.deployment.lacks_iam |= has("gateway") && !takes_iam;
                objects.entrances.read_config(object.node, &|line| reader.location(line));
            }
            // A server's ConfigMap often holds copies of files that are among the inputs too.
            (API_VERSION, "Policy") if !policies.insert(Digest::of([entrances::canonical(object.node)])) => {
                return true;
            }
            _ if Entrances::is_of_chart(object) => objects.entrances.read_chart(object, reader),
            (API_VERSION, SNAPSHOT_KIND) => {
                let [taken_at, server_version] =
                    ["takenAt", "serverVersion"].map(|key| Some(object.node.get(key)?.as_str()?.to_owned()));
                objects.snapshots.push(SnapshotHeader { file: Arc::clone(reader.file()), taken_at, server_version });
            }
            _ => objects.read(object, reader, default_namespace, || describe(object, default_namespace)),
        }
        if object.kind == "ClusterConfig" && object.group() == "eksctl.io" {
            object
                .node
                .at(&["metadata", "version"])
                .and_then(Node::as_str)
                .into_iter()
                .for_each(|it| inputs.note_version(it));
        }
        objects.suppressions.read_annotation(object, reader, || describe(object, default_namespace));
        let is_taken =
            (logins.read(object, reader) || cloud.read(object, reader)) | inputs.add(object, reader, namespace);
        let is_taken = is_taken || objects.entrances.read_authentication(object, &|line| reader.location(line));
        let is_new_file = || kindless.last().is_none_or(|last| last.file != *reader.file());
        if object.kind.is_empty() && !is_taken && is_new_file() {
            kindless.push(reader.location(object.node.line()));
        }
        is_taken
    }

    /// Builds the estate, unless any input was refused.
    pub fn finish(mut self) -> Result<Estate, Problems> {
        self.cloud.install(&mut self.inputs, &mut self.logins, &mut self.objects);
        let of_system = self.objects.workloads.values().filter(|workload| workload.id.namespace == "kube-system");
        of_system.for_each(|workload| self.inputs.note_system_account(&workload.account.name));
        let mut model = self.inputs.finish()?;
        model.warnings.extend(self.kindless.into_iter().map(|location| {
            Problem::new(location, "the document has no kind, and is passed over", "if it is no manifest, --exclude it")
        }));
        self.logins.finish(&model);
        let annotated = self.objects.service_accounts.values().filter_map(|account| account.role.as_deref());
        let cloud = self.cloud.finish(annotated, &mut model);
        let estate = Estate {
            model,
            tests: self.tests,
            logins: self.logins,
            cloud,
            unread: Arc::default(),
            objects: self.objects,
            default_deployment: Deployment::default(),
        };
        Ok(Estate { default_deployment: estate.deployment_shown(), ..estate })
    }
}

/// Such as `ClusterRole view` or `Deployment shop/web`.
fn describe(object: Object<'_>, default_namespace: &str) -> String {
    match object.kind {
        kind @ ("ClusterRole" | "ClusterRoleBinding" | "Policy" | "TenantSet" | "IAMIdentityMapping"
        | "ClusterConfig") => {
            format!("{kind} {}", object.name())
        }
        "ConfigMap" if Source::is_aws_auth(object) => AWS_AUTH.into(),
        kind => format!("{kind} {}/{}", object.namespace().unwrap_or(default_namespace), object.name()),
    }
}
