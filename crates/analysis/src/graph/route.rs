//! The results of a search: routes from a source to a target, and their steps.

use std::collections::HashMap;
use std::rc::Rc;

use keelgate_access::StepKind;
use keelgate_sets::Answer;

use super::Party;
use crate::space::{Attribute, Evidence};

/// One source, and a shortest way from it to the target.
#[derive(Debug, Clone)]
pub struct Route {
    /// Whom the route starts from.
    pub source: Party,
    /// The further groups, user name or `extra` that the source needs for this route.
    pub only_with: Vec<Attribute>,
    /// Yes, or unknown if any step is.
    pub answer: Answer,
    /// The steps in order. Empty if the source is itself the target.
    pub path: Vec<Rc<Step>>,
    /// The source is one of Kubernetes' own controllers, and takes its first step by Kubernetes' own binding.
    pub is_built_in: bool,
}

impl Route {
    /// The best step to remove, with its grant: the last step in the cluster that relies on a grant which is not one of
    /// Kubernetes' defaults, or else the last such step in AWS. Removing it closes the route for everyone who can
    /// become its holder.
    pub fn cause(&self) -> Option<(&Step, &Evidence)> {
        let steps = self.path.iter().rev().map(|step| &**step);
        let mut granted =
            steps.filter_map(|step| Some((step, step.via.iter().find(|it| !it.is_default && it.origin.is_some())?)));
        granted.clone().find(|(step, _)| !step.kind.is_in_aws()).or_else(|| granted.next())
    }

    /// Drops each route that needs a combination of names, if one of those names gets as certain an answer alone.
    pub fn without_repeats(mut routes: Vec<Self>) -> Vec<Self> {
        let alone: HashMap<Party, Answer> =
            routes.iter().filter(|it| it.only_with.is_empty()).map(|it| (it.source.clone(), it.answer)).collect();
        routes.retain(|route| {
            let names =
                route.only_with.iter().filter_map(Attribute::subject).map(Party::Subject).chain([route.source.clone()]);
            route.only_with.is_empty()
                || route.answer.is_closer_to_yes_than(Answer::any(names.filter_map(|it| alone.get(&it).copied())))
        });
        routes
    }

    /// The step by which it gets onto the nodes, if it does.
    pub fn host_access(&self) -> Option<&Step> {
        self.path.iter().map(|step| &**step).find(|step| step.kind == StepKind::HostAccess)
    }

    /// The yeses first, the nearest first, and then by name.
    pub(super) fn in_order(mut routes: Vec<Self>) -> Vec<Self> {
        routes.sort_unstable_by(|a, b| {
            (a.answer.display_order(), a.path.len(), &a.source).cmp(&(
                b.answer.display_order(),
                b.path.len(),
                &b.source,
            ))
        });
        routes
    }
}

/// One step of a path.
#[derive(Debug, Clone)]
pub struct Step {
    /// The kind of step.
    pub kind: StepKind,
    /// Who takes it.
    pub from: Party,
    /// The identity that they gain. `None` if the step acts on the target.
    pub to: Option<Party>,
    /// What they do, such as `create pods in namespace shop`.
    pub action: String,
    /// The namespace of its first request. Empty if there is none.
    pub namespace: String,
    /// What allows each part of it.
    pub via: Vec<Evidence>,
    /// The open conditions that it depends on. Empty if it is certain.
    pub doubts: Vec<String>,
}

impl Step {
    /// Yes or unknown.
    pub fn answer(&self) -> Answer {
        if self.doubts.is_empty() { Answer::Yes } else { Answer::Unknown }
    }
}
