//! Which pods of draining nodes would preempt others if they were evicted now.
//!
//! A drain can take long, and meanwhile other pods may take the room that its pods were to have. The scheduler then
//! launches for them, but a successor with a high priority does not wait for that node.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::{Demand, NodePhase, Shape, Snapshot};
use tenon_planner::place_on_running_nodes;

/// Those of the `displaced` shapes that could preempt, and whose pods do not all have room on running nodes.
/// The snapshot's demands are the pending pods.
pub fn without_room(mut snapshot: Snapshot, displaced: Vec<Demand>) -> BTreeSet<Arc<Shape>> {
    // With no pool there is no launch to wait for.
    if snapshot.all_pools().next().is_none() {
        return BTreeSet::new();
    }
    let mut others = std::mem::take(&mut snapshot.demands);
    let mut preempting = Vec::new();
    let lowest = lowest_priority(&snapshot, others.iter().chain(&displaced));
    for pods in displaced {
        if pods.shape.outranks(lowest) { preempting.push(pods) } else { others.push(pods) }
    }
    if preempting.is_empty() {
        return BTreeSet::new();
    }

    // Nothing holds the other pods back, so they may get their room first.
    place_on_running_nodes(&mut snapshot, &others);
    let placed = place_on_running_nodes(&mut snapshot, &preempting);
    for placement in placed {
        preempting[placement.pods.demand].count -= placement.pods.count;
    }
    let has_victim = |shape: &Shape| {
        let running = snapshot.nodes.iter().filter(|node| node.phase == NodePhase::Running);
        let mut residents = running.filter(|node| node.suits(shape)).flat_map(|node| &node.residents);
        residents.any(|pods| shape.outranks(pods.shape.priority))
    };
    let left = preempting.into_iter().filter(|pods| pods.count > 0 && has_victim(&pods.shape));
    left.map(|pods| pods.shape).collect()
}

fn lowest_priority<'a>(snapshot: &Snapshot, unbound: impl Iterator<Item = &'a Demand>) -> i32 {
    let bound = snapshot.nodes.iter().flat_map(|node| &node.residents).map(|pods| pods.shape.priority);
    bound.chain(unbound.map(|pods| pods.shape.priority)).min().unwrap_or(i32::MAX)
}

#[cfg(test)]
mod tests {
    use tenon_model::{Node, Pool, Resources};

    use super::*;

    fn cpus(count: i64, pods: i64) -> Resources {
        [("cpu", count * 1000), ("pods", pods)].into_iter().collect()
    }

    fn pod(size: i64, priority: i32) -> Demand {
        let shape = Shape { priority, requests: cpus(size, 1), ..Shape::default() };
        Demand { shape: Arc::new(shape), count: 1, is_buffer: false }
    }

    fn node(phase: NodePhase, bound: &[Demand]) -> Arc<Node> {
        let mut node = Node { phase, allocatable: cpus(4, 110), ..Node::default() };
        bound.iter().for_each(|pods| node.admit(&pods.shape, pods.count));
        Arc::new(node)
    }

    /// One running node of 4 CPUs has these pods.
    fn cluster(bound: &[Demand]) -> Snapshot {
        let nodes = vec![node(NodePhase::Running, bound)];
        Snapshot { pools: vec![Pool::default()], nodes, ..Snapshot::default() }
    }

    fn must_wait(snapshot: Snapshot, evicted: Demand) -> bool {
        without_room(snapshot, vec![evicted.clone()]).contains(&evicted.shape)
    }

    #[test]
    fn a_pod_waits_while_its_room_is_taken_or_about_to_be() {
        assert!(!must_wait(cluster(&[pod(1, 0)]), pod(3, 10)));
        assert!(must_wait(cluster(&[pod(2, 0)]), pod(3, 10)));
        assert!(must_wait(Snapshot { demands: vec![pod(2, 0)], ..cluster(&[]) }, pod(3, 10)));

        let together = without_room(cluster(&[]), vec![pod(3, 10), pod(2, 0)]);
        assert_eq!(together, [pod(3, 10).shape].into());
    }

    #[test]
    fn a_new_node_ends_the_wait_only_once_it_runs() {
        let with_new_node = |phase| {
            let mut snapshot = cluster(&[pod(2, 0)]);
            snapshot.nodes.push(node(phase, &[]));
            must_wait(snapshot, pod(3, 10))
        };
        let phases = [NodePhase::Launching, NodePhase::Starting, NodePhase::Running];
        assert_eq!(phases.map(with_new_node), [true, true, false]);
    }

    #[test]
    fn a_pod_that_would_preempt_nobody_or_could_get_no_node_does_not_wait() {
        assert!(!must_wait(cluster(&[pod(2, 10)]), pod(3, 10)));
        assert!(!must_wait(Snapshot { pools: Vec::new(), ..cluster(&[pod(2, 0)]) }, pod(3, 10)));

        let mut polite = pod(3, 10);
        Arc::make_mut(&mut polite.shape).never_preempts = true;
        assert!(!must_wait(cluster(&[pod(2, 0)]), polite));
    }
}
