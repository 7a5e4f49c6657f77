//! The steps of a plan.

use crate::explain::{explain, passed_over};
use crate::limits::RemainingLimits;
use crate::nodes::Nodes;
use crate::offers::Offers;
use crate::partial_plan::PartialPlan;
use crate::problem::Problem;
use crate::request::Request;
use crate::rules::Rules;
use crate::setup::measure;
use crate::solution::Solution;
use crate::{Placement, Plan, Pods, Unschedulable};

/// Treats every preference as a requirement, and drops it only if it cannot be met.
pub fn plan(nodes: Nodes) -> Plan {
    let snapshot = nodes.snapshot;
    if snapshot.demands.is_empty() {
        return Plan::default();
    }
    let (axes, sizes) = measure(snapshot);
    let offers = Offers::new(snapshot, &axes);
    let rules = Rules::new(nodes);
    let limits = RemainingLimits::new(nodes, &offers);
    let problem = &mut Problem::new(snapshot, &axes, &offers, &rules, &sizes, &limits);
    let solution = Solution::best(problem, &limits);

    let placement = |(&(node, demand), &count)| Placement { node, pods: Pods { demand, count } };
    let nodes: Vec<_> = solution.final_nodes.into_iter().map(|each| each.node).collect();
    Plan {
        passed_over: passed_over(problem, &solution.partial, &solution.requests, &nodes),
        nodes,
        placed: solution.partial.placed.iter().map(placement).collect(),
        unschedulable: refusals(problem, &solution.partial, &solution.requests),
    }
}

fn refusals<'a>(
    problem: &mut Problem<'a>,
    partial: &PartialPlan<'a>,
    requests: &[Request<'a>],
) -> Vec<Unschedulable> {
    if partial.unserved.is_empty() {
        return Vec::new();
    }
    let affordable = problem.affordable(&partial.limits);
    let mut refusals = Vec::new();
    for request in requests {
        let Some(&count) = partial.unserved.get(&request.demand) else { continue };
        let reason = explain(problem, partial, &request.fully_relaxed(count), affordable);
        refusals.push(Unschedulable { pods: Pods { demand: request.demand, count }, reason });
    }
    refusals.sort_by_key(|refused| refused.pods.demand);
    refusals
}
