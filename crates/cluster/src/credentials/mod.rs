//! A user's credentials: the client certificate for each connection, and the `Authorization` for each request.
//!
//! Where a user has several, client-go's order holds. A login in the server's URL comes first, then `tokenFile`, then
//! `token` or `username`, and then `auth-provider`. A client certificate is shown along with any of them. An exec
//! plugin runs only for a user who has no token, user name or certificate.

mod exec;
mod oidc;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use exec::Plugin;
use http::HeaderValue;
use keelgate_document::with_causes;
use oidc::Oidc;
use rustls::pki_types::CertificateDer;
use rustls::sign::CertifiedKey;

use crate::error::{ConnectError, ProviderError};
use crate::kubeconfig::{FileOrData, UserEntry};
use crate::settings::Settings;
use crate::tls;
use crate::url::{basic, secret_header};

/// How long a token or a certificate from a file is used before the file is read again. Kubernetes replaces a
/// projected token minutes before it expires.
const FILE_LIFETIME: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub(crate) struct Credential {
    pub(crate) authorization: Option<HeaderValue>,
    pub(crate) certificate: Option<Arc<CertifiedKey>>,
    /// None if it lasts until the server refuses it.
    pub(crate) renew_at: Option<SystemTime>,
    pub(crate) is_from_plugin: bool,
}

impl Credential {
    pub(crate) fn chain(&self) -> Option<&[CertificateDer<'static>]> {
        self.certificate.as_ref().map(|pair| pair.cert.as_slice())
    }
}

/// Where credentials come from when they have to be renewed.
pub(crate) enum Source {
    Plugin {
        plugin: Arc<Plugin>,
        /// The login in the server's URL, which takes the place of the plugin's token.
        url_login: Option<HeaderValue>,
    },
    Fields(Box<Fields>),
}

/// The credentials of a kubeconfig's user that can change while we run: files that are replaced, and an auth-provider's
/// tokens.
pub(crate) struct Fields {
    token_file: Option<PathBuf>,
    provider: Option<Oidc>,
    /// The certificate and the key, if both are files.
    pair_files: Option<(FileOrData, FileOrData)>,
}

impl Source {
    /// Returns the source with its first credential. `authority` is the cluster's CA in PEM, for `provideClusterInfo`.
    pub(crate) fn open(settings: &Settings, authority: &[u8]) -> Result<(Self, Credential), ConnectError> {
        let (user, url_login) = (&settings.user, settings.server.basic_login());
        let plugin = user.exec.as_ref().map(|exec| Plugin::new(exec, &settings.cluster, authority)).transpose()?;
        let provider = user.provider.as_ref().map(Oidc::new).transpose()?;
        let own = own_authorization(user)?;
        if let Some(plugin) = plugin.filter(|_| own.is_none() && !user.certificate.is_set()) {
            let first = with_url_login(plugin.run()?, url_login.as_ref());
            return Ok((Self::Plugin { plugin: Arc::new(plugin), url_login }, first));
        }

        let has_pair_files = user.certificate.file.is_some() && user.key.file.is_some();
        let fields = Fields {
            token_file: user.token_file.clone().filter(|_| url_login.is_none()),
            provider: provider.filter(|_| url_login.is_none() && own.is_none()),
            pair_files: has_pair_files.then(|| (user.certificate.clone(), user.key.clone())),
        };
        let first = Credential {
            authorization: url_login.or(own),
            certificate: user.certificate.is_set().then(|| key_pair(&user.certificate, &user.key)).transpose()?,
            // The provider may have to call its issuer, and that is left to the first request.
            renew_at: if fields.provider.is_some() { Some(SystemTime::UNIX_EPOCH) } else { fields.next_read() },
            is_from_plugin: false,
        };
        Ok((Self::Fields(Box::new(fields)), first))
    }

    pub(crate) async fn renew(&mut self, old: &Credential) -> Result<Credential, ConnectError> {
        match self {
            Self::Plugin { plugin, url_login } => {
                let plugin = Arc::clone(plugin);
                Ok(with_url_login(tokio::task::spawn_blocking(move || plugin.run()).await??, url_login.as_ref()))
            }
            Self::Fields(fields) => fields.renew(old).await,
        }
    }
}

impl Fields {
    /// A file that cannot be used may be half-way through its replacement, so what it last held stays in use.
    async fn renew(&mut self, old: &Credential) -> Result<Credential, ConnectError> {
        let mut new = Credential { renew_at: self.next_read(), ..old.clone() };
        match self.token_file.as_deref().map(read_token) {
            Some(Ok(header)) => new.authorization = Some(header),
            Some(Err(error)) => tracing::warn!(error = with_causes(&error), "the last token stays in use"),
            None => {}
        }
        match self.pair_files.as_ref().map(|(certificate, key)| key_pair(certificate, key)) {
            Some(Ok(pair)) => new.certificate = Some(pair),
            Some(Err(error)) => tracing::warn!(error = with_causes(&error), "the last client certificate stays in use"),
            None => {}
        }
        if let Some(provider) = &mut self.provider {
            let (token, renew_at) = provider.token().await?;
            new.authorization = Some(bearer(&token).ok_or(ProviderError::IdToken)?);
            new.renew_at = new.renew_at.into_iter().chain([renew_at]).min();
        }
        Ok(new)
    }

    fn next_read(&self) -> Option<SystemTime> {
        (self.token_file.is_some() || self.pair_files.is_some()).then(|| SystemTime::now() + FILE_LIFETIME)
    }
}

/// The header for a user's `tokenFile`, `token` or `username`.
fn own_authorization(user: &UserEntry) -> Result<Option<HeaderValue>, ConnectError> {
    if !user.username.is_empty() {
        return match user.token_file {
            Some(_) => Err(ConnectError::User("has both a tokenFile and a username: keep one")),
            None => Ok(basic(user.username.as_bytes(), user.password.as_bytes())),
        };
    }
    match user.token_file.as_deref().map(read_token) {
        // A `token` beside the file stands in for as long as the file cannot be read.
        Some(from_file) if from_file.is_ok() || user.token.is_empty() => from_file.map(Some),
        _ if user.token.is_empty() => Ok(None),
        _ => bearer(&user.token).map(Some).ok_or(ConnectError::User("has a line break or the like in its token")),
    }
}

fn read_token(path: &Path) -> Result<HeaderValue, ConnectError> {
    let file = FileOrData::of_file("tokenFile", Some(path.to_owned()));
    let bytes = file.read()?;
    let token = str::from_utf8(&bytes).ok().map(str::trim).filter(|token| !token.is_empty());
    token.and_then(bearer).ok_or_else(|| ConnectError::Token(path.to_owned()))
}

fn bearer(token: &str) -> Option<HeaderValue> {
    secret_header(&format!("Bearer {token}"))
}

fn key_pair(certificate: &FileOrData, key: &FileOrData) -> Result<Arc<CertifiedKey>, ConnectError> {
    Ok(Arc::new(tls::key_pair(&certificate.read()?, &key.read()?)?.0))
}

fn with_url_login(credential: Credential, url_login: Option<&HeaderValue>) -> Credential {
    Credential { authorization: url_login.cloned().or(credential.authorization), ..credential }
}
