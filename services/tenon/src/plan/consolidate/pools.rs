//! The moves, added up by pool. Scripts rely on these fields: add to them, and never change one.

use std::collections::BTreeMap;

use serde::Serialize;
use tenon_model::{Fleet, Resources};
use tenon_planner::Proposal;

use crate::plan::json::tidy;

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolTotals {
    pub node_pool: String,
    pub before: Size,
    pub after: Size,
    /// Of the nodes before.
    pub unpriced_nodes: u32,
    /// Of the others.
    pub price_per_hour: f64,
    /// The moves of its nodes, wherever their replacements are.
    pub moves: u32,
    pub unpriced_moves: u32,
    /// Of the others.
    pub saving_per_hour: f64,
    pub evictions: u32,
}

/// CPU is in thousandths, and memory in bytes.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Size {
    pub nodes: u32,
    pub cpu_allocatable: i64,
    pub cpu_requested: i64,
    pub memory_allocatable: i64,
    pub memory_requested: i64,
}

impl Size {
    fn of(nodes: u32, allocatable: &Resources, requested: &Resources) -> Self {
        Self {
            nodes,
            cpu_allocatable: allocatable.cpu,
            cpu_requested: requested.cpu,
            memory_allocatable: allocatable.memory,
            memory_requested: requested.memory,
        }
    }

    fn add(&mut self, other: Self) {
        self.nodes += other.nodes;
        self.cpu_allocatable = self.cpu_allocatable.saturating_add(other.cpu_allocatable);
        self.cpu_requested = self.cpu_requested.saturating_add(other.cpu_requested);
        self.memory_allocatable = self.memory_allocatable.saturating_add(other.memory_allocatable);
        self.memory_requested = self.memory_requested.saturating_add(other.memory_requested);
    }

    pub fn cpu_share(&self) -> f64 {
        share(self.cpu_requested as f64, self.cpu_allocatable as f64)
    }

    pub fn memory_share(&self) -> f64 {
        share(self.memory_requested as f64, self.memory_allocatable as f64)
    }
}

pub fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

impl PoolTotals {
    pub fn sum<'a>(name: &str, pools: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self { node_pool: name.to_owned(), ..Self::default() };
        for pool in pools {
            sum.before.add(pool.before);
            sum.after.add(pool.after);
            sum.unpriced_nodes += pool.unpriced_nodes;
            sum.price_per_hour += pool.price_per_hour;
            sum.moves += pool.moves;
            sum.unpriced_moves += pool.unpriced_moves;
            sum.saving_per_hour += pool.saving_per_hour;
            sum.evictions += pool.evictions;
        }
        sum
    }

    pub fn priced_nodes(&self) -> u32 {
        self.before.nodes - self.unpriced_nodes
    }

    /// `None` if it has nodes, and none with a known price.
    pub fn known_price(&self) -> Option<f64> {
        (self.unpriced_nodes == 0 || self.priced_nodes() > 0).then_some(self.price_per_hour)
    }

    /// `None` if neither its price nor the saving of any of its moves is known.
    pub fn known_saving(&self) -> Option<f64> {
        let is_known = self.unpriced_moves == 0 || self.moves > self.unpriced_moves;
        self.known_price().filter(|_| is_known).map(|_| self.saving_per_hour)
    }
}

/// Those that save the most come first. `price` is that of a node, and `saving` that of a move.
pub fn add_up<'a>(
    fleet: &'a Fleet,
    proposal: &'a Proposal,
    price: impl Fn(usize) -> Option<f64>,
    saving: impl Fn(&tenon_planner::Move) -> Option<f64>,
) -> Vec<PoolTotals> {
    let mut pools = BTreeMap::<&str, PoolTotals>::new();
    // For each node that stays, what its pods request afterwards.
    let mut staying = BTreeMap::<usize, Resources>::new();
    let pool_of = |node: usize| fleet.snapshot.nodes[node].pool().unwrap_or("(none)");

    for at in fleet.candidates.iter().map(|candidate| candidate.node) {
        let (node, pool) = (&fleet.snapshot.nodes[at], pools.entry(pool_of(at)).or_default());
        pool.before.add(Size::of(1, &node.allocatable, &node.requested));
        match price(at) {
            Some(price) => pool.price_per_hour += price,
            None => pool.unpriced_nodes += 1,
        }
        staying.insert(at, node.requested.clone());
    }
    for each in &proposal.moves {
        let pool = pools.entry(&each.pool).or_default();
        pool.moves += 1;
        pool.evictions += each.evictions();
        match saving(each) {
            Some(saving) => pool.saving_per_hour += saving,
            None => pool.unpriced_moves += 1,
        }
        for node in &each.nodes {
            staying.remove(node);
        }
        for (node, pods) in &each.placed {
            staying.entry(*node).and_modify(|requested| *requested += &pods.shape.requests.times(pods.count));
        }
        for new in &each.replacements {
            let size = Size::of(1, &new.launch.allocatable, &new.requests);
            pools.entry(&new.launch.pool).or_default().after.add(size);
        }
    }
    for (at, requested) in staying {
        let size = Size::of(1, &fleet.snapshot.nodes[at].allocatable, &requested);
        pools.entry(pool_of(at)).or_default().after.add(size);
    }

    let named = pools.into_iter().map(|(name, pool)| PoolTotals {
        node_pool: name.to_owned(),
        price_per_hour: tidy(pool.price_per_hour),
        saving_per_hour: tidy(pool.saving_per_hour),
        ..pool
    });
    let mut pools: Vec<_> = named.collect();
    pools.sort_by(|a, b| {
        b.saving_per_hour.total_cmp(&a.saving_per_hour).then(b.before.nodes.cmp(&a.before.nodes))
    });
    pools
}
