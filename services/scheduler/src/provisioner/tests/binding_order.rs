use tenon_model::{Demand, Snapshot, Toleration};

use super::super::binding_order::matters;
use super::*;

/// `nodes` nodes of 4 CPUs each get these pods.
fn order_matters(pods: &[(Shape, u32)], nodes: u32, daemon: Option<Shape>) -> bool {
    let demand = |(shape, count): &(Shape, u32)| Demand {
        shape: Arc::new(shape.clone()),
        count: count * nodes,
        is_buffer: false,
    };
    let snapshot = Snapshot {
        demands: pods.iter().map(demand).collect(),
        daemons: daemon.map(Arc::new).into_iter().collect(),
        ..Snapshot::default()
    };
    let pods = pods.iter().enumerate().map(|(demand, (_, count))| Pods { demand, count: *count }).collect();
    matters(&snapshot, &vec![PlannedNode { pods, ..new_node("pool", 0) }; nodes as usize])
}

#[test]
fn small_pods_can_take_the_room_of_large_ones_which_is_borne_in_a_small_plan() {
    let pods = [(shape(1), 1), (shape(3), 1)];
    assert!(order_matters(&pods, 3, None));
    assert!(!order_matters(&pods, 2, None));
}

#[test]
fn pods_that_fit_in_any_order_get_no_seats_however_many_or_unlike_they_are() {
    assert!(!order_matters(&[(shape(1), 4)], 10, None));
    assert!(!order_matters(&[(shape(1), 2), (shape(2), 1)], 5000, None));
}

#[test]
fn a_spreading_pod_can_lose_its_room_only_to_one_of_another_workload() {
    assert!(!order_matters(&[(spreading(1, false), 4)], 10, None));
    assert!(order_matters(&[(spreading(1, false), 2), (shape(1), 2)], 10, None));
}

#[test]
fn a_few_unlike_pods_bring_no_seats_for_thousands_that_spread() {
    let with_unlike = |unlike: u32| {
        let demand = |shape, count| Demand { shape: Arc::new(shape), count, is_buffer: false };
        let demands = vec![demand(spreading(1, false), 4 * (5000 - unlike)), demand(shape(4), unlike)];
        let node = |demand, count| PlannedNode { pods: vec![Pods { demand, count }], ..new_node("pool", 0) };
        let nodes = [vec![node(0, 4); 5000 - unlike as usize], vec![node(1, 1); unlike as usize]].concat();
        matters(&Snapshot { demands, ..Snapshot::default() }, &nodes)
    };
    assert_eq!([1, 50, 500].map(with_unlike), [false, false, true]);
}

#[test]
fn pods_can_take_the_room_only_of_a_daemon_that_waits_for_the_node_to_be_ready() {
    assert!(order_matters(&[(shape(1), 3)], 10, Some(shape(1))));
    let early = Shape { tolerations: vec![Toleration::default()], ..shape(1) };
    assert!(!order_matters(&[(shape(1), 3)], 10, Some(early)));
}

#[test]
fn nodes_that_were_bought_to_spread_pods_are_held_if_the_first_ones_could_take_them_all() {
    for pod in preferring_to_spread(1).into_iter().chain([spreading(1, false)]) {
        assert!(order_matters(&[(pod.clone(), 1)], 10, None));
        assert!(!order_matters(&[(pod, 4)], 10, None));
    }
}
