//! Judges pods that were read past the watch, just before their node is drained.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use tenon_model::Block;

use super::Index;
use super::tenancy::disrupted_taint;
use crate::store::qualified_name;
use crate::{pods, translate};

impl Index {
    /// What this pod means for taking its node away, by the watched PodDisruptionBudgets.
    pub fn block_of(&self, pod: &Pod, now: Timestamp) -> Option<Block> {
        let name = || qualified_name(pod);
        if pods::is_protected(pod, now) {
            return Some(Block::ProtectedPod { pod: name() });
        }
        let shape = match translate::pod_shape(pod) {
            Err(cause) if pods::is_reschedulable(pod) => {
                return Some(Block::UnplannablePod { pod: name(), cause: cause.to_string() });
            }
            shape => shape.or_else(|_| translate::footprint(pod)).ok()?,
        };
        if !pods::is_active(pod) || pods::is_static(pod) || shape.tolerates(&disrupted_taint()) {
            return None;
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
