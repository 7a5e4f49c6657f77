//! How much of each pool's limits, and of the cluster's caps, is in use.

use std::collections::BTreeMap;

use itertools::Itertools;
use tenon_cluster::Index;
use tenon_model::{Limits, Node, NodePhase, Resources, Snapshot, format_quantity};
use tenon_planner::NodePrices;

#[derive(Debug, Clone, PartialEq)]
pub struct LimitUse {
    /// `None` for a cap on all pools.
    pub pool: Option<String>,
    /// The field or the flag, such as `spec.limits.cpu`.
    pub setting: String,
    pub limit: String,
    pub used: String,
    /// It has nodes, and no room for another like the smallest of them.
    pub is_reached: bool,
}

pub fn limits_in_use(index: &Index, snapshot: &Snapshot) -> Vec<LimitUse> {
    let staying = snapshot.nodes.iter().map(|node| &**node).filter(|node| node.phase != NodePhase::Leaving);
    let mut by_pool = BTreeMap::<&str, Vec<&Node>>::new();
    for node in staying {
        if let Some(pool) = node.launching_pool() {
            by_pool.entry(pool).or_default().push(node);
        }
    }

    let mut all = Vec::new();
    for pool in index.dynamic_pools() {
        let nodes = by_pool.get(pool.name.as_str()).map_or(&[][..], Vec::as_slice);
        for (resource, &limit) in &pool.limits.0 {
            let in_use = of_resource(format!("spec.limits.{resource}"), resource, limit, nodes);
            all.push(LimitUse { pool: Some(pool.name.clone()), ..in_use });
        }
    }
    let (cap, nodes) = (snapshot.policy.cap, by_pool.into_values().concat());
    all.extend(cap.nodes.map(|most| of_resource("--max-nodes".into(), Limits::NODES, most.into(), &nodes)));
    all.extend(cap.cpu.map(|most| of_resource("--max-cpu".into(), Resources::CPU, most, &nodes)));
    all.extend(cap.price.map(|most| of_price(most, &nodes, snapshot)));
    all
}

fn of_resource(setting: String, resource: &str, limit: i64, nodes: &[&Node]) -> LimitUse {
    let amount = |node: &&Node| if resource == Limits::NODES { 1 } else { node.capacity.get(resource) };
    // Nodes that have none of a resource, such as GPUs, are not held back by its limit.
    let amounts = nodes.iter().map(amount).filter(|amount| *amount > 0);
    let used = amounts.clone().fold(0, i64::saturating_add);
    let in_words = |amount: i64| match Resources::is_bytes(resource) {
        true => format!("{:.1}Gi", amount as f64 / f64::from(1 << 30)),
        false => format_quantity(resource, amount),
    };
    let is_reached = amounts.min().is_some_and(|smallest| used.saturating_add(smallest) > limit);
    LimitUse { pool: None, setting, limit: in_words(limit), used: in_words(used), is_reached }
}

fn of_price(limit: f64, nodes: &[&Node], snapshot: &Snapshot) -> LimitUse {
    let node_prices = NodePrices::new(snapshot);
    let prices: Vec<f64> = nodes.iter().map(|node| node_prices.appraise(node).0).collect();
    let used = crate::cost::total(prices.iter().copied());
    LimitUse {
        pool: None,
        setting: "--max-price".to_owned(),
        limit: limit.to_string(),
        used: format!("{used:.4}"),
        is_reached: prices.into_iter().reduce(f64::min).is_some_and(|cheapest| used + cheapest > limit),
    }
}
