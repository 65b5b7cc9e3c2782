//! The authorization code flow with PKCE, which ends in a redirect to loopback (RFC 8252).

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response, StatusCode, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use keelgate_cluster::MAX_HEAD_BYTES;
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

use crate::client::Flow;
use crate::error::SsoError;
use crate::http::{known_code, with_query};
use crate::login::Notice;
use crate::provider::Provider;

const PATIENCE: Duration = Duration::from_mins(5);

type Query = HashMap<String, String>;

/// The token endpoint's reply, and the nonce that its ID token must have.
pub(crate) async fn log_in(
    provider: &Provider<'_>,
    flow: &Flow,
    tell: &dyn Fn(Notice),
) -> Result<(Value, String), SsoError> {
    let (state, nonce, verifier) = (random()?, random()?, random()?);
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes()));
    let (callback, scope, issuer) = (Callback::bind(flow).await?, provider.scope(), &provider.client.issuer);
    let mut pairs = vec![
        ("response_type", "code"),
        ("client_id", &provider.client.id),
        ("redirect_uri", &callback.url),
        ("scope", &scope),
        ("state", &state),
        ("nonce", &nonce),
        ("code_challenge", &challenge),
        ("code_challenge_method", "S256"),
    ];
    // The standard grants offline access only with `prompt=consent`. Google has a parameter of its own for it. Entra
    // needs neither, and would turn away a user who may not give consent.
    let is_google = issuer == "https://accounts.google.com";
    let is_entra =
        ["https://login.microsoftonline.", "https://sts.windows.net/"].iter().any(|it| issuer.starts_with(it));
    let wants_consent = is_google || (!is_entra && scope.split(' ').any(|it| it == "offline_access"));
    let defaults = [is_google.then_some(("access_type", "offline")), wants_consent.then_some(("prompt", "consent"))];
    let given = flow.parameters.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    for pair in given.chain(defaults.into_iter().flatten()) {
        if pairs.iter().all(|(name, _)| *name != pair.0) {
            pairs.push(pair);
        }
    }
    let url = with_query(provider.endpoint("authorization_endpoint")?, &pairs);
    tell(Notice::Visit { url: &url, code: None });
    if !flow.skips_browser && crate::system::open(flow.browser.as_deref(), &url).is_err() {
        tell(Notice::NoBrowser);
    }

    let query = tokio::time::timeout(PATIENCE, callback.receive(&state)).await.map_err(|_| SsoError::Late)??;
    // RFC 9207: a code from another issuer must not be sent to this one.
    match query.get("iss") {
        Some(found) if found != issuer => {
            return Err(SsoError::OtherIssuer { wanted: issuer.clone(), found: found.clone() });
        }
        _ => {}
    }
    if let Some(code) = query.get("error") {
        return Err(SsoError::Denied(known_code(code).unwrap_or("for a reason of its own")));
    }
    if !query.contains_key("iss") && provider.has("authorization_response_iss_parameter_supported") {
        return Err(SsoError::Lacks("iss"));
    }
    let grant = [
        ("grant_type", "authorization_code"),
        ("code", query.get("code").ok_or(SsoError::Lacks("code"))?),
        ("redirect_uri", &callback.url),
        ("code_verifier", &verifier),
    ];
    Ok((provider.post("token_endpoint", &grant).await?, nonce))
}

fn random() -> Result<String, SsoError> {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| SsoError::Random)?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

struct Callback {
    url: String,
    listener: TcpListener,
    /// A browser may take `localhost` to be `::1`.
    second: Option<TcpListener>,
}

impl Callback {
    async fn bind(flow: &Flow) -> Result<Self, SsoError> {
        let mut failure = None;
        for url in &flow.redirect_urls {
            let parsed: Uri = url.parse().map_err(|_| SsoError::Redirect)?;
            let (Some("http"), Some(host @ ("127.0.0.1" | "localhost"))) = (parsed.scheme_str(), parsed.host()) else {
                return Err(SsoError::Redirect);
            };
            match Self::at(host, parsed.port_u16().unwrap_or(0), url).await {
                Ok(callback) => return Ok(callback),
                Err(error) => failure = Some(error),
            }
        }
        match failure {
            Some(error) => Err(error),
            None => Self::at("127.0.0.1", 0, "http://127.0.0.1/callback").await,
        }
    }

    /// Port 0 stands for any, which is then written into the URL.
    async fn at(host: &str, wanted: u16, url: &str) -> Result<Self, SsoError> {
        let failed = |error| SsoError::Listen(url.to_owned(), error);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, wanted)).await.map_err(failed)?;
        let port = listener.local_addr().map_err(failed)?.port();
        let second = match host {
            "localhost" => match TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await {
                // Whoever holds that port would get the code.
                Err(error) if error.kind() == std::io::ErrorKind::AddrInUse => return Err(failed(error)),
                bound => bound.ok(),
            },
            _ => None,
        };
        let path = url.splitn(4, '/').nth(3).map(|path| format!("/{path}")).unwrap_or_default();
        Ok(Self { url: format!("http://{host}:{port}{path}"), listener, second })
    }

    /// Any page or program can call this port, so a call without the right state is turned away and changes nothing.
    async fn receive(&self, state: &str) -> Result<Query, SsoError> {
        let (state, (sender, mut receiver)) = (Arc::<str>::from(state), mpsc::unbounded_channel());
        loop {
            let accepted = tokio::select! {
                Some(query) = receiver.recv() => return Ok(query),
                accepted = self.listener.accept() => accepted,
                accepted = self.second.as_ref().unwrap_or(&self.listener).accept() => accepted,
            };
            let (stream, _) = accepted.map_err(|error| SsoError::Listen(self.url.clone(), error))?;
            // Browsers open connections ahead of need, so an idle one must not hold up the rest.
            tokio::spawn(answer(stream, Arc::clone(&state), sender.clone()));
        }
    }
}

async fn answer(stream: TcpStream, state: Arc<str>, sender: mpsc::UnboundedSender<Query>) {
    let service = service_fn(|request: Request<Incoming>| {
        let query: Query =
            form_urlencoded::parse(request.uri().query().unwrap_or("").as_bytes()).into_owned().collect();
        let is_same =
            |sent: &String| aws_lc_rs::constant_time::verify_slices_are_equal(sent.as_bytes(), state.as_bytes());
        let (status, text) = if query.get("state").is_some_and(|sent| is_same(sent).is_ok()) {
            // The receiver has gone only if an earlier call has ended the wait.
            let _ = sender.send(query);
            (StatusCode::OK, "Keelgate has the issuer's answer. Close this tab, and go back to the terminal.\n")
        } else {
            (StatusCode::BAD_REQUEST, "This is not the answer to the login that Keelgate is waiting for.\n")
        };
        let mut response = Response::new(Full::new(Bytes::from_static(text.as_bytes())));
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let mut http = http1::Builder::new();
    // A broken connection is the browser's to report.
    let _ =
        http.keep_alive(false).max_header_size(MAX_HEAD_BYTES).serve_connection(TokioIo::new(stream), service).await;
}
