use std::sync::LazyLock;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::core::DeserializeGuard;
use serde_json::json;
use tenon_crds::{NodeClaim, NodePool, NodePoolSpec, annotations, labels};

use super::decide::{Scene, Verdict, decide};
use super::expiry::ExpiryRules;

static LEADING_FROM_THE_START: LazyLock<ExpiryRules> = LazyLock::new(|| ExpiryRules::new(at(0)));

fn at(minute: i64) -> Timestamp {
    Timestamp::from_second(minute * 60).unwrap()
}

/// The claim of node 0 of the pool `web`, made at minute 0.
fn claim(expire_after: &str) -> NodeClaim {
    serde_json::from_value(json!({
        "metadata": {"creationTimestamp": at(0), "labels": {labels::NODE_POOL: "web"}},
        "spec": {"nodeClassRef": {}, "requirements": [], "expireAfter": expire_after},
        "status": {"providerID": "web-0"},
    }))
    .unwrap()
}

/// The first `affected` have shown `condition`, as in `Ready=False`, since minute 0.
fn nodes(pool: &str, count: usize, affected: usize, condition: &str) -> Vec<Node> {
    let node = |index| {
        let (kind, status) = if index < affected { condition } else { "Ready=True" }.split_once('=').unwrap();
        json!({
            "metadata": {"labels": {labels::NODE_POOL: pool}},
            "spec": {"providerID": format!("{pool}-{index}")},
            "status": {"conditions": [{"type": kind, "status": status, "lastTransitionTime": at(0)}]},
        })
    };
    serde_json::from_value((0..count).map(node).collect()).unwrap()
}

fn scene<'a>(claim: &'a NodeClaim, nodes: &'a [Node]) -> Scene<'a> {
    Scene {
        claims: vec![claim],
        nodes: nodes.iter().collect(),
        repairs: true,
        expiry: &LEADING_FROM_THE_START,
    }
}

fn verdict(scene: &Scene<'_>, minute: i64) -> &'static str {
    match decide(scene, at(minute)).pop().map(|decision| decision.verdict) {
        Some(Verdict::Expire(_)) => "expire",
        Some(Verdict::Repair(_)) => "repair",
        Some(Verdict::HoldRepair(..)) => "hold",
        None => "stay",
    }
}

#[test]
fn a_claim_expires_once_by_its_own_lifetime() {
    let mut hourly = claim("1h");
    assert_eq!([59, 60].map(|minute| verdict(&scene(&hourly, &[]), minute)), ["stay", "expire"]);
    assert_eq!(verdict(&scene(&claim("Never"), &[]), 1_000_000), "stay");
    assert_eq!(verdict(&scene(&claim("99999999999h"), &[]), 1_000_000), "stay");
    hourly.metadata.deletion_timestamp = Some(Time(at(60)));
    assert_eq!(verdict(&scene(&hourly, &[]), 61), "stay");
}

/// The verdict at minute 100 on a claim that expires at minute 60. The leader began at the first of the minutes, and
/// saw this annotation on the pool at each.
fn verdict_after(history: &[(i64, &str, &str)]) -> &'static str {
    let mut expiry = ExpiryRules::new(at(history[0].0));
    for &(minute, key, value) in history {
        let mut pool = NodePool::new("web", NodePoolSpec::default());
        pool.annotations_mut().insert(key.into(), value.into());
        expiry.observe([&DeserializeGuard(Ok(pool))].into_iter(), at(minute));
    }
    verdict(&Scene { expiry: &expiry, ..scene(&claim("1h"), &[]) }, 100)
}

#[test]
fn a_pause_an_unreadable_setting_and_a_pools_own_choice_keep_expiry_from_ignoring_budgets() {
    for (key, value, expected) in [
        (annotations::PAUSED, "provisioning", "stay"),
        (annotations::PAUSED, "disruption", "stay"),
        (annotations::PAUSED, "disruptoin", "stay"),
        (annotations::EXPIRE_WITHIN_BUDGETS, "false", "expire"),
        (annotations::EXPIRE_WITHIN_BUDGETS, "true", "stay"),
        (annotations::EXPIRE_WITHIN_BUDGETS, "yes", "stay"),
    ] {
        assert_eq!(verdict_after(&[(0, key, value)]), expected, "{key}={value}");
    }
}

#[test]
fn an_expiry_during_a_pause_or_before_this_leader_is_left_to_the_budgets() {
    let paused = |minute, value| (minute, annotations::PAUSED, value);
    assert_eq!([59, 61].map(|start| verdict_after(&[paused(start, "")])), ["expire", "stay"]);
    let resumed_at = |minute| verdict_after(&[paused(0, "disruption"), paused(minute, ""), paused(100, "")]);
    assert_eq!([59, 61].map(resumed_at), ["expire", "stay"]);
}

#[test]
fn claims_without_a_pool_whose_expiry_was_missed_go_one_at_a_time() {
    let mut claims = ["2h", "1h", "3h"].map(|age| {
        let mut claim = claim(age);
        claim.metadata.name = Some(age.to_owned());
        claim
    });
    let expiry = &ExpiryRules::new(at(500));
    let going = |claims: &[NodeClaim]| {
        let scene = Scene { claims: claims.iter().collect(), nodes: Vec::new(), expiry, repairs: false };
        Vec::from_iter(decide(&scene, at(500)).iter().map(|decision| decision.claim.name_any()))
    };
    assert_eq!(going(&claims), ["1h"]);
    claims[1].metadata.deletion_timestamp = Some(Time(at(500)));
    assert!(going(&claims).is_empty());
}

#[test]
fn each_symptom_is_tolerated_for_its_time() {
    let first_repair = |condition| {
        let (claim, nodes) = (claim("Never"), nodes("web", 1, 1, condition));
        (0..60).find(|&minute| verdict(&scene(&claim, &nodes), minute) == "repair")
    };
    let slow =
        ["Ready=False", "Ready=Unknown", "StorageReady=False", "NetworkingReady=False", "KernelReady=False"];
    assert_eq!(slow.map(first_repair), [Some(30); 5]);
    assert_eq!(first_repair("ContainerRuntimeReady=False"), Some(30));
    assert_eq!(first_repair("AcceleratedHardwareReady=False"), Some(10));
    assert_eq!(["KernelReady=Unknown", "DiskPressure=True"].map(first_repair), [None; 2]);
}

#[test]
fn nothing_is_repaired_without_the_gate() {
    let (claim, nodes) = (claim("Never"), nodes("web", 1, 1, "Ready=False"));
    assert_eq!(verdict(&Scene { repairs: false, ..scene(&claim, &nodes) }, 60), "stay");
}

#[test]
fn repair_is_held_while_over_a_fifth_of_the_pool_is_unhealthy() {
    let among = |claim: &NodeClaim, count, affected| {
        let nodes = [nodes("web", count, affected, "Ready=False"), nodes("other", 50, 0, "")].concat();
        verdict(&scene(claim, &nodes), 60)
    };
    let mut lasting = claim("Never");
    assert_eq!(
        [among(&lasting, 10, 2), among(&lasting, 10, 3), among(&lasting, 11, 3)],
        ["repair", "hold", "repair"]
    );
    assert_eq!(among(&claim("1h"), 10, 3), "expire");

    lasting.labels_mut().clear();
    assert_eq!([among(&lasting, 20, 14), among(&lasting, 20, 15)], ["repair", "hold"], "the cluster counts");
}

#[test]
fn a_drain_that_is_stuck_on_a_broken_node_is_cut_short_once() {
    let (mut claim, nodes) = (claim("Never"), nodes("web", 1, 1, "Ready=Unknown"));
    claim.metadata.deletion_timestamp = Some(Time(at(5)));
    claim.annotations_mut().insert(annotations::TERMINATION_TIMESTAMP.into(), at(40).to_string());
    assert_eq!([39, 40].map(|minute| verdict(&scene(&claim, &nodes), minute)), ["repair", "stay"]);
}
