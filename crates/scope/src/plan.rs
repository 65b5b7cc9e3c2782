//! Opens a scope as it was planned, and closes it again.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::SignedDuration;
use keelgate_access::Resources;
use keelgate_files::Readers;
use keelgate_server::pki;
use keelgate_server::scope::{Scope, Settings};
use serde_json::json;

use crate::error::ScopeError;
use crate::folder::Folder;
use crate::notice::Notice;
use crate::{POLL_INTERVAL, record};

/// All that the user says about a scope.
pub struct Plan {
    /// What its proxy forwards, and as whom.
    pub settings: Settings,
    /// Kubernetes' own types, by which the confinement is read.
    pub known: Resources,
    /// The time limit.
    pub ttl: Duration,
    /// Where to write the RBAC that was used.
    pub record: Option<PathBuf>,
}

/// Why a scope ends before its command does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    Stopped,
    TimeLimit,
}

/// A scope that serves, and has its kubeconfig written.
pub(crate) struct Running {
    pub(crate) plan: Plan,
    pub(crate) server: Scope,
    pub(crate) folder: Folder,
    ends: SystemTime,
}

impl Plan {
    /// The one namespace.
    pub fn namespace(&self) -> &str {
        &self.settings.confinement.namespace
    }

    /// Refuses a time limit that is shorter than Helm's timeout. If Helm loses its cluster half-way, the release is
    /// left stuck.
    pub fn outlasts(&self, timeout: Duration) -> Result<(), ScopeError> {
        if self.ttl >= timeout {
            return Ok(());
        }
        let [ttl, timeout] = [self.ttl, timeout].map(spelled);
        Err(ScopeError::TooShort { ttl, timeout })
    }

    /// The limits in a few words, such as `confined to namespace shop for 1h`.
    pub fn describe(&self) -> String {
        format!("confined to namespace {} for {}", self.namespace(), spelled(self.ttl))
    }

    pub(crate) fn open(self, folder: Folder) -> Result<Running, ScopeError> {
        self.record.as_deref().map(record::check_writable).transpose()?;
        let ends = SystemTime::now() + self.ttl;
        let issued = pki::for_server("keelgate scope", vec!["127.0.0.1".into()])?;
        let server = Scope::start(self.settings.clone(), ends, &issued.certificate, &issued.key)?;
        let (name, namespace) = ("keelgate-scope", self.namespace());
        let cluster = json!({
            "server": format!("https://{}", server.address),
            "certificate-authority-data": BASE64_STANDARD.encode(issued.authority),
        });
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}],
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": server.token}}],
        });
        keelgate_files::replace(&folder.place.kubeconfig(), &format!("{kubeconfig:#}\n"), Readers::Owner)?;
        Ok(Running { plan: self, server, folder, ends })
    }
}

impl Running {
    /// Waits until the scope is stopped, or has only `margin` left. It uses the wall clock, which keeps running while a
    /// machine sleeps.
    pub(crate) async fn end(&self, margin: Duration) -> End {
        loop {
            if !self.folder.place.kubeconfig().exists() {
                return End::Stopped;
            }
            if SystemTime::now() + margin >= self.ends {
                return End::TimeLimit;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Closes the port, writes the record, and removes the files, in that order: `stop` waits for the last.
    pub(crate) fn close(self, tells_refusals: bool, notify: &dyn Fn(Notice)) -> Result<(), ScopeError> {
        let usage = self.server.close();
        usage.refused.iter().filter(|_| tells_refusals).for_each(|refusal| notify(Notice::Refused(refusal)));
        self.plan.record.as_ref().map_or(Ok(()), |path| record::write(path, &self.plan.settings, &usage, notify))
    }
}

fn spelled(duration: Duration) -> String {
    format!("{:#}", SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX))
}
