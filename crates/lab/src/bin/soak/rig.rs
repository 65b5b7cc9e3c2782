//! The server under test, its files, and what stands around it.

use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

use jiff::Timestamp;
use keelgate_lab::issuer::MockIssuer;
use keelgate_lab::{Ca, Client, Credential, Kubeconfig, Pipe, Process, Scratch, Sts, clean_command, json_lines};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::json;

use crate::faults::PATIENCE;
use crate::ledger::Ledger;
use crate::remote::{self, Remote};
use crate::tokens::{BARRED_USER, CLUSTER_ID, ROLE, Signer, USER};
use crate::upstream::Upstream;
use crate::{expiry, oidc};

pub(crate) const POLICY_FILE: &str = "policies/guard.yaml";

pub(crate) struct Rig {
    pub(crate) server: Process,
    /// The server's stderr.
    pub(crate) log: Pipe,
    pub(crate) webhook: String,
    pub(crate) gateway: String,
    pub(crate) monitor: Client,
    pub(crate) scratch: Scratch,
    /// Signs the certificates of the listeners and of the upstream.
    pub(crate) ca: Ca,
    /// Signs the certificates with which the gateway lets users in.
    pub(crate) users: Ca,
    pub(crate) sts: Sts,
    pub(crate) signer: Signer,
    /// The first good IAM token, and a time soon after it was signed.
    pub(crate) first_token: (String, Instant),
    pub(crate) issuer: MockIssuer,
    /// An OIDC token that is good for the whole run.
    pub(crate) cached_login: String,
    pub(crate) remote: Remote,
    pub(crate) upstream: Upstream,
    pub(crate) ledger: Arc<Ledger>,
    /// Odd during an outage. A request that sees one even value from start to end has no excuse to fail.
    pub(crate) epoch: AtomicUsize,
    /// Odd while the Policy is cut off. A cut form may be applied if it refuses more, and so refuse a good request.
    pub(crate) cut_epoch: AtomicUsize,
    /// Odd while the remote webhook is broken, for which the chain refuses what it would have asked there.
    pub(crate) remote_epoch: AtomicUsize,
    /// The newest version of the Policy that has been seen in force.
    pub(crate) version: AtomicUsize,
}

impl Rig {
    pub(crate) fn start(binary: &Path) -> Self {
        let (scratch, ca, users, sts) = (Scratch::default(), Ca::default(), Ca::default(), Sts::start());
        let (issuer, remote) = (MockIssuer::start(), Remote::start());
        let ledger = Arc::<Ledger>::default();
        let upstream = Upstream::start(&ca.server(), Arc::clone(&ledger));
        let kubeconfig = Kubeconfig::new(&upstream.origin()).ca(&ca).token("the-gateways");
        let mapping = json!({"mapRoles": [{"roleARN": ROLE, "username": "{{SessionName}}", "groups": ["staff"]}]});
        let tls = json!({"certFile": "tls.crt", "keyFile": "tls.key"});
        let config = json!({
            "apiVersion": "keelgate/v1",
            "kind": "Config",
            "authentication": {
                "configFile": "authn.yaml",
                "awsIam": {"configFile": "aws-iam.yaml"},
                "clientCAFile": "users.crt",
            },
            "authorization": {"configFile": "authz.yaml", "policyFiles": ["policies"]},
            "webhook": {"listen": "127.0.0.1:0", "tls": tls},
            "gateway": {
                "listen": "127.0.0.1:0",
                "tls": tls,
                "upstream": {"kubeconfigFile": kubeconfig.write(&scratch, "upstream")},
            },
            "metrics": {"listen": "127.0.0.1:0"},
            "audit": {"path": "audit.jsonl"},
        });
        scratch.write("config.yaml", config.to_string());
        scratch.write("aws-iam.yaml", json!({"clusterID": CLUSTER_ID, "server": mapping}).to_string());
        scratch.write("authn.yaml", oidc::configuration(&issuer).to_string());
        let of_remote = remote.server.kubeconfig().write(&scratch, "remote");
        scratch.write("authz.yaml", remote::chain(&of_remote.to_string_lossy()).to_string());
        scratch.write(expiry::POLICY_FILE, expiry::policy(Timestamp::now()).to_string());
        scratch.write("users.crt", users.pem());
        scratch.write(POLICY_FILE, policy(0));
        write_certificate(&scratch, &ca.server());

        let mut command = clean_command(binary, scratch.root());
        command.args(["serve", "--config", "config.yaml", "--threads", "2"]);
        command.envs([("AWS_ENDPOINT_URL", sts.origin()), ("AWS_REGION", "eu-west-1")]);
        let log = Pipe::to(&scratch.path("serve.log"));
        command.stdout(log.writer()).stderr(log.writer());
        let mut server = Process::spawn_redirected(&mut command, scratch.path("serve.log"));
        let [webhook, gateway, metrics] = ["webhook", "gateway", "metrics"]
            .map(|listener| server.wait_until(|server| address(server, listener)).expect("the server starts"));
        let (monitor, signer) =
            (Client::plain(&format!("http://{metrics}")), Signer::new(binary, scratch.root(), &sts));
        let first_token = (signer.latest().good.clone(), Instant::now());
        let cached_login = issuer.token(&json!({"sub": USER, "exp": u32::MAX}));
        let (epoch, cut_epoch, remote_epoch, version) = Default::default();
        Self {
            server,
            log,
            webhook,
            gateway,
            monitor,
            scratch,
            ca,
            users,
            sts,
            signer,
            first_token,
            issuer,
            cached_login,
            remote,
            upstream,
            ledger,
            epoch,
            cut_epoch,
            remote_epoch,
            version,
        }
    }

    /// A namespace that the Policy in force denies, as every later one will.
    pub(crate) fn latest_closed_namespace(&self) -> String {
        format!("closed-{}", self.version.load(SeqCst))
    }

    /// A connection whose handshake has not begun.
    pub(crate) fn connect(
        &self,
        address: &str,
        alpn: &str,
    ) -> std::io::Result<StreamOwned<ClientConnection, TcpStream>> {
        let mut roots = RootCertStore::empty();
        roots.add(der(&self.ca.pem())).expect("trust a CA");
        let tls = ClientConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions();
        let mut tls = tls.expect("the default TLS versions").with_root_certificates(roots).with_no_client_auth();
        tls.alpn_protocols = vec![alpn.into()];
        let session = ClientConnection::new(tls.into(), ServerName::try_from("127.0.0.1").expect("an address"));
        let tcp = TcpStream::connect(address)?;
        tcp.set_read_timeout(Some(PATIENCE))?;
        tcp.set_nodelay(true)?;
        Ok(StreamOwned::new(session.expect("a TLS session"), tcp))
    }
}

/// Every version denies Secrets and the barred user, and each closes one namespace more than the one before.
///
/// It is block YAML, so that many of its cut forms are valid Policies that lack a Deny.
pub(crate) fn policy(version: usize) -> String {
    let closed: String = (0..=version).map(|number| format!("    - closed-{number}\n")).collect();
    format!(
        "\
apiVersion: keelgate/v1
kind: Policy
metadata:
  name: guard
rules:
- name: barred
  effect: Deny
  when: request.user.matches('^{BARRED_USER}$')
- name: secrets
  effect: Deny
  match:
    resources:
    - secrets
- name: closed
  effect: Deny
  match:
    namespaces:
{closed}- name: staff
  effect: Allow
  match:
    users:
    - {USER}
    - {BARRED_USER}
"
    )
}

pub(crate) fn write_certificate(scratch: &Scratch, credential: &Credential) {
    scratch.write("tls.crt", &credential.certificate);
    scratch.write("tls.key", &credential.key);
}

pub(crate) fn der(certificate: &str) -> CertificateDer<'static> {
    CertificateDer::from_pem_slice(certificate.as_bytes()).expect("a PEM certificate")
}

fn address(server: &Process, listener: &str) -> Option<String> {
    let mut lines = json_lines(&server.log()).into_iter();
    let line = lines.find(|line| line["message"] == "listening" && line["listener"] == listener)?;
    line["address"].as_str().map(str::to_owned)
}
