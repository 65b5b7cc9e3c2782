//! Where a chain's guards run, and so whom they bind.

use keelgate_access::chain::Conclusion;
use keelgate_access::policy::{Effect, Rule};
use keelgate_access::{Identity, reserved_names};
use keelgate_sets::Answer;

use super::Estate;
use super::cloud::is_version_of_eks;

/// Where the guards run, as far as is known. With neither, kube-apiserver is taken to ask them.
#[derive(Debug, Clone, Copy, Default)]
pub struct Deployment {
    /// kube-apiserver asks them.
    pub webhook: bool,
    /// A gateway runs them.
    pub gateway: bool,
    /// The gateway is known to take no IAM logins, so those go to the API server.
    pub lacks_iam: bool,
    /// Nothing shows that there is a gateway, but the guards can run nowhere else. It gets no credit for what it would
    /// refuse by itself, such as impersonation.
    pub is_assumed: bool,
}

impl Deployment {
    /// Whether a request that goes straight to the API server meets no guard.
    pub fn is_gateway_alone(self) -> bool {
        self.gateway && !self.webhook
    }

    /// Whether this caller is taken to log in through the gateway. Service accounts, nodes, the control plane and the
    /// provider's own identities have reserved names, and talk to the API server.
    pub fn gates(self, identity: &Identity) -> bool {
        self.is_gateway_alone() && reserved_names(&identity.user, &identity.groups).next().is_none()
    }
}

/// Which authorizers a caller's requests pass through.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Way {
    /// kube-apiserver runs the whole chain itself.
    WholeChain,
    /// A gateway runs the guards, and the cluster the rest.
    Gateway,
    /// There is a gateway, and this caller does not go through it.
    AroundGateway,
}

impl Estate {
    /// What the Configs among the inputs say. Without one, a managed cluster's Policies can only run in a gateway,
    /// since its API server takes no webhook.
    pub(super) fn deployment_shown(&self) -> Deployment {
        let of_configs = self.objects.deployment;
        let is_managed = self.cloud.is_eks() || self.cloud_with_authorizer().is_some();
        let is_assumed = is_managed && !of_configs.webhook && !of_configs.gateway && !self.model.policies.is_empty();
        Deployment { gateway: of_configs.gateway || is_assumed, is_assumed, ..of_configs }
    }

    /// The same estate with kube-apiserver asking the guards, if it may be so and more could then be allowed.
    ///
    /// Files that speak of EKS do not show that all clusters of a repository run there. Only a cluster that was read
    /// settles its own kind.
    pub(super) fn as_self_run(&self) -> Option<Self> {
        let is_on_eks = |it: &super::SnapshotHeader| it.server_version.as_deref().is_some_and(is_version_of_eks);
        let is_settled = self.cloud_with_authorizer().is_some() || self.snapshots().iter().any(is_on_eks);
        // A gateway takes no Allow, not even a remote webhook's, and a seal closes more in it.
        let (chain, differs) = (&self.model.chain, |rule: &Rule| rule.effect == Effect::Allow || rule.seal.is_some());
        let may_allow_more = chain.rules().any(differs) || chain.authorizers().iter().any(|it| it.remote().is_some());
        (self.default_deployment.is_assumed && !is_settled && may_allow_more)
            .then(|| Self { default_deployment: Deployment::default(), ..self.clone() })
    }

    /// A no, if a gateway's Config is among the inputs, and does not list a reserved name that this caller has.
    pub fn refusal_by_gateway(&self, identity: &Identity) -> Option<Conclusion<'static>> {
        let name = self.objects.entrances.unlisted_name(identity);
        let name = name.filter(|_| self.objects.deployment.gateway && !is_workload(identity))?;
        let reason = format!("the gateway refuses the reserved name {name}, which allowSystemIdentities does not list");
        Some(Conclusion::settled(Answer::No, reason))
    }

    /// How one caller's requests come. Where a gateway is `asked` for in so many words, even a caller with a reserved
    /// name is taken to use it, unless it is a service account or a node.
    pub fn way_of(&self, identity: &Identity, asked: Option<Deployment>) -> Way {
        let deployment = self.deployment(asked);
        match deployment.is_gateway_alone() {
            false => Way::WholeChain,
            true if deployment.gates(identity) || (asked.is_some() && !is_workload(identity)) => Way::Gateway,
            true => Way::AroundGateway,
        }
    }
}

/// Service accounts and nodes always talk to the API server itself.
pub(crate) fn is_workload(identity: &Identity) -> bool {
    identity.service_account().is_some() || identity.is_node()
}
