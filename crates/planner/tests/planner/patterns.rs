//! Nodes that hold only a few pods each.

use itertools::Itertools;
use tenon_model::{Pool, Snapshot};
use tenon_planner::{Plan, plan};

use crate::build::*;

/// Sets of three pods that each fill a node of 100 CPUs exactly, so the best plan has one node for each.
fn triples(count: i64, pool: Pool) -> Snapshot {
    let sizes = (0..count).flat_map(|number| {
        let (large, small) = (38 + number * 7 % 12, 25 + number * 3 % 5);
        [large, small, 100 - large - small]
    });
    let counts = sizes.sorted().dedup_with_count();
    snapshot([pool], counts.map(|(count, cpus)| (count as u32, pod(&format!("app-{cpus}"), cpus))))
}

fn assert_holds_every_pod_once(snapshot: &Snapshot, plan: &Plan) {
    assert!(plan.nodes.iter().all(|node| node.requests.fits_in(&node.launch.allocatable)));
    let mut planned = vec![0; snapshot.demands.len()];
    plan.nodes.iter().flat_map(|node| &node.pods).for_each(|pods| planned[pods.demand] += pods.count);
    assert_eq!(planned, snapshot.demands.iter().map(|demand| demand.count).collect_vec());
}

#[test]
fn large_pods_get_the_partners_that_fill_their_nodes() {
    let snapshot = triples(120, pool("general", [machine(100)]));
    let plan = plan(&snapshot);
    assert_holds_every_pod_once(&snapshot, &plan);
    assert!(plan.nodes.len() <= 121, "{} nodes", plan.nodes.len());
}

#[test]
fn cheaper_patterns_are_not_taken_if_they_would_exceed_a_limit() {
    // Small nodes cost far less for a CPU, but most pods leave part of one empty.
    let mut small = machine(50);
    small.offerings.iter_mut().for_each(|offering| offering.price = 30.0);
    for limit in [12_600, 13_500, 15_000, 20_000] {
        let types = [machine(100), small.clone()];
        let snapshot = triples(120, Pool { limits: cpu_limit(limit), ..pool("general", types) });
        let plan = plan(&snapshot);
        assert_holds_every_pod_once(&snapshot, &plan);
        assert!(plan.nodes.iter().map(|node| node.launch.largest_capacity.cpu).sum::<i64>() <= limit * 1000);
    }
}
