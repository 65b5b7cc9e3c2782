//! Reads the resource and organization policies that bear on one request of `irsa doctor`. It uses the same calls and
//! parsers as a snapshot, so the two agree.

use futures_util::future::try_join;
use keelgate_analysis::estate::EstateInputs;
use keelgate_aws::Session;
use keelgate_document::{Problems, with_causes};
use keelgate_iam::policy::Surroundings;
use serde_json::Value;

/// Why the policies around a resource cannot be had.
#[derive(Debug, thiserror::Error)]
pub enum SurroundingsError {
    /// There are no credentials, or no such region.
    #[error(transparent)]
    Call(#[from] keelgate_aws::Error),
    /// A reply is not as AWS documents it.
    #[error("cannot read AWS's replies: {0}")]
    Replies(Problems),
}

/// The policies of a resource, of its key and of the organization, and a sentence for each call that failed. `account`
/// is that of the session.
pub async fn read_surroundings(
    session: &Session,
    resource: &str,
    account: &str,
) -> Result<(Surroundings, Vec<String>), SurroundingsError> {
    let accounts = [account.to_owned()];
    let (own, above) = try_join(session.policies_of(resource, account), session.control_policies(&accounts)).await?;
    let mut inputs = EstateInputs::new("default");
    inputs.add_file(
        "AWS",
        &own.replies.iter().chain(&above.replies).map(Value::to_string).collect::<Vec<_>>().join("\n"),
    );
    let mut surroundings = inputs.finish().map_err(SurroundingsError::Replies)?.cloud.surroundings;
    surroundings.accounts.extend(accounts);
    let failures = own.withheld.values().chain(above.withheld.values());
    Ok((surroundings, failures.map(|error| with_causes(error)).collect()))
}
