//! Puts the parts of `keelgate serve` together, and takes them down again.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use keelgate_access::policy::Glob;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::config::{AuditTarget, AuthenticationFiles, Config, GatewayConfig, TlsFiles, TlsListener};
use crate::decide::AuthorizationLoader;
use crate::error::ServeError;
use crate::gateway::certificates::ClientAuthorityLoader;
use crate::gateway::metrics::GatewayMetrics;
use crate::gateway::upstream::UpstreamLoader;
use crate::gateway::{Gateway, LoginMethod, Logins};
use crate::listener::{Draining, Handler, Listener, Status, bind, tls};
use crate::login::Authenticators;
use crate::reload::{LoadError, Loader, Poll, Sources, Watched, watch_files};
use crate::system::{self, Order, Signals};
use crate::telemetry::Metrics;
use crate::telemetry::audit::{AuditLog, AuditWriter};
use crate::webhook::Webhook;

/// Shorter than the 30 s after which Kubernetes kills a pod.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(25);

struct TlsLoader {
    part: &'static str,
    files: TlsFiles,
    read: fn(&TlsFiles, &mut Sources) -> Result<rustls::ServerConfig, LoadError>,
}

impl Loader for TlsLoader {
    type Loaded = rustls::ServerConfig;

    fn part(&self) -> &'static str {
        self.part
    }

    fn load(&self, sources: &mut Sources, _: Option<&Self::Loaded>) -> Result<Self::Loaded, LoadError> {
        (self.read)(&self.files, sources)
    }
}

/// Refuses a system on which no server runs.
pub fn check_supported() -> Result<(), ServeError> {
    if system::CAN_SERVE { Ok(()) } else { Err(ServeError::Unsupported) }
}

/// Serves until SIGTERM or SIGINT, and then finishes the requests in flight. SIGHUP reloads at once.
pub async fn serve(config: Config) -> Result<(), ServeError> {
    let mut signals = Signals::catch()?;
    system::raise_open_file_limit();
    let (metrics, (start_drain, draining)) = (Arc::new(Metrics::new()), watch::channel(false));
    let loader = AuthorizationLoader {
        files: config.authorization,
        metrics: Arc::clone(&metrics),
        has_webhook: config.webhook.is_some(),
    };
    let (authorization, mut watched) = (Watched::start(loader, &metrics)?, Vec::new());
    metrics.record_chain_in_force(&authorization.current().load().digest);
    let authenticators = Arc::new(Authenticators::start(&config.authentication, &metrics, &mut watched).await?);
    let audit = config.audit.map(|target| start_audit(target, &metrics)).transpose()?;
    let log = audit.as_ref().map(|writer| writer.log.clone());
    let mut parts =
        Parts { metrics, draining, authenticators, authorization, audit: log, watched, listeners: JoinSet::new() };

    if let Some(gateway) = config.gateway {
        let AuthenticationFiles { oidc, aws_iam, client_ca } = &config.authentication;
        if [oidc, aws_iam, client_ca].iter().all(|file| file.is_none()) {
            tracing::warn!("the Config has no authentication, so the gateway refuses every request");
        }
        parts.start_gateway(gateway, config.authentication.client_ca).await?;
    }
    if let Some(webhook) = config.webhook {
        parts.start_webhook(webhook).await?;
    }
    let Parts { metrics, draining, authorization, mut watched, listeners, .. } = parts;
    // It never drains, so that probes and scrapes are answered to the end.
    let (_never_drain, never) = watch::channel(false);
    if let Some(address) = config.metrics {
        let listener = Listener::new(Status { metrics, draining }, None, never);
        tokio::spawn(listener.run(bind("metrics", address).await?));
    }
    watched.push(Box::new(authorization));
    let reload_now = watch_files(watched)?;

    while signals.next().await == Order::Reload {
        let _ = reload_now.send(());
        audit.iter().for_each(AuditWriter::reopen);
    }
    tracing::info!("draining");
    start_drain.send_replace(true);
    if tokio::time::timeout(DRAIN_TIMEOUT, listeners.join_all()).await.is_err() {
        tracing::warn!("some requests were still open after {DRAIN_TIMEOUT:?}, and are cut off");
    }
    audit.into_iter().for_each(AuditWriter::close);
    Ok(())
}

/// What the listeners share.
struct Parts {
    metrics: Arc<Metrics>,
    draining: Draining,
    authenticators: Arc<Authenticators>,
    authorization: Watched<AuthorizationLoader>,
    audit: Option<AuditLog>,
    watched: Vec<Box<dyn Poll>>,
    listeners: JoinSet<()>,
}

impl Parts {
    fn watch<L: Loader>(&mut self, loader: L) -> Result<Arc<ArcSwap<L::Loaded>>, LoadError> {
        let watched = Watched::start(loader, &self.metrics)?;
        let current = watched.current();
        self.watched.push(Box::new(watched));
        Ok(current)
    }

    async fn listen(
        &mut self,
        name: &str,
        address: SocketAddr,
        tls: TlsLoader,
        handler: impl Handler,
    ) -> Result<(), ServeError> {
        let listener = Listener::new(handler, Some(self.watch(tls)?), self.draining.clone());
        self.listeners.spawn(listener.run(bind(name, address).await?));
        Ok(())
    }

    async fn start_webhook(&mut self, config: TlsListener) -> Result<(), ServeError> {
        let handler = Webhook {
            authenticators: Arc::clone(&self.authenticators),
            authorization: self.authorization.current(),
            metrics: Arc::clone(&self.metrics),
            audit: self.audit.clone(),
        };
        let tls = TlsLoader { part: "webhook-tls", files: config.tls, read: tls::server_config };
        self.listen("webhook", config.address, tls, handler).await
    }

    async fn start_gateway(&mut self, config: GatewayConfig, client_ca: Option<PathBuf>) -> Result<(), ServeError> {
        let metrics = Arc::clone(&self.metrics);
        let read = if client_ca.is_some() { tls::server_config_asking_for_certificates } else { tls::server_config };
        let tls = TlsLoader { part: "gateway-tls", files: config.listener.tls, read };
        let logins = Logins {
            authenticators: Arc::clone(&self.authenticators),
            client_authority: client_ca.map(|path| self.watch(ClientAuthorityLoader { path })).transpose()?,
            system_identities: config.system_identities.into_iter().map(Glob::new).collect(),
            extra_keys: config.extra_keys,
            advertised: config.login.map(Into::into),
            session_limit: config.session_limit,
        };
        let handler = Gateway {
            login_method: LoginMethod::Logins(logins),
            confiner: None,
            authorization: self.authorization.current(),
            reloads: self.authorization.subscribe(),
            upstream: self.watch(UpstreamLoader { kubeconfig: config.upstream })?,
            own_metrics: GatewayMetrics::new(&metrics),
            metrics,
            audit: self.audit.clone(),
            draining: self.draining.clone(),
        };
        self.listen("gateway", config.listener.address, tls, Arc::new(handler)).await
    }
}

fn start_audit(target: AuditTarget, metrics: &Metrics) -> Result<AuditWriter, ServeError> {
    let name = match &target {
        AuditTarget::File(path) => path.display().to_string(),
        AuditTarget::Stdout => "on stdout".to_owned(),
    };
    AuditWriter::start(target, metrics.audit.clone()).map_err(|error| ServeError::Audit(name, error))
}
