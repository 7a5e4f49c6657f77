//! How far each pool has come in replacing its outdated nodes, and what holds the rest back.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use rustc_hash::FxHashMap;
use tenon_cluster::Index;
use tenon_model::{Block, Candidate, DisruptionReason, Fleet, NodePhase, Outdated};
use tenon_planner::{Stay, Why};

/// For a pool none of whose claims shows how long it took.
const USUAL_START_UP: Duration = Duration::from_mins(1);
/// For a node's pods to stop, within the default grace period, and for their successors to turn Ready.
const USUAL_DRAIN: Duration = Duration::from_mins(1);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rollout {
    pub pool: String,
    /// Running nodes that are up to date.
    pub current: u32,
    /// Outdated nodes that are in a move, or are being drained.
    pub replacing: u32,
    /// The other outdated nodes, blocked ones included.
    pub waiting: u32,
    /// The pods of the nodes that wait.
    pub evictions: u32,
    /// Such as `AMIDrift` or `Expired`.
    pub causes: BTreeSet<String>,
    /// Nodes that could not go even if it were their turn, each with the reason.
    pub blocked: Vec<(String, String)>,
    /// Why no further node may start to go now.
    pub held_by: Option<String>,
    /// When the first of the outdated nodes became so.
    pub since: Option<Timestamp>,
    /// Until the nodes that are not blocked have gone. `None` if there are none, or no budget ever lets them.
    pub time_left: Option<Duration>,
}

impl Rollout {
    /// Whether nothing is being replaced, and nothing can start to be.
    pub fn is_blocked(&self) -> bool {
        self.replacing == 0 && (self.held_by.is_some() || self.blocked.len() == self.waiting as usize)
    }

    fn note(&mut self, outdated: &Outdated) {
        if !self.causes.contains(&outdated.cause) {
            self.causes.insert(outdated.cause.clone());
        }
        self.since = self.since.into_iter().chain(Timestamp::from_second(outdated.since).ok()).min();
    }
}

/// By pool. `stays` are from a search of this fleet. Without them, nodes whose pods have no place are not found blocked.
pub fn rollouts(index: &Index, fleet: &Fleet, stays: &[Stay], now: Timestamp) -> Vec<Rollout> {
    let stays: FxHashMap<usize, &Why> = stays.iter().map(|stay| (stay.node, &stay.why)).collect();
    let mut by_pool = BTreeMap::<&str, Rollout>::new();
    for candidate in &fleet.candidates {
        let node = &fleet.snapshot.nodes[candidate.node];
        let Some(pool) = node.pool() else { continue };
        let rollout = by_pool.entry(pool).or_default();
        let Some(outdated) = &candidate.outdated else {
            rollout.current += u32::from(node.phase == NodePhase::Running);
            continue;
        };
        rollout.note(outdated);
        rollout.waiting += 1;
        rollout.evictions += candidate.tenants.iter().map(|tenant| tenant.count).sum::<u32>();
        let reason = blocking_reason(candidate, stays.get(&candidate.node).copied());
        rollout.blocked.extend(reason.map(|reason| (node.name.clone(), reason)));
    }
    for (pool, outdated) in index.claims_being_replaced() {
        let rollout = by_pool.entry(pool).or_default();
        rollout.replacing += 1;
        if let Some(outdated) = outdated {
            rollout.note(outdated);
        }
    }
    by_pool.retain(|_, rollout| rollout.waiting + rollout.replacing > 0);
    if by_pool.is_empty() {
        return Vec::new();
    }

    let start_up_times = index.start_up_times();
    let complete = |(pool, rollout): (&str, Rollout)| {
        let allowance =
            fleet.pools.get(pool).and_then(|terms| terms.allowances.get(&DisruptionReason::Drifted));
        let held_by = allowance.filter(|allowance| allowance.nodes == 0 && rollout.waiting > 0);
        let wave = start_up_times.get(pool).copied().unwrap_or(USUAL_START_UP) + USUAL_DRAIN;
        let free = rollout.waiting + rollout.replacing - rollout.blocked.len() as u32;
        let end =
            index.roll_out_end(pool, rollout.current + rollout.waiting + rollout.replacing, free, wave, now);
        Rollout {
            pool: pool.to_owned(),
            held_by: held_by.map(|allowance| allowance.limited_by.to_string()),
            time_left: end.filter(|_| free > 0).map(|end| now.duration_until(end).unsigned_abs()),
            ..rollout
        }
    };
    by_pool.into_iter().map(complete).collect()
}

fn blocking_reason(candidate: &Candidate, stay: Option<&Why>) -> Option<String> {
    // A spent PodDisruptionBudget often recovers, but is also the commonest reason why a roll-out never ends.
    let lasts = |block: &Block| {
        *block != Block::Starting && (!block.is_passing() || matches!(block, Block::PodBudget { .. }))
    };
    let mut blocks = candidate.blocks.iter();
    let block = blocks
        .find(|block| lasts(block) && block.stops(DisruptionReason::Drifted, candidate.has_grace_period));
    let unplaceable = stay.filter(|why| {
        matches!(why, Why::NoPool | Why::NoPlace { .. } | Why::NoSuccessor { .. } | Why::Unsafe { .. })
    });
    block.map(ToString::to_string).or_else(|| unplaceable.map(ToString::to_string))
}
