//! Shortcuts for waiters whose launches keep being refused.
//!
//! A capacity error speaks only for the few offerings that were asked for, and a broad pool has a thousand.
//! So a class that is refused repeatedly in one pool, zone and capacity type skips the rest of those. Other
//! classes do not: sold-out GPUs say nothing about ordinary spot.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tenon_model::{Catalog, Node, OfferingScope, Pool, labels};

use super::queue::{Class, Queue};

/// One refusal is bad luck with some types. A second, of other types, is a shortage.
const STRIKES: u32 = 2;
/// A class that launches all the time must still come back to its first choice.
pub(super) const MEMORY: Duration = Duration::from_secs(300);
/// The claims of one launch are deleted one by one, and their pods pack better together. It also lets the
/// capacity error catch up with the deletion.
pub(super) const REGROUPING: Duration = Duration::from_millis(300);

/// Where a claim tries to launch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Avenue {
    pool: String,
    scope: OfferingScope,
}

impl Avenue {
    pub fn of(claim: &Node) -> Self {
        let scope = OfferingScope {
            instance_type: None,
            zone: claim.label(labels::ZONE).map(str::to_owned),
            capacity_type: claim.label(labels::CAPACITY_TYPE).and_then(|name| name.parse().ok()),
        };
        Self { pool: claim.pool().unwrap_or_default().to_owned(), scope }
    }
}

/// A launch that a waiter is counting on.
#[derive(Clone, Debug)]
pub(super) struct Attempt {
    pub avenue: Avenue,
    pub began_at: Instant,
}

struct Strikes {
    count: u32,
    last_at: Instant,
}

#[derive(Default)]
pub(super) struct Detours(BTreeMap<Class, BTreeMap<Avenue, Strikes>>);

impl Detours {
    /// Attempts that were under way together count as one.
    pub fn refused(&mut self, class: &Class, attempt: Attempt, now: Instant) {
        let avenues = self.0.entry(class.clone()).or_default();
        let strikes = avenues.entry(attempt.avenue).or_insert(Strikes { count: 1, last_at: now });
        if attempt.began_at > strikes.last_at {
            *strikes = Strikes { count: strikes.count + 1, last_at: now };
        }
    }

    pub fn forget(&mut self, class: &Class) {
        self.0.remove(class);
    }

    /// Forgets old strikes, and the classes in which nobody is still trying to launch.
    pub fn tidy(&mut self, queue: &Queue, now: Instant) {
        let launching = queue.waiters.values().filter(|waiter| waiter.launches.is_some());
        let launching: BTreeSet<&Class> = launching.map(|waiter| &waiter.class).collect();
        self.0.retain(|class, avenues| {
            avenues.retain(|_, strikes| now < strikes.last_at + MEMORY);
            launching.contains(class)
        });
    }

    pub fn avoided_by<'a>(&'a self, class: &Class) -> impl Iterator<Item = &'a Avenue> + use<'a> {
        let avenues = self.0.get(class).into_iter().flatten();
        avenues.filter(|(_, strikes)| strikes.count >= STRIKES).map(|(avenue, _)| avenue)
    }

    pub fn is_regrouping(&self, class: &Class, now: Instant) -> bool {
        self.0.get(class).into_iter().flatten().any(|(_, strikes)| now < strikes.last_at + REGROUPING)
    }

    pub fn is_any_regrouping(&self, now: Instant) -> bool {
        self.0.keys().any(|class| self.is_regrouping(class, now))
    }
}

/// Takes the avenues' offerings out of their pools.
pub(super) fn close(avenues: &BTreeSet<&Avenue>, pools: &mut [Pool]) {
    for avenue in avenues {
        for pool in pools.iter_mut().filter(|pool| pool.name == avenue.pool) {
            let Catalog { instance_types, .. } = Arc::make_mut(&mut pool.catalog);
            for kind in instance_types {
                kind.offerings.retain(|offering| !avenue.scope.covers(&kind.name, offering));
            }
        }
    }
}
