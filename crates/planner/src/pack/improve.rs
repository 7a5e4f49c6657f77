//! Takes a few wasteful nodes apart and packs their pods again, keeping the result if it is cheaper.

use itertools::Itertools;

use super::campaign::Aim;
use super::dither::Dither;
use super::stock::Stock;
use super::{Bin, Kind, Lot};
use crate::ledger::{Ledger, Surcharges};
use crate::offers::Classes;

/// The effort is counted in rounds and not in time, so that the same snapshot gives the same plan.
const BASE_ROUNDS: usize = 24;
const NODES_PER_EXTRA_ROUND: usize = 4;

const MAX_NODES_PER_ROUND: usize = 4;

struct Rated {
    bin: Bin,
    /// What it costs beyond the value of its pods.
    waste: f64,
}

pub(super) fn pack_and_improve(
    kinds: &[Kind],
    classes: &Classes,
    lots: &[Lot],
    ledger: &mut Ledger,
    surcharges: &Surcharges,
) -> Vec<Bin> {
    let dither = &mut Dither::default();
    let no_surcharges = Surcharges::default();
    let pods = lots.iter().map(|lot| lot.count as usize).sum();
    let by_price = (!surcharges.is_empty()).then(|| Stock::new(kinds, lots, ledger, &no_surcharges));
    let mut stock = Stock::new(kinds, lots, ledger, surcharges);

    let packed = stock.pack(classes, ledger, dither, Aim::LowestPrice);
    let mut bins = Improver { kinds, classes, stock: &stock, pods }.run(packed, ledger, dither);
    let Some(by_price) = by_price else { return bins };

    // Repacking may have freed some of a limit. It goes to the pods that were left out, or else to a lower price.
    bins.extend(stock.pack(classes, ledger, dither, Aim::LowestPrice));
    if stock.is_empty() {
        Improver { kinds, classes, stock: &by_price, pods }.run(bins, ledger, dither)
    } else {
        bins
    }
}

struct Improver<'i> {
    kinds: &'i [Kind],
    classes: &'i Classes<'i>,
    /// For its surcharges, and the values of the pods under those.
    stock: &'i Stock<'i>,
    pods: usize,
}

impl Improver<'_> {
    fn run(&self, bins: Vec<Bin>, ledger: &mut Ledger, dither: &mut Dither) -> Vec<Bin> {
        let mut values = vec![0.0; self.kinds.len()];
        self.stock.piles.iter().for_each(|pile| values[pile.id] = pile.value);
        let rate = |bin: Bin| {
            let value: f64 = bin.lots.iter().map(|lot| values[lot.kind] * f64::from(lot.count)).sum();
            Rated { waste: self.cost(&bin) - value, bin }
        };

        let mut worst_first =
            bins.into_iter().map(rate).sorted_by(|a, b| b.waste.total_cmp(&a.waste)).collect_vec();
        let rounds =
            BASE_ROUNDS.min(self.pods.saturating_sub(1) * 2) + worst_first.len() / NODES_PER_EXTRA_ROUND;
        for round in 0..rounds {
            let chosen = choose(worst_first.len(), dither);
            let old = chosen.iter().map(|&index| &worst_first[index].bin).collect_vec();
            let aim = if round % 4 == 1 { Aim::FewestNodes } else { Aim::LowestPrice };
            let Some(new) = self.repack(&old, ledger, dither, aim) else { continue };
            for &index in chosen.iter().rev() {
                worst_first.remove(index);
            }
            for rated in new.into_iter().map(rate) {
                worst_first.insert(worst_first.partition_point(|other| other.waste > rated.waste), rated);
            }
        }
        worst_first.into_iter().rev().map(|rated| rated.bin).collect()
    }

    fn cost(&self, bin: &Bin) -> f64 {
        bin.choice.cost_with(self.stock.surcharges)
    }

    /// Nodes that hold the same pods for no more, with the ledger brought up to date.
    fn repack(&self, old: &[&Bin], ledger: &mut Ledger, dither: &mut Dither, aim: Aim) -> Option<Vec<Bin>> {
        let lots = old.iter().flat_map(|bin| bin.lots.iter().copied()).sorted_unstable_by_key(|lot| lot.kind);
        let lots = lots.coalesce(|a, b| {
            if a.kind == b.kind { Ok(Lot { count: a.count + b.count, ..a }) } else { Err((a, b)) }
        });

        let mut trial = ledger.clone();
        old.iter().for_each(|bin| trial.refund(&bin.choice.charges));
        let mut stock = Stock::new(self.kinds, &lots.collect_vec(), &trial, self.stock.surcharges);
        let new = stock.pack(self.classes, &mut trial, dither, aim);

        let old_cost: f64 = old.iter().map(|bin| self.cost(bin)).sum();
        let new_cost: f64 = new.iter().map(|bin| self.cost(bin)).sum();
        // An equal price is taken too: it moves the spare room to where a later round may use it.
        (stock.is_empty() && new_cost <= old_cost * (1.0 + 1e-12)).then(|| {
            *ledger = trial;
            new
        })
    }
}

/// A few positions, in order, most of them near the front.
fn choose(nodes: usize, dither: &mut Dither) -> Vec<usize> {
    let count = (2 + dither.below(MAX_NODES_PER_ROUND - 1)).min(nodes);
    let mut position = |_| ((nodes + 1) as f64).powf(dither.fraction()) as usize - 1;
    (0..count).map(&mut position).sorted_unstable().dedup().collect()
}
