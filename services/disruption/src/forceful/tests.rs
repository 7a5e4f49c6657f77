use std::sync::Arc;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::core::DeserializeGuard;
use kube::runtime::watcher;
use serde_json::json;
use tenon_cluster::Ownership;
use tenon_crds::{NodeClaim, NodePool, NodePoolSpec, annotations, labels};

use super::decide::{Context, Verdict, decide};
use super::expiry::ExpiryRules;
use super::state::{Effect, Event, Forceful};
use crate::fixtures::now;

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
            "metadata": {"name": format!("{pool}-{index}"), "labels": {labels::NODE_POOL: pool}},
            "spec": {"providerID": format!("{pool}-{index}")},
            "status": {"conditions": [{"type": kind, "status": status, "lastTransitionTime": at(0)}]},
        })
    };
    serde_json::from_value((0..count).map(node).collect()).unwrap()
}

fn context<'a>(claim: &'a NodeClaim, nodes: &'a [Node]) -> Context<'a> {
    Context {
        claims: vec![claim],
        nodes: nodes.iter().collect(),
        repairs: true,
        reports_blocked: true,
        expiry: &LEADING_FROM_THE_START,
    }
}

fn verdict(context: &Context<'_>, minute: i64) -> &'static str {
    match decide(context, at(minute)).pop().map(|decision| decision.verdict) {
        Some(Verdict::Expire(_)) => "expire",
        Some(Verdict::Repair(_)) => "repair",
        Some(Verdict::RepairBlocked(..)) => "blocked",
        None => "stay",
    }
}

#[test]
fn a_claim_expires_once_by_its_own_lifetime() {
    let mut hourly = claim("1h");
    assert_eq!([59, 60].map(|minute| verdict(&context(&hourly, &[]), minute)), ["stay", "expire"]);
    assert_eq!(verdict(&context(&claim("Never"), &[]), 1_000_000), "stay");
    assert_eq!(verdict(&context(&claim("99999999999h"), &[]), 1_000_000), "stay");
    hourly.metadata.deletion_timestamp = Some(Time(at(60)));
    assert_eq!(verdict(&context(&hourly, &[]), 61), "stay");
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
    verdict(&Context { expiry: &expiry, ..context(&claim("1h"), &[]) }, 100)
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
        let context = Context {
            claims: claims.iter().collect(),
            nodes: Vec::new(),
            expiry,
            repairs: false,
            reports_blocked: true,
        };
        Vec::from_iter(decide(&context, at(500)).iter().map(|decision| decision.claim.name_any()))
    };
    assert_eq!(going(&claims), ["1h"]);
    claims[1].metadata.deletion_timestamp = Some(Time(at(500)));
    assert!(going(&claims).is_empty());
}

#[test]
fn each_symptom_is_tolerated_for_its_time() {
    let first_repair = |condition| {
        let (claim, nodes) = (claim("Never"), nodes("web", 1, 1, condition));
        (0..60).find(|&minute| verdict(&context(&claim, &nodes), minute) == "repair")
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
    assert_eq!(verdict(&Context { repairs: false, ..context(&claim, &nodes) }, 60), "stay");
}

#[test]
fn repair_is_blocked_while_over_a_fifth_of_the_pool_is_unhealthy() {
    let among = |claim: &NodeClaim, count, affected| {
        let nodes = [nodes("web", count, affected, "Ready=False"), nodes("other", 50, 0, "")].concat();
        verdict(&context(claim, &nodes), 60)
    };
    let mut lasting = claim("Never");
    assert_eq!(
        [among(&lasting, 10, 2), among(&lasting, 10, 3), among(&lasting, 11, 3)],
        ["repair", "blocked", "repair"]
    );
    assert_eq!(among(&claim("1h"), 10, 3), "expire");

    lasting.labels_mut().clear();
    assert_eq!(
        [among(&lasting, 20, 14), among(&lasting, 20, 15)],
        ["repair", "blocked"],
        "the cluster counts"
    );
}

#[test]
fn a_drain_that_is_stuck_on_a_broken_node_is_cut_short_once() {
    let (mut claim, nodes) = (claim("Never"), nodes("web", 1, 1, "Ready=Unknown"));
    claim.metadata.deletion_timestamp = Some(Time(at(5)));
    claim.annotations_mut().insert(annotations::TERMINATION_TIMESTAMP.into(), at(40).to_string());
    assert_eq!([39, 40].map(|minute| verdict(&context(&claim, &nodes), minute)), ["repair", "stay"]);
}

const ROUND: Event = Event::Round { is_leader: true, can_replace_nodes: true };

fn listed<K>(objects: Vec<K>) -> impl Iterator<Item = Arc<watcher::Event<K>>> {
    objects.into_iter().map(watcher::Event::InitApply).chain([watcher::Event::InitDone]).map(Arc::new)
}

/// Its watches show the pool `web` with this claim and these nodes.
fn synced(claim: NodeClaim, nodes: Vec<Node>) -> Forceful {
    let pools =
        listed(vec![DeserializeGuard(Ok(NodePool::new("web", NodePoolSpec::default())))]).map(Event::Pool);
    let claims = listed(vec![DeserializeGuard(Ok(claim))]).map(Event::Claim);
    let mut state = Forceful::new(Ownership::Everything, true);
    for event in pools
        .chain(claims)
        .chain(listed(nodes).map(Event::Node))
        .chain(listed(Vec::new()).map(Event::Namespace))
    {
        assert_eq!(state.step(event, now(0)), []);
    }
    state
}

fn enforces(state: &mut Forceful, event: Event, second: i64) -> bool {
    matches!(state.step(event, now(second))[..], [Effect::Enforce(_)])
}

#[test]
fn an_expiry_that_falls_into_a_break_is_left_to_the_budgets() {
    for (event, expires) in [
        (ROUND, true),
        (Event::TermChanged { is_leader: true }, false),
        (Event::Round { is_leader: false, can_replace_nodes: true }, false),
        (Event::Round { is_leader: true, can_replace_nodes: false }, false),
    ] {
        let mut state = synced(claim("1h"), Vec::new());
        assert!(!enforces(&mut state, ROUND, 0));
        assert_eq!(enforces(&mut state, event, 3601), expires);
        assert_eq!(enforces(&mut state, ROUND, 3602), expires);
    }
}

#[test]
fn an_expiry_that_falls_into_a_freeze_is_left_to_the_budgets() {
    for (thaw, expires) in [(3000, true), (3700, false)] {
        let mut state = synced(claim("1h"), Vec::new());
        let until = json!({annotations::FROZEN_UNTIL: now(thaw).time});
        let frozen =
            serde_json::from_value(json!({"metadata": {"name": "kube-system", "annotations": until}}));
        state.step(Event::Namespace(Arc::new(watcher::Event::Apply(frozen.unwrap()))), now(0));
        let rounds = [0, 3000, 3601, 3700].map(|second| enforces(&mut state, ROUND, second));
        assert_eq!(rounds, [false, false, expires, expires]);
    }
}

#[test]
fn only_a_leader_has_rounds_and_it_waits_longer_after_a_failure() {
    let mut state = synced(claim("Never"), nodes("web", 1, 1, "Ready=False"));
    let mut step = |event| state.step(event, now(3600));
    let after = |seconds| [Effect::ScheduleRound(Duration::from_secs(seconds))];
    assert_eq!(step(Event::TermChanged { is_leader: false }), []);
    assert_eq!(step(Event::TermChanged { is_leader: true }), after(0));
    assert_eq!(step(Event::Round { is_leader: false, can_replace_nodes: true }), after(1));
    assert!(matches!(step(ROUND)[..], [Effect::Enforce(_)]));
    assert_eq!(step(Event::Enforced(Err(anyhow::anyhow!("timed out")))), after(10));
    assert_eq!(step(Event::Enforced(Ok(()))), after(1));
}

#[test]
fn a_blocked_repair_is_reported_once_a_minute() {
    let mut state = synced(claim("Never"), nodes("web", 10, 3, "Ready=False"));
    assert_eq!([3600, 3659, 3660].map(|second| enforces(&mut state, ROUND, second)), [true, false, true]);
}
