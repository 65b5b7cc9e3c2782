//! Whoever writes an admission policy or its binding must be allowed to read the parameters, since a policy's messages
//! can quote them. Kubernetes checks this in `pkg/registry/admissionregistration/*/authz.go`.

use keelgate_access::rbac::Right;

use super::kinds::Kinds;
use super::lifecycle::Placed;
use super::manifest::{ChartObject, Content, Manifest};
use super::needs::{Needs, PARAMETERS, Step};

impl Needs {
    /// `steps` write the object. `action` is set if only one run counts.
    pub(super) fn for_parameters(
        &mut self,
        Placed { object, template, .. }: &Placed,
        manifest: &Manifest,
        kinds: &Kinds,
        steps: &[Step],
        action: Option<&str>,
    ) {
        let (on_any_kind, parameter_kinds) = match &object.content {
            _ if steps.is_empty() => return,
            Content::Policy { parameter_kind: Some(kind) } => (Right::new("get", "*", "*", ""), vec![Some(kind)]),
            Content::PolicyBinding { parameter: Some(parameter), .. } => {
                let verb = if parameter.name.is_empty() { "list" } else { "get" };
                let policies = manifest.objects.iter().filter(|policy| object.may_bind(policy));
                let in_time = |policy: &ChartObject| policy.exists_before(object, action, !object.is_listed_early);
                let mut found: Vec<_> = policies.map(|it| it.parameter_kind().filter(|_| in_time(it))).collect();
                found.extend(found.is_empty().then_some(None));
                (Right::new(verb, "*", "*", &parameter.namespace).named(&parameter.name), found)
            }
            _ => return,
        };
        for parameter_kind in parameter_kinds {
            let mut right = on_any_kind.clone();
            if let Some((group, kind)) = parameter_kind {
                right.group.clone_from(group);
                if kinds.knows(group, kind) {
                    right.resource = kinds.resource(group, kind).name;
                    self.add(right, steps, &format!("{template}{PARAMETERS}"), None);
                    continue;
                }
            }
            self.remarks.insert(format!(
                "{template} takes `{}` on its parameters, which is left out as their type is not known from the chart. \
                 If the cluster does not know it by then either, it takes `{right}`",
                right.verb
            ));
            self.upper_bounds.insert(right);
        }
    }
}

impl ChartObject {
    /// The group and the kind of a policy's parameters.
    pub(super) fn parameter_kind(&self) -> Option<&(String, String)> {
        match &self.content {
            Content::Policy { parameter_kind } => parameter_kind.as_ref(),
            _ => None,
        }
    }
}
