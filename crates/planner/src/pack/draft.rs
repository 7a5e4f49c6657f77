//! A new node in the making.

use std::rc::Rc;

use super::{Choice, Item};
use crate::Pods;
use crate::amounts::Amounts;
use crate::ledger::Ledger;
use crate::offers::{ClassId, OfferId, Offers};
use crate::problem::Problem;
use crate::rules::Tally;

/// A new node, before its fallbacks and its zone are settled.
#[derive(Clone)]
pub struct Draft {
    pub choice: Rc<Choice>,
    /// The offers that all of its pods accept.
    pub class: ClassId,
    pub load: Amounts,
    pub pods: Vec<Pods>,
    pub(super) tally: Tally,
}

impl Draft {
    pub(super) fn new(problem: &Problem, choice: Rc<Choice>, class: ClassId) -> Self {
        Self { choice, class, load: problem.axes.zero(), pods: Vec::new(), tally: Tally::default() }
    }

    /// Another node of the same type, with no pods.
    pub fn spare(&self, problem: &Problem) -> Self {
        Self::new(problem, self.choice.clone(), self.class)
    }

    /// Moves pods from the item to this node.
    pub(super) fn take(&mut self, problem: &mut Problem, item: &mut Item, count: u32) {
        self.add(problem, item, count);
        item.pods.count -= count;
    }

    pub(super) fn add(&mut self, problem: &mut Problem, item: &Item, count: u32) {
        let demand = item.pods.demand;
        self.class = problem.classes.both(self.class, item.class);
        self.load.add(&problem.sizes[demand], count);
        self.tally.add(&item.roles, count);
        match self.pods.last_mut() {
            Some(last) if last.demand == demand => last.count += count,
            _ => self.pods.push(Pods { demand, count }),
        }
    }

    /// How many more pods of the item its type holds.
    pub fn headroom(&self, problem: &Problem, item: &Item) -> u32 {
        let (size, free) = (&problem.sizes[item.pods.demand], self.choice.room.minus(&self.load));
        if !size.fits_in(&free) || !self.choice.suits(&problem.classes[item.class]) {
            return 0;
        }
        size.times_in(&free).min(self.tally.headroom(&item.roles)).min(item.pods.count)
    }

    /// Whether a node of some type and size would suit both its pods and the item's.
    pub(super) fn is_compatible(&self, problem: &mut Problem, item: &Item) -> bool {
        self.tally.headroom(&item.roles) > 0 && {
            let class = problem.classes.both(self.class, item.class);
            !problem.classes[class].is_clear()
        }
    }

    /// The cheapest type within the limits that holds its pods and the most of `wanted` more of the item's, and how
    /// many that is. The ledger has been charged for the type that it has now.
    pub fn larger_type(
        &self,
        problem: &mut Problem,
        ledger: &Ledger,
        item: &Item,
        wanted: u32,
    ) -> Option<(Rc<Choice>, u32)> {
        if !self.is_compatible(problem, item) {
            return None;
        }
        let wanted = wanted.min(self.tally.headroom(&item.roles));
        let class = problem.classes.both(self.class, item.class);
        let (_, menu) = problem.menus.holding(&mut problem.classes, class, &self.load)?;
        let mut ledger = ledger.clone();
        ledger.refund(&self.choice.charges);

        let size = &problem.sizes[item.pods.demand];
        let (mut best, mut most) = (None, 0);
        let mut needed = self.load.clone();
        needed += size;
        for choice in &menu.choices {
            if most < wanted && needed.fits_in(&choice.room) && ledger.affords(&choice.charges) {
                let count = size.times_in(&choice.room.minus(&self.load)).min(wanted);
                needed.add(size, count - most);
                (best, most) = (Some(choice), count);
            }
        }
        best.map(|choice| (choice.clone(), most))
    }

    /// Makes `offer` its type unless `minValues` has fixed that, and works out what it draws from this ledger.
    pub fn recharge(&mut self, offers: &Offers, ledger: &Ledger, offer: OfferId) {
        let Choice { companions, cost, room, .. } = &*self.choice;
        let is_fixed = offers.minimums(offers.all[offer].pool).next().is_some();
        let offer = if is_fixed { self.choice.offer } else { offer };
        let mut charges = ledger.charges(&offers.all[offer]);
        companions.iter().for_each(|&companion| charges.raise_to(&ledger.charges(&offers.all[companion])));
        let choice =
            Choice { offer, companions: companions.clone(), cost: *cost, room: room.clone(), charges };
        self.choice = Rc::new(choice);
    }
}
