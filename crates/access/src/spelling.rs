//! Verbs and resource names that no request ever has.

use keelgate_document::closest;

use crate::request::groups;
use crate::resources::{Lookup, Resource, Resources};
use crate::typed::{REQUEST_VERBS, SPECIAL_VERBS};

/// The verb that was probably meant. Any other word may be a verb that some extension checks.
pub fn misspelt_verb(verb: &str) -> Option<&'static str> {
    let known = || REQUEST_VERBS.into_iter().chain(SPECIAL_VERBS);
    if known().any(|known| known == verb) {
        return None;
    }
    let sorted = |word: &str| {
        let mut letters: Vec<char> = word.chars().collect();
        letters.sort_unstable();
        letters
    };
    let lacks_a_letter = |known: &str| {
        verb.len() >= 4
            && known.len() == verb.len() + 1
            && closest(verb, [known]).is_some()
            && REQUEST_VERBS.contains(&known)
    };
    known().find(|known| known.eq_ignore_ascii_case(verb) || sorted(known) == sorted(verb) || lacks_a_letter(known))
}

/// The resource that was probably meant by one that is in none of `groups`, where empty means any group.
///
/// Silent unless every group is one of Kubernetes' own: a custom group may hold anything.
pub fn misnamed_resource<'k>(resource: &'k str, groups: &[&str], known: &'k Resources) -> Option<&'k Resource> {
    let resource = resource.split('/').next().filter(|resource| !resource.contains('*'))?;
    let is_built_in = |group: &&str| known.all().iter().any(|known| !known.custom && known.group == *group);
    if groups.iter().any(|group| known.get(group, resource).is_some()) || !groups.iter().all(is_built_in) {
        return None;
    }
    let in_groups = || known.all().iter().filter(|known| groups.contains(&known.group.as_str()));
    match known.look_up(resource) {
        Lookup::Found(meant, _) if known.is_presumed(meant) && !groups.contains(&meant.group.as_str()) => None,
        // Across all groups, the word could be the plural of a custom resource, unless it has a capital or a dot.
        Lookup::Found(meant, _) if groups.is_empty() => {
            let cannot_be_plural =
                resource.contains(|c: char| c.is_ascii_uppercase() || c == '.') || resource == meant.singular;
            (meant.name != resource && cannot_be_plural).then_some(meant)
        }
        Lookup::Found(meant, _) => Some(meant),
        Lookup::Ambiguous(_) | Lookup::Unknown(_) => {
            let is_slip = |name: &&str| name.len().abs_diff(resource.len()) <= 1;
            let nearest = closest(resource, in_groups().map(|known| known.name.as_str()).filter(is_slip))?;
            in_groups().find(|known| known.name == nearest)
        }
    }
}

/// Whether a user's name is really that of one of Kubernetes' groups.
pub fn is_group_name(name: &str) -> bool {
    name.starts_with(groups::SERVICE_ACCOUNTS)
        || [groups::AUTHENTICATED, groups::UNAUTHENTICATED, groups::MASTERS, groups::NODES].contains(&name)
}

/// The fix for a resource that was misnamed.
pub fn write_instead(meant: &Resource) -> String {
    format!("write {} with API group {:?}", meant.name, meant.group)
}
