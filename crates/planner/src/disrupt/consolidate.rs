//! Deletes, merges, splits and repacks the nodes of one pool, where that repays the evictions.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashSet;
use tenon_model::{Block, CapacityType, Fleet, Motive, Tenant, labels};

use super::board::{Board, Trial, too_little};
use super::docket::Docket;
use super::estimate::{least_replacement_price, rank, value};
use super::hurdle::Hurdle;
use super::neighbourhood::Neighbourhood;
use super::prospect::Prospect;
use super::{Replacement, Why};

/// Larger groups pack a little better, but one replacement that fails undoes its whole move.
const GROUP: usize = 8;

/// With fewer types to choose from, each spot node would be replaced by the next cheaper and scarcer one.
const SPOT_CHOICES: usize = 15;

/// An estimate can be off by this share of a node's price.
const DOUBT: f64 = 0.1;

const MOTIVE: Motive = Motive::Underutilized;

pub struct Round<'s, 'a> {
    hurdle: Hurdle,
    spot_to_spot: bool,
    /// The nodes of all pools whose pods changed within their `consolidateAfter`.
    unsettled: FxHashSet<usize>,
    /// By neighbourhood: the nodes that may go, the most rewarding first, and how many of them are expected to.
    rankings: Vec<(Vec<&'s Prospect<'a>>, usize)>,
}

impl<'s, 'a> Round<'s, 'a> {
    pub fn prepare(
        board: &mut Board<'a, '_>,
        fleet: &Fleet,
        hurdle: Hurdle,
        neighbourhoods: &[Neighbourhood<'s, 'a>],
    ) -> Self {
        let rankings = neighbourhoods.iter().map(|each| rank(board, each, hurdle)).collect_vec();
        for (ranked, expected) in &rankings {
            ranked[..*expected].iter().for_each(|prospect| board.close(prospect.id()));
        }
        let unsettled =
            fleet.candidates.iter().filter(|candidate| candidate.blocks.contains(&Block::Unsettled));
        let unsettled = unsettled.map(|candidate| candidate.node).collect();
        Self { hurdle, spot_to_spot: fleet.spot_to_spot, unsettled, rankings }
    }

    /// Tries the nodes that are expected to go, and then all the others that have not been given pods by then.
    pub fn run(
        &self,
        board: &mut Board<'a, '_>,
        docket: &mut Docket,
        neighbourhoods: &[Neighbourhood<'s, 'a>],
    ) {
        for (neighbourhood, (ranked, expected)) in neighbourhoods.iter().zip(&self.rankings) {
            let receivers = &neighbourhood.receivers;
            let settled = receivers.iter().copied().filter(|node| !self.unsettled.contains(node));
            let settled_receivers = &settled.collect_vec();
            let mut turn =
                Turn { round: self, board, docket, receivers, settled_receivers, has_backlog: false };
            turn.attempt(&ranked[..*expected]);
            for prospect in ranked[..*expected].iter().filter(|prospect| !turn.docket.has_taken(prospect)) {
                if prospect.may_take_pods() {
                    turn.board.reopen(prospect.id());
                }
            }
            turn.attempt(ranked);
        }
    }
}

/// One neighbourhood's part of a round.
struct Turn<'t, 's, 'a, 'p, 'd> {
    round: &'t Round<'s, 'a>,
    board: &'t mut Board<'a, 'p>,
    docket: &'t mut Docket<'d>,
    receivers: &'t [usize],
    settled_receivers: &'t [usize],
    /// Whether deletions are waiting. Until they are done, the room that is left for other moves is a guess.
    has_backlog: bool,
}

impl<'t, 's, 'a> Turn<'t, 's, 'a, '_, '_> {
    fn attempt(&mut self, ranked: &[&'s Prospect<'a>]) {
        let undeletable =
            ranked.iter().copied().filter(|prospect| self.is_worth_replacing(prospect)).collect_vec();
        let (free, blocked): (Vec<_>, Vec<_>) =
            undeletable.into_iter().partition(|prospect| prospect.block(MOTIVE).is_none());

        // A node that is priced fairly gains only from room elsewhere, and would be a passenger in a group.
        let wasteful = free.iter().copied().filter(|prospect| self.is_wasteful(prospect));
        let wasteful = wasteful.sorted_by_key(|prospect| prospect.node.label(labels::ZONE)).collect_vec();
        // Waiting for a larger allowance would pack better, but a node that cannot drain never hands its part back.
        let size = self.docket.allowance(MOTIVE).clamp(1, GROUP);
        for group in wasteful.chunks(size) {
            let group = group.iter().copied().filter(|prospect| self.is_undecided(prospect)).collect_vec();
            if group.len() > 1 {
                self.replace(&group);
            }
        }
        for prospect in free.into_iter().chain(blocked) {
            if self.is_undecided(prospect) {
                self.replace(&[prospect]);
            }
        }
    }

    /// Whether new nodes for its pods would save enough, with no help from room elsewhere.
    fn is_wasteful(&self, prospect: &Prospect) -> bool {
        prospect.price - value(self.board, prospect) >= self.round.hurdle.of(&[prospect])
    }

    /// Room that has only just come free draws no node that is priced fairly. In the middle of a scale-down, the
    /// nodes that are still full would otherwise move on to those that are about to go.
    fn receivers_for(&self, group: &[&Prospect]) -> &'t [usize] {
        let is_wasteful = group.iter().all(|prospect| self.is_wasteful(prospect));
        if is_wasteful { self.receivers } else { self.settled_receivers }
    }

    fn is_undecided(&self, prospect: &Prospect) -> bool {
        !self.docket.has_taken(prospect) && !self.board.is_needed(prospect.id())
    }

    /// Deletes the node if its pods fit elsewhere. Otherwise tells whether new nodes might make a move of it.
    fn is_worth_replacing(&mut self, prospect: &Prospect<'a>) -> bool {
        if !self.is_undecided(prospect) {
            return false;
        }
        let receivers = self.receivers_for(&[prospect]);
        let least_price = least_replacement_price(self.board, prospect, receivers);
        if prospect.price - least_price < self.round.hurdle.of(&[prospect]) {
            if prospect.price - least_price > prospect.price * DOUBT && prospect.block(MOTIVE).is_none() {
                self.docket.keep(prospect, too_little(prospect.price - least_price, &[prospect]));
            }
            return false;
        }
        let deletion =
            (least_price < prospect.price * DOUBT).then(|| self.board.try_deleting(&[prospect], receivers));
        let Some(trial) = deletion.flatten() else { return true };
        let has_started = self.docket.adopt(self.board, (MOTIVE, &[prospect]), trial);
        self.has_backlog |= !has_started && self.docket.is_moving();
        false
    }

    fn replace(&mut self, group: &[&Prospect<'a>]) {
        let hurdle = self.round.hurdle.of(group);
        // Packing is the slow part of a pass, so a busy pool only guesses at the moves that cannot start yet.
        let obstacle = self.docket.obstacle(MOTIVE, group).or(self.has_backlog.then_some(Why::Queued));
        if let Some(why) = obstacle.filter(|_| self.docket.is_moving()) {
            let waste: f64 = group.iter().map(|prospect| prospect.price - value(self.board, prospect)).sum();
            let is_closed = |prospect: &&Prospect| self.board.is_closed(prospect.id());
            if waste >= hurdle && group.iter().all(is_closed) {
                group.iter().for_each(|prospect| self.docket.put_off(prospect, why.clone()));
            } else if let [prospect] = group {
                self.docket.keep(prospect, why);
            }
            return;
        }

        match self.try_replacing(group) {
            Ok(trial) => {
                let (group, trial) = self.keep_those_that_earn(group, trial);
                self.docket.adopt(self.board, (MOTIVE, &group), trial);
            }
            Err(why) => {
                if let [prospect] = group {
                    self.docket.keep(prospect, prospect.block(MOTIVE).cloned().map_or(why, Why::Blocked));
                }
            }
        }
    }

    fn try_replacing(&mut self, group: &[&Prospect<'a>]) -> Result<Trial<'a>, Why> {
        let (receivers, hurdle) = (self.receivers_for(group), self.round.hurdle.of(group));
        let trial = self.board.try_replacing(group, receivers, Some(hurdle))?;
        self.check_spot(group, trial)
    }

    /// Leaves out each node without which the move saves nearly as much.
    fn keep_those_that_earn<'g>(
        &mut self,
        all: &[&'g Prospect<'a>],
        mut trial: Trial<'a>,
    ) -> (Vec<&'g Prospect<'a>>, Trial<'a>) {
        let mut group = all.to_vec();
        for &prospect in all {
            let hurdle = self.round.hurdle.of(&[prospect]);
            if group.len() == 1 || !trial.replacements.iter().any(|new| is_swap(prospect, new, hurdle)) {
                continue;
            }
            let rest = group.iter().copied().filter(|other| other.id() != prospect.id()).collect_vec();
            let was_closed = self.board.is_closed(prospect.id());
            if prospect.may_take_pods() {
                self.board.reopen(prospect.id());
            }
            match self.try_replacing(&rest) {
                Ok(smaller) if trial.saving - smaller.saving < hurdle => (group, trial) = (rest, smaller),
                _ if was_closed => self.board.close(prospect.id()),
                _ => {}
            }
        }
        (group, trial)
    }

    fn check_spot(&self, group: &[&Prospect], trial: Trial<'a>) -> Result<Trial<'a>, Why> {
        let is_spot = |prospect: &&Prospect| {
            prospect.node.label(labels::CAPACITY_TYPE) == Some(CapacityType::Spot.as_str())
        };
        let launches = trial.replacements.iter().map(|replacement| &replacement.launch);
        let mut spot = launches.filter(|launch| launch.capacity_type == CapacityType::Spot);
        let is_allowed = !group.iter().all(is_spot)
            || spot.all(|launch| {
                self.round.spot_to_spot && (group.len() > 1 || launch.alternatives.len() + 1 >= SPOT_CHOICES)
            });
        if is_allowed { Ok(trial) } else { Err(Why::SpotToSpot) }
    }
}

/// Whether the new node costs about the same as the old one and gets half of its pods, or costs more and gets all.
/// Packing is slow, so only such an old node is worth a trial without it.
fn is_swap(old: &Prospect, new: &Replacement, hurdle: f64) -> bool {
    let on_new = |tenant: &Tenant| {
        let alike = new.pods.iter().filter(|pods| Arc::ptr_eq(&pods.shape, &tenant.shape));
        alike.map(|pods| pods.count).sum::<u32>().min(tenant.count)
    };
    let (moved, saving) =
        (old.candidate.tenants.iter().map(on_new).sum::<u32>(), old.price - new.launch.price);
    (saving.abs() < hurdle && 2 * moved >= old.evictions()) || (saving < hurdle && moved == old.evictions())
}
