//! The flags that name an issuer and a client, which `login` writes into a kubeconfig for `token` to read.

use std::path::PathBuf;

use keelgate_sso::{Client, Flow, Login};

use crate::error::Error;

#[derive(clap::Args, Clone, Default)]
pub(crate) struct ClientArguments {
    /// The OIDC issuer
    #[arg(long = "oidc-issuer-url", value_name = "URL")]
    pub(super) issuer: Option<String>,

    /// The client that is registered with the issuer
    #[arg(long = "oidc-client-id", value_name = "ID")]
    pub(super) client_id: Option<String>,

    /// The client's secret, where even a desktop client has one; it is kept in the kubeconfig
    #[arg(long = "oidc-client-secret", value_name = "SECRET")]
    pub(super) secret: Option<String>,

    /// A further scope to ask for, such as groups
    #[arg(long = "oidc-scope", value_name = "SCOPE")]
    pub(super) scopes: Vec<String>,

    /// A PEM file with the issuer's CA [default: the system's roots]
    #[arg(long = "oidc-ca-file", value_name = "FILE")]
    authority: Option<PathBuf>,

    /// Where the browser comes back to [default: http://127.0.0.1/callback, on any port]
    #[arg(long = "oidc-redirect-url", value_name = "URL")]
    redirect_url: Option<String>,

    /// Log in with a code on any device, instead of with a browser on this one
    #[arg(long)]
    device: bool,
}

impl ClientArguments {
    pub(super) fn login(&self, server: &str) -> Result<Login, Error> {
        let (Some(issuer), Some(id)) = (self.issuer.clone(), self.client_id.clone()) else {
            return Err(Error::Usage("give --oidc-issuer-url and --oidc-client-id".into()));
        };
        let authority = self.authority.as_deref().map(keelgate_files::read_text).transpose()?.unwrap_or_default();
        let (secret, scopes) = (self.secret.clone(), self.scopes.clone());
        let client = Client { issuer, id, secret, scopes, adds_usual_scopes: true, authority: authority.into() };
        let redirect_urls = self.redirect_url.iter().cloned().collect();
        let flow = Flow { is_device: self.device, redirect_urls, ..Flow::default() };
        Login::new(Some(server), client, flow).map_err(Error::command)
    }

    /// Fills the gaps from an earlier login, unless that was with another issuer or client, whose secret it holds.
    pub(super) fn or(self, earlier: Self) -> Self {
        let differs = |new: &Option<String>, old: &Option<String>| new.is_some() && new != old;
        if differs(&self.issuer, &earlier.issuer) || differs(&self.client_id, &earlier.client_id) {
            return self;
        }
        Self {
            issuer: earlier.issuer,
            client_id: earlier.client_id,
            secret: self.secret.or(earlier.secret),
            scopes: if self.scopes.is_empty() { earlier.scopes } else { self.scopes },
            authority: self.authority.or(earlier.authority),
            redirect_url: self.redirect_url.or(earlier.redirect_url),
            device: self.device,
        }
    }

    /// These flags as arguments for the exec plugin. Paths are made absolute, since kubectl may run it from any folder.
    pub(super) fn words(&self) -> Vec<String> {
        let authority = self.authority.as_ref().map(|path| std::path::absolute(path).unwrap_or_else(|_| path.clone()));
        let authority = authority.map(|path| path.display().to_string());
        let single = [
            ("issuer-url", &self.issuer),
            ("client-id", &self.client_id),
            ("client-secret", &self.secret),
            ("ca-file", &authority),
            ("redirect-url", &self.redirect_url),
        ];
        let single = single.into_iter().filter_map(|(flag, value)| Some((flag, value.as_ref()?)));
        let all = single.chain(self.scopes.iter().map(|scope| ("scope", scope)));
        all.map(|(flag, value)| format!("--oidc-{flag}={value}"))
            .chain(self.device.then(|| "--device".into()))
            .collect()
    }

    /// What to run when the login has ended. `login` takes the rest from the kubeconfig.
    pub(super) fn next_step(&self, server: &str) -> String {
        let server = shlex::try_quote(server).unwrap_or_default();
        format!("run `{} login {server}{}`", crate::program::name(), if self.device { " --device" } else { "" })
    }
}
