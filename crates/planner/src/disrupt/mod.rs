//! Which nodes to take away, and what to launch in their place.

mod proposal;

use tenon_model::Fleet;

pub use self::proposal::{Move, MovedPods, Proposal, Replacement, Stay, Why};

/// Looks at every candidate, and proposes the moves that can start now. The same fleet gives the same proposal.
pub fn disrupt(fleet: &Fleet) -> Proposal {
    let stays = fleet.candidates.iter().map(|candidate| Stay { node: candidate.node, why: Why::NoSaving });
    Proposal { stays: stays.collect(), ..Proposal::default() }
}
