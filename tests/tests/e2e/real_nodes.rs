//! Nodes that come up smaller than estimated, or tainted, for a cause that no manifest shows.

use anyhow::{Context, ensure};
use tenon_e2e::{Cluster, DEFAULT_POOL, INFLATE, eventually};
use tenon_sandbox::SandboxSettings;
use tenon_simulators::Alteration;

/// With one pending pod of 1.8 CPUs, which the pool's smallest types hold by their estimate.
async fn start(new_nodes: Alteration) -> Cluster {
    let env = [("UNEXPECTED_TAINT_TIMEOUT".to_owned(), "3s".to_owned())].into();
    let boot_delay = "1s..2s".parse().unwrap();
    let settings = SandboxSettings { new_nodes, env, boot_delay, ..SandboxSettings::default() };
    let cluster = Cluster::start_with(settings).await;
    cluster.apply(&DEFAULT_POOL.replace("consolidateAfter: Never", "consolidateAfter: 0s")).await;
    cluster.apply(INFLATE).await;
    cluster.kubectl("set resources deployment/inflate --requests=cpu=1800m").await;
    cluster.scale("inflate", 1).await;
    cluster
}

/// Fails at once if the pod has caused more launches than it may.
async fn wait_for_event(cluster: &Cluster, reason: &str, text: &str) {
    eventually(&format!("an event says {text:?}"), async || {
        assert!(
            cluster.instances().len() <= 3,
            "{} nodes were launched for one pod",
            cluster.instances().len()
        );
        let mut messages = cluster.events(reason).await.into_iter().filter_map(|event| event.message);
        messages.find(|message| message.contains(text)).context("none does")
    })
    .await;
}

async fn wait_for_answer(cluster: &Cluster, args: &str, text: &str) {
    eventually(&format!("`tenon {args}` says {text:?}"), async || {
        let mut command = tenon_sandbox::tenon()?;
        command.args(args.split(' ')).env("KUBECONFIG", cluster.control_plane().kubeconfig());
        let output = String::from_utf8(command.output().await?.stdout)?;
        ensure!(output.contains(text), "it says {output}");
        Ok(())
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pod_that_misses_a_smaller_node_runs_on_the_next() {
    let cluster = start(Alteration { less_millicores: 500, ..Alteration::default() }).await;
    let cause = "has 1430m of allocatable cpu, where 1930m was expected";
    wait_for_event(&cluster, "NodesDiffer", cause).await;
    cluster.wait_until_running("inflate", 1).await;
    wait_for_answer(&cluster, "doctor", cause).await;
    assert_eq!(Vec::from_iter(cluster.instances().iter().map(|it| it.instance_type.vcpus)), [2, 4]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_taint_on_every_new_node_stops_the_launches_and_is_named_until_the_class_is_edited() {
    let taint = Some("example.com/unwanted=true:NoExecute".to_owned());
    let cluster = start(Alteration { taint, ..Alteration::default() }).await;
    let cause = "the taint example.com/unwanted=true";
    wait_for_event(&cluster, "FailedScheduling", cause).await;
    wait_for_event(&cluster, "NodesDiffer", cause).await;
    wait_for_answer(&cluster, "doctor", cause).await;
    let pod = cluster.pods("inflate").await.remove(0).metadata.name.unwrap();
    wait_for_answer(&cluster, &format!("explain pod {pod}"), cause).await;

    let (class, _) = DEFAULT_POOL.split_once("---\n").unwrap();
    let edited = format!("{class}  tags: {{mended: 'yes'}}\n");
    let manifest = tempfile::NamedTempFile::with_suffix(".yaml").unwrap();
    for (class, outcome) in
        [(class, "1 pod that would be unschedulable anyway"), (edited.as_str(), "1 new node")]
    {
        std::fs::write(manifest.path(), class).unwrap();
        wait_for_answer(&cluster, &format!("simulate -f {}", manifest.path().display()), outcome).await;
    }
    assert_eq!(cluster.instances().len(), 2);

    cluster.machines().alter_new_nodes(Alteration::default());
    cluster.apply(&edited).await;
    cluster.wait_until_running("inflate", 1).await;
    assert_eq!(cluster.instances().len(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn launches_back_off_for_a_pod_that_keeps_missing_its_nodes_for_a_cause_that_is_not_learnt() {
    // Kubernetes' own taints tell of one node's state.
    let taint = Some("node.kubernetes.io/out-of-service:NoSchedule".to_owned());
    let cluster = start(Alteration { taint, ..Alteration::default() }).await;
    let cause = "the last one had the taint node.kubernetes.io/out-of-service, which they do not tolerate";
    wait_for_event(&cluster, "LaunchesBackedOff", cause).await;
    wait_for_event(&cluster, "FailedScheduling", cause).await;
    wait_for_answer(&cluster, "doctor", cause).await;
    let pod = cluster.pods("inflate").await.remove(0).metadata.name.unwrap();
    wait_for_answer(&cluster, &format!("explain pod {pod}"), cause).await;
    assert_eq!(cluster.instances().len(), 3);
}
