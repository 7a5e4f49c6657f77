//! The claims that an earlier leader ordered and that have not launched yet.
//!
//! The planner cannot see their room. So it would launch again for those of their pods that had no seat yet.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use tenon_model::{NodePhase, Resources};

use super::queue::{Queue, WaiterId};
use super::view::Sites;
use super::{Desk, SiteId};

/// Outlasts a throttled burst of launches, without letting a stuck one keep pods waiting for long.
pub(super) const MAX_STRAGGLING: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct Inheritance {
    /// `None` until the first view.
    launching: Option<BTreeSet<SiteId>>,
    /// The pods that one of those claims may have been ordered for, and until when they are not planned.
    stragglers: BTreeMap<WaiterId, Instant>,
}

impl Inheritance {
    pub fn holds_back(&self, waiter: &WaiterId) -> bool {
        self.stragglers.contains_key(waiter)
    }

    pub fn review(&mut self, sites: &Sites, queue: &Queue, now: Instant) {
        let launching = self.launching.get_or_insert_with(|| sites.keys().copied().cloned().collect());
        launching.retain(|id| sites.get(id).is_some_and(|site| site.is(NodePhase::Launching)));
        if self.stragglers.is_empty() {
            return;
        }
        // Until it is launched, a claim's room is what was requested for it.
        let mut rooms: BTreeMap<&SiteId, Resources> =
            launching.iter().map(|id| (id, sites[id].node.free_room())).collect();
        for waiter in queue.waiters.values() {
            if let Some(room) = waiter.booking.as_ref().and_then(|booking| rooms.get_mut(&booking.site)) {
                *room -= &waiter.shape().requests;
            }
        }
        let mut has_room = BTreeMap::new();
        self.stragglers.retain(|id, until| {
            let Some(waiter) = queue.waiters.get(id).filter(|_| now < *until) else { return false };
            let fits = || rooms.values().any(|room| waiter.shape().requests.fits_in(room));
            *has_room.entry(&waiter.class).or_insert_with(fits)
        });
    }
}

impl Desk {
    pub fn awaits_inherited_launches(&self) -> bool {
        self.inheritance.launching.as_ref().is_none_or(|claims| !claims.is_empty())
    }

    /// Ends the takeover. The pods that have no place by now wait for the inherited launches that could hold them.
    pub fn take_charge(&mut self, now: Instant) {
        if self.awaits_inherited_launches() {
            let unbooked = self.queue.waiters.iter().filter(|(_, waiter)| waiter.booking.is_none());
            self.inheritance.stragglers =
                unbooked.map(|(id, _)| (id.clone(), now + MAX_STRAGGLING)).collect();
        }
    }
}
