//! The actor that owns the state of voluntary disruption. Messages only record; all acting is done in steps.

mod evictions;
mod moving;
mod searching;
mod takeover;
mod tidying;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use actix::{Actor, ActorFutureExt, AsyncContext, Context, Handler, Message, WrapFuture};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::watcher;
use tenon_cluster::Event;
use tenon_cluster::buffers::Buffer;
use tenon_offerings::Offered;
use tenon_runtime::{Leadership, Pace, Readiness, Runtime, Term, Urgency, WatchProgress};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::evictions::EvictionCheck;
pub use self::evictions::EvictionHandler;
use self::searching::Searches;
use self::tidying::Tidying;
use crate::Settings;
use crate::cluster::Cluster;
use crate::metrics::Metrics;
use crate::moves::{Move, observe_pod};
use crate::standings::Standings;
use crate::writer::Writer;

/// Deadlines are noticed at this pace. A step that finds nothing changed looks at no node.
const TICK: Duration = Duration::from_millis(250);
/// Gathers a burst of events into one step.
const MIN_STEP_DELAY: Duration = Duration::from_millis(20);
/// The client has no deadline of its own. This outlasts its rate limit in a wave of hundreds of moves.
const WORK_TIMEOUT: Duration = Duration::from_secs(80);

pub struct Disruptor {
    runtime: Runtime,
    settings: Settings,
    leadership: Leadership,
    ready: Readiness,
    metrics: Metrics,
    cluster: Cluster,
    progress: WatchProgress,
    /// Set from when the index is known to have all that the last leader wrote.
    reign: Option<Reign>,
    /// Cancels all work of the present term, when it ends or lapses.
    tenure: Option<(CancellationToken, DropGuard)>,
    pace: Pace,
    eviction_checks: Vec<EvictionCheck>,
}

/// All that lasts for one term as leader.
struct Reign {
    term: Term,
    writer: Writer,
    /// By id.
    moves: BTreeMap<String, Move>,
    standings: Standings,
    searches: Searches,
    tidying: Tidying,
}

impl Actor for Disruptor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.run_interval(TICK, |this, context| {
            this.ready.set(this.cluster.is_synced());
            this.nudge(context);
        });
    }
}

impl Disruptor {
    pub fn new(
        runtime: &Runtime,
        settings: &Settings,
        leadership: Leadership,
        metrics: Metrics,
        cluster: Cluster,
    ) -> Self {
        Self {
            runtime: runtime.clone(),
            settings: settings.clone(),
            leadership,
            ready: runtime.readiness("disruption index"),
            metrics,
            cluster,
            progress: WatchProgress::default(),
            reign: None,
            tenure: None,
            pace: Pace::new(MIN_STEP_DELAY),
            eviction_checks: Vec::new(),
        }
    }

    /// Has a step taken soon.
    fn nudge(&mut self, context: &mut Context<Self>) {
        let Some(delay) = self.reign.as_ref().and_then(|_| self.pace.ask(Urgency::Routine, Instant::now()))
        else {
            return;
        };
        context.run_later(delay, |this, context| {
            let start = Instant::now();
            if this.pace.begin(start) {
                this.step(context, Timestamp::now());
                this.pace.finish(start, Instant::now());
            }
        });
    }

    fn step(&mut self, context: &mut Context<Self>, now: Timestamp) {
        let term = self.leadership.term();
        if let Some(reign) = self.reign.as_mut().filter(|reign| Some(reign.term) == term) {
            reign.standings.follow_pools(&self.cluster.objects);
            self.advance_moves(context, now);
            self.search(context, now);
            self.tidy(context);
        }
    }

    /// Runs `work` beside the actor, and then `finish` on it. Neither goes on once the term is over.
    fn perform<T: 'static>(
        &self,
        context: &mut Context<Self>,
        work: impl Future<Output = T> + 'static,
        finish: impl FnOnce(&mut Self, T, &mut Context<Self>) + 'static,
    ) {
        let Some((over, _)) = &self.tenure else { return };
        let (work, over) = (over.clone().run_until_cancelled_owned(work), over.clone());
        context.spawn(work.into_actor(self).map(move |done, this, context| {
            if let Some(done) = done.filter(|_| !over.is_cancelled()) {
                finish(this, done, context);
                this.nudge(context);
            }
        }));
    }

    fn observe(&mut self, event: Event, context: &mut Context<Self>) {
        if let Event::NodeClaim(event) = &event {
            self.follow_replacement(event);
        }
        let concerns_move = matches!(&event, Event::Pod(event) if self.follow_pod(event, false));
        let has_changed = self.cluster.apply(event);
        if let Some(reign) = self.reign.as_mut().filter(|_| has_changed || concerns_move) {
            reign.tidying.is_due |= has_changed;
            self.nudge(context);
        }
    }

    /// Returns whether the pod matters to a move.
    fn follow_pod(&mut self, event: &watcher::Event<Pod>, is_pending_watch: bool) -> bool {
        let moves = self.reign.iter_mut().flat_map(|reign| reign.moves.values_mut());
        observe_pod(moves.map(|it| &mut it.successors), event, is_pending_watch, Timestamp::now())
    }
}

#[derive(Message)]
#[rtype(result = "()")]
pub enum News {
    Watched(Vec<Event>),
    Pending(Vec<watcher::Event<Pod>>),
    Offered(Offered),
    Buffers(Vec<Buffer>),
}

impl Handler<News> for Disruptor {
    type Result = ();

    fn handle(&mut self, news: News, context: &mut Context<Self>) {
        match news {
            News::Watched(events) => events.into_iter().for_each(|event| self.observe(event, context)),
            News::Pending(events) => {
                for event in events {
                    self.follow_pod(&event, true);
                    self.cluster.apply_pending(event);
                }
            }
            News::Offered(offered) => self.cluster.apply_offered(offered),
            News::Buffers(buffers) => self.cluster.set_buffers(buffers),
        }
        self.publish_progress();
    }
}
