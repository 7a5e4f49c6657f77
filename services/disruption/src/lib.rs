//! Takes nodes away: emptiness, consolidation, drift, expiry and repair.
//!
//! One actor owns the state of voluntary disruption. Watches keep its `Cluster` warm on every replica. The leader
//! searches it off the actor's thread, and carries out what it finds as `moves`. Whatever no move accounts for is
//! tidied away by `chores`, and `standings` slows down a pool whose moves go wrong. Those three are pure, and
//! `writer` does their I/O. Expiry and repair are in `forceful`.

mod actor;
mod chores;
mod cluster;
#[cfg(test)]
mod fixtures;
mod forceful;
mod growth;
mod metrics;
mod moves;
mod objects;
mod pauses;
mod preemption;
mod shortages;
mod standings;
mod stays;
mod steering;
mod suspensions;
mod writer;

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use jiff::SignedDuration;
use tenon_cluster::{Ownership, PendingPods, buffers, gathered};
use tenon_model::Policy;
use tenon_proto::disruption::v1::disruption_service_server::DisruptionServiceServer;
use tenon_runtime::Runtime;
use tonic::service::RoutesBuilder;

use crate::actor::{Disruptor, EvictionHandler, News};
use crate::cluster::Cluster;
use crate::metrics::Metrics;

const LEASE: &str = "tenon-disruption-leader";
const LONGEST_WAIT: Duration = Duration::from_hours(7 * 24);

#[derive(Clone, Debug, clap::Args)]
#[group(id = "disruption")]
#[command(next_help_heading = "Disruption")]
pub struct Settings {
    /// How long a node that took a move's pods is left out of consolidation
    #[arg(long, env, default_value = "1m", value_parser = wait)]
    move_cooldown: SignedDuration,

    /// How long a move waits for its new nodes to be ready, and then for its evicted pods' successors to run
    #[arg(long, env, default_value = "15m", value_parser = wait)]
    move_timeout: SignedDuration,

    /// Never hold a consolidation's new nodes for the pods that were planned for them
    #[arg(long, env)]
    disable_move_seats: bool,

    /// Never taint the nodes that later moves will take, so that evicted pods may land there
    #[arg(long, env)]
    disable_steering: bool,
}

fn wait(text: &str) -> anyhow::Result<SignedDuration> {
    let wait = humantime::parse_duration(text)?;
    anyhow::ensure!(wait <= LONGEST_WAIT, "the most is {}", humantime::format_duration(LONGEST_WAIT));
    Ok(wait.try_into()?)
}

/// Starts the service, which runs until its replica stops. `policy` has to be the scheduler's.
pub fn start(
    runtime: &Runtime,
    routes: &mut RoutesBuilder,
    settings: &Settings,
    policy: Policy,
    ownership: Ownership,
) {
    let (client, gates, leadership) = (runtime.client(), runtime.feature_gates(), runtime.elect_on(LEASE));
    let metrics = Metrics::register(runtime);
    forceful::start(runtime, leadership.clone(), ownership.clone(), metrics.disrupted_claims.clone());

    let disruptor = Disruptor::new(
        runtime,
        settings,
        leadership.clone(),
        metrics,
        Cluster::new(policy, gates, ownership),
    );
    let disruptor = runtime.supervise("disruptor", |_| disruptor);
    runtime
        .forward(gathered(tenon_cluster::watch(&client, gates.node_overlay)).map(News::Watched), &disruptor);
    let pending = PendingPods::watch(&client).map_ok(|event| *event);
    runtime.forward(gathered(pending).map(News::Pending), &disruptor);
    runtime.forward(tenon_offerings::follow(runtime).map(News::Offered), &disruptor);
    if gates.capacity_buffer {
        runtime.forward(buffers::watch(&client).map(News::Buffers), &disruptor);
    }
    runtime.follow(leadership.terms(), &disruptor);
    routes.add_service(DisruptionServiceServer::new(EvictionHandler(disruptor)));
}
