//! The actor that does the I/O around the ledger and the seating.

use std::time::Duration;

use actix::{Actor, ActorFutureExt, AsyncContext, Context, Handler, Message, WrapFuture};
use k8s_openapi::api::core::v1::Pod;
use kube::Client;
use kube::runtime::watcher::Event;
use tenon_cluster::{VolumeEvent, Volumes, WatchError};
use tenon_proto::scheduler::v1::Outcome;
use tenon_proto::scheduler::v1::outcome::Verdict;
use tenon_runtime::{Changed, MayAct, Readiness, Runtime, Shard, telemetry};
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::Span;
use tracing::field::Empty;

use crate::backlog::Backlog;
use crate::ledger::Ledger;
use crate::link::{Connected, Decided, Link};
use crate::metrics::Metrics;
use crate::pod::{PendingPod, is_untried};
use crate::reports::{Report, Reports};
use crate::seating::{Seating, Step};
use crate::window::Window;
use crate::{Settings, seat_patch};

/// How late a window may close.
const TICK: Duration = Duration::from_millis(25);
const COUNT_INTERVAL: Duration = Duration::from_secs(2);
/// Well within the hour for which the API server keeps an event.
const REMINDER_INTERVAL: Duration = Duration::from_secs(600);
/// A pod often arrives just ahead of its claim. Waiting this long spares it a false warning, and lets a
/// burst of volume changes cost one review.
const REVIEW_IDLE: Duration = Duration::from_millis(300);
const REVIEW_MAX: Duration = Duration::from_secs(2);

#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct VolumesChanged(pub Result<VolumeEvent, WatchError>);

#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct PodsChanged(pub Vec<Event<Pod>>);

pub(crate) struct Batcher {
    client: Client,
    may_act: watch::Receiver<MayAct>,
    readiness: Readiness,
    metrics: Metrics,
    pods_listed: bool,
    is_tick_set: bool,
    volumes: Volumes,
    /// When to look again at pods with volumes, and at pods that are set aside.
    review: Window,
    ledger: Ledger,
    backlog: Backlog,
    plans_queue: bool,
    /// Lasts from the first pod of a batch until it is sent.
    gathering: Option<Span>,
    link: Option<Link>,
    seating: Seating,
    reports: Reports,
}

fn batch_span() -> Span {
    tracing::info_span!(parent: None, "batch", pods = Empty, shapes = Empty)
}

impl Batcher {
    pub fn new(runtime: &Runtime, settings: &Settings) -> Self {
        Self {
            client: runtime.client(),
            may_act: runtime.may_act(),
            readiness: runtime.readiness("pending pods and volumes"),
            metrics: Metrics::register(runtime),
            pods_listed: false,
            is_tick_set: false,
            volumes: Volumes::default(),
            review: Window::new(REVIEW_IDLE, REVIEW_MAX),
            ledger: Ledger::new(settings.batch_idle_duration, settings.batch_max_duration),
            backlog: Backlog::default(),
            plans_queue: !settings.disable_queue_planning,
            gathering: None,
            link: None,
            seating: Seating::default(),
            reports: Reports::new(runtime.events()),
        }
    }

    /// Ticks until no window is open. Ticking on in a quiet cluster would be most of what a batcher costs.
    fn wake(&mut self, context: &mut Context<Self>) {
        if std::mem::replace(&mut self.is_tick_set, true) {
            return;
        }
        context.run_later(TICK, |batcher, context| {
            batcher.is_tick_set = false;
            batcher.tick(context);
            if batcher.review.is_open() || batcher.ledger.has_news() {
                batcher.wake(context);
            }
        });
    }

    fn tick(&mut self, context: &mut Context<Self>) {
        let now = Instant::now();
        if !self.pods_listed || !self.volumes.is_synced() {
            return;
        }
        self.readiness.set(true);
        if self.review.is_due(now) {
            self.review_pods(now);
        }
        self.send_batch(now);
        self.write_seats(context);
    }

    fn review_pods(&mut self, now: Instant) {
        self.review.close();
        let reshaped: Vec<_> = self.ledger.all().filter_map(|pod| pod.reshaped(&self.volumes)).collect();
        for pod in reshaped {
            self.ledger.insert(pod, now);
        }
        for pod in self.ledger.owned() {
            if let Err(cause) = &pod.shape {
                self.reports.tell(pod, &Report::set_aside(cause));
            }
        }
    }

    fn send_batch(&mut self, now: Instant) {
        if self.ledger.is_gathering() && self.gathering.is_none() {
            self.gathering = Some(batch_span());
        }
        let Some(Ok(slot)) = self.link.as_ref().map(Link::try_reserve) else { return };
        let Some(batch) = self.ledger.take_batch(now) else { return };
        let (pods, shapes) = (batch.added_pods(), batch.added.len());
        let gathered = self.gathering.take_if(|_| !self.ledger.is_gathering());
        let mut traceparent = None;
        if pods > 0 {
            let span = gathered.unwrap_or_else(batch_span);
            span.record("pods", pods).record("shapes", shapes);
            span.in_scope(|| tracing::info!("closed a batch"));
            traceparent = telemetry::traceparent(&span);
        }
        slot.send(batch.into_parts(traceparent.unwrap_or_default()));
    }

    fn write_seats(&mut self, context: &mut Context<Self>) {
        let now = Instant::now();
        while self.may_act.borrow().0
            && let Some(step) = self.seating.next(|uid| self.ledger.get(uid), now)
        {
            match step {
                Step::Write { pod, claim } => self.write_seat(pod.clone(), claim, context),
                Step::GiveUp { claim } => {
                    self.metrics.seats_abandoned.inc();
                    self.ledger.unseat(claim, now);
                }
            }
        }
    }

    fn write_seat(&self, pod: PendingPod, claim: String, context: &mut Context<Self>) {
        let client = self.client.clone();
        let write = async move { (seat_patch::write(client, &pod, &claim).await, pod, claim) };
        context.spawn(write.into_actor(self).map(|(written, pod, claim), batcher, context| {
            batcher.finish_seat(written, &pod, claim);
            batcher.write_seats(context);
            batcher.wake(context);
        }));
    }

    fn finish_seat(&mut self, written: anyhow::Result<bool>, pod: &PendingPod, claim: String) {
        let now = Instant::now();
        self.seating.finish(&pod.namespace, written.is_err(), now);
        match written {
            Ok(written) => {
                self.metrics.seats_written.inc_by(written.into());
            }
            Err(error) => {
                let (namespace, pod) = (&pod.namespace, &pod.name);
                tracing::warn!(namespace, pod, claim, %error, "cannot write a seat, so its node is not held");
                self.metrics.seats_abandoned.inc();
                self.ledger.unseat(claim, now);
            }
        }
    }

    fn count(&mut self) {
        let (pending, set_aside) = self.ledger.owned().fold((0, 0), |(pending, set_aside), pod| {
            (pending + 1, set_aside + i64::from(pod.shape.is_err()))
        });
        self.metrics.pending.set(pending);
        self.metrics.set_aside.set(set_aside);
    }

    fn observe(&mut self, pod: Pod, now: Instant) {
        let Some(uid) = pod.metadata.uid.clone() else { return };
        if self.plans_queue && is_untried(&pod) {
            match PendingPod::read_untried(pod, &self.volumes) {
                Some(pod) if self.ledger.contains(&uid) => self.enter(pod, now),
                Some(pod) => self.backlog.hold(pod, now),
                None => self.forget(&uid, now),
            }
            return;
        }
        let Some(pod) = PendingPod::read(pod, &self.volumes) else { return self.forget(&uid, now) };
        self.enter(pod, now);
        for queued in self.backlog.refused(&uid, now) {
            self.enter(queued.reshaped(&self.volumes).unwrap_or(queued), now);
        }
    }

    fn forget(&mut self, uid: &str, now: Instant) {
        self.backlog.forget(uid);
        self.ledger.remove(uid, now);
    }

    fn enter(&mut self, pod: PendingPod, now: Instant) {
        let is_set_aside = pod.shape.is_err();
        if self.ledger.insert(pod, now) && is_set_aside {
            self.review.arrive(now);
        }
    }
}

impl Actor for Batcher {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.run_interval(COUNT_INTERVAL, |batcher, context| {
            batcher.count();
            // Seats may have been held back while this replica was not allowed to act.
            batcher.wake(context);
        });
        context.run_interval(REMINDER_INTERVAL, |batcher, _| {
            batcher.reports.remind(&batcher.ledger);
            batcher.ledger.forget_unused_shapes();
        });
    }
}

impl Handler<PodsChanged> for Batcher {
    type Result = ();

    fn handle(&mut self, PodsChanged(events): PodsChanged, context: &mut Context<Self>) {
        self.wake(context);
        let now = Instant::now();
        for event in events {
            match event {
                Event::Init => {
                    self.backlog = Backlog::default();
                    self.ledger.begin_list();
                }
                Event::Apply(pod) | Event::InitApply(pod) => self.observe(pod, now),
                Event::Delete(pod) => self.forget(&pod.metadata.uid.unwrap_or_default(), now),
                Event::InitDone => {
                    self.ledger.finish_list(now);
                    self.pods_listed = true;
                }
            }
        }
    }
}

impl Handler<VolumesChanged> for Batcher {
    type Result = ();

    fn handle(&mut self, VolumesChanged(event): VolumesChanged, context: &mut Context<Self>) {
        self.wake(context);
        match event.map(|event| self.volumes.apply(event)) {
            Ok(affected_claims) if affected_claims.is_empty() => {}
            Ok(_) => self.review.arrive(Instant::now()),
            Err(error) => tracing::warn!(error = format!("{:#}", anyhow::Error::from(error)), "watch failed"),
        }
    }
}

impl Handler<Changed<Shard>> for Batcher {
    type Result = ();

    fn handle(&mut self, Changed(shard): Changed<Shard>, context: &mut Context<Self>) {
        self.wake(context);
        let now = Instant::now();
        self.ledger.reshard(shard, now);
        self.review.arrive(now);
    }
}

impl Handler<Connected> for Batcher {
    type Result = ();

    fn handle(&mut self, Connected(link): Connected, context: &mut Context<Self>) {
        self.wake(context);
        self.link = Some(link);
        self.ledger.start_over();
    }
}

impl Handler<Decided> for Batcher {
    type Result = ();

    fn handle(&mut self, Decided(outcomes): Decided, context: &mut Context<Self>) {
        self.wake(context);
        for Outcome { pod_uids, verdict } in outcomes {
            // A newer scheduler may know verdicts that this batcher does not.
            let Some(verdict) = verdict else { continue };
            let report = Report::of(&verdict);
            for pod in pod_uids.iter().filter_map(|uid| self.ledger.get(uid)).filter(|pod| pod.shape.is_ok())
            {
                self.reports.tell(pod, &report);
                match &verdict {
                    Verdict::Seat(seat) => self.seating.want(&pod.uid, &seat.claim),
                    Verdict::Nomination(_) | Verdict::Unschedulable(_) => self.seating.cancel(&pod.uid),
                }
            }
        }
        self.write_seats(context);
    }
}
