//! A plan as people read it, and a set's outputs as other stacks do.

use std::collections::{BTreeMap, BTreeSet};

use keelgate_document::printable;
use keelgate_tenants::{
    ADOPTED_ANNOTATION, AUDIENCE, AccountAction, AccountChange, AccountName, AssociationAction, AssociationChange,
    Desired, Hold, Leftovers, Mark, Mechanism, Move, Plan, Pod, ROLE_ANNOTATION, StoredRole, tags,
};

use crate::output::counted;

const MAX_PODS_SHOWN: usize = 10;

/// The pods that run as each account, or None where they may not be listed.
pub(super) type Pods = BTreeMap<AccountName, Option<Vec<Pod>>>;

/// The plan as a diff. Much of its text comes from IAM and the cluster, so control characters are escaped.
pub(super) fn text(desired: &Desired, plan: &Plan<'_>) -> String {
    // A trust policy names the issuer three times. Only another cluster's is worth reading.
    let (provider, key) = (format!(" {} ", desired.cluster.provider_arn()), format!(" {}:", desired.cluster.issuer));
    let shorten = |line: &str| line.replace(&provider, " <provider> ").replace(&key, " <issuer>:");
    let mut blocks: Vec<Vec<String>> = Vec::new();
    if plan.creates_provider {
        let provider = desired.cluster.provider_arn();
        blocks.push(vec![format!("+ OIDC provider {provider}"), format!("    + audience {AUDIENCE}")]);
    }
    for change in &plan.members {
        let (role, mut lines) = (change.desired, Vec::new());
        if let Some(change) = &change.role {
            let sign = if change.is_new { '+' } else { '~' };
            lines.push(format!("{sign} role {} ({} {})", role.name, role.member.kind.word(), role.member.name));
            lines.extend(change.lines.iter().map(|line| format!("    {}", shorten(line))));
        }
        lines.extend(change.association.iter().flat_map(association_lines));
        lines.extend(change.account.iter().flat_map(account_lines));
        lines.extend(change.losses.iter().map(|line| format!("    {line}")));
        blocks.push(lines);
    }
    blocks.push(plan.ending_moves().flat_map(|ending| ending_lines(ending, plan.cuts_over)).collect());
    blocks.push(if plan.removes { removal_lines(&plan.leftovers) } else { leftover_lines(&plan.leftovers) });
    let open: Vec<&Move<'_>> = plan.moves.iter().filter(|it| !plan.removes || it.hold.is_some()).collect();
    blocks.extend([Mechanism::Irsa, Mechanism::PodIdentity].map(|from| open_move_lines(&open, from)));
    blocks.retain(|block| !block.is_empty());
    let count = |sign: char| blocks.iter().flatten().filter(|line| line.starts_with(sign)).count();
    let summary = match plan.changes() {
        0 => "No changes.".to_owned(),
        _ => format!("Plan: {} to create, {} to change, {} to delete.", count('+'), count('~'), count('-')),
    };
    let lines = blocks.iter().flat_map(|block| block.iter().map(|line| printable(line)).chain(["".into()]));
    lines.chain([summary.into()]).fold(String::new(), |text, line| text + &line + "\n")
}

fn removal_lines(Leftovers { accounts, associations, roles, adopted }: &Leftovers<'_>) -> Vec<String> {
    let released = |role: &&StoredRole| {
        let kept =
            "    ! it was adopted, so it is not deleted: it keeps its trust and its permissions, and pods keep it";
        [format!("~ {}", stored_role(role)), "    - this set's tags".into(), kept.into()]
    };
    let lines = adopted.iter().flat_map(released).chain(associations.iter().flat_map(association_lines));
    let roles = roles.iter().map(|role| format!("- {}", stored_role(role)));
    lines.chain(accounts.iter().flat_map(account_lines)).chain(roles).collect()
}

fn leftover_lines(leftovers: &Leftovers<'_>) -> Vec<String> {
    let associations = leftovers.associations.iter().map(|change| format!("    the association of {}", change.account));
    let accounts = leftovers.accounts.iter().map(|change| match change.action {
        AccountAction::Delete => format!("    service account {}", change.name),
        _ => format!("    the annotation of the service account {}", change.name),
    });
    let roles = leftovers.roles.iter().map(|role| format!("    {}", stored_role(role)));
    let adopted =
        leftovers.adopted.iter().map(|role| format!("    this set's tags on the adopted {}", stored_role(role)));
    let heading = (leftovers.count() > 0).then(|| "Left over, and kept until you pass --prune:".to_owned());
    heading.into_iter().chain(associations).chain(accounts).chain(roles).chain(adopted).collect()
}

fn ending_lines(ending: &Move<'_>, cuts_over: bool) -> Vec<String> {
    let (role, from) = (ending.desired, ending.from);
    let mut lines = vec![format!("~ {} leaves {from}", role.account_name())];
    lines.extend(ending.annotation.iter().map(|_| format!("    - its annotation {ROLE_ANNOTATION}")));
    lines.extend(ending.association.map(|stored| format!("    - its association {}", stored.id)));
    lines.extend(ending.interim_trust.iter().map(|_| format!("    - the trust of the role {} in {from}", role.name)));
    lines.extend(
        cuts_over.then(|| format!("    ! a pod that still uses {from} has credentials only until they expire")),
    );
    lines
}

/// The moves away from one mechanism that this run does not end, and how to end them.
fn open_move_lines(open: &[&Move<'_>], from: Mechanism) -> Vec<String> {
    let line = |it: &&Move<'_>| {
        let state = match &it.hold {
            None => "no pod needs it, so --prune takes it away".to_owned(),
            Some(Hold::Pods(pods)) => format!("needed by {}", some_pods(pods.iter().map(String::as_str).collect())),
            Some(Hold::Unlisted) => "you may not list its pods, so only --prune --cut-over takes it away".to_owned(),
            Some(Hold::Foreign) => "its association is not this set's to delete".to_owned(),
        };
        format!("    {}: {state}", it.desired.account_name())
    };
    let lines: Vec<String> = open.iter().filter(|it| it.from == from).map(line).collect();
    let heading = match from {
        _ if lines.is_empty() => return lines,
        Mechanism::Irsa => {
            vec!["IRSA is kept for the pods that started with it. Restart them, then apply with --prune:"]
        }
        Mechanism::PodIdentity => vec![
            "Pod Identity is kept. While there is an association, new pods get it too. So stop the pods and apply with",
            "--prune, or apply with --prune --cut-over and restart them at once, before their credentials expire:",
        ],
    };
    heading.into_iter().map(str::to_owned).chain(lines).collect()
}

fn association_lines(AssociationChange { account, action, lines }: &AssociationChange<'_>) -> Vec<String> {
    let sign = match action {
        AssociationAction::Create { .. } => '+',
        AssociationAction::Update { .. } | AssociationAction::Release(_) => '~',
        AssociationAction::Delete(_) => '-',
    };
    let heading = format!("{sign} Pod Identity association of {account}");
    [heading].into_iter().chain(lines.iter().map(|line| format!("    {line}"))).collect()
}

fn stored_role(role: &StoredRole) -> String {
    let member = role.tags.get(tags::MEMBER).map(|member| format!(" ({})", member.replacen('/', " ", 1)));
    format!("role {}{}", role.name, member.unwrap_or_default())
}

fn account_lines(AccountChange { name, action, mark }: &AccountChange) -> Vec<String> {
    let annotation = |sign: char, arn: &String| format!("    {sign} {ROLE_ANNOTATION}: {arn}");
    let mut lines = match action {
        AccountAction::Create(arn) => [format!("+ service account {name}")]
            .into_iter()
            .chain(arn.iter().map(|arn| annotation('+', arn)))
            .collect(),
        AccountAction::Delete => return vec![format!("- service account {name}")],
        AccountAction::Annotate { before, after, disowns } => {
            let mut lines = vec![format!("~ service account {name}")];
            if before != after {
                lines.extend(before.iter().map(|arn| annotation('-', arn)));
                lines.extend(after.iter().map(|arn| annotation('+', arn)));
            }
            lines.extend(disowns.then(|| "    - this set's marks of ownership, since it is `existing` now".into()));
            lines
        }
    };
    match mark {
        Mark::Keep => {}
        Mark::Set(_) => lines.push(format!("    + {ADOPTED_ANNOTATION}, this set's mark of ownership")),
        Mark::Remove => lines.push(format!("    - {ADOPTED_ANNOTATION}, this set's mark of ownership")),
    }
    lines
}

/// The accounts whose pods, if there are any, were started with another role or token than they will need.
pub(super) fn stale_accounts(plan: &Plan<'_>) -> BTreeSet<AccountName> {
    let changes_role = |change: &&AccountChange| match &change.action {
        AccountAction::Annotate { before, after, .. } => before != after,
        AccountAction::Create(_) | AccountAction::Delete => true,
    };
    let members = plan.members.iter().filter(|member| {
        let is_new = member.role.as_ref().is_some_and(|role| role.is_new)
            && member.account.as_ref().is_some_and(|change| matches!(change.action, AccountAction::Create(_)));
        let is_associated = member.association.iter().any(|it| matches!(it.action, AssociationAction::Create { .. }));
        !is_new && (is_associated || member.account.iter().any(|change| changes_role(&change)))
    });
    let mut stale: BTreeSet<AccountName> = members.map(|member| member.desired.account_name()).collect();
    // A move tells of its own pods, unless it is cut over.
    for it in &plan.moves {
        stale.remove(&it.desired.account_name());
    }
    if plan.removes {
        let Leftovers { accounts, associations, .. } = &plan.leftovers;
        let deleted = associations.iter().filter(|change| matches!(change.action, AssociationAction::Delete(_)));
        stale.extend(accounts.iter().filter(changes_role).map(|change| change.name.clone()));
        stale.extend(deleted.map(|change| change.account.clone()));
        stale.extend(plan.ending_moves().filter(|_| plan.cuts_over).map(|it| it.desired.account_name()));
    }
    stale
}

fn some_pods(names: Vec<&str>) -> String {
    let (shown, rest) = names.split_at_checked(MAX_PODS_SHOWN).unwrap_or((&names, &[]));
    let more = if rest.is_empty() { String::new() } else { format!(" and {}", counted(rest.len() as u64, "other")) };
    format!("{}{more}", printable(&shown.join(", ")))
}

/// Empty if no pod is concerned.
pub(super) fn restarts(pods: &Pods) -> String {
    let line = |(account, pods): (&AccountName, &Option<Vec<Pod>>)| match pods.as_deref() {
        None => Some(format!("    any that run as {account} (you may not list them)\n")),
        Some([]) => None,
        Some(pods) => Some(format!("    as {account}: {}\n", some_pods(pods.iter().map(|pod| &*pod.name).collect()))),
    };
    let lines: String = pods.iter().filter_map(line).collect();
    if lines.is_empty() { lines } else { format!("These pods notice the change only after a restart:\n{lines}") }
}

/// The outputs of `-o json`. All values are strings, as Terraform's `external` data source requires.
pub(super) fn outputs(desired: &Desired) -> BTreeMap<String, String> {
    let cluster = &desired.cluster;
    let roles = desired.roles.iter().map(|role| (format!("roleArn.{}", role.member.name), role.arn.clone()));
    roles
        .chain([("oidcUrl".into(), cluster.issuer_url()), ("oidcProviderArn".into(), cluster.provider_arn())])
        .collect()
}
