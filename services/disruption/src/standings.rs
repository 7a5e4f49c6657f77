//! How each pool's earlier moves hold back its next ones. The leader's copy counts; the NodePool's trails it.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use tenon_backoff::Delays;
use tenon_cluster::moves::{BackOff, MAX_MOVED_WORKLOADS, MoveRecord, Moved, PoolState};
use tenon_model::Motive;

use crate::objects::Objects;

const CONSOLIDATION_BACK_OFFS: Delays = Delays::from_secs(30, 3600);
/// Short, since somebody is probably mending the cause and waiting.
const DRIFT_BACK_OFFS: Delays = Delays::from_secs(30, 600);
/// A workload that takes longer to move no longer holds back all its other nodes.
const MAX_SETTLING: SignedDuration = SignedDuration::from_mins(5);
const MAX_CAUSE_BYTES: usize = 512;

#[derive(Default)]
pub struct Standings {
    pools: BTreeMap<String, Standing>,
}

struct Standing {
    /// The pool's UID and generation.
    edition: (Option<String>, i64),
    state: PoolState,
}

impl Standings {
    /// Reads the state of pools that are new to this leader. An edit may have mended a pool, so it ends back-offs.
    pub fn follow_pools(&mut self, objects: &Objects) {
        self.pools.retain(|name, known| {
            objects.pool(name).is_some_and(|pool| pool.reference.uid == known.edition.0)
        });
        for (name, pool) in objects.pools.entries() {
            let edition = (pool.reference.uid.clone(), pool.generation);
            let stored = || Standing { edition: edition.clone(), state: pool.state.clone() };
            let standing = self.pools.entry(name.clone()).or_insert_with(stored);
            if std::mem::replace(&mut standing.edition, edition) != standing.edition {
                (standing.state.consolidation_back_off, standing.state.drift_back_off) = (None, None);
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &PoolState)> {
        self.pools.iter().map(|(name, standing)| (name.as_str(), &standing.state))
    }

    fn state(&mut self, pool: &str) -> Option<&mut PoolState> {
        Some(&mut self.pools.get_mut(pool)?.state)
    }

    /// A move is about to evict the pods of these workloads, whose successors are those created from `since`.
    pub fn evicting<'a>(
        &mut self,
        pool: &str,
        workloads: impl Iterator<Item = &'a str>,
        since: Timestamp,
        cooldown: SignedDuration,
    ) {
        let Some(state) = self.state(pool) else { return };
        for workload in workloads {
            // An earlier move's successors keep their rest, but a run of moves must not pile them up for good.
            let earlier = state.moved.get(workload).map(|moved| moved.since.max(since - cooldown));
            let settled_at = since + MAX_SETTLING;
            let moved = Moved { since: earlier.unwrap_or(since), settled_at, until: settled_at + cooldown };
            state.moved.insert(workload.to_owned(), moved);
        }
        if state.moved.len() > MAX_MOVED_WORKLOADS {
            let latest =
                std::mem::take(&mut state.moved).into_iter().sorted_by_key(|(_, moved)| moved.until).rev();
            state.moved = latest.take(MAX_MOVED_WORKLOADS).collect();
        }
    }

    /// Starts the cooldown of the workloads that are not `unsettled` any more, and forgets those past it.
    /// Returns whether anything changed.
    pub fn settle(&mut self, unsettled: &BTreeSet<&str>, cooldown: SignedDuration, now: Timestamp) -> bool {
        let mut changed = false;
        for Standing { state, .. } in self.pools.values_mut() {
            state.moved.retain(|workload, moved| {
                if now < moved.settled_at && !unsettled.contains(workload.as_str()) {
                    (moved.settled_at, moved.until, changed) = (now, now + cooldown, true);
                }
                changed |= now >= moved.until;
                now < moved.until
            });
        }
        changed
    }

    /// A drifted node is being drained on to new nodes. If it is the first, the next waits for the outcome.
    pub fn trying_drift(&mut self, pool: &str, until: Timestamp) {
        if let Some(state) = self.state(pool).filter(|state| state.drift_proven_at.is_none()) {
            state.drift_trial_until = Some(until);
        }
    }

    /// No drifted node is being moved, whether its move finished, was undone or went with an earlier leader.
    pub fn end_trial(&mut self, pool: &str) {
        if let Some(state) = self.state(pool) {
            state.drift_trial_until = None;
        }
    }

    /// `youngest` is when the newest of the pool's outdated nodes was created. If that is no older than what was
    /// proven, this is another roll-out.
    pub fn review_roll_out(&mut self, pool: &str, youngest: Timestamp) {
        if let Some(state) = self.state(pool) {
            state.drift_proven_at.take_if(|at| at.as_second() <= youngest.as_second());
        }
    }

    /// No node is outdated. A back-off runs its course, since the node that caused it may only be on its way back.
    pub fn end_roll_out(&mut self, pool: &str, now: Timestamp) {
        if let Some(state) = self.state(pool) {
            state.drift_proven_at = None;
            state.drift_back_off.take_if(|back_off| back_off.until <= now);
        }
    }

    pub fn succeeded(&mut self, pool: &str, record: &MoveRecord) {
        // Pods that moved to nodes that were there already show nothing about new ones.
        let is_telling = record.motive != Motive::Drifted || record.replacements > 0;
        let Some(state) = self.state(pool).filter(|_| is_telling) else { return };
        let Some((back_off, _)) = back_off_for(state, record) else { return };
        // One step back only, so that a pool where every other move fails is not forgiven each time.
        back_off.take_if(|back_off| {
            back_off.failures = back_off.failures.saturating_sub(1);
            back_off.failures == 0
        });
        if record.motive == Motive::Drifted {
            state.drift_proven_at.get_or_insert(record.started_at);
        }
    }

    /// Returns until when the pool now backs off, if this failure made it.
    pub fn failed(
        &mut self,
        pool: &str,
        record: &MoveRecord,
        cause: &str,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let state = self.state(pool)?;
        if record.motive == Motive::Drifted {
            state.drift_proven_at = None;
        }
        let (back_off, delays) = back_off_for(state, record)?;
        let failures = back_off.as_ref().map_or(0, |back_off| back_off.failures).saturating_add(1);
        let until = now + delays.after(failures);
        let cause = cause[..cause.floor_char_boundary(MAX_CAUSE_BYTES)].to_owned();
        *back_off = Some(BackOff { failures, until, cause });
        Some(until)
    }
}

/// The back-off that a move's outcome bears on, and its lengths. A wave counts once: a move that began before the
/// last back-off ended is old news.
fn back_off_for<'a>(
    state: &'a mut PoolState,
    record: &MoveRecord,
) -> Option<(&'a mut Option<BackOff>, Delays)> {
    let (back_off, delays) = match record.motive {
        Motive::Empty => return None,
        Motive::Drifted => (&mut state.drift_back_off, DRIFT_BACK_OFFS),
        Motive::Underutilized => (&mut state.consolidation_back_off, CONSOLIDATION_BACK_OFFS),
    };
    back_off.as_ref().is_none_or(|known| record.started_at >= known.until).then_some((back_off, delays))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{World, at, record};

    const COOLDOWN: SignedDuration = SignedDuration::from_secs(120);

    fn standings() -> Standings {
        let mut standings = Standings::default();
        standings.follow_pools(&World::new().objects);
        standings
    }

    fn begun(motive: Motive, second: i64) -> MoveRecord {
        MoveRecord { motive, started_at: at(second), ..record() }
    }

    #[test]
    fn a_back_off_doubles_once_for_each_wave_and_ends_with_an_edit() {
        let (mut standings, mut world) = (standings(), World::new());
        let mut fail =
            |began, now| standings.failed("default", &begun(Motive::Underutilized, began), "", at(now));
        assert_eq!([fail(0, 10), fail(0, 50), fail(50, 60)], [Some(at(40)), None, Some(at(120))]);
        assert_eq!(standings.state("default").unwrap().drift_back_off, None);

        world.pool(2, "");
        standings.follow_pools(&world.objects);
        assert_eq!(*standings.state("default").unwrap(), PoolState::default());
    }

    #[test]
    fn attempts_thin_out_over_an_hour_in_which_every_replacement_is_refused() {
        let (mut standings, mut attempts) = (standings(), Vec::new());
        for second in 0..3600 {
            let mut allowances = BTreeMap::new();
            standings.state("default").unwrap().restrict("default", 0, &mut allowances, at(second));
            if !allowances.contains_key(&Motive::Underutilized) {
                attempts.push(second);
                standings.failed("default", &begun(Motive::Underutilized, second), "", at(second));
            }
        }
        assert_eq!(attempts, [0, 30, 90, 210, 450, 930, 1890]);
    }

    #[test]
    fn a_roll_out_is_proven_by_a_new_node_and_unproven_by_a_failure_or_by_further_drift() {
        let mut standings = standings();
        let proven = |standings: &mut Standings| standings.state("default").unwrap().drift_proven_at;
        standings.succeeded("default", &MoveRecord { replacements: 0, ..begun(Motive::Drifted, 0) });
        assert_eq!(proven(&mut standings), None);
        standings.succeeded("default", &begun(Motive::Drifted, 10));
        standings.review_roll_out("default", at(9));
        assert_eq!(proven(&mut standings), Some(at(10)));

        standings.failed("default", &begun(Motive::Drifted, 20), "", at(30));
        standings.succeeded("default", &begun(Motive::Drifted, 20));
        assert_eq!(proven(&mut standings), None, "a move of the failed wave proves nothing");
        standings.succeeded("default", &begun(Motive::Drifted, 60));
        assert_eq!(proven(&mut standings), Some(at(60)));
        standings.review_roll_out("default", at(60));
        assert_eq!(proven(&mut standings), None);
    }

    #[test]
    fn the_cooldown_starts_when_a_workload_settles_and_the_list_is_bounded() {
        let mut standings = standings();
        standings.evicting("default", ["web"].into_iter(), at(0), COOLDOWN);
        assert!(!standings.settle(&["web"].into(), COOLDOWN, at(5)));
        assert!(standings.settle(&BTreeSet::new(), COOLDOWN, at(10)));
        let expected = Moved { since: at(0), settled_at: at(10), until: at(130) };
        assert_eq!(standings.state("default").unwrap().moved["web"], expected);

        let names: Vec<_> = (0..MAX_MOVED_WORKLOADS).map(|number| number.to_string()).collect();
        standings.evicting("default", names.iter().map(String::as_str), at(20), COOLDOWN);
        let moved = &standings.state("default").unwrap().moved;
        assert_eq!((moved.len(), moved.get("web")), (MAX_MOVED_WORKLOADS, None));
    }
}
