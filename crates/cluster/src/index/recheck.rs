//! Judges pods that were read past the watch, just before their node is drained.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use tenon_model::{Block, Motive, labels};

use super::Index;
use crate::store::qualified_name;
use crate::{moves, pods, translate};

impl Index {
    /// Why a claim that was free to go for this motive no longer is. Its replacements may have taken minutes.
    pub fn revocation(&self, claim: &str, motive: Motive, now: Timestamp) -> Option<String> {
        let record = self.claims.get(claim).filter(|record| !record.deleting)?;
        let pool = record.labels.get(labels::NODE_POOL)?;
        if self.pools.get(pool)?.rules.as_ref()?.forbids(motive, now) {
            return Some(format!("a budget of NodePool {pool} now allows no node to go as {motive}"));
        }
        let is_outdated =
            record.standing.outdated.is_some() || record.standing.expires_at.is_some_and(|at| at <= now);
        (motive == Motive::Drifted && !is_outdated).then(|| format!("NodeClaim {claim} is no longer drifted"))
    }

    /// What this pod means for taking its node away, by the watched PodDisruptionBudgets.
    pub fn block_of(&self, pod: &Pod, now: Timestamp) -> Option<Block> {
        let name = || qualified_name(pod);
        if pods::is_protected(pod, now) {
            return Some(Block::ProtectedPod { pod: name() });
        }
        if pods::could_return(pod) {
            return Some(Block::ToleratesEveryTaint { pod: name() });
        }
        let shape = match translate::pod_shape(pod) {
            Err(cause) if pods::is_reschedulable(pod) => {
                return Some(Block::UnplannablePod { pod: name(), cause: cause.to_string() });
            }
            shape => shape.or_else(|_| translate::footprint(pod)).ok()?,
        };
        if !pods::is_active(pod) || pods::stays_with_node(pod) {
            return None;
        }
        if let Some(block) = moves::workload_of(pod).and_then(|name| self.controller_block(&name)) {
            return Some(block);
        }
        let mut budgets = self.budgets_covering(&shape);
        let (key, budget) = budgets.next()?;
        if budgets.next().is_some() {
            return Some(Block::SeveralPodBudgets { pod: name() });
        }
        let is_spared = budget.spares_unready && pods::is_unready(pod);
        (budget.exhausted && !is_spared).then(|| Block::PodBudget { budget: key.to_string() })
    }
}
