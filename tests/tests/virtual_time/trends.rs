//! A Deployment that an autoscaler grows or shrinks for minutes on end.

use std::time::Duration;

use anyhow::ensure;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::json;
use tenon_crds::{annotations, taints};
use tenon_e2e::{DEFAULT_POOL, eventually, has_taint, is_evicted, pool_with_deployment, quick_settings};
use tokio::time::sleep;

use crate::harness::{Cluster, simulate};

async fn start(cluster: &Cluster, replicas: usize) {
    cluster.apply(DEFAULT_POOL).await;
    let types = ["c6a.large", "c6a.xlarge", "c6a.2xlarge"];
    cluster.apply(&pool_with_deployment("web", &types, json!({"consolidateAfter": "30s"}), replicas)).await;
    cluster.wait_until_running("web", replicas).await;
}

/// At the pace of a HorizontalPodAutoscaler.
async fn scale_through(cluster: &Cluster, replicas: impl Iterator<Item = usize>) {
    for count in replicas {
        cluster.scale("web", count).await;
        sleep(Duration::from_secs(15)).await;
    }
}

async fn claims_launched_ahead(cluster: &Cluster) -> usize {
    let claims = cluster.claims().await;
    claims.iter().filter(|claim| claim.annotations()[annotations::LAUNCHED_FOR].contains("ahead")).count()
}

#[test]
fn a_growing_pool_buys_ahead_unless_it_is_optimized_for_cost() {
    simulate(quick_settings(), async |cluster| {
        start(cluster, 70).await;
        let pool = cluster.object("NodePool", "web");
        pool.annotate(annotations::OPTIMIZE_FOR, Some("cost")).await;
        scale_through(cluster, (72..=90).step_by(2)).await;
        assert_eq!(claims_launched_ahead(cluster).await, 0);

        pool.annotate(annotations::OPTIMIZE_FOR, None).await;
        let before = cluster.instances().len();
        scale_through(cluster, (92..=110).step_by(2)).await;
        assert!(claims_launched_ahead(cluster).await > 0);
        // Without it, each of the ten steps gets a node of its own.
        assert!(cluster.instances().len() - before <= 6, "{} after {before}", cluster.instances().len());
    });
}

#[test]
fn a_shrinking_pool_steers_scale_ins_and_leaves_no_mark_behind() {
    simulate(quick_settings(), async |cluster| {
        start(cluster, 200).await;
        let mut history = cluster.record::<Pod>().await;
        scale_through(cluster, (155..200).rev().step_by(3)).await;
        let is_steered = |pod: &Pod| pod.annotations().contains_key(annotations::POD_DELETION_COST);
        let is_scaled_in = |pod: &Pod| pod.metadata.deletion_timestamp.is_some() && !is_evicted(pod);
        assert!(
            history.changes().iter().any(|change| is_steered(&change.object) && is_scaled_in(&change.object))
        );

        eventually("the taints and the deletion costs are gone", async || {
            ensure!(!cluster.nodes().await.iter().any(|node| has_taint(node, taints::NEXT_TO_GO)));
            ensure!(cluster.pods("web").await.iter().all(|pod| pod.annotations().is_empty()));
            Ok(())
        })
        .await;
    });
}
