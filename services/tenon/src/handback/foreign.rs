//! The objects of other controllers, which a handback leaves as they are.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;
use tenon_cluster::{Ownership, describe_foreign};
use tenon_crds::{NodeClassRef, NodePool, NodePoolSpec, labels};

use super::marks;
use super::report::Entry;

pub struct Foreign {
    /// Each with whose it is, as a clause.
    pools: Vec<(DynamicObject, String)>,
    claims: Vec<(DynamicObject, String)>,
    provider_ids: BTreeSet<String>,
}

impl Foreign {
    /// Leaves only Tenon's own in the lists.
    pub fn take_from(
        pools: &mut Vec<DynamicObject>,
        claims: &mut Vec<DynamicObject>,
        ownership: &Ownership,
    ) -> Self {
        // No more is read than the class, so that an object with another fault is still reviewed.
        let class =
            |spec: &serde_json::Value| NodeClassRef::deserialize(&spec["nodeClassRef"]).unwrap_or_default();
        let pools = take(pools, |pool| {
            let mut spec = NodePoolSpec::default();
            spec.template.spec.node_class_ref = class(&pool.data["spec"]["template"]["spec"]);
            ownership.foreign_kind(&NodePool::new("", spec)).as_ref().map(describe_foreign)
        });
        let claims = take(claims, |claim| {
            ownership.foreign_kind(&class(&claim.data["spec"])).as_ref().map(describe_foreign)
        });
        let provider_ids = claims.iter().filter_map(|(claim, _)| claim.data["status"]["providerID"].as_str());
        Self { provider_ids: provider_ids.map(str::to_owned).collect(), pools, claims }
    }

    pub fn has_node(&self, node: &Node) -> bool {
        let provider_id = node.spec.as_ref().and_then(|spec| spec.provider_id.as_ref());
        let pool = node.labels().get(labels::NODE_POOL);
        provider_id.is_some_and(|id| self.provider_ids.contains(id))
            || self.pools.iter().any(|(foreign, _)| foreign.metadata.name.as_ref() == pool)
    }

    /// Every pool, and the claims that Tenon has marked, since `--plugins` may have been forgotten.
    pub fn entries(&self) -> Vec<Entry> {
        let pools = self.pools.iter().map(|pool| ("NodePool", pool));
        let marked = self.claims.iter().filter(|(claim, _)| marks::on_claim(claim).is_some());
        let all = pools.chain(marked.map(|claim| ("NodeClaim", claim)));
        all.flat_map(|(kind, (object, whose))| Entry::each(kind, &object.name_any(), vec![whose.clone()]))
            .collect()
    }
}

fn take(
    objects: &mut Vec<DynamicObject>,
    whose: impl Fn(&DynamicObject) -> Option<String>,
) -> Vec<(DynamicObject, String)> {
    let mut taken = Vec::new();
    for object in std::mem::take(objects) {
        match whose(&object) {
            Some(whose) => taken.push((object, whose)),
            None => objects.push(object),
        }
    }
    taken
}
