//! Gives up the preferences that would add too much to the price of their pods.
//!
//! Each is judged by itself, on an estimate of new nodes for its pods alone, with and without it.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::amounts::Amounts;
use crate::offers::ClassId;
use crate::problem::Problem;
use crate::progress::Request;
use crate::rules::{Role, Roles, RuleId, RuleKind, Tally};
use crate::stance::{Preference, Stance};

/// This many of a preference's pods are each priced at no less than the smallest node that holds one. A few small
/// replicas would otherwise share one node so cheaply that any spreading multiplied their price.
const PODS_PRICED_AS_NODES: u32 = 10;

/// The pending pods on each side of a rule.
#[derive(Default)]
struct Parties {
    owners: u32,
    /// The requests that the rule selects and that do not have it, with their number of pods.
    others: Vec<(usize, u32)>,
}

struct Estimator<'a, 'e> {
    problem: &'e mut Problem<'a>,
    requests: &'e [Request<'a>],
    parties: FxHashMap<RuleId, Parties>,
    tiers: Vec<ClassId>,
}

/// The requests without their expensive preferences, and the least that any of those was allowed to add to the
/// price. `None` if there are none.
pub fn without_expensive<'a>(
    problem: &mut Problem<'a>,
    requests: &[Request<'a>],
) -> Option<(Vec<Request<'a>>, f64)> {
    if requests.iter().all(|request| request.stance.priced_preferences().next().is_none()) {
        return None;
    }
    let surcharge = f64::from(problem.snapshot.policy.max_preference_surcharge.percent) / 100.0;
    let mut estimator = Estimator { tiers: problem.tiers(), problem, requests, parties: parties(requests) };
    let (mut cheaper, mut least_allowed) = (requests.to_vec(), None::<f64>);
    for (request, cheaper) in requests.iter().zip(&mut cheaper) {
        for preference in request.stance.priced_preferences() {
            // Pods of several shapes may share a rule, as those of a StatefulSet do.
            let count = match preference {
                Preference::Rule(rule) => estimator.parties.get(&rule).map_or(request.count, |it| it.owners),
                _ => request.count,
            };
            let Some(base) = estimator.base_price(request, count) else { continue };
            let mut is_affordable = |stance: &Stance<'a>| {
                let price = estimator.price(request.demand, stance, count);
                price.is_none_or(|price| price <= base * (1.0 + surcharge + 1e-6))
            };
            let mut stance = request.stance.with_only(Some(preference));
            if is_affordable(&stance) {
                continue;
            }
            least_allowed = Some(least_allowed.map_or(base * surcharge, |least| least.min(base * surcharge)));

            // Pods that would rather have a host each are still spread, over as many as the surcharge pays for.
            let per_host = std::iter::successors(Some(2u32), |pods| pods.checked_add(pods.div_ceil(2)));
            let per_host = per_host
                .take_while(|&pods| pods < count)
                .find(|&pods| stance.allow_per_host(preference, pods) && is_affordable(&stance));
            match per_host {
                Some(pods) => _ = cheaper.stance.allow_per_host(preference, pods),
                None => cheaper.stance.give_up(preference),
            }
        }
    }
    least_allowed.map(|allowed| (cheaper, allowed))
}

fn parties(requests: &[Request]) -> FxHashMap<RuleId, Parties> {
    let mut parties = FxHashMap::<RuleId, Parties>::default();
    for (index, request) in requests.iter().enumerate() {
        for role in &request.stance.roles {
            let Parties { owners, others } = parties.entry(role.rule).or_default();
            if role.owner {
                *owners = owners.saturating_add(request.count);
            } else {
                others.push((index, request.count));
            }
        }
    }
    parties
}

impl<'a> Estimator<'a, '_> {
    /// What `count` such pods are taken to cost without their preferences.
    fn base_price(&mut self, request: &Request<'a>, count: u32) -> Option<f64> {
        let stance = request.stance.with_only(None);
        let smallest_node = self.price(request.demand, &stance, 1)?;
        let packed = self.price(request.demand, &stance, count)?;
        Some(packed.max(smallest_node * f64::from(count.min(PODS_PRICED_AS_NODES))))
    }

    /// The price of new nodes for `count` such pods. `None` if no node can be launched for one.
    fn price(&mut self, demand: usize, stance: &Stance<'a>, count: u32) -> Option<f64> {
        let (mut class, roles) = self.problem.launchable(demand, stance);
        let (following, others): (Roles, Roles) =
            roles.into_iter().partition(|role| role.on_host && role.follows());
        let mut most_nodes = u32::MAX;
        for role in &following {
            let (hosts, their_class) = self.hosts_to_follow(role);
            most_nodes = most_nodes.min(hosts);
            class = their_class.map_or(class, |theirs| self.problem.classes.both(class, theirs));
        }

        let is_spread = |role: &Role| role.owner && role.member && role.kind != RuleKind::Together;
        let parts = if stance.wide_roles().any(is_spread) {
            self.problem.cells(demand, stance, class).into_iter().map(|cell| cell.class).collect()
        } else {
            vec![class]
        };
        let used = count.min(parts.len() as u32);
        let pods = count.div_ceil(used.max(1));
        let least_per_node = count.div_ceil(most_nodes).min(pods);
        let per_node = (least_per_node, Tally::default().headroom(&others));
        let size = &self.problem.sizes[demand];
        let prices =
            parts.into_iter().filter_map(|class| self.price_on_one_type(class, size, pods, per_node));
        prices.sorted_by(f64::total_cmp).take(used as usize).reduce(|total, price| total + price)
    }

    /// On how many new hosts an affinity can be met, and the offers that these are drawn from.
    fn hosts_to_follow(&mut self, role: &Role) -> (u32, Option<ClassId>) {
        let leaders = self.parties.get(&role.rule).map_or(&[][..], |parties| &parties.others);
        if leaders.is_empty() {
            return (if role.member { 1 } else { u32::MAX }, None);
        }
        let (mut hosts, mut offers) = (0u32, self.problem.offers.none());
        for &(leader, count) in leaders {
            let Request { demand, stance, .. } = &self.requests[leader];
            let (class, _) = self.problem.launchable(*demand, &stance.with_only(None));
            offers.union_with(&self.problem.classes[class]);
            hosts = hosts.saturating_add(count);
        }
        (hosts, Some(self.problem.classes.intern(offers)))
    }

    /// In the heaviest pools that hold one pod. Infinite if no type there holds the least that a node has to.
    fn price_on_one_type(
        &mut self,
        class: ClassId,
        size: &Amounts,
        pods: u32,
        (least_per_node, most_per_node): (u32, u32),
    ) -> Option<f64> {
        let Problem { menus, classes, .. } = &mut *self.problem;
        let (_, menu) = self.tiers.iter().find_map(|&tier| {
            let class = classes.both(class, tier);
            menus.holding(classes, class, size)
        })?;
        let prices = menu.choices.iter().filter_map(|choice| {
            let held = size.times_in(&choice.room).min(most_per_node);
            (held >= least_per_node.max(1)).then(|| choice.cost * f64::from(pods.div_ceil(held)))
        });
        Some(prices.fold(f64::INFINITY, f64::min))
    }
}
