//! Finds the roles that can be assumed through an identity provider other than the cluster, such as GitHub Actions or a
//! SAML provider.
//!
//! The holder of such a token is called an outsider here. There is one for each set of claims that a trust policy asks
//! for, and it stands for an ordinary token with those claims. Its name is the provider's ARN followed by the claims,
//! as in `… with sub=repo:acme/*`.

use std::collections::BTreeMap;

use keelgate_iam::account_of;
use keelgate_iam::policy::{Asker, Condition, Context, Resource, Statement, is_protected_role};
use keelgate_sets::Pattern;
use keelgate_tenants::WEB_IDENTITY;

use super::evaluator::{SessionEvaluator, proof};
use super::session::Session;
use super::trust::{ASSUME_ROLE, named};
use super::{AwsIndex, AwsStep, PrincipalId, linked, most_certain};
use crate::estate::cloud::Principal;
use crate::graph::node::NewEdge;
use crate::graph::{Graph, StepKind};
use crate::space::Proof;

pub(super) const UPDATE_SAML: &str = "iam:UpdateSAMLProvider";
const WITH: &str = " with ";
const AND: &str = " and ";
/// The value of a claim that no trust policy tests.
const SOME_VALUE: &str = "someone";
/// Past this many combinations of claims in one statement, every value still appears in some outsider's name, but not
/// every combination does.
const MAX_COMBINATIONS: usize = 64;

/// Whether a name is that of an identity provider, perhaps with claims.
pub(in crate::graph) fn is_outsider(name: &str) -> bool {
    let provider = provider_of(name);
    provider.contains(":oidc-provider/")
        || is_saml(provider)
        || (!provider.starts_with("arn:") && provider.contains('.'))
}

pub(in crate::graph) fn is_saml(name: &str) -> bool {
    provider_of(name).contains(":saml-provider/")
}

pub(crate) fn provider_of(name: &str) -> &str {
    name.split(WITH).next().unwrap_or(name)
}

/// What a provider's condition keys start with.
pub(super) fn issuer(provider: &str) -> &str {
    if is_saml(provider) {
        "saml"
    } else {
        provider.split_once(":oidc-provider/").map_or(provider, |(_, issuer)| issuer)
    }
}

/// The claims that a statement requires to have certain values, by their names without the issuer's prefix.
pub(crate) fn claims<'s>(statement: &'s Statement, provider: &'s str) -> impl Iterator<Item = (String, &'s Condition)> {
    let start = format!("{}:", issuer(provider).to_lowercase());
    let is_wanted = |it: &&Condition| it.operator.contains("String") && !it.is_negated();
    statement
        .conditions
        .iter()
        .filter(is_wanted)
        .filter_map(move |it| Some((it.key.to_lowercase().strip_prefix(&start)?.to_owned(), it)))
}

/// The audience does not tell callers apart, because whoever asks for a token chooses it.
fn is_audience(claim: &str) -> bool {
    matches!(claim, "aud" | "oaud")
}

/// The names of the outsiders that one statement admits.
fn names(statement: &Statement, provider: &str) -> Vec<String> {
    let mut all: Vec<Vec<String>> = vec![Vec::new()];
    let mut wanted: Vec<_> = claims(statement, provider).filter(|(claim, _)| !is_audience(claim)).collect();
    wanted.sort();
    for (claim, condition) in wanted {
        let is_few = all.len() * condition.values.len() <= MAX_COMBINATIONS;
        let pairs = all
            .iter()
            .enumerate()
            .flat_map(|(a, start)| condition.values.iter().enumerate().map(move |(b, value)| (a.min(b), start, value)));
        let kept = pairs.filter(|(rank, ..)| is_few || *rank == 0);
        all =
            kept.map(|(_, start, value)| start.iter().cloned().chain([format!("{claim}={value}")]).collect()).collect();
    }
    all.into_iter()
        .map(|claims| format!("{provider}{WITH}{}", if claims.is_empty() { "sub=*".into() } else { claims.join(AND) }))
        .collect()
}

impl AwsIndex<'_> {
    /// The providers besides the cluster's that a role trusts.
    pub(crate) fn other_providers<'p>(&self, role: &'p Principal) -> Vec<(&'p Statement, &'p str)> {
        let ours = self.providers(role);
        let is_ours = |statement: &Statement, provider: &str| {
            ours.iter().any(|(own, name, ..)| std::ptr::eq(*own, statement) && *name == provider)
        };
        named(role, "Federated")
            .filter(|(statement, provider)| is_outsider(provider) && !is_ours(statement, provider))
            .collect()
    }

    pub(super) fn outsiders_of(&self, role: &Principal) -> Vec<String> {
        self.other_providers(role).into_iter().flat_map(|(statement, provider)| names(statement, provider)).collect()
    }
}

impl Graph<'_> {
    /// The edges to the roles that an outsider can assume. With `is_any_holder`, the name stands for every token that
    /// matches it, including one that also has the claims that another role asks for.
    pub(super) fn roles_for_outsider(&self, name: &str, is_any_holder: bool) -> Vec<NewEdge> {
        let links = self.links_of_outsider(name, is_any_holder).into_iter();
        links.map(|(id, link)| linked(id, Session::default(), link)).collect()
    }

    /// The edges by which a session takes over a SAML provider. Whoever may replace the provider's certificate can sign
    /// assertions for any role that trusts it. With `has_all_roles`, only the roles that AWS protects from changes are
    /// left to gain.
    pub(super) fn by_changing_providers(&self, evaluator: &SessionEvaluator<'_>, has_all_roles: bool) -> Vec<NewEdge> {
        let (aws, mut onward) = (&self.aws, Vec::new());
        let is_own = |it: &&str| is_saml(it) && account_of(it) == evaluator.account();
        for provider in aws.trusted_providers().into_iter().filter(is_own) {
            let is_open = self.is_open(StepKind::ChangeTrust);
            let Some(changed) = is_open.then(|| evaluator.may(UPDATE_SAML, provider, &[])).flatten() else { continue };
            for (id, link) in self.links_of_outsider(provider, false) {
                let is_protected = aws.principals.get(id).is_some_and(|it| is_protected_role(&it.arn));
                let doubt = is_protected.then(|| "AWS must let it change the provider of its own roles".to_owned());
                let link = AwsStep {
                    kind: StepKind::ChangeTrust,
                    action: format!("{UPDATE_SAML} on {provider}, and {}", link.action),
                    proof: changed.clone().and(link.proof).doubting(doubt),
                };
                onward.extend((is_protected || !has_all_roles).then(|| linked(id, Session::default(), link)));
            }
        }
        onward
    }

    /// If the question is about a whole account whose IAM was not read: the edges to those of its users and roles that
    /// some policy names.
    pub(super) fn members_of(&self, id: PrincipalId) -> Vec<NewEdge> {
        let aws = &self.aws;
        let root = aws.principals.get(id).filter(|it| it.arn.ends_with(":root") && aws.asked_sources.contains(&id));
        let Some(account) = root.map(|it| account_of(&it.arn)) else { return Vec::new() };
        let is_member = |it: &str| it.contains('/') && !is_outsider(it) && account_of(it) == account;
        let link = AwsStep {
            kind: StepKind::AssumeRole,
            action: ASSUME_ROLE.into(),
            proof: Proof::default().doubting(["the account decides who gets its users and roles".to_owned()]),
        };
        (aws.ids().filter(|id| aws.principals.get(*id).is_some_and(|it| is_member(&it.arn))))
            .map(|id| linked(id, Session::default(), link.clone()))
            .collect()
    }

    /// The roles that an outsider can assume, each with its step. A provider's name without claims stands for all of
    /// its outsiders together.
    fn links_of_outsider(&self, name: &str, is_any_holder: bool) -> Vec<(PrincipalId, AwsStep)> {
        let (aws, provider) = (&self.aws, provider_of(name));
        let (kind, action) = if is_saml(provider) {
            (StepKind::Saml, "sts:AssumeRoleWithSAML")
        } else {
            (StepKind::WebIdentity, WEB_IDENTITY)
        };
        let link = |id: PrincipalId| {
            let role = aws.principals.get(id)?;
            let resource = Resource::of_role(&role.arn, role.trust.as_ref(), &role.tags);
            let statements = named(role, "Federated").filter(|(_, own)| *own == provider || *own == "*");
            let tokens = statements.flat_map(|(statement, _)| {
                let others = if name == provider || is_any_holder { names(statement, provider) } else { Vec::new() };
                let holders =
                    others.into_iter().map(|other| [pairs(name), pairs(&other)].concat()).chain([pairs(name)]);
                holders.filter_map(merged).map(move |holder| (token(provider, &holder, statement), holder))
            });
            let own = pairs(name);
            let trusted = |(token, holder): (Context, Claims)| {
                let is_untold = |claim: &&String| name != provider && own.iter().all(|(it, _)| it != *claim);
                let unexplained = holder.iter().filter(|(claim, it)| is_untold(claim) && !it.is_any());
                let doubts: Vec<String> =
                    unexplained.map(|(claim, it)| format!("its token must also have {claim}={it}")).collect();
                Some(
                    proof(aws.surroundings.trusts(&resource, Asker::Federated(provider), action, &token), role)?
                        .doubting(doubts),
                )
            };
            Some((id, AwsStep { kind, action: action.into(), proof: most_certain(tokens.filter_map(trusted))? }))
        };
        let subject = merged(pairs(name)).and_then(|it| Some(it.get("sub")?.filled(SOME_VALUE)));
        let roles = aws.trusting_provider(
            provider,
            if name == provider || is_any_holder { None } else { Some(subject.as_deref().unwrap_or(SOME_VALUE)) },
        );
        roles.into_iter().filter(|_| self.is_open(kind) && self.sets.spend(1)).filter_map(link).collect()
    }
}

fn example(pattern: &str) -> String {
    Pattern::wildcard(pattern).filled(SOME_VALUE)
}

/// What each claim of a token must fit.
type Claims = BTreeMap<String, Pattern>;

/// The claims in an outsider's name.
fn pairs(name: &str) -> Vec<(String, Pattern)> {
    let listed = name.split_once(WITH).into_iter().flat_map(|(_, all)| all.split(AND));
    listed
        .filter_map(|it| it.split_once('='))
        .map(|(claim, it)| (claim.to_lowercase(), Pattern::wildcard(it)))
        .collect()
}

/// A claim that is listed twice must fit both patterns. None if no value does.
fn merged(pairs: Vec<(String, Pattern)>) -> Option<Claims> {
    let mut all = Claims::new();
    for (claim, pattern) in pairs {
        let both = match all.get(&claim).and_then(|it| it.intersection(&pattern)) {
            Some(both) => both.into_iter().next()?,
            None => pattern,
        };
        all.insert(claim, both);
    }
    Some(all)
}

/// An outsider's token, for the audience that `statement` asks for.
fn token(provider: &str, own: &Claims, statement: &Statement) -> Context {
    let with = |context: Context, claim: &str, value: String| {
        context.replacing(&format!("{}:{claim}", issuer(provider)), value)
    };
    let asked = claims(statement, provider).map(|(claim, condition)| {
        let chosen = condition.values.first().filter(|_| is_audience(&claim));
        (claim, chosen.map_or_else(|| SOME_VALUE.to_owned(), |it| example(it)))
    });
    let start = with(
        Context::default().with("aws:SecureTransport", "true").with("aws:PrincipalIsAWSService", "false"),
        "sub",
        SOME_VALUE.into(),
    );
    let context = asked.fold(start, |context, (claim, value)| with(context, &claim, value));
    own.iter().fold(context, |context, (claim, pattern)| with(context, claim, pattern.filled(SOME_VALUE)))
}
