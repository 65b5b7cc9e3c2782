//! The IAM identity mappings among the inputs.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use keelgate_access::{Model, Unlisted};
use keelgate_document::{Object, Reader};
use keelgate_iam::Caller;
use keelgate_iam::mapping::{
    Applicant, Backend, Mapping, Mappings, Miss, Selector, Settings, Source, first_match, nearest,
};

use super::{Additions, NoLogin};
use crate::estate::snapshot::Listing;

pub(crate) const AWS_AUTH: &str = "ConfigMap kube-system/aws-auth";
const CRD_GROUP: &str = "iamauthenticator.k8s.aws";

/// Who IAM callers are in Kubernetes, as far as the inputs say.
#[derive(Debug, Clone, Default)]
pub struct Logins {
    /// The settings from the authenticator's file, or the defaults.
    pub settings: Settings,
    /// By backend and name, so that a later document replaces an earlier one.
    sources: BTreeMap<(Backend, String), Source>,
    /// All mappings of each backend, merged.
    merged: [Mappings; 4],
    /// What each ClusterConfig adds to aws-auth, by its name.
    additions: BTreeMap<String, Additions>,
    /// The same as documents, under the names that `lint` gives them.
    added_sources: Vec<(String, Source)>,
    /// aws-auth as each ClusterConfig leaves it, by its name, and under the empty name as it is written.
    on_eks: BTreeMap<String, AwsAuth>,
    /// The roles of which a binding names some session.
    pub(super) bound_sessions: HashSet<String>,
    /// If a cluster was read, what it would not list.
    cluster: Option<Vec<Unlisted>>,
}

#[derive(Debug, Clone)]
struct AwsAuth {
    all: Mappings,
    /// Those that EKS can match.
    usable: Mappings,
}

impl From<Mappings> for AwsAuth {
    fn from(all: Mappings) -> Self {
        Self { usable: all.all().iter().filter(|it| why_eks_passes_over(it).is_none()).cloned().collect(), all }
    }
}

/// The mapping for a caller.
pub(super) struct Found {
    pub(super) mapping: Arc<Mapping>,
    /// Why the server may not come to it.
    pub(super) doubt: Option<String>,
}

impl Logins {
    /// Takes the document if it holds mappings, and says whether it does. One that is broken is kept as such, for
    /// `lint` to report.
    pub(crate) fn read(&mut self, object: Object<'_>, reader: &Reader) -> bool {
        let (backend, name, source) = if Source::is_aws_auth(object) {
            (Backend::ConfigMap, AWS_AUTH.into(), Source::aws_auth(reader, object.node))
        } else if (object.group(), object.kind) == (CRD_GROUP, "IAMIdentityMapping") {
            let name = format!("IAMIdentityMapping {}", object.name());
            (Backend::Crd, name, Source::identity_mapping(reader, object.node))
        } else if Settings::is_settings(object) {
            let source;
            (self.settings, source) = Settings::read(reader, object.node);
            (Backend::MountedFile, "The authenticator's configuration".into(), source)
        } else {
            return false;
        };
        self.sources.insert((backend, name), source);
        true
    }

    pub(crate) fn finish(&mut self, model: &Model) {
        self.cluster.clone_from(&model.cluster);
        self.bound_sessions = super::bound_sessions(&model.rbac);
        let of_backend =
            |backend| self.of(backend).flat_map(|source| &source.mappings).flat_map(Mappings::all).cloned().collect();
        self.merged = [Backend::MountedFile, Backend::ConfigMap, Backend::Crd, Backend::DynamicFile].map(of_backend);
        let [_, config_map, ..] = &mut self.merged;
        let written = config_map.clone();
        for (cluster, additions) in &self.additions {
            // eksctl's clusters have aws-auth for their nodes, unless one that was read shows otherwise.
            if !additions.is_empty() || self.cluster.is_none() {
                self.added_sources.push((format!("ClusterConfig {cluster}"), additions.source()));
            }
            self.on_eks.insert(cluster.clone(), additions.added_to(written.all()).into());
        }
        let all = self.additions.values();
        let (first, last) = (all.clone().flat_map(|it| it.yielding.iter().rev()), all.flat_map(|it| &it.overriding));
        *config_map = first.chain(written.all()).chain(last).cloned().collect();
        self.on_eks.insert(String::new(), written.into());
    }

    /// Takes the `iamIdentityMappings` of a ClusterConfig.
    pub(crate) fn add_to_aws_auth(&mut self, cluster: &str, additions: Additions) {
        self.additions.insert(cluster.to_owned(), additions);
    }

    /// Each document, under the name that `lint` gives it.
    pub(crate) fn sources(&self) -> impl Iterator<Item = (Backend, &str, &Source)> {
        let added = self.added_sources.iter().map(|(name, source)| (Backend::ConfigMap, name.as_str(), source));
        self.sources.iter().map(|((backend, name), source)| (*backend, name.as_str(), source)).chain(added)
    }

    /// The ARNs that the documents map.
    pub(crate) fn mapped_arns(&self) -> impl Iterator<Item = String> {
        let written = self.sources.values().flat_map(|source| &source.mappings).flat_map(Mappings::all);
        let all = written.chain(self.additions.values().flat_map(|it| it.yielding.iter().chain(&it.overriding)));
        all.filter_map(|mapping| if let Selector::Arn(arn) = &mapping.selector { Some(arn.to_string()) } else { None })
    }

    /// The mappings that are new since `before`, and that do not count only because aws-auth and a ClusterConfig both
    /// map their callers. Applying aws-auth's file once more would undo what eksctl did.
    pub(crate) fn contested_since(&self, before: &Self) -> impl Iterator<Item = &Arc<Mapping>> {
        let fingerprint = |it: &Mapping| format!("{} {:?} {:?}", it.selector, it.username, it.groups);
        let mut known: HashSet<String> = before.all_mappings().map(|it| fingerprint(it)).collect();
        let clusters = self.on_eks.get("").into_iter().flat_map(|written| {
            let added = self.added_sources.iter().flat_map(|(_, source)| &source.mappings);
            added.flat_map(move |added| [(&written.all, added), (added, &written.all)])
        });
        let in_both = clusters.flat_map(|(own, other)| own.all().iter().filter(|it| other.get(&it.selector).is_some()));
        in_both.filter(move |mapping| {
            let in_force = self.mappings(Backend::ConfigMap).get(&mapping.selector);
            in_force.is_some_and(|it| fingerprint(it) != fingerprint(mapping)) && known.insert(fingerprint(mapping))
        })
    }

    /// All that can be read of one backend.
    pub(crate) fn mappings(&self, backend: Backend) -> &Mappings {
        let [file, config_map, objects, dynamic] = &self.merged;
        match backend {
            Backend::MountedFile => file,
            Backend::ConfigMap => config_map,
            Backend::Crd => objects,
            Backend::DynamicFile => dynamic,
        }
    }

    pub(crate) fn all_mappings(&self) -> impl Iterator<Item = &Arc<Mapping>> {
        self.merged.iter().flat_map(Mappings::all)
    }

    /// The few mappings of these backends that come closest to matching a caller.
    pub fn nearest(&self, caller: &Caller, backends: &[Backend]) -> Vec<&Arc<Mapping>> {
        nearest(caller, backends.iter().flat_map(|backend| self.mappings(*backend).all()))
    }

    /// Whether the inputs have nothing to say about mappings.
    pub fn is_empty(&self) -> bool {
        self.sources().next().is_none() && self.gap(Backend::ConfigMap).is_none() && self.gap(Backend::Crd).is_none()
    }

    /// Whether [`Self::settings`] come from a file.
    pub fn has_settings(&self) -> bool {
        self.of(Backend::MountedFile).next().is_some()
    }

    /// The mapping that an authenticator would use. It asks `default_backends` unless its file is among the inputs.
    pub(super) fn find(&self, caller: &Caller, default_backends: &[Backend]) -> Result<Found, NoLogin> {
        let applicant = Applicant::from(caller.clone());
        let backends = if self.has_settings() { self.settings.backends() } else { default_backends };
        let doubt = match self.find_for_certain(&applicant, backends) {
            Ok(mapping) => return Ok(Found { mapping, doubt: None }),
            Err(NoLogin::Unknown(doubt)) => doubt,
            Err(refusal) => return Err(refusal),
        };
        match self.merged.iter().find_map(|mappings| mappings.find(&applicant)) {
            Some(mapping) => Ok(Found { mapping: Arc::clone(mapping), doubt: Some(doubt) }),
            None => Err(NoLogin::Unknown(doubt)),
        }
    }

    /// The mapping in aws-auth that EKS would use for a caller without an access entry. `cluster` is the name of a
    /// ClusterConfig, or empty.
    pub(super) fn find_on_eks(&self, caller: &Caller, cluster: &str, ignores_aws_auth: bool) -> Result<Found, NoLogin> {
        let aws_auth = self.on_eks.get(cluster).or_else(|| self.on_eks.get(""));
        let applicant = Applicant::from(caller.clone());
        if !ignores_aws_auth {
            if let Some(doubt) = self.unreadable(Backend::ConfigMap) {
                return Err(NoLogin::Unknown(doubt));
            }
            if let Some(mapping) = aws_auth.and_then(|it| it.usable.find(&applicant)) {
                return Ok(Found { mapping: Arc::clone(mapping), doubt: None });
            }
        }
        let meant = aws_auth.and_then(|it| it.all.find(&applicant));
        let why = |mapping| match ignores_aws_auth {
            true => Some("the cluster's authentication mode is API, in which EKS reads access entries alone"),
            false => why_eks_passes_over(mapping),
        };
        Err(match meant.and_then(|mapping| Some((mapping, why(mapping)?))) {
            Some((mapping, why)) => NoLogin::PassedOver(Arc::clone(mapping), why),
            None if ignores_aws_auth => NoLogin::Unmapped(Vec::new()),
            None => NoLogin::Unmapped(vec![Backend::ConfigMap]),
        })
    }

    fn find_for_certain(&self, applicant: &Applicant, backends: &[Backend]) -> Result<Arc<Mapping>, NoLogin> {
        // A broken file does not even say which backends there are.
        if let Some(reason) = self.doubt(Backend::MountedFile).or_else(|| self.passed_over(applicant)) {
            return Err(NoLogin::Unknown(reason));
        }
        let (caller, partition) = (applicant.caller(), self.settings.audience.partition);
        if self.has_settings() && partition != caller.arn.partition {
            return Err(NoLogin::Partition(partition));
        }
        let ask = |backend| self.doubt(backend).is_none().then(|| self.mappings(backend).find(applicant).cloned());
        first_match(backends, ask).map_err(|miss| match miss {
            Miss::Unreadable(backend) => NoLogin::Unknown(self.doubt(backend).unwrap_or_default()),
            Miss::Unmapped => NoLogin::Unmapped(backends.into()),
        })
    }

    /// A file without `backendMode` may leave it to the server's flag, so it rules no backend out.
    fn passed_over(&self, applicant: &Applicant) -> Option<String> {
        let file = self.of(Backend::MountedFile).next().filter(|_| self.settings.backend_mode.is_empty())?;
        let reason = [Backend::ConfigMap, Backend::Crd].into_iter().find_map(|backend| {
            let found = self.mappings(backend).find(applicant).map(|it| format!("{} maps the caller", it.location));
            let is_in_sight = self.of(backend).next().is_some() || self.gap(backend).is_some();
            found.or_else(|| self.doubt(backend).filter(|_| is_in_sight))
        })?;
        let fix = "set server.backendMode to what the server runs with";
        Some(format!("{reason}, and {} does not say whether that backend is asked: {fix}", file.location))
    }

    fn of(&self, wanted: Backend) -> impl Iterator<Item = &Source> {
        self.sources.iter().filter(move |((backend, _), _)| *backend == wanted).map(|(_, source)| source)
    }

    fn gap(&self, backend: Backend) -> Option<&Unlisted> {
        let resource = Listing::of_backend(backend)?.resource();
        self.cluster.iter().flatten().find(|gap| gap.resource == resource)
    }

    /// The first fault in a document of mappings.
    pub(crate) fn first_fault(&self) -> Option<String> {
        self.sources.values().find_map(fault)
    }

    /// Why a backend's documents cannot be read: one is broken, or the cluster would not list them.
    fn unreadable(&self, backend: Backend) -> Option<String> {
        if let Some(fault) = self.of(backend).find_map(fault) {
            return Some(fault);
        }
        // There is only one aws-auth, so a file that holds it makes up for the cluster's.
        let is_replaced = backend == Backend::ConfigMap && self.of(backend).next().is_some();
        self.gap(backend).filter(|_| !is_replaced).map(|gap| format!("{} could not be listed", gap.resource))
    }

    /// Why an authenticator may find more in a backend than the inputs show.
    fn doubt(&self, backend: Backend) -> Option<String> {
        self.unreadable(backend).or_else(|| match backend {
            Backend::MountedFile if self.settings.backend_mode_file.is_some() => {
                Some("dynamicBackendModePath chooses the backends, and only the server reads that file".into())
            }
            Backend::MountedFile => None,
            Backend::DynamicFile => Some("the dynamic file may map the caller, and only the server reads it".into()),
            _ if self.of(backend).next().is_some() || self.cluster.is_some() || !self.has_settings() => None,
            _ => Some(format!("backendMode has {backend}, whose mappings are not among the inputs")),
        })
    }
}

fn fault(source: &Source) -> Option<String> {
    let problem = source.mappings.as_ref().err()?.0.first()?;
    Some(format!("{}: {}", problem.location, problem.message))
}

/// Why a mapping in aws-auth matches nobody on EKS, though it does in Keelgate's own server.
fn why_eks_passes_over(mapping: &Mapping) -> Option<&'static str> {
    match &mapping.selector {
        Selector::Arn(arn) if arn.has_role_path() => Some("EKS does not match a role that is written with its path"),
        Selector::PermissionSet { .. } => Some("EKS does not read `sso` entries"),
        _ => None,
    }
}
