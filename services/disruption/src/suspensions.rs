//! Pools from which moves launch nothing for a while, since they failed to replace another pool's nodes.
//!
//! A provider that is down keeps its offerings, so the search would choose them again and again. A pool that fails
//! to replace its own nodes backs off instead: suspending it would let a bad image drive its pods to other pools.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use tenon_model::Snapshot;

use crate::objects::{Objects, Pool};

const FIRST_LENGTH: SignedDuration = SignedDuration::from_mins(2);
/// Well above a launch's time-out, for which each attempt holds a share of another pool's budget.
const MAX_LENGTH: SignedDuration = SignedDuration::from_mins(30);

/// By pool. A new leader learns of one by its first failure.
#[derive(Default)]
pub struct Suspensions(BTreeMap<String, Suspension>);

/// Kept past its end, so that the next is longer.
struct Suspension {
    /// The pool's UID and generation.
    edition: (Option<String>, i64),
    length: SignedDuration,
    until: Timestamp,
}

fn edition(pool: &Pool) -> (Option<String>, i64) {
    (pool.reference.uid.clone(), pool.generation)
}

impl Suspensions {
    /// Returns until when the pool is now suspended, if this failure did that. A wave counts once: a move that
    /// `began` before the last suspension ended is old news.
    pub fn failed(&mut self, name: &str, pool: &Pool, began: Timestamp, now: Timestamp) -> Option<Timestamp> {
        let length = match self.0.get(name) {
            Some(last) if began < last.until => return None,
            Some(last) => MAX_LENGTH.min(last.length * 2),
            None => FIRST_LENGTH,
        };
        let until = now + length;
        self.0.insert(name.to_owned(), Suspension { edition: edition(pool), length, until });
        Some(until)
    }

    /// A node of this pool has come up, for a move that `began` then.
    pub fn succeeded(&mut self, name: &str, began: Timestamp) {
        if self.0.get(name).is_some_and(|last| began >= last.until) {
            self.0.remove(name);
        }
    }

    /// Takes the suspended pools' offers out, and returns when the first is back. Their nodes stay as they are.
    pub fn restrict(
        &mut self,
        snapshot: &mut Snapshot,
        objects: &Objects,
        now: Timestamp,
    ) -> Option<Timestamp> {
        // An edit may have mended the pool.
        self.0.retain(|name, it| objects.pool(name).is_some_and(|pool| edition(pool) == it.edition));
        let current = || self.0.iter().filter(|(_, it)| now < it.until);
        current().for_each(|(name, _)| snapshot.remove_pool(name));
        current().map(|(_, it)| it.until).min()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;
    use tenon_model::{CapacityType, Catalog, Fleet, InstanceType, Labels, Offering, Outdated};

    use super::*;
    use crate::fixtures::{World, at, pod};

    fn fail(suspensions: &mut Suspensions, world: &World, began: i64, now: i64) -> Option<i64> {
        let pool = world.objects.pool("default").unwrap();
        suspensions.failed("default", pool, at(began), at(now)).map(|until| until.as_second() - now)
    }

    fn offering_pool(name: &str, price: f64) -> tenon_model::Pool {
        let offerings = vec![Offering {
            zone: "a".into(),
            capacity_type: CapacityType::OnDemand,
            price,
            labels: Labels::new().into(),
            reservation: None,
        }];
        let allocatable = [("cpu", 4000), ("pods", 10)].into_iter().collect();
        let kind = InstanceType { name: name.into(), allocatable, offerings, ..InstanceType::default() };
        let catalog = Arc::new(Catalog { instance_types: vec![kind], ..Catalog::default() });
        tenon_model::Pool { name: name.into(), catalog, ..tenon_model::Pool::default() }
    }

    /// One node of `default` has to be replaced, and `default` is the cheaper of two pools.
    fn fleet(world: &mut World) -> Fleet {
        world.claim("old", json!({}), true);
        world.apply(pod("web", 0, Some("old"), true));
        let mut fleet = world.index.fleet(at(0));
        fleet.candidates[0].blocks.clear();
        fleet.candidates[0].outdated = Some(Outdated { cause: "Requested".into(), since: 0 });
        fleet.snapshot.pools = vec![offering_pool("default", 1.0), offering_pool("other", 2.0)];
        fleet
    }

    #[test]
    fn a_suspended_pool_s_nodes_can_go_and_it_gets_no_new_ones_until_its_time_is_up() {
        let (mut suspensions, mut world) = (Suspensions::default(), World::new());
        let fleet = fleet(&mut world);
        fail(&mut suspensions, &world, 0, 0);
        let mut destination = |second| {
            let mut fleet = fleet.clone();
            let end = suspensions.restrict(&mut fleet.snapshot, &world.objects, at(second));
            (tenon_planner::disrupt(&fleet).moves[0].replacements[0].launch.pool.clone(), end)
        };
        assert_eq!(destination(119), ("other".to_owned(), Some(at(120))));
        assert_eq!(destination(120), ("default".to_owned(), None));
    }

    #[test]
    fn a_suspension_doubles_once_for_each_wave_until_a_later_node_comes_up() {
        let (mut suspensions, world) = (Suspensions::default(), World::new());
        let lengths = [0, 1, 2, 3, 4, 5].map(|hour| fail(&mut suspensions, &world, hour * 3600, hour * 3600));
        assert_eq!(lengths, [120, 240, 480, 960, 1800, 1800].map(Some));

        suspensions.succeeded("default", at(18_000));
        assert_eq!(fail(&mut suspensions, &world, 18_000, 20_000), None);
        suspensions.succeeded("default", at(20_000));
        assert_eq!(fail(&mut suspensions, &world, 21_000, 21_000), Some(120));
    }

    #[test]
    fn an_edit_ends_a_suspension() {
        let (mut suspensions, mut world) = (Suspensions::default(), World::new());
        let mut snapshot = fleet(&mut world).snapshot;
        fail(&mut suspensions, &world, 0, 0);
        world.pool(2, "");
        assert_eq!(suspensions.restrict(&mut snapshot, &world.objects, at(1)), None);
        assert!(snapshot.pool("default").is_some());
    }
}
