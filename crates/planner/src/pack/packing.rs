//! One attempt at giving the items nodes.

use std::collections::VecDeque;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxBuildHasher;

use super::groups::{self, Group, Sizing};
use super::{Draft, Item, Kind, Lot, improve, with_enough_devices};
use crate::ledger::{Ledger, Surcharges};
use crate::offers::ClassId;
use crate::order::Shortfall;
use crate::problem::Problem;
use crate::rules::{Domains, Tally};

/// A node is not tried for further items once this many have found no larger type for it.
const MAX_FAILED_UPSIZES: usize = 48;

#[derive(Clone)]
pub(super) struct Packing<'a> {
    pub ledger: Ledger<'a>,
    pub drafts: Vec<Draft>,
    /// With the counts that have no node yet.
    pub items: Vec<Item>,
}

impl Packing<'_> {
    pub fn unpacked(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| item.pods.count > 0)
    }

    pub fn unpacked_pods(&self) -> u64 {
        self.items.iter().map(|item| u64::from(item.pods.count)).sum()
    }

    pub fn is_complete(&self) -> bool {
        self.unpacked().next().is_none()
    }

    pub fn cost(&self) -> f64 {
        self.drafts.iter().map(|draft| draft.choice.cost).sum()
    }

    /// Takes the other's place if that leaves fewer pods out, or as many for less.
    pub fn keep_better(&mut self, problem: &Problem, other: Self) {
        let score = |packing: &Self| {
            (Shortfall::of(problem.snapshot, packing.unpacked().map(|item| item.pods)), packing.cost())
        };
        if score(&other) < score(self) {
            *self = other;
        }
    }

    /// Fills the nodes that it has, and then drafts more, from the heaviest pools down.
    pub fn run(
        mut self,
        problem: &mut Problem,
        domains: &Domains,
        sizing: Sizing,
        surcharges: &Surcharges,
    ) -> Self {
        self.top_up(problem, 0, |_| true);
        for tier in problem.tiers() {
            if self.is_complete() {
                break;
            }
            let first_new = self.drafts.len();
            let groups = groups::form(problem, domains, &self, tier, sizing);
            self.pack_tier(problem, groups, tier, surcharges);
            self.top_up(problem, first_new, Item::follows);
        }
        self
    }

    /// Uses the room that is left on the drafts from `first` on.
    fn top_up(&mut self, problem: &mut Problem, first: usize, is_meant: fn(&Item) -> bool) {
        let mut items =
            self.items.iter_mut().filter(|item| item.pods.count > 0 && is_meant(item)).collect_vec();
        for draft in &mut self.drafts[first..] {
            for item in items.iter_mut().filter(|item| item.pods.count > 0) {
                let count = draft.headroom(problem, item);
                if count > 0 {
                    draft.take(problem, item, count);
                }
            }
        }
    }

    fn pack_tier(
        &mut self,
        problem: &mut Problem,
        mut groups: Vec<Group>,
        tier: ClassId,
        surcharges: &Surcharges,
    ) {
        // Oldest first within a kind, for when a limit leaves some out.
        groups.sort_by_key(|group| self.items[group.members[0].0].pods.demand);
        let mut queues: IndexMap<_, VecDeque<Group>, FxBuildHasher> = IndexMap::default();
        for group in groups {
            let class = problem.classes.both(group.class, tier);
            queues.entry((group.size.clone(), class, group.roles.clone())).or_default().push_back(group);
        }

        let (mut kinds, mut lots, mut waiting) = (Vec::new(), Vec::new(), Vec::new());
        for ((size, class, roles), queue) in queues {
            let class = with_enough_devices(problem, class, &size);
            let Some((class, menu)) = problem.menus.holding(&mut problem.classes, class, &size) else {
                continue;
            };
            let per_node = Tally::default().headroom(&roles);
            lots.push(Lot { kind: kinds.len(), count: queue.iter().map(|group| group.count).sum() });
            kinds.push(Kind { size, class, menu, roles, per_node });
            waiting.push(queue);
        }

        for bin in improve::pack_and_improve(&kinds, &problem.classes, &lots, &mut self.ledger, surcharges) {
            let mut draft = Draft::new(problem, bin.choice, tier);
            for Lot { kind, mut count } in bin.lots {
                while let Some(group) = waiting[kind].front_mut().filter(|_| count > 0) {
                    let taken = count.min(group.count);
                    draft.class = problem.classes.both(draft.class, group.class);
                    for &(item, pods) in &group.members {
                        draft.take(problem, &mut self.items[item], pods * taken);
                    }
                    count -= taken;
                    group.count -= taken;
                    if group.count == 0 {
                        waiting[kind].pop_front();
                    }
                }
            }
            self.drafts.push(draft);
        }
    }

    /// Gives the drafts larger types, where that makes room for pods that got no node. The smallest pods go first.
    pub fn upsize(mut self, problem: &mut Problem) -> Self {
        let sizes = problem.sizes;
        let unpacked = self.items.iter_mut().filter(|item| item.pods.count > 0);
        let mut items = unpacked.sorted_by_key(|item| &sizes[item.pods.demand]).collect_vec();
        // Each draft takes its share first, since the very largest types cost far more for what they hold.
        let drafts = self.drafts.len();
        let shares = (0..drafts).map(|index| (index, drafts - index));
        for (index, sharers) in shares.chain((0..drafts).map(|index| (index, 1))) {
            let draft = &mut self.drafts[index];
            let mut failures = 0;
            for item in items.iter_mut().filter(|item| item.pods.count > 0) {
                if failures == MAX_FAILED_UPSIZES {
                    break;
                }
                let wanted = item.pods.count.div_ceil(sharers as u32);
                match draft.larger_type(problem, &self.ledger, item, wanted) {
                    Some((choice, count)) => {
                        self.ledger.refund(&draft.choice.charges);
                        self.ledger.charge(&choice.charges);
                        draft.choice = choice;
                        draft.take(problem, item, count);
                    }
                    None => failures += usize::from(draft.is_compatible(problem, item)),
                }
            }
        }
        self
    }
}
