//! Repacks nodes that hold only a few pods each, all together.
//!
//! Where a node holds many pods, a pod is worth what its resources are. Where it holds a few, a pod's worth depends
//! on which others it can share a node with, and packing one node at a time uses up the good partners too early.
//!
//! A *pattern* is a type of node with a number of pods of each kind. A linear `programme` buys fractions of patterns to
//! hold all the pods, and its prices guide a `search` for better patterns. This is known as column generation. The whole
//! nodes of the result are kept, and the pods that are left are solved again until there are none.

mod programme;
mod search;

use std::rc::Rc;

use indexmap::IndexMap;
use itertools::Itertools;

use self::programme::Programme;
use self::search::NodeType;
use super::kinds::{Bin, KindCount, PodKind};
use crate::limits::RemainingLimits;
use crate::offers::OfferSets;
use crate::shortlist::{Choice, Shortlist};

/// Fuller nodes pack well by resources alone, and have too many patterns to search.
const MOST_PODS_ON_A_NODE: u64 = 16;

/// The programme has a row for each kind, and a step takes the square of that.
const MOST_KINDS: usize = 100;

/// Each type is searched in each round. This is enough for a few pools in a few zones.
const MOST_TYPES: usize = 600;

/// The effort is counted in steps and not in time, so that the same snapshot gives the same plan.
const MAX_STEPS: usize = 3_000_000;

/// Unless fractions of nodes save this share of the price, whole ones are unlikely to save anything.
const WORTHWHILE: f64 = 0.002;

/// A fraction of a node that is this near to a whole one differs only by rounding.
const ROUNDING: f64 = 1e-6;

#[derive(Clone)]
struct Pattern {
    choice: Rc<Choice>,
    /// Rows, each with a number of pods.
    pods: Vec<(usize, u32)>,
}

impl Pattern {
    fn value(&self, prices: &[f64]) -> f64 {
        self.pods.iter().map(|&(row, count)| prices[row] * f64::from(count)).sum()
    }

    /// Drops the pods beyond those that are `left`. Returns whether it still has any.
    fn trim_to(&mut self, left: &[u32]) -> bool {
        self.pods.retain_mut(|(row, count)| {
            *count = left[*row].min(*count);
            *count > 0
        });
        !self.pods.is_empty()
    }
}

/// The positions of the nodes that can be repacked, in order. If they have too many kinds or types, the last ones are taken.
///
/// Pods with rules of a host stay where they are, since patterns know only sizes.
pub(super) fn sparse(kinds: &[PodKind], bins: &[Bin]) -> Vec<usize> {
    let (mut positions, mut taken_kinds, mut types) = (Vec::new(), Vec::new(), 0);
    for (position, bin) in bins.iter().enumerate().rev() {
        let own_kinds = || bin.kind_counts.iter().map(|pods| pods.kind);
        let pods: u64 = bin.kind_counts.iter().map(|pods| u64::from(pods.count)).sum();
        if pods > MOST_PODS_ON_A_NODE || own_kinds().any(|kind| !kinds[kind].roles.is_empty()) {
            continue;
        }
        let new_kinds = own_kinds().filter(|kind| !taken_kinds.contains(kind)).collect_vec();
        let is_new = |shortlist: &&Rc<Shortlist>| {
            !taken_kinds.iter().any(|&kind: &usize| Rc::ptr_eq(&kinds[kind].shortlist, shortlist))
        };
        let new_shortlists = new_kinds.iter().map(|&kind| &kinds[kind].shortlist).filter(is_new);
        let new_types: usize = new_shortlists.unique_by(|it| Rc::as_ptr(it)).map(|it| it.choices.len()).sum();
        if taken_kinds.len() + new_kinds.len() <= MOST_KINDS && types + new_types <= MOST_TYPES {
            taken_kinds.extend(new_kinds);
            types += new_types;
            positions.push(position);
        }
    }
    positions.reverse();
    positions
}

/// Other nodes for the pods of `old`, if they may be cheaper. The limits allow each of them, but maybe not all together.
pub(super) fn repack(
    kinds: &[PodKind],
    offer_sets: &OfferSets,
    limits: &RemainingLimits,
    old: &[&Bin],
) -> Option<Vec<Bin>> {
    let mut rows = IndexMap::<usize, u32>::new();
    let mut patterns = Vec::new();
    for bin in old {
        let mut pods = Vec::new();
        for &KindCount { kind, count } in &bin.kind_counts {
            let entry = rows.entry(kind);
            pods.push((entry.index(), count));
            *entry.or_default() += count;
        }
        patterns.push(Pattern { choice: bin.choice.clone(), pods });
    }
    let mut patterns = patterns.into_iter().unique_by(|it| (it.choice.offer, it.pods.clone())).collect_vec();
    let row_kinds = rows.keys().map(|&kind| &kinds[kind]).collect_vec();
    let types = search::node_types(&row_kinds, offer_sets, limits);

    let mut left = rows.values().copied().collect_vec();
    let mut steps_left = MAX_STEPS;
    let old_cost: f64 = old.iter().map(|bin| bin.choice.cost).sum();
    let mut bins = Vec::new();
    while left.iter().any(|&count| count > 0) {
        patterns.retain_mut(|pattern| pattern.trim_to(&left));
        let bought = solve(&types, &mut patterns, &left, &mut steps_left)?;
        let least: f64 = bought.iter().map(|(pattern, nodes)| pattern.choice.cost * nodes).sum();
        if bins.is_empty() && least > old_cost * (1.0 - WORTHWHILE) {
            return None;
        }
        for mut pattern in whole_nodes(bought) {
            if pattern.trim_to(&left) {
                pattern.pods.iter().for_each(|&(row, count)| left[row] -= count);
                let kind_counts =
                    pattern.pods.iter().map(|&(row, count)| KindCount { kind: rows.keys()[row], count });
                bins.push(Bin { kind_counts: kind_counts.collect(), choice: pattern.choice });
            }
        }
    }
    Some(bins)
}

/// The cheapest fractions of nodes that hold the pods which are `left`. It adds the patterns that it finds to `known`.
fn solve(
    types: &[NodeType],
    known: &mut Vec<Pattern>,
    left: &[u32],
    steps_left: &mut usize,
) -> Option<Vec<(Pattern, f64)>> {
    let mut programme = Programme::new(known, left)?;
    loop {
        let before = known.len();
        if programme.improve(known) {
            known.extend(
                types.iter().filter_map(|it| it.better_pattern(programme.prices(), left, steps_left)),
            );
        }
        if known.len() == before {
            return Some(programme.bought()).filter(|bought| !bought.is_empty());
        }
    }
}

/// The whole nodes among those bought. If there is none, the one that is nearest to being whole.
fn whole_nodes(bought: Vec<(Pattern, f64)>) -> Vec<Pattern> {
    let whole =
        bought.iter().flat_map(|(pattern, nodes)| std::iter::repeat_n(pattern, (nodes + ROUNDING) as usize));
    let whole = whole.cloned().collect_vec();
    if !whole.is_empty() {
        return whole;
    }
    bought.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(pattern, _)| pattern).into_iter().collect()
}
