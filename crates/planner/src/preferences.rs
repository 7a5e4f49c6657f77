//! Gives up the preferences that would add too much to the price of their pods.
//!
//! Each is judged by itself, on an estimate of new nodes for its pods alone, with and without it.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::amounts::Amounts;
use crate::constraints::{Constraints, Preference};
use crate::offers::{OfferSet, OfferSetId};
use crate::problem::Problem;
use crate::request::Request;
use crate::rules::{HostCounts, Role, Roles, RuleId, RuleKind};

/// This many of a preference's pods are each priced at no less than the smallest node that holds one. A few small
/// replicas would otherwise share one node so cheaply that any spreading multiplied their price.
const PODS_PRICED_AS_NODES: u32 = 10;

/// The pending pods that have a rule, and those that it only selects.
#[derive(Default)]
struct RulePods {
    owners: u32,
    /// The requests that the rule selects and that do not have it, with their number of pods.
    others: Vec<(usize, u32)>,
}

struct Estimator<'a, 'e> {
    problem: &'e mut Problem<'a>,
    requests: &'e [Request<'a>],
    pods_by_rule: FxHashMap<RuleId, RulePods>,
    tiers: Vec<OfferSetId>,
}

/// The requests without their expensive preferences, and the least that any of those was allowed to add to the
/// price. `None` if there are none.
pub fn without_expensive<'a>(
    problem: &mut Problem<'a>,
    requests: &[Request<'a>],
) -> Option<(Vec<Request<'a>>, f64)> {
    if requests.iter().all(|request| request.constraints.priced_preferences().next().is_none()) {
        return None;
    }
    let surcharge = f64::from(problem.snapshot.policy.max_preference_surcharge.percent) / 100.0;
    let mut estimator =
        Estimator { tiers: problem.tiers(), problem, requests, pods_by_rule: pods_by_rule(requests) };
    let mut cheaper = requests.to_vec();
    let mut least_allowed: Option<f64> = None;
    for (request, cheaper) in requests.iter().zip(&mut cheaper) {
        for preference in request.constraints.priced_preferences() {
            // Pods of several shapes may share a rule, as those of a StatefulSet do.
            let count = match preference {
                Preference::Rule(rule) => {
                    estimator.pods_by_rule.get(&rule).map_or(request.count, |it| it.owners)
                }
                _ => request.count,
            };
            let Some(base) = estimator.base_price(request, count) else { continue };
            let mut is_affordable = |constraints: &Constraints<'a>| {
                let price = estimator.price(request.demand, constraints, count);
                price.is_none_or(|price| price <= base * (1.0 + surcharge + 1e-6))
            };
            let mut constraints = request.constraints.with_only(Some(preference));
            if is_affordable(&constraints) {
                continue;
            }
            let allowed = base * surcharge;
            least_allowed = Some(least_allowed.map_or(allowed, |least| least.min(allowed)));

            // Pods that prefer a host each are still spread, over as many hosts as the surcharge pays for.
            let per_host = std::iter::successors(Some(2u32), |pods| pods.checked_add(pods.div_ceil(2)));
            let per_host = per_host
                .take_while(|&pods| pods < count)
                .find(|&pods| constraints.allow_per_host(preference, pods) && is_affordable(&constraints));
            match per_host {
                Some(pods) => _ = cheaper.constraints.allow_per_host(preference, pods),
                None => cheaper.constraints.give_up(preference),
            }
        }
    }
    least_allowed.map(|allowed| (cheaper, allowed))
}

fn pods_by_rule(requests: &[Request]) -> FxHashMap<RuleId, RulePods> {
    let mut pods_by_rule = FxHashMap::<RuleId, RulePods>::default();
    for (index, request) in requests.iter().enumerate() {
        for role in &request.constraints.roles {
            let RulePods { owners, others } = pods_by_rule.entry(role.rule).or_default();
            if role.owner {
                *owners = owners.saturating_add(request.count);
            } else {
                others.push((index, request.count));
            }
        }
    }
    pods_by_rule
}

impl<'a> Estimator<'a, '_> {
    /// What `count` such pods are taken to cost without their preferences.
    fn base_price(&mut self, request: &Request<'a>, count: u32) -> Option<f64> {
        let constraints = request.constraints.with_only(None);
        let smallest_node = self.price(request.demand, &constraints, 1)?;
        let packed = self.price(request.demand, &constraints, count)?;
        Some(packed.max(smallest_node * f64::from(count.min(PODS_PRICED_AS_NODES))))
    }

    /// The price of new nodes for `count` such pods. `None` if no node can be launched for one.
    fn price(&mut self, demand: usize, constraints: &Constraints<'a>, count: u32) -> Option<f64> {
        let (mut offer_set, roles) = self.problem.launchable(demand, constraints);
        let (following, others): (Roles, Roles) =
            roles.into_iter().partition(|role| role.on_host && role.follows());
        let mut most_nodes = u32::MAX;
        for role in &following {
            let (hosts, their_offers) = self.hosts_to_follow(role);
            most_nodes = most_nodes.min(hosts);
            offer_set =
                their_offers.map_or(offer_set, |theirs| self.problem.offer_sets.both(offer_set, theirs));
        }

        let is_spread = |role: &Role| role.owner && role.member && role.kind != RuleKind::Together;
        let parts = if constraints.wide_roles().any(is_spread) {
            self.problem
                .cells(demand, constraints, offer_set)
                .into_iter()
                .map(|cell| cell.offer_set)
                .collect()
        } else {
            vec![offer_set]
        };
        let used = count.min(parts.len() as u32);
        let pods = count.div_ceil(used.max(1));
        let least_per_node = count.div_ceil(most_nodes).min(pods);
        let per_node = (least_per_node, HostCounts::default().headroom(&others));
        let size = &self.problem.sizes[demand];
        let prices =
            parts.into_iter().filter_map(|offer_set| self.price_on_one_type(offer_set, size, pods, per_node));
        prices.sorted_by(f64::total_cmp).take(used as usize).reduce(|total, price| total + price)
    }

    /// On how many new hosts an affinity can be met, and the offers that these are drawn from.
    fn hosts_to_follow(&mut self, role: &Role) -> (u32, Option<OfferSetId>) {
        let all_selected =
            self.pods_by_rule.get(&role.rule).map_or(&[][..], |pods_by_rule| &pods_by_rule.others);
        if all_selected.is_empty() {
            return (if role.member { 1 } else { u32::MAX }, None);
        }
        let (mut hosts, mut offers) = (0u32, OfferSet::default());
        for &(selected, count) in all_selected {
            let Request { demand, constraints, .. } = &self.requests[selected];
            let (offer_set, _) = self.problem.launchable(*demand, &constraints.with_only(None));
            offers.union_with(&self.problem.offer_sets[offer_set]);
            hosts = hosts.saturating_add(count);
        }
        (hosts, Some(self.problem.offer_sets.intern(offers)))
    }

    /// The price in the heaviest pools that hold one pod. Infinite if no type there holds `least_per_node` pods.
    fn price_on_one_type(
        &mut self,
        offer_set: OfferSetId,
        size: &Amounts,
        pods: u32,
        (least_per_node, most_per_node): (u32, u32),
    ) -> Option<f64> {
        let Problem { shortlists, offer_sets, .. } = &mut *self.problem;
        let (_, shortlist) = self.tiers.iter().find_map(|&tier| {
            let offer_set = offer_sets.both(offer_set, tier);
            shortlists.holding(offer_sets, offer_set, size)
        })?;
        let prices = shortlist.choices.iter().filter_map(|choice| {
            let held = size.times_in(&choice.room).min(most_per_node);
            (held >= least_per_node.max(1)).then(|| choice.cost * f64::from(pods.div_ceil(held)))
        });
        Some(prices.fold(f64::INFINITY, f64::min))
    }
}
