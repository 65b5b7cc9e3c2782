//! The order in which Helm writes objects: `crds/`, the `pre-` hooks, the release's own objects, the `post-` hooks.

use super::manifest::{ChartObject, Handling, Hook};

impl ChartObject {
    /// Whether it is sure to be in the cluster when Helm writes `other`.
    ///
    /// `action` is `install` or `upgrade` for one run, and None for the release's whole life. `is_listed_first` says
    /// which of the two comes first in Helm's output, which settles the order within one stage.
    pub(crate) fn exists_before(&self, other: &Self, action: Option<&str>, is_listed_first: bool) -> bool {
        let is_left_early =
            |hook: &Hook| action.is_some_and(|action| hook.runs_before(action)) && !hook.has_policy("hook-succeeded");
        match (&self.handling, &other.handling) {
            (Handling::InstalledOnce, Handling::InstalledOnce)
            | (Handling::Managed { .. }, Handling::Managed { .. }) => is_listed_first,
            (Handling::InstalledOnce, _) => true,
            (_, Handling::InstalledOnce) => false,
            (Handling::Hook(own), Handling::Managed { .. }) => is_left_early(own),
            // An upgrade or a rollback may be the very run that brings the object in.
            (Handling::Managed { .. }, Handling::Hook(theirs)) => events(theirs, action)
                .all(|event| !matches!(event.as_str(), "pre-install" | "pre-upgrade" | "pre-rollback" | "post-delete")),
            (Handling::Hook(own), Handling::Hook(theirs)) => {
                let runs_first = (own.weight, &own.name, !is_listed_first) < (theirs.weight, &theirs.name, true);
                events(theirs, action).all(|event| {
                    (runs_first && own.events.contains(event)) || (event.starts_with("post-") && is_left_early(own))
                })
            }
        }
    }
}

fn events<'h>(hook: &'h Hook, action: Option<&str>) -> impl Iterator<Item = &'h String> {
    hook.events.iter().filter(move |event| action.is_none_or(|action| event.ends_with(action)))
}
