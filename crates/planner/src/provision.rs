//! The steps of a plan.

use tenon_model::{Shape, Snapshot, TaintEffect};

use crate::amounts::{Amounts, Axes};
use crate::explain::explain;
use crate::ledger::Ledger;
use crate::offers::Offers;
use crate::problem::Problem;
use crate::progress::{Progress, Request};
use crate::rules::{Domains, RuleId, RuleKind, Rules};
use crate::solution::Solution;
use crate::stance::Stance;
use crate::{Placement, Plan, Pods, Unschedulable};

/// Plans with every preference as a rule, until it cannot hold.
pub fn plan(snapshot: &Snapshot) -> Plan {
    if snapshot.demands.is_empty() {
        return Plan::default();
    }
    let (axes, sizes) = measure(snapshot);
    let offers = Offers::new(snapshot, &axes);
    let rules = Rules::new(snapshot);
    let ledger = Ledger::new(snapshot, &offers);
    let problem = &mut Problem::new(snapshot, &axes, &offers, &rules, &sizes, &ledger);
    let solution = Solution::best(problem, &ledger);

    let placement = |(&(node, demand), &count)| Placement { node, pods: Pods { demand, count } };
    Plan {
        nodes: solution.settled.into_iter().map(|settled| settled.node).collect(),
        placed: solution.progress.placed.iter().map(placement).collect(),
        unschedulable: refusals(problem, &solution.progress, &solution.requests),
    }
}

fn refusals<'a>(
    problem: &mut Problem<'a>,
    progress: &Progress<'a>,
    requests: &[Request<'a>],
) -> Vec<Unschedulable> {
    if progress.unserved.is_empty() {
        return Vec::new();
    }
    let affordable = problem.affordable(&progress.ledger);
    let mut refusals = Vec::new();
    for request in requests {
        let Some(&count) = progress.unserved.get(&request.demand) else { continue };
        let reason = explain(problem, progress, &request.resigned(count), affordable);
        refusals.push(Unschedulable { pods: Pods { demand: request.demand, count }, reason });
    }
    refusals.sort_by_key(|refused| refused.pods.demand);
    refusals
}

/// The axes that the demands use, and the size of one pod of each demand.
pub fn measure(snapshot: &Snapshot) -> (Axes<'_>, Vec<Amounts>) {
    let shapes = || snapshot.demands.iter().map(|demand| &*demand.shape);
    let axes = Axes::of(shapes().map(|shape| (&shape.requests, &shape.volumes)));
    let size = |shape: &Shape| {
        let defaults = snapshot.policy.default_requests.iter();
        axes.size(&defaults.chain(shape.requests.iter()).collect(), &shape.volumes)
    };
    let sizes = shapes().map(size).collect();
    (axes, sizes)
}

/// A request for each demand that has pods, in the order of the demands.
pub fn initial_requests<'a>(problem: &Problem<'a>) -> Vec<Request<'a>> {
    let Problem { snapshot, rules, .. } = *problem;
    let mut taints = snapshot.pools.iter().flat_map(|pool| &pool.taints);
    let soft_taints = taints.any(|taint| taint.effect == TaintEffect::PreferNoSchedule);
    let requests =
        snapshot.demands.iter().enumerate().filter(|(_, demand)| demand.count > 0).map(|(index, demand)| {
            let stance = Stance::new(
                &demand.shape,
                rules.pending[index].clone(),
                rules,
                snapshot.policy.preferences,
                soft_taints,
            );
            Request { demand: index, count: demand.count, stance }
        });
    requests.collect()
}

/// Tells each wide rule where its owners could get nodes, and returns the required spreads.
///
/// A zone in which they cannot is no domain: kube-scheduler knows only the zones that have nodes.
pub fn introduce_domains<'a>(
    problem: &mut Problem<'a>,
    requests: &[Request<'a>],
    domains: &mut Domains<'a>,
) -> Vec<RuleId> {
    let mut spreads = Vec::new();
    for request in requests.iter().filter(|request| request.stance.wide_roles().any(|role| role.owner)) {
        let mut relaxed = request.stance.clone();
        while relaxed.relax() {}
        let (class, _) = problem.launchable(request.demand, &relaxed);
        for role in request.stance.wide_roles().filter(|role| role.owner) {
            for &(domain, offers) in problem.partition(&problem.rules[role.rule].scope).iter() {
                let reachable = problem.classes.both(class, offers);
                if let (Some(domain), Some(_)) =
                    (domain, problem.classes.first_fit(reachable, &problem.sizes[request.demand]))
                {
                    domains.add_suitor(role.rule, domain);
                }
            }
            if role.required && matches!(role.kind, RuleKind::Spread { .. }) {
                spreads.push(role.rule);
            }
        }
    }
    spreads
}
