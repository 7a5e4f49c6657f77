use super::*;

/// Launches a node for the large pod, lets a pod of `other_cpu` land there first, and removes the node.
fn crowd_out(world: &mut World, other_cpu: i64) {
    let order = world.order(vec![new_node("pool", 1)]).remove(0);
    world.wait(Duration::from_secs(30));
    world.show(&order.name, NodePhase::Running, false);
    world.bind("other", other_cpu, &order.name);
    world.wait(MOMENT);
    world.view.sites.clear();
}

#[test]
fn a_pod_whose_nodes_are_filled_by_other_pods_is_never_held_back() {
    let mut world = World::new();
    world.add(shape(4), &["large"]);
    for _ in 0..10 {
        crowd_out(&mut world, 2);
        assert_eq!(world.demanded(), 1);
    }
}

#[test]
fn nodes_that_were_ordered_together_are_one_miss() {
    let mut world = World::new();
    world.add(shape(4), &["a", "b", "c", "d", "e"]);
    let orders = world.order((0..5).map(|_| new_node("pool", 1)).collect());
    for order in orders {
        world.wait(Duration::from_secs(1));
        world.show(&order.name, NodePhase::Running, false);
        world.bind("other", 1, &order.name);
    }
    assert_eq!(world.demanded(), 5);
}

#[test]
fn after_three_misses_one_pod_is_tried_at_a_time_until_one_lands() {
    let mut world = World::new();
    world.add(shape(4), &["a", "b", "c"]);
    (0..3).for_each(|_| crowd_out(&mut world, 1));
    assert_eq!((world.demanded(), world.desk.pod_counts()), (0, (3, 3)));
    let Verdict::Unschedulable(reason) = &world.news()["a"] else { panic!() };
    assert!(reason.ends_with("the last one had 3 of cpu free, and they need 4"), "{reason}");

    world.wait(Duration::from_secs(300));
    assert_eq!(world.demanded(), 1);
    let probe = world.order(vec![new_node("pool", 1)]).remove(0);
    assert_eq!(world.demanded(), 0);

    world.show(&probe.name, NodePhase::Running, false);
    world.bound.insert("a".into());
    Arc::make_mut(&mut world.view.sites.get_mut(&probe.name).unwrap().node).admit(&Arc::new(shape(4)), 1);
    assert_eq!(world.demanded(), 2);
}
