//! `--via`: where the Policies run.

use keelgate_analysis::Deployment;
use keelgate_analysis::estate::gather::Estates;

use crate::output;

/// How requests reach the cluster.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Via {
    /// kube-apiserver runs the whole chain itself
    #[value(alias = "webhook")]
    Apiserver,
    /// A gateway runs the guards for those who log in through it, and the cluster the rest
    Gateway,
}

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct ViaArgument {
    /// How requests reach the cluster [default: as a Config or a gateway's log says; else gateway on a managed cluster, and apiserver on any other]
    #[arg(long, value_enum, value_name = "WAY")]
    pub(crate) via: Option<Via>,
}

impl ViaArgument {
    /// Without the flag, adds the readings that the inputs leave open.
    pub(crate) fn complete(self, mut estates: Estates) -> Estates {
        if self.via.is_none() {
            estates.add_self_run();
        }
        estates
    }

    /// Says so if the Policies are taken to run in a gateway, though neither the flag nor a Config asks for that.
    pub(crate) fn note_assumption(self, estates: &Estates) {
        if estates.all().any(|it| it.estate.deployment(self.deployment()).is_assumed) {
            output::note(
                "the inputs show a managed cluster, where Policies run in a gateway that service accounts and EKS's \
                 own logins go around. --via or a Config says where they run",
            );
        }
    }

    /// None leaves it to the inputs.
    pub(crate) fn deployment(self) -> Option<Deployment> {
        self.via.map(|via| Deployment {
            webhook: via == Via::Apiserver,
            gateway: via == Via::Gateway,
            ..Deployment::default()
        })
    }
}
