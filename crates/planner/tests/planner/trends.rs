//! What a pool's trend changes, in plans and in disruption passes.

use std::sync::Arc;

use tenon_model::{Block, Demand, Fleet, OptimizeFor, Snapshot, Trend};
use tenon_planner::{Plan, Why, disrupt, plan, plan_ahead};

use crate::build::{cpu_limit, launches, machine, node, pod, pool, snapshot};
use crate::moves::{cluster_of, moves, reasons};

fn expected(count: u32) -> Vec<Demand> {
    vec![Demand { shape: Arc::new(pod("web", 1)), count, is_buffer: true }]
}

fn two_pending_pods() -> Snapshot {
    snapshot([pool("general", [machine(2), machine(8)])], [(2, pod("web", 1))])
}

fn ahead(snapshot: &Snapshot, count: u32) -> Option<Plan> {
    plan_ahead(snapshot, &plan(snapshot), &expected(count))
}

#[test]
fn a_launch_takes_the_expected_pods_along_and_names_only_the_real_ones() {
    let plan = ahead(&two_pending_pods(), 14).unwrap();
    assert_eq!(launches(&plan), ["general on-demand c8"; 2]);
    let pods = plan.nodes.iter().flat_map(|node| &node.pods);
    assert!(pods.clone().all(|pods| pods.demand == 0));
    assert_eq!(pods.map(|pods| pods.count).sum::<u32>(), 2);
    assert!(!plan.nodes[0].pods.is_empty());
}

#[test]
fn expected_pods_alone_launch_nothing() {
    let snapshot = Snapshot { nodes: vec![node("running", "a", 2).into()], ..two_pending_pods() };
    assert_eq!(ahead(&snapshot, 6), None);
}

#[test]
fn nothing_is_bought_ahead_where_a_limit_would_be_reached() {
    let mut snapshot = two_pending_pods();
    snapshot.pools[0].limits = cpu_limit(8);
    assert!(ahead(&snapshot, 6).is_some());
    assert_eq!(ahead(&snapshot, 7), None);
}

fn with_trend(mut fleet: Fleet, optimize_for: OptimizeFor, trend: Trend) -> Fleet {
    let terms = fleet.pools.get_mut("general").expect("the fleet has that pool");
    (terms.optimize_for, terms.trend) = (optimize_for, trend);
    fleet
}

#[test]
fn room_that_growth_is_about_to_need_is_kept_and_says_so() {
    let web = pod("web", 1);
    let fleet = cluster_of([machine(8)], &[(8, &[&web; 8]), (8, &[])]).fleet();
    assert_eq!(moves(&fleet), ["Empty n1 ->"]);

    let trend = Trend { growth: 0.1, expected: expected(1), ..Trend::default() };
    let proposal = disrupt(&with_trend(fleet, OptimizeFor::Both, trend));
    assert_eq!((proposal.moves.len(), reasons(&proposal).pop()), (0, Some(Why::KeptForGrowth)));
}

#[test]
fn the_faster_demand_moves_the_emptier_a_node_has_to_be() {
    let web = pod("web", 1);
    let goes = |pods: usize, optimize_for, pace| {
        let mut cluster = cluster_of([machine(16)], &[(16, &vec![&web; pods]), (64, &[&web; 48])]);
        cluster.machines[1].blocks.push(Block::DoNotDisrupt);
        let trend = Trend { pace, ..Trend::default() };
        !moves(&with_trend(cluster.fleet(), optimize_for, trend)).is_empty()
    };
    assert!(goes(14, OptimizeFor::Both, 0.0));
    assert!(!goes(14, OptimizeFor::Both, 0.1));
    assert!(goes(7, OptimizeFor::Both, 0.1));
    assert!(goes(14, OptimizeFor::Cost, 0.1));
    assert!(!goes(7, OptimizeFor::Pods, 0.1));
}

#[test]
fn a_falling_pool_names_the_nodes_to_empty_and_keeps_to_them_until_the_fall_ends() {
    let web = pod("web", 1);
    let full = [&web; 8];
    let mut fleet = cluster_of([machine(8)], &[(8, full.as_slice()); 10]).fleet();
    let next = |fleet: &Fleet, growth| {
        let trend = Trend { growth, ..Trend::default() };
        disrupt(&with_trend(fleet.clone(), OptimizeFor::Both, trend)).next
    };
    assert_eq!(next(&fleet, 0.0), [0; 0]);
    assert_eq!(next(&fleet, -0.25), [0, 1]);

    fleet.candidates[7].is_next = true;
    assert_eq!(next(&fleet, -0.001), [7]);
    assert_eq!(next(&fleet, 0.0), [0; 0]);
}
