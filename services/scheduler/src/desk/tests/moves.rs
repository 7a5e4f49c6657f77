use tenon_cluster::moves::{Load, MoveRecord};
use tenon_model::{Limits, Motive, Pool, labels};
use tenon_planner::{MovedPods, Replacement};

use super::super::moves::SUCCESSOR_GRACE;
use super::*;

fn pods(count: u32) -> MovedPods {
    MovedPods { shape: Arc::new(shape(2)), count }
}

/// Two pods leave `old` for one replacement.
pub fn request() -> MoveRequest {
    let PlannedNode { launch, requests, .. } = new_node("pool", 0);
    let replacements = vec![Replacement { launch, pods: vec![pods(2)], requests }];
    MoveRequest {
        id: "m".into(),
        term: 2,
        claims: vec!["old".into()],
        replacements,
        hold: true,
        placed: Vec::new(),
    }
}

impl World {
    pub fn with_recorded_move() -> Self {
        let mut world = Self::new();
        world.view.snapshot.pools.push(Pool { name: "pool".into(), ..Pool::default() });
        world.show("old", NodePhase::Running, false);
        let record = MoveRecord {
            id: "m".into(),
            term: 2,
            motive: Motive::Underutilized,
            started_at: jiff::Timestamp::UNIX_EPOCH,
            nodes: 1,
            replacements: 1,
            saving: 1.0,
            price: 2.0,
            load: Load::default(),
        };
        world.view.moves.marks.insert("old".into(), record);
        world
    }

    pub fn commit(&mut self, request: MoveRequest) -> (Result<Vec<SiteId>, Declined>, Vec<Order>) {
        let mut wave = Wave::default();
        (self.desk.commit(request, &self.view, &mut wave, rand::random, self.now), wave.orders)
    }

    /// Commits the move, and has its replacement come up.
    fn replacement(&mut self) -> SiteId {
        let name = self.commit(request()).0.unwrap().remove(0);
        self.show(&name, NodePhase::Running, true);
        name
    }

    /// `old` is being drained, and this many pods are still on it.
    fn draining(&mut self, count: u32) {
        self.show("old", NodePhase::Leaving, false);
        self.view.moves.displaced = vec![("m".into(), pods(count))];
        self.desk.follow_moves(&self.view, self.now);
        self.desk.set_stand_ins([StandIns { buffer: None, shape: pods(count).shape, count }], self.now);
    }
}

#[test]
fn a_repeated_commit_orders_nothing_also_under_a_new_scheduler() {
    let mut world = World::with_recorded_move();
    let (names, orders) = world.commit(request());
    assert_eq!((orders.len(), orders[0].seats, &*orders[0].replaces.as_ref().unwrap().id), (1, 2, "m"));
    let (again, none) = world.commit(request());
    assert_eq!((&again, none.len()), (&names, 0));

    world.desk = Desk::new(world.now);
    world.view.moves.replacements.insert(orders[0].name.clone(), "m".into());
    let (again, none) = world.commit(request());
    assert_eq!((again, none.len()), (names, 0));
}

#[test]
fn only_a_recorded_move_of_the_present_term_is_committed() {
    let mut world = World::with_recorded_move();
    assert!(matches!(world.commit(MoveRequest { term: 1, ..request() }).0, Err(Declined::Stale(_))));
    assert_eq!(world.commit(MoveRequest { id: "other".into(), ..request() }).0, Err(Declined::NotYet));
    world.view.moves.marks.clear();
    assert_eq!(world.commit(request()).0, Err(Declined::NotYet));
}

#[test]
fn replacements_count_against_limits_as_their_largest_type() {
    let mut world = World::with_recorded_move();
    world.view.snapshot.pools[0].limits = Limits([("cpu".to_owned(), 7999)].into());
    let Err(Declined::Refused(refusal)) = world.commit(request()).0 else { panic!("it is not refused") };
    assert_eq!(refusal.cause(), tenon_proto::scheduler::v1::MoveRefusalCause::PoolLimit);
    assert_eq!(refusal.message, "NodePool pool would exceed its limit on cpu");
    world.view.snapshot.pools[0].limits = Limits([("cpu".to_owned(), 8000)].into());
    assert!(world.commit(request()).0.is_ok());
}

#[test]
fn a_limit_below_usage_refuses_only_a_move_that_raises_usage() {
    for (old_cpu, limit, is_committed) in [(16_000, 4000, true), (6000, 4000, false), (16_000, 0, false)] {
        let mut world = World::with_recorded_move();
        let old = Arc::make_mut(&mut world.view.sites.get_mut("old").unwrap().node);
        old.labels.insert(labels::NODE_POOL.into(), "pool".into());
        old.capacity.cpu = old_cpu;
        world.view.snapshot.pools[0].limits = Limits([("cpu".to_owned(), limit)].into());
        assert_eq!(world.commit(request()).0.is_ok(), is_committed, "{old_cpu} under {limit}");
    }
}

#[test]
fn a_limit_that_only_another_moves_replacement_exceeds_refuses_a_move() {
    let mut world = World::with_recorded_move();
    world.view.snapshot.pools[0].limits = Limits([("cpu".to_owned(), 8000)].into());
    world.show("of-another-pool", NodePhase::Running, false);
    world.show("its-replacement", NodePhase::Starting, false);
    let other = MoveRecord { id: "other".into(), ..world.view.moves.marks["old"].clone() };
    world.view.moves.marks.insert("of-another-pool".into(), other);
    world.view.moves.replacements.insert("its-replacement".into(), "other".into());
    for (name, cpu) in [("old", 8000), ("its-replacement", 4000)] {
        let node = Arc::make_mut(&mut world.view.sites.get_mut(name).unwrap().node);
        node.labels.insert(labels::NODE_POOL.into(), "pool".into());
        node.capacity.cpu = cpu;
    }
    assert!(matches!(world.commit(request()).0, Err(Declined::Refused(_))));
}

#[test]
fn the_moves_of_a_wave_share_a_limit_and_a_refused_one_uses_none_of_it() {
    let (mut world, mut wave) = (World::with_recorded_move(), Wave::default());
    world.view.snapshot.pools[0].limits = Limits([(Limits::NODES.to_owned(), 2)].into());
    let moves = [("a", 1), ("b", 2), ("c", 1), ("d", 1)];
    for (id, _) in moves {
        let record = MoveRecord { id: id.into(), ..world.view.moves.marks["old"].clone() };
        world.view.moves.marks.insert(id.into(), record);
    }
    let committed = moves.map(|(id, count)| {
        let replacements = vec![request().replacements.remove(0); count];
        let request = MoveRequest { id: id.into(), claims: vec![id.into()], replacements, ..request() };
        world.desk.commit(request, &world.view, &mut wave, rand::random, world.now).is_ok()
    });
    assert_eq!(committed, [true, false, true, false]);
}

#[test]
fn a_moves_room_is_kept_from_others_until_it_is_undone() {
    let mut world = World::with_recorded_move();
    let name = world.replacement();
    world.add(shape(2), &["stranger"]);
    let requested = |world: &mut World| {
        world.desk.follow_moves(&world.view, world.now);
        world.pass().unwrap().snapshot.nodes.iter().find(|node| node.name == *name).unwrap().requested.cpu
    };
    assert_eq!((requested(&mut world), world.releases()), (4000, vec![]));
    world.view.moves.marks.clear();
    assert_eq!((requested(&mut world), world.releases()), (0, vec![name.clone()]));
}

#[test]
fn nothing_more_is_launched_for_a_moves_pods_and_their_successors_inherit_seats() {
    let mut world = World::with_recorded_move();
    let name = world.replacement();
    world.draining(2);
    assert_eq!(world.demanded(), 0);

    world.draining(1);
    world.add(shape(2), &["successor"]);
    assert_eq!(world.demanded(), 0);
    assert_eq!(world.news()["successor"], Verdict::Seat(name.clone()));
    world.bind("successor", 2, &name);
    assert_eq!(world.releases(), []);

    world.draining(0);
    world.wait(SUCCESSOR_GRACE - MOMENT);
    world.draining(0);
    assert_eq!(world.releases(), []);
    world.wait(MOMENT);
    world.draining(0);
    assert_eq!(world.releases(), [name]);
}

#[test]
fn a_successor_that_comes_early_waits_for_the_replacement_that_is_launching() {
    let mut world = World::with_recorded_move();
    let name = world.commit(MoveRequest { hold: false, ..request() }).0.unwrap().remove(0);
    world.draining(1);
    world.add(shape(2), &["successor"]);
    assert_eq!(world.demanded(), 0);
    assert_eq!(world.news()["successor"], Verdict::OnClaim(name));
}

#[test]
fn a_pod_whose_place_was_taken_goes_through_provisioning() {
    let mut world = World::with_recorded_move();
    let name = world.replacement();
    world.bind("stranger", 1, &name);
    world.draining(2);
    assert_eq!(world.demanded(), 1);
}
