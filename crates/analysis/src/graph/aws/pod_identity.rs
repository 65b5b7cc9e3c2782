//! How EKS Pod Identity assumes a role for a pod: the tags that it sends, and whether the role admits it.

use keelgate_access::rbac::ObjectName;
use keelgate_iam::account_of;
use keelgate_iam::policy::{Asker, Context, Resource};
use keelgate_tenants::POD_IDENTITY_SERVICE;

use super::evaluator::proof;
use super::session::{Session, TAG, Tags};
use super::trust::{ASSUME_ROLE, TAG_SESSION, TRUST_UNREAD, named};
use super::{AwsIndex, PrincipalId};
use crate::estate::cloud::{PodIdentity, Principal};
use crate::space::{Evidence, Proof};

impl AwsIndex<'_> {
    pub(super) fn by_pod_identity(&self, target: &Principal, association: &PodIdentity) -> Option<Proof> {
        let context = self.of_association(Some(&association.account), association.has_tags);
        let mut all = Proof::of(Evidence::new("its Pod Identity association", Some(&association.location)));
        let unread = || [TRUST_UNREAD.to_owned()];
        let first = association.through.as_ref().and_then(|arn| self.find(arn));
        let role = first.and_then(|id| self.principals.get(id)).map_or(target, |first| &**first);
        all = match &role.trust {
            Some(trust) => {
                let resource = Resource::of_role(&role.arn, Some(trust), &role.tags);
                let [assumes, tags] = [ASSUME_ROLE, TAG_SESSION].map(|action| {
                    self.surroundings.trusts(&resource, Asker::Service(POD_IDENTITY_SERVICE), action, &context)
                });
                // An association can be set to send no tags, so without that right it may work all the same.
                let lacks_tags = (association.has_tags && proof(tags, role).is_none())
                    .then(|| "its trust policy does not allow sts:TagSession".to_owned());
                all.and(proof(assumes, role)?).doubting(lacks_tags)
            }
            None => all.doubting(unread()),
        };
        Some(match (first, &target.trust) {
            (Some(first), Some(_)) => {
                let session = self.session_of_pod(&association.account, association.has_tags);
                all.and(self.evaluator(first, &session)?.may_assume(ASSUME_ROLE, target)?)
            }
            (Some(_), None) => all.doubting(unread()),
            (None, _) => all,
        })
    }

    /// The roles that may trust Pod Identity.
    pub(super) fn trusting_pods(&self) -> impl Iterator<Item = PrincipalId> {
        let trusts =
            |role: &Principal| named(role, "Service").any(|(_, name)| name == POD_IDENTITY_SERVICE || name == "*");
        self.ids().filter(move |id| self.principals.get(*id).is_some_and(|it| trusts(it)))
    }

    /// Whether some association could give this role to some pod. EKS takes only roles of the cluster's account.
    pub(super) fn may_be_associated(&self, id: PrincipalId) -> bool {
        let Some(role) = self.principals.get(id).filter(|it| it.trust.is_some()) else { return false };
        let resource = Resource::of_role(&role.arn, role.trust.as_ref(), &role.tags);
        let admits = |has_tags| {
            let (asker, context) = (Asker::Service(POD_IDENTITY_SERVICE), self.of_association(None, has_tags));
            proof(self.surroundings.trusts(&resource, asker, ASSUME_ROLE, &context), role).is_some()
        };
        self.estate.cloud.cluster.as_ref().is_none_or(|it| account_of(it) == account_of(&role.arn))
            && (admits(true) || admits(false))
    }

    pub(super) fn session_of_pod(&self, pod: &ObjectName, has_tags: bool) -> Session {
        let facts = self
            .pod_tags(Some(pod))
            .filter(|_| has_tags)
            .map(|(key, value)| (format!("{TAG}{key}"), value.to_owned()))
            .collect();
        Session {
            facts,
            tags: if has_tags { Tags::OfPod } else { Tags::None },
            pod: Some(pod.clone()),
            ..Session::default()
        }
    }

    /// The condition keys with which EKS calls STS for a pod of this service account or, with `None`, of an unknown
    /// one.
    pub(super) fn of_association(&self, pod: Option<&ObjectName>, has_tags: bool) -> Context {
        let start = Context::default().with("aws:PrincipalIsAWSService", "true");
        let of_cluster = self
            .estate
            .cloud
            .cluster
            .iter()
            .flat_map(|arn| [("aws:SourceArn", arn.as_str()), ("aws:SourceAccount", account_of(arn))]);
        let context = of_cluster.fold(start, |it, (key, value)| it.with(key, value));
        match has_tags {
            true => {
                self.pod_tags(pod).fold(context, |it, (key, value)| it.with(&format!("aws:RequestTag/{key}"), value))
            }
            false => context.without("aws:RequestTag/*"),
        }
    }

    /// What Pod Identity tags a session with, as far as that is known.
    fn pod_tags<'a>(&'a self, pod: Option<&'a ObjectName>) -> impl Iterator<Item = (&'static str, &'a str)> {
        let cluster = self.estate.cloud.cluster.as_deref();
        let of_cluster =
            [("eks-cluster-arn", cluster), ("eks-cluster-name", cluster.and_then(|it| it.rsplit('/').next()))];
        let of_pod = [
            ("kubernetes-namespace", pod.map(|it| &*it.namespace)),
            ("kubernetes-service-account", pod.map(|it| &*it.name)),
        ];
        of_cluster.into_iter().chain(of_pod).filter_map(|(key, value)| Some((key, value?)))
    }
}
