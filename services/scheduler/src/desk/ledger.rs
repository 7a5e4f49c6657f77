//! Which waiter is planned on which site, and for how long that holds.
//!
//! A booked waiter is a resident of its site in every later snapshot, so nothing is launched for it twice.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use tenon_model::{Labels, Node, NodePhase, Shape, labels};

use super::detours::{Attempt, Avenue};
use super::moves::Moves;
use super::queue::{Launches, Queue, Waiter, WaiterId};
use super::seats::Holds;
use super::shapes::Interned;
use super::view::Sites;
use super::{Desk, Site, SiteId, Verdict, View};

/// How long a pod may leave an open node unused while no booked pod binds and no booked node opens. It spans
/// three of kube-scheduler's longest back-offs.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);
/// In a busy cluster there is always progress, so patience ends here whatever else happens.
pub(super) const MAX_PATIENCE: Duration = Duration::from_secs(600);
/// How long bookings outlast their stream. A dead batcher's shard moves within the 15 s of its Lease.
pub(super) const ORPHAN_GRACE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub(super) struct Booking {
    pub site: SiteId,
    pub seated: bool,
    on_claim: bool,
    /// Since when nothing of Tenon's has kept the pod off the node.
    open_since: Option<Instant>,
    /// Until the claim has launched.
    pub attempt: Option<Attempt>,
}

impl Booking {
    pub fn on(site: &Site, seated: bool) -> Self {
        Self { site: site.id.clone(), seated, on_claim: site.has_claim, open_since: None, attempt: None }
    }

    pub fn verdict(&self) -> Verdict {
        match (self.seated, self.on_claim) {
            (true, _) => Verdict::Seat(self.site.clone()),
            (false, true) => Verdict::OnClaim(self.site.clone()),
            (false, false) => Verdict::OnNode(self.site.clone()),
        }
    }
}

pub(super) struct Ledger {
    /// When a booked waiter last left the queue, or its node opened to it.
    last_progress: Instant,
    /// Room that was planned for a waiter who has left. A pod that replaces it takes exactly that room,
    /// where the planner would count only on the labels and the room that all of the claim's types have.
    vacancies: BTreeMap<Interned, Vec<SiteId>>,
}

impl Ledger {
    pub fn new(now: Instant) -> Self {
        Self { last_progress: now, vacancies: BTreeMap::new() }
    }

    pub fn vacate(&mut self, site: SiteId, shape: Interned, now: Instant) {
        self.last_progress = now;
        self.vacancies.entry(shape).or_default().push(site);
    }

    fn keep_vacancies(&mut self, is_kept: impl Fn(&SiteId) -> bool) {
        self.vacancies.retain(|_, vacancies| {
            vacancies.retain(&is_kept);
            !vacancies.is_empty()
        });
    }

    /// A pod that fits its node waits only for kube-scheduler to get to it. But without seats, other pods land off
    /// their plan, and may have broken a rule of this one. Only the planner can tell, so progress excuses nothing then.
    fn has_run_out(&self, booking: &Booking, shape: &Shape, now: Instant) -> bool {
        let Some(opened) = booking.open_since else { return false };
        let may_be_stuck = !booking.seated && shape.required_pod_selectors().next().is_some();
        let progress = if may_be_stuck { opened } else { opened.max(self.last_progress) };
        now >= progress + PATIENCE || now >= opened + MAX_PATIENCE
    }
}

impl Desk {
    /// Brings the bookings in line with the cluster. `is_bound` must be exactly as fresh as `view`, or a pod
    /// would be counted twice or not at all.
    pub fn reconcile(&mut self, view: &View, is_bound: impl Fn(&str) -> bool, now: Instant) {
        self.cancel_failed_bookings(now);
        let has_left = |(id, waiter): &(&WaiterId, &Waiter)| {
            let is_abandoned = |since| waiter.booking.is_none() || now >= since + ORPHAN_GRACE;
            matches!(id, WaiterId::Pod(uid) if is_bound(uid)) || waiter.orphaned_at.is_some_and(is_abandoned)
        };
        let left: Vec<_> = self.queue.waiters.iter().filter(has_left).map(|(id, _)| id.clone()).collect();
        for id in &left {
            self.dismiss(id, now);
        }

        let sites = Self::sites(&self.unseen, view);
        self.holds.forget_lifted(&sites);
        // Whether pods may count on a static pool's replica is for the planner to see.
        self.ledger.keep_vacancies(|id| {
            sites.get(id).is_some_and(|site| site.is(NodePhase::Launching))
                && !self.static_pools.is_launching(id)
        });

        let mut offer_spare_room = |id: &WaiterId, waiter: &mut Waiter, ledger: &mut Ledger| {
            if let Some(site) = take_spare_room(id, waiter, &sites, &self.holds, ledger, &mut self.moves) {
                waiter.booking = Some(self.holds.book(id, waiter, site, &view.seats));
            }
        };
        let mut cancelled = false;
        for (id, waiter) in &mut self.queue.waiters {
            adopt_seat(waiter, &sites, &self.holds);
            offer_spare_room(id, waiter, &mut self.ledger);
            if waiter.booking.take_if(|booking| self.static_pools.is_doubted(&booking.site, now)).is_some() {
                (waiter.launches, cancelled) = (None, true);
            }
            let was_launching = waiter.booking.as_ref().is_some_and(|booking| booking.attempt.is_some());
            let ended = review(waiter, &sites, &self.holds, &mut self.ledger, now);
            if was_launching && waiter.launches.is_none() {
                self.parking.launched(&waiter.class);
            }
            if let Some(booking) = ended {
                cancelled = true;
                self.failed_claims.plan_retry(waiter, booking, &mut self.detours, &mut self.parking, now);
            }
        }
        self.failed_claims.forget_shown(view);
        for (id, waiters) in by_site(&mut self.queue) {
            cancelled |=
                sites.get(&id).is_some_and(|site| cancel_misfits(site, waiters, &view.snapshot.namespaces));
        }
        if cancelled {
            // A pod that took another's room has left its own, and the next pass might not see that.
            for (id, waiter) in &mut self.queue.waiters {
                offer_spare_room(id, waiter, &mut self.ledger);
            }
            self.parking.cluster_changed();
        }

        self.misses.review(&sites, &self.queue, now);
        if self.parking.notice_edits(view) {
            self.detours.forget_refusals();
        }
        self.parking.observe(view, &self.queue, now);
        self.detours.tidy(&self.queue, now);
        self.queue.shapes.forget_unused();
    }
}

/// Books a pod that an earlier leader seated.
fn adopt_seat(waiter: &mut Waiter, sites: &Sites, holds: &Holds) {
    let seats = std::mem::take(&mut waiter.seats);
    if waiter.booking.is_some() {
        return;
    }
    let live = |claim: String| sites.get(&SiteId::from(claim)).filter(|site| !site.is(NodePhase::Leaving));
    // A seat on a node that has long been open to all says nothing of where the pod will go.
    let is_awaited = |site: &&&Site| !site.is(NodePhase::Running) || holds.is_held(site);
    let site = seats.into_iter().rev().find_map(live).filter(is_awaited);
    waiter.booking = site.map(|site| Booking::on(site, true));
}

/// Takes room that was planned for another of its shape, if the waiter has no place and is no buffer.
fn take_spare_room<'a>(
    id: &WaiterId,
    waiter: &Waiter,
    sites: &Sites<'a>,
    holds: &Holds,
    ledger: &mut Ledger,
    moves: &mut Moves,
) -> Option<&'a Site> {
    if waiter.booking.is_some() || waiter.class.buffer.is_some() {
        return None;
    }
    let shape = &waiter.class.shape;
    let is_closed =
        |id: &SiteId| sites.get(id).is_some_and(|site| holds.is_held(site) || site.is(NodePhase::Launching));
    let vacancy = ledger.vacancies.get_mut(shape).and_then(Vec::pop);
    let site = vacancy.or_else(|| id.is_pod().then(|| moves.bequeath(shape, is_closed))?)?;
    sites.get(&site).copied()
}

/// Keeps a booking's clocks, and returns it if it had to be cancelled.
fn review(
    waiter: &mut Waiter,
    sites: &Sites,
    holds: &Holds,
    ledger: &mut Ledger,
    now: Instant,
) -> Option<Booking> {
    let booking = waiter.booking.as_mut()?;
    let Some(site) = sites.get(&booking.site).filter(|site| !site.is(NodePhase::Leaving)) else {
        return waiter.booking.take();
    };
    if site.is(NodePhase::Launching) {
        waiter.launches.get_or_insert(Launches { since: now, last_refused_at: None });
        booking.attempt.get_or_insert_with(|| Attempt { avenue: Avenue::of(&site.node), began_at: now });
        return None;
    }
    waiter.launches = None;
    booking.attempt = None;

    let is_open = site.is(NodePhase::Running) && (booking.seated || !holds.is_held(site));
    if is_open && booking.open_since.is_none() {
        booking.open_since = Some(now);
        ledger.last_progress = now;
    }
    // A buffer yields to every real pod, so it holds no room that the planner could give out.
    let is_over = waiter.class.buffer.is_some() || ledger.has_run_out(booking, &waiter.class.shape, now);
    waiter.booking.take_if(|_| is_over)
}

fn by_site(queue: &mut Queue) -> HashMap<SiteId, Vec<&mut Waiter>> {
    let mut booked = HashMap::<SiteId, Vec<&mut Waiter>>::new();
    for waiter in queue.waiters.values_mut() {
        if let Some(booking) = &waiter.booking {
            booked.entry(booking.site.clone()).or_default().push(waiter);
        }
    }
    booked
}

/// Cancels the bookings that the node can no longer honour, sparing urgent and old pods first.
fn cancel_misfits(site: &Site, mut waiters: Vec<&mut Waiter>, namespaces: &BTreeMap<String, Labels>) -> bool {
    if site.is(NodePhase::Launching) {
        return false;
    }
    waiters.sort_by_key(|waiter| (Reverse(waiter.shape().priority), waiter.created_at));
    let (mut room, mut cancelled) = (site.node.free_room(), false);
    for waiter in waiters {
        let (shape, node) = (waiter.shape(), &site.node);
        if shape.requests.fits_in(&room) && node.suits(shape) && !clashes(shape, node, namespaces) {
            room -= &shape.requests;
        } else {
            waiter.booking = None;
            cancelled = true;
        }
    }
    cancelled
}

/// Whether a pod of the node keeps this one off it, by a host port or a required anti-affinity.
fn clashes(shape: &Shape, node: &Node, namespaces: &BTreeMap<String, Labels>) -> bool {
    let repels = |owner: &Shape, other: &Shape| {
        let mut on_host = owner
            .anti_affinity
            .iter()
            .filter(|term| term.weight.is_none() && term.topology_key == labels::HOSTNAME);
        on_host.any(|term| term.selector.matches(other, namespaces.get(&other.namespace)))
    };
    let shares_port = |other: &Shape| {
        shape.host_ports.iter().any(|port| other.host_ports.iter().any(|it| port.clashes_with(it)))
    };
    let mut residents = node.residents.iter().map(|resident| &*resident.shape);
    residents.any(|other| repels(shape, other) || repels(other, shape) || shares_port(other))
}
