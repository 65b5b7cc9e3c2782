//! One `helm upgrade --install`, as the arguments and Helm's own variables describe it.

use std::path::PathBuf;

use keelgate_access::{is_dns_label, is_dns_subdomain};
use keelgate_cluster::{Cluster, ClusterChoice, ClusterError, Overrides};
use keelgate_files::variable;

use crate::chart::{Options, Storage};
use crate::error::HelmError;
use crate::flags::Flags;
use crate::piped::Piped;

const MAX_RELEASE_NAME_LENGTH: usize = 53;

/// A release, its chart, and how Helm would be run for it. It may hold secrets, so it has no `Debug`.
pub struct Invocation {
    /// The release's name.
    pub release: String,
    /// The chart as Helm takes it.
    pub chart: String,
    /// The release's namespace.
    pub namespace: String,
    /// Helm's own flags.
    pub flags: Flags,
    /// The user's Helm.
    pub program: PathBuf,
    /// The kubeconfig and its context.
    pub choice: ClusterChoice,
    /// What Helm's flags and variables put in place of the kubeconfig's settings.
    pub overrides: Overrides,
    /// The settings that change which rights Helm needs.
    pub options: Options,
    pub(crate) piped: Piped,
}

impl Invocation {
    /// `namespace` and `own` are what the user gave before `--`, and `flags` are the words after it.
    /// Values that come from stdin or another pipe are read here, to their end.
    pub fn new(
        release: &str,
        chart: &str,
        namespace: Option<String>,
        own: ClusterChoice,
        flags: &[String],
    ) -> Result<Self, HelmError> {
        let flags = Flags::parse(flags)?;
        flags.timeout()?;
        let namespace = agreed("-n", namespace, &flags, "namespace")?.or(variable("HELM_NAMESPACE"));
        let namespace = namespace.ok_or_else(|| HelmError::Usage("name the release's namespace with -n".into()))?;
        let lower_case = "use lower-case letters, digits and `-`";
        if !is_dns_label(&namespace) {
            return Err(HelmError::Usage(format!("{namespace:?} cannot name a namespace; {lower_case}")));
        }
        if !is_dns_subdomain(release) || release.len() > MAX_RELEASE_NAME_LENGTH {
            return Err(HelmError::Usage(format!(
                "{release:?} cannot name a release; {lower_case}, at most {MAX_RELEASE_NAME_LENGTH}, and put it before the chart"
            )));
        }
        let choice = ClusterChoice {
            kubeconfig: agreed("--kubeconfig", own.kubeconfig, &flags, "kubeconfig")?,
            context: agreed("--context", own.context, &flags, "kube-context")?.or(variable("HELM_KUBECONTEXT")),
        };
        Ok(Self {
            release: release.to_owned(),
            chart: chart.to_owned(),
            namespace,
            program: variable("HELM_BIN").unwrap_or_else(|| "helm".into()).into(),
            choice,
            overrides: overrides(&flags),
            options: options(&flags)?,
            piped: Piped::read(&flags)?,
            flags,
        })
    }

    /// Connects to the cluster that Helm would, as the identity that it would have.
    pub async fn connect(&self) -> Result<Cluster, ClusterError> {
        Cluster::connect_with(&self.choice, &self.overrides).await
    }
}

/// A setting that may stand before or after `--`, but not differently in both places.
fn agreed<T>(own_flag: &str, own: Option<T>, flags: &Flags, name: &str) -> Result<Option<T>, HelmError>
where
    T: PartialEq + From<String>,
{
    match (own, flags.value(name).filter(|value| !value.is_empty()).map(|value| T::from(value.to_owned()))) {
        (Some(own), Some(helms)) if own != helms => {
            Err(HelmError::Usage(format!("{own_flag} and Helm's --{name} disagree; give only one of them")))
        }
        (own, helms) => Ok(own.or(helms)),
    }
}

/// Helm's `--kube-*` flags, each with its `HELM_KUBE*` variable as the default.
pub fn overrides(flags: &Flags) -> Overrides {
    let setting = |flag, name| flags.value(flag).map(str::to_owned).or(variable(name)).filter(|text| !text.is_empty());
    let mut groups: Vec<String> = flags.values("kube-as-group").map(str::to_owned).collect();
    if groups.is_empty() {
        let listed = variable("HELM_KUBEASGROUPS").unwrap_or_default();
        groups = listed.split(',').filter(|group| !group.is_empty()).map(str::to_owned).collect();
    }
    let is_true = |text: String| matches!(text.as_str(), "1" | "t" | "T" | "true" | "True" | "TRUE");
    Overrides {
        server: setting("kube-apiserver", "HELM_KUBEAPISERVER"),
        token: setting("kube-token", "HELM_KUBETOKEN"),
        user: setting("kube-as-user", "HELM_KUBEASUSER"),
        groups,
        ca_file: setting("kube-ca-file", "HELM_KUBECAFILE").map(PathBuf::from),
        tls_server_name: setting("kube-tls-server-name", "HELM_KUBETLS_SERVER_NAME"),
        is_insecure: (flags.switch("kube-insecure-skip-tls-verify"))
            .unwrap_or_else(|| variable("HELM_KUBEINSECURE_SKIP_TLS_VERIFY").is_some_and(is_true)),
    }
}

fn options(flags: &Flags) -> Result<Options, HelmError> {
    let storage = match variable("HELM_DRIVER").as_deref() {
        None | Some("secret" | "secrets") => Storage::Secrets,
        Some("configmap" | "configmaps") => Storage::ConfigMaps,
        Some("memory" | "sql") => Storage::Elsewhere,
        Some(other) => {
            return Err(HelmError::Usage(format!("HELM_DRIVER is {other:?}; use secret, configmap, memory or sql")));
        }
    };
    Ok(Options {
        storage,
        creates_namespace: flags.is_on("create-namespace"),
        skips_hooks: flags.is_on("no-hooks"),
        skips_validation: flags.is_on("disable-openapi-validation"),
        replaces: flags.is_on("force") || flags.is_on("force-replace"),
        cleans_up: flags.is_on("cleanup-on-fail"),
    })
}
