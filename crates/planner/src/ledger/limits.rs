//! What planning needs to know when limits are tight, or already exceeded.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::{Charges, Ledger, opening_balance};
use crate::Ceiling;

/// A price for each unit that a node draws from an account. It makes packing sparing with a limit.
#[derive(Debug, Clone, Default)]
pub struct Surcharges(Vec<f64>);

impl Surcharges {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn on(&self, charges: &Charges) -> f64 {
        charges.0.iter().filter_map(|&(account, amount)| Some(self.0.get(account)? * amount as f64)).sum()
    }
}

impl Ledger<'_> {
    /// Whether any pool has a limit, or the cluster a cap.
    pub fn has_limits(&self) -> bool {
        self.accounts.of_pool.iter().any(|accounts| !accounts.is_empty())
    }

    /// The resources that pools have limits on.
    pub fn limited_resources(&self) -> BTreeSet<&str> {
        self.accounts.ceilings.iter().filter_map(limited_resource).collect()
    }

    /// The same ledger, in which new nodes count against no cap, and only against the pools' limits on this resource.
    pub fn with_limits_on(&self, resource: Option<&str>) -> Self {
        let mut accounts = (*self.accounts).clone();
        let is_kept = |&account: &usize| {
            resource.is_some() && limited_resource(&self.accounts.ceilings[account]) == resource
        };
        accounts.of_pool.iter_mut().for_each(|of_pool| of_pool.retain(is_kept));
        Self { accounts: Rc::new(accounts), ..self.clone() }
    }

    /// How far usage is above each limit and cap. One of 0 is left out: it means that nothing is to be launched.
    pub fn excess(&self) -> Charges {
        let is_set_by_user = |ceiling: &Ceiling| {
            use Ceiling::{ClusterCpu, ClusterNodes, ClusterPrice, Pool};
            matches!(ceiling, Pool { .. } | ClusterNodes(_) | ClusterCpu(_) | ClusterPrice(_))
        };
        let accounts = self.accounts.ceilings.iter().zip(&self.balances).enumerate();
        let exceeded = accounts.filter(|&(_, (ceiling, &balance))| {
            balance < 0 && is_set_by_user(ceiling) && opening_balance(ceiling) > 0
        });
        Charges(exceeded.map(|(account, (_, balance))| (account, balance.saturating_neg())).collect())
    }

    /// Surcharges under which all that is left here costs `total`. Most of it falls on the accounts that the
    /// `outcomes` of earlier attempts have used up.
    pub fn surcharges(&self, outcomes: &[Self], total: f64) -> Surcharges {
        let tightness = |(account, &balance): (usize, &i64)| {
            let used = |outcome: &Self| (balance - outcome.balances[account]).max(0) as f64 / balance as f64;
            if balance > 0 { outcomes.iter().map(|outcome| used(outcome).powi(4)).sum() } else { 0.0 }
        };
        let weights: Vec<f64> = self.balances.iter().enumerate().map(tightness).collect();
        let sum = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let unit_price = |(weight, &balance): (&f64, &i64)| total * (weight / sum) / balance.max(1) as f64;
        Surcharges(weights.iter().zip(&self.balances).map(unit_price).collect())
    }
}

fn limited_resource(ceiling: &Ceiling) -> Option<&str> {
    match ceiling {
        Ceiling::Pool { resource, .. } => Some(resource),
        _ => None,
    }
}

impl Charges {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The least amount less on each account.
    pub fn just_below(&self) -> Self {
        Self(self.0.iter().map(|&(account, amount)| (account, amount - 1)).collect())
    }
}
