//! Takes on a move of the disruption service: checks it, and orders its replacements.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use tenon_model::{Limits, Node, NodePhase, Resources};
use tenon_planner::{MovedPods, PlannedNode, Replacement, Tariff};

use super::moves::Commitment;
use super::orders::{self, Order, Purpose};
use super::seats::is_blinded_by_seats;
use super::{Desk, SeatRules, SiteId, View};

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
    Refused(String),
}

impl Desk {
    /// Returns the names of the move's replacements, and adds those that have to be created to `orders`.
    pub fn commit(
        &mut self,
        request: MoveRequest,
        view: &View,
        orders: &mut Vec<Order>,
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
        self.check_ceilings(&request, view).map_err(Declined::Refused)?;

        let mut commitment = Commitment::new(request.claims, now);
        for replacement in request.replacements {
            let seats = if request.hold { seats_for(&replacement, &view.seats) } else { 0 };
            let Replacement { launch, pods, requests } = replacement;
            let is_taken = |name: &SiteId| self.unseen.contains_key(name) || view.sites.contains_key(name);
            let name = orders::claim_name(&launch.pool, &mut random, is_taken);
            let order = Order::new(name, PlannedNode { launch, pods: Vec::new(), requests }, seats);
            let site = order.site();
            for MovedPods { shape, count } in pods {
                commitment.reserve(self.queue.shapes.intern(shape), &site, count);
            }
            commitment.replacements.push(site.id.clone());
            self.unseen.insert(site.id.clone(), site);
            orders.push(Order { replaces: Some(purpose.clone()), ..order });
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

    /// Nodes that are on their way out count against nothing, or a pool at its limit could never be renewed.
    fn check_ceilings(&self, request: &MoveRequest, view: &View) -> Result<(), String> {
        if request.replacements.is_empty() {
            return Ok(());
        }
        let sites = Self::sites(&self.unseen, view).into_values();
        let staying =
            sites.filter(|site| !site.is(NodePhase::Leaving) && !view.moves.marks.contains_key(&site.id));
        let staying: Vec<&Node> =
            staying.map(|site| &*site.node).filter(|node| node.pool().is_some()).collect();
        let launches = || request.replacements.iter().map(|replacement| &replacement.launch);
        let capacities = || {
            let present = staying.iter().map(|node| (node.pool().unwrap_or_default(), &node.capacity));
            present.chain(launches().map(|launch| (launch.pool.as_str(), &launch.largest_capacity)))
        };
        let total = |pool: Option<&str>, resource: &str| {
            let counted = capacities().filter(|(name, _)| pool.is_none_or(|pool| pool == *name));
            let amounts =
                counted.map(|(_, all)| if resource == Limits::NODES { 1 } else { all.get(resource) });
            amounts.fold(0, i64::saturating_add)
        };

        for name in launches().map(|launch| &launch.pool).collect::<BTreeSet<_>>() {
            let Some(pool) = view.snapshot.pools.iter().find(|pool| pool.name == *name) else {
                let why = view.pools_left_out.get(name).map_or("launches nothing", String::as_str);
                return Err(format!("NodePool {name}: {why}"));
            };
            // As in the planner, a node that adds nothing to a resource is not held to that limit.
            let is_drawn = |resource: &str| {
                resource == Limits::NODES
                    || launches().any(|launch| launch.largest_capacity.get(resource) > 0)
            };
            let mut limits = pool.limits.0.iter().filter(|(resource, _)| is_drawn(resource));
            if let Some((resource, _)) =
                limits.find(|(resource, limit)| total(Some(name), resource) > **limit)
            {
                return Err(format!("NodePool {name} would exceed its limit on {resource}"));
            }
        }

        let (policy, tariff) = (&view.snapshot.policy, Tariff::new(&view.snapshot));
        let prices = staying.iter().map(|node| tariff.appraise(node).0);
        let prices = prices.chain(launches().map(|launch| launch.highest_price));
        let is_over_cap = policy.cap.nodes.is_some_and(|cap| total(None, Limits::NODES) > cap.into())
            || policy.cap.cpu.is_some_and(|cap| total(None, Resources::CPU) > cap)
            || policy.cap.price.is_some_and(|cap| prices.sum::<f64>() > cap);
        if is_over_cap { Err("the cluster would exceed its cap".to_owned()) } else { Ok(()) }
    }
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

fn seats_for(replacement: &Replacement, rules: &SeatRules) -> usize {
    let may_sit = |pods: &MovedPods| rules.allow_pod(&pods.shape) && !is_blinded_by_seats(&pods.shape);
    let is_held = rules.allow_pool(&replacement.launch.pool) && replacement.pods.iter().all(may_sit);
    if is_held { replacement.pods.iter().map(|pods| pods.count as usize).sum() } else { 0 }
}
