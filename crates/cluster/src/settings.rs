//! From a kubeconfig's context, or a pod's service account, to the settings for one server.

use std::path::{Path, PathBuf};

use http::Uri;

use keelgate_files::variable;

use crate::error::ConnectError;
use crate::kubeconfig::{ClusterEntry, FileOrData, Kubeconfig, UserEntry};
use crate::proxy::Proxies;
use crate::url::Url;

const POD_TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";
const POD_AUTHORITY: &str = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt";

/// How to reach one server and log in to it, checked as client-go checks it. It holds credentials, so it has no `Debug`.
#[derive(Clone)]
pub struct Settings {
    pub(crate) server: Url,
    /// The server was written without a scheme, and so is reached over plain HTTP.
    pub(crate) lacks_scheme: bool,
    pub(crate) proxies: Proxies,
    pub(crate) cluster: ClusterEntry,
    pub(crate) user: UserEntry,
}

impl Settings {
    /// The current context of a file that a server's configuration names. `note` is told of each file that it uses.
    pub fn of_file(path: &Path, note: &mut dyn FnMut(&Path)) -> Result<Self, ConnectError> {
        Self::for_server(Some(path), None, note)
    }

    /// The service account of the pod in which a server runs. `note` is told of each file that it uses.
    pub fn of_pod(note: &mut dyn FnMut(&Path)) -> Result<Self, ConnectError> {
        Self::for_server(None, None, note)
    }

    /// The settings for `keelgate serve`. Unlike a command, it never falls back on `~/.kube/config`, nor from a bad
    /// file to the pod's service account, since it would then silently act as someone else.
    pub(crate) fn for_server(
        path: Option<&Path>,
        server: Option<&str>,
        note: &mut dyn FnMut(&Path),
    ) -> Result<Self, ConnectError> {
        let is_pod = path.is_none() && server.is_none();
        let file = path.inspect(|path| note(path)).map(Kubeconfig::read).transpose()?.unwrap_or_default();
        let (mut cluster, user) =
            if is_pod { pod_entries().ok_or(ConnectError::NoPod)? } else { entries(&file, None)? };
        cluster.move_to(server);
        let files = [&cluster.authority.file, &user.certificate.file, &user.key.file, &user.token_file];
        files.into_iter().flatten().for_each(|path| note(path));
        if cluster.server.is_empty() {
            return Err(why_no_server(&file, None));
        }
        // To client-go an empty file means the system's roots. Here it is more likely half-way through its replacement.
        if cluster.authority.file.is_some() && cluster.authority.read()?.is_empty() {
            return Err(ConnectError::Authority);
        }
        match Self::new(cluster, user)? {
            // Nobody watches a server start, so a forgotten `https://` must not silently turn TLS off.
            Self { lacks_scheme: true, .. } => Err(ConnectError::NoScheme),
            // A pod's HTTPS_PROXY is usually meant for AWS or an issuer, and NO_PROXY seldom lists the API server's
            // address.
            settings if is_pod => Ok(Self { proxies: Proxies::None, ..settings }),
            settings => Ok(settings),
        }
    }

    /// Checks a pair of entries.
    pub(crate) fn new(mut cluster: ClusterEntry, mut user: UserEntry) -> Result<Self, ConnectError> {
        cluster.authority.check()?;
        check_user(&user)?;
        let proxies = Proxies::of_cluster(&cluster.proxy_url)?;
        let lacks_scheme = !cluster.server.contains("://");
        let url = if lacks_scheme { format!("http://{}", cluster.server) } else { cluster.server.clone() };
        let server = Url::parse(&url).filter(|url| url.is_https() || url.scheme == "http");
        // kubectl takes `HOST:PORT` for plain HTTP, and then ignores the TLS settings and credentials. That suits
        // `kubectl proxy`. If the entries do have such settings, the missing scheme is a mistake.
        let is_meant_for_tls = cluster.authority.is_set() || cluster.is_insecure || has_credentials(&user);
        if lacks_scheme && (is_meant_for_tls || server.as_ref().is_none_or(|url| !url.path.is_empty())) {
            return Err(ConnectError::NoScheme);
        }
        let server = server.ok_or(ConnectError::Server)?;
        if !server.is_https() {
            // Credentials are never sent in the clear. Impersonation still is, for a proxy that logs in on our behalf.
            user = UserEntry { impersonation: user.impersonation, ..UserEntry::default() };
            cluster = ClusterEntry::default();
        }
        Ok(Self { server, lacks_scheme, proxies, cluster, user })
    }

    /// A server that no kubeconfig names, with no credentials. An empty `authority` stands for the system's roots.
    pub fn of_server(url: &str, authority: &[u8]) -> Result<Self, ConnectError> {
        let authority = FileOrData { field: "certificate-authority", file: None, data: authority.to_vec() };
        Self::new(ClusterEntry { server: url.to_owned(), authority, ..ClusterEntry::default() }, UserEntry::default())
    }

    /// The arguments of the user's exec plugin, if there is one.
    pub fn plugin_arguments(&self) -> Option<&[String]> {
        Some(&self.user.exec.as_ref()?.arguments)
    }

    /// Whether the user's exec plugin is told which server the credentials are for.
    pub fn tells_plugin_the_server(&self) -> bool {
        self.user.exec.as_ref().is_some_and(|exec| exec.provides_cluster_info)
    }

    /// The same server, with this token in place of all credentials and of any impersonation.
    pub fn with_token(&self, token: &str) -> Result<Self, ConnectError> {
        // Going on without the token would act as whoever a `kubectl proxy` logs in as, who may have more rights.
        if !self.server.is_https() {
            return Err(ConnectError::PlainHttp);
        }
        let user = UserEntry { token: token.to_owned(), ..UserEntry::default() };
        Ok(Self { server: Url { login: None, ..self.server.clone() }, user, ..self.clone() })
    }

    /// The server's URL, with `target` after its path. The target is empty, or starts with `/` or `?`.
    pub fn url(&self, target: &str) -> Result<Uri, ConnectError> {
        let slash = if self.server.path.is_empty() && !target.starts_with('/') { "/" } else { "" };
        format!("{}{}{slash}{target}", self.server.origin(), self.server.path).parse().map_err(|_| ConnectError::Server)
    }

    /// The host, and the port if one was written.
    pub fn address(&self) -> &str {
        self.server.authority.as_str()
    }

    /// What stands before a request's path in its first line. A proxy that forwards plain HTTP needs the whole URL.
    pub fn prefix(&self) -> String {
        let origin = if self.forwarding_proxy().is_some() { self.server.origin() } else { String::new() };
        origin + &self.server.path
    }

    /// The HTTP proxy that gets the requests themselves, as opposed to one that opens a tunnel for them.
    pub(crate) fn forwarding_proxy(&self) -> Option<&Url> {
        self.proxies.forwarding(&self.url("").ok()?)
    }

    /// Whether requests over TLS will carry nothing that says who sends them.
    pub(crate) fn is_anonymous(&self) -> bool {
        self.server.is_https() && self.server.login.is_none() && !has_credentials(&self.user)
    }
}

/// The cluster and the user of a context. As in client-go, an entry that is not there counts as an empty one.
pub(crate) fn entries(file: &Kubeconfig, context: Option<&str>) -> Result<(ClusterEntry, UserEntry), ConnectError> {
    let name = context.unwrap_or(&file.current_context);
    let context = match file.contexts.get(name) {
        None if !name.is_empty() => return Err(ConnectError::Context(name.to_owned())),
        found => found.cloned().unwrap_or_default(),
    };
    let (cluster, user) = (file.clusters.get(&context.cluster), file.users.get(&context.user));
    Ok((cluster.cloned().unwrap_or_default(), user.cloned().unwrap_or_default()))
}

/// Names the first step on the way from the context to its server that is missing.
pub(crate) fn why_no_server(file: &Kubeconfig, context: Option<&str>) -> ConnectError {
    let name = context.unwrap_or(&file.current_context);
    match file.contexts.get(name) {
        None => ConnectError::NoContext,
        Some(found) if file.clusters.contains_key(&found.cluster) => ConnectError::NoServer(found.cluster.clone()),
        Some(found) => ConnectError::NoCluster { context: name.to_owned(), cluster: found.cluster.clone() },
    }
}

/// The entries that a pod's service account amounts to. None outside a pod, or in one without a token.
pub(crate) fn pod_entries() -> Option<(ClusterEntry, UserEntry)> {
    let (host, port) = (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    let [token, authority] = [POD_TOKEN, POD_AUTHORITY].map(|path| Some(PathBuf::from(path)).filter(|it| it.is_file()));
    let cluster = ClusterEntry {
        server: format!("https://{host}:{port}"),
        authority: FileOrData::of_file("certificate-authority", authority),
        ..ClusterEntry::default()
    };
    Some((cluster, UserEntry { token_file: Some(token?), ..UserEntry::default() }))
}

fn has_credentials(user: &UserEntry) -> bool {
    let is_renewed = user.token_file.is_some() || user.provider.is_some() || user.exec.is_some();
    is_renewed || user.certificate.is_set() || !user.token.is_empty() || !user.username.is_empty()
}

/// What client-go refuses in the chosen user, even when the server is one that gets no credentials.
fn check_user(user: &UserEntry) -> Result<(), ConnectError> {
    if user.certificate.is_set() {
        user.certificate.check()?;
        user.key.check()?;
        if !user.key.is_set() {
            return Err(ConnectError::User("has a client certificate, but neither client-key nor client-key-data"));
        }
    }
    let has_basic_auth = !user.username.is_empty() || !user.password.is_empty();
    if !user.token.is_empty() && has_basic_auth {
        return Err(ConnectError::User("has both a token and a username or password: keep one"));
    }
    let other = &user.impersonation;
    if other.user.is_empty() && !(other.uid.is_empty() && other.groups.is_empty() && other.extra.is_empty()) {
        return Err(ConnectError::User("impersonates groups, a UID or extra fields, but no user: set `as` too"));
    }
    match &user.exec {
        Some(_) if user.provider.is_some() => Err(ConnectError::User("has both exec and auth-provider: keep one")),
        Some(exec) => Ok(exec.check()?),
        None => Ok(()),
    }
}
