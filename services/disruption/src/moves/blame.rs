//! Which pools a failed move is held against.

use std::collections::BTreeSet;

use kube::ResourceExt;
use tenon_cluster::{ClaimFailure, FailureCause};
use tenon_crds::NodeClaim;
use tenon_proto::scheduler::v1::{MoveRefusal, MoveRefusalCause};

use super::{Ending, Move, Scene, Stage};
use crate::objects::Claim;
use crate::shortages::allows_spot;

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
        let (claim, failure) = (Claim::read(object), ClaimFailure::of(object));
        let is_short_of_spot = failure.cause.is_shortage() && allows_spot(object);
        if is_short_of_spot {
            self.short_of_spot = Some(claim.pool.clone());
        }
        if self.stage >= Stage::Deleting {
            return;
        }
        let cause = format!("replacement {} was lost before it took over ({failure})", object.name_any());
        self.ending.get_or_insert(Ending::Failed(cause));
        let is_pool_at_fault = match failure.cause {
            // A pool that only lacks spot has on-demand left to try.
            cause if cause.is_shortage() => !is_short_of_spot,
            FailureCause::NodeLost | FailureCause::ResourceNotRegistered => true,
            cause => cause.is_refusal() || cause.is_pools_fault(),
        };
        if is_pool_at_fault {
            self.at_fault.insert(claim.pool);
        }
    }

    pub(super) fn blame_refusal(&mut self, refusal: &MoveRefusal) {
        if refusal.cause() == MoveRefusalCause::PoolUnavailable {
            self.at_fault.insert(refusal.pool.clone());
        }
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
