//! Whether a wave's replacements should be held for the pods that were planned on them.

use std::sync::Arc;

use tenon_model::{Node, Resources};

use super::Move;

/// An open replacement draws the first successors, whatever their size, and then lacks room for the planned ones.
/// A held one gets only those that fit nowhere else. But it also sends the others to the nodes that go next, from
/// where they would be evicted again. So it is held unless those have room for half of its pods.
pub fn pays(moves: &[Move], next: &[usize], nodes: &[Arc<Node>]) -> bool {
    let (mut total, mut count) = (Resources::default(), 0);
    for pods in moves.iter().flat_map(|each| &each.replacements).flat_map(|new| &new.pods) {
        total += &pods.shape.requests.times(pods.count);
        count += pods.count;
    }
    let average_pods_that_fit = |node: &Node| {
        let fitting = |(name, needed): (&str, i64)| {
            let room = node.allocatable.get(name).saturating_sub(node.requested.get(name)).max(0);
            (room as f64 * f64::from(count) / needed as f64).floor()
        };
        total.iter().map(fitting).reduce(f64::min).unwrap_or(0.0)
    };
    let strays: f64 = next.iter().map(|&node| average_pods_that_fit(&nodes[node])).sum();
    2.0 * strays < f64::from(count)
}
