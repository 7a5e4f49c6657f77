//! Which offerings the waiters of a class try next, after the cloud has refused some.
//!
//! A capacity error speaks only for the few offerings that were asked for, and a broad pool has a thousand.
//! So a class that is refused repeatedly in one pool, zone and capacity type skips the rest of those. Other
//! classes do not: sold-out GPUs say nothing about ordinary spot.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tenon_backoff::{Backoff, Delays};
use tenon_model::{Catalog, Node, OfferingScope, Pool, labels};
use tenon_planner::{Launch, PlannedNode, Pods};

use super::queue::{Class, Queue};

/// One refusal is bad luck with some types. A second, of other types, is a shortage.
const STRIKES: u32 = 2;
/// A class that launches all the time must still come back to its first choice.
pub(super) const MEMORY: Duration = Duration::from_secs(300);
/// The claims of one launch are deleted one by one, and their pods pack better together. It also lets the
/// capacity error catch up with the deletion.
pub(super) const REGROUPING: Duration = Duration::from_millis(300);
/// For how long after it last exceeded a quota a class launches one node at a time under it.
const NEAR_QUOTA: Duration = Duration::from_secs(30);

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

    pub fn pool(&self) -> &str {
        &self.pool
    }

    /// A quota or a ban holds in every zone.
    fn in_all_zones(&self) -> Self {
        Self { pool: self.pool.clone(), scope: OfferingScope { zone: None, ..self.scope.clone() } }
    }

    fn of_launch_in_all_zones(launch: &Launch) -> Self {
        let scope = OfferingScope { capacity_type: Some(launch.capacity_type), ..OfferingScope::default() };
        Self { pool: launch.pool.clone(), scope }
    }
}

/// A launch that a waiter is counting on.
#[derive(Clone, Debug)]
pub(super) struct Attempt {
    pub avenue: Avenue,
    pub began_at: Instant,
}

/// What has gone wrong for one class, and where.
struct Failures {
    sold_out: Backoff<Avenue>,
    over_quota: Backoff<Avenue>,
    refused: BTreeSet<Avenue>,
}

impl Default for Failures {
    fn default() -> Self {
        let regrouping = || Backoff::new(Delays { first: REGROUPING, max: REGROUPING });
        Self { sold_out: regrouping(), over_quota: regrouping(), refused: BTreeSet::new() }
    }
}

#[derive(Default)]
pub(super) struct Detours(BTreeMap<Class, Failures>);

impl Detours {
    fn of(&mut self, class: &Class) -> &mut Failures {
        self.0.entry(class.clone()).or_default()
    }

    /// Attempts that were under way together count as one.
    pub fn sold_out(&mut self, class: &Class, attempt: &Attempt, now: Instant) {
        self.of(class).sold_out.fail_attempt(attempt.avenue.clone(), attempt.began_at, now);
    }

    /// Nothing is skipped for it, since a smaller node may fit.
    pub fn over_quota(&mut self, class: &Class, attempt: &Attempt, now: Instant) {
        self.of(class).over_quota.fail(attempt.avenue.in_all_zones(), now);
    }

    /// Other types did not help, so the ban may be on the capacity type, or on the pool's class.
    pub fn refused_again(&mut self, class: &Class, attempt: &Attempt) {
        self.of(class).refused.insert(attempt.avenue.in_all_zones());
    }

    pub fn forget(&mut self, class: &Class) {
        self.0.remove(class);
    }

    pub fn forget_refusals(&mut self) {
        self.0.values_mut().for_each(|failures| failures.refused.clear());
    }

    /// Forgets old failures, and the classes in which nobody is still trying to launch.
    pub fn tidy(&mut self, queue: &Queue, now: Instant) {
        let launching = queue.waiters.values().filter(|waiter| waiter.launches.is_some());
        let launching: BTreeSet<&Class> = launching.map(|waiter| &waiter.class).collect();
        self.0.retain(|class, failures| {
            failures.sold_out.forget_after(MEMORY, now);
            failures.over_quota.forget_after(NEAR_QUOTA, now);
            launching.contains(class)
        });
    }

    pub fn avoided_by<'a>(&'a self, class: &Class) -> impl Iterator<Item = &'a Avenue> + use<'a> {
        self.0.get(class).into_iter().flat_map(|Failures { sold_out, refused, .. }| {
            sold_out.keys().filter(move |avenue| sold_out.failures(*avenue) >= STRIKES).chain(refused)
        })
    }

    pub fn is_regrouping(&self, class: &Class, now: Instant) -> bool {
        self.0.get(class).is_some_and(|Failures { sold_out, over_quota, .. }| {
            sold_out.waiting(now).chain(over_quota.waiting(now)).next().is_some()
        })
    }

    pub fn is_any_regrouping(&self, now: Instant) -> bool {
        self.0.keys().any(|class| self.is_regrouping(class, now))
    }

    pub fn is_near_quota(&self, class: &Class, avenue: &Avenue) -> bool {
        self.0.get(class).is_some_and(|failures| failures.over_quota.failures(&avenue.in_all_zones()) > 0)
    }

    /// Keeps only the largest new node of each class that is near a quota. The others' pods are planned again.
    ///
    /// Less is left than the node that was refused, so a plan of many smaller ones would nearly all be refused too.
    pub fn thin<'a>(&self, nodes: &mut Vec<PlannedNode>, class_of: impl Fn(&Pods) -> &'a Class) {
        if self.0.values().all(|failures| failures.over_quota.keys().next().is_none()) {
            return;
        }
        nodes.sort_by_key(|node| Reverse(node.requests.cpu));
        let mut launching = BTreeSet::<&Class>::new();
        nodes.retain(|node| {
            let avenue = Avenue::of_launch_in_all_zones(&node.launch);
            let classes = node.pods.iter().map(&class_of);
            let limited: Vec<&Class> = classes.filter(|class| self.is_near_quota(class, &avenue)).collect();
            if limited.iter().any(|class| launching.contains(class)) {
                return false;
            }
            launching.extend(limited);
            true
        });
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
