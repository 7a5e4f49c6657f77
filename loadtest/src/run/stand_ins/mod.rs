//! Stand-ins for the programs that a real cluster has beside its autoscaler.

mod foreign_node;
mod node_agent;
mod other_scheduler;
mod volumes;

use std::fmt::Debug;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::task::JoinSet;

use self::other_scheduler::OtherScheduler;
use crate::scenario::ForeignNode;
use crate::{Machines, PoweredMachine, Sandbox, Scenario};

/// How often a stand-in looks at what it watches. A write that has failed is tried again then.
const PERIOD: Duration = Duration::from_millis(500);

/// Dropping it stops them all.
pub(super) struct StandIns {
    client: Client,
    machines: Machines,
    tasks: JoinSet<()>,
    other_scheduler: Option<OtherScheduler>,
    foreign_nodes: Vec<PoweredMachine>,
}

impl StandIns {
    /// Starts only those that the scenario needs.
    pub fn start(sandbox: &Sandbox, scenario: &Scenario) -> anyhow::Result<Self> {
        let script = &scenario.script;
        let start_scheduler = |name| OtherScheduler::start(name, sandbox.control_plane());
        let mut stand_ins = Self {
            client: sandbox.client(),
            machines: sandbox.machines(),
            tasks: JoinSet::new(),
            other_scheduler: script.other_scheduler.as_deref().map(start_scheduler).transpose()?,
            foreign_nodes: Vec::new(),
        };
        if !script.node_agents.is_empty() {
            let (nodes, pods) = (stand_ins.watch(), stand_ins.watch());
            stand_ins.tasks.spawn(node_agent::run(sandbox.client(), script.node_agents.clone(), nodes, pods));
        }
        if scenario.objects.iter().any(|object| object["kind"] == "StorageClass") {
            let claims = stand_ins.watch();
            stand_ins.tasks.spawn(volumes::provision(sandbox.client(), claims));
        }
        Ok(stand_ins)
    }

    pub fn ensure_running(&mut self) -> anyhow::Result<()> {
        self.other_scheduler.iter_mut().try_for_each(OtherScheduler::ensure_running)
    }

    /// `pool` is the manifest of the node's pool, which has to be applied already. Does not wait for the Node.
    pub async fn add_node(&mut self, node: &ForeignNode, pool: &Value) -> anyhow::Result<()> {
        let number = self.foreign_nodes.len() + 1;
        let machine = foreign_node::create_claim(&self.client, node, pool, number).await?;
        self.foreign_nodes.push(self.machines.boot(machine));
        Ok(())
    }

    fn watch<K>(&mut self) -> Store<K>
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
    {
        let (store, writer) = reflector::store();
        let events = watcher(Api::<K>::all(self.client.clone()), watcher::Config::default());
        self.tasks.spawn(events.default_backoff().reflect(writer).for_each(|_| async {}));
        store
    }
}
