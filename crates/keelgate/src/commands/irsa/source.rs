//! What the `irsa` commands start from: a TenantSet, AWS credentials, and the cluster that the set names.
//!
//! `--kubeconfig` and `--context` are [`ClusterArguments`].

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::builder::NonEmptyStringValueParser;
use keelgate_aws::{PodIdentities, Session};
use keelgate_irsa::{SetFinder, resolve_cluster};
use keelgate_snapshot::AwsSource;
use keelgate_tenants::{Cluster, ClusterSource, TenantSet};

use crate::commands::token::CredentialArguments;
use crate::error::Error;
use crate::inputs::{STDIN_NAME, is_stdin, name_of};
use crate::live::ClusterArguments;
use crate::output;

/// Which TenantSet.
#[derive(clap::Args)]
pub(super) struct SetArguments {
    /// The file with the TenantSet, a folder, or - for stdin. Other documents are skipped
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    file: PathBuf,

    /// The TenantSet's name, if there are several
    #[arg(long, value_name = "NAME")]
    set: Option<String>,
}

impl SetArguments {
    /// Reads it, and prints its warnings.
    pub(super) fn read(&self) -> Result<TenantSet, Error> {
        read_set(&self.file, self.set.as_deref())
    }
}

/// The text of a file, or of stdin.
pub(super) fn read_text(path: &Path) -> Result<String, Error> {
    Ok(match is_stdin(path) {
        true => keelgate_files::read_stream(STDIN_NAME, std::io::stdin())?,
        false => keelgate_files::read_text(path)?,
    })
}

/// None if the cluster's name in EKS is not known.
pub(super) fn eks_client(session: &Arc<Session>, cluster: &Cluster) -> Option<PodIdentities> {
    cluster.in_eks().map(|(region, name)| PodIdentities::new(session, region, name))
}

/// The EKS cluster of this name or, without one, the one whose ARN names the kubeconfig's context.
pub(super) fn eks_cluster(
    name: Option<&String>,
    kubeconfig: &ClusterArguments,
) -> Result<Option<ClusterSource>, Error> {
    let source = AwsSource::new(&kubeconfig.choice(), name.cloned()).map_err(Error::command)?;
    let region = source.region().map(str::to_owned);
    Ok(source.cluster_name().map(|name| ClusterSource::Eks { name: name.to_owned(), region }))
}

/// The one TenantSet at `path`, or the one of this name.
pub(super) fn read_set(path: &Path, wanted: Option<&str>) -> Result<TenantSet, Error> {
    let mut finder = SetFinder::new(wanted);
    for file in keelgate_files::list(path)? {
        output::warnings(&finder.add(&name_of(&file), &read_text(&file)?));
    }
    Ok(finder.finish(name_of(path))?)
}

/// Which AWS credentials.
#[derive(clap::Args)]
pub(super) struct AwsArguments {
    /// Use this AWS profile, even if there are keys in the environment
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    profile: Option<String>,

    /// The EKS cluster's region [default: the TenantSet's, AWS_REGION, or the profile's]
    #[arg(long)]
    region: Option<String>,
}

impl AwsArguments {
    /// A session in the region of `source`, if that names one.
    pub(super) async fn session(&self, source: Option<&ClusterSource>) -> Result<Arc<Session>, Error> {
        let written = match source {
            Some(ClusterSource::Eks { region, .. }) => region.as_ref(),
            _ => None,
        };
        if let Some((flag, written)) = self.region.as_ref().zip(written).filter(|(flag, written)| flag != written) {
            let message = format!("--region is {flag:?}, but the cluster is in {written:?}: drop the flag");
            return Err(Error::Usage(message));
        }
        let (profile, region) = (self.profile.clone(), written.or(self.region.as_ref()).cloned());
        let options = CredentialArguments { profile, region, ..CredentialArguments::default() }.options();
        Ok(Arc::new(Session::open(options).await.map_err(Error::command)?))
    }

    /// The cluster, for a command that needs nothing else of AWS. One that is spelled out takes no credentials.
    pub(super) async fn cluster(&self, source: &ClusterSource) -> Result<Cluster, Error> {
        match source {
            ClusterSource::Given(cluster) => Ok(cluster.clone()),
            ClusterSource::Eks { .. } => {
                resolve_cluster(source, &*self.session(Some(source)).await?).await.map_err(Error::command)
            }
        }
    }
}
