//! The required rules between pods: spreads, affinity and anti-affinity.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::cache::{Cache, Node};
use super::filter::{Reason, Supposed};
use super::pod::{AffinityTerm, Pod, PodQuery, Rule, Spread};

type Domains<'a> = BTreeMap<&'a str, i64>;

struct RequiredSpread<'a> {
    spread: &'a Spread,
    domains: Domains<'a>,
    /// One of the two is the emptiest apart from any given domain.
    emptiest: Vec<(i64, &'a str)>,
}

pub(super) struct Topology<'a> {
    pod: &'a Pod,
    cache: &'a Cache,
    spreads: Vec<RequiredSpread<'a>>,
    /// The pod's own, with the pods that they select.
    terms: Vec<(&'a AffinityTerm, Domains<'a>)>,
    /// Other pods' anti-affinity to this one, with the pods that have it.
    objections: Vec<(&'a AffinityTerm, Domains<'a>)>,
}

impl<'a> Topology<'a> {
    pub fn new(pod: &'a Pod, cache: &'a Cache) -> Self {
        let spreads = pod.spreads.iter().filter(|spread| spread.is_required).map(|spread| {
            let mut domains = spread_counts(pod, spread, cache);
            for domain in cache.domains_with(&spread.topology_key, |node| takes_part(pod, spread, node)) {
                domains.entry(domain).or_default();
            }
            let emptiest = domains.iter().map(|(domain, count)| (*count, *domain)).k_smallest(2).collect();
            RequiredSpread { spread, domains, emptiest }
        });
        let terms = pod.terms.iter().filter(|term| !matches!(term.rule, Rule::Preference(_)));
        let terms = terms.map(|term| (term, cache.by_domain(cache.matches(&term.pods), &term.topology_key)));
        let objections = cache.terms_about(pod).filter(|(term, _)| term.rule == Rule::AntiAffinity);
        let objections =
            objections.map(|(term, holders)| (term, cache.by_domain(holders, &term.topology_key)));
        Self {
            pod,
            cache,
            spreads: spreads.collect(),
            terms: terms.collect(),
            objections: objections.collect(),
        }
    }

    pub fn check(&self, node: &Node, supposed: &Supposed) -> Result<(), Reason> {
        if !self.spreads.iter().all(|spread| self.is_within_skew(spread, node, supposed)) {
            return Err(Reason::Spread);
        }
        for (term, domains) in &self.terms {
            let change = self.selected(&term.pods, supposed);
            let here = node.domain(&term.topology_key).map(|domain| count(domains, domain) + change);
            if term.rule == Rule::AntiAffinity {
                if here.is_some_and(|count| count > 0) {
                    return Err(Reason::PodAntiAffinity);
                }
                continue;
            }
            // The first of a group of pods with affinity to each other may go anywhere.
            let is_first =
                || domains.values().sum::<i64>() + change == 0 && self.cache.selects(&term.pods, self.pod);
            if !here.is_some_and(|count| count > 0 || is_first()) {
                return Err(Reason::PodAffinity);
            }
        }
        if self.objections_on(node, supposed) > 0 { Err(Reason::PodAntiAffinity) } else { Ok(()) }
    }

    fn is_within_skew(&self, required: &RequiredSpread, node: &Node, supposed: &Supposed) -> bool {
        let RequiredSpread { spread, domains, emptiest } = required;
        let Some(domain) = node.domain(&spread.topology_key) else { return false };
        let here = count(domains, domain) + self.selected(&spread.pods, supposed);
        let elsewhere = emptiest.iter().find(|(_, other)| *other != domain).map_or(here, |(count, _)| *count);
        let fewest = if domains.len() < spread.min_domains { 0 } else { here.min(elsewhere) };
        here + i64::from(self.cache.selects(&spread.pods, self.pod)) - fewest <= spread.max_skew
    }

    fn objections_on(&self, node: &Node, supposed: &Supposed) -> i64 {
        let placed = self.objections.iter();
        let placed =
            placed.filter_map(|(term, domains)| Some(count(domains, node.domain(&term.topology_key)?)));
        let objects = |term: &&AffinityTerm| {
            term.rule == Rule::AntiAffinity
                && node.domain(&term.topology_key).is_some()
                && self.cache.selects(&term.pods, self.pod)
        };
        let supposed =
            supposed.iter().map(|(other, count)| other.terms.iter().filter(objects).count() as i64 * count);
        placed.chain(supposed).sum()
    }

    fn selected(&self, query: &PodQuery, supposed: &Supposed) -> i64 {
        supposed.iter().filter(|(other, _)| self.cache.selects(query, other)).map(|(_, count)| count).sum()
    }
}

pub(super) fn count(domains: &Domains, domain: &str) -> i64 {
    domains.get(domain).copied().unwrap_or(0)
}

/// The pods that a spread selects, in each domain that has any.
pub(super) fn spread_counts<'a>(pod: &Pod, spread: &Spread, cache: &'a Cache) -> Domains<'a> {
    let mut domains = Domains::new();
    for (name, count) in cache.matches(&spread.pods) {
        if let Some(node) = cache.node(name).filter(|node| takes_part(pod, spread, node))
            && let Some(domain) = node.domain(&spread.topology_key)
        {
            *domains.entry(domain).or_default() += count;
        }
    }
    domains
}

/// A node takes no part if it lacks the key of any stated spread that is as strict.
pub(super) fn has_spread_keys(pod: &Pod, is_required: bool, node: &Node) -> bool {
    let mut spreads = pod.spreads.iter().filter(|it| it.is_required == is_required && !it.is_default);
    spreads.all(|spread| node.domain(&spread.topology_key).is_some())
}

/// By default a tainted node does, though the pod cannot go there.
fn takes_part(pod: &Pod, spread: &Spread, node: &Node) -> bool {
    has_spread_keys(pod, spread.is_required, node)
        && (spread.ignores_affinity || pod.node_affinity.matches(&node.object))
        && (!spread.honours_taints || pod.tolerations.allow_scheduling(&node.taints))
}
