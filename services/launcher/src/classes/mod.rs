//! The actor that keeps this replica's share of one provider's node classes resolved.

pub mod pools;
mod reconcile;
mod status;

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::{Actor, Addr, AsyncContext, Context, Handler, Message};
use kube::ResourceExt;
use kube::api::DynamicObject;
use tenon_backoff::Delays;
use tenon_runtime::{Changed, Runtime, Shard, Watched};

use crate::lifecycle::Lifecycle;
use crate::offerings::Publish;
use crate::queue::{Outcome, Queue, TICK};
use crate::table::{Row, Table};
use crate::world::World;

const CONCURRENCY: usize = 8;

pub struct Classes {
    runtime: Runtime,
    world: Arc<World>,
    lifecycle: Addr<Lifecycle>,
    shard: Shard,
    classes: Table<Edition>,
    queue: Queue,
}

/// Changes with a class's spec and with its deletion, but not with its status.
#[derive(PartialEq)]
struct Edition {
    name: String,
    uid: Option<String>,
    generation: Option<i64>,
}

impl Row for Edition {}

#[derive(Message)]
#[rtype(result = "()")]
struct Finished(String, Outcome);

impl Classes {
    pub fn new(runtime: Runtime, world: Arc<World>, lifecycle: Addr<Lifecycle>) -> Self {
        let queue = Queue::new(
            CONCURRENCY,
            Delays { first: Duration::from_millis(500), max: Duration::from_secs(30) },
        );
        Self { runtime, world, lifecycle, shard: Shard::default(), classes: Table::default(), queue }
    }

    fn dispatch(&mut self, context: &mut Context<Self>) {
        while (self.world.is_shadow || self.world.permit().is_ok())
            && let Some(name) = self.queue.start(Instant::now())
        {
            let (world, lifecycle, actor) = (self.world.clone(), self.lifecycle.clone(), context.address());
            let is_owned = self.shard.owns(&name);
            self.runtime.spawn("class job", async move {
                let result = if is_owned {
                    reconcile::run(&world, &lifecycle, &name).await
                } else {
                    let handover = Publish::HandOver(world.class_ref(&name));
                    world.offerings.send(handover).await.map(|()| None).map_err(Into::into)
                };
                // Drift is judged only by what was just found.
                if !is_owned || result.is_err() {
                    world.resolutions.forget(&name);
                }
                let outcome = Outcome::of(result, &world.provider.class_kind().resource.kind, &name);
                // This fails only once the actor has stopped, and the replica with it.
                let _ = actor.send(Finished(name, outcome)).await;
            });
        }
    }
}

impl Actor for Classes {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.run_interval(TICK, Self::dispatch);
    }
}

impl Handler<Watched<DynamicObject>> for Classes {
    type Result = ();

    fn handle(&mut self, Watched(event): Watched<DynamicObject>, _: &mut Context<Self>) {
        let changes = self.classes.fold(event, |class| {
            let edition =
                Edition { name: class.name_any(), uid: class.uid(), generation: class.metadata.generation };
            (class.name_any(), Some(edition))
        });
        for class in changes.iter().filter(|change| change.is_news()).filter_map(|change| change.latest()) {
            self.queue.wake(&class.name, Instant::now());
        }
    }
}

impl Handler<Changed<Shard>> for Classes {
    type Result = ();

    fn handle(&mut self, Changed(shard): Changed<Shard>, _: &mut Context<Self>) {
        for (name, _) in self.classes.rows().filter(|(name, _)| shard.owns(name) != self.shard.owns(name)) {
            self.queue.wake(name, Instant::now());
        }
        self.shard = shard;
    }
}

impl Handler<Finished> for Classes {
    type Result = ();

    fn handle(&mut self, Finished(name, outcome): Finished, _: &mut Context<Self>) {
        self.queue.finish(&name, outcome, Instant::now());
    }
}
