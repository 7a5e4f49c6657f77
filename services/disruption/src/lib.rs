//! Takes nodes away: emptiness, consolidation, drift, expiry and repair.

mod forceful;

use tenon_model::Policy;
use tenon_runtime::Runtime;

const LEASE: &str = "tenon-disruption-leader";

#[derive(Clone, Debug, clap::Args)]
#[group(id = "disruption")]
#[command(next_help_heading = "Disruption")]
pub struct Settings {
    /// How long a node that took a move's pods is left out of consolidation
    #[arg(long, env, default_value = "2m")]
    move_cooldown: humantime::Duration,

    /// Never hold a consolidation's new nodes for the pods that were planned for them
    #[arg(long, env)]
    disable_move_seats: bool,
}

/// Starts the service, which runs until its replica stops. `policy` has to be the scheduler's.
pub fn start(runtime: &Runtime, _settings: &Settings, _policy: Policy) {
    let leadership = runtime.elect_on(LEASE);
    let disrupted = forceful::DisruptedClaims::default();
    runtime.register_metric(
        "karpenter_nodeclaims_disrupted",
        "NodeClaims that were taken away",
        disrupted.clone(),
    );
    forceful::start(runtime, leadership, disrupted);
}
