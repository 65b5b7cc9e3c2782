//! `keelgate whoami`

use std::io;

use keelgate_analysis::estate::cloud::AccessPolicy;
use keelgate_analysis::estate::gather::Estates;
use keelgate_analysis::{Logins, NoLogin};
use keelgate_iam::Caller;
use keelgate_iam::mapping::{Mapping, Settings, User};
use keelgate_iam::token::{Audience, TokenError};
use keelgate_server::aws_iam::{Denial, Instances};
use keelgate_sets::Answer;
use serde::Serialize;

use super::as_arn::NO_MAPPINGS;
use super::token::{CredentialArguments, with_session};
use super::verify::{Verified, unless_refusal, verify, write_lines};
use crate::error::Error;
use crate::inputs::InputArguments;
use crate::output::{self, Exit, Format, Place};
use crate::runtime::block_on;

/// Show each step from your AWS credentials or single sign-on to your Kubernetes user
#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 a user is found, 1 none is, 2 error, 3 unknown.\n\n\
    Example:\n  keelgate whoami -r arn:aws:iam::111122223333:role/dev -f aws-auth.yaml")]
pub(crate) struct Arguments {
    /// The cluster ID to make the token for [default: that of the authenticator's file among the inputs]
    #[arg(short = 'i', long, visible_alias = "cluster-name", value_name = "CLUSTER")]
    cluster_id: Option<String>,

    #[command(flatten)]
    credentials: CredentialArguments,

    /// The output's format
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    inputs: InputArguments,
}

/// How far the way from AWS credentials to a Kubernetes user got, and why it stopped.
#[derive(Default)]
struct Steps {
    credentials: String,
    caller: Option<Verified>,
    mapping: Option<Mapping>,
    /// The mapping stands for an EKS access entry.
    is_by_entry: bool,
    access_policies: Vec<AccessPolicy>,
    user: Option<User>,
    /// What was not read, and may give the caller another user or more rights.
    unread: Option<String>,
    reason: Option<String>,
    nearest: Vec<Mapping>,
}

#[derive(Serialize)]
struct Entry<'a> {
    backend: String,
    matches: String,
    #[serde(flatten)]
    place: Place<'a>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Exit, Error> {
    let CredentialArguments { profile, region, role, .. } = &arguments.credentials;
    let is_about_aws = [&arguments.cluster_id, profile, region, role].iter().any(|flag| flag.is_some());
    let context = arguments.inputs.cluster_alone().filter(|_| !is_about_aws);
    if let Some(outcome) = context.and_then(|choice| super::sso::whoami::run(&choice, arguments.output)) {
        return outcome;
    }
    let estates = arguments.inputs.load_mappings()?;
    let mut steps = Steps::default();
    let answer = steps.walk(arguments, estates)?;
    let mut out = io::stdout().lock();
    match arguments.output {
        Format::Json => output::json_line(&mut out, &steps.to_json())?,
        Format::Text => write_lines(&mut out, &steps.lines())?,
    }
    Ok(answer.into())
}

impl Steps {
    fn walk(&mut self, arguments: &Arguments, estates: &Estates) -> Result<Answer, Error> {
        let estate = &estates.first.estate;
        let logins = &estate.logins;
        let mut audience = logins.settings.audience.clone();
        if audience.cluster_id.is_empty() {
            // STS says who signed, whatever the cluster.
            audience.cluster_id = arguments.cluster_id.clone().unwrap_or_else(|| "keelgate".into());
        }
        let signed_for = arguments.cluster_id.as_ref().unwrap_or(&audience.cluster_id);
        let token;
        (token, self.credentials) = with_session(arguments.credentials.options(), async |session| {
            Ok((session.token(signed_for).await?, session.origin()))
        })?;
        let verified = match verify(&token.text, audience.clone())? {
            Err(Denial::Token(TokenError::Partition { found, .. })) if !logins.has_settings() => {
                verify(&token.text, Audience { partition: found, ..audience })?
            }
            outcome => outcome,
        };
        let caller = match verified {
            Ok(verified) => self.caller.insert(verified).caller.clone(),
            Err(refusal) => return Ok(self.stop(Answer::No, refusal)),
        };
        if let Some(reason) = estates.doubt_of_login(&caller) {
            return Ok(self.stop(Answer::Unknown, reason));
        }
        if !estate.has_logins() {
            return Ok(if arguments.inputs.is_empty() {
                self.stop(Answer::Yes, "there are no mappings to look in: give them with -f, or use --live")
            } else {
                self.stop(Answer::Unknown, NO_MAPPINGS)
            });
        }
        let login = match estate.log_in(&caller) {
            Ok(login) => login,
            Err(refusal) => return Ok(self.refuse(&caller, logins, &refusal)),
        };
        if let Some(doubt) = login.doubt {
            return Ok(self.refuse(&caller, logins, &NoLogin::Unknown(doubt)));
        }
        (self.is_by_entry, self.access_policies, self.unread) =
            (login.is_by_entry, login.policies.into(), login.unread);
        let mapping = self.mapping.insert(Mapping::clone(&login.mapping));
        let of_eks = Settings::default();
        let settings = if login.is_by_eks { &of_eks } else { &logins.settings };
        // The login has a stand-in for the name of an instance, and here EC2 can be asked for the real one.
        let user = block_on(async {
            let private_dns_name = Instances::new(settings).name_for(mapping, &caller).await?;
            Ok(mapping.user(&caller, private_dns_name.as_deref(), settings)?)
        });
        Ok(match unless_refusal(user?) {
            Ok(Ok(user)) => {
                self.user = Some(user);
                Answer::Yes
            }
            Ok(Err(refusal)) => self.stop(Answer::No, refusal),
            // The server asks EC2 with credentials of its own, and may fare better.
            Err(outage) => self.stop(Answer::Unknown, outage),
        })
    }

    fn refuse(&mut self, caller: &Caller, logins: &Logins, refusal: &NoLogin) -> Answer {
        match refusal {
            NoLogin::Unmapped(backends) => {
                self.nearest = logins.nearest(caller, backends).iter().map(|it| Mapping::clone(it)).collect()
            }
            NoLogin::PassedOver(mapping, _) => self.nearest = vec![Mapping::clone(mapping)],
            NoLogin::Refused(mapping, _) => self.mapping = Some(Mapping::clone(mapping)),
            NoLogin::Partition(_) | NoLogin::Unknown(_) => {}
        }
        self.stop(refusal.answer(), refusal.reason(&caller.arn))
    }

    /// The mapping that matched.
    fn entry(&self) -> Option<Entry<'_>> {
        let entry = Entry::of(self.mapping.as_ref()?);
        Some(if self.is_by_entry { Entry { backend: "EKSAccessEntry".into(), ..entry } } else { entry })
    }

    fn stop(&mut self, answer: Answer, reason: impl ToString) -> Answer {
        self.reason = Some(reason.to_string());
        answer
    }

    fn lines(&self) -> Vec<(&str, String)> {
        let describe = |mapping: &Mapping| format!("{} ({}, {})", mapping.selector, mapping.backend, mapping.location);
        let mut lines = vec![("credentials", self.credentials.clone())];
        lines.extend(self.caller.iter().flat_map(Verified::lines).map(|(label, value)| (label, value.to_owned())));
        if let Some((Entry { backend, matches, .. }, mapping)) = self.entry().zip(self.mapping.as_ref()) {
            lines.push(("mapping", format!("{matches} ({backend}, {})", mapping.location)));
        }
        if let Some(User { username, uid, groups, .. }) = &self.user {
            lines.extend([("user", username.clone()), ("groups", groups.join(", ")), ("UID", uid.clone())]);
        }
        lines.extend(self.access_policies.iter().map(|policy| {
            let place = namespaces_of(policy).map_or("the whole cluster".into(), |listed| listed.join(", "));
            ("access policy", format!("{} in {place}", policy.name))
        }));
        lines.extend(self.unread.iter().map(|unread| ("not read", unread.clone())));
        lines.extend(self.reason.iter().map(|reason| ("no user", reason.clone())));
        lines.extend(self.nearest.iter().map(|mapping| ("nearest", describe(mapping))));
        lines
    }

    fn to_json(&self) -> serde_json::Value {
        let policy = |it: &AccessPolicy| serde_json::json!({"name": it.name, "namespaces": namespaces_of(it)});
        serde_json::json!({
            "credentials": self.credentials,
            "caller": self.caller,
            "mapping": self.entry(),
            "user": self.user,
            "accessPolicies": self.access_policies.iter().map(policy).collect::<Vec<_>>(),
            "unread": self.unread,
            "reason": self.reason,
            "nearest": self.nearest.iter().map(Entry::of).collect::<Vec<_>>(),
        })
    }
}

/// None for the whole cluster.
fn namespaces_of(policy: &AccessPolicy) -> Option<Vec<&str>> {
    Some(policy.namespaces.as_ref()?.iter().map(|pattern| pattern.as_str()).collect())
}

impl<'a> Entry<'a> {
    fn of(mapping: &'a Mapping) -> Self {
        let place = Place::of(Some(&mapping.location));
        Self { backend: mapping.backend.to_string(), matches: mapping.selector.to_string(), place }
    }
}
