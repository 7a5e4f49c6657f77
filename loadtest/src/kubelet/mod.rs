//! Simulated kubelets: one for each machine of a simulated provider.
//!
//! `machines` boots them. `fleet` does so for EC2's instances, where `user_data`, `capacity` and `node` work
//! out what a machine would register, sharing no code with Tenon.
//! `machine` plays its life, asleep between steps, and `pods` serves all nodes from one watch.

mod alteration;
mod api;
mod capacity;
mod fleet;
mod image;
mod machine;
mod machines;
mod node;
mod pod_annotations;
mod pod_duty;
mod pod_status;
mod pods;
pub(crate) mod quantity;
mod system;
mod user_data;

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinSet;

pub use self::alteration::Alteration;
pub(crate) use self::api::{Caller, unless_gone};
use self::fleet::Fleet;
pub use self::machines::{MachineSpec, Machines, PoweredMachine};
pub(crate) use self::pod_annotations::{FAIL_PROBES, RUN_FOR};
pub use self::pod_status::is_ready;
pub use self::system::local_address;
pub(crate) use self::system::{Host, SystemNode};
pub(crate) use self::user_data::ClusterIdentity;
pub(crate) use self::user_data::flags::{label as parse_label, taint as parse_taint};
use crate::SandboxSettings;
use crate::cloud::Cloud;
use crate::delay::Delays;

const NODE_EVENT_BACKLOG: usize = 1024;

/// The running kubelets. Dropping this stops them all, and leaves their Nodes as they are.
pub(crate) struct Kubelets {
    machines: Machines,
    _tasks: JoinSet<()>,
}

impl Kubelets {
    pub(crate) fn start(
        client: kube::Client,
        cloud: Cloud,
        cluster: ClusterIdentity,
        settings: &SandboxSettings,
    ) -> Self {
        let (node_events, node_event_receiver) = mpsc::channel(NODE_EVENT_BACKLOG);
        // Callers of their own, so that a flood of pods never delays a node.
        let machines = Machines::new(
            Caller::new(client.clone()),
            node_events,
            cluster.version.clone(),
            Delays::new(settings.boot_delay, settings.seed),
        );
        machines.alter_new_nodes(settings.new_nodes.clone());
        let mut tasks = JoinSet::new();
        tasks.spawn(Fleet::new(machines.clone(), cluster).follow(cloud));
        let start_delays = Delays::new(settings.pod_start_delay, settings.seed);
        tasks.spawn(pods::run(Caller::new(client), start_delays, node_event_receiver));
        Self { machines, _tasks: tasks }
    }

    pub(crate) fn machines(&self) -> Machines {
        self.machines.clone()
    }
}

impl Drop for Kubelets {
    fn drop(&mut self) {
        self.machines.stopped.cancel();
    }
}

async fn sleep_until(time: jiff::Timestamp) {
    let remaining = Duration::try_from(time.duration_since(jiff::Timestamp::now()));
    tokio::time::sleep(remaining.unwrap_or_default()).await;
}
