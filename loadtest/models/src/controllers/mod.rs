//! The controllers of kube-controller-manager that workloads and nodes need.
//!
//! Each learns of changes after the watch lag, but then reads the current objects, so none acts on a stale cache.
//!
//! Left out: adoption of orphans, a Deployment's proportional scaling, pause and history limit, a StatefulSet's
//! partition, a DaemonSet's surge, indexed Jobs and their deadlines, volumes that are not made for one claim,
//! VolumeAttachments, and the slower tainting in a zone that has lost most of its nodes.

mod daemon_set;
mod deployment;
mod disruption_budget;
mod garbage;
mod job;
mod node_lifecycle;
mod pod_garbage;
mod replica_set;
mod stateful_set;
mod taint_eviction;
mod volumes;
mod workload;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::Duration;

use tokio::time::sleep;

use crate::api::{Change, Result, Server, SharedServer, Store};
use crate::timers::{Inbox, Timers, back_off};

/// 1,000 requests a second for each controller, as in the sandbox.
const TIME_PER_WRITE: Duration = Duration::from_millis(1);
const FIRST_RETRY: Duration = Duration::from_millis(5);
const LONGEST_RETRY: Duration = Duration::from_secs(1000);

trait Controller: Default + Send + 'static {
    type Item: Ord + Clone + Debug + Send;

    /// It observes no other changes.
    fn is_concerned(change: &Change) -> bool;

    /// Queues the items that a change concerns.
    fn observe(&mut self, change: &Change, store: &Store, queue: &mut Timers<Self::Item>);

    /// After an error it is called again, with a back-off.
    fn sync(&mut self, item: &Self::Item, server: &mut Server, queue: &mut Timers<Self::Item>) -> Result<()>;
}

pub(crate) fn start(server: &SharedServer) {
    spawn::<deployment::Deployments>(server);
    spawn::<replica_set::ReplicaSets>(server);
    spawn::<stateful_set::StatefulSets>(server);
    spawn::<daemon_set::DaemonSets>(server);
    spawn::<job::Jobs>(server);
    spawn::<disruption_budget::DisruptionBudgets>(server);
    spawn::<garbage::GarbageCollector>(server);
    spawn::<pod_garbage::PodGarbageCollector>(server);
    spawn::<node_lifecycle::NodeLifecycle>(server);
    spawn::<taint_eviction::TaintEviction>(server);
    spawn::<volumes::VolumeBinder>(server);
}

fn spawn<C: Controller>(server: &SharedServer) {
    let inbox = Inbox::new(server.lock().subscribe(C::is_concerned));
    tokio::spawn(run::<C>(server.clone(), inbox));
}

async fn run<C: Controller>(server: SharedServer, mut inbox: Inbox) {
    let (mut controller, mut queue, mut failures) = (C::default(), Timers::default(), BTreeMap::new());
    while inbox.wait(queue.next_due()).await && server.wait_until_up().await {
        let writes = {
            let mut server = server.lock();
            while let Some(change) = inbox.pop_due() {
                controller.observe(&change, &server.store, &mut queue);
            }
            let version = server.store.version();
            while server.store.version() == version
                && let Some(item) = queue.pop_due()
            {
                let Err(error) = controller.sync(&item, &mut server, &mut queue) else {
                    failures.remove(&item);
                    continue;
                };
                tracing::debug!(?item, "a controller failed: {}", error.message);
                let count = failures.entry(item.clone()).or_default();
                *count += 1;
                queue.add_after(item, back_off(*count, FIRST_RETRY, LONGEST_RETRY));
            }
            server.store.version() - version
        };
        if writes > 0 {
            sleep(TIME_PER_WRITE * writes as u32).await;
        }
    }
}
