//! The actor that owns the scheduler's state. Messages only record; all acting is done in steps.

mod commits;
mod inbox;
mod learning;
mod planning;
mod replicas;
mod reporting;
mod takeover;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use actix::{Actor, AsyncContext, Context, SpawnHandle};
use jiff::Timestamp;
use tenon_offerings::OfferingHealth;
use tenon_runtime::{Leadership, Pace, Readiness, Runtime, Term, Urgency, WatchProgress};
use tokio_util::task::TaskTracker;

pub use self::commits::Commit;
pub use self::inbox::*;
use self::reporting::Reports;
use self::takeover::Stage;
use crate::breakers::Breakers;
use crate::causes::Causes;
use crate::cluster::Cluster;
use crate::desk::{Desk, StreamId};
use crate::door::{self, Outbox};
use crate::launchers;
use crate::learning::{Learner, Trials};
use crate::metrics::Metrics;

/// Deadlines are noticed, and statuses written, at this pace.
const TICK: Duration = Duration::from_secs(1);
/// Gathers a burst of events into one step.
const MIN_STEP_DELAY: Duration = Duration::from_millis(50);
/// With reasons of a few kilobytes each, this keeps a response below the size limit.
const PODS_PER_RESPONSE: usize = 2_000;

pub struct Scheduler {
    runtime: Runtime,
    leadership: Leadership,
    ready: Readiness,
    metrics: Metrics,
    cluster: Cluster,
    offering_health: OfferingHealth,
    breakers: Breakers,
    reign: Option<Reign>,
    reigns: u64,
    /// What the last reign had booked, for as long as its term may go on.
    lapsed: Option<(Term, Desk)>,
    /// Whether the index has been checked against a fresh list since the present desk was made.
    has_listed_claims: bool,
    progress: WatchProgress,
    catching_up: Option<SpawnHandle>,
    /// Holds a token for each set of claims that is being created, in whichever reign.
    creations: TaskTracker,
    /// Never reused, so that what is left of an earlier term's stream matches nothing.
    next_stream: u64,
    pace: Pace,
}

/// All that lasts for one term as leader.
struct Reign {
    /// A leader that lapses and recovers keeps its term, but starts a new reign.
    number: u64,
    term: Term,
    stage: Stage,
    desk: Desk,
    learner: Learner,
    trials: Trials,
    streams: BTreeMap<StreamId, Stream>,
    is_planning: bool,
    is_scaling_down: bool,
    commits: Vec<Commit>,
    causes: Causes,
    reports: Reports,
}

struct Stream {
    outbox: Outbox,
    /// Whether its first batch has come, which is its shard's whole pending set.
    has_reported: bool,
}

impl Actor for Scheduler {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.run_interval(TICK, |this, context| {
            this.ready.set(this.cluster.is_synced() && this.cluster.classes.is_of_use());
            this.publish_progress();
            this.review_breakers(Instant::now());
            if !this.reign.as_ref().is_some_and(|reign| reign.is_at_rest(Instant::now())) {
                this.nudge(Urgency::Routine, context);
            }
            this.report(context);
        });
    }
}

impl Scheduler {
    pub fn new(runtime: &Runtime, leadership: Leadership, cluster: Cluster, metrics: Metrics) -> Self {
        Self {
            runtime: runtime.clone(),
            leadership,
            ready: runtime.readiness("cluster index"),
            metrics,
            cluster,
            offering_health: OfferingHealth::default(),
            breakers: Breakers::default(),
            reign: None,
            reigns: 0,
            lapsed: None,
            has_listed_claims: false,
            progress: WatchProgress::default(),
            catching_up: None,
            creations: TaskTracker::new(),
            next_stream: 0,
            pace: Pace::new(MIN_STEP_DELAY),
        }
    }

    /// The reign that started a piece of work, unless it is over.
    fn reign_numbered(&mut self, number: u64) -> Option<&mut Reign> {
        self.reign.as_mut().filter(|reign| reign.number == number)
    }

    /// Has a step taken soon.
    fn nudge(&mut self, urgency: Urgency, context: &mut Context<Self>) {
        let Some(delay) = self.reign.as_ref().and_then(|_| self.pace.ask(urgency, Instant::now())) else {
            return;
        };
        context.run_later(delay, |this, context| {
            let start = Instant::now();
            if this.pace.begin(start) {
                let has_more_to_do = this.step(context, start);
                this.pace.finish(start, Instant::now());
                if has_more_to_do {
                    this.nudge(Urgency::Prompt, context);
                }
            }
        });
    }

    fn review_breakers(&mut self, now: Instant) {
        if self.cluster.is_synced() {
            let classes = &self.cluster.classes;
            // Until its class is read, a pool's recorded health would look like that of another edition.
            let pools =
                self.cluster.pools.entries().values().filter(|pool| !classes.is_unread(&pool.class.provider));
            self.breakers.review(pools.map(|pool| (&pool.object, classes.generation(&pool.class))), now);
        }
    }

    /// Returns whether another step is due with no further event.
    fn step(&mut self, context: &mut Context<Self>, now: Instant) -> bool {
        self.review_breakers(now);
        let term = self.leadership.term();
        let may_decide = |reign: &&mut Reign| Some(reign.term) == term && reign.stage != Stage::Listing;
        let Some(reign) = self.reign.as_mut().filter(may_decide) else { return false };

        // A node can be held against its type only once the catalog has come.
        if reign.stage == Stage::InCharge || !self.cluster.awaits_catalogs() {
            reign.learner.learn(&mut self.cluster, &mut reign.desk, Timestamp::now());
        }
        let unavailable = self.offering_health.unavailable(&reign.desk.refusal_spells(), now);
        let mut view = self.cluster.view(unavailable, Timestamp::now());
        view.account_limits = self.offering_health.account_limits();
        self.breakers.restrict(&mut view, now);
        if reign.stage == Stage::InCharge && !reign.is_planning {
            reign.trials.begin(&mut view.snapshot, &self.cluster, &reign.desk, Timestamp::now());
        }
        reign.desk.follow_moves(&view, now);
        reign.desk.follow_replicas(&view, now);
        reign.desk.set_stand_ins(self.cluster.stand_ins(), now);
        reign.desk.reconcile(&view, |uid| self.cluster.index.bound_to(uid).is_some(), now);
        reign.desk.recover_plans(&view, self.cluster.recorded_plans.entries());
        reign.finish_takeover(&self.runtime, &self.cluster, now);
        let has_more_to_do = reign.tell_batchers() || reign.desk.is_regrouping(now);

        if reign.stage == Stage::InCharge {
            reign.reports.measure(&self.metrics, &view, now);
            let releases = reign.desk.releases(&view, now);
            if !releases.is_empty() {
                launchers::release_seats(&self.runtime, releases.iter().map(ToString::to_string).collect());
            }
            self.commit_moves(&view, context, now);
            self.scale_down(&view, context, now);
            self.scale_up(&view, context, now);
            self.start_pass(&view, context, now);
        }
        has_more_to_do
    }
}

impl Reign {
    /// Whether a tick can do without a step, which walks every node.
    fn is_at_rest(&self, now: Instant) -> bool {
        self.stage == Stage::InCharge && self.desk.is_idle() && !self.reports.is_measure_due(now)
    }

    /// Returns whether more may be left to tell.
    fn tell_batchers(&mut self) -> bool {
        let mut has_told = false;
        for (id, stream) in &self.streams {
            let Ok(permit) = stream.outbox.try_reserve() else { continue };
            let news = self.desk.take_news(*id, PODS_PER_RESPONSE);
            if !news.is_empty() {
                permit.send(Ok(door::to_response(news)));
                has_told = true;
            }
        }
        has_told
    }
}
