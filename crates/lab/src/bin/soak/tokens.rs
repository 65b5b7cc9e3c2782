//! IAM tokens, good and bad.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use keelgate_lab::{AwsKey, Sts, clean_command, run};

pub(crate) const CLUSTER_ID: &str = "prod";
pub(crate) const ROLE: &str = "arn:aws:iam::111122223333:role/dev";
pub(crate) const USER: &str = "ann";
/// Logs in as well as [`USER`] does, and is denied everything.
pub(crate) const BARRED_USER: &str = "mallory";

pub(crate) struct Tokens {
    pub(crate) good: String,
    pub(crate) barred: String,
    /// None of these may log in.
    pub(crate) bad: [String; 5],
}

pub(crate) struct Signer {
    binary: PathBuf,
    home: PathBuf,
    user: AwsKey,
    barred: AwsKey,
    unmapped: AwsKey,
    latest: Mutex<Option<Arc<Tokens>>>,
}

impl Signer {
    pub(crate) fn new(binary: &Path, home: &Path, sts: &Sts) -> Self {
        let key = |account: &str, name: &str| sts.key(&format!("arn:aws:sts::{account}:assumed-role/dev/{name}"));
        Self {
            binary: binary.to_owned(),
            home: home.to_owned(),
            user: key("111122223333", USER),
            barred: key("111122223333", BARRED_USER),
            unmapped: key("999922223333", USER),
            latest: Mutex::default(),
        }
    }

    pub(crate) fn latest(&self) -> Arc<Tokens> {
        Arc::clone(self.latest.lock().expect("the tokens").get_or_insert_with(|| self.sign_all()))
    }

    /// New tokens are in no cache, so the server has to ask STS.
    pub(crate) fn renew(&self) {
        let tokens = self.sign_all();
        *self.latest.lock().expect("the tokens") = Some(tokens);
    }

    fn sign_all(&self) -> Arc<Tokens> {
        let good = self.sign(&self.user, CLUSTER_ID);
        let forger = AwsKey { id: self.user.id.clone(), secret: "guessed".into() };
        let bad = [
            self.sign(&forger, CLUSTER_ID),
            self.sign(&self.user, "staging"),
            self.sign(&self.unmapped, CLUSTER_ID),
            good.split_at(good.len() - 4).0.to_owned(),
            "not-a-token".into(),
        ];
        Arc::new(Tokens { good, barred: self.sign(&self.barred, CLUSTER_ID), bad })
    }

    fn sign(&self, key: &AwsKey, cluster: &str) -> String {
        let mut command = clean_command(&self.binary, &self.home);
        run(command.envs(key.env()).args(["token", "--token-only", "-i", cluster])).success().trim().into()
    }
}
