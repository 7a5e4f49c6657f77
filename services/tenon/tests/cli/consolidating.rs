//! `--consolidate`, `--catalog` and warnings, as scripts read them.

use std::io::Write;
use std::process::Output;

use serde_json::{Value, json};

use crate::{POOL, WEB, documents, plan, plan_command, plan_with, report, stderr, stdout};

/// A node in Ireland that could be half its size, and has no NodeClaim.
const DUMP: &str = "\
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]
---
apiVersion: v1
kind: Node
metadata:
  name: one
  labels:
    karpenter.sh/nodepool: general
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: m5.xlarge
    topology.kubernetes.io/zone: eu-west-1a
status: {allocatable: {cpu: 4, memory: 14Gi, pods: 29}}
---
apiVersion: v1
kind: Pod
metadata: {name: web}
spec: {nodeName: one, containers: [{name: app, resources: {requests: {cpu: 1}}}]}
";

const DISCOUNT: &str = "\
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata: {name: discount}
spec: {requirements: [], priceAdjustment: -50%}
";

fn catalog() -> String {
    let entry = |name: &str, cpus: u32| {
        let machine = json!({
            "name": name, "arch": "amd64", "vcpus": cpus, "memoryMib": cpus * 4096, "soldOnDemand": true,
            "interfaces": 3, "addressesPerInterface": 10,
        });
        json!({"machine": machine, "zones": ["eu-west-1a"], "onDemandPrice": f64::from(cpus) / 10.0})
    };
    let file = json!({
        "kind": "tenon.sh/aws-catalog", "version": 1, "region": "eu-west-1", "exportedAt": "2026-01-01T00:00:00Z",
        "zones": {"eu-west-1a": "euw1-az1"}, "instanceTypes": [entry("m5.large", 2), entry("m5.xlarge", 4)],
    });
    file.to_string()
}

fn run(input: &str, catalog: Option<&str>, flags: &[&str]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let mut command = plan_command();
    command.current_dir(&folder).args(["-f", "-", "-o", "json"]).args(flags);
    if let Some(text) = catalog {
        std::fs::write(folder.path().join("mine.json"), text).unwrap();
        command.args(["--catalog", "mine.json"]);
    }
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

#[test]
fn the_json_report_has_the_moves_at_the_users_own_prices() {
    let mut report = report(&run(DUMP, Some(&catalog()), &["--consolidate"]));
    report.as_object_mut().unwrap().remove("warnings").unwrap();
    let pool = &report.as_object_mut().unwrap().remove("pools").unwrap()[0];
    assert_eq!([&pool["pricePerHour"], &pool["savingPerHour"]], [0.4, 0.2]);
    assert_eq!([&pool["before"]["cpuAllocatable"], &pool["after"]["cpuAllocatable"]], [4000, 1930]);
    let expected = json!({
        "moves": [{
            "reason": "Underutilized", "nodePool": "general", "evictions": 1, "savingPerHour": 0.2,
            "nodes": [{
                "name": "one", "instanceType": "m5.xlarge", "zone": "eu-west-1a", "capacityType": "on-demand",
                "pricePerHour": 0.4, "priceEstimated": false, "pods": ["default/web"],
            }],
            "replacements": [{
                "nodePool": "general", "instanceType": "m5.large", "zone": "eu-west-1a", "capacityType": "on-demand",
                "pricePerHour": 0.2, "priceEstimated": false, "alternatives": [], "podCount": 1,
            }],
        }],
        "pacing": [{
            "nodePool": "general", "reason": "Underutilized", "nodes": 1, "atOnce": 1, "waves": 1,
            "limitedBy": "budget 1 of NodePool general allows 1 node at a time",
            "oversizedMoves": 0, "savingPerHour": 0.2,
        }],
        "stays": [], "firstWave": ["one"], "unpriced": [], "pricePerHour": 0.4, "savingPerHour": 0.2,
        "priceEstimated": false, "leftOut": [],
    });
    assert_eq!(report, expected);
}

#[test]
fn running_nodes_are_priced_with_overlays_and_the_node_price() {
    let flags = ["--consolidate", "--node-price", "0.05"];
    let report = report(&run(&documents(&[DUMP, DISCOUNT]), Some(&catalog()), &flags));
    assert_eq!([&report["pricePerHour"], &report["savingPerHour"]], [0.25, 0.1]);
}

#[test]
fn without_its_catalog_another_region_has_no_prices_and_no_saving() {
    let output = run(DUMP, None, &["--consolidate"]);
    let report = report(&output);
    assert_eq!((&report["unpriced"], &report["savingPerHour"]), (&json!(["one"]), &json!(0.0)));
    let only_move = &report["moves"][0];
    assert_eq!(only_move["replacements"][0]["zone"], "eu-west-1a");
    assert_eq!(
        [&only_move["savingPerHour"], &only_move["replacements"][0]["pricePerHour"]],
        [&Value::Null; 2]
    );
    assert!(output.status.success() && stderr(&output).contains("--catalog"));

    let summary = stdout(&plan_with(DUMP, &["--consolidate"]));
    assert!(summary.contains("What that saves is not known."), "{summary}");
    assert!(
        summary.contains("tenon catalog export --region eu-west-1") && !summary.contains("$0"),
        "{summary}"
    );
}

#[test]
fn spot_nodes_count_at_the_catalogs_spot_prices_or_not_at_all() {
    let dump = DUMP.replace("capacity-type: on-demand", "capacity-type: spot");
    let dump = &dump[..dump.rfind("---").unwrap()];
    let mut priced: Value = serde_json::from_str(&catalog()).unwrap();
    priced["instanceTypes"][1]["machine"]["soldAsSpot"] = json!(true);
    let without = report(&run(dump, Some(&priced.to_string()), &["--consolidate"]));
    assert_eq!((&without["unpriced"], &without["savingPerHour"]), (&json!(["one"]), &json!(0.0)));

    priced["instanceTypes"][1]["spotPrices"] = json!({"eu-west-1a": 0.15});
    let with = report(&run(dump, Some(&priced.to_string()), &["--consolidate"]));
    assert_eq!((&with["unpriced"], &with["savingPerHour"]), (&json!([]), &json!(0.15)));
}

#[test]
fn a_plain_plan_takes_a_catalog_too_and_a_broken_one_is_named() {
    let input = documents(&[&POOL.replace("c5.xlarge", "m5.xlarge"), WEB]);
    let node = &report(&run(&input, Some(&catalog()), &[]))["nodes"][0];
    assert_eq!((&node["zone"], &node["pricePerHour"]), (&json!("eu-west-1a"), &json!(0.4)));

    let broken = run(&input, Some("{"), &[]);
    assert_eq!(broken.status.code(), Some(2));
    assert!(stderr(&broken).starts_with("error: mine.json: it is not a catalog"), "{}", stderr(&broken));
}

#[test]
fn many_warnings_are_one_line_and_the_json_has_them_all() {
    let workloads: Vec<_> =
        (1..=7).map(|number| WEB.replace("name: web", &format!("name: web-{number}"))).collect();
    let output = plan(format!("{POOL}---\n{}", workloads.join("---\n")));
    let text = stderr(&output);
    let [line] = text.lines().filter(|line| line.starts_with("warning: ")).collect::<Vec<_>>()[..] else {
        panic!("{text}")
    };
    assert!(output.status.success() && line.ends_with("Deployment default/web-5, and 2 more"), "{line}");
    let warning = &report(&output)["warnings"][0];
    assert_eq!(warning["code"], "NoPodDisruptionBudget");
    assert_eq!(warning["workloads"].as_array().unwrap().len(), 7);
}
