use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use kube::runtime::watcher::Event;
use serde_json::json;
use tenon_crds::{NodeClaim, annotations, labels};
use tenon_model::Motive;

use super::*;
use crate::fixtures::{World, at, claim, parse, pod, record};

const TIMEOUT: i64 = 900;

fn target() -> Target {
    Target { claim: "old".into(), node: "old".into(), load: Load { pods: 1, cpu: 1000, memory: 0 } }
}

impl World {
    fn scene(&self, now: i64) -> Scene<'_> {
        Scene::new(&self.objects, true, SignedDuration::from_secs(TIMEOUT), at(now))
    }

    /// Runs errands for as long as the move asks for any.
    fn run(&self, it: &mut Move, now: i64) -> Vec<Errand> {
        let next = || {
            let Step::Run(errand) = it.advance(&self.scene(now)) else { return None };
            it.hear(Report::Done, at(now));
            Some(errand)
        };
        std::iter::from_fn(next).collect()
    }
}

/// A move whose record the watch has not shown.
fn begun() -> (World, Move) {
    let mut world = World::new();
    world.claim("old", json!({}), true);
    let it = Move::new(record(), "default".into(), vec![target()], String::new(), at(0));
    let mut it = Move { commit: Some(Arc::default()), ..it };
    assert_eq!(world.run(&mut it, 0), [Errand::Record]);
    (world, it)
}

fn launching() -> (World, Move) {
    let (mut world, mut it) = begun();
    world.recorded("old", &record());
    assert_eq!(world.run(&mut it, 0), [Errand::Secure, Errand::Commit(Arc::default())]);
    (world, it)
}

fn has_failed(step: Step) -> bool {
    matches!(step, Step::End(Ending::Failed(_)))
}

#[test]
fn nothing_is_deleted_before_the_replacement_is_ready_and_the_next_nodes_are_marked() {
    let (mut world, mut it) = launching();
    world.replacement("new", false);
    assert_eq!(world.run(&mut it, TIMEOUT - 1), []);
    world.replacement("new", true);
    assert_eq!(it.advance(&Scene { is_steered: false, ..world.scene(TIMEOUT - 1) }), Step::Wait);
    assert_eq!(world.run(&mut it, TIMEOUT - 1), [Errand::Secure, Errand::Delete]);
    assert_eq!(it.advance(&world.scene(TIMEOUT)), Step::End(Ending::Finished { stalled: None }));
}

#[test]
fn a_replacement_that_is_lost_missing_or_late_undoes_the_move() {
    let (mut world, mut it) = launching();
    assert!(has_failed(it.advance(&world.scene(STAGE_TIMEOUT.as_secs()))));
    world.replacement("new", false);
    assert!(has_failed(it.advance(&world.scene(TIMEOUT))));
    assert_eq!(it.advance(&world.scene(1)), Step::Wait);
    it.lose_replacement(&unlaunched("default", "on-demand"));
    assert!(has_failed(it.advance(&world.scene(1))));
}

/// A replacement that has no instance.
fn unlaunched(pool: &str, capacity_type: &str) -> NodeClaim {
    let mut it = claim("new", json!({"annotations": {annotations::REPLACES: "m"}}), false);
    it.labels_mut().insert(labels::NODE_POOL.into(), pool.into());
    it.spec.requirements =
        parse(json!([{"key": labels::CAPACITY_TYPE, "operator": "In", "values": [capacity_type]}]));
    it.status = None;
    it
}

/// The pools to suspend, and whether the move's own is spared its back-off.
fn blame(it: &Move) -> (Vec<&str>, bool) {
    (it.other_pools_at_fault().collect(), it.is_excused())
}

#[test]
fn a_lost_replacement_is_held_against_its_pool_or_against_spot_only_if_it_records_such_a_cause() {
    for (pool, capacity_type, cause, expected, is_short_of_spot) in [
        ("down", "on-demand", "InsufficientCapacity", (vec!["down"], true), false),
        ("down", "spot", "LaunchTimedOut", (vec!["down"], true), false),
        ("down", "spot", "LaunchForbidden", (vec!["down"], true), false),
        ("default", "on-demand", "InsufficientCapacity", (vec![], false), false),
        ("short", "spot", "InsufficientCapacity", (vec![], false), true),
        ("short", "spot", "QuotaExceeded", (vec![], false), true),
        ("up", "spot", "LaunchThrottled", (vec![], false), false),
        ("up", "spot", "NodeClassNotReady", (vec![], false), false),
        ("up", "spot", "", (vec![], false), false),
    ] {
        let mut lost = unlaunched(pool, capacity_type);
        lost.annotations_mut().insert(annotations::FAILURE.into(), cause.into());
        let (world, mut it) = launching();
        it.lose_replacement(&lost);
        assert!(has_failed(it.advance(&world.scene(1))));
        assert_eq!((blame(&it), it.short_of_spot.is_some()), (expected, is_short_of_spot), "{cause}");
    }
}

#[test]
fn a_missing_or_late_replacement_is_held_against_its_own_pool() {
    let (mut world, mut it) = launching();
    world.apply(unlaunched("slow", "spot"));
    assert!(has_failed(it.advance(&world.scene(TIMEOUT))));
    assert_eq!(blame(&it), (vec!["slow"], true));

    let (_, mut it) = launching();
    (it.record.replacements, it.destinations) = (2, ["slow".into(), "missing".into()].into());
    assert!(has_failed(it.advance(&world.scene(STAGE_TIMEOUT.as_secs()))));
    assert_eq!(blame(&it), (vec!["missing"], true));
}

#[test]
fn a_refusal_is_held_against_the_pool_that_the_scheduler_names() {
    use tenon_proto::scheduler::v1::MoveRefusalCause::*;
    for (cause, pool, expected) in [
        (PoolUnavailable, "down", (vec!["down"], true)),
        (PoolLimit, "full", (vec![], false)),
        (PoolUnavailable, "default", (vec![], false)),
        (ClusterCap, "", (vec![], false)),
    ] {
        let (_, mut it) = begun();
        let message = "NodePool other: text decides nothing".into();
        it.hear(Report::Refused(MoveRefusal { cause: cause.into(), pool: pool.into(), message }), at(0));
        assert_eq!(blame(&it), expected);
    }
}

#[test]
fn a_move_whose_record_does_not_show_counts_in_a_fleet_like_one_whose_record_does() {
    let (mut world, it) = begun();
    world.claim("other", json!({}), true);
    let assumed =
        world.index.fleet_with_moves(&Vec::from_iter(it.unseen_claims()), &Default::default(), at(0));
    assert_eq!(world.index.fleet(at(0)).candidates.len(), 2);

    world.recorded("old", &record());
    let shown = world.index.fleet(at(0));
    assert_eq!(assumed.pools["default"].allowances[&Motive::Empty].nodes, 0);
    assert_eq!((assumed.pools, assumed.candidates), (shown.pools, shown.candidates));
    assert_eq!(assumed.snapshot.nodes, shown.snapshot.nodes);
}

#[test]
fn a_pause_undoes_a_move_that_has_not_evicted() {
    let (mut world, mut it) = launching();
    world.pool(1, "disruption");
    assert!(matches!(it.advance(&world.scene(1)), Step::End(Ending::Dropped(_))));
}

#[test]
fn an_exhausted_pod_budget_undoes_a_move_at_first_and_delays_it_once_it_has_launched() {
    let (mut world, mut it) = begun();
    world.recorded("old", &record());
    assert_eq!(it.advance(&world.scene(0)), Step::Run(Errand::Secure));
    it.hear(Report::Delayed("web".into()), at(0));
    assert_eq!(it.advance(&world.scene(0)), Step::End(Ending::Dropped("web".into())));

    let (mut world, mut it) = launching();
    world.replacement("new", true);
    assert_eq!(it.advance(&world.scene(0)), Step::Run(Errand::Secure));
    it.hear(Report::Delayed("web".into()), at(0));
    assert_eq!(world.run(&mut it, 1), []);
    assert_eq!(world.run(&mut it, 2), [Errand::Secure, Errand::Delete]);
}

#[test]
fn a_new_leader_adopts_only_a_committed_move_and_fences_it_first() {
    let (mut world, _) = launching();
    assert!(adopt(&world.scene(5), 2).is_empty());

    world.replacement("new", true);
    let mut it = adopt(&world.scene(5), 2).remove(0);
    assert_eq!(world.run(&mut it, 5), [Errand::Record]);
    world.recorded("old", &MoveRecord { term: 2, ..record() });
    assert_eq!(world.run(&mut it, 5), [Errand::Secure, Errand::Secure, Errand::Delete]);
}

#[test]
fn moves_are_admitted_by_the_cluster_as_it_is_after_the_search() {
    let mut world = World::new();
    ["a", "b", "c"].into_iter().for_each(|name| world.claim(name, json!({}), true));
    let planned = world.index.fleet(at(0));
    world.apply(pod("late", 0, Some("a"), true));
    let fresh = world.index.fleet(at(0));
    let removal = |node| tenon_planner::Move {
        holds: false,
        is_at_risk: false,
        motive: Motive::Empty,
        pool: "default".into(),
        nodes: vec![node],
        replacements: Vec::new(),
        placed: Vec::new(),
        saving: 1.0,
    };
    let admission = Admission {
        planned: &planned,
        pool_generations: &BTreeMap::new(),
        fresh: &fresh,
        index: &world.index,
        term: 1,
        holds_replacements: true,
        now: at(0),
    };
    let admitted = admit(&[0, 1, 2].map(removal), &admission, String::new);
    let summaries: Vec<_> = admitted.iter().map(|it| &it.summary).collect();
    assert_eq!(summaries, ["Empty: removing b evicts 0 pods and saves 1.0000 per hour"]);
}

#[test]
fn a_protected_unplanned_or_budgeted_pod_stops_a_drain() {
    let mut world = World::new();
    let verdict = |world: &World, pods: &[&Pod], motive, has_grace_period| {
        let pods = pods.iter().copied().cloned().collect();
        let node = Inspection { target: target(), is_protected: false, has_grace_period, pods };
        judge(&[node], motive, &world.index, at(0))
    };
    let (plain, mut protected) = (pod("a", 0, Some("old"), true), pod("b", 0, Some("old"), true));
    protected.metadata.annotations = Some([(annotations::DO_NOT_DISRUPT.into(), "true".into())].into());
    assert_eq!(verdict(&world, &[&plain], Motive::Underutilized, false), Report::Done);
    assert!(matches!(verdict(&world, &[&plain, &plain], Motive::Drifted, true), Report::Outdated(_)));
    assert!(matches!(verdict(&world, &[&protected], Motive::Underutilized, true), Report::Outdated(_)));
    assert_eq!(verdict(&world, &[&protected], Motive::Drifted, true), Report::Done);

    let budget = json!({"metadata": {"namespace": "shop", "name": "web"}, "spec": {"selector": {}, "maxUnavailable": 1}});
    world.apply(parse::<PodDisruptionBudget>(budget));
    assert!(matches!(verdict(&world, &[&plain], Motive::Drifted, false), Report::Delayed(_)));
}

#[test]
fn each_successor_is_credited_to_one_move_which_settles_when_it_runs() {
    let evicted = ["a", "b"].map(|name| pod(name, 0, Some(name), true));
    let mut moves = evicted.each_ref().map(|pod| Successors::of([pod], at(100)));
    let mut see = |event, is_pending_watch| {
        observe_pod(moves.iter_mut(), &event, is_pending_watch, at(100));
        moves.each_ref().map(|it| it.unsettled(at(100)).count() == 0)
    };
    see(Event::Delete(evicted[1].clone()), false);
    assert_eq!(see(Event::Apply(pod("older", 0, Some("x"), true)), false), [false, false]);
    assert_eq!(see(Event::Apply(pod("c", 100, Some("x"), false)), false), [false, false]);
    assert_eq!(see(Event::Delete(pod("c", 100, None, false)), true), [false, false]);
    assert_eq!(see(Event::Apply(pod("c", 100, Some("x"), true)), false), [false, true]);
    see(Event::Delete(evicted[0].clone()), false);
    see(Event::Apply(pod("d", 100, None, false)), true);

    let timeout = SignedDuration::from_secs(TIMEOUT);
    assert_eq!(
        [99, 100].map(|second| moves[0].are_accounted_for(timeout, at(TIMEOUT + second))),
        [false, true]
    );
    assert_eq!(moves.each_ref().map(Successors::stalled), [Some("ReplicaSet shop/web".into()), None]);
}

#[test]
fn a_leftovers_share_of_its_new_node_counts_against_the_saving() {
    let (mut world, mut it) = launching();
    world.replacement("new", true);
    world.claim("extra", json!({"creationTimestamp": at(101)}), true);
    it.successors = Successors::of([&pod("a", 0, Some("old"), true)], at(100));
    let successor = pod("b", 100, Some("extra"), true);
    observe_pod([&mut it.successors].into_iter(), &Event::Apply(successor.clone()), false, at(110));
    world.apply(successor);
    world.apply(pod("stranger", 100, Some("extra"), true));

    let mut snapshot = world.index.snapshot(at(110));
    snapshot.policy.node_price = 1.5;
    let savings = Savings::new(&world.objects, &snapshot, &world.index);
    assert_eq!(savings.of(&it), 3.0 - 1.5 - 0.75);
    it.record.id = "without replacements".into();
    assert_eq!(savings.of(&it), 3.0 - 0.75);
}

#[test]
fn a_replacement_that_stops_being_ready_is_waited_for_again() {
    let (mut world, mut it) = launching();
    world.replacement("new", true);
    assert_eq!(it.advance(&world.scene(0)), Step::Run(Errand::Secure));
    it.hear(Report::Delayed("web".into()), at(0));
    world.apply(parse::<k8s_openapi::api::core::v1::Node>(json!({"metadata": {"name": "new"}})));
    assert_eq!(world.run(&mut it, 10), []);
    world.node("new", &[]);
    assert_eq!(world.run(&mut it, 11), [Errand::Secure, Errand::Delete]);
}

#[test]
fn a_move_ends_when_its_drift_is_gone_or_its_budget_shuts() {
    let mut world = World::new();
    world.claim("old", json!({"creationTimestamp": at(0)}), true);
    let verdict = |world: &World, motive| {
        let node =
            Inspection { target: target(), is_protected: false, has_grace_period: false, pods: vec![] };
        judge(&[node], motive, &world.index, at(0))
    };
    assert_eq!(
        verdict(&world, Motive::Drifted),
        Report::Outdated("NodeClaim old is no longer drifted".into())
    );
    assert_eq!(verdict(&world, Motive::Empty), Report::Done);

    let class = json!({"group": "example.com", "kind": "Class", "name": "default"});
    world.apply(parse::<tenon_crds::NodePool>(json!({
        "metadata": {"name": "default"},
        "spec": {
            "template": {"spec": {"nodeClassRef": class, "requirements": []}},
            "disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": "0", "reasons": ["Empty"]}]},
        },
    })));
    assert!(matches!(verdict(&world, Motive::Empty), Report::Outdated(_)));
    assert_eq!(verdict(&world, Motive::Underutilized), Report::Done);
}
