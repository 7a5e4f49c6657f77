//! The order in which pods are served.

use std::cmp::Reverse;

use itertools::Itertools;
use tenon_model::{Demand, Snapshot};

use crate::Pods;
use crate::problem::Problem;
use crate::request::Request;
use crate::rules::{Role, RuleKind};

type Precedence = (bool, Reverse<i32>);

/// Which pods go first when there is not enough room for all. Lower values go first.
pub fn precedence(demand: &Demand) -> Precedence {
    (demand.is_buffer, Reverse(demand.shape.priority))
}

/// How many pods of each precedence a plan leaves out. Less is better, and one pod outweighs any number of later ones.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shortfall(Vec<(Reverse<Precedence>, u64)>);

impl Shortfall {
    pub fn of(snapshot: &Snapshot, left_out: impl Iterator<Item = Pods>) -> Self {
        let counts = left_out.map(|pods| (precedence(&snapshot.demands[pods.demand]), u64::from(pods.count)));
        let totals = counts
            .sorted_unstable()
            .coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) });
        Self(totals.map(|(precedence, count)| (Reverse(precedence), count)).collect())
    }
}

/// Whether so few of the pods are left out that a better packing might place them all.
pub fn is_near_miss(left_out: u64, pods: u64) -> bool {
    left_out <= pods.div_ceil(5)
}

/// By precedence, then the pods with the fewest offers, then the largest. A pod whose spread or affinity counts
/// other pending pods comes after those, so that its rule still holds once all are bound.
pub fn serving_order<'a>(problem: &mut Problem<'a>, mut requests: Vec<Request<'a>>) -> Vec<Request<'a>> {
    requests.sort_by_cached_key(|request| {
        let demand = &problem.snapshot.demands[request.demand];
        let (offer_set, _) = problem.launchable(request.demand, &request.constraints);
        let repels = request.constraints.wide_roles().any(|role| role.owner && role.kind == RuleKind::Apart);
        let offers = problem.offer_sets[offer_set].count();
        let size = (demand.shape.requests.cpu, demand.shape.requests.memory);
        (precedence(demand), !repels, offers, Reverse(size))
    });

    let mut members: Vec<Vec<usize>> = vec![Vec::new(); problem.rules.len()];
    for (index, request) in requests.iter().enumerate().rev() {
        let counted = |role: &&Role| role.member && !role.owner && role.kind != RuleKind::Apart;
        for role in request.constraints.roles.iter().filter(counted) {
            members[role.rule].push(index);
        }
    }

    // Depth first, on a stack of its own, since a chain of affinities may be as long as users like.
    let mut unserved: Vec<_> = requests.into_iter().map(Some).collect();
    let mut ordered = Vec::with_capacity(unserved.len());
    for start in 0..unserved.len() {
        let mut stack = Vec::from_iter(unserved[start].take());
        while let Some(request) = stack.last() {
            let mut owned = request.constraints.roles.iter().filter(|role| role.owner);
            match owned.find_map(|role| members[role.rule].pop()) {
                Some(member) => stack.extend(unserved[member].take()),
                None => ordered.extend(stack.pop()),
            }
        }
    }
    ordered
}
