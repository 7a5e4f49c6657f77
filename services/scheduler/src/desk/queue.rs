//! Who waits for room: the batchers' pods, and stand-ins for pods that are not pending yet.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use tenon_model::Shape;

use super::ledger::Booking;
use super::shapes::{Interned, Shapes};
use super::{Desk, SiteId};

/// How far a capacity error may trail the deletion of the claim that met it.
pub(super) const ERROR_LAG: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId(pub u64);

/// A pending pod, as a batcher reports it.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub uid: String,
    /// The claims that its seats name, oldest first.
    pub seats: Vec<String>,
    /// Whether a toleration may be added to it.
    pub can_be_seated: bool,
    /// In seconds since the Unix epoch.
    pub created_at: i64,
}

/// Pods that need room although they are not pending.
#[derive(Clone, Debug, PartialEq)]
pub struct StandIns {
    /// The CapacityBuffer that asks for them. `None` for pods that must move off a leaving node.
    pub buffer: Option<Arc<str>>,
    pub shape: Arc<Shape>,
    pub count: u32,
}

/// What a pod's batcher is told.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Seat(SiteId),
    OnClaim(SiteId),
    OnNode(SiteId),
    Unschedulable(Arc<str>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum WaiterId {
    Pod(Arc<str>),
    StandIn { class: Class, index: u32 },
}

impl WaiterId {
    pub fn is_pod(&self) -> bool {
        matches!(self, Self::Pod(_))
    }
}

/// Waiters that the planner need not tell apart.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Class {
    pub buffer: Option<Arc<str>>,
    pub shape: Interned,
}

#[derive(Clone, Copy)]
pub(super) struct Launches {
    /// When the first of them began.
    pub since: Instant,
    pub last_refused_at: Option<Instant>,
}

pub(super) struct Waiter {
    pub class: Class,
    pub created_at: i64,
    pub booking: Option<Booking>,
    /// The seats that it arrived with, until the ledger has looked at them.
    pub seats: Vec<String>,
    pub can_be_seated: bool,
    /// Set while it goes from one launch to the next without getting a node.
    pub launches: Option<Launches>,
    /// When its last stream broke. It is kept for a while if it is booked, since its batcher will be back.
    pub orphaned_at: Option<Instant>,
    /// The streams that name it, and what each was last told.
    listeners: Vec<(StreamId, Option<Verdict>)>,
}

impl Waiter {
    fn new(class: Class, created_at: i64) -> Self {
        Self {
            class,
            created_at,
            booking: None,
            seats: Vec::new(),
            can_be_seated: true,
            launches: None,
            orphaned_at: None,
            listeners: Vec::new(),
        }
    }

    pub fn shape(&self) -> &Arc<Shape> {
        &self.class.shape
    }

    /// Returns whether that was its last stream.
    fn loses(&mut self, stream: StreamId) -> bool {
        let before = self.listeners.len();
        self.listeners.retain(|(listener, _)| *listener != stream);
        before > 0 && self.listeners.is_empty()
    }
}

#[derive(Default)]
pub(super) struct Queue {
    pub waiters: BTreeMap<WaiterId, Waiter>,
    pub shapes: Shapes,
    /// The pods that have come since recorded plans were last looked at.
    pub arrivals: BTreeSet<WaiterId>,
    stand_ins: BTreeMap<Class, u32>,
}

impl Queue {
    pub fn stand_in_count(&self, class: &Class) -> u32 {
        self.stand_ins.get(class).copied().unwrap_or(0)
    }
}

impl Desk {
    pub fn add_pods(&mut self, stream: StreamId, shape: Arc<Shape>, pods: Vec<Arrival>) {
        let class = Class { buffer: None, shape: self.queue.shapes.intern(shape) };
        for Arrival { uid, seats, can_be_seated, created_at } in pods {
            let id = WaiterId::Pod(uid.into());
            self.queue.arrivals.insert(id.clone());
            let entry = self.queue.waiters.entry(id);
            let waiter = entry.or_insert_with(|| Waiter::new(class.clone(), created_at));
            if waiter.class != class {
                waiter.class = class.clone();
                waiter.booking = None;
            }
            waiter.loses(stream);
            waiter.listeners.push((stream, None));
            waiter.orphaned_at = None;
            waiter.seats = seats;
            waiter.can_be_seated = can_be_seated;
        }
    }

    pub fn remove_pod(&mut self, stream: StreamId, uid: &str, now: Instant) {
        let id = WaiterId::Pod(uid.into());
        if self.queue.waiters.get_mut(&id).is_some_and(|waiter| waiter.loses(stream)) {
            self.dismiss(&id, now);
        }
    }

    pub fn close_stream(&mut self, stream: StreamId, now: Instant) {
        for waiter in self.queue.waiters.values_mut() {
            if waiter.loses(stream) {
                waiter.orphaned_at = Some(now);
            }
        }
    }

    /// Replaces all stand-ins. Those that stay keep their bookings. A pod that has a move's place needs none.
    pub fn set_stand_ins(&mut self, groups: impl IntoIterator<Item = StandIns>, now: Instant) {
        let mut wanted = BTreeMap::<Class, u32>::new();
        for StandIns { buffer, shape, count } in groups {
            *wanted.entry(Class { buffer, shape: self.queue.shapes.intern(shape) }).or_default() += count;
        }
        for (shape, covered) in self.moves.covered() {
            if let Some(count) = wanted.get_mut(&Class { buffer: None, shape: shape.clone() }) {
                *count = count.saturating_sub(covered);
            }
        }
        let before = std::mem::replace(&mut self.queue.stand_ins, wanted.clone());
        for class in before.keys().chain(wanted.keys()).collect::<BTreeSet<_>>() {
            let [had, wants] = [&before, &wanted].map(|counts| counts.get(class).copied().unwrap_or(0));
            let id = |index| WaiterId::StandIn { class: class.clone(), index };
            for index in wants..had {
                self.dismiss(&id(index), now);
            }
            for index in had..wants {
                // Behind every pod that is pending already.
                self.queue.waiters.insert(id(index), Waiter::new(class.clone(), i64::MAX));
            }
            if let Some(buffer) = class.buffer.as_ref().filter(|_| had != wants) {
                self.buffers_fit.remove(buffer);
                self.parking.cluster_changed();
            }
        }
    }

    /// The verdicts that are new to a stream, on at most `limit` pods. They then count as told.
    pub fn take_news(&mut self, stream: StreamId, limit: usize) -> BTreeMap<Verdict, Vec<String>> {
        let unheard = self.queue.waiters.iter_mut().filter_map(|(id, waiter)| {
            let WaiterId::Pod(uid) = id else { return None };
            let (_, told) = waiter.listeners.iter_mut().find(|(listener, _)| *listener == stream)?;
            let verdict = match &waiter.booking {
                Some(booking) => booking.verdict(),
                None => {
                    let reason =
                        self.misses.reason(&waiter.class).or_else(|| self.parking.reason(&waiter.class));
                    Verdict::Unschedulable(reason?.clone())
                }
            };
            (told.replace(verdict.clone()).as_ref() != Some(&verdict)).then_some((verdict, uid))
        });
        let mut news = BTreeMap::<Verdict, Vec<String>>::new();
        for (verdict, uid) in unheard.take(limit) {
            news.entry(verdict).or_default().push(uid.to_string());
        }
        news
    }

    /// How many pods are pending, and how many of those no node can be had for.
    pub fn pod_counts(&self) -> (usize, usize) {
        let pods = || self.queue.waiters.iter().filter(|(id, _)| id.is_pod()).map(|(_, waiter)| waiter);
        let has_reason = |class: &Class| self.parking.reason(class).or(self.misses.reason(class)).is_some();
        let is_refused = |waiter: &&Waiter| waiter.booking.is_none() && has_reason(&waiter.class);
        (pods().count(), pods().filter(is_refused).count())
    }

    /// The times in which waiters that still have no node were refused one launch after another.
    pub fn refusal_spells(&self) -> Vec<RangeInclusive<Instant>> {
        let launches = self.queue.waiters.values().filter_map(|waiter| waiter.launches);
        let spells = launches.filter_map(|launches| Some((launches.since, launches.last_refused_at?)));
        spells.unique().map(|(since, last)| since..=last + ERROR_LAG).collect()
    }

    pub(super) fn dismiss(&mut self, id: &WaiterId, now: Instant) {
        if let Some(Waiter { class, booking: Some(booking), .. }) = self.queue.waiters.remove(id) {
            self.ledger.vacate(booking.site, class.shape, now);
            self.parking.cluster_changed();
        }
    }
}
