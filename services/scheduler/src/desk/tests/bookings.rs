use tenon_model::{AffinityTerm, HostPort};

use super::super::detours::REGROUPING;
use super::super::ledger::{MAX_PATIENCE, ORPHAN_GRACE, PATIENCE};
use super::super::queue::ERROR_LAG;
use super::*;
use crate::planned_pods::RecordedPlan;

#[test]
fn an_ordered_claim_counts_with_its_pods_before_the_watch_shows_it() {
    let mut world = World::new();
    world.add(shape(2), &["a", "b"]);
    let name = world.order(vec![new_node("pool", 2)])[0].name.clone();
    assert_eq!(world.demanded(), 0);

    world.add(shape(1), &["c"]);
    let node = world.pass().unwrap().snapshot.nodes.remove(0);
    assert_eq!((node.pool(), node.phase), (Some("pool"), NodePhase::Launching));
    assert_eq!((&node.capacity, &node.requested), (&cpus(8), &cpus(4)));

    world.show(&name, NodePhase::Starting, true);
    let nodes = world.pass().unwrap().snapshot.nodes;
    assert_eq!((nodes.len(), &nodes[0].requested), (1, &cpus(4)));
}

#[test]
fn equal_launches_share_a_batch() {
    let mut world = World::new();
    world.add(shape(4), &["a", "b", "c"]);
    let orders = world.order(vec![new_node("x", 1), new_node("y", 1), new_node("x", 1)]);
    let places =
        orders.iter().map(|order| (order.launch.pool.as_str(), order.batch.index, order.batch.count));
    assert_eq!(places.collect::<Vec<_>>(), [("x", 0, 2), ("x", 1, 2), ("y", 0, 1)]);
    assert_eq!(orders[0].batch.id, orders[1].batch.id);
    assert_ne!(orders[0].batch.id, orders[2].batch.id);
}

#[test]
fn the_claim_of_a_pool_with_a_long_name_can_be_a_taints_value() {
    let mut world = World::new();
    world.add(shape(4), &["a"]);
    let pool = format!("{}.{}", "p".repeat(56), "q".repeat(6));
    assert_eq!(*world.order(vec![new_node(&pool, 1)])[0].name, format!("{}-cdfgh", "p".repeat(56)));
}

#[test]
fn a_pod_is_planned_again_when_its_claim_leaves() {
    let mut world = World::new();
    world.add(shape(2), &["a"]);
    let name = world.order(vec![new_node("pool", 1)])[0].name.clone();
    let first_launch = world.now;
    world.wait(MOMENT);
    assert_eq!(world.desk.refusal_spells(), [], "a launch that is only slow prolongs no exclusion");
    world.fail(&name, FailureCause::InsufficientCapacity);
    world.wait(REGROUPING);
    assert_eq!(world.demanded(), 1);

    let name = world.order(vec![new_node("other", 1)])[0].name.clone();
    world.wait(MAX_PATIENCE);
    world.reconcile();
    assert_eq!(world.desk.refusal_spells(), [first_launch..=first_launch + MOMENT + ERROR_LAG]);
    world.show(&name, NodePhase::Starting, true);
    world.reconcile();
    assert_eq!(world.desk.refusal_spells(), []);
}

#[test]
fn a_booking_outlasts_any_boot_and_runs_out_on_an_open_node() {
    let mut world = World::new();
    world.show("node", NodePhase::Starting, true);
    world.add(shape(2), &["a"]);
    world.place("node", 1);
    world.wait(MAX_PATIENCE * 2);
    assert_eq!(world.demanded(), 0);

    world.show("node", NodePhase::Running, true);
    world.wait(PATIENCE - MOMENT);
    assert_eq!(world.demanded(), 0);
    world.wait(MOMENT);
    assert_eq!(world.demanded(), 1);
}

#[test]
fn progress_extends_a_booking_up_to_a_cap() {
    let mut world = World::new();
    world.show("node", NodePhase::Running, false);
    world.add(shape(1), &["stuck"]);
    world.place("node", 1);
    let opened = world.now;
    while world.now < opened + MAX_PATIENCE {
        assert_eq!(world.demanded(), 0);
        let uid = format!("{:?}", world.now);
        world.add(shape(0), &[&uid]);
        world.place("node", 1);
        world.bind(&uid, 0, "node");
        world.wait(PATIENCE / 2);
    }
    assert_eq!(world.demanded(), 1);
}

#[test]
fn a_pod_whose_room_was_taken_is_planned_again() {
    let mut world = World::new();
    world.show("node", NodePhase::Running, false);
    world.add(shape(2), &["a", "b"]);
    world.place("node", 2);
    world.bind("stranger", 1, "node");
    assert_eq!(world.demanded(), 1);
}

#[test]
fn a_pod_whose_room_was_taken_gets_the_launching_claim_of_the_taker() {
    let mut world = World::new();
    world.add(shape(4), &["a", "b"]);
    let orders = world.order(vec![new_node("default", 1), new_node("default", 1)]);
    let [early, late] = [0, 1].map(|index| orders[index].name.clone());
    world.show(&early, NodePhase::Running, false);
    world.bind("b", 4, &early);
    assert_eq!(world.demanded(), 0);
    assert_eq!(world.news()["a"], Verdict::Seat(late));
}

#[test]
fn a_stand_in_whose_room_a_successor_took_needs_no_new_node() {
    let mut world = World::new();
    let displaced = |count| [StandIns { buffer: None, shape: Arc::new(shape(4)), count }];
    world.desk.set_stand_ins(displaced(2), world.now);
    let orders = world.order(vec![new_node("default", 1), new_node("default", 1)]);
    let early = orders[0].name.clone();
    world.show(&early, NodePhase::Running, false);
    world.desk.set_stand_ins(displaced(1), world.now);
    world.bind("successor", 4, &early);
    assert_eq!(world.demanded(), 0);
}

#[test]
fn a_pod_that_the_index_has_seen_bound_is_dropped() {
    let mut world = World::new();
    world.show("node", NodePhase::Running, false);
    world.bind("a", 1, "node");
    world.add(shape(1), &["a", "b"]);
    assert_eq!(world.demanded(), 1);
}

#[test]
fn a_new_leader_books_pods_on_their_last_live_seat() {
    let mut world = World::new();
    world.show("first", NodePhase::Starting, true);
    world.show("second", NodePhase::Launching, true);
    world.show("leaving", NodePhase::Leaving, true);
    let seats = ["first", "second", "leaving", "gone"].map(String::from).into();
    world.desk.add_pods(
        STREAM,
        Arc::new(shape(1)),
        vec![Arrival { uid: "a".into(), seats, can_be_seated: true, created_at: 0 }],
    );
    assert_eq!(world.demanded(), 0);
    assert_eq!(world.news()["a"], Verdict::Seat("second".into()));
}

#[test]
fn bookings_survive_a_broken_stream_for_a_while() {
    let mut world = World::new();
    world.add(shape(2), &["back", "lost"]);
    let name = world.order(vec![new_node("pool", 2)])[0].name.clone();
    world.news();
    world.desk.close_stream(STREAM, world.now);
    world.wait(ORPHAN_GRACE - MOMENT);
    world.reconcile();

    world.add(shape(2), &["back"]);
    assert_eq!(world.demanded(), 0);
    assert_eq!(world.news(), [("back".to_owned(), Verdict::Seat(name))].into());
    world.wait(MOMENT);
    world.reconcile();
    assert_eq!(world.desk.pod_counts(), (1, 0));
}

#[test]
fn a_pod_in_two_shards_counts_once_and_stays_until_both_drop_it() {
    let mut world = World::new();
    let arrival = Arrival { uid: "a".into(), seats: Vec::new(), can_be_seated: true, created_at: 0 };
    world.add(shape(1), &["a"]);
    world.desk.add_pods(StreamId(2), Arc::new(shape(1)), vec![arrival]);
    world.desk.remove_pod(STREAM, "a", world.now);
    assert_eq!(world.demanded(), 1);
    world.desk.remove_pod(StreamId(2), "a", world.now);
    assert_eq!(world.demanded(), 0);
}

#[test]
fn an_evicted_pods_replacement_takes_over_the_claim_that_was_ordered_for_it() {
    let mut world = World::new();
    world.desk.set_stand_ins([StandIns { buffer: None, shape: Arc::new(shape(2)), count: 1 }], world.now);
    let order = world.order(vec![new_node("pool", 1)]).remove(0);
    assert_eq!(order.seats, 0);
    assert_eq!(world.demanded(), 0);

    world.desk.set_stand_ins([], world.now);
    world.reconcile();
    world.add(shape(2), &["replacement"]);
    assert_eq!(world.demanded(), 0);
    assert_eq!(world.news()["replacement"], Verdict::OnClaim(order.name));
}

#[test]
fn no_claim_is_ordered_for_pods_that_left_during_the_pass() {
    let mut world = World::new();
    world.add(shape(4), &["a", "b"]);
    let pass = world.pass().unwrap();
    world.desk.remove_pod(STREAM, "a", world.now);
    let nodes = vec![new_node("pool", 1), new_node("pool", 1)];
    assert_eq!(world.finish(pass, Decision { nodes, ..Decision::default() }).len(), 1);
}

#[test]
fn a_new_leader_books_pods_where_they_were_planned() {
    let add_pods = |world: &mut World| {
        world.add(shape(1), &["small-1", "small-2"]);
        world.add(shape(3), &["large-1", "large-2"]);
    };
    let mut first = World::new();
    add_pods(&mut first);
    let one_of_each = [0, 1].map(|demand| Pods { demand, count: 1 }).to_vec();
    let orders = first.order(vec![PlannedNode { pods: one_of_each, ..new_node("pool", 0) }; 2]);
    let record = |order: &Order| {
        (order.name.to_string(), RecordedPlan { pods: order.planned_pods.clone(), created_at: 0 })
    };

    let mut world = World::new();
    world.show(&orders[0].name, NodePhase::Launching, true);
    world.show(&orders[1].name, NodePhase::Starting, true);
    let plans = orders.iter().map(record).collect();
    world.desk.recover_plans(&world.view, &plans);
    add_pods(&mut world);
    let seats = vec![orders[0].name.to_string()];
    let seated = Arrival { uid: "large-2".into(), seats, can_be_seated: true, created_at: 0 };
    let newer = Arrival { uid: "newer".into(), seats: Vec::new(), can_be_seated: true, created_at: 1 };
    world.desk.add_pods(STREAM, Arc::new(shape(3)), vec![seated, newer]);
    world.reconcile();
    world.desk.recover_plans(&world.view, &plans);

    let pass = world.pass().unwrap();
    assert_eq!(pass.snapshot.demands.iter().map(|demand| demand.count).sum::<u32>(), 1);
    assert!(pass.snapshot.nodes.iter().all(|node| node.requested == cpus(4)));
    assert_eq!(world.news()["large-1"], Verdict::Seat(orders[1].name.clone()));
}

#[test]
fn bookings_outlast_a_lapse_if_their_claims_were_created() {
    let demanded_after_lapse = |was_created: bool| {
        let mut world = World::new();
        world.add(shape(2), &["a", "b"]);
        let name = world.order(vec![new_node("pool", 2)])[0].name.clone();
        world.desk = world.desk.suspend([STREAM].into_iter(), world.now);
        world.add(shape(2), &["a", "b"]);
        if was_created {
            world.show(&name, NodePhase::Starting, true);
        }
        world.desk.settle_orders(|_| was_created, world.now);
        world.wait(Duration::from_secs(60));
        world.demanded()
    };
    assert_eq!(demanded_after_lapse(true), 0);
    assert_eq!(demanded_after_lapse(false), 2);
}

#[test]
fn a_pod_is_planned_again_at_once_when_one_that_it_cannot_share_a_host_with_takes_its_node() {
    let selector = PodSelector { namespaces: ["default".to_owned()].into(), ..PodSelector::default() };
    let term = AffinityTerm { topology_key: tenon_model::labels::HOSTNAME.into(), selector, weight: None };
    let apart = Shape { anti_affinity: vec![term], ..shape(1) };
    let listening =
        Shape { host_ports: vec![HostPort { port: 80, protocol: "TCP".into(), ip: None }], ..shape(1) };
    for (booked, bound, demanded) in [
        (shape(1), shape(1), 0),
        (apart.clone(), shape(1), 1),
        (shape(1), apart, 1),
        (listening.clone(), listening, 1),
    ] {
        let mut world = World::new();
        world.show("node", NodePhase::Running, false);
        world.add(booked, &["a"]);
        world.place("node", 1);
        Arc::make_mut(&mut world.view.sites.get_mut("node").unwrap().node).admit(&Arc::new(bound), 1);
        assert_eq!(world.demanded(), demanded);
    }
}

#[test]
fn progress_elsewhere_does_not_keep_an_unseated_spreading_pod_booked() {
    for (booked, demanded) in [(shape(1), 0), (spreading(1, false), 1)] {
        let mut world = World::new();
        for (node, shape, uid) in [("node", booked, "a"), ("other", shape(2), "b")] {
            world.show(node, NodePhase::Running, false);
            world.add(shape, &[uid]);
            world.place(node, 1);
        }
        world.wait(PATIENCE - MOMENT);
        world.bind("b", 2, "other");
        world.wait(MOMENT);
        assert_eq!(world.demanded(), demanded);
    }
}
