//! Plans for all the demands, again under other assumptions where a preference or a limit is in the way.

use std::collections::BTreeSet;

use crate::hosts::Hosts;
use crate::launch::{Settled, settle};
use crate::ledger::Ledger;
use crate::order::{is_near_miss, serving_order};
use crate::preferences::without_expensive;
use crate::problem::Problem;
use crate::progress::{Progress, Request};
use crate::provision::{initial_requests, introduce_domains};
use crate::rules::{Domains, RuleId, RuleKind};
use crate::serve::serve_thoroughly;

/// A plan before its reasons are worked out.
pub struct Solution<'a> {
    pub requests: Vec<Request<'a>>,
    pub progress: Progress<'a>,
    /// One for each draft. A draft's class may be that of another [`Problem`], so only these are to be read.
    pub settled: Vec<Settled>,
}

impl<'a> Solution<'a> {
    pub fn best(problem: &mut Problem<'a>, ledger: &Ledger<'a>) -> Self {
        let mut best = Self::weighing_preferences(problem, ledger);
        if !ledger.has_limits() || !best.may_be_held_back(problem, ledger) {
            return best;
        }
        // Limits change how nodes are packed. That must not leave pods out if a plan with fewer limits meets all.
        let resources = ledger.limited_resources();
        for resource in std::iter::once(None).chain(resources.iter().copied().map(Some)) {
            if resource.is_some() && (resources.len() == 1 || !best.is_near_miss()) {
                break;
            }
            let laxer = ledger.with_limits_on(resource);
            let problem = &mut problem.afresh(&laxer);
            let other = Self::weighing_preferences(problem, &laxer).within(problem, ledger.clone());
            best = best.or_better(problem, other);
        }
        let other = best.in_fewer_zones(problem, ledger);
        best.or_better(problem, other)
    }

    fn or_better(self, problem: &Problem, other: Option<Self>) -> Self {
        let shortfall = |solution: &Self| solution.progress.shortfall(problem.snapshot);
        other.filter(|other| shortfall(other) < shortfall(&self)).unwrap_or(self)
    }

    /// Whether other nodes might make a place for a pod that is left out: its own, or those that its rules wait for.
    fn may_be_held_back(&self, problem: &mut Problem<'a>, ledger: &Ledger<'a>) -> bool {
        if self.left_out().any(|request| !request.stance.roles.is_empty()) {
            can_launch_for_any(problem, ledger, self.requests.iter())
        } else {
            can_launch_for_any(problem, ledger, self.left_out())
        }
    }

    fn is_near_miss(&self) -> bool {
        let left_out = self.progress.unserved.values().map(|&count| u64::from(count)).sum();
        left_out > 0
            && is_near_miss(left_out, self.requests.iter().map(|request| u64::from(request.count)).sum())
    }

    fn left_out(&self) -> impl Iterator<Item = &Request<'a>> {
        self.requests.iter().filter(|request| self.progress.unserved.contains_key(&request.demand))
    }

    /// A plan in only the zones of this one's nodes, if the limits leave no node for another zone. kube-scheduler
    /// will never count such a zone, so its share of a spread need not stay pending.
    fn in_fewer_zones(&self, problem: &mut Problem<'a>, ledger: &Ledger<'a>) -> Option<Self> {
        let spreads = |request: &&Request| {
            request.stance.wide_roles().any(|role| role.owner && matches!(role.kind, RuleKind::Spread { .. }))
        };
        let spreading = || self.requests.iter().filter(spreads);
        let offers = problem.offers;
        let zones: BTreeSet<_> =
            self.settled.iter().map(|node| &offers.all[node.offer].offering.zone).collect();
        let in_zones = offers.select(|offer| zones.contains(&offer.offering.zone));
        if !self.left_out().any(|request| spreads(&request))
            || in_zones.is_full()
            || can_launch_for_any(problem, &self.progress.ledger, spreading())
        {
            return None;
        }
        let other = Self::weighing_preferences(&mut problem.afresh(ledger).keeping_to(&in_zones), ledger);
        (!can_launch_for_any(problem, &other.progress.ledger, spreading())).then_some(other)
    }

    /// Preferences that look expensive are kept after all if they add little to the whole plan, as when other
    /// pods need the nodes anyway.
    fn weighing_preferences(problem: &mut Problem<'a>, ledger: &Ledger<'a>) -> Self {
        let requests = initial_requests(problem);
        let cheaper = without_expensive(problem, &requests);
        let with_all = Self::find(problem, ledger, requests);
        let Some((requests, allowed)) = cheaper else { return with_all };
        let without = Self::find(problem, ledger, requests);
        let score = |solution: &Self, allowed: f64| {
            (solution.progress.shortfall(problem.snapshot), solution.progress.cost() - allowed)
        };
        if score(&with_all, allowed) <= score(&without, 0.0) { with_all } else { without }
    }

    fn find(problem: &mut Problem<'a>, ledger: &Ledger<'a>, requests: Vec<Request<'a>>) -> Self {
        let requests = serving_order(problem, requests);
        let domains = Domains::new(problem.snapshot, problem.rules);
        let mut start = Progress::new(Hosts::new(problem), domains, ledger.clone());
        let spreads = introduce_domains(problem, &requests, &mut start.domains);
        loop {
            let progress = serve_thoroughly(problem, &start, &requests);
            let settled = settle(problem, progress.ledger.clone(), progress.drafts.clone());
            let is_outdated = include_new_domains(problem, &spreads, &settled, &mut start.domains)
                | include_new_daemons(problem, &settled, &mut start.domains);
            if !is_outdated {
                return Self { requests, progress, settled };
            }
        }
    }

    /// The same nodes with the fallbacks that this ledger allows, if it allows the nodes.
    fn within(mut self, problem: &Problem<'a>, mut ledger: Ledger<'a>) -> Option<Self> {
        for (draft, settled) in self.progress.drafts.iter_mut().zip(&self.settled) {
            draft.recharge(problem.offers, &ledger, settled.offer);
            if !ledger.affords(&draft.choice.charges) {
                return None;
            }
            ledger.charge(&draft.choice.charges);
        }
        self.settled = settle(problem, ledger.clone(), self.progress.drafts.clone());
        self.progress.ledger = ledger;
        Some(self)
    }
}

/// Whether the ledger allows a node that one of these pods could have.
fn can_launch_for_any<'a: 'r, 'r>(
    problem: &mut Problem<'a>,
    ledger: &Ledger,
    requests: impl Iterator<Item = &'r Request<'a>>,
) -> bool {
    let mut requests = requests.peekable();
    if requests.peek().is_none() {
        return false;
    }
    let affordable = problem.affordable(ledger);
    requests.any(|request| {
        let (class, _) = problem.launchable(request.demand, &request.stance.resigned());
        let class = problem.classes.both(class, affordable);
        problem.classes.first_fit(class, &problem.sizes[request.demand]).is_some()
    })
}

/// A node for other pods can give a spread a domain that it did not reckon with. Tells whether one did.
fn include_new_domains<'a>(
    problem: &mut Problem<'a>,
    spreads: &[RuleId],
    settled: &[Settled],
    domains: &mut Domains<'a>,
) -> bool {
    let mut launched = problem.offers.none();
    launched.extend(settled.iter().map(|settled| settled.offer));
    let mut found = false;
    for &rule in spreads {
        for &(domain, offers) in problem.partition(&problem.rules[rule].scope).iter() {
            if let Some(domain) = domain.filter(|_| !problem.classes[offers].is_disjoint(&launched)) {
                found |= domains.include(rule, domain);
            }
        }
    }
    found
}

/// A new node brings its daemons into its domains, where they may repel pods. Tells whether one is new there.
fn include_new_daemons<'a>(problem: &Problem<'a>, settled: &[Settled], domains: &mut Domains<'a>) -> bool {
    let Problem { offers, rules, .. } = *problem;
    let mut found = false;
    for settled in settled {
        let offer = &offers.all[settled.offer];
        let roles = offer.machine.daemons.iter().flat_map(|&daemon| &rules.daemons[daemon]);
        for role in roles.filter(|role| !role.on_host && role.kind == RuleKind::Apart) {
            found |= domains.expect_daemon(role, offers.domain(settled.offer, &rules[role.rule].scope));
        }
    }
    found
}
