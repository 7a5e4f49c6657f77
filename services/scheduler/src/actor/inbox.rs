//! What the scheduler is told by watches, launchers, batchers and its own tasks.

use std::sync::Arc;
use std::time::Instant;

use actix::{Context, Handler, Message};
use kube::api::DynamicObject;
use kube::core::DeserializeGuard;
use kube::runtime::watcher;
use kube::{Resource, ResourceExt};
use tenon_cluster::buffers::Buffer;
use tenon_cluster::{Changed, ClaimFailure, Event, WatchError};
use tenon_crds::{NodeClaim, labels};
use tenon_model::{GroupKind, Shape};
use tenon_offerings::Offered;
use tenon_runtime::Urgency;

use super::{Scheduler, Stream};
use crate::classes::describe_failure;
use crate::desk::{Arrival, StreamId};
use crate::door::Outbox;

fn deleted_claim(
    event: &watcher::Event<DeserializeGuard<NodeClaim>>,
) -> Option<&DeserializeGuard<NodeClaim>> {
    match event {
        watcher::Event::Delete(claim) => Some(claim),
        watcher::Event::Apply(claim) | watcher::Event::InitApply(claim) => {
            claim.meta().deletion_timestamp.is_some().then_some(claim)
        }
        watcher::Event::Init | watcher::Event::InitDone => None,
    }
}

impl Scheduler {
    fn observe(&mut self, event: Event) -> Changed {
        if let (Some(reign), Event::NodeClaim(event)) = (&mut self.reign, &event)
            && let watcher::Event::Apply(claim) | watcher::Event::Delete(claim) = &**event
        {
            reign.desk.claim_seen(&claim.name_any());
        }
        if let (Some(reign), Event::NodeClaim(event)) = (&mut self.reign, &event)
            && let Some(claim) = deleted_claim(event)
        {
            let pool = claim.labels().get(labels::NODE_POOL).map_or("", String::as_str);
            reign.desk.claim_deleted(&claim.name_any(), pool, ClaimFailure::of(claim));
        }
        if let Event::NodeClaim(event) = &event {
            self.breakers.observe(event, Instant::now());
        }
        self.cluster.apply(event)
    }

    fn note(&mut self, changed: Changed, context: &mut Context<Self>) {
        if let Some(reign) = self.reign.as_mut().filter(|_| changed != Changed::Nothing) {
            reign.desk.cluster_changed();
            if changed == Changed::Offer {
                reign.reports.offer_changed();
            }
            self.nudge(Urgency::Routine, context);
        }
    }
}

#[derive(Message)]
#[rtype(result = "()")]
pub struct Observed(pub Vec<Event>);

impl Handler<Observed> for Scheduler {
    type Result = ();

    fn handle(&mut self, Observed(events): Observed, context: &mut Context<Self>) {
        let changed =
            events.into_iter().map(|event| self.observe(event)).fold(Changed::Nothing, Changed::max);
        self.publish_progress();
        self.note(changed, context);
    }
}

#[derive(Message)]
#[rtype(result = "()")]
pub struct ClassesWatched(pub GroupKind, pub Result<watcher::Event<DynamicObject>, WatchError>);

impl Handler<ClassesWatched> for Scheduler {
    type Result = ();

    fn handle(&mut self, ClassesWatched(provider, event): ClassesWatched, context: &mut Context<Self>) {
        match event.map_err(describe_failure) {
            // A kind that cannot be listed sends this every few seconds, and it changes nothing.
            Ok(event @ watcher::Event::Init) => return self.cluster.classes.apply(&provider, &event),
            Ok(event) => self.cluster.classes.apply(&provider, &event),
            Err(cause) if self.cluster.classes.note_failure(&provider, &cause) => {
                tracing::warn!(kind = %provider, cause, "cannot watch a kind of node class");
            }
            Err(_) => return,
        }
        self.note(Changed::Offer, context);
    }
}

#[derive(Message)]
#[rtype(result = "()")]
pub struct Heard(pub Offered);

impl Handler<Heard> for Scheduler {
    type Result = ();

    fn handle(&mut self, Heard(offered): Heard, context: &mut Context<Self>) {
        self.offering_health.hear(&offered, Instant::now());
        if let Offered::Catalog { class, catalog } = offered {
            let changed = self.cluster.set_catalog(&class, catalog);
            self.note(changed, context);
        }
    }
}

#[derive(Message)]
#[rtype(result = "()")]
pub struct BuffersResolved(pub Vec<Buffer>);

impl Handler<BuffersResolved> for Scheduler {
    type Result = ();

    fn handle(&mut self, BuffersResolved(buffers): BuffersResolved, context: &mut Context<Self>) {
        self.cluster.buffers = buffers;
        self.nudge(Urgency::Routine, context);
    }
}

/// A batcher's new stream. The answer is `None` unless this replica leads.
#[derive(Message)]
#[rtype(result = "Option<StreamId>")]
pub struct Open(pub Outbox);

impl Handler<Open> for Scheduler {
    type Result = Option<StreamId>;

    fn handle(&mut self, Open(outbox): Open, _: &mut Context<Self>) -> Option<StreamId> {
        self.next_stream += 1;
        let id = StreamId(self.next_stream);
        self.reign.as_mut()?.streams.insert(id, Stream { outbox, has_reported: false });
        Some(id)
    }
}

#[derive(Message)]
#[rtype(result = "()")]
pub struct Batch {
    stream: StreamId,
    pub added: Vec<(Arc<Shape>, Vec<Arrival>)>,
    pub removed: Vec<String>,
    pub unseated_claims: Vec<String>,
    pub traceparent: String,
}

impl Batch {
    pub fn new(stream: StreamId) -> Self {
        let (added, removed, unseated_claims, traceparent) = Default::default();
        Self { stream, added, removed, unseated_claims, traceparent }
    }
}

impl Handler<Batch> for Scheduler {
    type Result = ();

    fn handle(&mut self, batch: Batch, context: &mut Context<Self>) {
        let Some(reign) = &mut self.reign else { return };
        let Some(stream) = reign.streams.get_mut(&batch.stream) else { return };
        stream.has_reported = true;
        if !batch.added.is_empty() {
            reign.causes.add(batch.traceparent);
        }
        let urgency = if batch.added.is_empty() { Urgency::Routine } else { Urgency::Prompt };
        let now = Instant::now();
        for uid in &batch.removed {
            reign.desk.remove_pod(batch.stream, uid, now);
        }
        for (shape, pods) in batch.added {
            reign.desk.add_pods(batch.stream, shape, pods);
        }
        reign.desk.give_up_seats(&batch.unseated_claims.into_iter().map(Into::into).collect());
        self.nudge(urgency, context);
    }
}

#[derive(Message)]
#[rtype(result = "()")]
pub struct Closed(pub StreamId);

impl Handler<Closed> for Scheduler {
    type Result = ();

    fn handle(&mut self, Closed(stream): Closed, _: &mut Context<Self>) {
        if let Some(reign) = &mut self.reign {
            reign.streams.remove(&stream);
            reign.desk.close_stream(stream, Instant::now());
        }
    }
}

#[derive(Message)]
#[rtype(result = "()")]
pub struct OrderFailed {
    pub name: String,
    pub reason: String,
    /// The claim's pool, if the API server would refuse the same claim again.
    pub refused_pool: Option<String>,
}

impl Handler<OrderFailed> for Scheduler {
    type Result = ();

    fn handle(&mut self, failure: OrderFailed, context: &mut Context<Self>) {
        let OrderFailed { name, reason, refused_pool } = failure;
        if let Some(pool) = refused_pool {
            self.breakers.claim_refused(&pool, &reason, Instant::now());
        }
        if let Some(reign) = &mut self.reign {
            reign.desk.order_failed(&name, &reason);
            self.nudge(Urgency::Routine, context);
        }
    }
}

/// Asks which of these claims the watch has not shown.
#[derive(Message)]
#[rtype(result = "Vec<String>")]
pub struct StillUnseen(pub Vec<String>);

impl Handler<StillUnseen> for Scheduler {
    type Result = Vec<String>;

    fn handle(&mut self, StillUnseen(mut names): StillUnseen, _: &mut Context<Self>) -> Vec<String> {
        let Some(reign) = &mut self.reign else { return Vec::new() };
        // A relist brings claims in with no event of their own.
        names
            .iter()
            .filter(|name| self.cluster.index.has_claim(name))
            .for_each(|name| reign.desk.claim_seen(name));
        names.retain(|name| reign.desk.is_unseen(name));
        names
    }
}

/// A claim was created and deleted without the watch showing either.
#[derive(Message)]
#[rtype(result = "()")]
pub struct ClaimVanished(pub String);

impl Handler<ClaimVanished> for Scheduler {
    type Result = ();

    fn handle(&mut self, ClaimVanished(name): ClaimVanished, context: &mut Context<Self>) {
        if let Some(reign) = &mut self.reign {
            reign.desk.claim_seen(&name);
        }
        self.note(Changed::Nodes, context);
    }
}
