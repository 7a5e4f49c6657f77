//! Which pools a failed move is held against.

use std::collections::BTreeSet;

use kube::ResourceExt;
use tenon_crds::{NodeClaim, annotations};

use super::{Ending, Move, Scene, Stage};
use crate::objects::Claim;
use crate::shortages::was_refused_spot;

impl Move {
    /// The pools, other than the move's own, whose replacements did not come up.
    pub fn other_pools_at_fault(&self) -> impl Iterator<Item = &str> {
        self.at_fault.iter().map(String::as_str).filter(|pool| *pool != self.pool)
    }

    /// Whether its failure says nothing against the pool that its nodes are in.
    pub fn is_excused(&self) -> bool {
        !self.at_fault.is_empty() && !self.at_fault.contains(&self.pool)
    }

    /// A refused launch comes and goes between two looks, so the owner passes on what its watch shows.
    pub fn lose_replacement(&mut self, object: &NodeClaim) {
        let (claim, is_short_of_spot) = (Claim::read(object), was_refused_spot(object));
        if is_short_of_spot {
            self.short_of_spot = Some(claim.pool.clone());
        }
        if self.stage >= Stage::Deleting {
            return;
        }
        let cause = format!("replacement {} was lost before it took over", object.name_any());
        self.ending.get_or_insert(Ending::Failed(cause));
        // A pool that only lacks spot has on-demand left to try.
        let has_timed_out = object.annotations().contains_key(annotations::FAILURE);
        if !claim.is_initialised && (has_timed_out || !is_short_of_spot) {
            self.at_fault.insert(claim.pool);
        }
    }

    /// The scheduler begins a refusal with `NodePool <name>:` if that pool launches nothing, as when it is paused.
    pub(super) fn blame_refusal(&mut self, cause: &str) {
        let named = cause.strip_prefix("NodePool ").and_then(|rest| rest.split_once(": "));
        self.at_fault.extend(named.map(|(pool, _)| pool.to_owned()));
    }

    /// The time for launching is up.
    pub(super) fn blame_delay(&mut self, scene: &Scene) {
        let claims = scene.replacements_of(&self.record.id).iter();
        if self.is_short(scene) {
            let created: BTreeSet<_> = claims.map(|claim| &claim.pool).collect();
            self.at_fault.extend(self.destinations.iter().filter(|pool| !created.contains(pool)).cloned());
        } else {
            self.at_fault
                .extend(claims.filter(|claim| !claim.is_initialised).map(|claim| claim.pool.clone()));
        }
    }
}
