//! Replacements with more room than the cheapest, for a move that is not safe on those.

use super::{Board, Trial};
use crate::assign::assign;
use crate::disrupt::prospect::Prospect;
use crate::pack::pack;
use crate::progress::Progress;
use crate::serve::serve;

impl<'a> Board<'a, '_> {
    /// Without a `hurdle` the node has to go whatever that costs, so spare nodes may be launched too.
    pub(super) fn try_roomier(
        &mut self,
        group: &[&Prospect<'a>],
        receivers: &[usize],
        hurdle: Option<f64>,
    ) -> Option<Trial<'a>> {
        let on_one = self.place_on_one_node(group);
        match on_one.and_then(|progress| self.conclude(group, receivers, hurdle, progress).ok()) {
            None if hurdle.is_none() => self.try_with_spares(group, receivers),
            trial => trial,
        }
    }

    /// A node that holds all the pods has room for whichever of them find none elsewhere. If their rules ask for
    /// several nodes, each is that large.
    pub(super) fn place_on_one_node(&mut self, group: &[&Prospect<'a>]) -> Option<Progress<'a>> {
        let (mut progress, requests) = self.vacate(group, &[]);
        let mut total = self.problem.axes.zero();
        requests.iter().for_each(|request| total.add(&self.problem.sizes[request.demand], request.count));
        let mut items = assign(self.problem, &mut progress, requests);
        let large_enough = self.problem.offers.select(|offer| total.fits_in(&offer.machine.room));
        let large_enough = self.problem.classes.intern(large_enough);
        for item in &mut items {
            item.class = self.problem.classes.both(item.class, large_enough);
        }
        (progress.unserved.is_empty() && pack(self.problem, &mut progress, items).is_empty())
            .then_some(progress)
    }

    /// For pods that no one node holds: up to twice the nodes that they need. Consolidation takes the surplus later.
    fn try_with_spares(&mut self, group: &[&Prospect<'a>], receivers: &[usize]) -> Option<Trial<'a>> {
        let (start, requests) = self.vacate(group, &[]);
        let mut progress = serve(self.problem, &start, &requests);
        if !progress.unserved.is_empty() {
            return None;
        }
        for draft in progress.drafts.clone() {
            if !progress.ledger.affords(&draft.choice.charges) {
                continue;
            }
            progress.ledger.charge(&draft.choice.charges);
            progress.drafts.push(draft.spare(self.problem));
            if let Ok(trial) = self.conclude(group, receivers, None, progress.clone()) {
                return Some(trial);
            }
        }
        None
    }
}
