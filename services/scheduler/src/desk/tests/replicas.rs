use tenon_model::{Catalog, InstanceType, Offering, Pool, StaticPool, labels};

use super::super::replicas::{BENEFIT_OF_DOUBT, WAITS};
use super::moves::request;
use super::*;

impl World {
    /// Makes `pool` static. It offers one type, as spot and, dearer, on demand.
    fn set_replicas(&mut self, replicas: u32, most_nodes: u32) {
        let offering = |capacity_type, price| Offering {
            zone: "a".into(),
            capacity_type,
            price,
            labels: Labels::new().into(),
            price_estimated: false,
            reservation: None,
        };
        let offerings = vec![offering(CapacityType::Spot, 1.0), offering(CapacityType::OnDemand, 2.0)];
        let allocatable = [("cpu", 4000), ("pods", 10)].into_iter().collect();
        let kind = InstanceType { name: "small".into(), allocatable, offerings, ..InstanceType::default() };
        let catalog = Arc::new(Catalog { instance_types: vec![kind], ..Catalog::default() });
        let pool = Pool { name: "pool".into(), catalog, ..Pool::default() };

        self.view.snapshot.pools.clear();
        self.view.snapshot.static_pools = vec![StaticPool { pool, replicas }];
        let quota = Quota { replicas, most_nodes, may_shrink: true, generation: Some(replicas.into()) };
        self.view.quotas.insert("pool".into(), quota);
    }

    fn with_replicas(replicas: u32) -> Self {
        let mut world = Self::new();
        world.set_replicas(replicas, u32::MAX);
        world
    }

    fn show_replica(&mut self, name: &str, phase: NodePhase) {
        self.show(name, phase, false);
        let node = Arc::make_mut(&mut self.view.sites.get_mut(name).unwrap().node);
        node.labels.insert(labels::NODE_POOL.into(), "pool".into());
    }

    fn scale_up(&mut self) -> Vec<Order> {
        self.desk.follow_replicas(&self.view, self.now);
        let Some(round) = self.desk.begin_scale_up(&self.view, self.now) else { return Vec::new() };
        self.desk.finish_scale_up(&round, round.plan().nodes, rand::random, self.now)
    }

    fn scale_down(&mut self) -> Vec<String> {
        self.desk.follow_replicas(&self.view, self.now);
        let by_name = |replicas: Vec<&str>| replicas.into_iter().map(str::to_owned).collect();
        self.desk
            .begin_scale_down(&self.view, by_name, self.now)
            .map(|(_, claims)| claims)
            .unwrap_or_default()
    }
}

#[test]
fn no_replica_is_ordered_twice_however_the_watch_lags_or_the_leader_changes() {
    let mut world = World::with_replicas(3);
    let orders = world.scale_up();
    assert_eq!((orders.len(), orders[0].seats, orders[0].batch.count), (3, 0, 3));
    world.wait(Duration::from_secs(600));
    assert!(world.scale_up().is_empty());

    orders.iter().for_each(|order| world.show_replica(&order.name, NodePhase::Launching));
    world.desk = Desk::new(world.now);
    assert!(world.scale_up().is_empty() && world.desk.is_idle());
}

#[test]
fn a_node_that_leaves_is_made_good_at_once_and_within_the_limit() {
    let mut world = World::new();
    world.set_replicas(5, 2);
    let orders = world.scale_up();
    orders.iter().for_each(|order| world.show_replica(&order.name, NodePhase::Running));
    assert_eq!((orders.len(), world.scale_up().len()), (2, 0));

    world.show_replica(&orders[0].name, NodePhase::Leaving);
    let [order] = &world.scale_up()[..] else { panic!("expected one order") };
    assert_eq!(order.launch.capacity_type, CapacityType::Spot);
}

#[test]
fn lost_launches_try_the_next_avenue_and_then_thin_out() {
    let (mut world, mut attempts) = (World::with_replicas(1), Vec::new());
    for second in 0..100 {
        for order in world.scale_up() {
            attempts.push((second, order.launch.capacity_type));
            world.fail(&order.name, FailureCause::InsufficientCapacity);
        }
        world.desk.follow_replicas(&world.view, world.now);
        world.wait(WAITS.first);
    }
    assert_eq!(attempts[..2], [(0, CapacityType::Spot), (1, CapacityType::OnDemand)]);
    assert_eq!(Vec::from_iter(attempts.iter().map(|(second, _)| *second)), [0, 1, 3, 7, 15, 31, 61, 91]);
}

#[test]
fn a_throttled_replica_stays_on_spot() {
    let mut world = World::with_replicas(1);
    for _ in 0..3 {
        let order = world.scale_up().remove(0);
        assert_eq!(order.launch.capacity_type, CapacityType::Spot);
        world.fail(&order.name, FailureCause::LaunchThrottled);
        world.now += WAITS.max;
    }
}

#[test]
fn a_pool_that_cannot_launch_orders_nothing_and_still_shrinks() {
    let mut world = World::with_replicas(1);
    world.view.snapshot.static_pools.clear();
    assert!(world.scale_up().is_empty());

    ["a", "b", "c"].into_iter().for_each(|name| world.show_replica(name, NodePhase::Running));
    world.view.quotas.values_mut().for_each(|quota| quota.may_shrink = false);
    assert!(world.scale_down().is_empty());
    world.view.quotas.values_mut().for_each(|quota| quota.may_shrink = true);
    assert_eq!(world.scale_down(), ["a", "b"]);
}

#[test]
fn a_scale_down_waits_to_see_the_claims_that_were_just_ordered() {
    let mut world = World::with_replicas(2);
    world.show_replica("running", NodePhase::Running);
    let order = world.scale_up().remove(0);
    world.set_replicas(1, u32::MAX);
    assert!(world.scale_down().is_empty());
    world.show_replica(&order.name, NodePhase::Launching);
    assert_eq!(world.scale_down(), [&*order.name]);
}

#[test]
fn pods_count_on_a_replica_that_is_still_launching() {
    let mut world = World::with_replicas(1);
    world.scale_up();
    world.add(shape(2), &["first", "second"]);
    let plan = tenon_planner::plan(&world.pass().unwrap().snapshot);
    assert_eq!((plan.placed[0].pods.count, plan.unschedulable.len()), (2, 0));
}

/// Has a pending pod, and beside the static pool a pool `other` that pods can grow.
fn beside_another_pool(replicas: u32) -> World {
    let mut world = World::with_replicas(replicas);
    let other = Pool { name: "other".into(), ..world.view.snapshot.static_pools[0].pool.clone() };
    world.view.snapshot.pools.push(other);
    world.add(shape(3), &["first"]);
    world
}

/// How many nodes the next pass would launch from `other`.
fn launches_elsewhere(world: &mut World) -> usize {
    tenon_planner::plan(&world.pass().unwrap().snapshot).nodes.len()
}

#[test]
fn a_pod_goes_to_another_pool_once_the_replica_that_it_waited_for_has_timed_out() {
    let mut world = beside_another_pool(1);
    let name = world.scale_up().remove(0).name;
    world.wait(BENEFIT_OF_DOUBT * 10);
    assert_eq!(launches_elsewhere(&mut world), 0, "a slow launch is no failure");
    world.place(&name, 1);
    world.reconcile();

    world.desk.claim_seen(&name);
    assert_eq!(world.scale_up().len(), 1);
    world.wait(WAITS.first);
    assert_eq!(launches_elsewhere(&mut world), 1);
}

#[test]
fn pods_count_on_a_pool_whose_claims_are_refused_or_never_created_only_for_a_while() {
    let losses: [fn(&mut Desk, &str); 2] = [Desk::claim_seen, |desk, name| desk.order_failed(name, "denied")];
    for lose in losses {
        let mut world = beside_another_pool(1);
        let name = world.scale_up().remove(0).name;
        lose(&mut world.desk, &name);
        world.wait(BENEFIT_OF_DOUBT - MOMENT);
        assert_eq!((world.scale_up().len(), launches_elsewhere(&mut world)), (1, 0));
        world.wait(MOMENT);
        assert_eq!(launches_elsewhere(&mut world), 1);
    }
}

#[test]
fn a_pod_leaves_a_hanging_replica_of_a_pool_that_has_lost_one() {
    let mut world = beside_another_pool(1);
    let lost = world.scale_up().remove(0).name;
    world.desk.claim_seen(&lost);
    world.wait(WAITS.first);
    let hanging = world.scale_up().remove(0).name;
    world.place(&hanging, 1);
    world.reconcile();
    assert!(world.pass().is_none());

    world.wait(BENEFIT_OF_DOUBT);
    world.reconcile();
    assert_eq!(launches_elsewhere(&mut world), 1);
}

#[test]
fn room_that_a_pod_leaves_on_a_launching_replica_is_given_out_once() {
    let mut world = World::with_replicas(1);
    let replica = world.scale_up().remove(0).name;
    world.add(shape(3), &["gone"]);
    world.place(&replica, 1);
    world.desk.remove_pod(STREAM, "gone", world.now);
    world.add(shape(4), &["other"]);
    world.place(&replica, 1);
    world.add(shape(3), &["like-gone"]);
    assert_eq!(world.demanded(), 1);
}

#[test]
fn pods_count_on_a_pool_again_once_it_has_launched() {
    let mut world = beside_another_pool(2);
    world.add(shape(3), &["second"]);
    world.scale_up().iter().for_each(|order| world.desk.claim_seen(&order.name));
    world.wait(BENEFIT_OF_DOUBT);
    let orders = world.scale_up();
    assert_eq!(launches_elsewhere(&mut world), 2);

    world.show_replica(&orders[0].name, NodePhase::Starting);
    assert_eq!((world.scale_up().len(), launches_elsewhere(&mut world)), (0, 0));
}

fn replacing_old(replicas: u32, most_nodes: u32, phase: NodePhase) -> World {
    let mut world = World::with_recorded_move();
    world.set_replicas(replicas, most_nodes);
    world.show_replica("old", phase);
    world
}

#[test]
fn a_successor_is_neither_a_node_too_many_nor_launched_again_when_the_old_one_goes() {
    let mut world = replacing_old(1, 2, NodePhase::Running);
    let name = world.commit(request()).0.unwrap().remove(0);
    world.desk.follow_replicas(&world.view, world.now);
    assert!(world.desk.static_pools.is_settled());

    world.show_replica(&name, NodePhase::Running);
    world.view.moves.replacements.insert(name, "m".into());
    assert!(world.scale_down().is_empty());
    world.show_replica("old", NodePhase::Leaving);
    assert!(world.scale_up().is_empty());
}

#[test]
fn a_successor_is_declined_at_the_limit_above_the_replicas_and_for_a_node_that_is_leaving() {
    for (replicas, most_nodes, phase) in
        [(1, 1, NodePhase::Running), (0, 2, NodePhase::Running), (1, 2, NodePhase::Leaving)]
    {
        let (answer, orders) = replacing_old(replicas, most_nodes, phase).commit(request());
        assert!(matches!(answer, Err(Declined::Stale(_))) && orders.is_empty(), "{answer:?}");
    }
}
