//! What becomes of nodes that are not ready, silent or gone, and of their pods.

use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::simulated::*;

async fn taints(cluster: &Cluster, node: &str) -> Vec<String> {
    let node = cluster.get("Node", node).await;
    let describe = |taint: &Value| {
        let name = taint["key"].as_str().unwrap().trim_start_matches("node.kubernetes.io/");
        format!("{name}:{}", taint["effect"].as_str().unwrap())
    };
    node["spec"]["taints"].as_array().into_iter().flatten().map(describe).collect()
}

fn ready(status: &str) -> Value {
    json!({"conditions": [{"type": "Ready", "status": status}]})
}

#[tokio::test(start_paused = true)]
async fn a_new_node_is_tainted_until_it_is_ready_and_one_taint_lingers() {
    let cluster = Cluster::with_nodes(&["a"], 1).await;
    let created = cluster.create("Node", json!({"metadata": {"name": "b"}, "status": ready("False")})).await;
    assert_eq!(created["spec"]["taints"][0]["key"], "node.kubernetes.io/not-ready");
    wait(5).await;
    assert_eq!(taints(&cluster, "b").await, ["not-ready:NoSchedule", "not-ready:NoExecute"]);
    cluster.set_status("Node", "b", ready("True")).await;
    wait(1).await;
    assert_eq!(taints(&cluster, "b").await, ["not-ready:NoExecute"]);
    wait(4).await;
    assert!(taints(&cluster, "b").await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_silent_node_is_lost_and_its_pods_go_when_their_tolerations_end() {
    let cluster = Cluster::with_nodes(&["a", "b"], 1).await;
    cluster.create("Pod", pod("web", on("b"))).await;
    cluster.set_status("Pod", "web", running()).await;
    wait(600).await;
    let heartbeat = json!({"conditions": [{"type": "Ready", "lastHeartbeatTime": "2027-01-01T00:00:00Z"}]});
    cluster.set_status("Node", "a", heartbeat).await;
    wait(310).await;
    assert!(taints(&cluster, "a").await.is_empty());
    assert_eq!(taints(&cluster, "b").await, ["unreachable:NoSchedule", "unreachable:NoExecute"]);
    wait(280).await;
    let pod = cluster.get("Pod", "web").await;
    assert_eq!(condition(&pod, "Ready")["status"], "False");
    assert_eq!(pod["metadata"]["deletionTimestamp"], Value::Null);
    wait(20).await;
    assert_eq!(
        condition(&cluster.get("Pod", "web").await, "DisruptionTarget")["reason"],
        "DeletionByTaintManager"
    );
}

#[tokio::test(start_paused = true)]
async fn a_long_lease_stands_for_renewals_until_it_is_shortened() {
    let cluster = Cluster::with_nodes(&["a"], 1).await;
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("coordination.k8s.io", "v1", "Lease"));
    let leases = Api::<DynamicObject>::namespaced_with(cluster.client.clone(), "kube-node-lease", &resource);
    let renew = async |seconds: u32| {
        let lease =
            Patch::Apply(json!({"metadata": {"name": "a"}, "spec": {"leaseDurationSeconds": seconds}}));
        leases.patch("a", &PatchParams::apply("kubelet"), &lease).await.unwrap();
    };
    renew(86_400).await;
    wait(7200).await;
    renew(40).await;
    wait(890).await;
    assert!(taints(&cluster, "a").await.is_empty());
    wait(20).await;
    assert_eq!(taints(&cluster, "a").await, ["unreachable:NoSchedule"]);
}

#[tokio::test(start_paused = true)]
async fn the_pods_of_a_deleted_node_are_collected_after_a_minute() {
    let cluster = Cluster::with_nodes(&["a"], 1).await;
    cluster.place("web", json!({})).await;
    cluster.delete("Node", "a").await;
    wait(59).await;
    assert_eq!(cluster.node_of("web").await, "a");
    wait(2).await;
    assert_eq!(cluster.get("Pod", "web").await, Value::Null);
}

#[tokio::test(start_paused = true)]
async fn nothing_happens_while_the_api_server_is_down() {
    let cluster = Cluster::with_nodes(&["a"], 1).await;
    cluster.create("Deployment", workload("web", json!({}))).await;
    cluster.control_plane.stop_api_server();
    wait(60).await;
    cluster.control_plane.start_api_server();
    wait(1).await;
    let (deployment, pod) = (cluster.get("Deployment", "web").await, cluster.list("Pod", "").await.remove(0));
    let created = |it: &Value| {
        it["metadata"]["creationTimestamp"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap()
    };
    assert_eq!(created(&pod).duration_since(created(&deployment)).as_secs(), 60);
    assert_eq!(pod["spec"]["nodeName"], "a");
}
