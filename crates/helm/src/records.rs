//! Helm's release records: one Secret or ConfigMap for each revision.

use base64::prelude::{BASE64_STANDARD, Engine};
use keelgate_access::release_record::{unpack_config_map, unpack_secret};
use keelgate_cluster::{Cluster, ClusterError};
use keelgate_document::{Problem, printable};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::chart::{Manifest, Storage};
use crate::error::HelmError;
use crate::invocation::Invocation;
use crate::stand_in::overlay;

/// One revision. It holds the release's values, so it has no `Debug`.
pub struct Record {
    /// Counted from 1.
    pub revision: u32,
    /// Such as `deployed`, `failed` or `pending-upgrade`.
    pub status: String,
    storage: Storage,
    data: String,
}

/// The parts of a record's content that bear on rights.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Stored {
    manifest: String,
    hooks: Option<Vec<StoredHook>>,
    /// The values that the user gave.
    config: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredHook {
    path: String,
    manifest: String,
}

/// A release's records, oldest first.
#[derive(Default)]
pub struct History(Vec<Record>);

impl History {
    /// It is empty for a new release, and where Helm keeps its records outside the cluster.
    pub async fn read(cluster: &Cluster, invocation: &Invocation) -> Result<Self, ClusterError> {
        let Invocation { release, namespace, options, .. } = invocation;
        let Some(resource) = options.storage.resource() else { return Ok(Self::default()) };
        let path = format!("/api/v1/namespaces/{namespace}/{resource}?labelSelector=name%3D{release}%2Cowner%3Dhelm");
        let record = |object: &Value| {
            let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
            Some(Record {
                revision: text("/metadata/labels/version").parse().ok()?,
                status: printable(text("/metadata/labels/status")).into_owned(),
                storage: options.storage,
                data: text("/data/release").to_owned(),
            })
        };
        let mut records = cluster.list(&path, record, |_| {}).await?;
        records.sort_by_key(|record| record.revision);
        Ok(Self(records))
    }

    /// The newest revision, whatever its status.
    pub fn latest(&self) -> Option<&Record> {
        self.0.last()
    }

    /// The revision that an upgrade starts from. None if the next run installs.
    pub fn current(&self) -> Option<&Record> {
        let latest = self.latest().filter(|latest| latest.status != "uninstalled")?;
        self.0.iter().rfind(|record| record.status == "deployed").or(Some(latest))
    }

    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }

    /// The revision that an upgrade starts from, and then a later one that failed, since objects of both are in the
    /// cluster. With them come the values of each.
    pub(crate) fn revisions_in_cluster(&self) -> Result<(Vec<(u32, Manifest)>, Value), HelmError> {
        let mut records: Vec<_> = self.current().into_iter().chain(self.current().and(self.latest())).collect();
        records.dedup_by_key(|record| record.revision);
        let (mut manifests, mut values) = (Vec::new(), Vec::new());
        for record in records {
            let stored: Stored = record.open()?;
            let manifest = stored.manifest().map_err(|error| HelmError::Record(record.revision, error.into()))?;
            manifests.push((record.revision, manifest));
            values.push(stored.config);
        }
        Ok((manifests, values.into()))
    }

    /// Helm refuses even a dry run on a stuck release. This returns the records as they will be once it has been rolled
    /// back or uninstalled, or None if it is not stuck.
    pub(crate) fn without_what_is_stuck(&self, invocation: &Invocation) -> Result<Option<Vec<Value>>, HelmError> {
        let deployed = self.current().filter(|record| record.status == "deployed").into_iter();
        self.recovery_advice(invocation)
            .map(|_| deployed.map(|record| Ok(as_deployed(&record.open()?))).collect())
            .transpose()
    }

    /// What to do about a release that Helm will not upgrade, if this is one.
    pub fn recovery_advice(&self, Invocation { release, namespace, .. }: &Invocation) -> Option<String> {
        let Record { revision, status, .. } = self.latest()?;
        let is_pending = status.starts_with("pending-");
        let good = self.0.iter().rfind(|record| matches!(record.status.as_str(), "deployed" | "superseded"));
        let command = match good {
            Some(good) if is_pending => format!("rollback {release} {}", good.revision),
            _ if is_pending || status == "uninstalling" => format!("uninstall {release}"),
            _ => return None,
        };
        Some(format!(
            "release {release} is stuck at {status} (revision {revision}), so Helm will not upgrade it. \
             Unless another Helm is still at work on it, run: helm {command} -n {namespace}"
        ))
    }
}

impl Record {
    fn open<T: DeserializeOwned>(&self) -> Result<T, HelmError> {
        let unpack = if self.storage == Storage::Secrets { unpack_secret } else { unpack_config_map };
        unpack(&self.data).map_err(|error| HelmError::Record(self.revision, error.into()))
    }
}

impl Stored {
    pub(crate) fn manifest(&self) -> Result<Manifest, Problem> {
        let mut manifest = Manifest::read_managed(&self.manifest)?;
        for hook in self.hooks.iter().flatten() {
            manifest.add(&hook.path, &hook.manifest)?;
        }
        Ok(manifest)
    }
}

/// The Secret in which Helm would keep a release once it is deployed. Helm reads one that is not compressed too.
pub(crate) fn as_deployed(release: &Value) -> Value {
    let mut release = release.clone();
    overlay(&mut release, &json!({"info": {"status": "deployed"}}));
    let data = BASE64_STANDARD.encode(BASE64_STANDARD.encode(release.to_string()));
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "record"}, "data": {"release": data}})
}
