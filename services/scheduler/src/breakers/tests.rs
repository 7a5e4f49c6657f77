use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use tenon_crds::conditions::{Finding, NODE_REGISTRATION_HEALTHY};
use tenon_crds::{NodePoolSpec, annotations};

use super::*;

/// One pool, `default`, and a clock.
struct Bench {
    breakers: Breakers,
    pool: NodePool,
    now: Instant,
}

impl Bench {
    fn new() -> Self {
        let pool = NodePool::new("default", NodePoolSpec::default());
        let mut bench = Self { breakers: Breakers::default(), pool, now: Instant::now() };
        bench.review(1);
        bench
    }

    fn tripped() -> Self {
        let mut bench = Self::new();
        bench.launch(&["a", "b"]);
        bench.fail(&["a", "b"]);
        bench
    }

    fn review(&mut self, class_generation: i64) {
        self.breakers.review([(&self.pool, Some(class_generation))].into_iter(), self.now);
    }

    fn show(&mut self, names: &[&str], change: impl Fn(&mut NodeClaim)) {
        for name in names {
            let mut claim = NodeClaim::new(name, Default::default());
            claim.labels_mut().insert(labels::NODE_POOL.into(), "default".into());
            change(&mut claim);
            self.breakers.observe(&Event::Apply(DeserializeGuard(Ok(claim))), self.now);
        }
    }

    fn launch(&mut self, names: &[&str]) {
        self.show(names, |_| {});
        self.wait(1);
    }

    fn fail(&mut self, names: &[&str]) {
        self.fail_for("RegistrationTimedOut", names);
    }

    fn fail_for(&mut self, cause: &str, names: &[&str]) {
        self.show(names, |claim| {
            claim.annotations_mut().insert(annotations::FAILURE.into(), cause.into());
            claim.metadata.deletion_timestamp = Some(Time(Timestamp::UNIX_EPOCH));
        });
    }

    fn join(&mut self, name: &str) {
        self.show(&[name], |claim| {
            let conditions = &mut claim.status.get_or_insert_default().conditions;
            conditions.set(Finding::yes(INITIALIZED), None, Timestamp::UNIX_EPOCH);
        });
    }

    fn wait(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
    }

    fn reason(&self) -> Option<String> {
        let mut view = View::default();
        self.breakers.restrict(&mut view, self.now);
        view.pools_left_out.remove("default")
    }

    /// How many of three planned nodes may launch.
    fn allowance(&mut self) -> usize {
        let mut nodes = vec!["default", "other", "default", "default"];
        self.breakers.thin(&mut nodes, |pool| pool, 7, self.now);
        assert!(nodes.contains(&"other"));
        nodes.len() - 1
    }

    /// Records the condition on the pool, and returns its status.
    fn record(&mut self) -> String {
        let status = self.pool.status.get_or_insert_default();
        status.node_class_observed_generation = Some(1);
        status.conditions.set(
            self.breakers.health("default", self.now).finding(),
            None,
            Timestamp::UNIX_EPOCH,
        );
        status.conditions.get(NODE_REGISTRATION_HEALTHY).unwrap().status.clone()
    }
}

#[test]
fn the_second_failed_claim_pauses_the_pool() {
    let mut bench = Bench::new();
    bench.launch(&["a", "b", "unwanted"]);
    bench.fail(&["a", "a"]);
    bench.show(&["unwanted"], |claim| claim.metadata.deletion_timestamp = Some(Time(Timestamp::UNIX_EPOCH)));
    assert_eq!((bench.reason(), bench.allowance()), (None, 3));
    bench.fail(&["b"]);
    assert_eq!(bench.reason().unwrap(), "is paused, as its nodes keep failing (RegistrationTimedOut)");
    assert_eq!((bench.allowance(), &*bench.record()), (0, "False"));
}

#[test]
fn duds_among_nodes_that_work_pause_nothing() {
    let mut bench = Bench::new();
    bench.launch(&["a", "b", "c"]);
    bench.join("a");
    bench.fail(&["b", "c"]);
    assert_eq!((bench.allowance(), &*bench.record()), (3, "True"));
}

#[test]
fn single_probes_thin_out_until_one_works() {
    let mut bench = Bench::tripped();
    for pause in [30, 60, 120, 240, 480, 600, 600] {
        bench.wait(pause - 1);
        assert!(bench.reason().is_some());
        bench.wait(1);
        assert_eq!((bench.reason(), bench.allowance(), bench.allowance()), (None, 1, 0));
    }
    bench.launch(&["probe"]);
    bench.join("probe");
    assert_eq!((bench.reason(), bench.allowance(), &*bench.record()), (None, 3, "True"));
}

#[test]
fn the_pods_of_a_failed_probe_find_the_pool_paused() {
    let mut bench = Bench::tripped();
    bench.launch(&["probe"]);
    bench.wait(900);
    bench.fail(&["probe"]);
    assert!(bench.reason().is_some());
}

#[test]
fn a_change_to_the_class_forgives_the_pool_and_its_earlier_claims() {
    let mut bench = Bench::tripped();
    bench.launch(&["c", "d"]);
    bench.review(2);
    bench.fail(&["c", "d"]);
    assert_eq!((bench.allowance(), &*bench.record()), (3, "Unknown"));
}

#[test]
fn a_restart_goes_on_probing_unless_the_class_has_changed() {
    for (class_generation, allowance) in [(1, 1), (2, 3)] {
        let mut bench = Bench::tripped();
        bench.record();
        bench.breakers = Breakers::default();
        bench.review(class_generation);
        assert_eq!(bench.allowance(), allowance);
    }
}

#[test]
fn a_pool_whose_claim_is_refused_is_paused_and_then_probed() {
    let mut bench = Bench::new();
    bench.breakers.claim_refused("default", "denied by policy", bench.now);
    for (later, allowed) in [(Duration::ZERO, 0), (PAUSES.first, 1)] {
        let mut nodes = vec!["default"; 3];
        bench.breakers.thin(&mut nodes, |pool| pool, 0, bench.now + later);
        assert_eq!(nodes.len(), allowed);
    }
}

#[test]
fn failures_that_are_not_the_pools_fault_pause_nothing() {
    for cause in ["InsufficientCapacity", "LaunchThrottled", "LaunchForbidden", "NodeClassNotReady"] {
        let mut bench = Bench::new();
        bench.launch(&["a", "b"]);
        bench.fail_for(cause, &["a", "b"]);
        assert_eq!(bench.allowance(), 3, "{cause}");
    }
}

#[test]
fn the_status_tells_other_services_of_a_pause_and_of_its_end() {
    let mut bench = Bench::tripped();
    bench.record();
    assert_eq!(PoolHealth::of(&bench.pool).pause(), bench.reason());
    assert!(bench.reason().is_some());
    bench.wait(PAUSES.first.as_secs());
    bench.record();
    assert!(matches!(PoolHealth::of(&bench.pool), PoolHealth::Probing(_)));
}
