//! Trials of taking a group of nodes away.

use itertools::Itertools;

use super::{Board, Trial};
use crate::assign::assign;
use crate::disrupt::prospect::Prospect;
use crate::disrupt::safety::Successors;
use crate::disrupt::{Replacement, Why};
use crate::explain::explain;
use crate::launch::Settler;
use crate::ledger::Charges;
use crate::progress::{Progress, Request};
use crate::serve::serve;

impl<'a> Board<'a, '_> {
    /// Succeeds if every pod of the group finds room on the receivers.
    pub fn try_deleting(&mut self, group: &[&Prospect<'a>], receivers: &[usize]) -> Option<Trial<'a>> {
        let (mut progress, requests) = self.vacate(group, receivers);
        let homeless = assign(self.problem, &mut progress, requests);
        if !homeless.is_empty() || !progress.unserved.is_empty() {
            return None;
        }
        Some(Trial {
            successors: self.check_safety(group, receivers, &progress).ok()?,
            progress,
            nodes_by_zone: self.nodes_by_zone.clone(),
            replacements: Vec::new(),
            saving: group.iter().map(|prospect| prospect.price).sum(),
        })
    }

    /// Launches nodes for the pods that find no room on the receivers. With a `hurdle`, the move has to save that
    /// much, also if the cloud takes its dearest fallbacks.
    ///
    /// Where usage is above a limit and no other move will do, the new nodes may count less than those that go, or
    /// as much if the move saves money.
    pub fn try_replacing(
        &mut self,
        group: &[&Prospect<'a>],
        receivers: &[usize],
        hurdle: Option<f64>,
    ) -> Result<Trial<'a>, Why> {
        let trial = self.try_launching(group, receivers, hurdle);
        let excess = self.ledger.excess();
        if trial.is_ok() || excess.is_empty() {
            return trial;
        }
        self.excused = if hurdle.is_some() { excess } else { excess.just_below() };
        let trial = self.try_launching(group, receivers, hurdle);
        self.excused = Charges::default();
        trial
    }

    fn try_launching(
        &mut self,
        group: &[&Prospect<'a>],
        receivers: &[usize],
        hurdle: Option<f64>,
    ) -> Result<Trial<'a>, Why> {
        let (start, requests) = self.vacate(group, receivers);
        let progress = serve(self.problem, &start, &requests);
        if let Some(request) = requests.iter().find(|request| progress.unserved.contains_key(&request.demand))
        {
            // The trial may have put the pod that this one follows where there is no room for both.
            let follows = request.stance.roles.iter().any(|role| role.follows() && role.required);
            return match follows.then(|| self.place_on_one_node(group)).flatten() {
                Some(on_one) => self.conclude(group, receivers, hurdle, on_one),
                None => Err(Why::NoPlace { reason: self.reason(&progress, request) }),
            };
        }
        match self.conclude(group, receivers, hurdle, progress) {
            Err(why @ Why::Unsafe { .. }) => self.try_roomier(group, receivers, hurdle).ok_or(why),
            trial => trial,
        }
    }

    /// Makes a trial of a placement of all the group's pods, if that saves enough and is safe.
    pub(super) fn conclude(
        &mut self,
        group: &[&Prospect<'a>],
        receivers: &[usize],
        hurdle: Option<f64>,
        mut progress: Progress<'a>,
    ) -> Result<Trial<'a>, Why> {
        let price: f64 = group.iter().map(|prospect| prospect.price).sum();
        let drafted: f64 =
            progress.drafts.iter().map(|draft| self.problem.offers.all[draft.choice.offer].price).sum();
        if hurdle.is_some_and(|hurdle| price - drafted < hurdle) {
            return Err(too_little(price - drafted, group));
        }
        let successors = self.check_safety(group, receivers, &progress)?;

        let drafts = std::mem::take(&mut progress.drafts);
        let mut settler = Settler::new(self.problem, progress.ledger.clone(), self.nodes_by_zone.clone());
        settler.markup = hurdle.map(|hurdle| (price - hurdle) / drafted).filter(|markup| markup.is_finite());

        let replacement = |draft| {
            let node = settler.settle(draft).node;
            let pods = node.pods.iter().map(|&pods| self.moved(pods)).collect();
            Replacement { launch: node.launch, pods, requests: node.requests }
        };
        let replacements = drafts.into_iter().map(replacement).collect_vec();
        // `minValues` can force fallbacks that are dearer than the markup allows.
        let dearest: f64 = replacements.iter().map(|replacement| replacement.launch.highest_price).sum();
        if hurdle.is_some() && dearest >= price {
            return Err(Why::NoSaving);
        }
        let saving = replacements.iter().fold(price, |left, replacement| left - replacement.launch.price);
        progress.ledger = settler.ledger;
        Ok(Trial { progress, nodes_by_zone: settler.nodes_by_zone, successors, replacements, saving })
    }

    fn check_safety(
        &mut self,
        group: &[&Prospect<'a>],
        receivers: &[usize],
        progress: &Progress<'a>,
    ) -> Result<Successors, Why> {
        let open = receivers.iter().copied().filter(|&node| self.host(node).is_some());
        let mut successors = Successors::new(progress, open.collect());
        // No launch for a successor that finds no room is excused.
        let mut ledger = progress.ledger.clone();
        ledger.charge(&self.excused);
        self.safety.check(self.problem, group, &mut successors, &ledger).map(|()| successors)
    }

    fn reason(&mut self, progress: &Progress<'a>, request: &Request<'a>) -> String {
        let reason = self.reasons.entry(request.demand).or_insert_with(|| {
            let affordable = self.problem.affordable(&progress.ledger);
            explain(self.problem, progress, &request.resigned(1), affordable).to_string()
        });
        reason.clone()
    }
}

/// Why a saving below the hurdle keeps the group.
pub fn too_little(saving: f64, group: &[&Prospect]) -> Why {
    // Prices that are equal on paper may differ in their last bits.
    if saving < 1e-9 {
        return Why::NoSaving;
    }
    if group.iter().any(|prospect| prospect.job_cost() > 0.0) {
        return Why::LostWork { saving };
    }
    Why::SmallSaving { saving, evictions: group.iter().map(|prospect| prospect.evictions()).sum() }
}
