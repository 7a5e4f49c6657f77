//! Turns a cloud's notices into "replace this node now, and avoid that offering".
//!
//! Both are writes to the NodeClaim, which the scheduler and the launcher watch: an annotation, and then
//! its deletion. So the service has no gRPC and no state but an index of claims, any number of replicas
//! can compete for messages, and all that it does is safe to repeat.

mod claims;
mod decide;
mod intake;
mod responder;

use std::sync::Arc;

use kube::Api;
use kube::core::DeserializeGuard;
use kube::runtime::watcher;
use tenon_crds::NodeClaim;
use tenon_provider::Notices;
use tenon_runtime::Runtime;
use tokio::sync::watch;

use crate::claims::Claims;
use crate::intake::Intake;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "interruption")]
#[command(next_help_heading = "Interruption")]
pub struct Settings {
    /// The pause between two looks at the instances' status checks and scheduled events
    #[arg(long, env, default_value = "1m")]
    instance_status_interval: humantime::Duration,
}

/// Starts the service, which runs until its replica stops.
pub fn start(runtime: &Runtime, settings: &Settings, notices: Arc<dyn Notices>) {
    let (announce_sync, is_synced) = watch::channel(false);
    let claims = Claims::new(notices.clone(), runtime.readiness("interruption"), announce_sync);
    let claims = runtime.supervise("claims", |_| claims);
    let api = Api::<DeserializeGuard<NodeClaim>>::all(runtime.client());
    runtime.feed(api, watcher::Config::default(), &claims);

    let intake = Intake::new(runtime, notices, claims, is_synced);
    runtime.spawn("messages", intake.clone().consume_messages());
    let interval = settings.instance_status_interval.into();
    runtime.spawn("standing notices", intake.poll_standing(runtime.shard(), interval));
}
