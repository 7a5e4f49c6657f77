//! Measures the index on a made-up cluster: `cargo run --release -p tenon-cluster --example scale NODES`.
//!
//! Each node runs 30 pods. Each Deployment has 50 replicas and a PodDisruptionBudget. Memory is read on Linux.

use std::error::Error;
use std::time::Instant;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde_json::{from_value, json};
use tenon_cluster::Index;
use tenon_crds::{NodeClaim, NodePool};

const PODS_PER_NODE: usize = 30;
const REPLICAS: usize = 50;
const NAMESPACES: usize = 100;
const LABELS_PER_NODE: usize = 30;

fn main() -> Result<(), Box<dyn Error>> {
    let nodes: usize = std::env::args().nth(1).ok_or("give the number of nodes")?.parse()?;
    let workloads = (nodes * PODS_PER_NODE).div_ceil(REPLICAS);
    let mut index = Index::default();
    let pool = json!({"metadata": {"name": "general"}, "spec": {"template": {"spec": {"requirements": []}}}});
    index.apply(from_value::<NodePool>(pool)?.into());
    for number in 0..nodes {
        add_node(&mut index, number)?;
    }
    for workload in 0..workloads {
        add_workload(&mut index, workload, |replica| (workload * REPLICAS + replica) % nodes)?;
    }

    time_fleet(&mut index, "first fleet");
    time_fleet(&mut index, "nothing changed");
    add_workload(&mut index, workloads, |replica| replica % nodes)?;
    time_fleet(&mut index, "one more Deployment");
    let status = std::fs::read_to_string("/proc/self/status")?;
    println!("{}", status.lines().find(|line| line.starts_with("VmHWM")).unwrap_or_default());
    Ok(())
}

fn time_fleet(index: &mut Index, label: &str) {
    let start = Instant::now();
    let fleet = index.fleet(Timestamp::UNIX_EPOCH);
    println!("{label}: {} candidates in {:.1?}", fleet.candidates.len(), start.elapsed());
}

fn node_name(number: usize) -> String {
    format!("ip-10-0-{number}.us-east-1.compute.internal")
}

fn add_node(index: &mut Index, number: usize) -> serde_json::Result<()> {
    let mut labels = json!({"karpenter.sh/nodepool": "general", "karpenter.sh/initialized": "true"});
    for label in 0..LABELS_PER_NODE {
        labels[format!("example.com/instance-property-{label}")] = "some-value".into();
    }
    let (id, size) =
        (format!("cloud:///zone/i-{number:017}"), json!({"cpu": "16", "memory": "64Gi", "pods": "110"}));
    let node = json!({
        "metadata": {"name": node_name(number), "labels": labels},
        "spec": {"providerID": id},
        "status": {"allocatable": size},
    });
    let claim = json!({
        "metadata": {"name": format!("general-{number}"), "labels": labels},
        "spec": {"nodeClassRef": {"name": "default"}, "requirements": []},
        "status": {"providerID": id},
    });
    index.apply(from_value::<Node>(node)?.into());
    index.apply(from_value::<NodeClaim>(claim)?.into());
    Ok(())
}

fn add_workload(
    index: &mut Index,
    number: usize,
    node_of: impl Fn(usize) -> usize,
) -> serde_json::Result<()> {
    let (app, namespace) = (format!("service-{number}"), format!("team-{}", number % NAMESPACES));
    let owner = format!("{app}-5d4f8b6c7d");
    let budget = json!({
        "metadata": {"name": app, "namespace": namespace},
        "spec": {"selector": {"matchLabels": {"app": app}}, "maxUnavailable": 1},
        "status": {"disruptionsAllowed": 1},
    });
    index.apply(from_value::<PodDisruptionBudget>(budget)?.into());
    let template: Pod = from_value(json!({
        "metadata": {
            "namespace": namespace,
            "creationTimestamp": Timestamp::UNIX_EPOCH,
            "labels": {"app": app, "pod-template-hash": "5d4f8b6c7d"},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "uid": "", "controller": true}],
        },
        "spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "250m", "memory": "1Gi"}}}]},
    }))?;
    for replica in 0..REPLICAS {
        let mut pod = template.clone();
        pod.metadata.name = Some(format!("{owner}-{replica:05}"));
        pod.metadata.uid = Some(format!("{number:018}{replica:018}"));
        pod.spec.get_or_insert_default().node_name = Some(node_name(node_of(replica)));
        index.apply(pod.into());
    }
    Ok(())
}
