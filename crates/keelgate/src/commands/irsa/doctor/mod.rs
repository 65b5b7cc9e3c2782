//! `keelgate irsa doctor`

mod report;

use std::path::PathBuf;

use keelgate_cluster::Cluster;
use keelgate_tenants::doctor::{Facts, Found, PodIdentity, Request};
use keelgate_tenants::{AccountName, ClusterSource, DesiredRole, Manager, Mechanism, TenantSet};

use super::source::{AwsArguments, eks_client, eks_cluster, read_set};
use crate::error::Error;
use crate::live::ClusterArguments;
use crate::output::{self, Exit, Format};

/// Explain why a service account's pods can or cannot use their IAM role, whoever made it
#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 every link holds, 1 one is broken, 2 error, 3 unknown.\n\n\
    Example:\n  keelgate irsa doctor shop/web\n  \
    keelgate irsa doctor shop/web --action s3:GetObject --resource s3://logs/shop/today.json")]
pub(super) struct Arguments {
    /// The service account
    #[arg(value_name = "[NAMESPACE/]ACCOUNT")]
    account: String,

    /// The account's namespace, in place of NAMESPACE/
    #[arg(short, long)]
    namespace: Option<String>,

    /// Also ask whether the role may do this, such as s3:GetObject
    #[arg(long, requires = "resource")]
    action: Option<String>,

    /// To what: an ARN, s3://BUCKET/KEY, or *
    #[arg(long, value_name = "ARN", requires = "action")]
    resource: Option<String>,

    /// A condition key of that request, such as s3:prefix=logs/. May be repeated
    #[arg(long, value_name = "KEY=VALUE", requires = "action", value_parser = condition)]
    condition: Vec<(String, String)>,

    /// A TenantSet, which gives the issuer and the role that the account should have
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    file: Option<PathBuf>,

    /// The TenantSet's name, if there are several
    #[arg(long, value_name = "NAME", requires = "file")]
    set: Option<String>,

    /// The issuer of the cluster's tokens [default: the TenantSet's, or the one that the API server reports]
    #[arg(long, value_name = "URL", value_parser = issuer)]
    issuer: Option<String>,

    /// The EKS cluster, to look for a Pod Identity association in [default: the TenantSet's, or the context's]
    #[arg(long = "cluster", value_name = "NAME")]
    eks_name: Option<String>,

    /// The output's format
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    cluster: ClusterArguments,

    #[command(flatten)]
    aws: AwsArguments,
}

/// The namespace and name of the service account. They are checked here, since both become part of a URL.
fn account(Arguments { account, namespace, .. }: &Arguments) -> Result<(&str, &str), Error> {
    let is_plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit();
    let is_name = |name: &str| name.starts_with(is_plain) && name.chars().all(|it| is_plain(it) || "-.".contains(it));
    let parts = namespace.as_deref().map(|namespace| (namespace, account.as_str())).or(account.split_once('/'));
    parts.filter(|(namespace, name)| is_name(namespace) && is_name(name)).ok_or_else(|| {
        Error::Usage("write the service account as kube-system/aws-node, or as aws-node -n kube-system".into())
    })
}

fn condition(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| key.contains(':'));
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("write it as SERVICE:KEY=VALUE")
}

pub(super) fn issuer(text: &str) -> Result<String, &'static str> {
    let is_url = text.strip_prefix("https://").is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
    is_url.then(|| text.to_owned()).ok_or("write it as the cluster's tokens have it, with https://")
}

pub(super) async fn run(arguments: &Arguments) -> Result<Exit, Error> {
    let asked = arguments.action.as_deref().zip(arguments.resource.as_deref());
    let request = asked.map(|(action, resource)| Request::new(action, resource, arguments.condition.clone()));
    let request = request.transpose().map_err(Error::command)?;
    let set = arguments.file.as_deref().map(|file| read_set(file, arguments.set.as_deref())).transpose()?;

    let (namespace, name) = account(arguments)?;
    let cluster = Cluster::connect(&arguments.cluster.choice()).await?;
    let mut workload = keelgate_irsa::facts::workload(&cluster, namespace, name).await?;
    let (identity, intended) = match &set {
        Some(set) => intended(set, arguments).await.map(|(cluster, role)| (Some(cluster), role))?,
        None => (None, None),
    };
    workload.stated_issuer = arguments.issuer.clone().or(identity.as_ref().map(keelgate_tenants::Cluster::issuer_url));
    workload.intended_role = intended.as_ref().map(|role| role.arn.clone());

    let of_set = identity.filter(|it| it.arn.is_some() && arguments.eks_name.is_none());
    let named = if of_set.is_none() { eks_cluster(arguments.eks_name.as_ref(), &arguments.cluster)? } else { None };
    let source = named.as_ref().or(set.as_ref().map(|set| &set.cluster));
    let mut facts = Facts { workload, role: Found::Missing, audiences: Found::Missing, request };
    if of_set.is_some() || named.is_some() || facts.workload.role().is_some() {
        let session = arguments.aws.session(source).await?;
        let eks = match &named {
            Some(ClusterSource::Eks { name, .. }) => Some(session.pod_identities(name).map_err(Error::command)?),
            _ => of_set.as_ref().and_then(|identity| eks_client(&session, identity)),
        };
        if let Some(eks) = &eks {
            let account = AccountName { namespace: namespace.to_owned(), name: name.to_owned() };
            let is_intended = intended.as_ref().is_some_and(|role| role.member.identity == Mechanism::PodIdentity);
            let read = keelgate_irsa::facts::pod_identity(eks, &cluster, &account, is_intended).await;
            let read = read.map_err(Error::command)?;
            let cluster_arn = read.cluster_arn.clone().or(of_set.and_then(|identity| identity.arn));
            facts.workload.pod_identity = Some(PodIdentity { cluster_arn, ..read });
        }
        if let Some(role) = facts.workload.role() {
            keelgate_irsa::facts::from_iam(&mut facts, &role, &session).await.map_err(Error::command)?;
            // The role was found, so the session is of its account.
            if let (Some(request), Found::Is(_)) = (&mut facts.request, &facts.role) {
                let resource = request.arn(&role.partition.to_string());
                let read = Box::pin(keelgate_snapshot::read_surroundings(&session, &resource, &role.account)).await;
                (request.surroundings, request.unread) = read.map_err(Error::command)?;
            }
        }
    }
    // Only IAM knows the path of a role that the set names.
    if let (Some(intended), Found::Is(found)) = (&intended, &facts.role)
        && intended.member.role_name.is_some()
        && intended.member.role_path.is_none()
        && found.arn.rsplit('/').next().is_some_and(|name| name.eq_ignore_ascii_case(&intended.name))
    {
        facts.workload.intended_role = Some(found.arn.clone());
    }
    let diagnosis = facts.diagnose();
    report::print(&facts, &diagnosis, arguments.output)?;
    Ok(diagnosis.answer().into())
}

/// The set's cluster, and its role for the account.
async fn intended(
    set: &TenantSet,
    arguments: &Arguments,
) -> Result<(keelgate_tenants::Cluster, Option<DesiredRole>), Error> {
    let (namespace, name) = account(arguments)?;
    let cluster = arguments.aws.cluster(&set.cluster).await?;
    let role = set.desired_whatever_the_quotas(&cluster, Manager::Keelgate).roles.into_iter().find(|role| {
        let account = &role.member.service_account;
        account.namespace == *namespace && account.name == *name
    });
    if role.is_none() {
        output::warning(format_args!("the TenantSet {} has no role for {namespace}/{name}", set.name));
    }
    Ok((cluster, role))
}
