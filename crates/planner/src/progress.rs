//! A plan in the making.

use indexmap::IndexMap;

use crate::Unschedulable;
use crate::hosts::Hosts;
use crate::ledger::Ledger;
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

/// All that placing pods changes. A clone is a point to go back to.
#[derive(Clone)]
pub struct Progress<'a> {
    pub hosts: Hosts,
    pub domains: Domains<'a>,
    pub ledger: Ledger<'a>,
    pub drafts: Vec<Draft>,
    /// Pod counts by node and demand.
    pub placed: IndexMap<(usize, usize), u32>,
    pub unschedulable: Vec<Unschedulable>,
}
