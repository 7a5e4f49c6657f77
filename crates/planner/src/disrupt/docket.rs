//! What has been decided for the nodes of one pool, and what its allowances still permit.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{Block, Motive, Node, PoolTerms};

use super::board::{Board, Trial};
use super::prospect::Prospect;
use super::{Move, MovedPods, Proposal, Replacement, Stay, Why, holding};

pub struct Docket<'a> {
    pool: &'a str,
    pub terms: &'a PoolTerms,
    /// How many nodes the moves take.
    started: u32,
    /// A move waits for others to finish. No later one starts, or it might wait for ever.
    is_waiting: bool,
    moves: Vec<Move>,
    /// By node.
    verdicts: BTreeMap<usize, Verdict>,
}

enum Verdict {
    Goes,
    GoesLater(Why),
    Stays(Why),
}

impl<'a> Docket<'a> {
    pub fn new(pool: &'a str, terms: &'a PoolTerms) -> Self {
        Self { pool, terms, started: 0, is_waiting: false, moves: Vec::new(), verdicts: BTreeMap::new() }
    }

    /// How many more nodes may start to leave.
    pub fn allowance(&self, motive: Motive) -> usize {
        let allowance = self.terms.allowances.get(&motive);
        allowance.map_or(usize::MAX, |allowance| allowance.nodes.saturating_sub(self.started) as usize)
    }

    pub fn is_moving(&self) -> bool {
        self.terms.is_moving || self.started > 0
    }

    /// Whether the node is in a move, now or later.
    pub fn has_taken(&self, prospect: &Prospect) -> bool {
        matches!(self.verdicts.get(&prospect.id()), Some(Verdict::Goes | Verdict::GoesLater(_)))
    }

    /// What keeps the group from going now.
    pub fn obstacle(&self, motive: Motive, group: &[&Prospect]) -> Option<Why> {
        let block = group.iter().find_map(|prospect| prospect.block(motive));
        let spent = self.terms.allowances.get(&motive).filter(|_| self.allowance(motive) < group.len());
        let spent =
            spent.map(|allowance| Why::Allowance { motive, limited_by: allowance.limited_by.clone() });
        let queued = (self.is_waiting && motive != Motive::Empty).then_some(Why::Queued);
        block.cloned().map(Why::Blocked).or(spent).or(queued)
    }

    /// Takes the trial as the group's future, and starts its move if nothing is in the way. Tells whether it did.
    pub fn adopt<'b>(
        &mut self,
        board: &mut Board<'b, '_>,
        (motive, group): (Motive, &[&Prospect<'b>]),
        mut trial: Trial<'b>,
    ) -> bool {
        let (replacements, saving) = (std::mem::take(&mut trial.replacements), trial.saving);
        let is_at_risk = trial.is_at_risk();
        let mut obstacle = self.obstacle(motive, group);
        if obstacle.is_none() {
            obstacle = board.start_moving(group, &trial).err();
            self.is_waiting |= obstacle.is_some();
        }
        let placed = board.commit(group, trial);
        if let Some(why) = obstacle {
            group.iter().for_each(|prospect| self.put_off(prospect, why.clone()));
            return false;
        }
        self.start((motive, group), replacements, placed, saving, is_at_risk);
        true
    }

    /// Starts a move that has no [`Self::obstacle`].
    pub fn start(
        &mut self,
        (motive, group): (Motive, &[&Prospect]),
        replacements: Vec<Replacement>,
        placed: Vec<(usize, MovedPods)>,
        saving: f64,
        is_at_risk: bool,
    ) {
        let nodes: Vec<_> = group.iter().map(|prospect| prospect.id()).collect();
        self.verdicts.extend(nodes.iter().map(|&node| (node, Verdict::Goes)));
        self.started += nodes.len() as u32;
        let pool = self.pool.to_owned();
        self.moves.push(Move { motive, pool, nodes, replacements, holds: false, placed, saving, is_at_risk });
    }

    /// The node is expected to go in a later pass.
    pub fn put_off(&mut self, prospect: &Prospect, why: Why) {
        self.verdicts.insert(prospect.id(), Verdict::GoesLater(why));
    }

    /// The first reason that is given for a node stands, unless a move takes it after all.
    pub fn keep(&mut self, prospect: &Prospect, why: Why) {
        self.verdicts.entry(prospect.id()).or_insert(Verdict::Stays(why));
    }

    pub fn close(self, nodes: &[Arc<Node>], proposal: &mut Proposal) {
        // Between two waves nothing moves for a moment, while the pods of the first one start.
        let is_between_waves = self
            .verdicts
            .values()
            .any(|verdict| matches!(verdict, Verdict::GoesLater(Why::Blocked(Block::JustMoved { .. }))));
        let steers_pods = self.is_moving() || is_between_waves;
        let mut next = Vec::new();
        for (node, verdict) in self.verdicts {
            if steers_pods && matches!(verdict, Verdict::GoesLater(_)) {
                next.push(node);
            }
            if let Verdict::GoesLater(why) | Verdict::Stays(why) = verdict {
                proposal.stays.push(Stay { node, why });
            }
        }
        // The pods of a static pool's node are expected on its successor, but need not fit there.
        let holds = !self.terms.is_static && holding::is_harmless(&self.moves, nodes);
        proposal.moves.extend(self.moves.into_iter().map(|each| Move { holds, ..each }));
        proposal.next.extend(next);
    }
}
