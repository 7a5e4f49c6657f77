//! Pools whose next moves do without spot, since the cloud has just refused it to one.
//!
//! A refusal excludes only the offerings that were asked for, and a pool may have thousands. Provisioning goes
//! through them in seconds. Moves rest after each refusal, so they would never come to on-demand.

use std::time::Duration;

use jiff::Timestamp;
use tenon_backoff::{Backoff, Delays};
use tenon_cluster::translate;
use tenon_crds::{NodeClaim, labels};
use tenon_model::{CapacityType, Pool, Requirement};

/// From the end of the back-off. Long enough for the next moves to start, after which spot is tried again.
const LENGTH: Delays = Delays::from_secs(120, 120);

/// By pool. A new leader learns of one by its first refusal.
pub struct SpotShortages(Backoff<String, Timestamp>);

impl Default for SpotShortages {
    fn default() -> Self {
        Self(Backoff::new(LENGTH))
    }
}

impl SpotShortages {
    pub fn note(&mut self, pool: &str, next_attempt: Timestamp) {
        if self.0.until(pool) < Some(next_attempt + LENGTH.first) {
            self.0.reset(pool);
            self.0.fail(pool.to_owned(), next_attempt);
        }
    }

    /// Takes spot out of the pools that are short of it, and returns when the first gets it back.
    pub fn restrict<'a>(
        &mut self,
        pools: impl IntoIterator<Item = &'a mut Pool>,
        now: Timestamp,
    ) -> Option<Timestamp> {
        self.0.forget_after(Duration::ZERO, now);
        for pool in pools.into_iter().filter(|pool| self.0.is_waiting(&pool.name, now)) {
            let others = [CapacityType::OnDemand, CapacityType::Reserved].map(CapacityType::as_str);
            pool.requirements.add(labels::CAPACITY_TYPE, Requirement::one_of(others));
        }
        self.0.waiting(now).map(|(_, end)| end).min()
    }
}

pub fn allows_spot(claim: &NodeClaim) -> bool {
    translate::requirements(&claim.spec.requirements).is_ok_and(|all| {
        all.get(labels::CAPACITY_TYPE).is_some_and(|it| it.allows(Some(CapacityType::Spot.as_str())))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::at;

    #[test]
    fn a_pool_does_without_spot_until_a_while_after_its_longest_back_off() {
        let mut shortages = SpotShortages::default();
        shortages.note("short", at(30));
        shortages.note("short", at(1));
        let mut restricted = |second| {
            let mut pools = ["short", "other"].map(|name| Pool { name: name.into(), ..Pool::default() });
            let end = shortages.restrict(&mut pools, at(second));
            (pools.map(|pool| pool.requirements.matches_with(|_| Some("spot"))), end)
        };
        assert_eq!(restricted(149), ([false, true], Some(at(150))));
        assert_eq!(restricted(150), ([true, true], None));
    }
}
