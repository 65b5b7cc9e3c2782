//! Finds the new users and roles that a session can create and then act as.

use keelgate_iam::policy::space::{ACTION, TARGET};
use keelgate_sets::{Certainty, Graded, Pattern, Set};

use super::changes::{BOUNDARY_KEY, Receiver};
use super::evaluator::SessionEvaluator;
use super::permissions::is_unrestricted;
use super::session::{Changes, PRINCIPAL_ARN, Session};
use super::{AwsStep, PrincipalId, linked};
use crate::graph::node::NewEdge;
use crate::graph::{Graph, StepKind};

impl Graph<'_> {
    /// The edges by which a session creates a user or a role, as `sort` says. The name can matter, so three kinds are
    /// tried: an arbitrary one, each that an `aws:PrincipalArn` condition singles out, and each that is mapped into the
    /// cluster although no such principal exists.
    pub(super) fn creation_edges(
        &self,
        maker_id: PrincipalId,
        maker: &SessionEvaluator<'_>,
        allowed: &Graded<Set>,
        sort: &str,
    ) -> Vec<NewEdge> {
        let (sets, aws, create) = (self.sets, &self.aws, format!("iam:Create{sort}"));
        let start = format!("arn:{}:iam::{}:{}/", maker.partition(), maker.account(), sort.to_lowercase());
        let names = |action: &str| {
            sets.and(
                sets.fix(*allowed.at(Certainty::Doubtful), ACTION, &action.to_lowercase()),
                sets.matching(TARGET, &Pattern::prefix(&start)),
            )
        };
        let entering: &[&str] = if sort == "User" { &["iam:CreateAccessKey", "iam:CreateLoginProfile"] } else { &[] };
        let free = if entering.is_empty() {
            names(&create)
        } else {
            sets.and(names(&create), sets.any(entering.iter().map(|it| names(it))))
        };
        let Some(id) = aws.made(&start).filter(|_| self.is_open(StepKind::CreatePrincipal) && free != Set::EMPTY)
        else {
            return Vec::new();
        };
        let givable = sets.and(free, sets.any(["Put", "Attach"].map(|verb| names(&format!("iam:{verb}{sort}Policy")))));
        let plain = |names| sets.and(names, sets.matching(TARGET, &Pattern::wildcard(&format!("{start}*new"))));
        let name_like = |pattern: &str| {
            let fitting = sets.matching(TARGET, &Pattern::wildcard(pattern));
            let mut choices = [plain(givable), givable, plain(free), free].into_iter();
            Some(choices.find_map(|it| sets.witness(sets.and(it, fitting)))?.text(TARGET).to_owned())
        };
        let is_free = |arn: &String| !aws.find(arn).is_some_and(|it| aws.is_read(it));
        let any = (!is_unrestricted(&maker.permissions)).then(|| name_like("*")).flatten().map(|arn| (id, arn, false));
        // A creator that was itself created along the path is skipped. Its own creator could have made these directly.
        let patterns = aws.references.arn_patterns.iter().filter(|_| !aws.is_made(maker_id) && sets.spend(1));
        let singled_out = patterns.filter_map(|it| name_like(it)).filter(is_free).map(|arn| (id, arn, true));
        // A mapping matches any principal with that name, whereas an access entry is tied to the principal that it was
        // created for.
        let mapped = aws.logins.iter().filter(|(id, login)| !aws.is_read(*id) && !login.is_by_entry);
        let mapped = mapped
            .filter_map(|(id, _)| Some((*id, aws.principals.get(*id).filter(|it| it.id.is_none())?.arn.clone(), true)))
            .filter(|(_, arn, _)| sets.fix(free, TARGET, arn) != Set::EMPTY && !arn.contains("/AWSReservedSSO_"));
        (any.into_iter().chain(singled_out).chain(mapped))
            .flat_map(|(id, arn, is_relevant)| self.creation_of(maker, (&create, entering), (id, &arn), is_relevant))
            .collect()
    }

    /// The edges to one new principal, with all the policies that its creator can give it. It is tried without a
    /// boundary, and with each boundary that the creator's policies ask for. `is_relevant` says that the name alone
    /// gives access, so the principal is worth creating even without a policy.
    fn creation_of(
        &self,
        maker: &SessionEvaluator<'_>,
        (create, entering): (&str, &[&str]),
        (id, arn): (PrincipalId, &str),
        is_relevant: bool,
    ) -> Vec<NewEdge> {
        let boundaries = [None].into_iter().chain(maker.values_of(BOUNDARY_KEY).into_iter().map(Some));
        let with = |(boundary, certainty): (Option<&str>, Certainty)| {
            let created = maker.may(create, arn, &[(BOUNDARY_KEY, boundary)])?;
            let entered =
                entering.iter().filter_map(|action| Some((format!(", {action}"), maker.may(action, arn, &[])?)));
            let (entry, entered) =
                entered.min_by_key(|(_, it)| !it.doubts.is_empty()).or(entering.is_empty().then(Default::default))?;
            let changes = Changes { boundary: Some(boundary.map(str::to_owned)), ..Changes::default() };
            let given = self
                .aws
                .is_made(id)
                .then(|| self.all_changes(maker, Receiver { id, arn, changes: &changes }, certainty));
            let (changes, action, proof) = match given.flatten() {
                Some((changes, link)) => {
                    (changes, format!("{create}{entry}, and {}", link.action), created.and(entered).and(link.proof))
                }
                None if is_relevant => (changes, format!("{create}{entry} on {arn}"), created.and(entered)),
                None => return None,
            };
            let facts = Vec::from_iter(is_relevant.then(|| (PRINCIPAL_ARN.to_owned(), arn.to_owned())));
            Some(linked(
                id,
                Session { changes, facts, ..Session::default() },
                AwsStep { kind: StepKind::CreatePrincipal, action, proof },
            ))
        };
        boundaries.flat_map(|it| [(it, Certainty::Sure), (it, Certainty::Doubtful)]).filter_map(with).collect()
    }
}
