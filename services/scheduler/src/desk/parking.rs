//! Waiters that got no place, and what has to happen before they are planned again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tenon_backoff::{Backoff, Delays};
use tenon_model::{Pool, Snapshot};

use super::View;
use super::queue::{Class, Queue};

/// A large cluster changes all the time, so a change sets off a pass for parked waiters only this often.
pub(super) const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// After a failure that may pass by itself.
pub(super) const RETRIES: Delays = Delays::from_secs(1, 60);
/// A class that has had no failure for this long after its wait starts from the first again.
const RETRY_MEMORY: Duration = Duration::from_secs(60);
/// How many refused launches in a row are followed quickly, by one that asks for other offerings.
const QUICK_RETRIES: u32 = 2;
const AFTER_FIRST_REFUSALS: Delays = Delays::from_secs(5, 10);
/// Five minutes after the third refusal, and ten after each later one. That makes nine launches in an hour.
const AFTER_LATER_REFUSALS: Delays = Delays::from_secs(75, 600);
/// How long pods wait for a pool whose class has changed under their claim, before they may take another pool.
pub(super) const POOL_WAIT: Duration = Duration::from_secs(30);

/// Counts changes, so that one that comes in the middle of a pass is not lost.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Epoch {
    /// Of pools, catalogs, overlays, DaemonSets and unavailable offerings.
    structure: u64,
    /// Of those, and of nodes, pods and bookings.
    cluster: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// Calls for a pass.
    Due,
    /// Joins any pass that runs anyway, so that it keeps its rank when room appears under a limit.
    Along,
    /// Costs nothing.
    Asleep,
}

enum Wake {
    OnNewStructure(Epoch),
    OnAnyChange { epoch: Epoch, not_before: Instant },
    AfterBackOff,
    WhenPoolIsReady { pool: String, deadline: Instant },
}

struct Parked {
    /// `None` for a buffer that fits.
    reason: Option<Arc<str>>,
    wake: Wake,
}

pub(super) struct Parking {
    parked: BTreeMap<Class, Parked>,
    retries: Backoff<Class>,
    /// Of the classes whose launches the cloud has refused, with none granted since.
    refusals: Backoff<Class>,
    epoch: Epoch,
    structure: Snapshot,
    pools_left_out: BTreeMap<String, String>,
    generations: BTreeMap<String, [Option<i64>; 2]>,
}

impl Default for Parking {
    fn default() -> Self {
        Self {
            parked: BTreeMap::new(),
            retries: Backoff::new(RETRIES),
            refusals: Backoff::new(AFTER_LATER_REFUSALS),
            epoch: Epoch::default(),
            structure: Snapshot::default(),
            pools_left_out: BTreeMap::new(),
            generations: BTreeMap::new(),
        }
    }
}

impl Parking {
    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    pub fn cluster_changed(&mut self) {
        self.epoch.cluster += 1;
    }

    /// Returns whether a pool or a class has been edited. That may be the repair, so refusals are forgiven.
    pub fn notice_edits(&mut self, view: &View) -> bool {
        let is_edited = self.generations != view.generations;
        if is_edited {
            self.generations = view.generations.clone();
            self.refusals.retain(|_| false);
        }
        is_edited
    }

    /// Notices a new structure, and forgets the classes that nobody waits in.
    pub fn observe(&mut self, view: &View, queue: &Queue, now: Instant) {
        if !same_structure(&self.structure, &view.snapshot) || self.pools_left_out != view.pools_left_out {
            self.structure = view.snapshot.clone();
            self.pools_left_out = view.pools_left_out.clone();
            self.epoch.structure += 1;
            self.epoch.cluster += 1;
        }
        let waiting: BTreeSet<&Class> = queue.waiters.values().map(|waiter| &waiter.class).collect();
        self.parked.retain(|class, _| waiting.contains(class));
        self.retries.retain(|class| waiting.contains(class));
        self.retries.forget_after(RETRY_MEMORY, now);
        self.refusals.retain(|class| waiting.contains(class));
    }

    pub fn reason(&self, class: &Class) -> Option<&Arc<str>> {
        self.parked.get(class)?.reason.as_ref()
    }

    pub fn standing(&self, class: &Class, now: Instant) -> Standing {
        if self.retries.is_waiting(class, now) || self.refusals.is_waiting(class, now) {
            return Standing::Asleep;
        }
        match self.parked.get(class).map(|parked| &parked.wake) {
            Some(Wake::OnNewStructure(epoch)) if epoch.structure == self.epoch.structure => Standing::Asleep,
            Some(Wake::WhenPoolIsReady { pool, deadline })
                if now < *deadline && self.pools_left_out.contains_key(pool) =>
            {
                Standing::Asleep
            }
            Some(Wake::OnAnyChange { epoch, not_before })
                if epoch.structure == self.epoch.structure
                    && (epoch.cluster == self.epoch.cluster || now < *not_before) =>
            {
                Standing::Along
            }
            _ => Standing::Due,
        }
    }

    pub fn until_new_structure(&mut self, class: Class, reason: Arc<str>, epoch: Epoch) {
        self.parked.insert(class, Parked { reason: Some(reason), wake: Wake::OnNewStructure(epoch) });
    }

    pub fn until_any_change(&mut self, class: Class, reason: Option<Arc<str>>, epoch: Epoch, now: Instant) {
        let wake = Wake::OnAnyChange { epoch, not_before: now + RETRY_INTERVAL };
        self.parked.insert(class, Parked { reason, wake });
    }

    /// Parks a class whose claim has failed, or could not be created. The failures of one pass count as one.
    pub fn back_off(&mut self, class: &Class, reason: Arc<str>, now: Instant) {
        if self.retries.fail(class.clone(), now).is_some() {
            self.parked.insert(class.clone(), Parked { reason: Some(reason), wake: Wake::AfterBackOff });
        }
    }

    /// The same, and it also waits while the pool is left out.
    pub fn until_pool_is_ready(&mut self, class: &Class, reason: Arc<str>, pool: &str, now: Instant) {
        self.retries.fail(class.clone(), now);
        let wake = Wake::WhenPoolIsReady { pool: pool.to_owned(), deadline: now + POOL_WAIT };
        self.parked.insert(class.clone(), Parked { reason: Some(reason), wake });
    }

    /// Parks a class whose launch the cloud will not make, and returns how often in a row that has happened.
    pub fn back_off_after_refusal(
        &mut self,
        class: &Class,
        reason: Arc<str>,
        began: Instant,
        now: Instant,
    ) -> u32 {
        let is_early = self.refusals.failures(class) < QUICK_RETRIES;
        let delays = if is_early { AFTER_FIRST_REFUSALS } else { AFTER_LATER_REFUSALS };
        if self.refusals.fail_with(delays, class.clone(), began, now).is_some() {
            self.parked.insert(class.clone(), Parked { reason: Some(reason), wake: Wake::AfterBackOff });
        }
        self.refusals.failures(class)
    }

    /// Whether only one of its pods is planned, because the smallest node leaves the cloud the most types.
    pub fn is_probing(&self, class: &Class) -> bool {
        self.refusals.failures(class) >= QUICK_RETRIES
    }

    pub fn launched(&mut self, class: &Class) {
        self.refusals.reset(class);
    }

    pub fn unpark(&mut self, class: &Class) {
        self.parked.remove(class);
    }
}

fn same_structure(a: &Snapshot, b: &Snapshot) -> bool {
    a.pools.len() == b.pools.len()
        && a.pools.iter().zip(&b.pools).all(|(a, b)| same_pool(a, b))
        && a.daemons == b.daemons
        && a.overlays == b.overlays
        && a.unavailable == b.unavailable
}

/// Catalogs are large and are replaced whole, so they are compared by address.
fn same_pool(a: &Pool, b: &Pool) -> bool {
    let Pool { name, weight, requirements, labels, taints, limits, provider: _, class: _, catalog } = a;
    Arc::ptr_eq(catalog, &b.catalog)
        && (name, weight, requirements) == (&b.name, &b.weight, &b.requirements)
        && (labels, taints, limits) == (&b.labels, &b.taints, &b.limits)
}
