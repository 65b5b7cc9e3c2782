//! An organization's accounts, units and control policies, from the replies of AWS Organizations.

use std::collections::{BTreeMap, BTreeSet};

use keelgate_document::Problem;
use keelgate_iam::policy::{Control, ControlPolicy, NamedPolicy, Organization, account_in};
use serde_json::Value;

use super::command::{Command, only};
use super::{Reply, has_more, items, text};

const TYPES: [(&str, Control, &str); 2] =
    [("SERVICE_CONTROL_POLICY", Control::Service, "SCP"), ("RESOURCE_CONTROL_POLICY", Control::Resource, "RCP")];

pub(super) fn read(replies: &[Reply], warnings: &mut Vec<Problem>) -> Organization {
    let of = |command| replies.iter().filter(move |it| it.command == command);
    let mut organization = Organization::default();
    let other_types = take_policies(replies, &mut organization);
    for reply in of(Command::Targets).filter(|it| it.about().is_none_or(|id| !other_types.contains(id))) {
        take_targets(reply, &mut organization);
    }
    for (target, reply) in of(Command::Policies).filter_map(|it| Some((it.about()?, it))) {
        for id in ids(reply, "Policies") {
            let Some(policy) = organization.policies.get_mut(id) else { continue };
            policy.targets.insert(target.into());
            if policy.kind == Control::Service && !has_more(&reply.body) {
                organization.listed_targets.insert(target.into());
            }
        }
    }
    for reply in of(Command::Parents) {
        organization
            .parents
            .extend(reply.about().map(str::to_owned).zip(ids(reply, "Parents").next().map(str::to_owned)));
    }
    for (parent, reply) in of(Command::Accounts).filter_map(|it| Some((it.about()?, it))) {
        organization.parents.extend(ids(reply, "Accounts").map(|id| (id.to_owned(), parent.to_owned())));
    }
    list_targets_of_all_policies(replies, &mut organization);

    let owners: BTreeMap<(&str, &str), &Reply> =
        replies.iter().flat_map(|it| owners(it).map(move |owner| (owner, it))).collect();
    if let Some(reply) = owners.values().last().filter(|_| only(owners.keys().map(|it| it.0)).is_none()) {
        let message = "the inputs are about several organizations, so it is unknown where a policy of a root holds";
        warnings.push(Problem::new(reply.location.clone(), message, "give one organization's replies at a time"));
        for policy in organization.policies.values_mut() {
            policy.targets.retain(|target| !target.starts_with("r-"));
            policy.has_all_targets = false;
        }
        organization.listed_targets.retain(|target| !target.starts_with("r-"));
        return organization;
    }
    let described = of(Command::Organization).next_back().and_then(|it| it.body.get("Organization"));
    let told = |pointer| described.and_then(|it| text(it, pointer));
    organization.id = told("/Id").or(owners.keys().next().map(|it| it.0)).map(str::to_owned);
    organization.management_account =
        told("/MasterAccountId").or(only(owners.keys().map(|it| it.1))).map(str::to_owned);
    organization.accounts = all_accounts(replies, organization.management_account.as_deref());
    let roots = of(Command::Roots).flat_map(|it| it.items("Roots")).filter(|it| it.get("PolicyTypes").is_some());
    if let Some(types) = roots.map(|root| items(root, "PolicyTypes")).next_back() {
        let enabled = types.iter().filter(|it| text(it, "/Status") != Some("DISABLED")).filter_map(kind);
        let enabled: Vec<Control> = enabled.map(|(kind, _)| kind).collect();
        organization.policies.retain(|_, policy| enabled.contains(&policy.kind));
    }
    if told("/FeatureSet") == Some("CONSOLIDATED_BILLING") {
        organization.policies.clear();
    }
    organization
}

/// The kind of a policy or a policy type, and its abbreviation.
fn kind(entry: &Value) -> Option<(Control, &'static str)> {
    TYPES.into_iter().find(|it| Some(it.0) == text(entry, "/Type")).map(|it| (it.1, it.2))
}

fn ids<'r>(reply: &'r Reply, list: &str) -> impl Iterator<Item = &'r str> + use<'r> {
    reply.items(list).iter().filter_map(|it| text(it, "/Id"))
}

fn unread(kind: Control, name: String) -> ControlPolicy {
    let policy = NamedPolicy { name, document: None };
    ControlPolicy { kind, policy, targets: BTreeSet::new(), has_all_targets: false }
}

/// Returns the IDs of the policies that bear on no request, such as tag policies.
fn take_policies<'r>(replies: &'r [Reply], organization: &mut Organization) -> BTreeSet<&'r str> {
    let mut others = BTreeSet::new();
    for reply in replies.iter().filter(|it| matches!(it.command, Command::Policies | Command::ControlPolicy)) {
        for summary in reply.items("Policies").iter().chain(reply.body.pointer("/Policy/PolicySummary")) {
            let Some(id) = text(summary, "/Id") else { continue };
            let Some((kind, short)) = kind(summary) else {
                others.insert(id);
                continue;
            };
            let name = format!("{short} {}", text(summary, "/Name").unwrap_or(id));
            let known = organization.policies.entry(id.into()).or_insert_with(|| unread(kind, name));
            if reply.command == Command::ControlPolicy {
                known.policy.document = reply.document.clone();
            }
        }
    }
    others
}

fn take_targets(reply: &Reply, organization: &mut Organization) {
    let stray = format!("the policy whose targets {} lists", reply.location.file);
    // A list without a subject probably belongs to a policy whose targets already count as unknown. Only if there is no
    // such policy does it show that another one exists.
    if reply.subject.is_none() && organization.policies.values().any(|it| !it.has_all_targets) {
        return;
    }
    let name = reply.about().map_or_else(|| stray.clone(), |id| format!("the policy {id}"));
    let id = reply.about().map_or(stray, str::to_owned);
    let policy = organization.policies.entry(id).or_insert_with(|| unread(Control::Service, name));
    policy.targets.extend(reply.items("Targets").iter().filter_map(|it| text(it, "/TargetId")).map(str::to_owned));
    policy.has_all_targets |= !has_more(&reply.body);
}

/// If the inputs list all SCPs and the targets of each, then every target's SCPs are known too. A list counts as
/// complete only if it has FullAWSAccess, which the list for a single target may lack.
fn list_targets_of_all_policies(replies: &[Reply], organization: &mut Organization) {
    let lists = || replies.iter().filter(|it| it.command == Command::Policies && it.subject.is_none());
    let is_of_scps = |reply: &Reply| reply.items("Policies").iter().filter_map(kind).any(|it| it.0 == Control::Service);
    let is_listed = lists().any(|it| is_of_scps(it) && !has_more(&it.body))
        && lists().flat_map(|it| ids(it, "Policies")).any(|id| id == "p-FullAWSAccess");
    let all = || organization.policies.values().filter(|it| it.kind == Control::Service);
    if is_listed && all().all(|it| it.has_all_targets) {
        let targets: Vec<String> = all().flat_map(|it| &it.targets).cloned().collect();
        organization.listed_targets.extend(targets);
    }
}

/// The organizations that a reply's ARNs are of, each with its management account.
fn owners(reply: &Reply) -> impl Iterator<Item = (&str, &str)> {
    let listed = ["Policies", "Targets", "Accounts", "Roots"].into_iter().flat_map(|list| reply.items(list));
    let single = ["/Organization", "/Policy/PolicySummary"].into_iter().filter_map(|it| reply.body.pointer(it));
    let arns = listed.chain(single).filter_map(|it| text(it, "/Arn")).filter(|it| it.contains(":organizations:"));
    arns.filter_map(|arn| Some((arn.split('/').nth(1).filter(|it| it.starts_with("o-"))?, account_in(arn)?)))
}

/// The organization's accounts, if they were all listed. The list for one unit looks the same, so a list counts only if
/// it has the management account, where that is known.
fn all_accounts(replies: &[Reply], management_account: Option<&str>) -> Option<BTreeSet<String>> {
    let lists = || replies.iter().filter(|it| it.command == Command::Accounts && it.subject.is_none());
    let accounts: BTreeSet<String> = lists().flat_map(|it| ids(it, "Accounts")).map(str::to_owned).collect();
    let has_end = lists().any(|it| !has_more(&it.body) && !it.location.file.contains("parent"));
    (has_end && management_account.is_none_or(|it| accounts.contains(it))).then_some(accounts)
}
