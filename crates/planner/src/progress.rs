//! A plan in the making.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use tenon_model::Snapshot;

use crate::Pods;
use crate::amounts::Amounts;
use crate::hosts::{Hosts, Vacancy};
use crate::ledger::Ledger;
use crate::order::Shortfall;
use crate::pack::Draft;
use crate::rules::Domains;
use crate::stance::Stance;

/// Pods of one demand that still need a place.
#[derive(Debug, Clone)]
pub struct Request<'a> {
    pub demand: usize,
    pub count: u32,
    pub stance: Stance<'a>,
}

impl Request<'_> {
    /// Some of these pods, ready to take whatever they can get.
    pub fn resigned(&self, count: u32) -> Self {
        Self { demand: self.demand, count, stance: self.stance.resigned() }
    }
}

/// All that placing pods changes. A clone is a point to go back to.
#[derive(Clone)]
pub struct Progress<'a> {
    pub hosts: Hosts,
    pub domains: Domains<'a>,
    pub ledger: Ledger<'a>,
    pub drafts: Vec<Draft>,
    /// Pod counts by node and demand.
    pub placed: IndexMap<(usize, usize), u32>,
    /// The pods that were left out, by demand.
    pub unserved: BTreeMap<usize, u32>,
}

impl<'a> Progress<'a> {
    pub fn new(hosts: Hosts, domains: Domains<'a>, ledger: Ledger<'a>) -> Self {
        Self {
            hosts,
            domains,
            ledger,
            drafts: Vec::new(),
            placed: IndexMap::new(),
            unserved: BTreeMap::new(),
        }
    }

    /// Puts pods of this size on a host that exists.
    pub fn place(&mut self, vacancy: &Vacancy<'a>, pods: Pods, size: &Amounts, stance: &Stance<'a>) {
        self.hosts.occupy(vacancy, size, &stance.roles, pods.count);
        self.domains.note_hosted(&stance.roles);
        for (role, &domain) in stance.wide_roles().zip(&vacancy.domains) {
            self.domains.assign(role, domain, pods.count);
        }
        *self.placed.entry((vacancy.node, pods.demand)).or_default() += pods.count;
    }

    pub fn shortfall(&self, snapshot: &Snapshot) -> Shortfall {
        Shortfall::of(snapshot, self.unserved.iter().map(|(&demand, &count)| Pods { demand, count }))
    }

    /// Of the new nodes, as choices rank them.
    pub fn cost(&self) -> f64 {
        self.drafts.iter().map(|draft| draft.choice.cost).sum()
    }

    pub fn leave_out(&mut self, demand: usize, count: u32) {
        *self.unserved.entry(demand).or_default() += count;
    }
}
