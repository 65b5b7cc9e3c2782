//! The stand-in's answers about objects: the cluster's own, with the view laid over them.

use http::StatusCode;
use keelgate_access::rbac::Right;
use serde_json::{Value, json};

use super::{Failure, JSON, StandIn};
use crate::ownership;

impl StandIn<'_> {
    pub(super) async fn records(&self, target: &str) -> Result<Value, Failure> {
        let list = |items| json!({"apiVersion": "v1", "kind": "SecretList", "items": items});
        match &self.view.records {
            Some(records) => Ok(list(records.as_slice())),
            None => Ok(self.fetch(target, JSON).await?.unwrap_or_else(|| list(&[]))),
        }
    }

    pub(super) async fn object(&self, target: Right, path: &str) -> Result<Value, Failure> {
        let mut found = self.read(Right { verb: "get".into(), ..target.clone() }, path).await?;
        if let Some(planned) = self.view.objects.get(&target) {
            overlay(found.get_or_insert_default(), planned);
        }
        let mut object = found.ok_or_else(|| Failure(StatusCode::NOT_FOUND, "there is no such object".into()))?;
        if self.view.owns_all {
            overlay(&mut object, &ownership::marks(self.invocation));
        }
        Ok(self.show(object))
    }

    pub(super) async fn list(&self, target: Right, path: &str) -> Result<Value, Failure> {
        let found = self.read(Right { verb: "list".into(), ..target.clone() }, path).await?;
        let mut list = found.unwrap_or_else(|| json!({"apiVersion": "v1", "kind": "List", "items": []}));
        if let Some(items) = list.get_mut("items").and_then(Value::as_array_mut) {
            let is_listed = |key: &Right| {
                (&key.group, &key.resource) == (&target.group, &target.resource)
                    && (target.namespace.is_empty() || target.namespace == key.namespace)
            };
            for (_, planned) in self.view.objects.iter().filter(|(key, _)| is_listed(key)) {
                let fields = ["/metadata/name", "/metadata/namespace"];
                match items.iter_mut().find(|item| fields.iter().all(|it| item.pointer(it) == planned.pointer(it))) {
                    Some(item) => overlay(item, planned),
                    None => items.push(planned.clone()),
                }
            }
        }
        Ok(self.show(list))
    }

    /// A refusal is noted and passes for "not found", so that Helm goes on to the rest of the chart.
    async fn read(&self, right: Right, path: &str) -> Result<Option<Value>, Failure> {
        self.traffic.borrow_mut().reads.insert(right.clone());
        match self.fetch(path, JSON).await {
            Err(Failure(StatusCode::FORBIDDEN, _)) => {
                self.traffic.borrow_mut().refused.insert(right);
                Ok(None)
            }
            answer => answer,
        }
    }

    fn show(&self, object: Value) -> Value {
        self.traffic.borrow_mut().shown.push(object.clone());
        object
    }
}

/// Changes the fields that `top` has, and keeps the others, as applying it would.
pub(crate) fn overlay(base: &mut Value, top: &Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            for (key, field) in top.iter().filter(|(_, field)| !field.is_null()) {
                overlay(base.entry(key).or_insert(Value::Null), field);
            }
        }
        (base, top) => base.clone_from(top),
    }
}
