//! Turns clouds' notices into "replace this node now, and avoid that offering".
//!
//! Both are writes to the NodeClaim, which the scheduler and the launcher watch: an annotation, and then
//! its deletion. So the service has no gRPC and no state but an index of claims, any number of replicas
//! can compete for messages, and all that it does is safe to repeat.

mod claims;
mod conditions;
mod decide;
#[cfg(test)]
mod fixtures;
mod intake;
mod metrics;
mod responder;
mod sources;

use futures::StreamExt;
use tenon_cluster::Ownership;
use tenon_runtime::{Runtime, without_errors};

use crate::claims::{ClaimChanged, Claims};
use crate::intake::Intake;
pub use crate::sources::Sources;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "interruption")]
#[command(next_help_heading = "Interruption")]
pub struct Settings {
    /// The pause between two looks at the instances' status checks and scheduled events
    #[arg(long, env, default_value = "1m")]
    instance_status_interval: humantime::Duration,
}

/// Starts the service, which runs until its replica stops.
pub fn start(runtime: &Runtime, settings: &Settings, sources: Sources, ownership: Ownership) {
    let claims = Claims::new(runtime, sources.clone(), ownership);
    let is_synced = claims.is_synced.subscribe();
    let claims = runtime.supervise("claims", |_| claims);
    runtime.forward(without_errors(runtime.watches().watch()).map(ClaimChanged), &claims);

    // Each source has tasks of its own, so one that hangs holds up no other.
    let intake = Intake::new(runtime, claims, is_synced);
    for source in sources.iter() {
        runtime.spawn("messages", intake.clone().consume_messages(source.clone()));
        let interval = settings.instance_status_interval.into();
        let polling = intake.clone().poll_status_checks(source.clone(), runtime.shard(), interval);
        runtime.spawn("status checks", polling);
    }
    if sources.iter().any(|source| !source.notices.node_conditions().is_empty()) {
        runtime.spawn("node conditions", conditions::watch(runtime.clone(), sources, intake));
    }
}
