//! The pods that are left to pack, and the order in which their classes get nodes.

use std::rc::Rc;

use itertools::Itertools;

use super::campaign::{Aim, Campaign};
use super::dither::Dither;
use super::duals::{self, Proportions, Vector};
use super::{Bin, Kind, Lot};
use crate::ledger::{Ledger, Surcharges};
use crate::offers::Classes;

/// What is left of one lot.
pub(super) struct Pile<'k> {
    pub id: usize,
    pub kind: &'k Kind,
    pub left: u32,
    /// Of one pod, at the prices of its own market when packing began.
    pub value: f64,
}

pub(super) struct Stock<'k> {
    pub piles: Vec<Pile<'k>>,
    pub surcharges: &'k Surcharges,
}

impl<'k> Stock<'k> {
    pub fn new(kinds: &'k [Kind], lots: &[Lot], ledger: &Ledger, surcharges: &'k Surcharges) -> Self {
        let pile = |lot: &Lot| Pile { id: lot.kind, kind: &kinds[lot.kind], left: lot.count, value: 0.0 };
        let mut piles: Vec<_> = lots.iter().map(pile).collect();
        piles.sort_by_key(|pile| pile.kind.menu.market);
        for market in piles.chunk_by_mut(|a, b| a.kind.menu.market == b.kind.menu.market) {
            appraise(market, ledger, surcharges);
        }
        // The narrowest class goes first, while the pods that fit anywhere are still there to fill its gaps.
        let class_order = |pile: &Pile| (pile.kind.menu.breadth, pile.kind.class);
        piles.sort_by(|a, b| class_order(a).cmp(&class_order(b)).then(b.value.total_cmp(&a.value)));
        Self { piles, surcharges }
    }

    /// Packs all that the ledger allows. The rest stays in the piles.
    pub fn pack(
        &mut self,
        classes: &Classes,
        ledger: &mut Ledger,
        dither: &mut Dither,
        aim: Aim,
    ) -> Vec<Bin> {
        let same_menu = |a: &Pile, b: &Pile| Rc::ptr_eq(&a.kind.menu, &b.kind.menu);
        let mut groups = Vec::new();
        for group in self.piles.chunk_by(same_menu) {
            let start = groups.last().map_or(0, |last: &std::ops::Range<usize>| last.end);
            groups.push(start..start + group.len());
        }

        let mut bins = Vec::new();
        for first in 0..groups.len() {
            if self.piles[groups[first].clone()].iter().any(|pile| pile.left > 0) {
                Campaign::new(&mut self.piles, &groups[first..], classes, self.surcharges, dither)
                    .run(ledger, dither, aim, &mut bins);
            }
        }
        bins
    }

    pub fn is_empty(&self) -> bool {
        self.piles.iter().all(|pile| pile.left == 0)
    }
}

/// Values the piles of one market.
fn appraise(piles: &mut [Pile], ledger: &Ledger, surcharges: &Surcharges) {
    let Some(first) = piles.first().map(|pile| pile.kind) else { return };
    let proportions = Proportions::of(first.size.len(), piles.iter().map(|pile| &pile.kind.size));
    let affordable = first.menu.choices.iter().filter(|choice| ledger.affords(&choice.charges));
    let supplies = affordable.map(|choice| proportions.supply(choice, surcharges)).collect_vec();

    let mut demand = Vector::from_elem(0.0, first.size.len());
    for pile in piles.iter() {
        add_to(&mut demand, pile.kind, pile.left.into());
    }
    let duals = duals::solve(supplies.iter(), &demand, 0.0);
    for pile in piles {
        pile.value = pile.kind.size.value(&duals.unit_prices);
    }
}

pub(super) fn add_to(total: &mut [f64], kind: &Kind, count: f64) {
    for (sum, &amount) in total.iter_mut().zip(kind.size.iter()) {
        *sum += amount as f64 * count;
    }
}
