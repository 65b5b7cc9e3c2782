//! One person's login to one server: starting it, keeping it alive, and ending it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::cache::{Entry, LockedEntry, Tokens};
use crate::client::{Client, Flow};
use crate::error::{Ended, SsoError};
use crate::http::text;
use crate::provider::Provider;
use crate::{browser, device};

/// A token is renewed this long before it expires, so that it does not expire on its way.
const MARGIN: Duration = Duration::from_secs(10);

/// A bearer token. It has no `Debug`, which would print it.
pub struct IdToken {
    /// The secret itself.
    pub text: String,
    /// Its `exp`.
    pub expires: SystemTime,
}

impl IdToken {
    /// When a client should ask for the next.
    pub fn renew_at(&self) -> SystemTime {
        self.expires.checked_sub(MARGIN).unwrap_or(UNIX_EPOCH)
    }
}

/// Something to tell the user during a login.
#[derive(Clone, Copy)]
pub enum Notice<'a> {
    /// Where to log in.
    Visit {
        /// The issuer's page.
        url: &'a str,
        /// What to type in or confirm there, in the device flow.
        code: Option<&'a str>,
    },
    /// No browser could be started.
    NoBrowser,
    /// Another run is renewing this login, or logging in.
    Waiting,
    /// Why a new login is starting.
    Again(Ended),
    /// The login cannot be renewed when its token expires.
    NoRefreshToken,
}

/// The result of logging out. In every case the tokens are deleted from the cache.
pub enum Logout {
    /// There were none.
    NotLoggedIn,
    /// The issuer has revoked the refresh token, or there was none.
    Done,
    /// The issuer has no way to revoke one.
    NotRevocable,
    /// The issuer was not reached, or refused.
    NotRevoked(SsoError),
}

/// A login to one server. Its methods need a runtime.
pub struct Login {
    client: Client,
    flow: Flow,
    entry: Entry,
}

impl Login {
    /// `server` is in the form of [`crate::server_name`]. Logins to different servers share nothing.
    pub fn new(server: Option<&str>, client: Client, flow: Flow) -> Result<Self, SsoError> {
        Ok(Self { entry: Entry::of(server, &client, &flow)?, client, flow })
    }

    /// The issuer and client.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The other servers that may take this client's tokens, and to which this server could therefore pass one on.
    pub fn peers(&self) -> Vec<String> {
        self.entry.peers()
    }

    /// The token, if it is still good. This makes no call and needs no runtime.
    pub fn cached(&self) -> Option<IdToken> {
        id_token(&self.entry.read()?).filter(|token| token.renew_at() > SystemTime::now())
    }

    /// Logs in anew, whatever is cached.
    pub async fn start(&self, tell: &dyn Fn(Notice)) -> Result<IdToken, SsoError> {
        // The lock is taken last, so that other runs can keep using the old login while the user is in the browser.
        let (token, tokens) = self.ask(tell).await?;
        self.entry.lock(tell).await?.write(&tokens)?;
        Ok(token)
    }

    /// The cached token, or a renewed one, or else that of a new login if a person is there.
    pub async fn token(&self, has_person: bool, tell: &dyn Fn(Notice)) -> Result<IdToken, SsoError> {
        let seen = self.entry.read().map(|tokens| tokens.id_token);
        let lock = self.entry.lock(tell).await?;
        let tokens = self.entry.read();
        let unexpired = || tokens.as_ref().and_then(id_token).filter(|token| token.expires > SystemTime::now());
        // A token that another run fetched while we waited is used even if it expires soon, since a new one would be no
        // better.
        let is_good = |token: &IdToken| token.renew_at() > SystemTime::now() || Some(&token.text) != seen.as_ref();
        if let Some(token) = unexpired().filter(is_good) {
            return Ok(token);
        }
        let renewed = match tokens.clone() {
            Some(tokens) => self.renew(tokens, &lock).await,
            None => Err(Ended::Never.into()),
        };
        match renewed {
            Err(SsoError::Ended(reason)) if has_person => {
                tell(Notice::Again(reason));
                let (token, tokens) = self.ask(tell).await?;
                lock.write(&tokens).map(|()| token)
            }
            Err(outage @ SsoError::Connection(..)) => unexpired().ok_or(outage),
            outcome => outcome,
        }
    }

    /// Forgets the tokens, and has the issuer revoke the refresh token (RFC 7009).
    pub async fn end(&self, tell: &dyn Fn(Notice)) -> Result<Logout, SsoError> {
        let mut forgotten = Vec::new();
        for entry in self.entry.siblings().iter().chain([&self.entry]) {
            let lock = entry.lock(tell).await?;
            forgotten.extend(entry.read().map(|tokens| (entry.client(&self.client), tokens.refresh_token)));
            lock.remove()?;
        }
        let mut outcome = if forgotten.is_empty() { Logout::NotLoggedIn } else { Logout::Done };
        for (client, token) in forgotten.iter().filter_map(|(client, token)| Some((client, token.as_ref()?))) {
            match (revoke(client, token).await, &outcome) {
                (Err(error), _) => outcome = Logout::NotRevoked(error),
                (Ok(false), Logout::Done) => outcome = Logout::NotRevocable,
                (Ok(_), _) => {}
            }
        }
        Ok(outcome)
    }

    async fn ask(&self, tell: &dyn Fn(Notice)) -> Result<(IdToken, Tokens), SsoError> {
        let provider = Provider::discover(&self.client).await?;
        let (reply, nonce) = if self.flow.is_device {
            (device::log_in(&provider, tell).await?, None)
        } else {
            browser::log_in(&provider, &self.flow, tell).await.map(|(reply, nonce)| (reply, Some(nonce)))?
        };
        let (token, subject) = provider.accept(&reply, nonce.as_deref(), &provider.keys().await?)?;
        let refresh_token = text(&reply, "refresh_token").map(str::to_owned);
        if refresh_token.is_none() {
            tell(Notice::NoRefreshToken);
        }
        let tokens = stored(&token, subject, refresh_token);
        Ok((token, tokens))
    }

    async fn renew(&self, mut tokens: Tokens, lock: &LockedEntry<'_>) -> Result<IdToken, SsoError> {
        let spent = tokens.refresh_token.clone().ok_or(Ended::NoRefreshToken)?;
        let provider = Provider::discover(&self.client).await?;
        let grant = [("grant_type", "refresh_token"), ("refresh_token", &spent)];
        let reply = match provider.post("token_endpoint", &grant).await {
            // Dex says `invalid_request` of a refresh token that it no longer knows.
            Err(SsoError::Refused {
                code:
                    Some(
                        "invalid_grant"
                        | "invalid_request"
                        | "access_denied"
                        | "expired_token"
                        | "interaction_required"
                        | "login_required",
                    ),
                ..
            }) => return Err(Ended::Session.into()),
            reply => reply?,
        };
        // The old refresh token may be void by now, so the new one is saved before anything else can fail.
        if let Some(next) = text(&reply, "refresh_token") {
            tokens.refresh_token = Some(next.to_owned());
            lock.write(&tokens)?;
        }
        text(&reply, "id_token").ok_or(Ended::NoIdToken)?;
        let (token, subject) = provider.accept(&reply, None, &provider.keys().await?)?;
        if subject != tokens.subject {
            return Err(SsoError::OtherSubject);
        }
        lock.write(&stored(&token, subject, tokens.refresh_token)).map(|()| token)
    }
}

/// Revokes a refresh token. Returns false if the issuer has no revocation endpoint.
async fn revoke(client: &Client, token: &str) -> Result<bool, SsoError> {
    let provider = Provider::discover(client).await?;
    if provider.has("revocation_endpoint") {
        provider.post("revocation_endpoint", &[("token", token), ("token_type_hint", "refresh_token")]).await?;
    }
    Ok(provider.has("revocation_endpoint"))
}

fn id_token(tokens: &Tokens) -> Option<IdToken> {
    let expires = UNIX_EPOCH.checked_add(Duration::from_secs(tokens.expires_at))?;
    Some(IdToken { text: tokens.id_token.clone(), expires })
}

fn stored(token: &IdToken, subject: String, refresh_token: Option<String>) -> Tokens {
    let expires_at = token.expires.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    Tokens { subject, id_token: token.text.clone(), expires_at, refresh_token }
}
