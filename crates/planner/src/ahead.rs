//! Buys room for the pods that a growing pool expects, whenever nodes have to be launched anyway.
//!
//! A pool that grows steadily would otherwise launch a few small nodes for every batch, and each batch would wait.

use tenon_model::{Demand, Snapshot};

use crate::{Plan, Pods, plan};

/// A plan in place of `needed` whose nodes also hold the `expected` pods. It does not name those, so a node may have no pods.
///
/// `None` if there is room for them already, or if any pod or expected pod is left out, as at a limit.
pub fn plan_ahead(snapshot: &Snapshot, needed: &Plan, expected: &[Demand]) -> Option<Plan> {
    if needed.nodes.is_empty() || expected.is_empty() {
        return None;
    }
    let demands = [&snapshot.demands, expected].concat();
    let mut ahead = plan(&Snapshot { demands, ..snapshot.clone() });

    let is_real = |pods: &Pods| pods.demand < snapshot.demands.len();
    let left_out = |plan: &Plan| plan.unschedulable.iter().map(|refused| refused.pods).collect::<Vec<_>>();
    let buys_ahead = !ahead.nodes.iter().flat_map(|node| &node.pods).all(is_real);
    if !buys_ahead || left_out(&ahead) != left_out(needed) {
        return None;
    }
    ahead.placed.retain(|placement| is_real(&placement.pods));
    ahead.nodes.iter_mut().for_each(|node| ahead.passed_over.retain_pods(node, is_real));
    ahead.nodes.sort_by_key(|node| node.pods.is_empty());
    Some(ahead)
}
