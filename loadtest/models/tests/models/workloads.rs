//! The controllers of workloads, budgets and garbage.

use std::time::Duration;

use kube::api::DeleteParams;
use serde_json::{Value, json};

use crate::cluster::*;
use crate::simulated::*;

fn new_template(label: &str) -> Value {
    json!({"template": {"metadata": {"labels": {label: "true"}}}})
}

async fn running_cluster(kind: &str, spec: Value) -> Cluster {
    let cluster = Cluster::with_nodes(&["a", "b"], 16).await;
    cluster.run_kubelet().await;
    cluster.create(kind, workload("web", spec)).await;
    wait(10).await;
    cluster
}

#[tokio::test(start_paused = true)]
async fn a_roll_out_keeps_within_its_surge_and_its_unavailability() {
    let cluster = running_cluster("Deployment", json!({"replicas": 8})).await;
    cluster.change("Deployment", "web", new_template("new")).await;
    for _ in 0..60 {
        let mut pods = cluster.list("Pod", "").await;
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        let ready = pods.iter().filter(|pod| condition(pod, "Ready")["status"] == "True").count();
        assert!(pods.len() <= 10 && ready >= 6, "{ready} of {} are ready", pods.len());
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    assert_eq!((cluster.list("Pod", "new").await.len(), cluster.list("Pod", "!new").await.len()), (8, 0));
    let status = &cluster.get("Deployment", "web").await["status"];
    assert_eq!([&status["observedGeneration"], &status["replicas"], &status["updatedReplicas"]], [2, 8, 8]);

    cluster.change("Deployment", "web", new_template("broken")).await;
    wait(60).await;
    assert_eq!(
        (cluster.list("Pod", "broken").await.len(), cluster.list("Pod", "!broken").await.len()),
        (4, 6)
    );
}

#[tokio::test(start_paused = true)]
async fn scale_in_takes_pending_then_cheap_then_crowded_pods() {
    let cluster = Cluster::with_nodes(&["a1", "a2"], 1).await;
    cluster.add_node("b", 2).await;
    cluster.run_kubelet().await;
    cluster.create("Deployment", workload("web", json!({"replicas": 5}))).await;
    wait(5).await;
    let pods = cluster.list("Pod", "").await;
    let cheap = pods.iter().find(|pod| pod["spec"]["nodeName"] == "a1").unwrap();
    let cost = json!({"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-1"}}});
    cluster.patch("Pod", name(cheap), cost).await.unwrap();
    for left in [&["a1", "a2", "b", "b"][..], &["a2", "b", "b"], &["a2", "b"]] {
        cluster.change("Deployment", "web", json!({"replicas": left.len()})).await;
        wait(5).await;
        assert_eq!(cluster.nodes_of("web").await, left);
    }
}

#[tokio::test(start_paused = true)]
async fn a_replica_set_reports_a_quota_and_goes_on_when_it_is_lifted() {
    let cluster = Cluster::with_nodes(&["a"], 8).await;
    cluster
        .create("ResourceQuota", json!({"metadata": {"name": "few"}, "spec": {"hard": {"pods": "1"}}}))
        .await;
    cluster.create("ReplicaSet", workload("web", json!({"replicas": 2}))).await;
    wait(5).await;
    assert_eq!(
        condition(&cluster.get("ReplicaSet", "web").await, "ReplicaFailure")["reason"],
        "FailedCreate"
    );
    assert_eq!(cluster.nodes_of("web").await, ["a"]);
    cluster.delete("ResourceQuota", "few").await;
    wait(30).await;
    assert_eq!(cluster.nodes_of("web").await, ["a", "a"]);
}

#[tokio::test(start_paused = true)]
async fn a_stateful_set_rolls_from_the_top_and_stops_at_a_broken_pod() {
    let cluster = running_cluster("StatefulSet", json!({"replicas": 3})).await;
    let names =
        async |labels| Vec::from_iter(cluster.list("Pod", labels).await.iter().map(|it| name(it).to_owned()));
    cluster.change("StatefulSet", "web", new_template("new")).await;
    wait(20).await;
    assert_eq!(names("new").await, ["web-0", "web-1", "web-2"]);
    cluster.change("StatefulSet", "web", new_template("broken")).await;
    wait(20).await;
    assert_eq!(names("broken").await, ["web-2"]);
    cluster.change("StatefulSet", "web", json!({"replicas": 2})).await;
    wait(20).await;
    assert_eq!(names("").await, ["web-0", "web-1"]);
}

#[tokio::test(start_paused = true)]
async fn a_daemon_set_follows_nodes_and_their_taints_and_rolls_one_by_one() {
    let cluster = running_cluster("DaemonSet", json!({})).await;
    cluster.add_node("c", 0).await;
    wait(1).await;
    assert_eq!(cluster.nodes_of("web").await, ["", "a", "b"]);
    cluster.delete("Node", "c").await;
    cluster.change("DaemonSet", "web", new_template("broken")).await;
    wait(20).await;
    assert_eq!(cluster.list("Pod", "broken").await.len(), 1);
    for (node, effect) in [("a", "NoSchedule"), ("b", "NoExecute")] {
        cluster.change("Node", node, json!({"taints": [{"key": "own", "effect": effect}]})).await;
    }
    wait(5).await;
    assert_eq!(cluster.nodes_of("web").await, ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_daemon_set_counts_all_its_nodes_and_replaces_a_pod_on_one_that_was_at_rest() {
    let cluster = running_cluster("DaemonSet", json!({})).await;
    let counts = async || {
        let set = cluster.get("DaemonSet", "web").await;
        ["desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable"]
            .map(|it| set["status"][it].clone())
    };
    assert_eq!(counts().await, [2, 2, 2]);
    cluster.delete_pod_now(name(&cluster.list("Pod", "").await[0])).await;
    cluster.add_node("c", 0).await;
    wait(5).await;
    assert_eq!(cluster.nodes_of("web").await, ["", "a", "b"]);
    assert_eq!(counts().await, [3, 3, 2]);
    cluster.delete("Node", "a").await;
    wait(1).await;
    assert_eq!(counts().await, [2, 2, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_job_replaces_an_evicted_pod_after_a_back_off_and_completes() {
    let policy = json!({"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]});
    let spec = json!({"completions": 2, "parallelism": 2, "backoffLimit": 0, "podFailurePolicy": policy});
    let cluster = running_cluster("Job", spec).await;
    cluster.evict(name(&cluster.list("Pod", "").await[0])).await.unwrap();
    wait(9).await;
    assert_eq!(cluster.list("Pod", "").await.len(), 1);
    wait(5).await;
    for pod in cluster.list("Pod", "").await {
        cluster.set_status("Pod", name(&pod), json!({"phase": "Succeeded"})).await;
    }
    wait(1).await;
    assert_eq!(condition(&cluster.get("Job", "web").await, "Complete")["status"], "True");
    assert_eq!(cluster.list("Pod", "").await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_job_fails_once_its_retries_are_used_up() {
    let cluster = running_cluster("Job", json!({"backoffLimit": 0})).await;
    cluster.evict(name(&cluster.list("Pod", "").await[0])).await.unwrap();
    wait(30).await;
    assert_eq!(condition(&cluster.get("Job", "web").await, "Failed")["status"], "True");
    assert_eq!(cluster.list("Pod", "").await.len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_budget_allows_the_next_eviction_once_the_successor_is_ready() {
    let cluster = running_cluster("Deployment", json!({"replicas": 3})).await;
    cluster.create("PodDisruptionBudget", budget("web", json!({"maxUnavailable": "10%"}))).await;
    wait(1).await;
    let pods = cluster.list("Pod", "").await;
    cluster.evict(name(&pods[0])).await.unwrap();
    tokio::time::sleep(Duration::from_millis(500)).await;
    assert_eq!(refusal(cluster.evict(name(&pods[1])).await), 429);
    wait(2).await;
    cluster.evict(name(&pods[1])).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn dependents_go_with_their_owner_unless_they_are_orphaned() {
    for (params, owner_waits, pods_left) in [
        (DeleteParams::background(), false, 0),
        (DeleteParams::foreground(), true, 0),
        (DeleteParams::orphan(), false, 2),
    ] {
        let cluster = running_cluster("Deployment", json!({"replicas": 2})).await;
        cluster.api("Deployment").await.delete("web", &params).await.unwrap();
        tokio::time::sleep(Duration::from_millis(500)).await;
        assert_eq!(cluster.get("Deployment", "web").await.is_object(), owner_waits);
        wait(5).await;
        assert_eq!(cluster.get("Deployment", "web").await, Value::Null);
        assert_eq!(cluster.list("Pod", "").await.len(), pods_left);
    }
}

#[tokio::test(start_paused = true)]
async fn a_namespace_goes_after_its_contents() {
    let cluster = running_cluster("Job", json!({})).await;
    cluster.delete("Namespace", "default").await;
    assert_eq!(refusal(cluster.try_create("Pod", pod("late", json!({}))).await), 403);
    wait(20).await;
    assert_eq!(cluster.list("Pod", "").await.len(), 0);
    assert_eq!(cluster.get("Namespace", "default").await, Value::Null);
}
