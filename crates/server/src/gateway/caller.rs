//! Who is calling, and the headers that tell the cluster.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::header::{AUTHORIZATION, SEC_WEBSOCKET_PROTOCOL};
use http::{HeaderMap, HeaderName, HeaderValue, Request};
use keelgate_access::policy::Glob;
use keelgate_access::{Identity, reserved_names};
use percent_encoding::percent_encode_byte;

use super::certificates::ClientAuthority;
use super::refusal::Refusal;
use crate::config::ForwardedKey;
use crate::listener::Peer;
use crate::login::{Authenticators, Login, LoginError, Session};

/// How a browser, which cannot set headers on a WebSocket, sends its token.
pub(super) const TOKEN_PROTOCOL: &str = "base64url.bearer.authorization.k8s.io.";

/// How callers prove who they are.
pub(crate) enum LoginMethod {
    /// Many callers, each forwarded under impersonation.
    Logins(Logins),
    /// A scope's one token. It stands for the owner of the upstream's credentials, so nobody is impersonated.
    Token(Arc<str>, Arc<Login>),
}

/// The ways to log in, and which identities may be forwarded.
pub(crate) struct Logins {
    pub(crate) authenticators: Arc<Authenticators>,
    pub(crate) client_authority: Option<Arc<ArcSwap<ClientAuthority>>>,
    /// The issuer and client that anyone may ask for, as JSON.
    pub(crate) advertised: Option<bytes::Bytes>,
    pub(crate) system_identities: Vec<Glob>,
    pub(crate) extra_keys: Vec<ForwardedKey>,
    /// How long exec, attach and port-forward may outlast their token.
    pub(crate) session_limit: Duration,
}

/// A credential that was accepted, kept so that an open stream can check it again. It holds a token, so it has no
/// `Debug`.
#[derive(Clone)]
pub(super) struct Credential {
    /// None for the connection's client certificate.
    token: Option<Arc<str>>,
    pub(super) peer: Arc<Peer>,
    pub(super) login: Arc<Login>,
}

pub(super) struct Caller {
    pub(super) credential: Credential,
    /// As the cluster will see it, but with all of `extra`.
    pub(super) identity: Identity,
    pub(super) impersonation: Impersonation,
}

/// The identity headers. Without any, the cluster runs the request as the upstream's own account, which only a
/// scope's [`LoginMethod`] asks for. For a login they always name a user.
#[derive(Clone)]
pub(super) struct Impersonation(Vec<(HeaderName, HeaderValue)>);

fn refused(reason: &str) -> LoginError {
    LoginError::Refused(reason.to_owned())
}

impl LoginMethod {
    pub(super) async fn admit<B>(&self, request: &Request<B>) -> Result<Caller, Refusal> {
        let peer =
            request.extensions().get::<Arc<Peer>>().cloned().ok_or_else(|| refused("the connection is unknown"))?;
        let (expected, login) = match self {
            Self::Logins(logins) => return logins.admit(request.headers(), peer).await,
            Self::Token(expected, login) => (expected, Arc::clone(login)),
        };
        let token = bearer_token(request.headers())?
            .filter(|token| verify_slices_are_equal(token.as_bytes(), expected.as_bytes()).is_ok());
        match (&token, login.expires > SystemTime::now()) {
            (None, _) => Err(refused("the request does not have this scope's token").into()),
            (Some(_), false) => Err(refused("the scope has reached its time limit").into()),
            (Some(_), true) => Ok(Caller {
                identity: login.identity.clone(),
                credential: Credential { token, peer, login },
                impersonation: Impersonation(Vec::new()),
            }),
        }
    }

    /// How long exec, attach and port-forward may outlast this credential. It is zero for a client certificate and for
    /// a scope.
    pub(super) fn session_limit(&self, credential: &Credential) -> Duration {
        match self {
            Self::Logins(logins) if credential.token.is_some() => logins.session_limit,
            _ => Duration::ZERO,
        }
    }

    /// What it takes to check a token again after its expiry.
    pub(super) async fn session(&self, Credential { token, login, .. }: &Credential) -> Option<Session> {
        let Self::Logins(logins) = self else { return None };
        Some(logins.authenticators.session(token.as_ref()?, login).await)
    }

    /// Checks a credential again. It is false once the credential is refused or maps to another identity. An outage of
    /// the issuer does not count before the token's expiry, and with a `session` the expiry itself does not.
    pub(super) async fn still_admits(&self, credential: &Credential, session: Option<&Session>) -> bool {
        match self {
            Self::Logins(logins) => logins.still_admit(credential, session).await,
            Self::Token(..) => true,
        }
    }
}

impl Logins {
    async fn admit(&self, headers: &HeaderMap, peer: Arc<Peer>) -> Result<Caller, Refusal> {
        // As for kube-apiserver, a good certificate comes first, and a token is the fallback for a bad one.
        let (token, login) = match (self.by_certificate(&peer), bearer_token(headers)?) {
            (Some(Ok(login)), _) => (None, login),
            (_, Some(token)) => (Some(Arc::clone(&token)), self.authenticators.authenticate(&token).await?),
            (Some(Err(error)), None) => return Err(error.into()),
            (None, None) => return Err(refused("the request has no bearer token and no client certificate").into()),
        };
        let Identity { user, uid, groups, extra } = &login.identity;
        let is_listed = |name: &str| self.system_identities.iter().any(|allowed| allowed.matches(name));
        if let Some(name) = reserved_names(user, groups).find(|name| !is_listed(name)) {
            return Err(Refusal::SystemIdentity(name.to_owned()));
        }
        let impersonation = Impersonation::of(&login.identity, &self.extra_keys)?;
        let identity =
            Identity { uid: uid.clone(), extra: extra.clone(), ..Identity::impersonated(user, groups.clone()) };
        Ok(Caller { credential: Credential { token, peer, login }, identity, impersonation })
    }

    async fn still_admit(&self, Credential { token, peer, login }: &Credential, session: Option<&Session>) -> bool {
        let now = match token {
            Some(token) => Some(self.authenticators.authenticate_again(token, session).await),
            None => self.by_certificate(peer),
        };
        match now {
            Some(Ok(now)) => now.identity == login.identity,
            // Past its token's end, a shell goes on only for as long as its login can be checked.
            Some(Err(LoginError::Throttled(_) | LoginError::Unavailable(_))) => login.expires > SystemTime::now(),
            Some(Err(LoginError::Refused(_))) | None => false,
        }
    }

    fn by_certificate(&self, peer: &Peer) -> Option<Result<Arc<Login>, LoginError>> {
        let authority = self.client_authority.as_ref().filter(|_| !peer.certificates.is_empty())?;
        let login = authority.load().log_in(peer);
        Some(login.and_then(|login| {
            if login.expires > SystemTime::now() {
                Ok(login)
            } else {
                Err(refused("the client certificate has expired"))
            }
        }))
    }
}

fn bearer_token(headers: &HeaderMap) -> Result<Option<Arc<str>>, Refusal> {
    let mut values = headers.get_all(AUTHORIZATION).iter();
    let token = match (values.next(), values.next()) {
        (Some(_), Some(_)) => return Err(Refusal::RepeatedHeader("Authorization")),
        (Some(value), None) => {
            let parts = value.to_str().ok().and_then(|text| text.split_once(' '));
            parts.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim().into())
        }
        (None, _) => super::inbound::list(headers, &SEC_WEBSOCKET_PROTOCOL)
            .find_map(|protocol| BASE64_URL_SAFE_NO_PAD.decode(protocol.strip_prefix(TOKEN_PROTOCOL)?).ok())
            .map(|bytes| String::from_utf8_lossy(&bytes).into()),
    };
    Ok(token)
}

impl Impersonation {
    fn of(Identity { user, uid, groups, extra }: &Identity, extra_keys: &[ForwardedKey]) -> Result<Self, Refusal> {
        let mut headers = vec![(HeaderName::from_static("impersonate-user"), exact(user)?)];
        if !uid.is_empty() {
            headers.push((HeaderName::from_static("impersonate-uid"), exact(uid)?));
        }
        for group in groups {
            headers.push((HeaderName::from_static("impersonate-group"), exact(group)?));
        }
        for (key, values) in extra_keys.iter().filter_map(|it| Some((&it.name, extra.get(&it.key)?))) {
            let name = extra_header(key).ok_or_else(|| Refusal::UnforwardableName(key.clone()))?;
            for value in values.iter().filter(|value| !value.is_empty()) {
                headers.push((name.clone(), exact(value)?));
            }
        }
        Ok(Self(headers))
    }

    pub(super) fn add_to(self, headers: &mut HeaderMap) -> Result<(), http::header::MaxSizeReached> {
        self.0.into_iter().try_for_each(|(name, value)| headers.try_append(name, value).map(drop))
    }
}

/// HTTP drops the spaces around a value, so `system:masters ` would pass the guards as one group and arrive as another.
fn exact(text: &str) -> Result<HeaderValue, Refusal> {
    let survives = !text.is_empty() && text.trim() == text && !text.contains(char::is_control);
    HeaderValue::from_bytes(text.as_bytes())
        .ok()
        .filter(|_| survives)
        .ok_or_else(|| Refusal::UnforwardableName(text.to_owned()))
}

/// kube-apiserver lower-cases the name before it decodes it, so capitals must be encoded too.
fn extra_header(key: &str) -> Option<HeaderName> {
    let mut name = "impersonate-extra-".to_owned();
    for byte in key.bytes() {
        match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.' => name.push(byte.into()),
            _ => name.push_str(percent_encode_byte(byte)),
        }
    }
    name.parse().ok()
}
