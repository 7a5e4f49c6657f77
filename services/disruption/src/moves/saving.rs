//! What a finished move really saves.

use std::collections::BTreeMap;

use itertools::Itertools;
use tenon_cluster::Index;
use tenon_model::{Node, Snapshot};
use tenon_planner::Tariff;

use super::Move;
use crate::objects::Objects;

/// Per hour: the old nodes' price, less the replacements as they were launched, less a share of each node that
/// provisioning launched for successors that found no room.
pub fn real_saving(finished: &Move, objects: &Objects, snapshot: &Snapshot, index: &Index) -> f64 {
    let nodes: BTreeMap<&str, &Node> =
        snapshot.nodes.iter().map(|node| (node.name.as_str(), &**node)).collect();
    let tariff = Tariff::new(snapshot);
    let price = |node: &str| nodes.get(node).map_or(0.0, |node| tariff.appraise(node).0);

    let claims = objects.claims.entries().values();
    let replacements = claims.filter(|claim| claim.replaces.as_ref() == Some(&finished.record.id));
    let replacements: f64 = replacements.filter_map(|claim| claim.node.as_deref()).map(price).sum();

    let is_leftover = |node: &&str| {
        let claim = index.claim_of_node(node).and_then(|name| objects.claim(name));
        claim.is_some_and(|claim| claim.replaces.is_none() && claim.created_at >= finished.successors.since())
    };
    let leftovers =
        finished.successors.nodes().filter(is_leftover).counts().into_iter().map(|(node, successors)| {
            let tenants = index.pods_on(node).filter(|pod| !pod.is_daemon).count().max(successors);
            price(node) * successors as f64 / tenants as f64
        });
    finished.record.price - replacements - leftovers.sum::<f64>()
}
