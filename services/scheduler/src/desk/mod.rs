//! The leader's decisions, with no I/O and no clock of its own.
//!
//! A [`Desk`] lives for one term. It knows who waits for room, where each of them is booked, and which
//! claims it has ordered. Each step, its owner shows it a [`View`] of the cluster and asks it, in this order,
//! to [`reconcile`](Desk::reconcile), for the [`releases`](Desk::releases) that are due, and for a
//! [`pass`](Desk::begin_pass) to plan.

mod binding_order;
mod commit;
mod detours;
mod failures;
mod hold_rules;
mod ledger;
mod misses;
mod moves;
mod occasion;
mod orders;
mod parking;
mod pass;
mod queue;
mod recovery;
mod replicas;
mod seats;
mod shapes;
#[cfg(test)]
mod tests;
mod view;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

pub use self::commit::{Declined, MoveRequest, Wave};
use self::failures::FailedClaims;
pub use self::hold_rules::SeatRules;
pub use self::orders::{Order, assign_batches};
pub use self::pass::{Decision, Pass};
pub use self::queue::{Arrival, StandIns, StreamId, Verdict};
pub use self::replicas::ScaleUp;
pub use self::view::{MovesView, Quota, Site, SiteId, View};
use self::{
    detours::Detours, ledger::Ledger, misses::Misses, moves::Moves, parking::Parking, queue::Queue,
    replicas::StaticPools, seats::Holds,
};

pub struct Desk {
    queue: Queue,
    ledger: Ledger,
    holds: Holds,
    parking: Parking,
    detours: Detours,
    failed_claims: FailedClaims,
    /// The claims that this desk has ordered and that the watch has not shown yet.
    unseen: BTreeMap<SiteId, Site>,
    /// The claims that could not be created, and why, until their bookings are cancelled.
    failed_orders: BTreeMap<SiteId, Arc<str>>,
    /// The buffers that the latest pass fitted wholly on running nodes, or did not.
    buffers_fit: BTreeMap<Arc<str>, bool>,
    misses: Misses,
    moves: Moves,
    static_pools: StaticPools,
}

impl Desk {
    pub fn new(now: Instant) -> Self {
        Self {
            queue: Queue::default(),
            ledger: Ledger::new(now),
            holds: Holds::default(),
            parking: Parking::default(),
            detours: Detours::default(),
            failed_claims: FailedClaims::default(),
            unseen: BTreeMap::new(),
            failed_orders: BTreeMap::new(),
            buffers_fit: BTreeMap::new(),
            misses: Misses::default(),
            moves: Moves::default(),
            static_pools: StaticPools::default(),
        }
    }

    /// The desk for when the same term goes on after a lapse. Without it, every pod whose seat is not written yet
    /// would be planned again, and would not pack into the nodes that were bought for it.
    pub fn suspend(mut self, streams: impl Iterator<Item = StreamId>, now: Instant) -> Self {
        streams.for_each(|stream| self.close_stream(stream, now));
        self
    }

    /// Nodes or bound pods have changed, so there may be room where there was none.
    pub fn cluster_changed(&mut self) {
        self.parking.cluster_changed();
    }

    /// Whether the room that a buffer asks for exists. `None` until that has been looked into.
    pub fn buffer_fits(&self, buffer: &str) -> Option<bool> {
        self.buffers_fit.get(buffer).copied()
    }

    /// Whether it keeps no deadline, so that only an event can give it work.
    pub fn is_idle(&self) -> bool {
        self.queue.waiters.is_empty()
            && self.moves.is_empty()
            && !self.holds.is_lifting_any()
            && self.static_pools.is_settled()
    }

    /// Whether a pass will be due in a moment, with no further event.
    pub fn is_regrouping(&self, now: Instant) -> bool {
        self.detours.is_any_regrouping(now)
    }

    /// The view's sites and this desk's unseen claims.
    fn sites<'a>(unseen: &'a BTreeMap<SiteId, Site>, view: &'a View) -> view::Sites<'a> {
        let unseen = unseen.values().filter(|site| !view.sites.contains_key(&site.id));
        view.sites.values().chain(unseen).map(|site| (&site.id, site)).collect()
    }
}
