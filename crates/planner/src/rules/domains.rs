//! The rules whose domains are wider than a host: zones, mostly.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use tenon_model::{NodePhase, Snapshot};

use super::host_counts::Counts;
use super::rule::{Domain, Role, RuleId, RuleKind, runs_on};
use super::set::Rules;
use crate::nodes::BoundPods;

#[derive(Debug, Clone, Copy, Default)]
struct Occupancy {
    counts: Counts,
    /// Pending owners that could get a node here.
    possible_owners: u32,
}

#[derive(Debug, Clone, Default)]
struct RuleState<'a> {
    /// For a spread, exactly the domains that kube-scheduler will consider.
    domains: BTreeMap<&'a str, Occupancy>,
    /// Only whether there are any matters. It is a count so that members can be removed again.
    members: u32,
    /// Whether the rule is one of several affinity terms. If any of them has a member, no pod counts as the first.
    is_joint: bool,
}

/// Where each rule's owners and members are.
#[derive(Debug, Clone)]
pub struct Domains<'a> {
    /// Shared until written, since a disruption pass copies them for every trial.
    rules: Vec<Rc<RuleState<'a>>>,
    /// Pods sent to each domain by this plan, under any rule.
    assigned: FxHashMap<&'a str, u32>,
    /// The zone that gets the pods which the rules would let go to several.
    pub preferred_zone: Domain<'a>,
}

impl<'a> Domains<'a> {
    /// Counts the pods that already have a place.
    pub fn new(snapshot: &'a Snapshot, rules: &Rules<'a>) -> Self {
        let state = |rule| Rc::new(RuleState { is_joint: rules[rule].is_joint(), ..RuleState::default() });
        let mut domains = Self {
            rules: (0..rules.len()).map(state).collect(),
            assigned: FxHashMap::default(),
            preferred_zone: None,
        };
        let pending = || rules.pending.iter().flatten();
        // The other rules of a host are counted on each host, as a pod comes to it.
        let counted = pending().filter(|role| !role.on_host || role.follows());
        let counted = counted.map(|role| role.rule).sorted_unstable().dedup().collect_vec();
        if !counted.is_empty() {
            domains.count_residents(&counted, rules);
            domains.count_daemons(snapshot, rules);
        }

        let mut by_scope = FxHashMap::default();
        for role in pending().filter(|role| !role.on_host && matches!(role.kind, RuleKind::Spread { .. })) {
            let scope = &rules[role.rule].scope;
            let existing: &BTreeSet<&str> = by_scope.entry(scope).or_insert_with(|| {
                let nodes = rules.nodes.one_by_one_if(scope.names_nodes()).representatives();
                let staying = nodes.map(|(node, _)| node).filter(|node| node.phase != NodePhase::Leaving);
                staying.filter_map(|node| scope.domain_of(|key| node.label(key), &node.taints)).collect()
            });
            for domain in existing {
                domains.include(role.rule, domain);
            }
        }
        domains
    }

    fn count_residents(&mut self, counted: &[RuleId], rules: &Rules<'a>) {
        let counted_rules = || counted.iter().map(|&rule| &rules[rule]);
        let nodes = rules.nodes.one_by_one_if(counted_rules().any(|rule| rule.scope.names_nodes()));
        let mut roles_by_shape = FxHashMap::default();
        nodes.for_each_in(counted_rules(), |BoundPods { node, shape, terminating, count }| {
            let roles = roles_by_shape.entry((Arc::as_ptr(shape), terminating)).or_insert_with(|| {
                let mut roles = rules.bound_roles(shape, terminating);
                roles.retain(|role| counted.binary_search(&role.rule).is_ok());
                roles
            });
            for role in roles.iter() {
                let domain = rules[role.rule].scope.domain_of(|key| node.label(key), &node.taints);
                self.count(role, domain, count);
            }
        });
    }

    fn count_daemons(&mut self, snapshot: &'a Snapshot, rules: &Rules<'a>) {
        for (daemon, roles) in snapshot.daemons.iter().zip(&rules.daemons) {
            for role in roles.iter().filter(|role| !matches!(role.kind, RuleKind::Spread { .. })) {
                let staying = snapshot.nodes.iter().filter(|node| node.phase != NodePhase::Leaving);
                for node in staying.filter(|node| runs_on(daemon, node)) {
                    let domain = rules[role.rule].scope.domain_of(|key| node.label(key), &node.taints);
                    self.count(role, domain, 1);
                }
            }
        }
    }

    /// Counts a DaemonSet pod in a domain of an anti-affinity, and returns whether it is the first there.
    pub fn expect_daemon(&mut self, role: &Role, domain: Domain<'a>) -> bool {
        let Some(domain) = domain else { return false };
        let counts = &mut self.state(role.rule).domains.entry(domain).or_default().counts;
        let is_new = (role.member && counts.members == 0) || (role.owner && counts.owners == 0);
        counts.add(role, 1);
        is_new
    }

    /// Makes a domain known to the rule, and returns whether it was new.
    pub fn include(&mut self, rule: RuleId, domain: &'a str) -> bool {
        let domains = &mut self.state(rule).domains;
        let known = domains.len();
        domains.entry(domain).or_default();
        domains.len() > known
    }

    pub fn add_possible_owner(&mut self, rule: RuleId, domain: &'a str) {
        self.state(rule).domains.entry(domain).or_default().possible_owners += 1;
    }

    /// Whether the pod may be the first of its affinity: the affinity selects the pod itself, and no other pod yet.
    pub fn may_be_first(&self, role: &Role) -> bool {
        role.member && self.rules[role.rule].members == 0
    }

    pub fn has_any_member(&self, role: &Role) -> bool {
        self.rules[role.rule].members > 0
    }

    pub fn has_member(&self, role: &Role, domain: Domain) -> bool {
        let occupancy = domain.and_then(|domain| self.rules[role.rule].domains.get(domain));
        occupancy.is_some_and(|occupancy| occupancy.counts.members > 0)
    }

    pub fn admits(&self, role: &Role, domain: Domain) -> bool {
        let Some(domain) = domain else { return !role.owner || role.kind == RuleKind::Apart };
        let domains = &self.rules[role.rule].domains;
        let counts = domains.get(domain).map_or_else(Counts::default, |occupancy| occupancy.counts);
        match role.kind {
            RuleKind::Apart => !counts.repels(role),
            _ if !role.owner => true,
            RuleKind::Together => counts.members > 0 || self.may_be_first(role),
            RuleKind::Spread { max_skew, min_domains } => {
                let least = domains.values().map(|occupancy| occupancy.counts.members).min();
                let least = least.filter(|_| domains.len() >= min_domains as usize).unwrap_or(0);
                (counts.members + u32::from(role.member)).saturating_sub(least) <= max_skew
            }
        }
    }

    /// How much placing the pod in this domain would restrict the rule's other pods. Less is better.
    pub fn restriction(&self, role: &Role, domain: Domain) -> i64 {
        let occupancy = domain.and_then(|domain| self.rules[role.rule].domains.get(domain));
        let Occupancy { counts, possible_owners } = occupancy.copied().unwrap_or_default();
        match role.kind {
            RuleKind::Spread { .. } => counts.members.into(),
            RuleKind::Together if counts.members == 0 => -i64::from(possible_owners),
            RuleKind::Together => 0,
            // Owners and members each stay together, which leaves more domains free for the other side.
            RuleKind::Apart if role.owner => i64::from(counts.owners == 0),
            RuleKind::Apart => i64::from(role.required && counts.members == 0 && possible_owners > 0),
        }
    }

    /// Breaks ties between domains. Less is better.
    pub fn crowding(&self, domain: Domain) -> u32 {
        match domain {
            Some(name) if domain != self.preferred_zone => {
                self.assigned.get(name).unwrap_or(&0) + u32::from(self.preferred_zone.is_some())
            }
            _ => 0,
        }
    }

    /// Records pods that this plan sends to a domain.
    pub fn assign(&mut self, role: &Role, domain: Domain<'a>, count: u32) {
        self.count(role, domain, count);
        if let Some(domain) = domain {
            *self.assigned.entry(domain).or_default() += count;
        }
    }

    /// Records that pods with these roles have a host.
    pub fn note_hosted(&mut self, roles: &[Role]) {
        for role in roles.iter().filter(|role| role.on_host && role.member) {
            self.state(role.rule).members += 1;
        }
    }

    /// Undoes a [`Self::count`].
    pub fn discount(&mut self, role: &Role, domain: Domain<'a>, count: u32) {
        let state = self.state(role.rule);
        if role.member && (domain.is_some() || state.is_joint) {
            state.members = state.members.saturating_sub(count);
        }
        if let Some(occupancy) = domain.and_then(|domain| state.domains.get_mut(domain)) {
            occupancy.counts.remove(role, count);
        }
    }

    fn state(&mut self, rule: RuleId) -> &mut RuleState<'a> {
        Rc::make_mut(&mut self.rules[rule])
    }

    pub fn count(&mut self, role: &Role, domain: Domain<'a>, count: u32) {
        let state = self.state(role.rule);
        if role.member && (domain.is_some() || state.is_joint) {
            state.members += count;
        }
        if let Some(domain) = domain.filter(|_| !role.on_host) {
            state.domains.entry(domain).or_default().counts.add(role, count);
        }
    }
}
