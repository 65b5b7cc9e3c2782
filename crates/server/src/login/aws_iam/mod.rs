//! Login with an AWS IAM token.
//!
//! STS is asked who signed a token once, and the answer is kept until the token ends. Who that caller is in
//! Kubernetes is looked up on every request, so a removed mapping takes effect at once.

mod add;
mod calls;
mod denial;
mod instances;
mod meters;
mod state;
mod sts;
mod tokens;
mod transport;
mod watch;

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

pub use add::{AddError, NewEntry};
use arc_swap::ArcSwap;
pub use denial::Denial;
pub use instances::Instances;
use keelgate_access::Identity;
use keelgate_iam::mapping::{Miss, User};
pub use state::Overrides;
use state::State;
pub(crate) use state::StateLoader;
pub use sts::Verifier;
use tokens::{Mapped, Tokens, Verified};
pub use transport::SetupError;

use crate::login::{Login, LoginError};
use crate::reload::{LoadError, Poll, Watched};
use crate::telemetry::Metrics;

/// How long the start waits for mappings in a cluster, whose API server may itself be waiting for this server.
const FIRST_READ: Duration = Duration::from_secs(3);

pub(crate) struct AwsIam {
    state: Arc<ArcSwap<State>>,
}

/// STS's answer for one token, kept for longer than the token lasts.
pub(crate) struct StsAnswer {
    verified: Arc<Verified>,
    /// A reload that changes which tokens count, such as by their cluster ID, replaces these and so voids the answer.
    tokens: Weak<Tokens>,
}

impl AwsIam {
    pub(crate) async fn start(
        loader: StateLoader,
        metrics: &Arc<Metrics>,
        watched: &mut Vec<Box<dyn Poll>>,
    ) -> Result<Self, LoadError> {
        let files = Watched::start(loader, metrics)?;
        let state = files.current();
        watched.push(Box::new(files));
        let _ = tokio::time::timeout(FIRST_READ, state.load_full().first_attempts()).await;
        Ok(Self { state })
    }

    /// None unless STS has vouched for the token.
    pub(crate) async fn sts_answer(&self, token: &str) -> Option<StsAnswer> {
        let tokens = Arc::clone(&self.state.load().tokens);
        Some(StsAnswer { verified: tokens.known(token).await?, tokens: Arc::downgrade(&tokens) })
    }

    /// None for a token of another kind. With `vouched`, only its mapping is looked up again.
    pub(crate) async fn authenticate(
        &self,
        token: &str,
        sts_answer: Option<&StsAnswer>,
    ) -> Option<Result<Arc<Login>, LoginError>> {
        if !token.starts_with(keelgate_iam::token::PREFIX) {
            return None;
        }
        if let Some(StsAnswer { verified, tokens }) = sts_answer
            && let state = self.state.load_full()
            && tokens.ptr_eq(&Arc::downgrade(&state.tokens))
        {
            return Some(Box::pin(map(&state, verified)).await.map_err(LoginError::from));
        }
        Some(self.log_in(token).await.map_err(LoginError::from))
    }

    /// The same for a token that is meant to be of this kind, with the exact reason for a denial.
    pub(crate) async fn log_in(&self, token: &str) -> Result<Arc<Login>, Denial> {
        let state = self.state.load_full();
        let verified = state.tokens.verify(token).await?;
        map(&state, &verified).await.inspect_err(|error| {
            if !verified.was_denied.swap(true, Ordering::Relaxed) {
                tracing::warn!(%error, "access denied");
            }
        })
    }
}

async fn map(state: &State, verified: &Verified) -> Result<Arc<Login>, Denial> {
    let (caller, settings) = (verified.applicant.caller(), &state.settings);
    let shown = || (!settings.scrubs(caller)).then_some(&caller.arn);
    let mapping = state.find(&verified.applicant).map_err(|miss| match miss {
        Miss::Unmapped => Denial::Unmapped(shown().map(|arn| arn.canonical())),
        Miss::Unreadable(backend) => Denial::Unloaded(backend),
    })?;
    if let Some(last) = verified.mapped.load().as_ref()
        && Arc::ptr_eq(&last.mapping, &mapping)
        && Arc::ptr_eq(&last.settings, settings)
    {
        return Ok(Arc::clone(&last.login));
    }
    let private_dns_name = Box::pin(state.instances.name_for(&mapping, caller)).await?;
    let user = mapping.user(caller, private_dns_name.as_deref(), settings)?;
    let arn = shown().map(ToString::to_string);
    // A mapping without a user name of its own gives the ARN for one.
    let username = (arn.is_some() || !user.username.contains(&caller.arn.account)).then_some(user.username.as_str());
    tracing::info!(arn, username, groups = ?user.groups, mapping = %mapping.location, "access granted");
    let login = Arc::new(Login { identity: identity_of(user), expires: verified.expires });
    let mapped = Mapped { mapping, settings: Arc::clone(settings), login: Arc::clone(&login) };
    verified.mapped.store(Some(Arc::new(mapped)));
    Ok(login)
}

/// A mapped caller as authorization sees it, less the `system:authenticated` that kube-apiserver adds.
pub fn identity_of(User { username, uid, groups, extra }: User) -> Identity {
    Identity { user: username, uid, groups, extra }
}
