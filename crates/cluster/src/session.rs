//! Keeps the credentials for one server fresh, together with the connections that were made with them.
//!
//! A client certificate belongs to a connection and not to a request. So when it is renewed, the pool of connections
//! is replaced with it. Requests that are under way finish on the old one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use arc_swap::ArcSwap;
use http::header::{AUTHORIZATION, MaxSizeReached, PROXY_AUTHORIZATION};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::sync::Mutex;

use crate::connect::Connector;
use crate::credentials::{Credential, Source};
use crate::error::ConnectError;
use crate::kubeconfig::Impersonation;
use crate::settings::Settings;
use crate::url::Url;

const IMPERSONATE_USER: HeaderName = HeaderName::from_static("impersonate-user");
/// What is encoded when a key of `as-user-extra` becomes part of a header's name.
const ENCODED_IN_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// The credentials and connections for one server. `P` is the caller's own type of connection pool.
pub struct Session<P>(Arc<Shared<P>>);

struct Shared<P> {
    current: ArcSwap<Login<P>>,
    /// It is locked during a renewal, so that a plugin runs once however many requests are waiting.
    source: Arc<Mutex<Source>>,
    connector: Connector,
    new_pool: Box<dyn Fn(Connector) -> P + Send + Sync>,
}

/// The credentials that are in force, and the connections to send them on.
pub struct Login<P> {
    /// Its connections show the client certificate, if there is one.
    pub pool: P,
    credential: Credential,
    fixed: Arc<FixedHeaders>,
    is_rejected: AtomicBool,
}

/// The headers that stay the same when credentials are renewed.
struct FixedHeaders {
    impersonation: Vec<(HeaderName, HeaderValue)>,
    proxy_login: Option<HeaderValue>,
}

impl<P: Clone + Send + Sync + 'static> Session<P> {
    /// Reads the files that the settings name, and runs their exec plugin if they have one. Nothing is sent yet.
    pub fn open(
        settings: &Settings,
        new_pool: impl Fn(Connector) -> P + Send + Sync + 'static,
    ) -> Result<Self, ConnectError> {
        let authority = settings.cluster.authority.read()?;
        let connector = Connector::for_cluster(settings, &authority)?;
        let unsendable = ConnectError::User("impersonates a name that an HTTP header cannot hold");
        let fixed = Arc::new(FixedHeaders {
            impersonation: impersonation_headers(&settings.user.impersonation).ok_or(unsendable)?,
            proxy_login: settings.forwarding_proxy().and_then(Url::basic_login),
        });
        let (source, credential) = Source::open(settings, &authority)?;
        let pool = new_pool(connector.with_client_certificate(credential.certificate.as_ref()));
        let current = ArcSwap::from_pointee(Login { pool, credential, fixed, is_rejected: false.into() });
        Ok(Self(Arc::new(Shared { current, source: Arc::new(source.into()), connector, new_pool: Box::new(new_pool) })))
    }

    /// The login for the next request. It takes no lock unless the credentials have to be renewed first.
    pub async fn login(&self) -> Result<Arc<Login<P>>, ConnectError> {
        let current = self.0.current.load_full();
        let has_ended = current.credential.renew_at.is_some_and(|time| time <= SystemTime::now());
        if has_ended || current.is_rejected.load(Ordering::Relaxed) {
            return Box::pin(self.renew(current)).await;
        }
        Ok(current)
    }

    async fn renew(&self, old: Arc<Login<P>>) -> Result<Arc<Login<P>>, ConnectError> {
        let shared = Arc::clone(&self.0);
        let mut source = Arc::clone(&shared.source).lock_owned().await;
        let current = shared.current.load_full();
        if !Arc::ptr_eq(&current, &old) {
            return Ok(current);
        }
        // It is a task of its own so that a slow login is not lost when the request that began it gives up.
        let renewal = tokio::spawn(async move {
            let credential = source.renew(&old.credential).await?;
            let pool = match credential.chain() == old.credential.chain() {
                true => old.pool.clone(),
                false => (shared.new_pool)(shared.connector.with_client_certificate(credential.certificate.as_ref())),
            };
            let new = Arc::new(Login { pool, credential, fixed: Arc::clone(&old.fixed), is_rejected: false.into() });
            shared.current.store(Arc::clone(&new));
            Ok(new)
        });
        renewal.await?
    }
}

impl<P> Login<P> {
    /// Adds the credentials to a request. As in client-go, one that impersonates somebody already goes on doing so.
    pub fn add_to(&self, headers: &mut HeaderMap) -> Result<(), MaxSizeReached> {
        if let Some(value) = &self.credential.authorization {
            headers.try_insert(AUTHORIZATION, value.clone())?;
        }
        if let Some(value) = &self.fixed.proxy_login {
            headers.try_insert(PROXY_AUTHORIZATION, value.clone())?;
        }
        if !self.fixed.impersonation.is_empty() && !headers.contains_key(IMPERSONATE_USER) {
            for (name, value) in &self.fixed.impersonation {
                headers.try_append(name, value.clone())?;
            }
        }
        Ok(())
    }

    /// Records that the server answered 401 to these credentials, so that the next request gets them anew.
    pub fn reject(&self) {
        self.is_rejected.store(true, Ordering::Relaxed);
    }

    /// Whether an exec plugin gave the credentials. If so, a request that got 401 is worth sending once more.
    pub fn is_from_plugin(&self) -> bool {
        self.credential.is_from_plugin
    }
}

/// None if a name or a value cannot be sent.
fn impersonation_headers(other: &Impersonation) -> Option<Vec<(HeaderName, HeaderValue)>> {
    let single = [("user", &other.user), ("uid", &other.uid)].into_iter().filter(|(_, value)| !value.is_empty());
    let plain = single.chain(other.groups.iter().map(|group| ("group", group)));
    let extra = other.extra.iter().flat_map(|(key, values)| {
        values.iter().map(move |value| (format!("extra-{}", utf8_percent_encode(key, ENCODED_IN_NAME)), value))
    });
    let header = |(name, value): (String, &String)| {
        Some((format!("impersonate-{name}").parse().ok()?, HeaderValue::from_bytes(value.as_bytes()).ok()?))
    };
    plain.map(|(name, value)| (name.to_owned(), value)).chain(extra).map(header).collect()
}
