//! What Karpenter would refuse in an object, or read differently.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::json;
use tenon_crds::{EC2NodeClass, Invalid, NodePool, Notice, annotations, from_manifest};

/// Annotations that only Tenon reads, and what happens without them.
const SETTINGS: [(&str, &str); 5] = [
    (annotations::PAUSED, "the pool is no longer paused"),
    (annotations::EXPIRE_WITHIN_BUDGETS, "expired nodes all drain at once"),
    (annotations::BUDGET_TIME_ZONE, "budget schedules are read in UTC"),
    (annotations::ACT_ON_REBALANCE, "rebalance advice replaces no node"),
    (annotations::REPLACE, "the node is not replaced"),
];

pub fn refusals_of_pool(pool: &DynamicObject) -> Vec<String> {
    refusals(from_manifest(json!(pool)).map(|pool: NodePool| (pool.normalised().notices, pool.validate())))
}

pub fn refusals_of_class(class: &DynamicObject) -> Vec<String> {
    refusals(
        from_manifest(json!(class)).map(|class: EC2NodeClass| (class.normalised().notices, class.validate())),
    )
}

fn refusals(read: Result<(Vec<Notice>, Result<(), Invalid>), Invalid>) -> Vec<String> {
    let (notices, validity) = read.unwrap_or_else(|unreadable| (Vec::new(), Err(unreadable)));
    notices.iter().map(Notice::to_string).chain(validity.err().map(|invalid| invalid.to_string())).collect()
}

pub fn ignored_settings(object: &DynamicObject) -> Vec<String> {
    let present = SETTINGS.iter().filter(|(key, _)| object.annotations().contains_key(*key));
    present.map(|(key, effect)| format!("{key}: {effect}")).collect()
}
