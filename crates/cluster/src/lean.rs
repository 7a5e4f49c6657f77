//! Reads the objects that a cluster has many of, without their `managedFields`.
//!
//! Those are half of an object's bytes, and as a tree of maps they cost more to build and to drop than all the rest.

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::{ReplicaSet, ReplicaSetSpec, ReplicaSetStatus};
use k8s_openapi::api::core::v1::{Node, NodeSpec, NodeStatus, Pod, PodSpec, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta, OwnerReference, Time};
use kube::Resource;
use kube::core::DeserializeGuard;
use kube::core::error_boundary::InvalidObject;
use kube::runtime::watcher::Event;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use tenon_crds::NodeClaim;

#[derive(Clone, Debug)]
pub(crate) struct Lean<K>(K);

impl<K> Lean<K> {
    pub fn unwrap_event(event: Event<Self>) -> Event<K> {
        match event {
            Event::Apply(Self(object)) => Event::Apply(object),
            Event::Delete(Self(object)) => Event::Delete(object),
            Event::Init => Event::Init,
            Event::InitApply(Self(object)) => Event::InitApply(object),
            Event::InitDone => Event::InitDone,
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct Parts<Spec, Status> {
    #[serde(with = "Metadata")]
    metadata: ObjectMeta,
    spec: Option<Spec>,
    status: Option<Status>,
}

#[derive(Deserialize)]
#[serde(remote = "ObjectMeta", rename_all = "camelCase")]
struct Metadata {
    annotations: Option<BTreeMap<String, String>>,
    creation_timestamp: Option<Time>,
    deletion_grace_period_seconds: Option<i64>,
    deletion_timestamp: Option<Time>,
    finalizers: Option<Vec<String>>,
    generate_name: Option<String>,
    generation: Option<i64>,
    labels: Option<BTreeMap<String, String>>,
    #[serde(skip)]
    managed_fields: Option<Vec<ManagedFieldsEntry>>,
    name: Option<String>,
    namespace: Option<String>,
    owner_references: Option<Vec<OwnerReference>>,
    resource_version: Option<String>,
    self_link: Option<String>,
    uid: Option<String>,
}

pub(crate) trait FromParts: Resource<DynamicType = ()> {
    type Spec: DeserializeOwned;
    type Status: DeserializeOwned;

    fn from_parts(parts: Parts<Self::Spec, Self::Status>) -> Self;
}

impl FromParts for Pod {
    type Spec = PodSpec;
    type Status = PodStatus;

    fn from_parts(Parts { metadata, spec, status }: Parts<PodSpec, PodStatus>) -> Self {
        Self { metadata, spec, status }
    }
}

impl FromParts for Node {
    type Spec = NodeSpec;
    type Status = NodeStatus;

    fn from_parts(Parts { metadata, spec, status }: Parts<NodeSpec, NodeStatus>) -> Self {
        Self { metadata, spec, status }
    }
}

impl FromParts for ReplicaSet {
    type Spec = ReplicaSetSpec;
    type Status = ReplicaSetStatus;

    fn from_parts(Parts { metadata, spec, status }: Parts<ReplicaSetSpec, ReplicaSetStatus>) -> Self {
        Self { metadata, spec, status }
    }
}

/// The guard's own way is to build the whole object as a tree, twice. Raw text would be cheaper still, but cannot
/// be had from an event that names its type last.
impl FromParts for DeserializeGuard<NodeClaim> {
    type Spec = Value;
    type Status = Value;

    fn from_parts(Parts { metadata, spec, status }: Parts<Self::Spec, Self::Status>) -> Self {
        Self(match (parse("spec", spec), parse("status", status)) {
            (Ok(spec), Ok(status)) => Ok(NodeClaim { metadata, spec, status }),
            (Err(error), _) | (_, Err(error)) => Err(InvalidObject { error, metadata }),
        })
    }
}

fn parse<T: DeserializeOwned>(field: &str, tree: Option<Value>) -> Result<T, String> {
    serde_json::from_value(tree.unwrap_or_default()).map_err(|error| format!("{field}: {error}"))
}

impl<'de, K: FromParts> Deserialize<'de> for Lean<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Parts::deserialize(deserializer).map(K::from_parts).map(Self)
    }
}

impl<K: FromParts> Resource for Lean<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind(dynamic_type: &()) -> Cow<'_, str> {
        K::kind(dynamic_type)
    }

    fn group(dynamic_type: &()) -> Cow<'_, str> {
        K::group(dynamic_type)
    }

    fn version(dynamic_type: &()) -> Cow<'_, str> {
        K::version(dynamic_type)
    }

    fn plural(dynamic_type: &()) -> Cow<'_, str> {
        K::plural(dynamic_type)
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.meta()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.meta_mut()
    }
}

#[cfg(test)]
mod tests {
    use kube::ResourceExt;
    use kube::core::{ObjectList, WatchEvent};
    use serde_json::json;

    use super::*;

    fn object(spec: &Value, status: &Value) -> Value {
        let time = "2026-01-01T00:00:00Z";
        let metadata = json!({
            "name": "a", "generateName": "a-", "namespace": "shop", "uid": "1", "resourceVersion": "7",
            "generation": 2, "creationTimestamp": time, "deletionTimestamp": time, "deletionGracePeriodSeconds": 30,
            "labels": {"app": "web"}, "annotations": {"note": "managedFields"}, "finalizers": ["example.com/f"],
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "2"}],
            "managedFields": [{"manager": "kubelet", "fieldsV1": {"f:status": {}}}],
        });
        json!({"metadata": metadata, "spec": spec, "status": status})
    }

    /// With the type last, as a proxy that sorts keys would send it.
    fn watched<K: FromParts>(object: &Value) -> K {
        match serde_json::from_str(&format!(r#"{{"object":{object},"type":"ADDED"}}"#)).unwrap() {
            WatchEvent::Added(Lean(object)) => object,
            other => panic!("{other:?}"),
        }
    }

    fn without_managed_fields<K: DeserializeOwned + Resource>(object: &Value) -> K {
        let mut whole: K = serde_json::from_value(object.clone()).unwrap();
        assert!(whole.meta_mut().managed_fields.take().is_some());
        whole
    }

    #[test]
    fn pods_and_nodes_lose_only_their_managed_fields() {
        let pod = object(&json!({"containers": [{"name": "app"}]}), &json!({"phase": "Running"}));
        assert_eq!(watched::<Pod>(&pod), without_managed_fields(&pod));
        let node = object(&json!({"providerID": "i-1"}), &json!({"capacity": {"cpu": "4"}}));
        assert_eq!(watched::<Node>(&node), without_managed_fields(&node));
    }

    #[test]
    fn a_claim_that_does_not_parse_keeps_its_name_and_fails_no_other() {
        let spec = json!({"nodeClassRef": {"name": "default"}, "requirements": [], "expireAfter": "720h"});
        let good = object(&spec, &json!({"providerID": "i-1"}));
        let claim = watched::<DeserializeGuard<NodeClaim>>(&good).0.unwrap();
        assert_eq!(claim, without_managed_fields(&good));

        let new = json!({"metadata": {"name": "new"}, "spec": spec});
        let bad = object(&json!({"requirements": 1}), &Value::Null);
        let list = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodeClaimList", "items": [bad, new]});
        let list: ObjectList<Lean<DeserializeGuard<NodeClaim>>> =
            serde_json::from_str(&list.to_string()).unwrap();
        let [Lean(bad), Lean(new)] = list.items.try_into().unwrap();
        assert_eq!(bad.name_any(), "a");
        assert!(bad.0.unwrap_err().error.starts_with("spec: "));
        assert_eq!(new.0.unwrap().status, None);
    }
}
