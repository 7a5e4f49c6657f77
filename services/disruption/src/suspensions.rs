//! Pools from which moves launch nothing for a while, since they failed to replace another pool's nodes.
//!
//! A provider that is down keeps its offerings, so the search would choose them again and again. A pool that fails
//! to replace its own nodes backs off instead: suspending it would let a bad image drive its pods to other pools.

use std::collections::BTreeMap;

use jiff::Timestamp;
use tenon_backoff::{Backoff, Delays};
use tenon_model::{Allowance, Fleet, Motive};

use crate::objects::{Objects, Pool};

/// The longest is well above a launch's time-out, for which each attempt holds a share of another pool's budget.
const LENGTHS: Delays = Delays::from_secs(2 * 60, 30 * 60);

/// A new leader learns of one by its first failure.
pub struct Suspensions {
    by_pool: Backoff<String, Timestamp>,
    /// Each pool's UID and generation when it last failed.
    editions: BTreeMap<String, (Option<String>, i64)>,
}

impl Default for Suspensions {
    fn default() -> Self {
        Self { by_pool: Backoff::new(LENGTHS), editions: BTreeMap::new() }
    }
}

fn edition(pool: &Pool) -> (Option<String>, i64) {
    (pool.reference.uid.clone(), pool.generation)
}

impl Suspensions {
    /// Returns until when the pool is now suspended, if this failure did that. A wave counts once: a move that
    /// `began` before the last suspension ended is old news.
    pub fn failed(&mut self, name: &str, pool: &Pool, began: Timestamp, now: Timestamp) -> Option<Timestamp> {
        let until = self.by_pool.fail_attempt(name.to_owned(), began, now)?;
        self.editions.insert(name.to_owned(), edition(pool));
        Some(until)
    }

    /// A node of this pool has come up, for a move that `began` then.
    pub fn succeeded(&mut self, name: &str, began: Timestamp) {
        if !self.by_pool.is_waiting(name, began) {
            self.by_pool.reset(name);
        }
    }

    /// An edit may have mended a pool.
    pub fn forget_edited(&mut self, objects: &Objects) {
        self.editions.retain(|name, known| objects.pool(name).is_some_and(|pool| edition(pool) == *known));
        self.by_pool.retain(|name| self.editions.contains_key(name));
    }

    /// Takes out the offers of the pools that are suspended, or that the scheduler has paused, and halts their
    /// roll-outs. Returns when the first suspension ends.
    pub fn restrict(&self, fleet: &mut Fleet, objects: &Objects, now: Timestamp) -> Option<Timestamp> {
        let paused =
            objects.pools.entries().iter().filter_map(|(name, pool)| Some((name, pool.health.pause()?)));
        let suspended =
            self.by_pool.waiting(now).map(|(name, until)| (name, format!("is suspended until {until:.0}")));
        let closed: BTreeMap<&String, String> = suspended.chain(paused).collect();
        if closed.is_empty() {
            return None;
        }

        // An overlay that clashes only in a closed pool is still void in the others.
        let void = tenon_planner::conflicting_overlays(&fleet.snapshot);
        fleet.snapshot.overlays.retain(|overlay| !void.contains(&overlay.name));
        for (name, why) in closed {
            fleet.snapshot.remove_pool(name);
            // The cause may be a bad image, and another pool's nodes would pass the roll-out's trial in its stead.
            if let Some(terms) = fleet.pools.get_mut(name) {
                let limited_by = format!("NodePool {name} {why}").into();
                terms.allowances.insert(Motive::Drifted, Allowance { nodes: 0, limited_by });
            }
        }
        self.by_pool.waiting(now).map(|(_, until)| until).min()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use kube::core::DeserializeGuard;
    use kube::runtime::watcher;
    use serde_json::json;
    use tenon_cluster::{Event, Ownership, PoolHealth};
    use tenon_crds::NodePool;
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
            price_estimated: false,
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
        let end = suspensions.restrict(&mut fleet, &world.objects, at(second));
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
    fn a_pool_that_the_scheduler_has_paused_gets_no_new_nodes_until_it_may_be_probed() {
        let cause = || "its nodes keep failing".to_owned();
        for (health, is_offered) in
            [(PoolHealth::Paused(cause()), false), (PoolHealth::Probing(cause()), true)]
        {
            let mut pool = NodePool::new("cheapest", Default::default());
            pool.status.get_or_insert_default().conditions.set(health.finding(), None, at(0));
            let mut world = World::new();
            let mut fleet = fleet(&mut world);
            let event = Event::NodePool(Box::new(watcher::Event::Apply(DeserializeGuard(Ok(pool)))));
            world.objects.observe(&event, &Ownership::Everything);
            Suspensions::default().restrict(&mut fleet, &world.objects, at(0));
            assert_eq!(fleet.snapshot.pool("cheapest").is_some(), is_offered);
        }
    }

    #[test]
    fn an_edit_ends_a_suspension() {
        let (mut suspensions, mut world) = (Suspensions::default(), World::new());
        let mut fleet = fleet(&mut world);
        fail(&mut suspensions, &world, 0, 0);
        world.pool(2, "");
        suspensions.forget_edited(&world.objects);
        assert_eq!(suspensions.restrict(&mut fleet, &world.objects, at(1)), None);
        assert!(fleet.snapshot.pool("default").is_some());
    }
}
