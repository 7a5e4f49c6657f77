//! Chooses the types of new nodes and their contents together, by price.
//!
//! `duals` prices each resource by a small linear programme, which gives every pod a value. `campaign` then
//! opens one node at a time, tries the promising types with `fill`, and keeps the one that costs least for
//! the value it holds. `improve` repacks the most wasteful nodes for as long as that pays.

mod campaign;
mod dither;
mod duals;
mod fill;
mod gangs;
mod improve;
mod menus;
mod stock;
mod values;

use std::collections::VecDeque;
use std::rc::Rc;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxBuildHasher;

use self::menus::Menu;
pub use self::menus::{Choice, Menus};
pub use self::values::values;
use crate::Pods;
use crate::amounts::Amounts;
use crate::ledger::Ledger;
use crate::offers::ClassId;
use crate::problem::Problem;
use crate::progress::{Progress, Request};
use crate::rules::{Roles, Tally};

/// Pods that need a new node of some class.
#[derive(Debug, Clone)]
pub struct Item {
    pub pods: Pods,
    pub class: ClassId,
    /// In the rules of a host.
    pub roles: Roles,
}

/// A new node, before its fallbacks and its zone are settled.
#[derive(Clone)]
pub struct Draft {
    pub choice: Rc<Choice>,
    /// The offers that all of its pods accept.
    pub class: ClassId,
    pub load: Amounts,
    pub pods: Vec<Pods>,
    tally: Tally,
}

impl Draft {
    fn new(problem: &Problem, choice: Rc<Choice>, class: ClassId) -> Self {
        Self { choice, class, load: problem.axes.zero(), pods: Vec::new(), tally: Tally::default() }
    }

    /// Another node of the same type, with no pods.
    pub fn spare(&self, problem: &Problem) -> Self {
        Self::new(problem, self.choice.clone(), self.class)
    }

    fn take(&mut self, problem: &mut Problem, item: &mut Item, count: u32) {
        let demand = item.pods.demand;
        self.class = problem.classes.both(self.class, item.class);
        self.load.add(&problem.sizes[demand], count);
        self.tally.add(&item.roles, count);
        match self.pods.last_mut() {
            Some(last) if last.demand == demand => last.count += count,
            _ => self.pods.push(Pods { demand, count }),
        }
        item.pods.count -= count;
    }

    pub fn headroom(&self, problem: &Problem, item: &Item) -> u32 {
        let (size, free) = (&problem.sizes[item.pods.demand], self.choice.room.minus(&self.load));
        if !size.fits_in(&free) || !self.choice.suits(&problem.classes[item.class]) {
            return 0;
        }
        size.times_in(&free).min(self.tally.headroom(&item.roles)).min(item.pods.count)
    }
}

/// Pods that packing cannot tell apart.
struct Kind {
    size: Amounts,
    class: ClassId,
    menu: Rc<Menu>,
    roles: Roles,
    /// How many of them their own rules allow on one node.
    per_node: u32,
}

/// Some pods of one kind.
#[derive(Debug, Clone, Copy)]
struct Lot {
    kind: usize,
    count: u32,
}

/// A node as the search sees it.
struct Bin {
    choice: Rc<Choice>,
    lots: Vec<Lot>,
}

/// Drafts nodes for the items, from the heaviest pools down, and returns what found no place.
pub fn pack(problem: &mut Problem, progress: &mut Progress, mut items: Vec<Item>) -> Vec<Item> {
    top_up(problem, progress, &mut items, 0);
    let offers = problem.offers;
    for weight in offers.pools.iter().map(|pool| pool.weight).dedup() {
        items.retain(|item| item.pods.count > 0);
        let tier = problem.classes.intern(offers.of_pools(|_, pool| pool.weight == weight));
        let first_gang = progress.drafts.len();
        gangs::launch(problem, progress, &mut items, tier);
        top_up(problem, progress, &mut items, first_gang);
        pack_tier(problem, progress, &mut items, tier);
    }
    items.retain(|item| item.pods.count > 0);
    items
}

/// Drafts the cheapest node that one pod of the request could have to itself, and puts no pod on it.
pub fn draft_empty<'a>(
    problem: &mut Problem<'a>,
    ledger: &mut Ledger,
    request: &Request<'a>,
) -> Option<Draft> {
    let size = &problem.sizes[request.demand];
    let (class, _) = problem.launchable(request.demand, &request.stance);
    let (class, menu) = problem.menus.holding(&mut problem.classes, class, size)?;
    let choice =
        menu.choices.iter().find(|choice| size.fits_in(&choice.room) && ledger.affords(&choice.charges))?;
    ledger.charge(&choice.charges);
    Some(Draft { load: size.clone(), ..Draft::new(problem, choice.clone(), class) })
}

/// Uses the room that is left on the drafts from `first` on.
fn top_up(problem: &mut Problem, progress: &mut Progress, items: &mut [Item], first: usize) {
    for draft in &mut progress.drafts[first..] {
        for item in items.iter_mut().filter(|item| item.pods.count > 0) {
            let count = draft.headroom(problem, item);
            if count > 0 {
                draft.take(problem, item, count);
                progress.domains.note_hosted(&item.roles);
            }
        }
    }
}

fn pack_tier(problem: &mut Problem, progress: &mut Progress, items: &mut [Item], tier: ClassId) {
    // Oldest first within a kind, for when a limit leaves some out.
    let by_age = (0..items.len()).sorted_by_key(|&index| items[index].pods.demand);
    let mut queues: IndexMap<_, VecDeque<usize>, FxBuildHasher> = IndexMap::default();
    for index in by_age {
        let Item { pods, class, roles } = &items[index];
        if pods.count > 0 && !roles.iter().any(|role| role.follows()) {
            let class = problem.classes.both(*class, tier);
            queues.entry((&problem.sizes[pods.demand], class, roles.clone())).or_default().push_back(index);
        }
    }

    let (mut kinds, mut lots, mut waiting) = (Vec::new(), Vec::new(), Vec::new());
    for ((size, class, roles), queue) in queues {
        let class = with_enough_devices(problem, class, size);
        let Some((class, menu)) = problem.menus.holding(&mut problem.classes, class, size) else { continue };
        let per_node = Tally::default().headroom(&roles);
        lots.push(Lot { kind: kinds.len(), count: queue.iter().map(|&index| items[index].pods.count).sum() });
        kinds.push(Kind { size: size.clone(), class, menu, roles, per_node });
        waiting.push(queue);
    }

    for bin in improve::pack_and_improve(&kinds, &problem.classes, &lots, &mut progress.ledger) {
        let mut draft = Draft::new(problem, bin.choice, tier);
        for Lot { kind, mut count } in bin.lots {
            while let Some(&index) = waiting[kind].front().filter(|_| count > 0) {
                let item = &mut items[index];
                let taken = count.min(item.pods.count);
                draft.take(problem, item, taken);
                progress.domains.note_hosted(&item.roles);
                count -= taken;
                if item.pods.count == 0 {
                    waiting[kind].pop_front();
                }
            }
        }
        progress.drafts.push(draft);
    }
}

/// Devices come in few and whole units, so pods that need several cannot use the types that sell them
/// cheapest. A class of their own gets them valued at what they really cost.
fn with_enough_devices(problem: &mut Problem, class: ClassId, size: &Amounts) -> ClassId {
    let axes = problem.axes.iter().zip(size.iter());
    let devices: Amounts = axes.map(|(axis, &amount)| if axis.is_device() { amount } else { 0 }).collect();
    if devices.iter().all(|&amount| amount == 0) { class } else { problem.classes.fitting(class, &devices) }
}
