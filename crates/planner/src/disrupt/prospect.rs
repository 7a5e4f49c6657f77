//! The candidates, with their pods as demands of one snapshot.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Block, Candidate, Demand, Fleet, Motive, Node, NodePhase, Snapshot};

use crate::Pods;
use crate::offers::Tariff;

/// A candidate as the search sees it.
pub struct Prospect<'f> {
    pub candidate: &'f Candidate,
    pub node: &'f Node,
    pub pods: Vec<Pods>,
    /// Per hour, with overlays and the per-node price.
    pub price: f64,
    /// What it weighs to disturb the node: 1 for itself, and the cost of each of its pods.
    pub weight: f64,
}

impl Prospect<'_> {
    /// Its index in the snapshot.
    pub fn id(&self) -> usize {
        self.candidate.node
    }

    pub fn is_empty(&self) -> bool {
        self.candidate.tenants.iter().all(|tenant| tenant.cost <= 0.0)
    }

    /// Whether pods may be moved there if consolidation leaves it.
    pub fn may_take_pods(&self) -> bool {
        self.candidate.outdated.is_none() && !self.candidate.goes_soon && !self.is_empty()
    }

    /// What the work that its Jobs have done has cost.
    pub fn job_cost(&self) -> f64 {
        self.price * self.candidate.job_hours
    }

    pub fn evictions(&self) -> u32 {
        self.pods.iter().map(|pods| pods.count).sum()
    }

    /// What forbids a move for this motive. A block that lasts is named before one that passes.
    pub fn block(&self, motive: Motive) -> Option<&Block> {
        if self.node.phase != NodePhase::Running {
            return Some(&Block::Starting);
        }
        let Candidate { blocks, has_grace_period, .. } = self.candidate;
        blocks
            .iter()
            .filter(|block| block.stops(motive, *has_grace_period))
            .min_by_key(|block| block.is_passing())
    }

    /// Whether nothing forbids a move for long. A PodDisruptionBudget that allows no eviction may never do so,
    /// unless the node was free to go a moment ago.
    pub fn may_go(&self, motive: Motive) -> bool {
        let has_spent_budget =
            || self.candidate.blocks.iter().any(|block| matches!(block, Block::PodBudget { .. }));
        self.block(motive)
            .is_none_or(|block| block.is_passing() && (self.candidate.is_next || !has_spent_budget()))
    }
}

/// The fleet's snapshot with one more demand for each shape that a candidate runs, and the candidates.
pub fn pose(fleet: &Fleet) -> (Snapshot, Vec<Prospect<'_>>) {
    let mut snapshot = fleet.snapshot.clone();
    let tariff = Tariff::new(&fleet.snapshot);
    let mut demand_of_shape = FxHashMap::default();
    let mut prospects = Vec::with_capacity(fleet.candidates.len());
    for candidate in &fleet.candidates {
        let Some(node) = fleet.snapshot.nodes.get(candidate.node) else { continue };
        let mut prospect =
            Prospect { candidate, node, pods: Vec::new(), price: tariff.appraise(node).0, weight: 1.0 };
        for tenant in candidate.tenants.iter().filter(|tenant| tenant.count > 0) {
            let demand = *demand_of_shape.entry(Arc::as_ptr(&tenant.shape)).or_insert_with(|| {
                snapshot.demands.push(Demand { shape: tenant.shape.clone(), count: 0, is_buffer: false });
                snapshot.demands.len() - 1
            });
            snapshot.demands[demand].count += tenant.count;
            prospect.pods.push(Pods { demand, count: tenant.count });
            prospect.weight += tenant.cost.max(0.0) * f64::from(tenant.count);
        }
        prospects.push(prospect);
    }
    (snapshot, prospects)
}
