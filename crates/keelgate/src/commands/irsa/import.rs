//! `keelgate irsa import`

use std::io::Write;
use std::path::PathBuf;

use keelgate_aws::Iam;
use keelgate_document::printable;
use keelgate_irsa::{Clients, resolve_cluster};
use keelgate_tenants::import::{ClusterConfig, Import, is_set_name};
use keelgate_tenants::{AccountName, Cluster, ClusterSource};

use super::source::{AwsArguments, eks_client, eks_cluster, read_text};
use crate::error::Error;
use crate::inputs::name_of;
use crate::live::ClusterArguments;
use crate::output::{self, Exit};

/// Print a TenantSet that adopts the roles which a cluster's service accounts already have
#[derive(clap::Args)]
#[command(after_help = "It only reads. A plan for what it prints changes nothing but ownership.\n\n\
    Example:\n  keelgate irsa import --cluster prod > tenants.yaml\n  \
    keelgate irsa import -f cluster.yaml > tenants.yaml\n\n\
    Exit codes: 0 all is imported, 1 something is left out, 2 error.")]
pub(super) struct Arguments {
    /// The EKS cluster, whose Pod Identity associations are imported too [default: the one that the context names]
    #[arg(long = "cluster", value_name = "NAME", conflicts_with_all = ["file", "issuer"])]
    eks_name: Option<String>,

    /// An eksctl ClusterConfig, or - for stdin. It names the cluster, and the service accounts to import
    #[arg(short = 'f', long = "filename", value_name = "PATH", conflicts_with = "issuer")]
    file: Option<PathBuf>,

    /// Translate that file as written, without asking AWS or the cluster. No role is then adopted
    #[arg(long, requires = "file")]
    offline: bool,

    /// The issuer of the cluster's tokens, in place of asking EKS [default: the one that the API server reports]
    #[arg(long, value_name = "URL", value_parser = super::doctor::issuer)]
    issuer: Option<String>,

    /// Import only this namespace's service accounts. May be repeated
    #[arg(short, long = "namespace", value_name = "NAMESPACE")]
    namespaces: Vec<String>,

    /// The name of the TenantSet
    #[arg(long, value_name = "NAME", default_value = "imported", value_parser = set_name)]
    set: String,

    #[command(flatten)]
    aws: AwsArguments,

    #[command(flatten)]
    cluster: ClusterArguments,
}

fn set_name(text: &str) -> Result<String, &'static str> {
    is_set_name(text).then(|| text.to_owned()).ok_or("use at most 63 lower-case letters, digits, `-` and `.`")
}

pub(super) async fn run(arguments: &Arguments) -> Result<Exit, Error> {
    let config = match &arguments.file {
        Some(file) => Some(ClusterConfig::read(&name_of(file), &read_text(file)?)?),
        None => None,
    };
    let is_chosen = |account: &AccountName| {
        (arguments.namespaces.is_empty() || arguments.namespaces.contains(&account.namespace))
            && config.as_ref().is_none_or(|config| config.lists(account))
    };
    let import = match &config {
        Some(config) if arguments.offline => config.translate(&arguments.set, is_chosen),
        Some(config) => read_live(arguments, Some(config), &is_chosen).await.inspect_err(|_| {
            output::note("--offline translates the file as written, and needs neither AWS nor the cluster");
        })?,
        None => read_live(arguments, None, &is_chosen).await?,
    };
    std::io::stdout().write_all(import.text().as_bytes())?;
    import.left_out.iter().for_each(|line| output::warning(format_args!("left out: {}", printable(line))));
    import.notes.iter().for_each(|line| output::note(printable(line)));
    let count = output::counted(import.count() as u64, "service account");
    output::note(format_args!("imported {count}, and left out {}", import.left_out.len()));
    Ok(if import.left_out.is_empty() { Exit::Clean } else { Exit::Negative })
}

async fn read_live(
    arguments: &Arguments,
    config: Option<&ClusterConfig>,
    is_chosen: &dyn Fn(&AccountName) -> bool,
) -> Result<Import, Error> {
    let source = match config {
        Some(config) => Some(ClusterSource::Eks { name: config.name.clone(), region: config.region.clone() }),
        None if arguments.issuer.is_some() => None,
        None => eks_cluster(arguments.eks_name.as_ref(), &arguments.cluster)?,
    };
    let session = arguments.aws.session(source.as_ref()).await?;
    let cluster = keelgate_cluster::Cluster::connect(&arguments.cluster.choice()).await?;
    let served = keelgate_irsa::facts::issuer(&cluster).await?;
    let identity = match &source {
        Some(source) => resolve_cluster(source, &session).await.map_err(Error::command)?,
        None => {
            let url = arguments.issuer.clone().map_or_else(|| served.clone(), Ok);
            let url = url.map_err(|reason| Error::Usage(format!("{reason}: pass --cluster or --issuer")))?;
            let caller = session.caller_arn().await.map_err(Error::command)?;
            let unusable = || Error::Usage(format!("IAM cannot trust the issuer {url:?}: pass --cluster or --issuer"));
            Cluster::of_issuer(&url, &caller).ok_or_else(unusable)?
        }
    };
    super::converge::warn_of_other_cluster(&identity, served.as_deref().ok());
    let (iam, eks) = (Iam::new(&session).await.map_err(Error::command)?, eks_client(&session, &identity));
    let clients = Clients { iam: &iam, eks: eks.as_ref(), cluster: &cluster };
    let existing = keelgate_irsa::existing(identity, clients, is_chosen).await.map_err(Error::command)?;
    Ok(existing.import(&arguments.set, is_chosen, config))
}
