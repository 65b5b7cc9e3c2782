//! Hands a bearer token to whichever authenticator recognises it.

use std::sync::Arc;
use std::time::SystemTime;

use arc_swap::ArcSwap;

use super::aws_iam::{AwsIam, StateLoader, StsAnswer};
use super::oidc::{Oidc, OidcLoader};
use super::{Login, LoginError};
use crate::config::AuthenticationFiles;
use crate::reload::{LoadError, Poll, Watched};
use crate::telemetry::Metrics;
use crate::telemetry::metrics::LoginResult;

/// The longest bearer token that is looked at. Some users have hundreds of groups. IAM tokens have a lower limit.
const MAX_TOKEN_BYTES: usize = 128 << 10;

/// Lets a token that has logged in be checked again for everything but its expiry.
pub(crate) struct Session {
    expires: SystemTime,
    /// For an IAM token, since STS does not answer for an expired one.
    sts_answer: Option<StsAnswer>,
}

pub(crate) struct Authenticators {
    aws_iam: Option<AwsIam>,
    oidc: Option<Arc<ArcSwap<Oidc>>>,
    metrics: Arc<Metrics>,
}

impl Authenticators {
    /// Adds to `watched` whatever must be polled for changes.
    pub(crate) async fn start(
        files: &AuthenticationFiles,
        metrics: &Arc<Metrics>,
        watched: &mut Vec<Box<dyn Poll>>,
    ) -> Result<Self, LoadError> {
        let mut started = Self { aws_iam: None, oidc: None, metrics: Arc::clone(metrics) };
        if let Some(path) = &files.aws_iam {
            started.aws_iam = Some(AwsIam::start(StateLoader::of_file(path, metrics), metrics, watched).await?);
        }
        if let Some(path) = &files.oidc {
            let oidc = Watched::start(OidcLoader::new(path), metrics)?;
            started.oidc = Some(oidc.current());
            watched.push(Box::new(oidc));
        }
        Ok(started)
    }

    pub(crate) async fn authenticate(&self, token: &str) -> Result<Arc<Login>, LoginError> {
        let result = self.authenticate_again(token, None).await;
        self.metrics.record_login(match &result {
            Ok(_) => LoginResult::Success,
            Err(LoginError::Refused(_)) => LoginResult::Failure,
            Err(LoginError::Throttled(_) | LoginError::Unavailable(_)) => LoginResult::Error,
        });
        result
    }

    /// For a token that has just given this login.
    pub(crate) async fn session(&self, token: &str, login: &Login) -> Session {
        let sts_answer = match &self.aws_iam {
            Some(aws_iam) => aws_iam.sts_answer(token).await,
            None => None,
        };
        Session { expires: login.expires, sts_answer }
    }

    /// Authenticates without counting, for a token that has logged in before.
    pub(crate) async fn authenticate_again(
        &self,
        token: &str,
        session: Option<&Session>,
    ) -> Result<Arc<Login>, LoginError> {
        if token.len() > MAX_TOKEN_BYTES {
            return Err(LoginError::Refused(format!(
                "the token is longer than the limit of {} KiB",
                MAX_TOKEN_BYTES >> 10
            )));
        }
        if let Some(aws_iam) = &self.aws_iam
            && let Some(result) = aws_iam.authenticate(token, session.and_then(|it| it.sts_answer.as_ref())).await
        {
            return result;
        }
        if let Some(oidc) = &self.oidc
            && let Some(result) = oidc.load_full().authenticate(token, session.map(|it| it.expires)).await
        {
            return result;
        }
        Err(LoginError::Refused(
            "no authenticator is configured for this kind of token or, if it is a JWT, for its iss".into(),
        ))
    }
}
