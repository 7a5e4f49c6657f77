//! A cluster of one pool for tests, in which each claim's Node has the claim's name.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tenon_cluster::moves::{Load, MoveRecord};
use tenon_cluster::{Event, Index};
use tenon_crds::{NodeClaim, NodePool, annotations, labels};
use tenon_model::Motive;

use crate::objects::Objects;

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// Replaces one node by one.
pub fn record() -> MoveRecord {
    MoveRecord {
        id: "m".into(),
        term: 1,
        motive: Motive::Underutilized,
        started_at: at(0),
        nodes: 1,
        replacements: 1,
        saving: 1.0,
        price: 3.0,
        load: Load::default(),
    }
}

pub fn parse<K: DeserializeOwned>(object: Value) -> K {
    serde_json::from_value(object).unwrap()
}

/// A pod of one CPU, of the ReplicaSet `web`.
pub fn pod(name: &str, created: i64, node: Option<&str>, is_ready: bool) -> Pod {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web", "controller": true});
    parse(json!({
        "metadata": {
            "namespace": "shop", "name": name, "uid": name, "creationTimestamp": at(created), "ownerReferences": [owner],
        },
        "spec": {"nodeName": node, "containers": [{"name": "app", "resources": {"requests": {"cpu": "1"}}}]},
        "status": {"conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}]},
    }))
}

pub fn pool(generation: i64, annotations: Value, budget: &str) -> NodePool {
    let metadata = json!({"name": "default", "generation": generation, "annotations": annotations});
    let spec = json!({"template": {"spec": claim_spec()}, "disruption": {"budgets": [{"nodes": budget}]}});
    parse(json!({"metadata": metadata, "spec": spec}))
}

pub fn claim(name: &str, mut metadata: Value, is_initialised: bool) -> NodeClaim {
    metadata["name"] = json!(name);
    metadata["labels"] = json!({labels::NODE_POOL: "default"});
    let status = if is_initialised { "True" } else { "Unknown" };
    let condition = json!({"type": "Initialized", "status": status, "reason": "", "message": "", "lastTransitionTime": at(0)});
    let status = json!({"nodeName": name, "providerID": name, "conditions": [condition]});
    parse(json!({"metadata": metadata, "spec": claim_spec(), "status": status}))
}

pub fn node(name: &str, taints: &[&str]) -> Node {
    let taints: Vec<_> = taints.iter().map(|key| json!({"key": key, "effect": "NoSchedule"})).collect();
    let labels = json!({labels::NODE_POOL: "default", "karpenter.sh/initialized": "true"});
    parse(json!({
        "metadata": {"name": name, "labels": labels},
        "spec": {"providerID": name, "taints": taints},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    }))
}

#[derive(Default)]
pub struct World {
    pub objects: Objects,
    pub index: Index,
}

impl World {
    pub fn new() -> Self {
        let mut world = Self::default();
        world.pool(1, "");
        world
    }

    pub fn apply(&mut self, object: impl Into<Event>) {
        let event = object.into();
        self.objects.observe(&event, self.index.ownership());
        self.index.apply(event);
    }

    pub fn pool(&mut self, generation: i64, paused: &str) {
        self.apply(pool(generation, json!({annotations::PAUSED: paused}), "10%"));
    }

    pub fn claim(&mut self, name: &str, metadata: Value, is_initialised: bool) {
        self.apply(claim(name, metadata, is_initialised));
        self.node(name, &[]);
    }

    pub fn recorded(&mut self, name: &str, record: &MoveRecord) {
        self.claim(name, json!({"annotations": {annotations::MOVE: json!(record).to_string()}}), true);
    }

    pub fn replacement(&mut self, name: &str, is_initialised: bool) {
        self.claim(name, json!({"annotations": {annotations::REPLACES: "m"}}), is_initialised);
    }

    pub fn node(&mut self, name: &str, taints: &[&str]) {
        self.apply(node(name, taints));
    }
}

fn claim_spec() -> Value {
    json!({"nodeClassRef": {"group": "example.com", "kind": "Class", "name": "default"}, "requirements": []})
}
