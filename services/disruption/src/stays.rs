//! What a proposal says of the nodes that stay: their marks, and the reasons that users have not heard yet.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::{Discriminant, discriminant};

use tenon_cluster::Index;
use tenon_model::{Block, Consolidation, Fleet, Motive};
use tenon_planner::{Proposal, Stay, Why};

use crate::chores::{Mark, Marks};
use crate::objects::Objects;

const BLOCKED: &str = "DisruptionBlocked";
pub const UNCONSOLIDATABLE: &str = "Unconsolidatable";

/// Only the first `room` moves start now. `tainted` are the nodes that pods should be steered away from.
pub fn marks(
    fleet: &Fleet,
    proposal: &Proposal,
    room: usize,
    tainted: &BTreeSet<usize>,
    index: &Index,
    objects: &Objects,
) -> Marks {
    let (started, deferred) = proposal.moves.split_at(room.min(proposal.moves.len()));
    // For an empty node that has to wait, a mark would only be a delay.
    let going = started.iter().chain(deferred.iter().filter(|it| it.evictions() == 0));
    let going: BTreeSet<_> = going.flat_map(|it| &it.nodes).collect();
    let staying = fleet.candidates.iter().filter(|candidate| !going.contains(&candidate.node));
    let claims = staying.filter_map(|candidate| {
        let node = &fleet.snapshot.nodes[candidate.node];
        let pool = node.pool().unwrap_or_default();
        let consolidates =
            fleet.pools.get(pool).is_some_and(|terms| terms.consolidation != Consolidation::Never);
        let is_settled =
            !candidate.blocks.iter().any(|block| matches!(block, Block::Starting | Block::Unsettled));
        let is_active = objects.pool(pool).is_some_and(|pool| !pool.is_paused);
        let is_next = is_active && tainted.contains(&candidate.node);
        Some((
            index.claim_of_node(&node.name)?.to_owned(),
            Mark { is_next, is_consolidatable: consolidates && is_settled },
        ))
    });
    Marks { claims: claims.collect() }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Node(String),
    /// Its nodes that wait to go for one motive.
    Pool(String, Motive),
}

#[derive(Debug, PartialEq)]
pub struct Notice {
    pub subject: Subject,
    pub reason: &'static str,
    pub message: String,
}

/// The figures in a reason change all the time, so only its kind counts, and which block or limit it is.
type Gist = (Discriminant<Why>, Option<String>);

/// What each node and pool was last told.
#[derive(Default)]
pub struct Told(BTreeMap<Subject, Gist>);

impl Told {
    pub fn news(&mut self, fleet: &Fleet, stays: &[Stay]) -> Vec<Notice> {
        let before = std::mem::take(&mut self.0);
        let mut notices = Vec::new();
        for Stay { node, why } in stays {
            let node = &fleet.snapshot.nodes[*node];
            let own = Subject::Node(node.name.clone());
            // A wait that ends by itself is no news, and must not make the lasting reason news again.
            self.0.extend(before.get(&own).map(|gist| (own.clone(), gist.clone())));
            let (subject, reason, which) = match why {
                Why::Queued | Why::Needed | Why::WaitsForMoves { .. } => continue,
                Why::Blocked(Block::Starting | Block::Unsettled | Block::JustMoved { .. }) => continue,
                Why::Blocked(Block::YoungJob { .. }) => (own, UNCONSOLIDATABLE, None),
                Why::Blocked(Block::ShortOfPods { .. }) => (own, BLOCKED, Some("short of pods".to_owned())),
                Why::Blocked(block) => (own, BLOCKED, Some(block.to_string())),
                Why::Allowance { motive, limited_by } => {
                    // The first clause names the limit, and the rest says how much of it is in use.
                    let limit = limited_by.split(", ").next().map(str::to_owned);
                    (Subject::Pool(node.pool().unwrap_or_default().to_owned(), *motive), BLOCKED, limit)
                }
                Why::NoPool | Why::NoPlace { .. } | Why::Unsafe { .. } | Why::NoSuccessor { .. } => {
                    (own, BLOCKED, None)
                }
                _ => (own, UNCONSOLIDATABLE, None),
            };
            let gist = (discriminant(why), which);
            let told = self.0.insert(subject.clone(), gist.clone()).or_else(|| before.get(&subject).cloned());
            if told != Some(gist) {
                let message = match why {
                    Why::Allowance { motive, limited_by } => {
                        format!("Nodes wait to go as {motive}: {limited_by}")
                    }
                    why => format!("The node stays: {why}"),
                };
                notices.push(Notice { subject, reason, message });
            }
        }
        notices
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;
    use tenon_model::Node;

    use super::*;
    use crate::fixtures::{World, at, pod};

    #[test]
    fn a_node_that_goes_now_is_not_marked_and_one_whose_move_has_to_wait_is() {
        let mut world = World::new();
        ["a-going", "next", "stays"].into_iter().for_each(|name| world.claim(name, json!({}), true));
        world.apply(pod("web", 0, Some("a-going"), true));
        let fleet = world.index.fleet(at(0));
        let removal = tenon_planner::Move {
            motive: Motive::Underutilized,
            pool: "default".into(),
            nodes: vec![0],
            replacements: Vec::new(),
            holds: false,
            is_at_risk: false,
            placed: vec![(2, tenon_planner::MovedPods { shape: Arc::default(), count: 1 })],
            saving: 1.0,
        };
        let proposal = Proposal { moves: vec![removal], ..Proposal::default() };
        let next = |room| {
            let claims = marks(&fleet, &proposal, room, &[0, 1].into(), &world.index, &world.objects).claims;
            ["a-going", "next", "stays"].map(|name| claims.get(name).map(|mark| mark.is_next))
        };
        assert_eq!(next(1), [None, Some(true), Some(false)]);
        assert_eq!(next(0), [Some(true), Some(true), Some(false)]);
    }

    #[test]
    fn a_reason_is_told_when_its_kind_changes_and_an_allowance_once_for_its_pool() {
        let mut fleet = Fleet::default();
        fleet.snapshot.nodes =
            ["a", "b"].map(|name| Arc::new(Node { name: name.into(), ..Node::default() })).into();
        let mut told = Told::default();
        let mut tell = |why: Why| {
            let stays = [0, 1].map(|node| Stay { node, why: why.clone() });
            told.news(&fleet, &stays).iter().map(|notice| notice.reason).collect::<Vec<_>>()
        };
        assert_eq!(tell(Why::SmallSaving { saving: 0.1, evictions: 9 }), [UNCONSOLIDATABLE; 2]);
        assert!(tell(Why::Blocked(Block::Unsettled)).is_empty());
        assert!(tell(Why::SmallSaving { saving: 0.2, evictions: 8 }).is_empty());
        assert_eq!(tell(Why::Blocked(Block::DoNotDisrupt)), [BLOCKED; 2]);

        let limited = |motive, by: &str| Why::Allowance { motive, limited_by: by.into() };
        assert_eq!(tell(limited(Motive::Empty, "budget 1, and 1 is leaving")), [BLOCKED]);
        assert!(tell(limited(Motive::Empty, "budget 1, and 2 are leaving")).is_empty());
        assert_eq!(tell(limited(Motive::Drifted, "budget 1")), [BLOCKED]);
        assert_eq!(tell(limited(Motive::Drifted, "a budget that cannot be read")), [BLOCKED]);
    }
}
