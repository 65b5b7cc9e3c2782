//! `keelgate token`

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use clap::builder::NonEmptyStringValueParser;
use keelgate_aws::{Options, Person, Role, Session, SessionName, Token, variable};
use keelgate_document::with_causes;
use serde::Serialize;
use serde_json::{Value, json};

use crate::error::Error;
use crate::output::{self, Exit};

pub(super) const EXEC_V1: &str = "client.authentication.k8s.io/v1";
const EXEC_V1BETA1: &str = "client.authentication.k8s.io/v1beta1";
const EXEC_V1ALPHA1: &str = "client.authentication.k8s.io/v1alpha1";

/// Print a token that logs in with AWS credentials, single sign-on or as a pipeline
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  keelgate token -i prod -r arn:aws:iam::111122223333:role/admin --cache\n  \
    keelgate token --audience keelgate-prod")]
pub(crate) struct Arguments {
    /// The EKS cluster's name, or the cluster ID that its authenticator is set up with
    #[arg(short = 'i', long, visible_alias = "cluster-name", value_name = "CLUSTER")]
    #[arg(required_unless_present_any = ["server", "pipeline", "audience"])]
    cluster_id: Option<String>,

    #[command(flatten)]
    credentials: CredentialArguments,

    #[command(flatten)]
    oidc: super::sso::token::Arguments,

    /// Print the token alone
    #[arg(long, conflicts_with = "output")]
    token_only: bool,

    /// What to print
    #[arg(short, long, value_enum, default_value_t = Shape::Json, value_name = "FORMAT")]
    output: Shape,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Shape {
    /// An ExecCredential, for kubectl and other Kubernetes clients
    Json,
    /// A flat object with token and expiration, for Terraform's external data source
    Terraform,
}

/// Which credentials, cluster and role.
#[derive(clap::Args)]
pub(crate) struct LoginArguments {
    /// The EKS cluster's name, or the cluster ID that its authenticator is set up with
    #[arg(short = 'i', long, visible_alias = "cluster-name", value_name = "CLUSTER")]
    pub(crate) cluster_id: String,

    #[command(flatten)]
    pub(crate) credentials: CredentialArguments,
}

impl LoginArguments {
    /// Starts a runtime of its own, so it is not for async code.
    pub(crate) fn token(&self) -> Result<Token, Error> {
        with_session(self.credentials.options(), async |session| session.token(&self.cluster_id).await)
    }
}

/// Which credentials and role.
#[derive(clap::Args, Default)]
pub(crate) struct CredentialArguments {
    /// Use this AWS profile, even if there are keys in the environment
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) profile: Option<String>,

    /// The AWS region [default: AWS_REGION, the profile's, or us-east-1]
    #[arg(long)]
    pub(crate) region: Option<String>,

    /// Assume this role first
    #[arg(short, long, visible_alias = "role-arn", value_name = "ARN")]
    pub(crate) role: Option<String>,

    /// The external ID that the role asks for
    #[arg(short, long, value_name = "ID", requires = "role")]
    pub(crate) external_id: Option<String>,

    /// What to call the role's session [default: keelgate]
    #[arg(short, long, value_name = "NAME", requires = "role")]
    pub(crate) session_name: Option<String>,

    /// Call the role's session what the current session is called
    #[arg(long, requires = "role", conflicts_with = "session_name")]
    pub(crate) forward_session_name: bool,

    /// The MFA device that the role asks for
    #[arg(long, value_name = "ARN", requires = "role")]
    pub(crate) mfa_serial: Option<String>,

    /// The code for --mfa-serial or a profile's mfa_serial [default: ask for it]
    #[arg(long, value_name = "CODE")]
    pub(crate) mfa_code: Option<String>,

    /// Keep temporary credentials in ~/.cache/keelgate/credentials until they end
    #[arg(long)]
    pub(crate) cache: bool,
}

impl CredentialArguments {
    pub(super) fn options(&self) -> Options {
        let role = self.role.as_deref().map(|arn| Role {
            external_id: self.external_id.clone(),
            session_name: match &self.session_name {
                Some(name) => SessionName::Given(name.clone()),
                None if self.forward_session_name => SessionName::Forwarded,
                None => SessionName::Default,
            },
            mfa_serial: self.mfa_serial.clone(),
            ..Role::new(arn)
        });
        Options {
            profile: self.profile.clone(),
            region: self.region.clone(),
            role,
            cache: self.cache.then(cache_folder).flatten(),
            person: Some(Box::new(Terminal { code: self.mfa_code.clone() })),
        }
    }
}

fn cache_folder() -> Option<PathBuf> {
    let base = keelgate_files::system::cache_home();
    if base.is_none() {
        output::warning("nothing is cached, because neither XDG_CACHE_HOME nor HOME is set");
    }
    Some(base?.join("keelgate/credentials"))
}

struct Terminal {
    code: Option<String>,
}

impl Person for Terminal {
    fn mfa_code(&self, serial: &str) -> Option<String> {
        self.code.clone().or_else(|| {
            let _ = write!(io::stderr(), "MFA code for {}: ", keelgate_document::printable(serial));
            let line = io::stdin().lines().next();
            if line.is_none() || !io::stdin().is_terminal() {
                // No typed Enter has ended the prompt's line.
                output::note("");
            }
            line?.ok().map(|line| line.trim().to_owned())
        })
    }

    fn warn(&self, trouble: &(dyn std::error::Error + 'static)) {
        output::warning(with_causes(trouble));
    }
}

pub(super) fn with_session<T>(
    options: Options,
    work: impl AsyncFnOnce(&Session) -> Result<T, keelgate_aws::Error>,
) -> Result<T, Error> {
    crate::runtime::block_on(async { work(&Session::open(options).await?).await })?.map_err(Error::command)
}

pub(crate) fn run(arguments: &Arguments) -> Result<Exit, Error> {
    let cluster = arguments.cluster_id.as_deref().unwrap_or_default();
    let token = match arguments.oidc.token()? {
        Some(token) => token,
        None => with_session(arguments.credentials.options(), async |session| session.token(cluster).await)?,
    };
    let mut out = io::stdout().lock();
    match arguments.output {
        _ if arguments.token_only => writeln!(out, "{}", token.text)?,
        Shape::Json => output::json_line(&mut out, &ExecCredential::new(&token, json!({})))?,
        Shape::Terraform => {
            output::json_line(&mut out, &json!({"token": token.text, "expiration": expiration(token.expires)}))?
        }
    }
    Ok(Exit::Clean)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ExecCredential {
    kind: &'static str,
    api_version: &'static str,
    spec: Value,
    status: Value,
}

impl ExecCredential {
    /// In the version that the calling client asks for.
    pub(super) fn new(token: &Token, spec: Value) -> Self {
        let api_version = variable("KUBERNETES_EXEC_INFO").map_or(EXEC_V1BETA1, |text| {
            let info: Value = serde_json::from_str(&text).unwrap_or_default();
            let asked = info.get("apiVersion").and_then(Value::as_str);
            [EXEC_V1, EXEC_V1BETA1, EXEC_V1ALPHA1].into_iter().find(|known| asked == Some(known)).unwrap_or_else(|| {
                output::warning(format_args!("KUBERNETES_EXEC_INFO has no known apiVersion: using {EXEC_V1BETA1}"));
                EXEC_V1BETA1
            })
        });
        let status = json!({"expirationTimestamp": expiration(token.expires), "token": token.text});
        Self { kind: "ExecCredential", api_version, spec, status }
    }
}

/// RFC 3339, rounded down to a second.
pub(super) fn expiration(time: SystemTime) -> String {
    let seconds = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    jiff::Timestamp::from_second(seconds.try_into().unwrap_or_default()).unwrap_or_default().to_string()
}
