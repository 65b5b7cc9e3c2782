//! Runs an exec plugin, and reads the `ExecCredential` that it prints.
//!
//! What a plugin prints on standard output is never repeated in an error, since it may hold a token. Its standard error
//! is ours, as with kubectl, because that is where it tells its user which page to open or why it failed.

use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use keelgate_document::{Node, printable, with_first_document};
use keelgate_files::system::find_program;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Credential, bearer};
use crate::error::PluginError;
use crate::kubeconfig::{ClusterEntry, Exec};
use crate::tls;

const MAX_OUTPUT_BYTES: u64 = 16 << 20;
/// A credential is renewed a tenth of its life early, but at most this much, so that it does not end on the way.
const MAX_MARGIN: Duration = Duration::from_secs(10);

pub(crate) struct Plugin {
    exec: Exec,
    /// What `provideClusterInfo` tells it.
    cluster: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Output {
    api_version: Option<String>,
    kind: Option<String>,
    status: Option<Status>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<String>,
}

impl Plugin {
    pub(super) fn new(exec: &Exec, cluster: &ClusterEntry, authority: &[u8]) -> Result<Self, PluginError> {
        if !exec.has_known_version() {
            return Err(PluginError::Version(exec.api_version.clone()));
        }
        Ok(Self { exec: exec.clone(), cluster: exec.provides_cluster_info.then(|| cluster_info(cluster, authority)) })
    }

    /// Blocks for as long as the plugin runs, which may include a person logging in.
    pub(super) fn run(&self) -> Result<Credential, PluginError> {
        let output = self.output()?;
        // kubectl takes YAML here too.
        let value = with_first_document(&"".into(), &String::from_utf8_lossy(&output), |root| root.map(Node::to_json));
        let value = value.ok().flatten().filter(Value::is_object);
        let output = value.and_then(|value| Output::deserialize(value).ok());
        let output = output.filter(|output| matches!(output.kind.as_deref(), None | Some("" | "ExecCredential")));
        let output = output.ok_or(PluginError::Output("no ExecCredential"))?;
        if output.api_version.as_ref() != Some(&self.exec.api_version) {
            return Err(PluginError::OtherVersion(self.exec.api_version.clone()));
        }
        credential(output.status.ok_or(PluginError::Output("an ExecCredential with no status"))?)
    }

    fn output(&self) -> Result<Vec<u8>, PluginError> {
        let Exec { api_version, command, arguments, variables, interactive_mode, .. } = &self.exec;
        let is_interactive = interactive_mode != "Never" && io::stdin().is_terminal();
        if interactive_mode == "Always" && !is_interactive {
            return Err(PluginError::NoTerminal);
        }
        let mut spec = Map::from_iter([("interactive".to_owned(), is_interactive.into())]);
        spec.extend(self.cluster.clone().map(|cluster| ("cluster".to_owned(), cluster)));
        let request = json!({"kind": "ExecCredential", "apiVersion": api_version, "spec": spec});

        let failed = |error| PluginError::Start(command.clone(), error);
        let mut child = Command::new(self.program()?)
            .args(arguments)
            .envs(variables.iter().cloned())
            .env("KUBERNETES_EXEC_INFO", request.to_string())
            .stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .spawn()
            .map_err(failed)?;
        let mut output = Vec::new();
        // The pipe is closed after this, which ends a plugin that never stops printing.
        let read = child.stdout.take().map(|pipe| pipe.take(MAX_OUTPUT_BYTES).read_to_end(&mut output));
        let status = child.wait().map_err(failed)?;
        read.transpose().map_err(failed)?;
        if status.success() { Ok(output) } else { Err(PluginError::Failed(command.clone(), status)) }
    }

    /// Looks in our own `PATH`, as Go does. `Command` would look in the one that the plugin's `env` sets.
    fn program(&self) -> Result<PathBuf, PluginError> {
        let command = &self.exec.command;
        // Starting a path that is no program gives a better reason than that it was not found.
        find_program(command).or_else(|| command.is_absolute().then(|| command.clone())).ok_or_else(|| {
            let hint = self.exec.install_hint.trim().lines().map(printable).collect::<Vec<_>>().join("\n");
            PluginError::NotFound(command.clone(), hint)
        })
    }
}

fn cluster_info(cluster: &ClusterEntry, authority: &[u8]) -> Value {
    let optional = [
        ("server", json!(cluster.server)),
        ("tls-server-name", json!(cluster.tls_server_name)),
        ("insecure-skip-tls-verify", json!(cluster.is_insecure)),
        ("certificate-authority-data", json!(BASE64_STANDARD.encode(authority))),
        ("proxy-url", json!(cluster.proxy_url)),
        ("disable-compression", json!(cluster.disables_compression)),
    ];
    let set = optional.into_iter().filter(|(_, value)| *value != "" && *value != false);
    set.chain([("config", cluster.plugin_config.clone())]).collect()
}

fn credential(status: Status) -> Result<Credential, PluginError> {
    let [token, certificate, key] = [status.token, status.client_certificate_data, status.client_key_data]
        .map(|field| field.filter(|text| !text.is_empty()));
    let pair = match (certificate, key) {
        (Some(certificate), Some(key)) => Some(tls::key_pair(certificate.as_bytes(), key.as_bytes())?),
        (None, None) if token.is_some() => None,
        (None, None) => return Err(PluginError::Output("neither a token nor a client certificate")),
        _ => return Err(PluginError::Output("only one of a client certificate and its key")),
    };
    let unsendable = PluginError::Output("a token with a line break or the like in it");
    let authorization = token.map(|token| bearer(&token).ok_or(unsendable)).transpose()?;
    let stated_end = status.expiration_timestamp.as_deref().map(expiry).transpose()?.flatten();
    // client-go waits for a 401 when a certificate ends before the stated time. Renewing first spares a failed request.
    let (now, (certificate, certificate_end)) = (SystemTime::now(), pair.unzip());
    let end = stated_end.into_iter().chain(certificate_end.filter(|end| *end > now)).min();
    let renew_at = end.map(|end| end - (end.duration_since(now).unwrap_or_default() / 10).min(MAX_MARGIN));
    Ok(Credential { authorization, certificate: certificate.map(Arc::new), renew_at, is_from_plugin: true })
}

/// None for the two ways in which a plugin says "never": Go's zero time, and the last year that can be written.
fn expiry(text: &str) -> Result<Option<SystemTime>, PluginError> {
    if text == "0001-01-01T00:00:00Z" || text.starts_with("9999-") {
        return Ok(None);
    }
    let time = text.parse::<jiff::Timestamp>().ok().filter(|_| text.contains('T'));
    Ok(Some(time.ok_or(PluginError::Output("an expirationTimestamp that is not an RFC 3339 time"))?.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_is_renewed_before_it_ends_whatever_the_plugin_says() {
        let (mut parameters, key) = (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
        parameters.not_after = rcgen::date_time_ymd(3000, 1, 1);
        let certificate = parameters.self_signed(&key).unwrap().pem();
        for (stated, wanted) in [
            (None, "2999-12-31T23:59:50Z"),
            (Some("4000-01-01T00:00:00Z"), "2999-12-31T23:59:50Z"),
            (Some("2500-01-01T01:00:00+01:00"), "2499-12-31T23:59:50Z"),
        ] {
            let status = json!({"clientCertificateData": certificate, "clientKeyData": key.serialize_pem(), "expirationTimestamp": stated});
            let renew_at = credential(Status::deserialize(status).unwrap()).unwrap().renew_at;
            assert_eq!(renew_at, Some(wanted.parse::<jiff::Timestamp>().unwrap().into()));
        }
    }
}
