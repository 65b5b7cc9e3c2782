//! Tries a Config's files without serving them.

use std::sync::Arc;

use tokio::runtime::Builder;

use crate::config::{AuditTarget, Config};
use crate::decide::AuthorizationLoader;
use crate::error::ServeError;
use crate::gateway::certificates::ClientAuthorityLoader;
use crate::gateway::upstream::UpstreamLoader;
use crate::listener::tls;
use crate::login::aws_iam::StateLoader;
use crate::login::oidc::OidcLoader;
use crate::reload::{LoadError, Loader, Sources};
use crate::system::could_append;
use crate::telemetry::Metrics;

/// Loads every file that the Config names, as [`serve`](crate::serve) does when it starts. Nothing is bound, called
/// or written.
pub fn check(config: Config) -> Result<(), ServeError> {
    // Loaders spawn tasks that fetch keys and mappings. This runtime is never driven, so none of them runs.
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let _within = runtime.enter();
    let Config { authentication, authorization, webhook, gateway, metrics: _, audit } = config;
    let metrics = Arc::new(Metrics::new());
    try_once(AuthorizationLoader {
        files: authorization,
        metrics: Arc::clone(&metrics),
        has_webhook: webhook.is_some(),
    })?;
    if let Some(path) = &authentication.aws_iam {
        try_once(StateLoader::of_file(path, &metrics))?;
    }
    if let Some(path) = &authentication.oidc {
        try_once(OidcLoader::new(path))?;
    }
    for listener in webhook.iter().chain(gateway.as_ref().map(|gateway| &gateway.listener)) {
        tls::server_config(&listener.tls, &mut Sources::default())?;
    }
    if let Some(gateway) = gateway {
        if let Some(path) = authentication.client_ca {
            try_once(ClientAuthorityLoader { path })?;
        }
        try_once(UpstreamLoader { kubeconfig: gateway.upstream })?;
    }
    if let Some(AuditTarget::File(path)) = audit {
        could_append(&path).map_err(|error| ServeError::Audit(path.display().to_string(), error))?;
    }
    Ok(())
}

fn try_once(loader: impl Loader) -> Result<(), LoadError> {
    loader.load(&mut Sources::default(), None).map(drop)
}
