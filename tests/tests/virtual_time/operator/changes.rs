//! Simulations, roll-outs and the freeze.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::ensure;
use kube::ResourceExt;
use serde_json::json;
use tenon_crds::annotations::DO_NOT_DISRUPT;
use tenon_e2e::{DEFAULT_POOL, INFLATE, eventually, pool_with_deployment, quick_settings};
use tenon_proto::admin::v1::*;
use tokio::time::sleep;

use super::{Admin, assert_diagnosed, attention, connect, new_label, run_web, status, wait_for_metric};
use crate::harness::{Cluster, simulate};

async fn try_out(admin: &mut Admin, content: String) -> SimulateResponse {
    let files = vec![ManifestFile { name: "change.yaml".into(), content }];
    admin.simulate(SimulateRequest { files }).await.unwrap().into_inner()
}

async fn claim_names(cluster: &Cluster) -> BTreeSet<String> {
    cluster.claims().await.iter().map(ResourceExt::name_any).collect()
}

#[test]
fn a_simulation_fails_for_a_missing_image_and_not_for_an_unrelated_pending_pod() {
    simulate(quick_settings(), async |cluster| {
        run_web(cluster, 1).await;
        cluster.apply(&INFLATE.replace("cpu: 1", "cpu: 999").replace("replicas: 0", "replicas: 1")).await;
        let admin = &mut connect(cluster).await;
        attention(admin, &["PodsUnschedulable"]).await;

        let harmless = try_out(admin, DEFAULT_POOL.to_owned()).await;
        assert_eq!((harmless.problems, harmless.caused), (vec![], Some(Outlook::default())));
        assert_eq!(harmless.outlook.unwrap().unschedulable.len(), 1);

        let image = "amiFamily: AL2023\n  amiSelectorTerms: [{id: ami-0123456789abcdef0}]";
        let broken = DEFAULT_POOL.replace("amiSelectorTerms: [{alias: al2023@latest}]", image);
        let problems = try_out(admin, broken).await.problems;
        assert!(
            problems[0].starts_with("change.yaml: EC2NodeClass default: would not be ready"),
            "{problems:?}"
        );
        assert!(problems.iter().any(|it| it.starts_with("NodePool web would not be ready")), "{problems:?}");
    });
}

#[test]
fn a_roll_out_is_foretold_and_then_followed_up_to_the_node_that_blocks_it() {
    simulate(quick_settings(), async |cluster| {
        run_web(cluster, 6).await;
        let pod = cluster.pods("web").await.remove(0);
        cluster.object("Pod", &pod.name_any()).annotate(DO_NOT_DISRUPT, Some("true")).await;
        let reason = format!("pod default/{} is annotated karpenter.sh/do-not-disrupt", pod.name_any());
        let blocked = [NodeGroup { nodes: vec![pod.spec.unwrap().node_name.unwrap()], reason }];
        let admin = &mut connect(cluster).await;

        let mut pool = cluster.object("NodePool", "web").get().await;
        pool["spec"]["template"]["metadata"] = json!({"labels": {"generation": "second"}});
        let foretold = try_out(admin, pool.to_string()).await.rollouts.remove(0);
        assert_eq!((foretold.waiting_nodes, foretold.evictions, &foretold.blocked[..]), (6, 6, &blocked[..]));
        // Waves of one, two and two nodes, each with a minute to drain and a few seconds to start.
        assert!((180..240).contains(&foretold.estimated_seconds), "{foretold:?}");

        cluster.object("NodePool", "web").patch(new_label("second")).await;
        eventually("some nodes are being replaced", async || {
            let rollouts = status(admin).await.rollouts;
            ensure!(rollouts.iter().any(|it| it.current_nodes > 0 && it.replacing_nodes > 0), "{rollouts:?}");
            Ok(())
        })
        .await;
        let stuck = attention(admin, &["RolloutBlocked", "1 outdated node", "each is blocked"]).await;
        assert_diagnosed(admin, &stuck).await;
        let rollout = status(admin).await.rollouts.remove(0);
        assert_eq!(
            (rollout.current_nodes, rollout.waiting_nodes, &rollout.blocked[..]),
            (5, 1, &blocked[..])
        );
        let nodes = admin.list_nodes(ListNodesRequest::default()).await.unwrap().into_inner().nodes;
        assert!(
            nodes.iter().any(|node| node.disruption_reason.starts_with(&blocked[0].reason)),
            "{nodes:#?}"
        );
        wait_for_metric(cluster, r#"tenon_rollout_nodes{nodepool="web",state="blocked"} 1"#).await;

        let decisions =
            admin.list_decisions(ListDecisionsRequest::default()).await.unwrap().into_inner().decisions;
        assert_eq!(decisions.iter().filter(|it| it.action == "DisruptionTerminating").count(), 5);
    });
}

#[test]
fn a_freeze_holds_back_drift_and_expiry_in_a_new_pool_and_ends_by_itself() {
    simulate(quick_settings(), async |cluster| {
        run_web(cluster, 1).await;
        let admin = &mut connect(cluster).await;
        let until = Timestamp { seconds: jiff::Timestamp::now().as_second() + 400, nanos: 0 };
        admin.set_freeze(SetFreezeRequest { until: Some(until), ..Default::default() }).await.unwrap();

        let late = pool_with_deployment("late", &["c6a.large"], json!({"consolidateAfter": "Never"}), 1);
        cluster.apply(&late.replace(r#""nodeClassRef""#, r#""expireAfter":"3m","nodeClassRef""#)).await;
        cluster.wait_until_running("late", 1).await;
        cluster.object("NodePool", "web").patch(new_label("second")).await;
        let before = claim_names(cluster).await;
        sleep(Duration::from_mins(5)).await;
        assert_eq!(claim_names(cluster).await, before);
        assert!(cluster.claims().await.iter().all(|claim| claim.metadata.deletion_timestamp.is_none()));

        let freeze = status(admin).await.freeze.unwrap();
        assert_eq!((freeze.frozen, freeze.next_switch), (true, Some(until)));
        attention(admin, &["NodePool/late", "Expired", "the cluster is frozen until"]).await;
        wait_for_metric(cluster, "tenon_frozen 1").await;
        eventually("both nodes have been replaced", async || {
            ensure!(claim_names(cluster).await.is_disjoint(&before));
            Ok(())
        })
        .await;
    });
}
