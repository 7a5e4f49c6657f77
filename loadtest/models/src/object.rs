//! One version of a stored object.

use std::sync::OnceLock;

use bytes::Bytes;
use serde_json::{Value, json};

use crate::api::Kind;
use crate::json::{Json, Labels};
use crate::selector::Selector;

/// The namespace is empty for a kind that has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn global(name: &str) -> Self {
        Self::new("", name)
    }

    /// Another name in the same namespace.
    pub fn sibling(&self, name: &str) -> Self {
        Self::new(&self.namespace, name)
    }
}

#[derive(PartialEq)]
pub(crate) struct Owner {
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub is_controller: bool,
    pub blocks_deletion: bool,
}

/// It never changes, so it is shared, and serialised at most once. The other fields repeat what is often read.
pub(crate) struct Object {
    pub value: Value,
    pub kind: Kind,
    pub key: Key,
    pub uid: String,
    pub labels: Labels,
    pub owners: Vec<Owner>,
    pub is_deleting: bool,
    /// Of a pod. Empty until it is bound.
    pub node: String,
    /// Of a pod or a node.
    pub is_ready: bool,
    /// Of a pod: it has succeeded or failed.
    pub has_finished: bool,
    json: OnceLock<Bytes>,
    selector: OnceLock<Selector>,
}

impl Object {
    pub fn new(kind: Kind, value: Value) -> Self {
        let metadata = &value["metadata"];
        let owners = metadata["ownerReferences"].items().iter().map(|owner| Owner {
            kind: owner["kind"].text().to_owned(),
            name: owner["name"].text().to_owned(),
            uid: owner["uid"].text().to_owned(),
            is_controller: owner["controller"] == true,
            blocks_deletion: owner["blockOwnerDeletion"] == true,
        });
        let is_pod = kind == Kind::Pod;
        Self {
            kind,
            key: Key::new(metadata["namespace"].text(), metadata["name"].text()),
            uid: metadata["uid"].text().to_owned(),
            labels: metadata["labels"].labels(),
            owners: owners.collect(),
            is_deleting: !metadata["deletionTimestamp"].is_null(),
            node: if is_pod { value["spec"]["nodeName"].text().to_owned() } else { String::new() },
            is_ready: value.condition("Ready")["status"] == "True",
            has_finished: is_pod && matches!(value["status"]["phase"].text(), "Succeeded" | "Failed"),
            json: OnceLock::new(),
            selector: OnceLock::new(),
            value,
        }
    }

    pub fn json(&self) -> &Bytes {
        self.json.get_or_init(|| serde_json::to_vec(&self.value).unwrap_or_default().into())
    }

    pub fn metadata(&self) -> &Value {
        &self.value["metadata"]
    }

    pub fn spec(&self) -> &Value {
        &self.value["spec"]
    }

    pub fn status(&self) -> &Value {
        &self.value["status"]
    }

    /// Of a workload or a PodDisruptionBudget.
    pub fn selector(&self) -> &Selector {
        self.selector.get_or_init(|| Selector::of(&self.spec()["selector"]))
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owners.iter().find(|owner| owner.is_controller)
    }

    pub fn is_controlled_by(&self, kind_name: &str) -> bool {
        self.controller().is_some_and(|owner| owner.kind == kind_name)
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.metadata()["finalizers"].items().iter().any(|it| it == finalizer)
    }

    /// Of a pod: it runs or will, and is not on its way out.
    pub fn is_active(&self) -> bool {
        !self.is_deleting && !self.has_finished
    }

    /// The `ownerReferences` of what this object controls.
    pub fn as_controller(&self) -> Value {
        json!([{
            "apiVersion": self.value["apiVersion"],
            "kind": self.value["kind"],
            "name": self.key.name,
            "uid": self.uid,
            "controller": true,
            "blockOwnerDeletion": true,
        }])
    }
}
