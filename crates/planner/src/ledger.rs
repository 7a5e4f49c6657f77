//! What is left under each pool's limits, the cluster's cap and each reservation.

mod limits;

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenon_model::{Limits, Node, NodePhase, Resources, Snapshot};

pub use self::limits::Surcharges;
use crate::Ceiling;
use crate::offers::{Offer, Offers, Tariff};

/// Prices are counted in millionths, so that refunds restore a balance exactly.
const PRICE_UNITS: f64 = 1e6;

/// What a claim draws from each account.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Charges(SmallVec<[(usize, i64); 2]>);

impl Charges {
    /// Makes these the charges of a claim that may turn out to be either node.
    pub fn raise_to(&mut self, other: &Self) {
        for &(account, amount) in &other.0 {
            match self.0.iter_mut().find(|(own, _)| *own == account) {
                Some((_, own)) => *own = amount.max(*own),
                None => self.0.push((account, amount)),
            }
        }
    }

    /// Whether these can be paid whenever `other` can.
    pub fn is_within(&self, other: &Self) -> bool {
        self.0
            .iter()
            .all(|&(account, amount)| other.0.iter().any(|&(a, most)| a == account && amount <= most))
    }
}

#[derive(Clone)]
struct Accounts<'a> {
    ceilings: Vec<Ceiling>,
    /// The cluster's cap.
    shared: Vec<usize>,
    /// By pool: its own limits and the cluster's cap.
    of_pool: Vec<Vec<usize>>,
    pools: FxHashMap<&'a str, usize>,
    of_reservation: FxHashMap<&'a str, usize>,
}

#[derive(Clone)]
pub struct Ledger<'a> {
    accounts: Rc<Accounts<'a>>,
    balances: Vec<i64>,
}

impl<'a> Ledger<'a> {
    pub fn new(snapshot: &Snapshot, offers: &Offers<'a>) -> Self {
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
            let limits = pool.limits.0.iter();
            ceilings
                .extend(limits.map(|(resource, &limit)| Ceiling::Pool { resource: resource.clone(), limit }));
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

        let balances = ceilings.iter().map(opening_balance).collect();
        let pools = offers.pools.iter().map(|pool| pool.name.as_str()).zip(0..).collect();
        let accounts = Rc::new(Accounts { ceilings, shared, of_pool, pools, of_reservation });
        let mut ledger = Self { accounts, balances };
        if !ledger.balances.is_empty() {
            let tariff = Tariff::new(snapshot);
            for node in snapshot.nodes.iter().filter(|node| node.phase != NodePhase::Leaving) {
                ledger.charge(&ledger.charges_of(node, &tariff));
            }
        }
        ledger
    }

    /// What a node that exists draws.
    pub fn charges_of(&self, node: &Node, tariff: &Tariff) -> Charges {
        let Some(pool) = node.launching_pool().filter(|_| !self.balances.is_empty()) else {
            return Charges::default();
        };
        let Accounts { ceilings, shared, of_pool, pools, of_reservation } = &*self.accounts;
        let own = pools.get(pool).map_or(shared, |&pool| &of_pool[pool]);
        let reservation = node.pending_reservation.as_deref().and_then(|id| of_reservation.get(id));
        let (price, added) = tariff.appraise(node);
        let capacity = |name: &str| node.capacity.get(name).max(added.get(name));
        let accounts = own.iter().chain(reservation);
        Charges(accounts.map(|&account| (account, draw(&ceilings[account], capacity, price))).collect())
    }

    /// The same accounts, as if every node had been refunded.
    pub fn refunded(&self) -> Self {
        Self {
            accounts: self.accounts.clone(),
            balances: self.accounts.ceilings.iter().map(opening_balance).collect(),
        }
    }

    /// Gives up whatever is here beyond the balances of `other`.
    pub fn lower_to(&mut self, other: &Self) {
        for (own, &other) in self.balances.iter_mut().zip(&other.balances) {
            *own = other.min(*own);
        }
    }

    pub fn charges(&self, offer: &Offer) -> Charges {
        let capacity = |name: &str| match offer.machine.added_capacity.get(name) {
            0 => offer.instance_type.capacity.get(name),
            added => added,
        };
        let reservation = offer.offering.reservation.as_ref();
        let reservation =
            reservation.and_then(|reservation| self.accounts.of_reservation.get(reservation.id.as_str()));
        let accounts = self.accounts.of_pool[offer.pool].iter().chain(reservation);
        Charges(
            accounts
                .map(|&account| (account, draw(&self.accounts.ceilings[account], capacity, offer.price)))
                .collect(),
        )
    }

    /// The first ceiling that these charges would break.
    pub fn refusal(&self, charges: &Charges) -> Option<&Ceiling> {
        let overdrawn = charges.0.iter().find(|&&(account, amount)| amount > self.balances[account]);
        overdrawn.map(|&(account, _)| &self.accounts.ceilings[account])
    }

    pub fn affords(&self, charges: &Charges) -> bool {
        self.refusal(charges).is_none()
    }

    /// How many more nodes a limit on their number allows, if these charges are under one.
    pub fn nodes_left(&self, charges: &Charges) -> Option<i64> {
        let counts_nodes = |account: usize| match &self.accounts.ceilings[account] {
            Ceiling::Pool { resource, .. } => resource == Limits::NODES,
            ceiling => matches!(ceiling, Ceiling::ClusterNodes(_)),
        };
        charges
            .0
            .iter()
            .filter(|&&(account, _)| counts_nodes(account))
            .map(|&(account, _)| self.balances[account])
            .min()
    }

    pub fn charge(&mut self, charges: &Charges) {
        for &(account, amount) in &charges.0 {
            self.balances[account] = self.balances[account].saturating_sub(amount);
        }
    }

    pub fn refund(&mut self, charges: &Charges) {
        for &(account, amount) in &charges.0 {
            self.balances[account] = self.balances[account].saturating_add(amount);
        }
    }
}

fn opening_balance(ceiling: &Ceiling) -> i64 {
    match *ceiling {
        Ceiling::Pool { limit, .. } | Ceiling::ClusterCpu(limit) => limit,
        Ceiling::ClusterNodes(count) | Ceiling::Reservation { available: count, .. } => count.into(),
        Ceiling::ClusterPrice(price) => (price * PRICE_UNITS).round() as i64,
    }
}

/// What one node draws from the account for `ceiling`.
fn draw(ceiling: &Ceiling, capacity: impl Fn(&str) -> i64, price: f64) -> i64 {
    match ceiling {
        Ceiling::Pool { resource, .. } if resource != Limits::NODES => capacity(resource),
        Ceiling::ClusterCpu(_) => capacity(Resources::CPU),
        Ceiling::ClusterPrice(_) => (price * PRICE_UNITS).round() as i64,
        Ceiling::Pool { .. } | Ceiling::ClusterNodes(_) | Ceiling::Reservation { .. } => 1,
    }
}
