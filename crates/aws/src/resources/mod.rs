//! The policies of buckets, secrets and keys, and those of the organization, under the keys that the AWS CLI prints.
//!
//! Fields are copied by name, and a reply that would not name its subject gets a key that does. Only lists,
//! descriptions and policies are asked for: never an object, a secret's value or the use of a key.

mod buckets;
mod client;
mod keys;
mod organization;
mod secrets;

use std::collections::{BTreeMap, BTreeSet};

use client::Client;
use futures_util::future::join;
use futures_util::{StreamExt, stream};
use serde_json::{Map, Value};

use crate::{Error, Session};

/// How many calls are made to one service at a time.
const IN_FLIGHT: usize = 8;

/// What was read, and what could not be. These calls only add to IAM's, so no failure of theirs ends a command.
#[derive(Debug, Default)]
pub struct Collected {
    /// In an order that is the same from run to run.
    pub replies: Vec<Value>,
    /// The first failure for each part, such as `the policies of some buckets`.
    pub withheld: BTreeMap<&'static str, Error>,
}

impl Session {
    /// Reads every bucket of the caller's account, and its secrets and keys in the session's region. Keys are also read
    /// in the regions where a bucket uses one.
    pub async fn resource_policies(&self, account: &str) -> Result<Collected, Error> {
        let client = Client::new(self).await?;
        let (mut all, secrets) = join(buckets::all(&client, account), secrets::all(&client)).await;
        all.extend(secrets);
        let regions: BTreeSet<String> = all
            .keys_of_buckets()
            .filter_map(|arn| arn.split(':').nth(3))
            .chain([self.region()])
            .map(Into::into)
            .collect();
        for region in regions {
            all.extend(keys::all(&client, &region).await);
        }
        Ok(all)
    }

    /// Reads the one bucket, secret or key that an ARN is about, and the key that it uses. `account` is the caller's.
    pub async fn policies_of(&self, arn: &str, account: &str) -> Result<Collected, Error> {
        let client = Client::new(self).await?;
        let (mut all, home) = match *arn.splitn(6, ':').collect::<Vec<_>>().as_slice() {
            [_, _, "s3", "", "", path] => {
                (buckets::named(&client, account, path.split('/').next().unwrap_or(path)).await, self.region())
            }
            [_, _, "secretsmanager", region, _, _] => (secrets::named(&client, region, arn).await, region),
            [_, _, "kms", region, _, name] if name.starts_with("key/") => {
                return Ok(keys::named(&client, region, arn).await);
            }
            _ => return Ok(Collected::default()),
        };
        let of_secret = all.replies.iter().map(|it| text(it, "KmsKeyId")).filter(|it| !it.is_empty());
        let key = all.keys_of_buckets().chain(of_secret).next().map(str::to_owned);
        if let Some(key) = key {
            let of_bucket = all.replies.iter().find_map(|it| it.get("LocationConstraint")?.as_str());
            let region = key.split(':').nth(3).or(of_bucket).unwrap_or(home).to_owned();
            all.extend(keys::named(&client, &region, &key).await);
        }
        Ok(all)
    }

    /// Reads the control policies of the caller's organization, if it has one, and where these accounts stand in it.
    pub async fn control_policies(&self, accounts: &[String]) -> Result<Collected, Error> {
        Ok(organization::all(&Client::new(self).await?, accounts).await)
    }
}

impl Collected {
    /// Returns a call's result, or records its failure under `part`.
    fn note<T>(&mut self, part: &'static str, result: Result<T, Error>) -> Option<T> {
        result.map_err(|error| _ = self.withheld.entry(part).or_insert(error)).ok()
    }

    fn add(&mut self, part: &'static str, reply: Result<Value, Error>) {
        let reply = self.note(part, reply);
        self.replies.extend(reply);
    }

    fn extend(&mut self, other: Self) {
        self.replies.extend(other.replies);
        other.withheld.into_iter().for_each(|(part, error)| _ = self.withheld.entry(part).or_insert(error));
    }

    /// Reads the items concurrently. It gives up after repeated connection failures, since each further item would wait
    /// for the same timeout.
    async fn add_each<'i, T>(&mut self, items: &'i [T], read: impl AsyncFn(&'i T) -> Self) {
        let mut parts = stream::iter(items).map(|item| read(item)).buffered(IN_FLIGHT);
        let mut outages = 0;
        while let Some(part) = parts.next().await {
            outages += usize::from(part.withheld.values().any(|error| matches!(error, Error::Call { .. })));
            self.extend(part);
            if outages > IN_FLIGHT {
                break;
            }
        }
    }

    /// The keys and aliases with which buckets encrypt.
    fn keys_of_buckets(&self) -> impl Iterator<Item = &str> {
        let place = "/ServerSideEncryptionConfiguration/Rules/0/ApplyServerSideEncryptionByDefault/KMSMasterKeyID";
        self.replies.iter().filter_map(|it| it.pointer(place)?.as_str())
    }
}

/// An object with these fields of another, as far as it has them.
fn picked(from: &Value, keys: &[&str]) -> Value {
    keys.iter().filter_map(|key| Some(((*key).to_owned(), from.get(key)?.clone()))).collect::<Map<_, _>>().into()
}

fn text<'v>(value: &'v Value, key: &str) -> &'v str {
    value.get(key).and_then(Value::as_str).unwrap_or_default()
}
