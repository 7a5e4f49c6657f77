use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Node, Pod};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tenon_cluster::Event;
use tenon_crds::{NodeClaim, NodePool, annotations};
use tenon_model::labels::{INITIALIZED, NODE_POOL};
use tenon_model::{ClusterCap, Fleet, Policy};
use tenon_runtime::Now;
use tenon_view::ClusterView;

use super::*;
use crate::cost::Price;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn event<K: DeserializeOwned + Into<Event>>(manifest: Value) -> Event {
    serde_json::from_value::<K>(manifest).unwrap().into()
}

fn class() -> Value {
    json!({"group": "example.com", "kind": "Metal", "name": "racks"})
}

fn pool(name: &str, mut spec: Value) -> Event {
    spec["template"] = json!({"spec": {"nodeClassRef": class(), "requirements": []}});
    event::<NodePool>(json!({"metadata": {"name": name}, "spec": spec}))
}

fn condition(kind: &str, status: &str, reason: &str, message: &str, second: i64) -> Value {
    json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": at(second)})
}

/// Of the pool `web`, made at second 0.
fn claim(name: &str, mut metadata: Value, conditions: Value) -> Event {
    metadata["name"] = json!(format!("claim-{name}"));
    (metadata["creationTimestamp"], metadata["labels"]) = (json!(at(0)), json!({NODE_POOL: "web"}));
    let status = json!({"providerID": name, "imageID": "image-1", "conditions": conditions});
    let spec = json!({"nodeClassRef": class(), "requirements": [], "expireAfter": "Never"});
    event::<NodeClaim>(json!({"metadata": metadata, "spec": spec, "status": status}))
}

fn node_of_size(name: &str, size: Value) -> Event {
    event::<Node>(json!({
        "metadata": {"name": name, "labels": {NODE_POOL: "web", INITIALIZED: "true", "team": "platform"}},
        "spec": {"providerID": name},
        "status": {"allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]},
    }))
}

fn node(name: &str) -> Event {
    node_of_size(name, json!({"cpu": "4", "memory": "8Gi", "pods": "10"}))
}

fn pod(name: &str, node: &str, requests: Value, mut metadata: Value) -> Event {
    let (namespace, name) = name.split_once('/').unwrap();
    (metadata["namespace"], metadata["name"], metadata["uid"]) = (json!(namespace), json!(name), json!(name));
    let containers = json!([{"name": "app", "resources": {"requests": requests}}]);
    event::<Pod>(json!({"metadata": metadata, "spec": {"nodeName": node, "containers": containers}}))
}

fn cluster(policy: Policy, events: impl IntoIterator<Item = Event>, second: i64) -> (ClusterView, Fleet) {
    let mut view = ClusterView::new(policy, Default::default(), Default::default());
    for event in events {
        view.apply(event, at(0));
    }
    let fleet = view.fleet(&[], &Default::default(), Now { time: at(second), ..Now::read() });
    (view, fleet)
}

/// Each item on one line, with its details.
fn told(events: &[Event], second: i64) -> Vec<String> {
    let (view, fleet) = cluster(Policy::default(), events.to_vec(), second);
    let items = attention(&view, &fleet, &rollouts(&view.index, &fleet, &[], at(second)), at(second));
    items.iter().map(|it| format!("{:?} {} {} {:?}", it.kind, it.subject, it.message, it.details)).collect()
}

#[test]
fn a_blocked_drain_is_told_after_a_minute_and_a_slow_one_after_ten() {
    let draining = |reason| {
        let deadline = json!({annotations::TERMINATION_TIMESTAMP: at(3600)});
        let drained = condition("Drained", "Unknown", reason, "protected: shop/a\nterminating: shop/b", 0);
        [
            node("a"),
            claim("a", json!({"deletionTimestamp": at(0), "annotations": deadline}), json!([drained])),
        ]
    };
    assert_eq!([59, 60].map(|second| told(&draining("DrainBlocked"), second).len()), [0, 1]);
    assert_eq!([599, 600].map(|second| told(&draining("Draining"), second).len()), [0, 1]);
    assert_eq!(
        told(&draining("DrainBlocked"), 60)[0],
        "StuckDrain Node/a is draining, and blocked, since 1970-01-01T00:00:00Z. Its deadline is 1970-01-01T01:00:00Z \
         [\"protected: shop/a\", \"terminating: shop/b\"]"
    );
}

#[test]
fn claims_that_get_no_node_are_told_together_with_their_image() {
    let unregistered = json!([condition("Registered", "Unknown", "NodeNotFound", "no Node yet", 0)]);
    let claims = ["a", "b", "c", "d"].map(|name| claim(name, json!({}), unregistered.clone()));
    assert_eq!(told(&claims, 89), [""; 0]);
    assert_eq!(
        told(&claims, 90),
        [
            "ClaimsWithoutNode NodePool/web has 4 NodeClaims waiting for a Node to register, since 1970-01-01T00:00:00Z: \
          claim-a, claim-b, claim-c and 1 more [\"no Node yet\", \
          \"booted from the image image-1, with the user data, role and network of Metal racks\"]"
        ]
    );
}

#[test]
fn a_limit_is_reached_when_no_further_node_fits_under_it() {
    let under = |limits: Value| {
        told(
            &[
                pool("web", json!({"weight": 9, "limits": limits})),
                pool("rest", json!({})),
                node("a"),
                node("b"),
            ],
            0,
        )
    };
    assert_eq!(under(json!({"cpu": "12", "nvidia.com/gpu": "0"})), [""; 0]);
    assert_eq!(
        under(json!({"cpu": "11"})),
        [
            "AtLimit NodePool/web has no room for another node like its present ones: spec.limits.cpu is 11, and 8 is \
          in use. New pods go to pools of a lower weight, which may cost more []"
        ]
    );

    let capped = Policy { cap: ClusterCap { nodes: Some(1), ..ClusterCap::default() }, ..Policy::default() };
    let (view, fleet) = cluster(capped, [node("a")], 0);
    let message = &attention(&view, &fleet, &[], at(0))[0].message;
    assert_eq!(message, "has no room for another node: --max-nodes is 1, and 1 is in use");
}

#[test]
fn a_roll_out_counts_its_nodes_and_names_those_that_are_blocked() {
    let ready = condition("Initialized", "True", "Initialized", "", 30);
    let drifted = json!([ready, condition("Drifted", "True", "ImageDrift", "", 100)]);
    let mut events = vec![pool("web", json!({"disruption": {"budgets": [{"nodes": "2"}]}}))];
    events.extend([node("new"), claim("new", json!({}), json!([ready]))]);
    for name in ["a", "b", "c", "d"] {
        let protection = json!({"annotations": {annotations::DO_NOT_DISRUPT: (name == "d").to_string()}});
        let tenant = pod(&format!("shop/{name}"), name, json!({}), protection);
        events.extend([node(name), claim(name, json!({}), drifted.clone()), tenant]);
    }
    let (view, fleet) = cluster(Policy::default(), events.clone(), 200);
    let expected = Rollout {
        pool: "web".into(),
        current: 1,
        replacing: 0,
        waiting: 4,
        evictions: 4,
        causes: ["ImageDrift".to_owned()].into(),
        blocked: vec![("d".into(), "pod shop/d is annotated karpenter.sh/do-not-disrupt".into())],
        held_by: None,
        since: Some(at(100)),
        // One node and then two, each wave with 30 s to start and 60 s to drain.
        time_left: Some(std::time::Duration::from_secs(180)),
    };
    assert_eq!(rollouts(&view.index, &fleet, &[], at(200)), [expected]);
    assert_eq!(told(&events, 200), [""; 0]);

    events.push(pool("web", json!({"disruption": {"budgets": [{"nodes": "0"}]}})));
    let held = "RolloutBlocked NodePool/web has 4 outdated nodes (ImageDrift), and replaces none: \
                budget 1 of NodePool web allows no node now";
    assert!(told(&events, 200)[0].starts_with(held), "{:?}", told(&events, 200));
}

/// Each group as `values used idle`, where every node costs 12.
fn split(events: impl IntoIterator<Item = Event>, by: &str) -> Vec<String> {
    let (view, fleet) = cluster(Policy::default(), events, 0);
    let nodes =
        fleet.snapshot.nodes.iter().map(|node| (&**node, Price { per_hour: 12.0, is_estimate: false }));
    let by: Vec<_> = by.split(',').map(|word| word.parse().unwrap()).collect();
    let groups = cost::groups(&view.index, nodes, &by);
    groups.iter().map(|it| format!("{} {:.1} {:.1}", it.values.join(","), it.used, it.idle)).collect()
}

#[test]
fn pods_pay_for_their_requests_and_share_the_idle_rest_of_their_node() {
    let daemon = json!({"ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "logs", "uid": "1"}]});
    let events = [
        event::<Namespace>(json!({"metadata": {"name": "data", "labels": {"team": "analytics"}}})),
        node("full"),
        pod("shop/web", "full", json!({"cpu": "2", "memory": "4Gi"}), json!({"labels": {"team": "sales"}})),
        pod("data/job", "full", json!({"cpu": "1"}), json!({})),
        node("empty"),
        pod("ops/logs-1", "empty", json!({"cpu": "1"}), daemon),
    ];
    let by = |dimensions| split(events.clone(), dimensions);
    assert_eq!(by("namespace"), [" 0.0 10.5", "shop 6.0 3.6", "data 1.5 0.9", "ops 1.5 0.0"]);
    assert_eq!(by("label:team"), ["platform 1.5 10.5", "sales 6.0 3.6", "analytics 1.5 0.9"]);
    assert_eq!(by("pool"), ["web 9.0 15.0"]);
    assert_eq!(by("node,workload")[2..], ["full,Pod data/job 1.5 0.9", "empty,DaemonSet ops/logs 1.5 0.0"]);
}

#[test]
fn a_gpu_is_paid_for_and_an_overfull_node_or_one_of_unknown_size_costs_only_its_price() {
    let alone =
        |size, requests| split([node_of_size("a", size), pod("shop/web", "a", requests, json!({}))], "pool");
    let accelerated = json!({"cpu": "4", "memory": "8Gi", "nvidia.com/gpu": "1"});
    assert_eq!(alone(accelerated, json!({"nvidia.com/gpu": "1"})), ["web 4.0 8.0"]);
    assert_eq!(alone(json!({"cpu": "1"}), json!({"cpu": "3"})), ["web 12.0 0.0"]);
    assert_eq!(alone(json!({}), json!({"cpu": "3"})), ["web 0.0 12.0"]);
}

#[test]
fn every_group_with_an_estimate_in_it_is_marked() {
    let (view, fleet) = cluster(Policy::default(), [node("a"), node("b")], 0);
    let prices = [(2.0, true), (1.0, false)].map(|(per_hour, is_estimate)| Price { per_hour, is_estimate });
    let marks = |by| {
        let groups =
            cost::groups(&view.index, fleet.snapshot.nodes.iter().map(|node| &**node).zip(prices), &[by]);
        Vec::from_iter(groups.iter().map(|group| group.is_estimate))
    };
    assert_eq!((marks(cost::Dimension::Node), marks(cost::Dimension::Pool)), (vec![true, false], vec![true]));
}

#[test]
fn a_dimension_is_a_known_word_or_a_label_and_metrics_name_each_label_once() {
    for text in ["namespaces", "label:", "label:a b"] {
        assert!(text.parse::<cost::Dimension>().unwrap_err().contains("label:KEY"));
    }
    let (names, _) = metrics::cost_dimensions(&["example.com/team".into(), "example-com/team".into()]);
    assert_eq!(names, ["nodepool", "capacity_type", "workload_namespace", "label_example_com_team"]);
}
