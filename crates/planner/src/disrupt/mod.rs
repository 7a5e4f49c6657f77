//! Which nodes to take away, and what to launch in their place.
//!
//! The fleet is compiled once, with every candidate's pods as demands. Pods that wait for room get theirs first.
//! Then each pool is dealt into `neighbourhood`s, where an `estimate` picks the nodes that should go, and a trial
//! on the `board` places their pods as kube-scheduler would and packs the rest on new nodes. The search looks
//! past the allowances, so it knows which nodes later waves will take; the `docket` keeps to them. `safety`
//! refuses the moves that work only if kube-scheduler places the pods as the trial did.

mod board;
mod consolidate;
mod docket;
mod estimate;
mod holding;
mod hurdle;
mod neighbourhood;
mod proposal;
mod prospect;
mod safety;
mod search;

use std::collections::BTreeMap;

use tenon_model::{Fleet, Motive};

use self::board::Board;
pub use self::proposal::{Move, MovedPods, Proposal, Replacement, Risk, Stay, Why};
use self::prospect::pose;
use self::search::Search;
use crate::ledger::Ledger;
use crate::offers::Offers;
use crate::problem::Problem;
use crate::provision::measure;
use crate::rules::Rules;

/// Looks at every candidate, and proposes the moves that can start now. The same fleet gives the same proposal.
pub fn disrupt(fleet: &Fleet) -> Proposal {
    let mut proposal = Proposal::default();
    if fleet.candidates.is_empty() {
        return proposal;
    }
    let (snapshot, prospects) = &pose(fleet);
    let (axes, sizes) = measure(snapshot);
    let offers = Offers::new(snapshot, &axes);
    let rules = Rules::new(snapshot);
    let ledger = Ledger::new(snapshot, &offers);
    // A pool at its limits can afford what the nodes that go hand back, so no offer is ruled out up front.
    let mut at_most = ledger.refunded();
    at_most.refund(&ledger.excess());
    let problem = &mut Problem::new(snapshot, &axes, &offers, &rules, &sizes, &at_most);

    let mut is_next = vec![false; snapshot.nodes.len()];
    let mut pools = BTreeMap::<_, Vec<_>>::new();
    for prospect in prospects {
        let candidate = prospect.candidate;
        is_next[prospect.id()] = candidate.is_next || candidate.outdated.is_some();
        match prospect.node.pool().filter(|&pool| fleet.pools.contains_key(pool)) {
            Some(pool) => pools.entry(pool).or_default().push(prospect),
            None => proposal.stays.push(Stay { node: prospect.id(), why: Why::NoPool }),
        }
    }
    let board = &mut Board::new(problem, ledger, fleet, &is_next);
    for prospect in prospects.iter().filter(|prospect| prospect.candidate.goes_soon) {
        board.close(prospect.id());
    }

    let roomiest = neighbourhood::roomiest(board);
    let mut searches: Vec<_> = in_turn(pools.iter(), fleet.turn)
        .map(|(&name, pool)| Search::prepare(board, fleet, (name, &fleet.pools[name]), (pool, &roomiest)))
        .collect();
    for motive in in_turn(Motive::ALL.into_iter(), fleet.turn) {
        searches.iter_mut().for_each(|search| search.run(board, motive));
    }
    searches.into_iter().for_each(|search| search.finish(board, &mut proposal));

    proposal.stays.sort_by_key(|stay| stay.node);
    proposal.next.sort_unstable();
    proposal
}

/// All of the items, starting with another one in each turn.
fn in_turn<T>(items: impl ExactSizeIterator<Item = T> + Clone, turn: u64) -> impl Iterator<Item = T> {
    let count = items.len();
    let first = turn.checked_rem(count as u64).unwrap_or(0);
    items.cycle().skip(first as usize).take(count)
}
