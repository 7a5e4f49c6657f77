//! What is left under each pool's limits, the cluster's cap and each reservation.

use std::collections::BTreeSet;
use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenon_model::{Limits, Node, NodePhase, Resources};

use crate::Ceiling;
use crate::nodes::Nodes;
use crate::offers::{NodePrices, Offer, Offers};

/// Prices are counted in millionths, so that releasing a node restores the remainder exactly.
const PRICE_UNITS: f64 = 1e6;

/// How much a claim uses of each ceiling, by the ceiling's index.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Usage(SmallVec<[(usize, i64); 2]>);

impl Usage {
    /// Raises each amount to the other's, for a claim that may turn out to be either node.
    pub fn raise_to(&mut self, other: &Self) {
        for &(id, amount) in &other.0 {
            match self.0.iter_mut().find(|(own, _)| *own == id) {
                Some((_, own)) => *own = amount.max(*own),
                None => self.0.push((id, amount)),
            }
        }
    }

    /// Whether the limits allow this usage whenever they allow `other`.
    pub fn is_within(&self, other: &Self) -> bool {
        self.0.iter().all(|&(id, amount)| other.0.iter().any(|&(a, most)| a == id && amount <= most))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn times(mut self, count: u32) -> Self {
        self.0.iter_mut().for_each(|(_, amount)| *amount = amount.saturating_mul(count.into()));
        self
    }

    /// One unit less of each ceiling.
    pub fn just_below(&self) -> Self {
        Self(self.0.iter().map(|&(id, amount)| (id, amount - 1)).collect())
    }
}

/// A price for each unit that a node uses of a ceiling. It makes packing economical with a tight limit.
#[derive(Debug, Clone, Default)]
pub struct LimitPrices(Vec<f64>);

impl LimitPrices {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn on(&self, usage: &Usage) -> f64 {
        usage.0.iter().filter_map(|&(id, amount)| Some(self.0.get(id)? * amount as f64)).sum()
    }
}

/// All the ceilings, and the indices of those that apply to each pool and reservation.
#[derive(Clone)]
struct CeilingIndex<'a> {
    ceilings: Vec<Ceiling>,
    /// The cluster's cap.
    shared: Vec<usize>,
    /// By pool: its own limits and the cluster's cap.
    of_pool: Vec<Vec<usize>>,
    pools: FxHashMap<&'a str, usize>,
    of_reservation: FxHashMap<&'a str, usize>,
}

#[derive(Clone)]
pub struct RemainingLimits<'a> {
    index: Rc<CeilingIndex<'a>>,
    /// By ceiling. Negative where usage is above it.
    remaining: Vec<i64>,
}

impl<'a> RemainingLimits<'a> {
    pub fn new<'n>(nodes: impl Into<Nodes<'n>>, offers: &Offers<'a>) -> Self {
        let nodes = nodes.into();
        let snapshot = nodes.snapshot;
        let cap = snapshot.policy.cap;
        let caps = [
            cap.nodes.map(Ceiling::ClusterNodes),
            cap.cpu.map(Ceiling::ClusterCpu),
            cap.price.map(Ceiling::ClusterPrice),
        ];
        let mut ceilings: Vec<_> = caps.into_iter().flatten().collect();
        let shared: Vec<_> = (0..ceilings.len()).collect();

        let mut of_pool = Vec::new();
        for pool in &offers.pools {
            let first = ceilings.len();
            for (resource, &limit) in &pool.limits.0 {
                ceilings.push(Ceiling::Pool { resource: resource.clone(), limit });
            }
            of_pool.push((first..ceilings.len()).chain(shared.iter().copied()).collect());
        }

        let mut of_reservation = FxHashMap::default();
        for reservation in offers.all.iter().filter_map(|offer| offer.offering.reservation.as_ref()) {
            of_reservation.entry(reservation.id.as_str()).or_insert_with(|| {
                ceilings.push(Ceiling::Reservation {
                    id: reservation.id.clone(),
                    available: reservation.available,
                });
                ceilings.len() - 1
            });
        }

        let remaining = ceilings.iter().map(initial_amount).collect();
        let pools = offers.pools.iter().map(|pool| pool.name.as_str()).zip(0..).collect();
        let index = Rc::new(CeilingIndex { ceilings, shared, of_pool, pools, of_reservation });
        let mut limits = Self { index, remaining };
        if !limits.remaining.is_empty() {
            let prices = NodePrices::new(snapshot);
            let nodes = nodes.one_by_one_if(snapshot.overlays.iter().any(|it| it.requirements.names_nodes()));
            for (node, count) in nodes.representatives().filter(|(node, _)| node.phase != NodePhase::Leaving)
            {
                limits.consume(&limits.usage_of_node(node, &prices).times(count));
            }
        }
        limits
    }

    /// What an existing node uses.
    pub fn usage_of_node(&self, node: &Node, prices: &NodePrices) -> Usage {
        let Some(pool) = node.launching_pool().filter(|_| !self.remaining.is_empty()) else {
            return Usage::default();
        };
        let CeilingIndex { ceilings, shared, of_pool, pools, of_reservation } = &*self.index;
        let own = pools.get(pool).map_or(shared, |&pool| &of_pool[pool]);
        let reservation = node.pending_reservation.as_deref().and_then(|id| of_reservation.get(id));
        let (price, added) = prices.appraise(node);
        let capacity = |name: &str| node.capacity.get(name).max(added.get(name));
        let ids = own.iter().chain(reservation);
        Usage(ids.map(|&id| (id, amount_used(&ceilings[id], capacity, price))).collect())
    }

    /// The same ceilings, with nothing used.
    pub fn unused(&self) -> Self {
        Self {
            index: self.index.clone(),
            remaining: self.index.ceilings.iter().map(initial_amount).collect(),
        }
    }

    /// Lowers each remainder to the other's, where that is less.
    pub fn lower_to(&mut self, other: &Self) {
        for (own, &other) in self.remaining.iter_mut().zip(&other.remaining) {
            *own = other.min(*own);
        }
    }

    pub fn usage(&self, offer: &Offer) -> Usage {
        if self.remaining.is_empty() {
            return Usage::default();
        }
        let capacity = |name: &str| match offer.machine.added_capacity.get(name) {
            0 => offer.instance_type.capacity.get(name),
            added => added,
        };
        let reservation = offer.offering.reservation.as_ref();
        let reservation =
            reservation.and_then(|reservation| self.index.of_reservation.get(reservation.id.as_str()));
        let ids = self.index.of_pool[offer.pool].iter().chain(reservation);
        let ceilings = &self.index.ceilings;
        Usage(ids.map(|&id| (id, amount_used(&ceilings[id], capacity, offer.price))).collect())
    }

    /// The first ceiling that this usage would exceed.
    pub fn refusal(&self, usage: &Usage) -> Option<&Ceiling> {
        let exceeded = usage.0.iter().find(|&&(id, amount)| amount > self.remaining[id]);
        exceeded.map(|&(id, _)| &self.index.ceilings[id])
    }

    #[inline]
    pub fn allows(&self, usage: &Usage) -> bool {
        usage.is_empty() || self.refusal(usage).is_none()
    }

    /// How many more nodes are allowed, if a limit on the number of nodes applies to this usage.
    pub fn nodes_left(&self, usage: &Usage) -> Option<i64> {
        let counts_nodes = |id: usize| match &self.index.ceilings[id] {
            Ceiling::Pool { resource, .. } => resource == Limits::NODES,
            ceiling => matches!(ceiling, Ceiling::ClusterNodes(_)),
        };
        let on_nodes = usage.0.iter().filter(|&&(id, _)| counts_nodes(id));
        on_nodes.map(|&(id, _)| self.remaining[id]).min()
    }

    pub fn consume(&mut self, usage: &Usage) {
        for &(id, amount) in &usage.0 {
            self.remaining[id] = self.remaining[id].saturating_sub(amount);
        }
    }

    pub fn release(&mut self, usage: &Usage) {
        for &(id, amount) in &usage.0 {
            self.remaining[id] = self.remaining[id].saturating_add(amount);
        }
    }

    /// Whether any pool has a limit, or the cluster a cap.
    pub fn has_limits(&self) -> bool {
        self.index.of_pool.iter().any(|ids| !ids.is_empty())
    }

    /// The resources that pools have limits on.
    pub fn limited_resources(&self) -> BTreeSet<&str> {
        self.index.ceilings.iter().filter_map(limited_resource).collect()
    }

    /// A copy in which new nodes count only against the pools' limits on this resource, and against no cap.
    pub fn with_limits_on(&self, resource: Option<&str>) -> Self {
        let mut index = (*self.index).clone();
        let is_kept =
            |&id: &usize| resource.is_some() && limited_resource(&self.index.ceilings[id]) == resource;
        index.of_pool.iter_mut().for_each(|of_pool| of_pool.retain(is_kept));
        Self { index: Rc::new(index), ..self.clone() }
    }

    /// A copy in which this many percent more is left of each limit and cap.
    pub fn loosened(&self, percent: i64) -> Self {
        let mut looser = self.clone();
        for &id in self.index.of_pool.iter().flatten().unique() {
            looser.remaining[id] =
                self.remaining[id].saturating_add(self.remaining[id].max(0) / 100 * percent);
        }
        looser
    }

    /// How far usage is above each limit and cap. One of 0 is left out: it means that nothing is to be launched.
    pub fn excess(&self) -> Usage {
        let is_set_by_user = |ceiling: &Ceiling| {
            use Ceiling::{ClusterCpu, ClusterNodes, ClusterPrice, Pool};
            matches!(ceiling, Pool { .. } | ClusterNodes(_) | ClusterCpu(_) | ClusterPrice(_))
        };
        let all = self.index.ceilings.iter().zip(&self.remaining).enumerate();
        let exceeded = all.filter(|&(_, (ceiling, &remaining))| {
            remaining < 0 && is_set_by_user(ceiling) && initial_amount(ceiling) > 0
        });
        Usage(exceeded.map(|(id, (_, remaining))| (id, remaining.saturating_neg())).collect())
    }

    /// Prices at which all that is left here costs `total`. Most of it falls on the ceilings that the `outcomes` of
    /// earlier attempts have used up.
    pub fn limit_prices(&self, outcomes: &[Self], total: f64) -> LimitPrices {
        let tightness = |(id, &remaining): (usize, &i64)| {
            let used = |outcome: &Self| (remaining - outcome.remaining[id]).max(0) as f64 / remaining as f64;
            if remaining > 0 { outcomes.iter().map(|outcome| used(outcome).powi(4)).sum() } else { 0.0 }
        };
        let weights: Vec<f64> = self.remaining.iter().enumerate().map(tightness).collect();
        let sum = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let unit_price =
            |(weight, &remaining): (&f64, &i64)| total * (weight / sum) / remaining.max(1) as f64;
        LimitPrices(weights.iter().zip(&self.remaining).map(unit_price).collect())
    }
}

fn initial_amount(ceiling: &Ceiling) -> i64 {
    match *ceiling {
        Ceiling::Pool { limit, .. } | Ceiling::ClusterCpu(limit) => limit,
        Ceiling::ClusterNodes(count) | Ceiling::Reservation { available: count, .. } => count.into(),
        Ceiling::ClusterPrice(price) => (price * PRICE_UNITS).round() as i64,
    }
}

/// How much one node uses of `ceiling`.
fn amount_used(ceiling: &Ceiling, capacity: impl Fn(&str) -> i64, price: f64) -> i64 {
    match ceiling {
        Ceiling::Pool { resource, .. } if resource != Limits::NODES => capacity(resource),
        Ceiling::ClusterCpu(_) => capacity(Resources::CPU),
        Ceiling::ClusterPrice(_) => (price * PRICE_UNITS).round() as i64,
        Ceiling::Pool { .. } | Ceiling::ClusterNodes(_) | Ceiling::Reservation { .. } => 1,
    }
}

fn limited_resource(ceiling: &Ceiling) -> Option<&str> {
    match ceiling {
        Ceiling::Pool { resource, .. } => Some(resource),
        _ => None,
    }
}
