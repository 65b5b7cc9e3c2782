//! Signed calls over plain HTTP. An SDK crate for each of these services would take minutes to build.

use aws_sdk_sts::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use aws_sdk_sts::error::SdkError;
use aws_sigv4::http_request::{PayloadChecksumKind, PercentEncodingMode, SigningSettings, UriPathNormalizationMode};
use aws_smithy_runtime_api::client::http::HttpConnector;
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_types::body::SdkBody;
use aws_smithy_types::error::ErrorMetadata;
use http::Request;
use http::request::Builder;
use http_body_util::{BodyExt, Limited};
use serde::Deserialize;
use serde_json::Value;

use super::text;
use crate::error::Cause;
use crate::iam::{all_pages, call};
use crate::session::{CALL_TIMEOUT, checked};
use crate::{Error, Session};

const MAX_REPLY_BYTES: usize = 16 << 20;

pub(super) struct Client<'s> {
    pub(super) session: &'s Session,
    /// The domain of the session's partition, such as `amazonaws.com`.
    domain: String,
}

/// A service that takes JSON.
#[derive(Clone, Copy)]
pub(super) struct Service<'a> {
    pub(super) client: &'a Client<'a>,
    /// As in `AWS_ENDPOINT_URL_SECRETS_MANAGER`.
    pub(super) id: &'static str,
    /// As in its host names and signatures.
    pub(super) name: &'static str,
    /// What `X-Amz-Target` has before an operation.
    pub(super) target: &'static str,
    /// The parameter that asks for the next page, and the field that gives its value.
    pub(super) paging: [&'static str; 2],
    pub(super) region: &'a str,
}

/// An error of S3, or of S3 Control, which wraps it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct XmlError {
    code: String,
    message: String,
    error: Option<Box<XmlError>>,
}

impl<'s> Client<'s> {
    pub(super) async fn new(session: &'s Session) -> Result<Self, Error> {
        let region = session.region();
        let failed = |source: Cause| Error::Endpoint { region: region.to_owned(), source };
        let parameters = Params::builder().region(region).build().map_err(|error| failed(error.into()))?;
        let of_sts = DefaultResolver::new().resolve_endpoint(&parameters).await.map_err(failed)?;
        let domain = of_sts.url().split_once(&format!("{region}.")).map_or("amazonaws.com", |it| it.1).to_owned();
        Ok(Self { session, domain })
    }

    /// AWS's own host for a service. The region may come from a reply, so it is checked like one that was typed.
    pub(super) fn host(&self, name: &str, region: &str) -> Result<String, Error> {
        // GovCloud has only FIPS endpoints for Organizations, under the plain name.
        let is_plain =
            self.session.config.use_fips() != Some(true) || (name == "organizations" && region.contains("-gov-"));
        Ok(format!("{name}{}.{}.{}", if is_plain { "" } else { "-fips" }, checked(region.into())?, self.domain))
    }

    /// Signs and sends a request, and returns the body of a successful reply. Throttling and outages are retried as for
    /// IAM.
    pub(super) async fn send(
        &self,
        action: &str,
        [name, region]: [&str; 2],
        request: impl Fn() -> Builder,
        body: &str,
    ) -> Result<String, Error> {
        let credentials = self.session.credentials().await?;
        let attempt = || async {
            let (request, credentials) = (request().body(body.to_owned()), credentials.clone());
            let signed = self.session.sign_for([name, region], request, credentials, settings(name));
            let request = signed.and_then(|it| Ok(HttpRequest::try_from(it.map(SdkBody::from))?));
            let exchange = self.exchange(request.map_err(SdkError::construction_failure)?);
            tokio::time::timeout(CALL_TIMEOUT, exchange).await.map_err(SdkError::timeout_error)?
        };
        call(action, attempt).await
    }

    async fn exchange(&self, request: HttpRequest) -> Result<String, SdkError<ErrorMetadata>> {
        let reply = self.session.connector.call(request).await.map_err(SdkError::dispatch_failure)?;
        let (status, head) = (reply.status(), HttpResponse::new(reply.status(), SdkBody::empty()));
        let body = match Limited::new(reply.into_body(), MAX_REPLY_BYTES).collect().await {
            Ok(body) => String::from_utf8_lossy(&body.to_bytes()).into_owned(),
            Err(error) => return Err(SdkError::response_error(error, head)),
        };
        if status.is_success() {
            return Ok(body);
        }
        let (code, message) = refusal(&body);
        let code = if code.is_empty() { format!("status {status}") } else { code };
        let error = ErrorMetadata::builder().code(code).message(message).build();
        Err(SdkError::service_error(error, head))
    }
}

impl Service<'_> {
    pub(super) async fn call(&self, action: &str, operation: &str, parameters: &Value) -> Result<Value, Error> {
        let origin = match self.client.session.configured_endpoint(self.id) {
            Some(origin) => origin,
            None => format!("https://{}", self.client.host(self.name, self.region)?),
        };
        let body = parameters.to_string();
        let request = || {
            Request::post(format!("{}/", origin.trim_end_matches('/')))
                .header("content-type", "application/x-amz-json-1.1")
                .header("content-length", body.len())
                .header("x-amz-target", format!("{}.{operation}", self.target))
        };
        let reply = self.client.send(action, [self.name, self.region], request, &body).await?;
        serde_json::from_str(&reply).map_err(|error| Error::call(action, error))
    }

    /// The items under `key` of every page.
    pub(super) async fn list(
        &self,
        action: &str,
        operation: &str,
        parameters: &Value,
        key: &str,
    ) -> Result<Vec<Value>, Error> {
        let [parameter, field] = self.paging;
        all_pages(action, async |token: Option<String>| {
            let mut parameters = parameters.as_object().cloned().unwrap_or_default();
            parameters.extend(token.map(|token| (parameter.to_owned(), token.into())));
            let page = self.call(action, operation, &parameters.into()).await?;
            let next = Some(text(&page, field).to_owned()).filter(|it| !it.is_empty());
            let has_more = next.is_some() || page.get("Truncated") == Some(&Value::Bool(true));
            Ok((page.get(key).and_then(Value::as_array).cloned().unwrap_or_default(), has_more, next))
        })
        .await
    }
}

/// S3 signs a path as it is sent, and wants the body's hash in a header.
fn settings(name: &str) -> SigningSettings {
    let mut settings = SigningSettings::default();
    if name == "s3" {
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
    }
    settings
}

/// The code and the message of an error in JSON or XML.
fn refusal(body: &str) -> (String, String) {
    if let Ok(json) = serde_json::from_str::<Value>(body) {
        let code = text(&json, "__type").rsplit('#').next().unwrap_or_default();
        return (code.into(), [text(&json, "message"), text(&json, "Message")].concat());
    }
    let outer: XmlError = quick_xml::de::from_str(body).unwrap_or_default();
    outer.error.map_or((outer.code, outer.message), |inner| (inner.code, inner.message))
}
