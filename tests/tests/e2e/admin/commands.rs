//! What each command says of a cluster with two nodes, each filled by one pod.

use std::process::Stdio;

use anyhow::ensure;
use kube::ResourceExt;
use serde_json::{Value, json};
use tenon_e2e::{Cluster, eventually, within_deadline};
use tenon_sandbox::Service;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{FIXTURE, Run, command, inflate, tenon};

const POOL: usize = 0;
const CLASS: usize = 1;

fn fixture(document: usize) -> &'static str {
    FIXTURE.split("---\n").nth(document).unwrap()
}

#[track_caller]
fn assert_price(price: &Value, expected: f64) {
    assert!((price.as_f64().unwrap() - expected).abs() < 1e-9, "{price} is not {expected}");
}

/// The admin service's watches may trail the test's.
async fn answer_when(cluster: &Cluster, args: &str, holds: impl Fn(&Value) -> bool) -> Value {
    eventually(&format!("`tenon {args}` has the answer"), async || {
        let run = tenon(cluster, &format!("{args} -o json")).await;
        let answer = serde_json::from_str(&run.stdout).unwrap_or_default();
        ensure!(holds(&answer), "{run:?}");
        Ok(answer)
    })
    .await
}

async fn settled_nodes(cluster: &Cluster) -> Vec<Value> {
    let is_full = |node: &Value| node["phase"] == "NODE_PHASE_RUNNING" && node["requested"]["cpus"] == 1.0;
    let two = |nodes: &Vec<Value>| nodes.len() == 2 && nodes.iter().all(is_full);
    let listed = answer_when(cluster, "nodes", |listed| listed["nodes"].as_array().is_some_and(two)).await;
    listed["nodes"].as_array().unwrap().clone()
}

pub async fn status_nodes_and_cost_agree(cluster: &Cluster) {
    let nodes = settled_nodes(cluster).await;
    let bill = 2.0 * nodes[0]["pricePerHour"].as_f64().unwrap();
    assert!(bill > 0.0);
    let name = cluster.nodes().await[0].name_any();
    tenon(cluster, "nodes --pool small").await.expect(0, &[&name, "c5.large", "█████░░░░░", "2 nodes"]);
    tenon(cluster, "nodes --pool other").await.expect(2, &["there is no NodePool other"]);

    let status = answer_when(cluster, "status", |status| status["pendingPods"] == 0).await;
    assert_price(&status["pricePerHour"], bill);
    assert_eq!(status["outlook"], json!({"launches": [], "unschedulable": [], "moves": []}));
    let leaders =
        status["replicas"].as_array().unwrap().iter().filter(|replica| replica["role"] == "ROLE_LEADER");
    assert_eq!(leaders.map(|leader| &leader["service"]).collect::<Vec<_>>(), ["scheduler", "disruption"]);
    tenon(cluster, "status").await.expect(0, &["shard (1/1)", "small", "2 nodes", "0 pending pods"]);

    let cost = tenon(cluster, "cost -o json").await.json();
    assert_price(&cost["pools"][0]["pricePerHour"], bill);
    // The pods request some CPU and no memory.
    let used = bill / nodes[0]["allocatable"]["cpus"].as_f64().unwrap() / 2.0;
    assert_price(&cost["namespaces"][0]["pricePerHour"], used);
    assert_price(&cost["idlePerHour"], bill - used);
    tenon(cluster, "cost").await.expect(0, &["IDLE $/HOUR", "default", &format!("Spend: ${bill:.4}")]);
    tenon(cluster, "cost --by app,zone").await.expect(0, &["APP", "inflate", "$/MONTH"]);
    tenon(cluster, "cost --by teem").await.expect(0, &["no pod, Namespace or node has the label teem"]);
    let row = format!("Deployment default/inflate,2,2,2,0,{bill:.6},{:.6},false", bill - used);
    tenon(cluster, "cost --by workload -o csv").await.expect(0, &["workload,nodes,pods", &row]);
    tenon(cluster, "completion bash").await.expect(0, &["simulate", "--watch"]);
}

pub async fn simulations_change_nothing(cluster: &Cluster) {
    let kubeconfig = cluster.control_plane().kubeconfig();
    let table = async |manifest: &str| Run::of(command(kubeconfig, "simulate -f -"), manifest).await;
    // The numbers of new nodes and of drifted nodes, and the bill afterwards in nodes of today.
    let effect = async |manifest: &str| {
        let simulation = Run::of(command(kubeconfig, "simulate -o json -f -"), manifest).await.json();
        let launches = simulation["outlook"]["launches"].as_array().unwrap().iter();
        let [now, then] =
            ["currentPricePerHour", "projectedPricePerHour"].map(|key| simulation[key].as_f64().unwrap());
        let launched: u64 = launches.map(|launch| launch["nodes"].as_u64().unwrap()).sum();
        (launched, simulation["drifted"].as_array().unwrap().len(), (2.0 * then / now).round())
    };
    assert_eq!(effect(&format!("{FIXTURE}---\n{}", inflate(2))).await, (0, 0, 2.0));
    assert_eq!(effect(&format!("\u{feff}{}", inflate(5).replace('\n', "\r\n"))).await, (3, 0, 5.0));
    assert_eq!(effect(&inflate(1)).await, (0, 0, 1.0));
    assert_eq!(effect(&inflate(0).replace("  replicas: 0\n", "")).await, (0, 0, 2.0));
    assert_eq!(effect(&inflate(2).replace("cpu: 1", "cpu: 500m")).await, (0, 0, 1.0));
    assert_eq!(effect(&format!("{}  tags: {{team: web}}\n", fixture(CLASS))).await, (2, 2, 2.0));

    let larger = fixture(POOL).replace("c5.large", "c5.xlarge");
    table(&larger).await.expect(0, &["RequirementsDrifted", "c5.xlarge", "1 new node, 2 drifted nodes"]);
    table(&inflate(1).replace("cpu: 1", "cpu: 64"))
        .await
        .expect(1, &["Unschedulable: 1 pod (default/inflate)"]);
    table(&larger).await.expect(0, &["WOULD ROLL OUT", "EVICTIONS", "about 3m"]);
    let unknown_zone = fixture(POOL)
        .replace("{name: small}", "{name: small, annotations: {tenon.sh/budget-time-zone: Mars}}");
    table(&unknown_zone).await.expect(1, &["Problem: NodePool small", "Mars"]);
    let negative = inflate(1).replace("replicas: 1", "replicas: -1");
    table(&negative).await.expect(2, &["standard input: Deployment default/inflate: spec.replicas"]);
    assert_eq!(cluster.instances().len(), 2);
}

pub async fn pods_and_nodes_are_explained(cluster: &Cluster) {
    let running = &cluster.pods("inflate").await[0];
    let node = running.spec.as_ref().unwrap().node_name.clone().unwrap();
    tenon(cluster, &format!("explain pod {}", running.name_any())).await.expect(0, &["is bound to", &node]);
    tenon(cluster, "explain pod nowhere/web").await.expect(2, &["there is no pod nowhere/web"]);

    cluster.apply(&inflate(1).replace("inflate", "huge").replace("cpu: 1", "cpu: 64")).await;
    answer_when(cluster, "status", |status| status["outlook"]["unschedulable"][0]["pods"] == 1).await;
    let explain = format!("explain pod default/{}", cluster.pods("huge").await[0].name_any());
    let huge =
        answer_when(cluster, &explain, |pod| pod["decisions"][0]["action"] == "FailedScheduling").await;
    assert_eq!(
        (&huge["state"], &huge["obstacles"][0]["pool"]),
        (&json!("POD_STATE_UNSCHEDULABLE"), &json!("small"))
    );
    tenon(cluster, &explain).await.expect(0, &["No NodePool can launch", "CPU"]);
    tenon(cluster, "explain workload huge").await.expect(0, &["Deployment default/huge", "1 pending", "CPU"]);
    tenon(cluster, "explain pool small")
        .await
        .expect(0, &["it can launch nodes", "budget 1 of NodePool small"]);
    let unrelated =
        Run::of(command(cluster.control_plane().kubeconfig(), "simulate -f -"), fixture(POOL)).await;
    unrelated.expect(0, &["Not counted: 1 pod"]);
    cluster.kubectl("delete deployment huge").await;

    let explain = format!("explain node {node}");
    let reason = "it stays, because no cheaper nodes hold its pods";
    answer_when(cluster, &explain, |node| node["disruptionReason"] == reason).await;
    tenon(cluster, &explain).await.expect(0, &["for 1 pending pod of default/inflate", "Launching"]);
    tenon(cluster, "explain node gone").await.expect(2, &["there is no Node or NodeClaim gone"]);
}

pub async fn a_paused_pool_holds_a_replacement_up(cluster: &Cluster) {
    let mut watch = command(cluster.control_plane().kubeconfig(), "decisions --watch -o json");
    let mut watch = watch.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut next = async |action: &str| loop {
        let line = within_deadline(action, lines.next_line()).await.unwrap().unwrap();
        let decision: Value = serde_json::from_str(&line).unwrap();
        if decision["action"] == action {
            return decision;
        }
    };
    next("Launching").await;

    let annotation = async || {
        cluster.kubectl(r"get nodepool small -o jsonpath={.metadata.annotations.tenon\.sh/paused}").await
    };
    tenon(cluster, "pause provisioning disruption").await.expect(0, &["small", "created later"]);
    assert_eq!(annotation().await, "provisioning,disruption");
    assert!(
        next("Paused").await["message"]
            .as_str()
            .unwrap()
            .starts_with("admin paused provisioning and disruption")
    );
    let resumed = tenon(cluster, "resume provisioning --pool small -o json").await.json();
    assert_eq!(
        resumed["pools"],
        json!([{"pool": "small", "paused": ["ACTIVITY_DISRUPTION"], "changed": true}])
    );
    tenon(cluster, "pause disruption --pool other").await.expect(2, &["there is no NodePool other"]);

    let old = &settled_nodes(cluster).await[0];
    let [node, claim] = ["name", "claim"].map(|key| old[key].as_str().unwrap());
    let is_held_up = |asked: &Value| asked["holdups"][0].as_str().is_some_and(|why| why.contains("paused"));
    answer_when(cluster, &format!("replace {node}"), is_held_up).await;
    tenon(cluster, &format!("replace {claim}")).await.expect(0, &["was already marked", "Held up"]);
    assert_eq!(next("ReplacementRequested").await["name"], claim);

    tenon(cluster, "resume disruption").await.expect(0, &["small"]);
    assert_eq!(annotation().await, "");
    assert!(next("Launching").await["message"].as_str().unwrap().contains("Drifted"));
    eventually("the old node is gone", async || {
        ensure!(cluster.claims().await.iter().all(|other| other.name_any() != claim));
        Ok(())
    })
    .await;
    tenon(cluster, &format!("decisions {claim}")).await.expect(0, &["Launching", "admin asked for it"]);
}

pub async fn a_freeze_is_set_shown_and_lifted(cluster: &Cluster) {
    tenon(cluster, "pause provisioning --until 1h").await.expect(2, &["only of disruption"]);
    tenon(cluster, "pause disruption --until 1h").await.expect(0, &["No node is disrupted before"]);
    let schedule = async |zone: &str| {
        let mut pause =
            command(cluster.control_plane().kubeconfig(), &format!("pause disruption --time-zone {zone}"));
        pause.args(["--schedule", "@daily for 48h"]);
        Run::of(pause, "").await
    };
    schedule("Europe/Berln").await.expect(2, &["is not an IANA time zone"]);
    schedule("Europe/Berlin").await.expect(0, &["with no end in sight"]);
    tenon(cluster, "resume disruption").await.expect(0, &["by its schedule @daily for 48h (Europe/Berlin)"]);
    answer_when(cluster, "status", |status| status["freeze"]["frozen"] == true).await;
    tenon(cluster, "status").await.expect(0, &["No node is disrupted", "0: the cluster is frozen"]);
    tenon(cluster, "resume disruption --schedule").await.expect(0, &["Not frozen"]);
}

/// Only a real API server shows that a refused eviction names its budget.
pub async fn a_stuck_drain_is_found_with_one_command(cluster: &Cluster) {
    let pod = cluster.wait_until_running("inflate", 2).await.remove(0);
    cluster.kubectl("create poddisruptionbudget strict --selector=app=inflate --min-available=2").await;
    let mut watch = command(cluster.control_plane().kubeconfig(), "status --watch -o json");
    let mut watch = watch.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();

    let node = pod.spec.as_ref().unwrap().node_name.clone().unwrap();
    cluster.kubectl(&format!("delete node {node} --wait=false")).await;
    while !within_deadline("the watch shows the drain", lines.next_line())
        .await
        .unwrap()
        .unwrap()
        .contains("StuckDrain")
    {}
    let causes = ["The disruption budget strict needs 2 healthy pods", &pod.name_any(), "no deadline"];
    for command in ["status", "doctor", &format!("explain node {node}")] {
        tenon(cluster, command).await.expect(0, &causes);
    }
    cluster.kubectl("delete poddisruptionbudget strict").await;
    cluster.kubectl(&format!("wait --for=delete node/{node} --timeout=5m")).await;
}

pub async fn the_doctor_finds_every_fault_at_once(cluster: &Cluster) {
    tenon(cluster, "doctor").await.expect(0, &["is valid until", "NodePool/small", "0 errors"]);

    let empty =
        fixture(CLASS).replace("default", "empty").replace("discovery: sandbox", "discovery: nothing");
    cluster.apply(&empty).await;
    cluster.apply(&fixture(POOL).replace("small", "orphan").replace("name: default", "name: missing")).await;
    cluster.cloud().deny_action("ec2:CreateFleet");
    answer_when(cluster, "doctor", |diagnosis| {
        let findings = diagnosis["findings"].as_array().into_iter().flatten();
        let errors: Vec<_> = findings.filter(|found| found["severity"] == "SEVERITY_ERROR").collect();
        let is_found = |subject: &&str| errors.iter().any(|found| found["subject"] == *subject);
        ["EC2NodeClass/empty", "NodePool/orphan", "ec2:CreateFleet"].iter().all(is_found)
    })
    .await;
    tenon(cluster, "doctor").await.expect(1, &["error", "does not exist"]);
    cluster.cloud().allow_action("ec2:CreateFleet");
}

pub async fn shadow_mode_shows_and_refuses(cluster: &mut Cluster) {
    cluster.wait_until_running("inflate", 2).await;
    Service::ALL.iter().for_each(|service| cluster.kill(*service));
    cluster.set_env("SHADOW", "true");
    cluster.restart(Service::Launcher).unwrap();
    cluster.restart(Service::Admin).unwrap();
    cluster.scale("inflate", 3).await;

    let status =
        answer_when(cluster, "status", |status| status["outlook"]["launches"][0]["nodes"] == 1).await;
    assert_eq!((&status["mode"], &status["pendingPods"]), (&json!("MODE_SHADOW"), &json!(1)));
    tenon(cluster, "status").await.expect(0, &["shadow mode", "WOULD LAUNCH"]);
    let pods = cluster.pods("inflate").await;
    let pending = pods.iter().find(|pod| pod.spec.as_ref().unwrap().node_name.is_none()).unwrap();
    tenon(cluster, &format!("explain pod {}", pending.name_any())).await.expect(0, &["would get a c5.large"]);
    tenon(cluster, "pause disruption").await.expect(2, &["shadow mode"]);
}
