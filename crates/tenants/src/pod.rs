//! What a running pod's spec says of its credentials. EKS gives a pod its role once, when the pod is made.

use serde_json::Value;

use crate::Mechanism;

pub(crate) const ROLE: &str = "AWS_ROLE_ARN";
pub(crate) const TOKEN_FILE: &str = "AWS_WEB_IDENTITY_TOKEN_FILE";
pub(crate) const STATIC_KEY: &str = "AWS_ACCESS_KEY_ID";
pub(crate) const POD_IDENTITY: &str = "AWS_CONTAINER_CREDENTIALS_FULL_URI";
const SKIPPED: &str = "/metadata/annotations/eks.amazonaws.com~1skip-containers";

/// What a pod's spec says of its credentials. It holds no secret.
#[derive(Debug, Clone)]
pub struct Pod {
    /// Its name.
    pub name: String,
    pub(crate) containers: Vec<Container>,
    /// Of the token that EKS has mounted for IRSA.
    pub(crate) audience: Option<String>,
    pub(crate) is_on_fargate: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Container {
    pub(crate) name: String,
    /// The value of `AWS_ROLE_ARN`, if it is set. The inner `None` is a value that comes from `valueFrom`.
    pub(crate) role: Option<Option<String>>,
    pub(crate) has_token_file: bool,
    pub(crate) has_static_key: bool,
    pub(crate) has_pod_identity: bool,
    /// An `envFrom` that could set the static key.
    pub(crate) has_unseen_variables: bool,
}

fn each<'v>(parent: &'v Value, pointer: &str) -> impl Iterator<Item = &'v Value> + use<'v> {
    parent.pointer(pointer).and_then(Value::as_array).into_iter().flatten()
}

fn text<'v>(parent: &'v Value, pointer: &str) -> &'v str {
    parent.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

impl Pod {
    /// Reads a pod as the API gives it. None if it has ended, or is ending.
    pub fn read(pod: &Value) -> Option<Self> {
        let is_ending = pod.pointer("/metadata/deletionTimestamp").is_some();
        if is_ending || matches!(text(pod, "/status/phase"), "Succeeded" | "Failed") {
            return None;
        }
        // The webhook reads a line of CSV, in which a space is part of the name.
        let is_served =
            |it: &Container| text(pod, SKIPPED).split(',').all(|name| name.trim_matches(['"', '\n']) != it.name);
        let containers = each(pod, "/spec/containers").chain(each(pod, "/spec/initContainers")).map(Container::read);
        let token = each(pod, "/spec/volumes").find(|volume| text(volume, "/name") == "aws-iam-token");
        let audience = token.and_then(|it| it.pointer("/projected/sources/0/serviceAccountToken/audience")?.as_str());
        Some(Self {
            name: text(pod, "/metadata/name").to_owned(),
            containers: containers.filter(is_served).collect(),
            audience: audience.map(str::to_owned),
            is_on_fargate: pod.pointer("/metadata/labels/eks.amazonaws.com~1fargate-profile").is_some(),
        })
    }

    /// The mechanism that its containers use. An SDK tries a web identity before it asks the agent.
    pub(crate) fn mechanism(&self) -> Option<Mechanism> {
        let any = |has: fn(&Container) -> bool| self.containers.iter().any(has);
        let is_irsa = any(|it| it.role.is_some() && it.has_token_file);
        is_irsa.then_some(Mechanism::Irsa).or(any(|it| it.has_pod_identity).then_some(Mechanism::PodIdentity))
    }
}

impl Container {
    fn read(container: &Value) -> Self {
        // The last of a name counts, and an empty one is as good as none.
        let variable = |name: &str| {
            let last = each(container, "/env").filter(|variable| text(variable, "/name") == name).last();
            last.filter(|variable| variable.get("valueFrom").is_some() || !text(variable, "/value").is_empty())
        };
        let value = |variable: &Value| Some(text(variable, "/value").to_owned()).filter(|text| !text.is_empty());
        Self {
            name: text(container, "/name").to_owned(),
            role: variable(ROLE).map(value),
            has_token_file: variable(TOKEN_FILE).is_some(),
            has_static_key: variable(STATIC_KEY).is_some(),
            has_pod_identity: variable(POD_IDENTITY).is_some(),
            has_unseen_variables: each(container, "/envFrom").any(|from| STATIC_KEY.starts_with(text(from, "/prefix"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn containers_are_skipped_as_the_webhook_skips_them() {
        let pod = json!({
            "metadata": {"annotations": {"eks.amazonaws.com/skip-containers": "a, b,\"c\""}},
            "spec": {"containers": [{"name": "a"}, {"name": "b"}, {"name": "c"}]},
        });
        let served: Vec<String> = Pod::read(&pod).unwrap().containers.into_iter().map(|it| it.name).collect();
        assert_eq!(served, ["b"]);
    }
}
