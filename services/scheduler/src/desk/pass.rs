//! One round of planning: the snapshot that goes out, and the bookings made from what comes back.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use itertools::Itertools;
use tenon_model::{Demand, Node, NodePhase, Resources, Snapshot};
use tenon_offerings::AccountLimit;
use tenon_planner::{Obstacle, Placement, Plan, PlannedNode, Pods, Reason};

use super::orders::{self, Order};
use super::parking::{Epoch, Standing};
use super::queue::{Class, Waiter, WaiterId};
use super::shapes::Interned;
use super::{Desk, SeatRules, Site, SiteId, View, binding_order, detours};
use crate::planned_pods::{PlannedPods, ShapeDigest};

/// A snapshot to plan, and what its indices stand for.
pub struct Pass {
    pub snapshot: Snapshot,
    /// One for each of the snapshot's demands.
    lines: Vec<Line>,
    /// One for each of the snapshot's nodes.
    sites: Vec<Site>,
    /// Whether it plans only for classes on a detour, without the offerings that they avoid.
    is_detour: bool,
    epoch: Epoch,
    seats: SeatRules,
    pools_left_out: BTreeMap<String, String>,
    account_limits: Vec<AccountLimit>,
}

/// The waiters of one demand that have no place yet, oldest first.
struct Line {
    class: Class,
    waiters: VecDeque<WaiterId>,
}

/// A plan with its reasons written out, which is work for the planning thread.
#[derive(Clone, Debug, Default)]
pub struct Decision {
    pub nodes: Vec<PlannedNode>,
    pub placed: Vec<Placement>,
    pub refusals: Vec<Refusal>,
    /// Whether the new nodes would hold their pods only if those are bound as planned.
    pub needs_seats: bool,
}

#[derive(Clone, Debug)]
pub struct Refusal {
    pub pods: Pods,
    pub reason: String,
    pub is_structural: bool,
}

impl Decision {
    pub fn new(Plan { nodes, placed, unschedulable }: Plan, pass: &Pass) -> Self {
        let needs_seats = !pass.seats.disabled && binding_order::matters(&pass.snapshot, &nodes);
        let refusals = unschedulable.into_iter().map(|refused| Refusal {
            pods: refused.pods,
            reason: pass.describe(&refused.reason),
            is_structural: refused.reason.is_structural(),
        });
        Self { nodes, placed, refusals: refusals.collect(), needs_seats }
    }
}

impl Pass {
    fn take(&mut self, pods: Pods) -> Vec<(WaiterId, Class)> {
        let Line { class, waiters } = &mut self.lines[pods.demand];
        waiters.drain(..pods.count as usize).map(|id| (id, class.clone())).collect()
    }

    /// The planner knows only that offerings are unavailable. A quota or a ban is worth naming.
    fn describe(&self, reason: &Reason) -> String {
        let sold_out = reason.pools.iter().filter(|(_, it)| matches!(it, Obstacle::SoldOut { .. }));
        let pools: Vec<_> = sold_out.filter_map(|(name, _)| self.snapshot.pool(name)).collect();
        let limits = self.account_limits.iter().filter(|it| pools.iter().any(|pool| it.scope.concerns(pool)));
        std::iter::once(reason.to_string()).chain(limits.map(ToString::to_string)).join("; ")
    }

    fn explain(&self, reason: &str) -> Arc<str> {
        let left_out = self.pools_left_out.iter().map(|(pool, why)| format!("{pool}: {why}"));
        std::iter::once(reason.to_owned()).chain(left_out).join("; ").into()
    }
}

impl Desk {
    /// The next pass, if anybody calls for one. Finish it before beginning another.
    pub fn begin_pass(&self, view: &View, now: Instant) -> Option<Pass> {
        let mut lines = self.lines(now)?;
        let is_due = |line: &&Line| self.parking.standing(&line.class, now) == Standing::Due;
        let avoided: BTreeSet<_> =
            lines.iter().filter(is_due).flat_map(|line| self.detours.avoided_by(&line.class)).collect();
        if !avoided.is_empty() {
            lines.retain(|line| self.detours.avoided_by(&line.class).next().is_some());
        }

        let demand = |Line { class, waiters }: &Line| Demand {
            shape: Arc::clone(&class.shape),
            count: waiters.len() as u32,
            is_buffer: class.buffer.is_some(),
        };
        // Ties go to the earlier node, and a running one serves a pod soonest.
        let sites = Self::sites(&self.unseen, view).into_values().cloned();
        let sites: Vec<Site> = sites.sorted_by_key(|site| site.node.phase).collect();
        let mut snapshot = Snapshot {
            nodes: self.with_bookings(&sites, view, now),
            demands: lines.iter().map(demand).collect(),
            ..view.snapshot.clone()
        };
        detours::close(&avoided, &mut snapshot.pools);
        Some(Pass {
            snapshot,
            lines,
            sites,
            is_detour: !avoided.is_empty(),
            epoch: self.parking.epoch(),
            seats: view.seats.clone(),
            pools_left_out: view.pools_left_out.clone(),
            account_limits: view.account_limits.clone(),
        })
    }

    fn lines(&self, now: Instant) -> Option<Vec<Line>> {
        let mut lines = BTreeMap::<&Class, Vec<(i64, &WaiterId)>>::new();
        let mut is_due = false;
        let held_back = self.classes_awaiting_a_launch();
        for (id, waiter) in &self.queue.waiters {
            if waiter.booking.is_some()
                || waiter.orphaned_at.is_some()
                || self.misses.reason(&waiter.class).is_some()
                || self.detours.is_regrouping(&waiter.class, now)
                || held_back.contains(&waiter.class)
            {
                continue;
            }
            let standing = self.parking.standing(&waiter.class, now);
            is_due |= standing == Standing::Due;
            if standing != Standing::Asleep {
                lines.entry(&waiter.class).or_default().push((waiter.created_at, id));
            }
        }
        if !is_due {
            return None;
        }
        for (class, waiters) in &mut lines {
            waiters.sort();
            if self.parking.is_probing(class) || self.misses.is_probing(class) {
                waiters.truncate(1);
            }
        }
        let oldest_first = lines.into_iter().sorted_by_key(|(_, waiters)| waiters[0].0);
        let line = |(class, waiters): (&Class, Vec<(i64, &WaiterId)>)| Line {
            class: class.clone(),
            waiters: waiters.into_iter().map(|(_, id)| id.clone()).collect(),
        };
        Some(oldest_first.map(line).collect())
    }

    /// The classes that launch one node at a time, and have one under way.
    fn classes_awaiting_a_launch(&self) -> BTreeSet<&Class> {
        let mut classes = BTreeSet::new();
        for Waiter { class, booking, .. } in self.queue.waiters.values() {
            if let Some(attempt) = booking.as_ref().and_then(|booking| booking.attempt.as_ref())
                && (self.parking.is_probing(class) || self.detours.is_near_quota(class, &attempt.avenue))
            {
                classes.insert(class);
            }
        }
        classes
    }

    fn with_bookings(&self, sites: &[Site], view: &View, now: Instant) -> Vec<Arc<Node>> {
        let mut booked = BTreeMap::<&SiteId, BTreeMap<&Interned, u32>>::new();
        // A buffer's stand-ins must not attract or repel real pods.
        for waiter in self.queue.waiters.values().filter(|waiter| waiter.class.buffer.is_none()) {
            if let Some(booking) = &waiter.booking {
                *booked.entry(&booking.site).or_default().entry(&waiter.class.shape).or_default() += 1;
            }
        }
        for (site, shape, count) in self.moves.firm_places() {
            *booked.entry(site).or_default().entry(shape).or_default() += count;
        }
        let with_residents = |site: &Site| {
            let mut node = self.static_pools.expected_node(site, now).unwrap_or(&site.node).clone();
            // A static pool that keeps losing its launches always has one under way, which must hold no pod back.
            if node.phase == NodePhase::Launching
                && node.pool().is_some_and(|pool| view.quotas.contains_key(pool))
            {
                Arc::make_mut(&mut node).allocatable = Resources::default();
            }
            for (shape, count) in booked.get(&site.id).into_iter().flatten() {
                Arc::make_mut(&mut node).admit(shape, *count);
            }
            node
        };
        sites.iter().map(with_residents).collect()
    }

    /// Books what was decided, and returns the claims to create. They count as existing from here on.
    pub fn finish_pass(
        &mut self,
        mut pass: Pass,
        mut decision: Decision,
        mut random: impl FnMut() -> u64,
        now: Instant,
    ) -> Vec<Order> {
        self.park(&pass, &decision, now);
        self.detours.thin(&mut decision.nodes, |pods| &pass.lines[pods.demand].class);
        let Snapshot { nodes, daemons, .. } = &pass.snapshot;
        let risks = decision.needs_seats.then(|| self.hold_risks(nodes.iter(), daemons, &pass.seats));

        for Placement { node, pods } in decision.placed {
            if pass.lines[pods.demand].class.buffer.is_none() {
                let waiters = pass.take(pods);
                self.book(waiters, &pass.sites[node], &pass.seats, now);
            }
        }

        let known: BTreeSet<SiteId> = pass.sites.iter().map(|site| site.id.clone()).collect();
        let digests: Vec<_> = pass.lines.iter().map(|line| ShapeDigest::of(&line.class.shape)).collect();
        let mut orders = Vec::new();
        for node in decision.nodes {
            let waiters: Vec<_> = node.pods.iter().flat_map(|pods| pass.take(*pods)).collect();
            if !waiters.iter().any(|(id, _)| self.is_unbooked(id)) {
                continue;
            }
            let pods = || waiters.iter().filter(|(id, _)| id.is_pod() && self.is_unbooked(id));
            let is_held = risks.as_ref().is_some_and(|risks| {
                let shapes = pods().map(|(_, class)| &*class.shape);
                risks.allow_holding_new(&node.launch, shapes, &pass.snapshot, &pass.seats)
            });
            let seats = if is_held { pods().count() } else { 0 };

            let mut planned_pods = PlannedPods::default();
            node.pods.iter().for_each(|pods| planned_pods.add(digests[pods.demand], pods.count));

            let is_taken = |name: &SiteId| self.unseen.contains_key(name) || known.contains(name);
            let order = Order::new(orders::claim_name(&node.launch.pool, &mut random, is_taken), node, seats);
            let order = Order { occasion: super::occasion::of(&waiters), planned_pods, ..order };
            let site = order.site(pass.snapshot.pool(&order.launch.pool));
            self.misses.ordered(&site.id, waiters.iter().map(|(_, class)| class), now);
            self.book(waiters, &site, &pass.seats, now);
            self.unseen.insert(site.id.clone(), site);
            orders.push(order);
        }
        orders::assign_batches(&mut orders, random);
        orders
    }

    fn is_unbooked(&self, id: &WaiterId) -> bool {
        self.queue.waiters.get(id).is_some_and(|waiter| waiter.booking.is_none())
    }

    fn book(&mut self, waiters: Vec<(WaiterId, Class)>, site: &Site, rules: &SeatRules, now: Instant) {
        self.parking.cluster_changed();
        for (id, class) in waiters {
            // While the planner worked, the waiter may have left, changed or found a place.
            match self.queue.waiters.get_mut(&id) {
                Some(waiter) if waiter.booking.is_none() && waiter.class == class => {
                    waiter.booking = Some(self.holds.book(&id, waiter, site, rules));
                }
                _ => self.ledger.vacate(site.id.clone(), class.shape, now),
            }
        }
    }

    fn park(&mut self, pass: &Pass, decision: &Decision, now: Instant) {
        let mut on_running_nodes = vec![0; pass.lines.len()];
        for Placement { node, pods } in &decision.placed {
            if pass.sites[*node].is(NodePhase::Running) {
                on_running_nodes[pods.demand] += pods.count;
            }
        }
        for (Line { class, .. }, running) in pass.lines.iter().zip(on_running_nodes) {
            self.parking.unpark(class);
            if let Some(buffer) = &class.buffer {
                self.buffers_fit.insert(buffer.clone(), running == self.queue.stand_in_count(class));
                self.parking.until_any_change(class.clone(), None, pass.epoch, now);
            }
        }

        for refusal in &decision.refusals {
            let Line { class, waiters } = &pass.lines[refusal.pods.demand];
            self.detours.forget(class);
            // A detour that leads nowhere is no reason: what it skipped has yet to be tried.
            if pass.is_detour {
                self.parking.unpark(class);
                continue;
            }
            let reason = pass.explain(&refusal.reason);
            // No kube-scheduler will notice for a buffer that a running node has gained room.
            if refusal.is_structural && class.buffer.is_none() {
                self.parking.until_new_structure(class.clone(), reason, pass.epoch);
            } else {
                self.parking.until_any_change(class.clone(), Some(reason), pass.epoch, now);
            }
            // The one pod that was planned stood for all of its class.
            if self.parking.is_probing(class) {
                let alike = self.queue.waiters.values_mut().filter(|waiter| waiter.class == *class);
                alike.for_each(|waiter| waiter.launches = None);
            }
            // Places go to the front of the line, so the refused are at its end.
            for id in waiters.iter().rev().take(refusal.pods.count as usize) {
                if let Some(waiter) = self.queue.waiters.get_mut(id) {
                    waiter.launches = None;
                }
            }
        }
    }
}
