//! Login with an OIDC token.

mod cache;
mod discovery;
mod keys;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use keelgate_document::{Problem, Problems, with_causes};
use keelgate_oidc::{Authenticator, Configuration, Refusal, Token};
use tokio::runtime::Handle;

use self::cache::{Cache, Key};
use self::keys::Keys;
use crate::login::{Login, LoginError};
use crate::reload::{LoadError, Loader, Loosening, Sources};

/// One version of the configuration. Its cache goes with it.
pub(crate) struct Oidc {
    issuers: Vec<Trusted>,
    cache: Cache,
}

struct Trusted {
    authenticator: Authenticator,
    keys: Arc<Keys>,
}

impl From<Refusal> for LoginError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal.to_string())
    }
}

impl Oidc {
    /// None for a token of another kind, or of an issuer that is not configured. The clock stops at `latest`.
    pub(crate) async fn authenticate(
        &self,
        token: &str,
        latest: Option<SystemTime>,
    ) -> Option<Result<Arc<Login>, LoginError>> {
        let now = || latest.map_or_else(SystemTime::now, |latest| latest.min(SystemTime::now()));
        let key = Key::of(token);
        if let Some(login) = self.cache.get(&key, now()) {
            return Some(Ok(login));
        }
        let token = Token::parse(token)?;
        let issuer = self.issuers.iter().find(|trusted| token.names(&trusted.authenticator.issuer))?;
        // This large future is boxed, so that a request whose token is in the cache does not have to make room for it.
        Some(Box::pin(self.check(issuer, token, key, now)).await)
    }

    fn loosening_from(&self, earlier: &Self) -> Option<String> {
        let mut authenticators = self.issuers.iter().map(|trusted| &trusted.authenticator);
        let looser =
            authenticators.find(|new| !earlier.issuers.iter().any(|old| new.takes_no_more_than(&old.authenticator)))?;
        Some(format!("issuer {} is new, maps claims differently, or may take more tokens", looser.issuer.url))
    }

    async fn check(
        &self,
        issuer: &Trusted,
        token: Token<'_>,
        key: Key,
        now: impl Fn() -> SystemTime,
    ) -> Result<Arc<Login>, LoginError> {
        let bytes = token.size();
        let candidate = token.screen(&issuer.authenticator, now())?;
        let (verified, keys) = issuer.keys.verify(&candidate, bytes).await?;
        // The wait for keys can take seconds.
        if verified.expires() < now() {
            return Err(Refusal::Expired.into());
        }
        let login = Arc::new(Login { identity: verified.identity()?, expires: verified.expires() });
        self.cache.insert(key, &login, &keys);
        Ok(login)
    }
}

pub(crate) struct OidcLoader {
    config: PathBuf,
    runtime: Handle,
}

impl OidcLoader {
    /// Called within the runtime. `load` is later called from a plain thread.
    pub(crate) fn new(config: &Path) -> Self {
        Self { config: config.to_owned(), runtime: Handle::current() }
    }

    /// An unchanged issuer keeps its keys, so that a reload during its outage locks nobody out.
    fn keys(&self, authenticator: &Authenticator, current: Option<&Oidc>) -> Result<Arc<Keys>, Problem> {
        let Authenticator { issuer, location, .. } = authenticator;
        let mut known = current.into_iter().flat_map(|oidc| &oidc.issuers);
        if let Some(same) = known.find(|trusted| trusted.authenticator.issuer == *issuer) {
            return Ok(Arc::clone(&same.keys));
        }
        Keys::start(issuer, &self.runtime).map(Arc::new).map_err(|error| {
            let message = format!("cannot set up TLS for {}: {}", issuer.url, with_causes(&error));
            Problem::new(location.clone(), message, "set certificateAuthority, or install the system's CA certificates")
        })
    }
}

impl Loader for OidcLoader {
    type Loaded = Oidc;

    const LOOSENING: Option<Loosening<Oidc>> = Some(Oidc::loosening_from);

    fn part(&self) -> &'static str {
        "oidc"
    }

    fn load(&self, sources: &mut Sources, current: Option<&Oidc>) -> Result<Oidc, LoadError> {
        let text = sources.read(&self.config)?;
        let Configuration { authenticators, warnings } =
            Configuration::parse(&self.config.display().to_string(), &text)?;
        for warning in warnings {
            tracing::warn!(%warning, "check this");
        }
        let (mut issuers, mut problems) = (Vec::new(), Vec::new());
        for authenticator in authenticators {
            match self.keys(&authenticator, current) {
                Ok(keys) => issuers.push(Trusted { authenticator, keys }),
                Err(problem) => problems.push(problem),
            }
        }
        Ok(Problems(problems).or_ok(Oidc { issuers, cache: Cache::new() })?)
    }
}
