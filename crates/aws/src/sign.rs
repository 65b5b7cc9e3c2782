//! Requests that are signed without an SDK client: the login token, and single calls in the query protocol.

use std::fmt;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sdk_sts::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use aws_sigv4::http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign};
use aws_sigv4::sign::v4;
use aws_smithy_runtime_api::client::http::HttpConnector;
use aws_smithy_types::body::SdkBody;
use aws_types::service_config::ServiceConfigKey;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::Request;
use http_body_util::{BodyExt, Limited};
use keelgate_iam::token::{CLUSTER_HEADER, PREFIX};

use crate::error::Cause;
use crate::session::CALL_TIMEOUT;
use crate::{Error, Session};

/// STS honours a token for 15 minutes. A client is told less, so that no request is caught by the end.
const TOKEN_LIFE: Duration = Duration::from_mins(14);
const CUSHION: Duration = Duration::from_mins(1);
/// STS ignores `X-Amz-Expires`, but old verifiers refuse more than this.
const STATED_LIFE: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: usize = 4 << 20;

/// A bearer token for one cluster.
pub struct Token {
    /// The secret itself.
    pub text: String,
    /// When to get another. Never after the credentials end.
    pub expires: SystemTime,
}

impl fmt::Debug for Token {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Token").field("expires", &self.expires).finish_non_exhaustive()
    }
}

/// What a service answered, whether or not it is a success.
#[derive(Debug)]
pub struct Reply {
    /// The HTTP status.
    pub status: u16,
    /// XML.
    pub body: String,
}

/// Refuses a name that would not come through an HTTP header unchanged.
pub fn check_cluster_name(cluster: &str) -> Result<(), Error> {
    if cluster.is_empty() || cluster.trim() != cluster || !cluster.bytes().all(|b| (b' '..=b'~').contains(&b)) {
        return Err(Error::ClusterName(cluster.to_owned()));
    }
    Ok(())
}

impl Session {
    /// A token for this cluster. It names AWS's own STS host whatever endpoint is configured, since it is the
    /// cluster that makes the call.
    pub async fn token(&self, cluster: &str) -> Result<Token, Error> {
        check_cluster_name(cluster)?;
        let url = format!("{}/?Action=GetCallerIdentity&Version=2011-06-15", self.sts_origin().await?);
        let credentials = self.credentials().await?;
        let now = SystemTime::now();
        let end = credentials.expiry().map(|end| end.checked_sub(CUSHION).filter(|early| *early > now).unwrap_or(end));
        let expires = end.into_iter().fold(now + TOKEN_LIFE, SystemTime::min);

        let mut settings = SigningSettings::default();
        settings.signature_location = SignatureLocation::QueryParams;
        settings.expires_in = Some(STATED_LIFE);
        let request = Request::get(url).header(CLUSTER_HEADER, cluster).body(String::new());
        let request = self.sign(request, "sts", credentials, settings).map_err(Error::Sign)?;
        Ok(Token { text: format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(request.uri().to_string())), expires })
    }

    /// Makes one call, with no retry, to a regional service of the query protocol, such as `ec2`. The parameters
    /// include `Action` and `Version`. `AWS_ENDPOINT_URL_SERVICE` and its relatives are obeyed.
    pub async fn query(&self, service: &str, parameters: &[(&str, &str)]) -> Result<Reply, Error> {
        let origin = match self.configured_endpoint(service) {
            Some(origin) => origin,
            None if self.region_is_set => self.sts_origin().await?.replacen("sts", service, 1),
            None => return Err(Error::NoRegion),
        };
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
        let request = Request::post(format!("{}/", origin.trim_end_matches('/')))
            .header("content-type", "application/x-www-form-urlencoded; charset=utf-8")
            .header("content-length", body.len())
            .body(body);
        let credentials = self.credentials().await?;
        let request = self.sign(request, service, credentials, SigningSettings::default()).map_err(Error::Sign)?;
        let exchange = async {
            let reply = self.connector.call(request.map(SdkBody::from).try_into()?).await?;
            let status = reply.status().as_u16();
            let body = Limited::new(reply.into_body(), MAX_REPLY_BYTES).collect().await?.to_bytes();
            Ok::<_, Cause>(Reply { status, body: String::from_utf8(body.into())? })
        };
        let reply = tokio::time::timeout(CALL_TIMEOUT, exchange).await.unwrap_or_else(|late| Err(late.into()));
        reply.map_err(|source| Error::call(format!("call {service}"), source))
    }

    pub(crate) fn configured_endpoint(&self, service: &str) -> Option<String> {
        let key = ServiceConfigKey::builder().service_id(service).env("AWS_ENDPOINT_URL").profile("endpoint_url");
        let own = self.config.service_config().zip(key.build().ok()).and_then(|(config, key)| config.load_config(key));
        own.or_else(|| self.config.endpoint_url().map(str::to_owned))
    }

    async fn sts_origin(&self) -> Result<String, Error> {
        let (fips, dual_stack) = (self.config.use_fips(), self.config.use_dual_stack());
        match ordinary_sts_origin(&self.region).filter(|_| fips != Some(true) && dual_stack != Some(true)) {
            Some(origin) => Ok(origin),
            None => resolve_sts_origin(&self.region, fips, dual_stack).await,
        }
    }

    fn sign(
        &self,
        request: http::Result<Request<String>>,
        service: &str,
        credentials: Credentials,
        settings: SigningSettings,
    ) -> Result<Request<String>, Cause> {
        self.sign_for([service, &self.region], request, credentials, settings)
    }

    pub(crate) fn sign_for(
        &self,
        [service, region]: [&str; 2],
        request: http::Result<Request<String>>,
        credentials: Credentials,
        settings: SigningSettings,
    ) -> Result<Request<String>, Cause> {
        let (mut request, identity) = (request?, credentials.into());
        let parameters = v4::SigningParams::builder()
            .identity(&identity)
            .region(if region == "aws-global" { "us-east-1" } else { region })
            .name(service)
            .time(SystemTime::now())
            .settings(settings)
            .build()?;
        let headers = request.headers().iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let body = SignableBody::Bytes(request.body().as_bytes());
        let signable = SignableRequest::new(request.method().as_str(), request.uri().to_string(), headers, body)?;
        let (instructions, _) = sign(signable, &parameters.into())?.into_parts();
        // Applying them panics on a value that no header can hold.
        instructions.headers().try_for_each(|(_, value)| http::HeaderValue::from_str(value).map(drop))?;
        instructions.apply_to_request_http1x(&mut request);
        Ok(request)
    }
}

/// For a region of the commercial partition, such as `eu-west-1`. It spares `token` the loading of the SDK's rules,
/// which takes longer than signing.
fn ordinary_sts_origin(region: &str) -> Option<String> {
    let [area, _, _] = region.split('-').collect::<Vec<_>>()[..] else { return None };
    let is_commercial = ["af", "ap", "ca", "eu", "il", "me", "mx", "sa", "us"].contains(&area);
    is_commercial.then(|| format!("https://sts.{region}.amazonaws.com"))
}

/// By the SDK's rules, which know every partition.
async fn resolve_sts_origin(region: &str, fips: Option<bool>, dual_stack: Option<bool>) -> Result<String, Error> {
    let failed = |source: Cause| Error::Endpoint { region: region.to_owned(), source };
    let parameters = Params::builder().region(region).set_use_fips(fips).set_use_dual_stack(dual_stack).build();
    let parameters = parameters.map_err(|error| failed(error.into()))?;
    Ok(DefaultResolver::new().resolve_endpoint(&parameters).await.map_err(failed)?.url().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_shortcut_agrees_with_the_sdk() {
        let commercial = "af-south-1 ap-southeast-7 ca-west-1 eu-west-1 il-central-1 me-central-1 mx-central-1 \
                          sa-east-1 us-east-1 us-moon-9";
        for region in commercial.split(' ') {
            assert_eq!(ordinary_sts_origin(region), Some(resolve_sts_origin(region, None, None).await.unwrap()));
        }
        for region in ["cn-north-1", "us-gov-west-1", "us-iso-east-1", "eu-isoe-west-1", "eusc-de-east-1", "aws-global"]
        {
            assert_eq!(ordinary_sts_origin(region), None);
        }
    }
}
