//! A node's whole life: its class is resolved, and it is launched, registered, initialised, held for its
//! seats, marked when it drifts, drained and terminated.
//!
//! Actors own all state. `Lifecycle` watches claims, Nodes and pods and starts jobs, `Classes` does the same for
//! one kind of node class, and `Offerings` streams catalogs and capacity errors to the scheduler. A job asks a
//! pure function what to do, makes one attempt, and is safe to repeat on any replica.
//!
//! A cloud is reached only through its [`Provider`](tenon_provider::Provider), which a claim's `nodeClassRef`
//! chooses. Providers share the watches, and no queue or loop, so one that hangs holds up no other.

mod advice;
mod classes;
mod diagnosis;
mod drift;
#[cfg(test)]
mod fixtures;
mod garbage;
mod grpc;
mod join;
mod launch;
mod lifecycle;
mod metrics;
mod observer;
mod offerings;
mod pod_events;
mod providers;
mod queue;
mod records;
mod table;
mod tag;
mod terminate;
mod time;
mod upkeep;
mod world;

use std::sync::Arc;

use actix::{Addr, AsyncContext};
use anyhow::Context;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::Api;
use kube::api::DynamicObject;
use kube::core::DeserializeGuard;
use kube::runtime::watcher::Config;
use tenon_crds::NodeClaim;
use tenon_proto::launcher::v1::launcher_service_server::LauncherServiceServer;
use tenon_runtime::{RoutesBuilder, Runtime};
use tokio::sync::oneshot;

use crate::classes::Classes;
use crate::drift::Resolutions;
use crate::garbage::Sweeps;
use crate::lifecycle::Lifecycle;
use crate::metrics::Metrics;
use crate::offerings::Offerings;
pub use crate::providers::Providers;
use crate::records::{LeanNode, SlimPod};
use crate::world::World;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "launcher")]
#[command(next_help_heading = "Launcher")]
pub struct Settings {
    /// A launched NodeClaim is deleted if its Node has not registered after this long, unless its provider asks for more
    #[arg(long, env, default_value = "15m")]
    registration_timeout: humantime::Duration,

    /// A registered NodeClaim is deleted if its Node is not initialised after this long, and runs no workload
    #[arg(long, env, default_value = "30m")]
    initialization_timeout: humantime::Duration,

    /// How long a new Node is given to lose a taint that its NodePool does not declare, before it is initialised with it
    #[arg(long, env, default_value = "2m")]
    unexpected_taint_timeout: humantime::Duration,

    /// The longest that a new node is held for its seated pods, however steadily they are being bound
    #[arg(long, env, default_value = "10m")]
    seat_hold_limit: humantime::Duration,

    #[command(flatten)]
    observer: observer::Settings,
}

/// Starts the service, which runs until its replica stops.
pub async fn start(
    runtime: &Runtime,
    routes: &mut RoutesBuilder,
    settings: &Settings,
    providers: impl Into<Providers>,
) -> anyhow::Result<()> {
    let providers = Providers::into_distinct(providers.into())?;
    let offerings = runtime.supervise("offerings", |_| Offerings::new());

    // Jobs report back to the lifecycle actor, so their worlds can be made only once that has an address.
    let (share_worlds, worlds) = oneshot::channel();
    let lifecycle = runtime.supervise("lifecycle", {
        let (runtime, settings, offerings) = (runtime.clone(), settings.clone(), offerings.clone());
        let (readiness, metrics) = (runtime.readiness("launcher"), Metrics::register(&runtime));
        move |context| {
            let worlds = providers.into_iter().map(|provider| World {
                settings: settings.clone(),
                client: runtime.client(),
                node_pods: runtime.node_pods(),
                members: runtime.members(),
                may_act: runtime.may_act(),
                is_shadow: runtime.is_shadow(),
                events: runtime.events(),
                metrics: metrics.of_provider(provider.name()),
                provider,
                resolutions: Resolutions::default(),
                sweeps: Sweeps::new(),
                offerings: offerings.clone().recipient(),
                written: context.address().recipient(),
            });
            let worlds: Vec<_> = worlds.map(Arc::new).collect();
            drop(share_worlds.send(worlds.clone()));
            Lifecycle::new(runtime, worlds, readiness)
        }
    });
    let worlds: Vec<Arc<World>> = worlds.await.context("the lifecycle actor did not start")?;
    runtime.feed(Api::<DeserializeGuard<NodeClaim>>::all(runtime.client()), Config::default(), &lifecycle);
    runtime.feed(Api::<LeanNode>::all(runtime.client()), Config::default(), &lifecycle);
    runtime.feed(Api::<SlimPod>::all(runtime.client()), Config::default(), &lifecycle);
    runtime.feed(Api::<VolumeAttachment>::all(runtime.client()), Config::default(), &lifecycle);
    runtime.follow(runtime.members(), &lifecycle);
    runtime.follow(runtime.shard(), &lifecycle);

    worlds.iter().for_each(|world| start_provider(runtime, world, &lifecycle));
    observer::start(runtime, &settings.observer);
    let door = grpc::Door { runtime: runtime.clone(), worlds, lifecycle, offerings };
    routes.add_service(LauncherServiceServer::new(door));
    Ok(())
}

/// Starts what runs once for each provider. Readiness waits for none of it.
fn start_provider(runtime: &Runtime, world: &Arc<World>, lifecycle: &Addr<Lifecycle>) {
    let classes = Classes::new(runtime.clone(), world.clone(), lifecycle.clone());
    let classes = runtime.supervise("classes", |_| classes);
    let api =
        Api::<DynamicObject>::all_with(runtime.separate_client(), &world.provider.class_kind().resource);
    runtime.feed(api, Config::default(), &classes);
    runtime.follow(runtime.shard(), &classes);

    runtime.spawn("drift", drift::keep_marks(world.clone(), lifecycle.clone(), runtime.shard()));
    runtime.spawn("garbage collection", garbage::collect(world.clone(), lifecycle.clone(), runtime.shard()));
    runtime.spawn("upkeep", upkeep::keep_up(world.clone(), lifecycle.clone(), runtime.shard()));
}
