//! What a kubeconfig calls the chosen cluster.

use kube::config::Kubeconfig;

use crate::cluster::ClusterChoice;

impl ClusterChoice {
    /// The name of the context's cluster, and then the context's own. None without a usable kubeconfig, which
    /// connecting will report.
    pub fn names(&self) -> Option<[String; 2]> {
        let file = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from).ok()?;
        let name = self.context.clone().or(file.current_context)?;
        let context = file.contexts.into_iter().find(|context| context.name == name)?.context?;
        Some([context.cluster, name])
    }
}
