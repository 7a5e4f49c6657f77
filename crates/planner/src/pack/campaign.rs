//! Opens nodes until one class has no pods left. Pods of wider classes come along as guests.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use itertools::Itertools;

use super::dither::Dither;
use super::duals::{self, Duals, Proportions, Supply, Vector};
use super::fill::{Candidate, Fill};
use super::menus::{Choice, Menu};
use super::stock::{Pile, add_to};
use super::{Bin, Lot};
use crate::ledger::{Ledger, Surcharges};
use crate::offers::Classes;

/// How many of its own piles, of guests, and of piles that need hosts, one node chooses from. This keeps the
/// work for a node constant, however many kinds of pod there are.
const SAMPLE: usize = 48;

/// The fills that are tried for one node, times the piles in its sample.
const EFFORT: usize = 150;
const MIN_FILLS: usize = 3;

/// Pods that cannot share a host are used up this much sooner than the rest, lest they need the last nodes
/// for themselves.
const HOST_LEAD: f64 = 1.5;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Aim {
    LowestPrice,
    FewestNodes,
}

pub(super) struct Campaign<'c, 'k> {
    piles: &'c mut [Pile<'k>],
    classes: &'c Classes<'c>,
    menu: Rc<Menu>,
    /// By choice.
    supplies: Vec<Supply>,
    /// The own piles that are still to be opened for, largest first.
    own: Range<usize>,
    /// By pile: how many of its pods this campaign should take. The rest is for later ones.
    due: Vec<u32>,
    /// The sum of what is due.
    demand: Vector,
    /// Own piles and guests, each in the order in which they are next sampled.
    rings: [VecDeque<usize>; 2],
    /// The piles that need more than one host.
    paced: Vec<usize>,
}

impl<'c, 'k> Campaign<'c, 'k> {
    /// The first of `groups` is the campaign's own. The others are those that come later.
    pub fn new(
        piles: &'c mut [Pile<'k>],
        groups: &[Range<usize>],
        classes: &'c Classes<'c>,
        surcharges: &Surcharges,
        dither: &mut Dither,
    ) -> Self {
        let own = groups[0].clone();
        let kind_of = |group: &Range<usize>| piles[group.start].kind;
        let (menu, axes) = (kind_of(&own).menu.clone(), kind_of(&own).size.len());
        let welcomes = |host: &Range<usize>, guest: &Range<usize>| {
            kind_of(host).menu.choices.iter().any(|choice| choice.suits(&classes[kind_of(guest).class]))
        };

        let mut due = vec![0; piles.len()];
        let mut demand = Vector::from_elem(0.0, axes);
        let mut rings = [VecDeque::new(), VecDeque::new()];
        for (position, group) in groups.iter().enumerate().filter(|(_, group)| welcomes(&own, group)) {
            // A guest is shared evenly between the narrower classes that could take it.
            let hosts = groups[..position].iter().filter(|host| welcomes(host, group)).count().max(1);
            for index in group.clone().filter(|&index| piles[index].left > 0) {
                rings[usize::from(position > 0)].push_back(index);
                if kind_of(group).menu.market == menu.market {
                    due[index] = piles[index].left.div_ceil(hosts as u32);
                    add_to(&mut demand, piles[index].kind, due[index].into());
                }
            }
        }
        for ring in rings.iter_mut().filter(|ring| ring.len() > SAMPLE) {
            (1..ring.len()).for_each(|last| ring.swap(last, dither.below(last + 1)));
        }

        let in_market = || rings.iter().flatten().copied().filter(|&index| due[index] > 0);
        let proportions = Proportions::of(axes, in_market().map(|index| &piles[index].kind.size));
        let supplies = menu.choices.iter().map(|choice| proportions.supply(choice, surcharges)).collect();
        let paced = in_market().filter(|&index| piles[index].kind.per_node < piles[index].left).collect();
        Self { piles, classes, menu, supplies, own, due, demand, rings, paced }
    }

    pub fn run(mut self, ledger: &mut Ledger, dither: &mut Dither, aim: Aim, bins: &mut Vec<Bin>) {
        while !self.own.is_empty() {
            let seed = self.own.start;
            let bin = if self.piles[seed].left > 0 { self.open(seed, ledger, dither, aim) } else { None };
            match bin {
                Some(bin) => {
                    ledger.charge(&bin.choice.charges);
                    bins.push(bin);
                }
                None => {
                    self.settle(seed, self.due[seed]);
                    self.own.start += 1;
                }
            }
        }
    }

    /// The best node that holds a pod of the pile `seed`, if the ledger allows any.
    fn open(&mut self, seed: usize, ledger: &Ledger, dither: &mut Dither, aim: Aim) -> Option<Bin> {
        let menu = self.menu.clone();
        let affordable =
            menu.choices.iter().enumerate().filter(|(_, choice)| ledger.affords(&choice.charges));
        let seed_size = &self.piles[seed].kind.size;
        let possible = affordable.filter(|(_, choice)| seed_size.fits_in(&choice.room)).collect_vec();
        if possible.is_empty() {
            return None;
        }

        let hosts = self.count_hosts();
        let supplies =
            self.supplies.iter().zip(&menu.choices).filter(|(_, choice)| ledger.affords(&choice.charges));
        let duals = duals::solve(supplies.map(|(supply, _)| supply), &self.demand, hosts);
        let short_of_nodes = |choice: &Choice| {
            ledger.nodes_left(&choice.charges).is_some_and(|left| left as f64 <= duals.nodes.ceil())
        };
        let aim =
            if possible.iter().all(|(_, choice)| short_of_nodes(choice)) { Aim::FewestNodes } else { aim };

        let candidates = self.sample(seed, &duals, dither);
        let fill = self.best_fill(&possible, &candidates, &duals, aim)?;
        let mut lots = Vec::new();
        for (candidate, count) in fill.contents() {
            self.piles[candidate.pile].left -= count;
            self.settle(candidate.pile, count);
            lots.push(Lot { kind: self.piles[candidate.pile].id, count });
        }
        Some(Bin { choice: fill.choice.clone(), lots })
    }

    /// How many hosts the pods that cannot share one still need, and how much of a host each choice is.
    fn count_hosts(&mut self) -> f64 {
        self.paced.retain(|&index| self.piles[index].left > self.piles[index].kind.per_node);
        let hosts = self.paced.iter().map(|&index| self.hosts_needed(index)).fold(0.0, f64::max);
        if hosts == 0.0 {
            return hosts;
        }
        // A node too small for its part of these pods leaves some of them needing as many hosts as before.
        let mut part = Vector::from_elem(0.0, self.demand.len());
        for &index in &self.paced {
            let pace = self.hosts_needed(index) / hosts;
            let per_node = f64::from(self.piles[index].kind.per_node);
            add_to(&mut part, self.piles[index].kind, pace * per_node);
        }
        for supply in &mut self.supplies {
            let needed = supply.room.iter().zip(&part).filter(|&(_, &part)| part > 0.0);
            supply.hosts = needed.map(|(room, part)| room / part).fold(1.0, f64::min);
        }
        hosts
    }

    fn hosts_needed(&self, pile: usize) -> f64 {
        f64::from(self.due[pile]) / f64::from(self.piles[pile].kind.per_node)
    }

    /// Takes pods off what is due.
    fn settle(&mut self, pile: usize, count: u32) {
        let count = count.min(self.due[pile]);
        self.due[pile] -= count;
        add_to(&mut self.demand, self.piles[pile].kind, -f64::from(count));
    }

    /// The piles that the next node chooses from, in the order in which it takes what it must.
    fn sample(&mut self, seed: usize, duals: &Duals, dither: &mut Dither) -> Vec<Candidate<'k>> {
        let mut required = vec![(seed, 1, f64::INFINITY)];
        for &index in &self.paced {
            let pace = self.hosts_needed(index) / duals.nodes.max(1.0);
            let per_node = self.piles[index].kind.per_node;
            let count = dither.round((pace * HOST_LEAD).min(1.0) * f64::from(per_node));
            if index == seed {
                required[0].1 = count.max(1);
            } else if count > 0 {
                required.push((index, count, pace));
            }
        }
        required.sort_by(|a, b| b.2.total_cmp(&a.2));
        required.truncate(SAMPLE);

        let mut others = Vec::new();
        for ring in &mut self.rings {
            let (mut unseen, wanted) = (ring.len(), others.len() + SAMPLE);
            while let Some(index) = ring.pop_front_if(|_| unseen > 0 && others.len() < wanted) {
                unseen -= 1;
                if self.piles[index].left > 0 {
                    ring.push_back(index);
                    others.push(index);
                }
            }
        }
        others.retain(|index| required.iter().all(|(pile, ..)| pile != index));
        others.sort_by(|&a, &b| self.piles[b].value.total_cmp(&self.piles[a].value));

        let mut candidate = |(index, required, pace): (usize, u32, f64)| {
            let Pile { kind, left, value, .. } = self.piles[index];
            let in_market = kind.menu.market == self.menu.market;
            Candidate {
                pile: index,
                kind,
                left,
                due: self.due[index],
                value: if in_market { kind.size.value(&duals.unit_prices) } else { value },
                in_market,
                is_guest: index >= self.own.end,
                required,
                is_fixed: pace * HOST_LEAD >= 1.0,
                rounding: dither.fraction(),
            }
        };
        required
            .into_iter()
            .chain(others.into_iter().map(|index| (index, 0, 0.0)))
            .map(&mut candidate)
            .collect()
    }

    /// Fills the most promising choices, until none of the others could do better.
    fn best_fill<'f>(
        &self,
        possible: &[(usize, &'f Rc<Choice>)],
        candidates: &'f [Candidate<'k>],
        duals: &'f Duals,
        aim: Aim,
    ) -> Option<Fill<'f>> {
        let mut on_hand = Vector::from_elem(0.0, self.demand.len());
        for candidate in candidates.iter().filter(|candidate| candidate.in_market) {
            add_to(&mut on_hand, candidate.kind, candidate.left.min(candidate.kind.per_node).into());
        }
        // Lower is better: what is paid, beyond the worth of other markets' pods, for each unit of progress.
        let rate = |supply: &Supply, own: f64, guests: f64| match aim {
            Aim::LowestPrice => (supply.cost - guests) / (own + supply.hosts * duals.host_price),
            Aim::FewestNodes => supply.cost.powf(0.01) / own,
        };
        let promise = |&(index, choice): &(usize, &'f Rc<Choice>)| {
            let supply = &self.supplies[index];
            let filled = supply.room.iter().zip(&on_hand).map(|(room, on_hand)| room.min(*on_hand));
            let most = filled.zip(&duals.unit_prices).map(|(amount, price)| amount * price).sum();
            (rate(supply, most, 0.0), most, supply, choice)
        };
        let ranked = possible.iter().map(promise).sorted_by(|a, b| a.0.total_cmp(&b.0));

        let mut best: Option<(f64, Fill)> = None;
        for (promised, most, supply, choice) in ranked.take((EFFORT / candidates.len()).max(MIN_FILLS)) {
            if best.as_ref().is_some_and(|(rate, _)| *rate <= promised) {
                break;
            }
            let fill = Fill::new(choice, candidates, self.classes, &duals.unit_prices, most);
            let (own, guests) = fill.value();
            let achieved = rate(supply, own, guests);
            if best.as_ref().is_none_or(|(rate, _)| achieved < *rate) {
                best = Some((achieved, fill));
            }
        }
        best.map(|(_, fill)| fill).filter(|fill| fill.contents().next().is_some())
    }
}
