//! aws-iam-authenticator's own server: its routes, status codes and latency metric, around the same login.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use bytes::Bytes;
use http::{Method, Request, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use keelgate_document::with_causes;
use keelgate_iam::ReplyError;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use tokio::sync::watch;

use super::token_review::TokenReview;
use super::{Refusal, read_body};
use crate::config::TlsFiles;
use crate::error::ServeError;
use crate::listener::response::{self, WholeResponse};
use crate::listener::{Handler, Listener, Status, bind, tls};
use crate::login::aws_iam::{AwsIam, Denial, Overrides, StateLoader};
use crate::reload::{Sources, watch_files};
use crate::system::{Order, Signals};
use crate::telemetry::Metrics;

/// Where plain HTTP probes are answered.
const HEALTH_PORT: u16 = 21363;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// Those of Prometheus' Go client.
const BUCKETS: [f64; 11] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

type Latencies = Family<[(&'static str, &'static str); 1], Histogram, fn() -> Histogram>;

/// What to serve, and where.
#[derive(Debug)]
pub struct Server {
    /// aws-iam-authenticator's file, whose relative paths start from the working folder.
    pub config: Option<PathBuf>,
    /// Its flags.
    pub overrides: Overrides,
    /// Where to listen.
    pub address: SocketAddr,
    /// The certificate's file.
    pub certificate: PathBuf,
    /// Its key's file.
    pub key: PathBuf,
}

impl Server {
    /// Serves until SIGTERM or SIGINT. SIGHUP reloads at once.
    pub async fn run(self) -> Result<(), ServeError> {
        let mut signals = Signals::catch()?;
        let (metrics, mut watched) = (Arc::new(Metrics::new()), Vec::new());
        let loader = StateLoader::with_flags(self.config, self.overrides, &metrics);
        let login = AwsIam::start(loader, &metrics, &mut watched).await?;
        let files = TlsFiles { certificate: self.certificate, key: self.key, client_ca: None };
        let tls = Arc::new(ArcSwap::from_pointee(tls::server_config(&files, &mut Sources::default())?));
        let latencies = metrics.register(
            "aws_iam_authenticator_authenticate_latency_seconds",
            "Time to answer a TokenReview, by result",
            Latencies::new_with_constructor(|| Histogram::new(BUCKETS)),
        );
        let (start_drain, draining) = watch::channel(false);
        let handler = Routes { login, latencies, status: Status { metrics, draining: draining.clone() } };
        match bind("health", SocketAddr::new(self.address.ip(), HEALTH_PORT)).await {
            Ok(socket) => {
                tokio::spawn(Listener::new(Health, None, draining.clone()).run(socket));
            }
            Err(error) => tracing::error!(error = with_causes(&error), "the health port is not served"),
        }
        let socket = bind("webhook", self.address).await?;
        let listener = tokio::spawn(Listener::new(handler, Some(tls), draining).run(socket));
        let reload_now = watch_files(watched)?;
        while signals.next().await == Order::Reload {
            let _ = reload_now.send(());
        }
        start_drain.send_replace(true);
        let _ = tokio::time::timeout(DRAIN_TIMEOUT, listener).await;
        Ok(())
    }
}

struct Health;

impl Handler for Health {
    type Body = Full<Bytes>;

    async fn handle(&self, _: Request<Incoming>) -> WholeResponse {
        response::text(StatusCode::OK, "ok")
    }
}

struct Routes {
    login: AwsIam,
    latencies: Latencies,
    status: Status,
}

impl Handler for Routes {
    type Body = Full<Bytes>;

    async fn handle(&self, request: Request<Incoming>) -> WholeResponse {
        match request.uri().path() {
            "/authenticate" => {
                let started = Instant::now();
                let (result, response) = self.authenticate(request).await.unwrap_or_else(|refusal| {
                    ("malformed_request", response::failure(refusal.status(), &with_causes(&refusal)))
                });
                self.latencies.get_or_create(&[("result", result)]).observe(started.elapsed().as_secs_f64());
                response
            }
            "/healthz" => Health.handle(request).await,
            _ => self.status.handle(request).await,
        }
    }
}

impl Routes {
    /// The answer, and its label in the metric.
    async fn authenticate(&self, request: Request<Incoming>) -> Result<(&'static str, WholeResponse), Refusal> {
        let (head, body) = request.into_parts();
        let body = read_body(&head, body).await?;
        if head.method != Method::POST {
            return Err(Refusal::Method);
        }
        let review = TokenReview::parse(&body)?;
        let (result, status, answer) = match self.login.log_in(&review.token).await {
            Ok(login) => ("success", StatusCode::OK, review.answer(Ok(&login.identity))),
            Err(denial) => {
                let (result, answer) = (label(&denial), review.answer(Err(&denial.to_string())));
                let status =
                    if denial.is_refusal() { StatusCode::FORBIDDEN } else { Refusal::Login(denial.into()).status() };
                (result, status, answer)
            }
        };
        Ok((result, response::whole(status, "application/json", answer.to_string())))
    }
}

fn label(denial: &Denial) -> &'static str {
    match denial {
        Denial::Token(_) => "invalid_token",
        Denial::Sts(ReplyError::Throttled) | Denial::Busy => "sts_throttling",
        Denial::Sts(_) | Denial::Outage { .. } => "sts_error",
        // Misspelt as in the metric that dashboards select.
        Denial::Unmapped(_) | Denial::Unloaded(_) | Denial::Mapping(_) | Denial::NoInstance => "uknown_user",
    }
}
