//! Pools from which moves launch nothing for a while, since they failed to replace another pool's nodes.
//!
//! A provider that is down keeps its offerings, so the search would choose them again and again. A pool that fails
//! to replace its own nodes backs off instead: suspending it would let a bad image drive its pods to other pools.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use tenon_model::{Allowance, Fleet, Motive};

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

    /// An edit may have mended a pool.
    pub fn forget_edited(&mut self, objects: &Objects) {
        self.0.retain(|name, it| objects.pool(name).is_some_and(|pool| edition(pool) == it.edition));
    }

    /// Takes the suspended pools' offers out and halts their roll-outs. Returns when the first is back.
    pub fn restrict(&self, fleet: &mut Fleet, now: Timestamp) -> Option<Timestamp> {
        let current = || self.0.iter().filter(|(_, it)| now < it.until);
        let first_back = current().map(|(_, it)| it.until).min()?;

        // An overlay that clashes only in a suspended pool is still void in the others.
        let void = tenon_planner::conflicting_overlays(&fleet.snapshot);
        fleet.snapshot.overlays.retain(|overlay| !void.contains(&overlay.name));
        for (name, Suspension { until, .. }) in current() {
            fleet.snapshot.remove_pool(name);
            // The cause may be a bad image, and another pool's nodes would pass the roll-out's trial in its stead.
            if let Some(terms) = fleet.pools.get_mut(name) {
                let limited_by = format!("NodePool {name} is suspended until {until:.0}").into();
                terms.allowances.insert(Motive::Drifted, Allowance { nodes: 0, limited_by });
            }
        }
        Some(first_back)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;
    use tenon_model::{CapacityType, Catalog, InstanceType, Labels, Offering, Outdated};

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

    /// One node of `default` has to be replaced, and another pool is cheaper.
    fn fleet(world: &mut World) -> Fleet {
        world.claim("old", json!({}), true);
        world.apply(pod("web", 0, Some("old"), true));
        let mut fleet = world.index.fleet(at(0));
        fleet.candidates[0].blocks.clear();
        fleet.candidates[0].outdated = Some(Outdated { cause: "Requested".into(), since: 0 });
        fleet.snapshot.pools = vec![offering_pool("cheapest", 1.0), offering_pool("default", 2.0)];
        fleet
    }

    /// The pool that replaces the node at that second, if `suspended` failed at second 0.
    fn destination(suspended: &str, second: i64) -> Option<String> {
        let (mut suspensions, mut world) = (Suspensions::default(), World::new());
        let mut fleet = fleet(&mut world);
        suspensions.failed(suspended, world.objects.pool("default").unwrap(), at(0), at(0));
        let end = suspensions.restrict(&mut fleet, at(second));
        assert_eq!(end, (second < 120).then(|| at(120)));
        Some(tenon_planner::disrupt(&fleet).moves.first()?.replacements[0].launch.pool.clone())
    }

    #[test]
    fn a_suspended_pool_gets_no_new_nodes_until_its_time_is_up() {
        assert_eq!(destination("cheapest", 119).unwrap(), "default");
        assert_eq!(destination("cheapest", 120).unwrap(), "cheapest");
    }

    #[test]
    fn a_suspended_pool_s_drifted_nodes_do_not_roll_onto_another_pool() {
        assert_eq!(destination("default", 119), None);
        assert!(destination("default", 120).is_some());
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
        let mut fleet = fleet(&mut world);
        fail(&mut suspensions, &world, 0, 0);
        world.pool(2, "");
        suspensions.forget_edited(&world.objects);
        assert_eq!(suspensions.restrict(&mut fleet, at(1)), None);
        assert!(fleet.snapshot.pool("default").is_some());
    }
}
