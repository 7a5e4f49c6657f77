//! Runs the search off the actor's thread, one pass at a time, and starts the moves that it finds.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use actix::{ActorContext, Context};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use jiff::Timestamp;
use tenon_backoff::{Backoff, Delays};
use tenon_model::{Fleet, Motive};
use tenon_planner::Proposal;

use super::Disruptor;
use crate::moves::{Admission, Move, Slots, admit};
use crate::pauses::{self, Yield};
use crate::shortages::SpotShortages;
use crate::stays::{self, Notice, Subject, Told, UNCONSOLIDATABLE};
use crate::suspensions::Suspensions;
use crate::{growth, steering};

/// A pass waits for a lull in the changes, so that it does not act on half of a scale-down.
const LULL: Duration = Duration::from_millis(400);
const MAX_WAIT_FOR_LULL: Duration = Duration::from_secs(2);
/// This is said of nearly every node, and so of thousands at once after a scale-up or a change of leader.
const UNCONSOLIDATABLE_NOTICES: Quota =
    Quota::per_second(NonZeroU32::MIN).allow_burst(NonZeroU32::new(200).expect("not zero"));
const RESPITES: Delays = Delays::from_secs(5, 5 * 60);

/// The claims whose last move was undone, and that are left alone for a while.
struct Respites(Backoff<String, Timestamp>);

impl Default for Respites {
    fn default() -> Self {
        Self(Backoff::new(RESPITES))
    }
}

#[derive(Default)]
pub(super) struct Searches {
    is_running: bool,
    /// The cluster's, at the last look.
    revision: Option<u64>,
    /// When the first and the latest of the changes came that no pass has seen.
    changes: Option<(Instant, Instant)>,
    expiry: Option<Timestamp>,
    paused_until: Option<Instant>,
    /// When a pass last found or saw a move, or else when the first one ended.
    last_move: Option<Instant>,
    turn: u64,
    respites: Respites,
    pub shortages: SpotShortages,
    pub suspensions: Suspensions,
    told: Told,
    unconsolidatable: Option<DefaultDirectRateLimiter>,
}

impl Searches {
    pub fn note_change(&mut self) {
        let now = Instant::now();
        self.changes = Some((self.changes.map_or(now, |(first, _)| first), now));
    }

    /// Whatever undid a move may not show in the fleet, and would then undo the same move again and again.
    pub fn spare(&mut self, claim: &str, now: Timestamp) {
        self.respites.0.fail(claim.to_owned(), now);
    }

    fn rest(&mut self, length: Duration, found: Yield) {
        let now = Instant::now();
        self.paused_until = Some(now + pauses::after_pass(length, found));
        if self.last_move.is_none() || !matches!(found, Yield::None { .. }) {
            self.last_move = Some(now);
        }
    }

    fn may_tell(&mut self, notice: &Notice) -> bool {
        let limiter =
            self.unconsolidatable.get_or_insert_with(|| RateLimiter::direct(UNCONSOLIDATABLE_NOTICES));
        notice.reason != UNCONSOLIDATABLE || limiter.check().is_ok()
    }

    fn is_due(&mut self, revision: u64, now: Timestamp) -> bool {
        if self.revision.replace(revision) != Some(revision) || self.expiry.take_if(|at| *at <= now).is_some()
        {
            self.note_change();
        }
        let has_calmed = |(first, last): (Instant, Instant)| {
            last.elapsed() >= LULL || first.elapsed() >= MAX_WAIT_FOR_LULL
        };
        !self.is_running
            && self.changes.is_some_and(has_calmed)
            && self.paused_until.is_none_or(|at| at <= Instant::now())
    }
}

struct Pass {
    fleet: Fleet,
    pool_generations: BTreeMap<String, i64>,
    began: Instant,
}

fn slots(moves: &BTreeMap<String, Move>) -> Slots {
    Slots::new(moves.values().filter(|it| it.is_writing()).map(|it| it.pool.as_str()))
}

impl Disruptor {
    pub(super) fn search(&mut self, context: &mut Context<Self>, now: Timestamp) {
        let Some(reign) = &mut self.reign else { return };
        let pools = self.cluster.objects.pools.entries().keys().map(String::as_str);
        if !reign.searches.is_due(self.cluster.revision(), now)
            || !slots(&reign.moves).are_worth_a_pass(pools)
        {
            return;
        }
        (reign.searches.is_running, reign.searches.changes) = (true, None);

        let began = Instant::now();
        let fleet = self.fleet(now);
        self.metrics.set_gauges(&fleet, &self.cluster.index);
        let pools = self.cluster.objects.pools.entries().iter();
        let pass = Pass {
            fleet,
            pool_generations: pools.map(|(name, it)| (name.clone(), it.generation)).collect(),
            began,
        };
        let search = tokio::task::spawn_blocking(move || {
            let proposal =
                growth::foregone(&pass.fleet).unwrap_or_else(|| tenon_planner::disrupt(&pass.fleet));
            (proposal, pass)
        });
        self.perform(context, search, |this, searched, context| match searched {
            Ok((proposal, pass)) => this.finish_pass(&pass, proposal),
            Err(error) => {
                tracing::error!(%error, "the search for moves failed");
                context.stop();
            }
        });
    }

    /// The index's fleet, held back by what this leader knows and the watch may not show yet.
    fn fleet(&mut self, now: Timestamp) -> Fleet {
        let moves = self.reign.iter().flat_map(|reign| reign.moves.values());
        let unseen: Vec<_> = moves.flat_map(Move::unseen_claims).collect();
        let (mut fleet, expiry) = self.cluster.fleet(&unseen, now);
        let Some(reign) = &mut self.reign else { return fleet };
        let (index, objects) = (&self.cluster.index, &self.cluster.objects);
        let claim_of = |node: usize| index.claim_of_node(&fleet.snapshot.nodes[node].name);

        let mut youngest_outdated = BTreeMap::<&str, Timestamp>::new();
        let outdated = fleet.candidates.iter().filter(|candidate| candidate.outdated.is_some());
        for claim in outdated.filter_map(|candidate| objects.claim(claim_of(candidate.node)?)) {
            let youngest = youngest_outdated.entry(&claim.pool).or_insert(claim.created_at);
            *youngest = claim.created_at.max(*youngest);
        }
        let drifting = |pool: &str| {
            reign.moves.values().filter(|it| it.pool == pool && it.record.motive == Motive::Drifted).count()
                as u32
        };
        for pool in fleet.pools.keys() {
            if drifting(pool) == 0 {
                reign.standings.end_trial(pool);
            }
            match youngest_outdated.get(pool.as_str()) {
                Some(youngest) => reign.standings.review_roll_out(pool, *youngest),
                None if drifting(pool) == 0 => reign.standings.end_roll_out(pool, now),
                None => {}
            }
        }
        for (pool, state) in reign.standings.iter() {
            if let Some(terms) = fleet.pools.get_mut(pool) {
                state.restrict(pool, drifting(pool), &mut terms.allowances, now);
            }
        }

        let searches = &mut reign.searches;
        searches.respites.0.retain(|claim| objects.claim(claim).is_some());
        fleet.candidates.retain_mut(|candidate| {
            let Some(until) = claim_of(candidate.node).and_then(|claim| searches.respites.0.until(claim))
            else {
                return true;
            };
            // To the back of the line, or one node that cannot be replaced would be the first of every trial.
            candidate.outdated.iter_mut().for_each(|outdated| outdated.since = until.as_second());
            until <= now
        });

        let respites = searches.respites.0.waiting(now).map(|(_, until)| until);
        let back_offs = reign.standings.iter().filter_map(|(_, state)| state.next_change(now));
        let static_pools = fleet.snapshot.static_pools.iter_mut().map(|each| &mut each.pool);
        let shortage = searches.shortages.restrict(fleet.snapshot.pools.iter_mut().chain(static_pools), now);
        searches.suspensions.forget_edited(objects);
        let suspension = searches.suspensions.restrict(&mut fleet, objects, now);
        searches.expiry =
            [expiry, shortage, suspension].into_iter().flatten().chain(respites).chain(back_offs).min();
        Fleet { turn: searches.turn, ..fleet }
    }

    fn finish_pass(&mut self, pass: &Pass, proposal: Proposal) {
        let (now, length) = (Timestamp::now(), pass.began.elapsed());
        self.metrics.searched_in(length);
        let fresh = (!proposal.moves.is_empty()).then(|| self.fleet(now));
        let Some(reign) = &mut self.reign else { return };
        let (index, objects) = (&self.cluster.index, &self.cluster.objects);
        reign.searches.is_running = false;
        // No move counts on another, so those with a slot can go first, and a later pass can find the rest again.
        let mut slots = slots(&reign.moves);
        let (first, rest): (Vec<_>, Vec<_>) = proposal.moves.into_iter().partition(|it| slots.take(&it.pool));
        let room = first.len();
        let proposal = &Proposal { moves: first.into_iter().chain(rest).collect(), ..proposal };
        let tainted = if self.settings.disable_steering {
            BTreeSet::new()
        } else {
            steering::nodes_to_taint(&pass.fleet, proposal, room)
        };
        reign.tidying.marks = stays::marks(&pass.fleet, proposal, room, &tainted, index, objects);
        reign.tidying.is_due = true;

        if let Some(fresh) = &fresh {
            let admission = Admission {
                planned: &pass.fleet,
                pool_generations: &pass.pool_generations,
                fresh,
                index,
                term: reign.term.0,
                holds_replacements: !self.settings.disable_move_seats,
                now,
            };
            let (first, rest) = proposal.moves.split_at(room);
            if !rest.is_empty() {
                reign.searches.note_change();
            }
            for started in admit(first, &admission, || format!("{:016x}", rand::random::<u64>())) {
                started.span.in_scope(|| tracing::info!(summary = started.summary, "starting a move"));
                self.metrics.started(&started.record);
                reign.moves.insert(started.record.id.clone(), started);
            }
            reign.searches.turn += 1;
        }
        let found = if fresh.is_some() {
            Yield::Moves
        } else if reign.moves.is_empty() {
            let since_last_move = reign.searches.last_move.map_or(Duration::ZERO, |at| at.elapsed());
            Yield::None { is_growing: growth::is_growing(&pass.fleet), since_last_move }
        } else {
            Yield::NoneWhileMoving
        };
        reign.searches.rest(length, found);

        let mut news = reign.searches.told.news(&pass.fleet, &proposal.stays);
        news.retain(|notice| reign.searches.may_tell(notice));
        for Notice { subject, reason, message } in news {
            let claim = |node| index.claim_of_node(node);
            let references = match &subject {
                Subject::Node(node) => claim(node).map(|claim| objects.references(claim)).unwrap_or_default(),
                Subject::Pool(pool, _) => Vec::from_iter(objects.pool(pool).map(|it| it.reference.clone())),
            };
            references.into_iter().for_each(|object| self.runtime.events().normal(object, reason, &message));
        }
    }
}
