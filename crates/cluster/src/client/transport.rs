//! One request to an API server, and what its answer means.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde::de::DeserializeOwned;
use tower::BoxError;

use super::JSON;
use crate::connect::Connector;
use crate::error::{ClusterError, failure_message};
use crate::session::{Login, Session};
use crate::settings::Settings;

const MAX_BODY_BYTES: usize = 1 << 30;
/// The clock starts only once there are credentials, since an exec plugin may wait longer than this for a person.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const MERGE_PATCH: &str = "application/merge-patch+json";

type Pool = Client<Connector, Full<Bytes>>;

pub(super) struct Transport {
    settings: Settings,
    session: Session<Pool>,
}

pub(super) struct Call<'a> {
    pub(super) method: Method,
    /// The path and the query.
    pub(super) target: &'a str,
    pub(super) accept: &'a str,
    pub(super) body: &'a [u8],
}

/// How much of an answer's body to wait for.
#[derive(Clone, Copy)]
pub(super) enum Extent {
    Whole,
    /// For a watch, whose first event says all that is needed.
    FirstFrame,
}

impl Transport {
    pub(super) fn new(settings: Settings) -> Result<Self, ClusterError> {
        let session = Session::open(&settings, |connector| Client::builder(TokioExecutor::new()).build(connector))?;
        Ok(Self { settings, session })
    }

    /// Makes sure that there are credentials, so that a failure to get them is reported before any work begins.
    pub(super) async fn log_in(&self) -> Result<(), ClusterError> {
        Ok(self.session.login().await.map(drop)?)
    }

    /// A request that gets 401 has had no effect, so it is sent once more if a plugin may give better credentials.
    pub(super) async fn send(&self, call: &Call<'_>, extent: Extent) -> Result<Response<Bytes>, ClusterError> {
        let login = self.session.login().await?;
        let response = self.send_with(&login, call, extent).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        login.reject();
        if login.is_from_plugin() {
            self.send_with(&*self.session.login().await?, call, extent).await
        } else {
            Ok(response)
        }
    }

    async fn send_with(
        &self,
        login: &Login<Pool>,
        call: &Call<'_>,
        extent: Extent,
    ) -> Result<Response<Bytes>, ClusterError> {
        let exchange = async {
            let mut request = Request::builder()
                .method(&call.method)
                .uri(self.settings.url(call.target)?)
                .header(header::ACCEPT, call.accept)
                .header(header::CONTENT_TYPE, if call.method == Method::PATCH { MERGE_PATCH } else { JSON })
                .header(header::USER_AGENT, crate::USER_AGENT)
                .body(Full::from(call.body.to_vec()))?;
            login.add_to(request.headers_mut())?;
            let (head, mut body) = login.pool.request(request).await?.into_parts();
            let body = match extent {
                Extent::Whole => Limited::new(body, MAX_BODY_BYTES).collect().await?.to_bytes(),
                Extent::FirstFrame => {
                    body.frame().await.transpose()?.and_then(|it| it.into_data().ok()).unwrap_or_default()
                }
            };
            Ok::<_, BoxError>(Response::from_parts(head, body))
        };
        let result = tokio::time::timeout(REQUEST_TIMEOUT, exchange).await.unwrap_or_else(|late| Err(late.into()));
        result.map_err(|error| self.explained(ClusterError::Connection(self.settings.address().to_owned(), error)))
    }

    pub(super) fn decode<T: DeserializeOwned>(
        &self,
        call: &Call,
        response: &Response<Bytes>,
    ) -> Result<T, ClusterError> {
        self.check(call, response)?;
        serde_json::from_slice(response.body()).map_err(|error| ClusterError::Malformed(call.path(), error))
    }

    pub(super) fn check(&self, call: &Call, response: &Response<Bytes>) -> Result<(), ClusterError> {
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        Err(self.explained(ClusterError::Status {
            path: call.path(),
            status,
            message: failure_message(response.body()),
        }))
    }

    /// Wraps a failure in a hint if its likely cause is in the kubeconfig, such as a server without `https://`.
    fn explained(&self, error: ClusterError) -> ClusterError {
        // A Go server that expects TLS answers plain HTTP with 400.
        let is_wrong_protocol = matches!(
            error,
            ClusterError::Connection(..) | ClusterError::Status { status: StatusCode::BAD_REQUEST, .. }
        );
        let wants_login = match &error {
            ClusterError::Status { status: StatusCode::FORBIDDEN, message, .. } => {
                message.contains("\"system:anonymous\"")
            }
            ClusterError::Status { status, .. } => *status == StatusCode::UNAUTHORIZED,
            _ => false,
        };
        if is_wrong_protocol && self.settings.lacks_scheme {
            ClusterError::NoScheme(Box::new(error))
        } else if wants_login && self.settings.is_anonymous() {
            ClusterError::Anonymous(Box::new(error))
        } else {
            error
        }
    }
}

impl Call<'_> {
    fn path(&self) -> String {
        self.target.split('?').next().unwrap_or_default().to_owned()
    }
}
