//! The steps of a plan, and what is tried again when a step comes up short.

use indexmap::IndexMap;
use itertools::Itertools;
use tenon_model::{Resources, Snapshot, TaintEffect};

use crate::amounts::Axes;
use crate::assign::assign;
use crate::explain::explain;
use crate::hosts::Hosts;
use crate::launch::{Settled, settle};
use crate::ledger::Ledger;
use crate::offers::{ClassId, Offers};
use crate::order::{precedence, serving_order};
use crate::pack::pack;
use crate::problem::Problem;
use crate::progress::{Progress, Request};
use crate::rules::{Domains, RuleId, RuleKind, Rules};
use crate::stance::Stance;
use crate::{Placement, Plan, Pods, Unschedulable};

/// After this many trims of a wave, each further one at least halves what it trims, which bounds the work.
const GENTLE_TRIMS: usize = 6;

/// Finds the cheapest nodes for the snapshot's demands. The same snapshot gives the same plan.
pub fn plan(snapshot: &Snapshot) -> Plan {
    if snapshot.demands.is_empty() {
        return Plan::default();
    }
    let shapes = || snapshot.demands.iter().map(|demand| &*demand.shape);
    let requests: Vec<_> = shapes().map(|shape| planned_requests(&shape.requests, snapshot)).collect();
    let pods = || requests.iter().zip(shapes().map(|shape| &shape.volumes));
    let axes = Axes::of(pods());
    let sizes: Vec<_> = pods().map(|(requests, volumes)| axes.size(requests, volumes)).collect();
    let offers = Offers::new(snapshot, &axes);
    let rules = Rules::new(snapshot);
    let ledger = Ledger::new(snapshot, &offers);
    let problem = &mut Problem::new(snapshot, &axes, &offers, &rules, &sizes, &ledger);

    let requests = initial_requests(problem);
    let mut start = Progress {
        hosts: Hosts::new(problem),
        domains: Domains::new(snapshot, &rules),
        ledger,
        drafts: Vec::new(),
        placed: IndexMap::new(),
        unschedulable: Vec::new(),
    };
    let spreads = introduce_domains(problem, &requests, &mut start.domains);

    loop {
        let Progress { ledger, drafts, placed, mut unschedulable, .. } = serve(problem, &start, &requests);
        let settled = settle(problem, ledger, drafts);
        if include_new_domains(problem, &spreads, &settled, &mut start.domains) {
            continue;
        }
        let placement = |((node, demand), count)| Placement { node, pods: Pods { demand, count } };
        unschedulable.sort_by_key(|refused| refused.pods.demand);
        return Plan {
            nodes: settled.into_iter().map(|settled| settled.node).collect(),
            placed: placed.into_iter().map(placement).collect(),
            unschedulable,
        };
    }
}

fn planned_requests(requests: &Resources, snapshot: &Snapshot) -> Resources {
    let defaults = snapshot.policy.default_requests.iter();
    defaults.chain(requests.iter()).collect()
}

fn initial_requests<'a>(problem: &mut Problem<'a>) -> Vec<Request<'a>> {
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
    serving_order(problem, requests.collect())
}

/// Tells each wide rule where its owners could get nodes, and returns the required spreads.
///
/// A zone in which they cannot is no domain: kube-scheduler knows only the zones that have nodes.
fn introduce_domains<'a>(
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

/// Packs all pods together, which is cheapest, unless that leaves some out: then one precedence at a time.
fn serve<'a>(problem: &mut Problem<'a>, start: &Progress<'a>, requests: &[Request<'a>]) -> Progress<'a> {
    let demands = &problem.snapshot.demands;
    let waves = requests.iter().cloned().into_group_map_by(|request| precedence(&demands[request.demand]));
    if waves.len() > 1 {
        let together = Trial::run(problem, start, requests);
        if together.unpacked.is_empty() {
            return together.progress;
        }
    }
    let waves = waves.into_iter().sorted_by_key(|(precedence, _)| *precedence);
    waves.fold(start.clone(), |progress, (_, wave)| serve_wave(problem, &progress, wave))
}

/// Domains are assigned before nodes are packed. If a limit then refuses some pods, the others' spreads and
/// affinities may rest on them, so the wave is run again with less to place.
fn serve_wave<'a>(
    problem: &mut Problem<'a>,
    start: &Progress<'a>,
    mut requests: Vec<Request<'a>>,
) -> Progress<'a> {
    let mut trimmed = Vec::new();
    let mut trims = 0;
    loop {
        let Trial { mut progress, unpacked } = Trial::run(problem, start, &requests);
        let mut relaxed = false;
        for request in requests.iter_mut().filter(|request| unpacked.contains_key(&request.demand)) {
            relaxed |= request.stance.relax();
        }
        if relaxed {
            continue;
        }

        let already_trimmed = trimmed.len();
        let mut refused = Vec::new();
        for request in &mut requests {
            let Some(&(count, class)) = unpacked.get(&request.demand) else { continue };
            let reason = explain(problem, &progress, request, Some(class));
            if request.stance.wide_roles().next().is_none() {
                refused.push(Unschedulable { pods: Pods { demand: request.demand, count }, reason });
                continue;
            }
            let count = if trims < GENTLE_TRIMS { count } else { count.max(request.count.div_ceil(2)) };
            request.count -= count;
            trimmed.push(Unschedulable { pods: Pods { demand: request.demand, count }, reason });
        }
        if trimmed.len() == already_trimmed {
            progress.unschedulable.extend(trimmed.into_iter().chain(refused));
            return progress;
        }
        trims += 1;
    }
}

struct Trial<'a> {
    progress: Progress<'a>,
    /// By demand: how many pods had their domains and got no node, and the offers that some were bound for.
    unpacked: IndexMap<usize, (u32, ClassId)>,
}

impl<'a> Trial<'a> {
    fn run(problem: &mut Problem<'a>, start: &Progress<'a>, requests: &[Request<'a>]) -> Self {
        let mut progress = start.clone();
        let assignment = assign(problem, &mut progress, requests.to_vec());
        let mut unpacked = IndexMap::new();
        for item in pack(problem, &mut progress, assignment.items) {
            unpacked.entry(item.pods.demand).or_insert((0, item.class)).0 += item.pods.count;
        }
        for request in &assignment.stuck {
            let reason = explain(problem, &progress, request, None);
            progress
                .unschedulable
                .push(Unschedulable { pods: Pods { demand: request.demand, count: request.count }, reason });
        }
        Self { progress, unpacked }
    }
}
