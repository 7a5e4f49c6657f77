//! A packing run opens nodes until the pods of one offer set are all packed. Pods that accept more offers are used as
//! fillers for the gaps.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use itertools::Itertools;

use super::duals::{self, Duals, Proportions, Supply, Vector};
use super::fill::{Fill, Sample, SampledGroup};
use super::kinds::{Bin, KindCount, PodGroup, add_to};
use super::rng::SeededRng;
use crate::limits::{LimitPrices, RemainingLimits};
use crate::offers::OfferSets;
use crate::shortlist::{Choice, Shortlist};

/// How many of the run's own groups, of fillers, and of groups that need many hosts, one node chooses from. This keeps
/// the work for a node constant, however many kinds of pod there are.
const SAMPLE: usize = 48;

/// The fills that are tried for one node, times the groups in its sample.
const EFFORT: usize = 150;
const MIN_FILLS: usize = 3;

/// Pods that cannot share a host are packed this much faster than the rest, so that they do not end up needing the
/// last nodes for themselves.
const HOST_LEAD: f64 = 1.5;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Aim {
    LowestPrice,
    FewestNodes,
}

/// How many pods of a group a node takes before any others.
struct Required {
    group: usize,
    count: u32,
    /// The hosts that the group still needs, for each node that is still to be opened.
    pace: f64,
}

pub(super) struct PackingRun<'c, 'k> {
    groups: &'c mut [PodGroup<'k>],
    offer_sets: &'c OfferSets<'c>,
    shortlist: Rc<Shortlist>,
    /// By choice.
    supplies: Vec<Supply>,
    /// The run's own groups that still need nodes, largest first.
    own: Range<usize>,
    /// By group: how many of its pods this run should take. The rest is for later ones.
    due: Vec<u32>,
    /// The sum of what is due.
    demand: Vector,
    /// The run's own groups, and the fillers, each in the order in which they are next sampled.
    queues: [VecDeque<usize>; 2],
    /// The groups that need more than one host.
    paced: Vec<usize>,
}

impl<'c, 'k> PackingRun<'c, 'k> {
    /// Each of `ranges` has the groups of one offer set. The first is this run's own, and later runs take the others.
    pub fn new(
        groups: &'c mut [PodGroup<'k>],
        ranges: &[Range<usize>],
        offer_sets: &'c OfferSets<'c>,
        limit_prices: &LimitPrices,
        rng: &mut SeededRng,
    ) -> Self {
        let own = ranges[0].clone();
        let kind_of = |range: &Range<usize>| groups[range.start].kind;
        let (shortlist, axes) = (kind_of(&own).shortlist.clone(), kind_of(&own).size.len());
        let can_take = |run: &Range<usize>, filler: &Range<usize>| {
            let (nodes, filler) = (&kind_of(run).shortlist, kind_of(filler));
            nodes.may_overlap(&filler.shortlist)
                && nodes.choices.iter().any(|choice| choice.suits(&offer_sets[filler.offer_set]))
        };

        let mut due = vec![0; groups.len()];
        let mut demand = Vector::from_elem(0.0, axes);
        let mut queues = [VecDeque::new(), VecDeque::new()];
        for (position, range) in ranges.iter().enumerate().filter(|(_, range)| can_take(&own, range)) {
            // Fillers are shared evenly between the earlier runs that could take them.
            let runs = ranges[..position].iter().filter(|run| can_take(run, range)).count().max(1);
            for index in range.clone().filter(|&index| groups[index].left > 0) {
                queues[usize::from(position > 0)].push_back(index);
                if kind_of(range).shortlist.price_group == shortlist.price_group {
                    due[index] = groups[index].left.div_ceil(runs as u32);
                    add_to(&mut demand, groups[index].kind, due[index].into());
                }
            }
        }
        for queue in queues.iter_mut().filter(|queue| queue.len() > SAMPLE) {
            // Shuffle, so that each sample is representative.
            (1..queue.len()).for_each(|last| queue.swap(last, rng.below(last + 1)));
        }

        let in_price_group = || queues.iter().flatten().copied().filter(|&index| due[index] > 0);
        let proportions = Proportions::of(axes, in_price_group().map(|index| &groups[index].kind.size));
        let supplies =
            shortlist.choices.iter().map(|choice| proportions.supply(choice, limit_prices)).collect();
        let paced =
            in_price_group().filter(|&index| groups[index].kind.per_node < groups[index].left).collect();
        Self { groups, offer_sets, shortlist, supplies, own, due, demand, queues, paced }
    }

    pub fn run(mut self, limits: &mut RemainingLimits, rng: &mut SeededRng, aim: Aim, bins: &mut Vec<Bin>) {
        while !self.own.is_empty() {
            let first = self.own.start;
            let bin = if self.groups[first].left > 0 { self.open(first, limits, rng, aim) } else { None };
            match bin {
                Some(bin) => {
                    limits.consume(&bin.choice.usage);
                    bins.push(bin);
                }
                None => {
                    self.reduce_due(first, self.due[first]);
                    self.own.start += 1;
                }
            }
        }
    }

    /// The best node that holds a pod of the group `first`, if the limits allow any.
    fn open(&mut self, first: usize, limits: &RemainingLimits, rng: &mut SeededRng, aim: Aim) -> Option<Bin> {
        let shortlist = self.shortlist.clone();
        let affordable =
            shortlist.choices.iter().enumerate().filter(|(_, choice)| limits.allows(&choice.usage));
        let first_size = &self.groups[first].kind.size;
        let possible = affordable.filter(|(_, choice)| first_size.fits_in(&choice.room)).collect_vec();
        if possible.is_empty() {
            return None;
        }

        let hosts = self.count_hosts();
        let supplies =
            self.supplies.iter().zip(&shortlist.choices).filter(|(_, choice)| limits.allows(&choice.usage));
        let duals = duals::solve(supplies.map(|(supply, _)| supply), &self.demand, hosts);
        let short_of_nodes = |choice: &Choice| {
            limits.nodes_left(&choice.usage).is_some_and(|left| left as f64 <= duals.nodes.ceil())
        };
        let aim =
            if possible.iter().all(|(_, choice)| short_of_nodes(choice)) { Aim::FewestNodes } else { aim };

        let sample = self.sample(first, &duals, rng);
        let fill = self.best_fill(&possible, &sample, &duals, aim)?;
        let mut kind_counts = Vec::new();
        for (sampled, count) in fill.contents() {
            self.groups[sampled.group].left -= count;
            self.reduce_due(sampled.group, count);
            kind_counts.push(KindCount { kind: self.groups[sampled.group].id, count });
        }
        Some(Bin { choice: fill.choice.clone(), kind_counts })
    }

    /// Returns how many hosts the pods that cannot share one still need. Notes what share of a host each choice is.
    fn count_hosts(&mut self) -> f64 {
        self.paced.retain(|&index| self.groups[index].left > self.groups[index].kind.per_node);
        let hosts = self.paced.iter().map(|&index| self.hosts_needed(index)).fold(0.0, f64::max);
        if hosts == 0.0 {
            return hosts;
        }
        // A node too small for its part of these pods leaves some of them needing as many hosts as before.
        let mut part = Vector::from_elem(0.0, self.demand.len());
        for &index in &self.paced {
            let pace = self.hosts_needed(index) / hosts;
            let per_node = f64::from(self.groups[index].kind.per_node);
            add_to(&mut part, self.groups[index].kind, pace * per_node);
        }
        for supply in &mut self.supplies {
            let needed = supply.room.iter().zip(&part).filter(|&(_, &part)| part > 0.0);
            supply.hosts = needed.map(|(room, part)| room / part).fold(1.0, f64::min);
        }
        hosts
    }

    fn hosts_needed(&self, group: usize) -> f64 {
        f64::from(self.due[group]) / f64::from(self.groups[group].kind.per_node)
    }

    /// Takes pods off what is due.
    fn reduce_due(&mut self, group: usize, count: u32) {
        let count = count.min(self.due[group]);
        self.due[group] -= count;
        add_to(&mut self.demand, self.groups[group].kind, -f64::from(count));
    }

    /// The groups that the next node chooses from, starting with those from which it must take pods.
    fn sample(&mut self, first: usize, duals: &Duals, rng: &mut SeededRng) -> Sample<'k> {
        let mut required = vec![Required { group: first, count: 1, pace: f64::INFINITY }];
        for &index in &self.paced {
            let pace = self.hosts_needed(index) / duals.nodes.max(1.0);
            let per_node = self.groups[index].kind.per_node;
            let count = rng.round((pace * HOST_LEAD).min(1.0) * f64::from(per_node));
            if index == first {
                required[0].count = count.max(1);
            } else if count > 0 {
                required.push(Required { group: index, count, pace });
            }
        }
        required.sort_by(|a, b| b.pace.total_cmp(&a.pace));
        required.truncate(SAMPLE);

        let mut others = Vec::with_capacity(2 * SAMPLE);
        for queue in &mut self.queues {
            let (mut unseen, wanted) = (queue.len(), others.len() + SAMPLE);
            while let Some(index) = queue.pop_front_if(|_| unseen > 0 && others.len() < wanted) {
                unseen -= 1;
                if self.groups[index].left > 0 {
                    queue.push_back(index);
                    others.push(index);
                }
            }
        }
        others.retain(|&index| required.iter().all(|required| required.group != index));
        others.sort_by(|&a, &b| self.groups[b].value.total_cmp(&self.groups[a].value));

        let sampled = |Required { group: index, count: required, pace }| {
            let PodGroup { kind, left, value, .. } = self.groups[index];
            let in_price_group = kind.shortlist.price_group == self.shortlist.price_group;
            SampledGroup {
                group: index,
                kind,
                left,
                due: self.due[index],
                value: if in_price_group { kind.size.value(&duals.unit_prices) } else { value },
                in_price_group,
                is_filler: index >= self.own.end,
                required,
                is_fixed: pace * HOST_LEAD >= 1.0,
                rounding: rng.fraction(),
            }
        };
        let optional = others.into_iter().map(|group| Required { group, count: 0, pace: 0.0 });
        Sample::new(required.into_iter().chain(optional).map(sampled).collect())
    }

    /// Fills the most promising choices, until none of the others could do better.
    fn best_fill<'f>(
        &self,
        possible: &[(usize, &'f Rc<Choice>)],
        sample: &'f Sample<'k>,
        duals: &'f Duals,
        aim: Aim,
    ) -> Option<Fill<'f>> {
        let mut on_hand = Vector::from_elem(0.0, self.demand.len());
        for sampled in sample.groups.iter().filter(|sampled| sampled.in_price_group) {
            add_to(&mut on_hand, sampled.kind, sampled.left.min(sampled.kind.per_node).into());
        }
        // Lower is better: the price, less the value of the pods of other price groups, for each unit of value packed.
        let rate = |supply: &Supply, own: f64, fillers: f64| match aim {
            Aim::LowestPrice => (supply.cost - fillers) / (own + supply.hosts * duals.host_price),
            Aim::FewestNodes => supply.cost.powf(0.01) / own,
        };
        let promise = |&(index, choice): &(usize, &'f Rc<Choice>)| {
            let supply = &self.supplies[index];
            let filled = supply.room.iter().zip(&on_hand).map(|(room, on_hand)| room.min(*on_hand));
            let most = filled.zip(&duals.unit_prices).map(|(amount, price)| amount * price).sum();
            (rate(supply, most, 0.0), most, supply, choice)
        };
        // Mostly only the first few are filled, so they are picked one at a time and not sorted.
        let mut untried = possible.iter().map(promise).collect_vec();
        let ranked = std::iter::from_fn(|| {
            let next = untried.iter().position_min_by(|a, b| a.0.total_cmp(&b.0))?;
            Some(untried.remove(next))
        });

        let mut best: Option<(f64, Fill)> = None;
        for (promised, most, supply, choice) in ranked.take((EFFORT / sample.groups.len()).max(MIN_FILLS)) {
            if best.as_ref().is_some_and(|(rate, _)| *rate <= promised) {
                break;
            }
            let fill = Fill::new(choice, sample, self.offer_sets, &duals.unit_prices, most);
            let (own, fillers) = fill.value();
            let achieved = rate(supply, own, fillers);
            if best.as_ref().is_none_or(|(rate, _)| achieved < *rate) {
                best = Some((achieved, fill));
            }
        }
        best.map(|(_, fill)| fill).filter(|fill| fill.contents().next().is_some())
    }
}
