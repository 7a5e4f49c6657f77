use tenon_model::OfferingScope;

use super::super::parking::{RETRIES, RETRY_INTERVAL};
use super::*;

fn refused(is_structural: bool) -> World {
    let mut world = World::new();
    world.add(shape(40), &["huge"]);
    let pass = world.pass().unwrap();
    world.refuse(pass, is_structural);
    world
}

#[test]
fn a_structural_refusal_costs_nothing_until_the_structure_changes() {
    let mut world = refused(true);
    world.desk.cluster_changed();
    world.wait(RETRY_INTERVAL * 100);
    world.add(shape(40), &["another"]);
    assert_eq!(world.demanded(), 0);
    assert_eq!(world.news()["another"], Verdict::Unschedulable("too large".into()));
    assert_eq!(world.news(), BTreeMap::new());

    world.add(shape(1), &["small"]);
    assert_eq!(world.demanded(), 1);
    world.view.snapshot.unavailable.push(OfferingScope::default().into());
    assert_eq!(world.demanded(), 3);
}

#[test]
fn a_change_during_the_pass_is_not_lost() {
    let mut world = World::new();
    world.add(shape(40), &["huge"]);
    let pass = world.pass().unwrap();
    world.view.snapshot.daemons.push(Arc::new(shape(1)));
    world.reconcile();
    world.refuse(pass, true);
    assert_eq!(world.demanded(), 1);
}

#[test]
fn a_pod_at_a_limit_is_retried_after_a_change_and_at_a_pace() {
    let mut world = refused(false);
    world.desk.cluster_changed();
    world.wait(RETRY_INTERVAL - MOMENT);
    assert_eq!(world.demanded(), 0);
    world.wait(MOMENT);
    let pass = world.pass().unwrap();

    world.refuse(pass, false);
    world.wait(RETRY_INTERVAL * 100);
    assert_eq!(world.demanded(), 0);
}

#[test]
fn a_newcomer_is_never_planned_without_those_that_wait_at_a_limit() {
    let mut world = refused(false);
    world.add(shape(1), &["newcomer"]);
    assert_eq!(world.demanded(), 2);
}

#[test]
fn a_reason_names_the_pools_that_were_left_out() {
    let mut world = refused(true);
    world.view.pools_left_out.insert("gpu".into(), "is being deleted".into());
    let pass = world.pass().unwrap();
    world.refuse(pass, true);
    assert_eq!(world.news()["huge"], Verdict::Unschedulable("too large; gpu: is being deleted".into()));
}

#[test]
fn a_claim_that_cannot_be_created_is_forgotten_and_retried_ever_more_slowly() {
    let mut world = World::new();
    world.add(shape(4), &["a", "b"]);
    for factor in [1, 2, 4] {
        for order in world.order(vec![new_node("pool", 1), new_node("pool", 1)]) {
            world.desk.order_failed(&order.name, "denied");
        }
        world.reconcile();
        assert_eq!(world.news()["a"], Verdict::Unschedulable("denied".into()));
        world.wait(RETRIES.first * factor - MOMENT);
        assert_eq!(world.demanded(), 0);
        world.wait(MOMENT);
        assert_eq!(world.pass().unwrap().snapshot.nodes, []);
        world.desk.close_stream(STREAM, world.now);
        world.add(shape(4), &["a", "b"]);
    }
}

#[test]
fn a_buffer_launches_once_and_then_leaves_its_room_to_real_pods() {
    let mut world = World::new();
    let buffer = StandIns { buffer: Some("default/spare".into()), shape: Arc::new(shape(2)), count: 2 };
    world.desk.set_stand_ins([buffer], world.now);
    let name = world.order(vec![new_node("pool", 2)])[0].name.clone();
    world.wait(RETRY_INTERVAL);
    assert_eq!((world.demanded(), world.desk.buffer_fits("default/spare")), (0, Some(false)));

    world.show(&name, NodePhase::Running, false);
    world.place(&name, 2);
    assert_eq!((world.demanded(), world.desk.buffer_fits("default/spare")), (0, Some(true)));

    world.add(shape(3), &["real"]);
    let snapshot = world.pass().unwrap().snapshot;
    assert_eq!(snapshot.nodes[0].requested, Resources::default());
    assert_eq!(snapshot.demands.iter().map(|demand| demand.is_buffer).collect::<Vec<_>>(), [false, true]);
}
