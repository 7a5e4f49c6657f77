//! Folds unschedulable pods into batches, and writes back seats and reasons.
//!
//! One actor owns all state. Watches of unbound pods and of volumes feed its ledger, from which batches
//! leave on a stream to the leading scheduler. Outcomes come back on the same stream, and become seat
//! tolerations and events.

mod actor;
mod backlog;
mod ledger;
mod link;
mod metrics;
mod pod;
mod reports;
mod seat_patch;
mod seating;
mod window;
mod wire;

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use tenon_cluster::{PendingPods, Volumes, gathered};
use tenon_runtime::Runtime;

use crate::actor::{Batcher, PodsChanged, VolumesChanged};

#[derive(Clone, Debug, clap::Args)]
#[group(id = "batcher")]
#[command(next_help_heading = "Batcher")]
pub struct Settings {
    /// A batch closes after this long with no new pending pod
    #[arg(long, env, default_value = "1s", value_parser = humantime::parse_duration)]
    batch_idle_duration: Duration,

    /// A batch closes after this long in any case
    #[arg(long, env, default_value = "10s", value_parser = humantime::parse_duration)]
    batch_max_duration: Duration,

    /// Plan only for pods that kube-scheduler has refused, however long its queue is
    #[arg(long, env)]
    disable_queue_planning: bool,
}

/// Starts the service, which runs until its replica stops.
pub fn start(runtime: &Runtime, settings: &Settings) {
    let batcher = Batcher::new(runtime, settings);
    let batcher = runtime.supervise("batcher", |_| batcher);

    runtime.forward(
        gathered(PendingPods::watch(&runtime.client()).map_ok(|event| *event)).map(PodsChanged),
        &batcher,
    );
    runtime.forward(Volumes::watch(&runtime.client()).map(VolumesChanged), &batcher);
    runtime.follow(runtime.shard(), &batcher);
    runtime.spawn("scheduler link", link::maintain(runtime.members(), batcher));
}
