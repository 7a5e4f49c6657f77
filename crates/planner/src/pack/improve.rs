//! Takes a few wasteful nodes apart and packs their pods again, keeping the result if it is no worse.

use itertools::Itertools;

use super::kinds::{Bin, KindCount, PodKind};
use super::patterns;
use super::remaining::RemainingPods;
use super::rng::SeededRng;
use super::run::Aim;
use crate::limits::{LimitPrices, RemainingLimits};
use crate::offers::OfferSets;
use crate::order::is_near_miss;

/// It is counted in rounds and not in time, so that the same snapshot gives the same plan.
struct Effort {
    base_rounds: usize,
    /// In one round.
    most_nodes: usize,
}

const LOWER_PRICE: Effort = Effort { base_rounds: 24, most_nodes: 4 };
/// At a limit, room for one more pod mostly comes from merging many nodes, which saves the overhead of each.
const FIND_ROOM: Effort = Effort { base_rounds: 96, most_nodes: 16 };
const NODES_PER_EXTRA_ROUND: usize = 4;

/// Patterns are tried for at least this many nodes. Rounds of repacking cover fewer well enough.
const FEWEST_NODES_FOR_PATTERNS: usize = 16;
/// And only if those nodes waste this share of the price of all.
const WASTE_FOR_PATTERNS: f64 = 0.01;

/// Prices that are equal on paper may differ by this share.
const ROUNDING: f64 = 1e-12;

pub(super) fn pack_and_improve(
    kinds: &[PodKind],
    offer_sets: &OfferSets,
    kind_counts: &[KindCount],
    limits: &mut RemainingLimits,
    limit_prices: &LimitPrices,
) -> Vec<Bin> {
    let rng = &mut SeededRng::default();
    let no_limit_prices = LimitPrices::default();
    let pods = count(kind_counts);
    let by_price =
        (!limit_prices.is_empty()).then(|| RemainingPods::new(kinds, kind_counts, limits, &no_limit_prices));
    let mut remaining = RemainingPods::new(kinds, kind_counts, limits, limit_prices);
    let improver = Improver::new(kinds, offer_sets, &remaining, pods);

    let packed = remaining.pack(offer_sets, limits, rng, Aim::LowestPrice);
    let mut bins = improver.run(packed, &mut Vec::new(), limits, rng);
    let Some(by_price) = by_price else { return improver.by_patterns(bins, limits, rng) };

    // Repacking may have freed some of a limit. It goes to the pods that were left out, or else to a lower price.
    bins.extend(remaining.pack(offer_sets, limits, rng, Aim::LowestPrice));
    let mut left_out = remaining.left_out();
    if !left_out.is_empty() && is_near_miss(count(&left_out), pods) {
        bins = improver.run(bins, &mut left_out, limits, rng);
    }
    if left_out.is_empty() {
        bins = Improver::new(kinds, offer_sets, &by_price, pods).run(bins, &mut left_out, limits, rng);
    }
    bins
}

struct Improver<'i> {
    kinds: &'i [PodKind],
    offer_sets: &'i OfferSets<'i>,
    limit_prices: &'i LimitPrices,
    /// By kind: the value of one pod under those prices.
    values: Vec<f64>,
    pods: u64,
}

struct Rated {
    bin: Bin,
    /// What it costs beyond the value of its pods.
    waste: f64,
}

impl<'i> Improver<'i> {
    fn new(kinds: &'i [PodKind], offer_sets: &'i OfferSets, valued: &RemainingPods<'i>, pods: u64) -> Self {
        let mut values = vec![0.0; kinds.len()];
        valued.groups.iter().for_each(|group| values[group.id] = group.value);
        Self { kinds, offer_sets, limit_prices: valued.limit_prices, values, pods }
    }

    /// Each round also tries to find room for the pods that are `left_out`.
    fn run(
        &self,
        bins: Vec<Bin>,
        left_out: &mut Vec<KindCount>,
        limits: &mut RemainingLimits,
        rng: &mut SeededRng,
    ) -> Vec<Bin> {
        let rate = |bin: Bin| Rated { waste: self.cost(&bin) - self.value(&bin), bin };
        let mut worst_first =
            bins.into_iter().map(rate).sorted_by(|a, b| b.waste.total_cmp(&a.waste)).collect_vec();
        let effort = if left_out.is_empty() { LOWER_PRICE } else { FIND_ROOM };
        let base_rounds = effort.base_rounds.min(self.pods.saturating_sub(1) as usize * 2);
        let extra_rounds = worst_first.len() / NODES_PER_EXTRA_ROUND;
        // The extra rounds are doubled for as long as they keep lowering the price.
        let mut last_gain = 0;
        for round in 0..base_rounds + 2 * extra_rounds {
            if round >= base_rounds + extra_rounds && round > last_gain + extra_rounds / 2 {
                break;
            }
            let chosen = choose(worst_first.len(), effort.most_nodes, rng);
            let old = chosen.iter().map(|&index| &worst_first[index].bin).collect_vec();
            let aim = if round % 4 == 1 { Aim::FewestNodes } else { Aim::LowestPrice };
            let Some(new) = self.repack(&old, left_out, limits, rng, aim) else { continue };
            if self.cost_of(&new) < self.cost_of(old) * (1.0 - ROUNDING) {
                last_gain = round;
            }
            for &index in chosen.iter().rev() {
                worst_first.remove(index);
            }
            for rated in new.into_iter().map(rate) {
                worst_first.insert(worst_first.partition_point(|other| other.waste > rated.waste), rated);
            }
        }
        worst_first.into_iter().rev().map(|rated| rated.bin).collect()
    }

    /// Repacks the nodes with few pods all together, if they waste enough for that to pay. The most wasteful come last.
    fn by_patterns(&self, bins: Vec<Bin>, limits: &mut RemainingLimits, rng: &mut SeededRng) -> Vec<Bin> {
        let least_waste = self.cost_of(&bins) * WASTE_FOR_PATTERNS;
        let old = patterns::sparse(self.kinds, &bins);
        let old_bins = old.iter().map(|&index| &bins[index]).collect_vec();
        let old_cost = self.cost_of(old_bins.iter().copied());
        let waste = old_cost - old_bins.iter().map(|bin| self.value(bin)).sum::<f64>();
        if old.len() < FEWEST_NODES_FOR_PATTERNS || waste < least_waste {
            return bins;
        }

        let mut trial = limits.clone();
        old_bins.iter().for_each(|bin| trial.release(&bin.choice.usage));
        let Some(new) = patterns::repack(self.kinds, self.offer_sets, &trial, &old_bins) else { return bins };
        for bin in &new {
            if !trial.allows(&bin.choice.usage) {
                return bins;
            }
            trial.consume(&bin.choice.usage);
        }
        // The last few nodes were rounded up, and repacking often wins that back.
        let new = self.run(new, &mut Vec::new(), &mut trial, rng);
        if self.cost_of(&new) >= old_cost * (1.0 - ROUNDING) {
            return bins;
        }
        *limits = trial;
        let kept = bins.into_iter().enumerate().filter(|(index, _)| old.binary_search(index).is_err());
        kept.map(|(_, bin)| bin).chain(new).collect()
    }

    fn cost(&self, bin: &Bin) -> f64 {
        bin.choice.cost_with(self.limit_prices)
    }

    fn cost_of<'b>(&self, bins: impl IntoIterator<Item = &'b Bin>) -> f64 {
        bins.into_iter().map(|bin| self.cost(bin)).sum()
    }

    fn value(&self, bin: &Bin) -> f64 {
        bin.kind_counts.iter().map(|pods| self.values[pods.kind] * f64::from(pods.count)).sum()
    }

    /// Nodes that leave fewer pods out, or as many at no higher cost. If there are any, `left_out` and `limits` are updated.
    fn repack(
        &self,
        old: &[&Bin],
        left_out: &mut Vec<KindCount>,
        limits: &mut RemainingLimits,
        rng: &mut SeededRng,
        aim: Aim,
    ) -> Option<Vec<Bin>> {
        let pods = old.iter().flat_map(|bin| &bin.kind_counts).chain(&*left_out).copied();
        let pods = pods.sorted_unstable_by_key(|pods| pods.kind).coalesce(|a, b| {
            if a.kind == b.kind { Ok(KindCount { count: a.count + b.count, ..a }) } else { Err((a, b)) }
        });

        let mut trial = limits.clone();
        old.iter().for_each(|bin| trial.release(&bin.choice.usage));
        let mut remaining = RemainingPods::new(self.kinds, &pods.collect_vec(), &trial, self.limit_prices);
        let new = remaining.pack(self.offer_sets, &mut trial, rng, aim);
        let still_out = remaining.left_out();

        let (old_cost, new_cost) = (self.cost_of(old.iter().copied()), self.cost_of(&new));
        // An equal result is taken too: it moves the spare room to where a later round may use it.
        let is_no_worse = (count(&still_out), new_cost) <= (count(left_out), old_cost * (1.0 + ROUNDING));
        if !is_no_worse {
            return None;
        }
        (*limits, *left_out) = (trial, still_out);
        Some(new)
    }
}

fn count(pods: &[KindCount]) -> u64 {
    pods.iter().map(|pods| u64::from(pods.count)).sum()
}

/// A few positions, in order, most of them near the front.
fn choose(nodes: usize, most: usize, rng: &mut SeededRng) -> Vec<usize> {
    let count = (2 + rng.below(most - 1)).min(nodes);
    let mut position = |_| ((nodes + 1) as f64).powf(rng.fraction()) as usize - 1;
    (0..count).map(&mut position).sorted_unstable().dedup().collect()
}
