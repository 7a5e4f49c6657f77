//! The writes that bring claims, Nodes and pools in line with what the leader wants. Undoing a move is one of them.

use std::collections::{BTreeMap, BTreeSet};

use tenon_cluster::moves::PoolState;

use crate::objects::{Claim, Objects};
use crate::standings::Standings;

#[derive(Clone, Debug, PartialEq)]
pub enum Chore {
    /// Remove all traces of a move that nobody carries out. `seen` is the id that the claim's record had.
    Release {
        claim: String,
        seen: Option<String>,
    },
    /// Delete a claim that was launched for such a move, and is not a node yet.
    Discard {
        claim: String,
    },
    SaveState {
        pool: String,
        state: PoolState,
    },
    MarkNext {
        node: String,
        is_next: bool,
    },
    MarkConsolidatable {
        claim: String,
        is_consolidatable: bool,
    },
}

/// Chores with the same key never run together.
pub type ChoreKey = (&'static str, String);

impl Chore {
    pub fn key(&self) -> ChoreKey {
        match self {
            Self::Release { claim, .. } => ("release", claim.clone()),
            Self::Discard { claim } => ("discard", claim.clone()),
            Self::SaveState { pool, .. } => ("save the state of", pool.clone()),
            Self::MarkNext { node, .. } => ("mark or unmark as next", node.clone()),
            Self::MarkConsolidatable { claim, .. } => ("set Consolidatable on", claim.clone()),
        }
    }
}

/// What the latest pass found out, for those that stay.
#[derive(Debug, Default)]
pub struct Marks {
    /// By the name of the claim.
    pub claims: BTreeMap<String, Mark>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Mark {
    pub is_next: bool,
    pub is_consolidatable: bool,
}

impl Marks {
    fn of_standing_claims<'a>(
        &'a self,
        objects: &'a Objects,
    ) -> impl Iterator<Item = (&'a String, &'a Claim, Mark)> {
        let marked = self.claims.iter().filter_map(|(name, mark)| Some((name, objects.claim(name)?, *mark)));
        marked.filter(|(_, claim, _)| !claim.is_deleted && !claim.is_marked)
    }

    /// Whether every node that goes next has its taint.
    pub fn are_steering(&self, objects: &Objects) -> bool {
        let mut next = self.of_standing_claims(objects).filter(|(_, _, mark)| mark.is_next);
        next.all(|(_, claim, _)| objects.node_of(claim).is_none_or(|node| node.is_next))
    }
}

/// The most urgent first. `moves` are the ids of the moves that are being carried out.
pub fn due<'a>(
    objects: &'a Objects,
    moves: &'a BTreeSet<&str>,
    standings: &'a Standings,
    marks: &'a Marks,
) -> impl Iterator<Item = Chore> + 'a {
    let claims = || objects.claims.entries().iter();
    let recorded: BTreeSet<&str> = claims().filter_map(|(_, claim)| claim.move_id()).collect();
    let strays = claims().filter(|(_, claim)| !claim.is_deleted).filter_map(move |(name, claim)| {
        let is_orphan = |id: &str| !moves.contains(id) && !recorded.contains(id);
        if !claim.is_initialised && claim.replaces.as_deref().is_some_and(is_orphan) {
            return Some(Chore::Discard { claim: name.clone() });
        }
        let is_tainted =
            objects.node_of(claim).is_some_and(|node| node.has_disrupted_taint && !node.is_deleted);
        let has_traces = claim.is_marked || claim.has_disruption_reason || is_tainted;
        let is_stray = has_traces && claim.move_id().is_none_or(|id| !moves.contains(id));
        is_stray.then(|| Chore::Release { claim: name.clone(), seen: claim.move_id().map(str::to_owned) })
    });

    let unsaved =
        standings.iter().filter(|(name, state)| objects.pool(name).is_some_and(|pool| pool.state != **state));
    let states =
        unsaved.map(|(pool, state)| Chore::SaveState { pool: pool.to_owned(), state: state.clone() });

    let next = marks.of_standing_claims(objects).filter_map(|(_, claim, Mark { is_next, .. })| {
        let node =
            claim.node.as_ref().filter(|_| objects.node_of(claim).is_some_and(|it| it.is_next != is_next))?;
        Some(Chore::MarkNext { node: node.clone(), is_next })
    });
    let conditions =
        marks.of_standing_claims(objects).filter_map(|(name, claim, Mark { is_consolidatable, .. })| {
            let differs = claim.is_consolidatable != is_consolidatable;
            differs.then(|| Chore::MarkConsolidatable { claim: name.clone(), is_consolidatable })
        });
    strays.chain(states).chain(next).chain(conditions)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tenon_cluster::{Index, Ownership};
    use tenon_crds::taints;

    use super::*;
    use crate::fixtures::{World, record};

    fn chores(world: &World, moves: &[&str], marks: &Marks) -> Vec<Chore> {
        due(&world.objects, &moves.iter().copied().collect(), &Standings::default(), marks).collect()
    }

    #[test]
    fn a_move_that_nobody_carries_out_is_released_and_then_loses_its_unready_replacement() {
        let (mut world, marks) = (World::new(), Marks::default());
        world.recorded("old", &record());
        world.replacement("new", false);
        assert_eq!(chores(&world, &["m"], &marks), []);
        assert_eq!(
            chores(&world, &[], &marks),
            [Chore::Release { claim: "old".into(), seen: Some("m".into()) }]
        );

        world.claim("old", json!({}), true);
        assert_eq!(chores(&world, &[], &marks), [Chore::Discard { claim: "new".into() }]);
        world.replacement("new", true);
        assert_eq!(chores(&world, &[], &marks), []);
    }

    #[test]
    fn a_taint_is_stray_only_on_a_node_of_tenons_that_is_not_being_deleted() {
        let (mut world, marks) = (World::new(), Marks::default());
        world.claim("stray", json!({}), true);
        world.claim("draining", json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}), true);
        for name in ["stray", "draining", "foreign"] {
            world.node(name, &[taints::DISRUPTED]);
        }
        assert_eq!(chores(&world, &[], &marks), [Chore::Release { claim: "stray".into(), seen: None }]);
    }

    #[test]
    fn another_controllers_claim_keeps_its_taint_and_is_never_discarded() {
        let mut world =
            World { index: Index::default().owning(Ownership::of_kinds(&[])), ..World::default() };
        world.pool(1, "");
        world.recorded("theirs", &record());
        world.node("theirs", &[taints::DISRUPTED]);
        world.replacement("new", false);
        assert_eq!(chores(&world, &[], &Marks::default()), []);
        assert_eq!(world.objects.pool("default"), None);
    }

    #[test]
    fn exactly_the_next_nodes_are_tainted() {
        let mut world = World::new();
        world.claim("next", json!({}), true);
        world.claim("stays", json!({}), true);
        world.node("stays", &[taints::NEXT_TO_GO]);
        let mark = |name: &str| (name.to_owned(), Mark { is_next: name == "next", is_consolidatable: false });
        let marks = Marks { claims: ["next", "stays"].map(mark).into() };
        let expected =
            ["next", "stays"].map(|name| Chore::MarkNext { node: name.into(), is_next: name == "next" });
        assert_eq!(
            (chores(&world, &[], &marks), marks.are_steering(&world.objects)),
            (expected.into(), false)
        );

        world.node("next", &[taints::NEXT_TO_GO]);
        assert!(marks.are_steering(&world.objects));
    }
}
