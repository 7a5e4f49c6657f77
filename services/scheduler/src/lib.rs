//! The one authority on capacity: it plans for every pending pod and creates the NodeClaims.
//!
//! One actor owns all state. Watches and launchers keep its `Cluster` up to date on every replica. While
//! the replica leads, it also has a `Desk`, which takes the batchers' pods and makes every decision without
//! I/O. Planning and all writes run as tasks beside the actor, and report back to it.

mod actor;
mod breakers;
mod causes;
mod claims;
mod classes;
mod cluster;
mod desk;
mod door;
mod launchers;
mod learning;
mod metrics;
mod move_door;
mod planned_pods;
mod pools;
mod scale_down;
mod status;

use futures::StreamExt;
use kube::api::ApiResource;
use tenon_cluster::PolicyArgs;
use tenon_proto::scheduler::v1::move_service_server::MoveServiceServer;
use tenon_proto::scheduler::v1::scheduler_service_server::SchedulerServiceServer;
use tenon_runtime::{RoutesBuilder, Runtime, grpc};

use crate::actor::{BuffersResolved, ClassesWatched, Heard, Observed, Scheduler};
use crate::door::Door;
use crate::move_door::MoveDoor;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "scheduler")]
#[command(next_help_heading = "Scheduler")]
pub struct Settings {
    /// Never hold a new node for the pods that were planned for it
    #[arg(long, env)]
    disable_seats: bool,

    /// Export the price and the availability of each offering, which makes thousands of series
    #[arg(long, env)]
    enable_offering_metrics: bool,

    #[command(flatten)]
    policy: PolicyArgs,
}

impl Settings {
    /// The planning settings, which whoever else plans has to share.
    pub fn policy(&self) -> tenon_model::Policy {
        self.policy.policy()
    }
}

/// Starts the service, which runs until its replica stops. `class_kinds` has each provider's kind of node class.
pub fn start(
    runtime: &Runtime,
    routes: &mut RoutesBuilder,
    settings: &Settings,
    class_kinds: &[ApiResource],
) {
    let (client, gates, leadership) = (runtime.client(), runtime.feature_gates(), runtime.elect());
    let cluster = cluster::Cluster::new(settings, class_kinds, gates.static_capacity);
    let metrics = metrics::Metrics::register(runtime, settings.enable_offering_metrics);
    let scheduler = Scheduler::new(runtime, leadership.clone(), cluster, metrics);
    let scheduler = runtime.supervise("scheduler", |_| scheduler);

    let events = tenon_cluster::gathered(tenon_cluster::watch(&client, gates.node_overlay));
    runtime.forward(events.map(Observed), &scheduler);
    for kind in class_kinds {
        let provider = classes::provider_of(kind);
        let events = tenon_cluster::watch_classes(&runtime.separate_client(), kind);
        runtime.forward(events.map(move |event| ClassesWatched(provider.clone(), event)), &scheduler);
    }
    runtime.follow(leadership.terms(), &scheduler);
    runtime.forward(tenon_offerings::follow(runtime).map(Heard), &scheduler);
    if gates.capacity_buffer {
        runtime.forward(tenon_cluster::buffers::watch(&client).map(BuffersResolved), &scheduler);
    }
    routes.add_service(
        MoveServiceServer::new(MoveDoor(scheduler.clone()))
            .max_decoding_message_size(grpc::MAX_MESSAGE_BYTES),
    );
    routes.add_service(
        SchedulerServiceServer::new(Door::new(runtime.clone(), scheduler))
            .max_decoding_message_size(grpc::MAX_MESSAGE_BYTES),
    );
}
