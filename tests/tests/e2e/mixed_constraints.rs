//! kube-scheduler as the judge of plans for seeded workloads with mixed constraints.

use anyhow::ensure;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ListParams;
use tenon_checker::Manifests;
use tenon_crds::NodeClaim;
use tenon_e2e::{Cluster, eventually};

#[tokio::test(flavor = "multi_thread")]
async fn one_round_of_nodes_holds_every_planned_pod() {
    for seed in 0..3 {
        judge(seed).await;
    }
}

async fn judge(seed: u64) {
    println!("seed {seed}");
    let manifests = Manifests::satisfiable(seed);
    let cluster = Cluster::start().await;
    let mut claims = cluster.record::<NodeClaim>().await;

    // The pools come last, so that one plan covers all pods.
    // Only seats make a plan come true, and pods of several priorities get none.
    cluster
        .apply(&manifests.workloads.replace(r#""priorityClassName":"urgent""#, r#""priorityClassName":"""#))
        .await;
    let deployments: Vec<Deployment> = cluster.list(ListParams::default()).await;
    let replicas: i32 = deployments.iter().filter_map(|deployment| deployment.spec.as_ref()?.replicas).sum();
    eventually("kube-scheduler has given up on every pod", async || {
        let refused = pods(&cluster).await.iter().filter(|pod| is_unschedulable(pod)).count();
        ensure!(refused == replicas as usize, "{refused} of {replicas} are unschedulable");
        Ok(())
    })
    .await;
    cluster.apply(&manifests.pools).await;

    // Claims are created one by one, so on a busy machine a node can join before the last of its round exists.
    let first_round = eventually("the first pod is bound", async || {
        ensure!(pods(&cluster).await.iter().any(is_bound), "none is");
        Ok(claims.names())
    })
    .await;
    eventually("every pod is bound", async || {
        let pods = pods(&cluster).await;
        let unbound: Vec<_> = pods.iter().filter(|pod| !is_bound(pod)).map(ResourceExt::name_any).collect();
        ensure!(unbound.is_empty(), "these are not: {unbound:?}");
        Ok(())
    })
    .await;
    assert_eq!(claims.names(), first_round, "seed {seed} needed a second round of claims");
}

/// Without DaemonSet pods.
async fn pods(cluster: &Cluster) -> Vec<Pod> {
    cluster.list(ListParams::default().labels("app")).await
}

fn is_bound(pod: &Pod) -> bool {
    pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some())
}

fn is_unschedulable(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.reason.as_deref() == Some("Unschedulable"))
}
