//! The IAM identity mappings among the inputs.

use std::collections::BTreeMap;
use std::sync::Arc;

use keelgate_access::Unlisted;
use keelgate_document::{Object, Reader};
use keelgate_iam::mapping::{Applicant, Backend, Mapping, Mappings, Miss, Settings, Source, first_match, nearest};
use keelgate_iam::{Caller, Partition};

use crate::snapshot::Listing;

pub(crate) const AWS_AUTH: &str = "ConfigMap kube-system/aws-auth";
const CRD_GROUP: &str = "iamauthenticator.k8s.aws";

/// Who IAM callers are in Kubernetes, as far as the inputs say.
#[derive(Debug, Default)]
pub struct Logins {
    /// Those of the authenticator's file, or the defaults.
    pub settings: Settings,
    /// By backend and name, so that a later document replaces an earlier one.
    sources: BTreeMap<(Backend, String), Source>,
    /// Those of each backend together.
    merged: [Mappings; 4],
    /// If a cluster was read, what it would not list.
    cluster: Option<Vec<Unlisted>>,
}

/// Why the inputs give a caller no mapping.
#[derive(Debug, Clone)]
pub enum NoMapping {
    /// None matches. These come nearest.
    Unmapped(Vec<Arc<Mapping>>),
    /// The authenticator takes tokens of this partition only.
    Partition(Partition),
    /// It cannot be known, for this reason.
    Unknown(String),
}

impl Logins {
    /// Takes the document if it holds mappings, and says whether it does. One that is broken is kept as such, for `lint` to report.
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

    pub(crate) fn finish(&mut self, cluster: Option<Vec<Unlisted>>) {
        self.cluster = cluster;
        let of_backend =
            |backend| self.of(backend).flat_map(|source| &source.mappings).flat_map(Mappings::all).cloned().collect();
        self.merged = [Backend::MountedFile, Backend::ConfigMap, Backend::Crd, Backend::DynamicFile].map(of_backend);
    }

    /// Each document, under the name that `lint` gives it.
    pub(crate) fn sources(&self) -> impl Iterator<Item = (Backend, &str, &Source)> {
        self.sources.iter().map(|((backend, name), source)| (*backend, name.as_str(), source))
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

    /// A mapping that matches, whether or not the server would come to it.
    pub(crate) fn any_match(&self, caller: &Caller) -> Option<Arc<Mapping>> {
        let applicant = Applicant::from(caller.clone());
        self.merged.iter().find_map(|mappings| mappings.find(&applicant)).cloned()
    }

    /// Whether the inputs have nothing to say about mappings.
    pub fn is_empty(&self) -> bool {
        self.sources.is_empty() && self.gap(Backend::ConfigMap).is_none() && self.gap(Backend::Crd).is_none()
    }

    /// Whether [`Self::settings`] come from a file.
    pub fn has_settings(&self) -> bool {
        self.of(Backend::MountedFile).next().is_some()
    }

    /// The mapping that the server would use.
    pub fn find(&self, caller: &Caller) -> Result<Arc<Mapping>, NoMapping> {
        // A broken file does not even say which backends there are.
        if let Some(reason) = self.doubt(Backend::MountedFile) {
            return Err(NoMapping::Unknown(reason));
        }
        let applicant = Applicant::from(caller.clone());
        if let Some(reason) = self.passed_over(&applicant) {
            return Err(NoMapping::Unknown(reason));
        }
        let partition = self.settings.audience.partition;
        if self.has_settings() && partition != caller.arn.partition {
            return Err(NoMapping::Partition(partition));
        }
        let backends = if self.has_settings() { self.settings.backends() } else { &[Backend::ConfigMap, Backend::Crd] };
        let ask = |backend| self.doubt(backend).is_none().then(|| self.mappings(backend).find(&applicant).cloned());
        first_match(backends, ask).map_err(|miss| match miss {
            Miss::Unreadable(backend) => NoMapping::Unknown(self.doubt(backend).unwrap_or_default()),
            Miss::Unmapped => {
                let all = backends.iter().flat_map(|backend| self.mappings(*backend).all());
                NoMapping::Unmapped(nearest(caller, all).into_iter().cloned().collect())
            }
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
        self.sources().filter(move |(backend, ..)| *backend == wanted).map(|(.., source)| source)
    }

    fn gap(&self, backend: Backend) -> Option<&Unlisted> {
        let resource = Listing::of_backend(backend)?.resource();
        self.cluster.iter().flatten().find(|gap| gap.resource == resource)
    }

    /// Why a backend's mappings are not known in full.
    fn doubt(&self, backend: Backend) -> Option<String> {
        if let Some(problem) = self.of(backend).find_map(|source| source.mappings.as_ref().err()?.0.first()) {
            return Some(format!("{}: {}", problem.location, problem.message));
        }
        let is_given = self.of(backend).next().is_some();
        match (backend, self.gap(backend)) {
            (Backend::MountedFile, _) if self.settings.backend_mode_file.is_some() => {
                Some("dynamicBackendModePath chooses the backends, and only the server reads that file".into())
            }
            (Backend::MountedFile, _) => None,
            (Backend::DynamicFile, _) => {
                Some("the dynamic file may map the caller, and only the server reads it".into())
            }
            (Backend::ConfigMap, _) if is_given => None,
            (_, Some(gap)) => Some(format!("{} could not be listed", gap.resource)),
            _ if is_given || self.cluster.is_some() || !self.has_settings() => None,
            _ => Some(format!("backendMode has {backend}, whose mappings are not among the inputs")),
        }
    }
}
