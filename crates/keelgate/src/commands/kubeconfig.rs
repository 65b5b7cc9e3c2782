//! `keelgate kubeconfig`

use std::io::Write;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::builder::NonEmptyStringValueParser;
use keelgate_aws::{Role, variable};
use keelgate_cluster::edit::{Entries, Notice};
use serde_json::{Value, json};

use super::token::{CredentialArguments, EXEC_V1, LoginArguments, with_session};
use crate::error::Error;
use crate::output::{self, Exit};

/// Print a kubeconfig that logs in with `keelgate token`, or merge it into yours
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  keelgate kubeconfig -i prod --region eu-west-1 --merge\n  \
    keelgate kubeconfig -i prod --endpoint https://api.example.com --certificate-authority ca.crt")]
pub(crate) struct Arguments {
    #[command(flatten)]
    login: LoginArguments,

    /// The API server's URL [default: ask EKS]
    #[arg(long, visible_alias = "server", value_name = "URL", value_parser = https_url)]
    endpoint: Option<String>,

    /// A PEM file with the API server's CA, which is copied in [default: the system's roots]
    #[arg(long, value_name = "FILE", requires = "endpoint")]
    certificate_authority: Option<PathBuf>,

    /// The same as PEM in base64, as EKS and Terraform give it
    #[arg(long, value_name = "BASE64", requires = "endpoint", conflicts_with = "certificate_authority")]
    certificate_authority_data: Option<String>,

    /// Assume this role to ask EKS; --role is for logging in alone, unless it is the same
    #[arg(long, alias = "assume-role-arn", value_name = "ARN", conflicts_with = "endpoint")]
    lookup_role: Option<String>,

    /// The name of the cluster, user and context [default: the EKS cluster's ARN, or CLUSTER]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    alias: Option<String>,

    /// The context's namespace
    #[arg(short, long)]
    namespace: Option<String>,

    /// How clients are to start Keelgate [default: keelgate if that is on PATH, or else this program's path]
    #[arg(long, value_name = "PATH")]
    command: Option<String>,

    /// Merge into KUBECONFIG or ~/.kube/config, instead of printing
    #[arg(long)]
    merge: bool,

    /// Merge into this file, instead of printing
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Leave current-context as it is
    #[arg(long)]
    keep_context: bool,
}

fn https_url(text: &str) -> Result<String, &'static str> {
    let host = text.strip_prefix("https://").filter(|host| !host.is_empty() && !host.contains(char::is_whitespace));
    host.map(|_| text.to_owned()).ok_or("a token is sent only to a URL that starts with https://")
}

pub(crate) fn run(arguments: &Arguments) -> Result<Exit, Error> {
    let LoginArguments { cluster_id, credentials } = &arguments.login;
    keelgate_aws::check_cluster_name(cluster_id).map_err(Error::command)?;
    if let Some(arn) = &credentials.role {
        Role::new(arn).partition().map_err(Error::command)?;
    }
    let (name, cluster, user) = match &arguments.endpoint {
        Some(endpoint) => {
            let cluster = [("server", Some(endpoint.clone())), ("certificate-authority-data", arguments.authority()?)];
            (cluster_id.clone(), object(cluster), arguments.user(cluster_id, credentials.region.as_deref()))
        }
        None => {
            let mut options = credentials.options();
            let same = options.role.take().filter(|role| Some(&role.arn) == arguments.lookup_role.as_ref());
            options.role = same.or_else(|| arguments.lookup_role.as_deref().map(Role::new));
            let (found, region) = with_session(options, async |session| {
                Ok((session.describe_cluster(cluster_id).await?, session.region().to_owned()))
            })?;
            let cluster = json!({"server": found.endpoint, "certificate-authority-data": found.certificate_authority});
            (found.arn, cluster, arguments.user(&found.token_id, Some(&region)))
        }
    };
    let name = arguments.alias.clone().unwrap_or(name);
    let context = object([
        ("cluster", Some(name.clone())),
        ("user", Some(name.clone())),
        ("namespace", arguments.namespace.clone()),
    ]);
    let entries = Entries { name, cluster, user, context, make_current: !arguments.keep_context };

    let file = match &arguments.kubeconfig {
        Some(file) => file.clone(),
        None if arguments.merge => entries.default_file()?,
        None => {
            std::io::stdout().write_all(entries.added_to("the output", "", &show)?.as_bytes())?;
            return Ok(Exit::Clean);
        }
    };
    entries.merge_into(&file, &show)?;
    output::note(format_args!("wrote the context {:?} to {}", entries.name, output::shell_word(&file)));
    Ok(Exit::Clean)
}

pub(super) fn show(notice: Notice) {
    match notice {
        Notice::WaitingForLock(path) => {
            output::note(format_args!("waiting for another program to remove {}", output::shell_word(path)));
        }
        Notice::LaidOutAnew(file) => {
            output::warning(format_args!("{file} is laid out anew: its settings stay, but any comments do not"));
        }
        Notice::TrustRemoved { cluster, key } => {
            output::warning(format_args!("the cluster {cluster:?} has a new server, so its {key} goes"));
        }
        Notice::LoginChanged(context) => {
            output::warning(format_args!("the context {context:?} has the same user, so its login has changed too"));
        }
        Notice::ContextHidden { current, file } => output::warning(format_args!(
            "the current context is still {current:?}, since {} comes first in KUBECONFIG: \
             `kubectl config use-context` changes it",
            output::shell_word(file)
        )),
    }
}

impl Arguments {
    fn authority(&self) -> Result<Option<String>, Error> {
        let (pem, origin) = match (&self.certificate_authority, &self.certificate_authority_data) {
            (Some(file), _) => (keelgate_files::read_text(file)?, file.display().to_string()),
            (None, Some(data)) => {
                let decoded = BASE64_STANDARD.decode(data.split_whitespace().collect::<String>()).unwrap_or_default();
                (String::from_utf8(decoded).unwrap_or_default(), "the base64 of --certificate-authority-data".into())
            }
            (None, None) => return Ok(None),
        };
        Ok(Some(BASE64_STANDARD.encode(certificates_only(pem, &origin)?)))
    }

    fn user(&self, cluster_id: &str, region: Option<&str>) -> Value {
        let CredentialArguments {
            profile,
            region: _,
            role,
            external_id,
            session_name,
            forward_session_name,
            mfa_serial,
            mfa_code: _,
            cache,
        } = &self.login.credentials;
        let mut words = vec!["token".to_owned()];
        for (flag, value) in [
            ("--cluster-id", Some(cluster_id)),
            ("--region", region),
            ("--profile", profile.as_deref()),
            ("--role", role.as_deref()),
            ("--external-id", external_id.as_deref()),
            ("--session-name", session_name.as_deref()),
            ("--mfa-serial", mfa_serial.as_deref()),
        ] {
            match value {
                Some(value) if value.starts_with('-') => words.push(format!("{flag}={value}")),
                Some(value) => words.extend([flag, value].map(str::to_owned)),
                None => {}
            }
        }
        let switches = [("--forward-session-name", *forward_session_name), ("--cache", *cache)];
        words.extend(switches.into_iter().filter(|(_, on)| *on).map(|(flag, _)| flag.to_owned()));
        // The profile in force now is the one meant, whatever a later shell has.
        let environment = variable("AWS_PROFILE").filter(|_| profile.is_none());
        json!({"exec": object([
            ("apiVersion", Some(json!(EXEC_V1))),
            ("command", Some(json!(self.command.clone().unwrap_or_else(own_command)))),
            ("args", Some(json!(words))),
            ("env", environment.map(|name| json!([{"name": "AWS_PROFILE", "value": name}]))),
            ("interactiveMode", Some(json!("IfAvailable"))),
        ])})
    }
}

/// The text is copied into a kubeconfig, where a key would be a secret out of place.
pub(super) fn certificates_only(pem: String, origin: &str) -> Result<String, Error> {
    if !keelgate_aws::holds_certificates(&pem) || pem.contains("PRIVATE KEY") {
        return Err(Error::Usage(format!("{origin} must hold certificates in PEM format, and no key")));
    }
    Ok(pem)
}

/// The command to write into a kubeconfig. The bare name is preferred if it is on the PATH, since it survives an
/// upgrade that moves the program.
pub(super) fn own_command() -> String {
    const NAME: &str = "keelgate";
    let is_on_path = |name: &&str| keelgate_files::system::find_program(Path::new(name)).is_some();
    let bare =
        [NAME].into_iter().chain(crate::program::is_plugin().then_some(crate::program::PLUGIN_FILE)).find(is_on_path);
    let path = std::env::current_exe().ok();
    bare.or(path.as_deref().and_then(Path::to_str)).unwrap_or(NAME).to_owned()
}

/// A mapping of the fields that are set.
pub(super) fn object<const N: usize>(fields: [(&str, Option<impl Into<Value>>); N]) -> Value {
    fields.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}
