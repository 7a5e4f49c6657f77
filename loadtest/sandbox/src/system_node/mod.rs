//! System nodes, which the chart is installed on.
//!
//! The real controllers create Tenon's pods and the real kube-scheduler places them. Each then runs as a local
//! process: `container` works out its command line, and `pod` plays its life. Other pods only seem to run.

mod container;
mod pod;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;

use anyhow::Context;
use futures::StreamExt;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::PostParams;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use serde_json::json;
use tenon_simulators::kubelet::{Caller, Health, NODE_GRACE_PERIOD, keep_lease, ready_condition};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use self::pod::local_address;

/// What a process needs of the sandbox.
pub(crate) struct Host {
    pub(crate) client: kube::Client,
    pub(crate) endpoint: String,
    pub(crate) ca_pem: String,
    pub(crate) tenon: PathBuf,
    pub(crate) log_dir: PathBuf,
    /// Stands in for what IRSA, Pod Identity or Azure's workload identity would inject.
    pub(crate) cloud_environment: BTreeMap<String, String>,
}

/// Dropping it kills its processes, and leaves the Node as it is.
pub(crate) struct SystemNode {
    _tasks: JoinSet<()>,
}

impl SystemNode {
    pub(crate) async fn start(host: Host, name: &str, zone: &str) -> anyhow::Result<Self> {
        let caller = Caller::new(host.client.clone());
        let nodes = Api::<Node>::all(host.client.clone());
        let node = nodes.create(&PostParams::default(), &m5_large(name, zone)?).await;
        let uid = node.with_context(|| format!("cannot register {name}"))?.uid().unwrap_or_default();

        let mut tasks = JoinSet::new();
        tasks.spawn(run_pods(Arc::new(host), caller.clone(), name.to_owned()));
        let name = name.to_owned();
        tasks.spawn(async move { keep_lease(&caller, &name, &uid, NODE_GRACE_PERIOD).await });
        Ok(Self { _tasks: tasks })
    }
}

/// What a managed node group's m5.large offers. The taint keeps workloads on the nodes that Tenon launches.
fn m5_large(name: &str, zone: &str) -> serde_json::Result<Node> {
    serde_json::from_value(json!({
        "metadata": {
            "name": name,
            "labels": {
                "kubernetes.io/hostname": name,
                "kubernetes.io/arch": "amd64",
                "kubernetes.io/os": "linux",
                "node.kubernetes.io/instance-type": "m5.large",
                "topology.kubernetes.io/zone": zone,
            },
        },
        "spec": {"taints": [{"key": "CriticalAddonsOnly", "effect": "NoSchedule"}]},
        "status": {
            "capacity": {"cpu": "2", "memory": "7577Mi", "pods": "29"},
            "allocatable": {"cpu": "1930m", "memory": "6903Mi", "pods": "29"},
            "conditions": [ready_condition(Health::Ready)],
        },
    }))
}

async fn run_pods(host: Arc<Host>, caller: Caller, node: String) {
    let bound_here = watcher::Config::default().fields(&format!("spec.nodeName={node}"));
    let mut events = pin!(watcher(Api::<Pod>::all(host.client.clone()), bound_here).default_backoff());
    let mut deletions = HashMap::<Option<String>, CancellationToken>::new();
    let mut lives = JoinSet::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(watcher::Event::Apply(pod) | watcher::Event::InitApply(pod)) => {
                let is_deleted = pod.metadata.deletion_timestamp.is_some();
                let deleted = deletions.entry(pod.uid()).or_insert_with(|| {
                    let deleted = CancellationToken::new();
                    lives.spawn(pod::live(host.clone(), caller.clone(), pod, deleted.clone()));
                    deleted
                });
                if is_deleted {
                    deleted.cancel();
                }
            }
            Ok(watcher::Event::Delete(pod)) => {
                deletions.remove(&pod.uid()).iter().for_each(CancellationToken::cancel);
            }
            Ok(_) => {}
            Err(error) => tracing::debug!(node, %error, "the system node's pod watch broke off"),
        }
        while lives.try_join_next().is_some() {}
    }
}
