//! Takes on a move of the disruption service: checks it, and orders its replacements.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use tenon_cluster::Usage;
use tenon_model::{Limits, Node, NodePhase, Resources};
use tenon_planner::{MovedPods, PlannedNode, Replacement, Tariff};
use tenon_proto::scheduler::v1::{MoveRefusal, MoveRefusalCause};

use super::hold_rules::HoldRisks;
use super::moves::Commitment;
use super::orders::{self, Order, Purpose};
use super::{Desk, Site, SiteId, View};

/// A move, as the disruption service planned it.
#[derive(Clone, Debug, Default)]
pub struct MoveRequest {
    pub id: String,
    pub term: u32,
    pub claims: Vec<SiteId>,
    pub replacements: Vec<Replacement>,
    pub placed: Vec<(SiteId, MovedPods)>,
    pub hold: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Declined {
    /// The view may simply be behind.
    NotYet,
    /// It was planned on a state that no longer holds.
    Stale(String),
    /// Its replacements cannot be had.
    Refused(MoveRefusal),
}

/// The moves that are committed together, under one view and with nothing else ordered in between.
#[derive(Default)]
pub struct Wave {
    /// The replacements that have to be created.
    pub orders: Vec<Order>,
    /// Counted at the first need and then kept up, so that a wave walks the nodes once.
    staying: Option<Tally>,
    hold_risks: Option<HoldRisks>,
}

/// What the nodes of all pools add up to.
#[derive(Clone, Default)]
struct Tally {
    pools: BTreeMap<String, Usage>,
    price: f64,
}

impl Tally {
    fn add(&mut self, pool: &str, capacity: &Resources, price: f64) {
        let usage = self.pools.entry(pool.to_owned()).or_default();
        usage.nodes += 1;
        usage.capacity += capacity;
        self.price += price;
    }

    fn add_node(&mut self, node: &Node, tariff: &Tariff) {
        if let Some(pool) = node.launching_pool() {
            self.add(pool, &node.capacity, tariff.appraise(node).0);
        }
    }

    /// Of one pool, or of all.
    fn total(&self, pool: Option<&str>, resource: &str) -> i64 {
        let counted = self.pools.iter().filter(|(name, _)| pool.is_none_or(|pool| pool == *name));
        let amounts = counted.map(|(_, usage)| match resource {
            Limits::NODES => i64::from(usage.nodes),
            _ => usage.capacity.get(resource),
        });
        amounts.fold(0, i64::saturating_add)
    }
}

impl Desk {
    /// Returns the names of the move's replacements, and adds those that have to be created to the wave.
    pub fn commit(
        &mut self,
        request: MoveRequest,
        view: &View,
        wave: &mut Wave,
        mut random: impl FnMut() -> u64,
        now: Instant,
    ) -> Result<Vec<SiteId>, Declined> {
        let purpose = authorise(&request, view)?;
        if let Some(names) = self.moves.replacements_of(&request.id) {
            return Ok(names.to_vec());
        }
        let made = view.moves.replacements.iter().filter(|(_, id)| **id == request.id);
        let made: Vec<SiteId> = made.map(|(name, _)| name.clone()).collect();
        if made.len() == request.replacements.len() && !made.is_empty() {
            return Ok(made);
        } else if !made.is_empty() {
            return Err(Declined::Stale("an earlier scheduler created only some of its replacements".into()));
        }
        for pool in request.replacements.iter().map(|replacement| replacement.launch.pool.as_str()) {
            if let Some(quota) = view.quotas.get(pool) {
                self.check_succession((pool, quota), &request.claims, view).map_err(Declined::Stale)?;
            }
        }
        let tariff = Tariff::new(&view.snapshot);
        if !request.replacements.is_empty() {
            let staying = wave.staying.get_or_insert_with(|| self.staying(view, &tariff));
            check_ceilings(&request, staying.clone(), view, &tariff).map_err(Declined::Refused)?;
        }

        let seats = self.seats_for(&request, view, wave);
        let mut commitment = Commitment::new(request.claims, now);
        for (replacement, seats) in request.replacements.into_iter().zip(seats) {
            let Replacement { launch, pods, requests } = replacement;
            let is_taken = |name: &SiteId| self.unseen.contains_key(name) || view.sites.contains_key(name);
            let name = orders::claim_name(&launch.pool, &mut random, is_taken);
            let order = Order::new(name, PlannedNode { launch, pods: Vec::new(), requests }, seats);
            let site = order.site(view.snapshot.pool(&order.launch.pool));
            for MovedPods { shape, count } in pods {
                commitment.reserve(self.queue.shapes.intern(shape), &site, count);
            }
            commitment.replacements.push(site.id.clone());
            if let Some(staying) = &mut wave.staying {
                staying.add_node(&site.node, &tariff);
            }
            self.unseen.insert(site.id.clone(), site);
            wave.orders.push(Order { replaces: Some(purpose.clone()), ..order });
        }
        for (id, MovedPods { shape, count }) in request.placed {
            if let Some(site) = view.sites.get(&id) {
                commitment.reserve(self.queue.shapes.intern(shape), site, count);
            }
        }
        let names = commitment.replacements.clone();
        self.moves.insert(request.id, commitment);
        Ok(names)
    }

    /// How many seats each replacement has.
    fn seats_for(&self, request: &MoveRequest, view: &View, wave: &mut Wave) -> Vec<usize> {
        let no_seats = vec![0; request.replacements.len()];
        if !request.hold || no_seats.is_empty() {
            return no_seats;
        }
        let risks = wave.hold_risks.get_or_insert_with(|| {
            self.hold_risks(view.sites.values().map(|site| &site.node), &view.snapshot.daemons, &view.seats)
        });
        let replaced = request.replacements.iter().flat_map(|replacement| &replacement.pods);
        let mut moved = replaced.chain(request.placed.iter().map(|(_, pods)| pods));
        if moved.any(|pods| risks.harms_waiting(&pods.shape, &view.seats)) {
            return no_seats;
        }
        let seats = |Replacement { launch, pods, .. }: &Replacement| {
            let shapes = pods.iter().map(|pods| &pods.shape);
            let is_held = risks.allow_holding_new(launch, shapes, &view.snapshot, &view.seats);
            if is_held { pods.iter().map(|pods| pods.count as usize).sum() } else { 0 }
        };
        request.replacements.iter().map(seats).collect()
    }

    /// Nodes that are on their way out count against nothing, or a pool at its limit could never be renewed.
    fn staying(&self, view: &View, tariff: &Tariff) -> Tally {
        let mut tally = Tally::default();
        for site in Self::sites(&self.unseen, view).into_values() {
            if !site.is(NodePhase::Leaving) && !view.moves.marks.contains_key(&site.id) {
                tally.add_node(&site.node, tariff);
            }
        }
        tally
    }
}

fn refusal(cause: MoveRefusalCause, pool: &str, message: String) -> MoveRefusal {
    MoveRefusal { cause: cause.into(), pool: pool.to_owned(), message }
}

/// What the nodes add up to if every move that has not begun to drain is undone.
fn usage_without_moves(view: &View, tariff: &Tariff) -> Tally {
    let stays = |site: &Site| !site.is(NodePhase::Leaving);
    let marks = view.moves.marks.iter().filter(|(claim, _)| view.sites.get(*claim).is_some_and(stays));
    let waiting: BTreeSet<&String> = marks.map(|(_, mark)| &mark.id).collect();
    let mut tally = Tally::default();
    for site in view.sites.values().filter(|site| stays(site)) {
        if !view.moves.replacements.get(&site.id).is_some_and(|id| waiting.contains(id)) {
            tally.add_node(&site.node, tariff);
        }
    }
    tally
}

fn check_ceilings(
    request: &MoveRequest,
    mut tally: Tally,
    view: &View,
    tariff: &Tariff,
) -> Result<(), MoveRefusal> {
    let mut before = tally.clone();
    for site in request.claims.iter().filter_map(|claim| view.sites.get(claim)) {
        before.add_node(&site.node, tariff);
    }
    let launches = || request.replacements.iter().map(|replacement| &replacement.launch);
    launches().for_each(|launch| tally.add(&launch.pool, &launch.largest_capacity, launch.highest_price));
    // A limit that usage is already above stops only a move that raises it further. A limit of 0 stops all.
    // It has to be above without any move's replacement, or one move could spend the room that another frees.
    let without_moves = LazyCell::new(|| usage_without_moves(view, tariff));
    let exceeds = |pool: Option<&str>, resource: &str, limit: i64| {
        let total = tally.total(pool, resource);
        total > limit
            && (limit == 0
                || total > before.total(pool, resource)
                || without_moves.total(pool, resource) <= limit)
    };

    for name in launches().map(|launch| &launch.pool).collect::<BTreeSet<_>>() {
        let Some(pool) = view.snapshot.pool(name) else {
            let why = view.pools_left_out.get(name).map_or("launches nothing", String::as_str);
            return Err(refusal(MoveRefusalCause::PoolUnavailable, name, format!("NodePool {name}: {why}")));
        };
        // As in the planner, a node that adds nothing to a resource is not held to that limit.
        let is_drawn = |resource: &str| {
            resource == Limits::NODES || launches().any(|launch| launch.largest_capacity.get(resource) > 0)
        };
        let mut limits = pool.limits.0.iter().filter(|(resource, _)| is_drawn(resource));
        if let Some((resource, _)) = limits.find(|(resource, limit)| exceeds(Some(name), resource, **limit)) {
            let message = format!("NodePool {name} would exceed its limit on {resource}");
            return Err(refusal(MoveRefusalCause::PoolLimit, name, message));
        }
    }

    let cap = &view.snapshot.policy.cap;
    let is_over_cap = cap.nodes.is_some_and(|cap| exceeds(None, Limits::NODES, cap.into()))
        || cap.cpu.is_some_and(|cap| exceeds(None, Resources::CPU, cap))
        || cap.price.is_some_and(|cap| {
            tally.price > cap && (cap == 0.0 || tally.price > before.price || without_moves.price <= cap)
        });
    if is_over_cap {
        return Err(refusal(MoveRefusalCause::ClusterCap, "", "the cluster would exceed its cap".to_owned()));
    }
    Ok(())
}

/// Only a move that its claims record, in the caller's term, is carried out. That shuts out a deposed leader.
fn authorise(request: &MoveRequest, view: &View) -> Result<Purpose, Declined> {
    let mut purpose = Err(Declined::Stale("it names no claim".into()));
    for claim in &request.claims {
        let mark = view.moves.marks.get(claim).ok_or(Declined::NotYet)?;
        if mark.term > request.term {
            return Err(Declined::Stale(format!("a later leader has taken over NodeClaim {claim}")));
        } else if mark.id != request.id {
            return Err(Declined::NotYet);
        }
        purpose = Ok(Purpose { id: Arc::from(mark.id.as_str()), motive: mark.motive });
    }
    purpose
}
