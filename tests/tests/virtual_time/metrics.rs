//! Dashboards and alerts that were written for Karpenter find their series.

use anyhow::ensure;
use tenon_e2e::{INFLATE, eventually, quick_settings};
use tenon_sandbox::Service;
use tenon_simulators::cloud::Notice;

use crate::harness::{Cluster, simulate};

const POOL_WITH_LIMIT: &str = include_str!("../../../examples/pool.yaml");
const UNSCHEDULABLE: &str = "{apiVersion: v1, kind: Pod, metadata: {name: stuck}, \
    spec: {nodeSelector: {nowhere: x}, containers: [{name: app, image: app}]}}";

/// What Karpenter's two dashboards and the kubernetes-autoscaling-mixin query, but for controller-runtime's series and
/// the two counters of failures.
const QUERIED: &str = "
    build_info cloudprovider_instance_type_offering_price_estimate cluster_state_node_count cluster_state_synced
    interruption_deleted_messages_total interruption_message_queue_duration_seconds_bucket
    interruption_received_messages_total nodeclaims_created_total nodeclaims_disrupted_total nodeclaims_terminated_total
    nodeclaims_termination_duration_seconds_bucket nodepools_limit nodepools_usage nodes_allocatable nodes_created_total
    nodes_terminated_total nodes_termination_duration_seconds nodes_total_pod_requests pods_startup_duration_seconds
    pods_state scheduler_queue_depth scheduler_scheduling_duration_seconds_bucket
    voluntary_disruption_decision_evaluation_duration_seconds_bucket voluntary_disruption_eligible_nodes";

#[test]
fn karpenters_dashboards_and_the_mixins_alerts_have_their_series() {
    let mut settings = quick_settings();
    for switch in ["ENABLE_POD_METRICS", "ENABLE_OFFERING_METRICS"] {
        settings.env.insert(switch.into(), "true".into());
    }
    simulate(settings, async |cluster| {
        for manifest in [POOL_WITH_LIMIT, INFLATE, UNSCHEDULABLE] {
            cluster.apply(manifest).await;
        }
        cluster.scale("inflate", 1).await;
        cluster.wait_until_running("inflate", 1).await;
        cluster.cloud().send_notice(&cluster.instances()[0].id, Notice::SpotInterruption);

        eventually("the interruption and the pod that waits are counted", async || {
            let text = all_metrics(cluster).await?;
            for name in QUERIED.split_whitespace() {
                ensure!(!values(&text, name).is_empty(), "karpenter_{name} has no series");
            }
            for name in ["scheduler_queue_depth", "nodeclaims_termination_duration_seconds_count"] {
                ensure!(values(&text, name) == [1.0], "karpenter_{name} is {:?}", values(&text, name));
            }
            ensure!(values(&text, "nodeclaims_termination_duration_seconds_sum")[0] > 0.0);

            let sum = |name| values(&text, name).iter().sum::<f64>();
            let deleted =
                cluster.cloud().messages().iter().filter(|it| it.deleted_at.is_some()).count() as f64;
            ensure!(sum("interruption_deleted_messages_total") == deleted);
            ensure!(sum("interruption_message_queue_duration_seconds_count") == deleted);
            ensure!(sum("interruption_message_queue_duration_seconds_sum") < 60.0 * deleted);
            Ok(())
        })
        .await;
    });
}

async fn all_metrics(cluster: &Cluster) -> anyhow::Result<String> {
    let mut text = String::new();
    for service in Service::ALL {
        text += &cluster.metrics(*service).await?;
    }
    Ok(text)
}

/// Of each series of `karpenter_<name>`.
fn values(text: &str, name: &str) -> Vec<f64> {
    let name = format!("karpenter_{name}");
    let series = text.lines().filter(|line| line.split(['{', ' ']).next() == Some(&name));
    series.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
}
