use k8s_openapi::api::core::v1 as core;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tenon_model::labels;

use super::*;

fn parse<K: DeserializeOwned>(object: Value) -> K {
    serde_json::from_value(object).unwrap()
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// The pool `general`, whose pods request 100 CPUs and GiB in all. Each pod requests one of both.
#[derive(Default)]
struct Cluster {
    trends: Trends,
    index: Index,
}

impl Cluster {
    /// Sets the replicas of one of a Deployment's ReplicaSets.
    fn scale(&mut self, name: &str, hash: &str, replicas: i64, second: i64) {
        let owned_by = |kind, name| json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": ""}]);
        let set = format!("{name}-{hash}");
        let metadata = json!({"name": set, "ownerReferences": owned_by("Deployment", name)});
        let object = parse(json!({"metadata": metadata, "spec": {"replicas": replicas, "selector": {}}}));
        self.trends.observe_replica_set(&watcher::Event::Apply(object), at(second));

        let node = json!({"metadata": {"name": "node", "labels": {labels::NODE_POOL: "general"}}});
        let container = json!({"name": "app", "resources": {"requests": {"cpu": "1", "memory": "1Gi"}}});
        let pod = json!({
            "metadata": {
                "name": set, "uid": set, "labels": {"pod-template-hash": hash},
                "ownerReferences": owned_by("ReplicaSet", &set),
            },
            "spec": {"nodeName": "node", "containers": [container]},
        });
        self.index.apply(parse::<core::Node>(node).into());
        self.index.apply(parse::<core::Pod>(pod).into());
        self.trends.observe_pod(&set, &self.index);
    }

    /// Scales `web` every 20 s, for eight minutes.
    fn scaling_by(step: i64) -> Self {
        let mut cluster = Self::default();
        (0..=24).for_each(|tick| cluster.scale("web", "a", 500 + tick * step, tick * 20));
        cluster
    }

    /// Growth and pace in percent, and how many pods are expected.
    fn trend(&self, second: i64) -> (f64, f64, u32) {
        let requested = Resources::from_iter([(Resources::CPU, 100_000), (Resources::MEMORY, 100 << 30)]);
        let labels = [(labels::NODE_POOL.to_owned(), "general".to_owned())].into();
        let nodes = [Arc::new(Node { labels, requested, ..Node::default() })];
        let trend =
            self.trends.by_pool(&nodes, &self.index, at(second)).remove("general").unwrap_or_default();
        let expected = trend.expected.iter().map(|pods| pods.count).sum();
        ((trend.growth * 100.0).round(), (trend.pace * 100.0).round(), expected)
    }
}

const NO_TREND: (f64, f64, u32) = (0.0, 0.0, 0);

#[test]
fn steady_growth_expects_a_minutes_pods_up_to_a_tenth_of_the_pool() {
    assert_eq!(Cluster::scaling_by(2).trend(485), (6.0, 6.0, 6));
    assert_eq!(Cluster::scaling_by(10).trend(485), (30.0, 30.0, 10));
}

#[test]
fn a_steady_fall_expects_no_pods() {
    assert_eq!(Cluster::scaling_by(-2).trend(485), (-6.0, 6.0, 0));
}

#[test]
fn a_trend_ends_soon_after_the_scaling_and_leaves_nothing_in_memory() {
    let mut cluster = Cluster::scaling_by(2);
    assert_eq!(cluster.trend(545), (0.0, 6.0, 0));
    assert_eq!(cluster.trend(725), NO_TREND);
    cluster.scale("web", "a", 0, 1000);
    let Trends { replicas, scalings, scaled, .. } = cluster.trends;
    assert_eq!((replicas.len(), scalings.len(), scaled.len()), (0, 0, 0));
}

#[test]
fn one_step_is_no_trend_even_if_it_takes_a_while() {
    let mut cluster = Cluster::default();
    [(10, 0), (200, 100), (400, 110), (600, 119)]
        .into_iter()
        .for_each(|(count, second)| cluster.scale("web", "a", count, second));
    assert!((119..600).all(|second| cluster.trend(second) == NO_TREND));
}

#[test]
fn new_workloads_and_roll_outs_are_no_trend() {
    let mut cluster = Cluster::default();
    cluster.scale("web", "old", 50, 0);
    for tick in 1..=24 {
        cluster.scale(&format!("service{tick}"), "a", 10, tick * 20);
        cluster.scale("web", "new", 2 * tick, tick * 20);
        cluster.scale("web", "old", 50 - 2 * tick, tick * 20 + 1);
    }
    assert_eq!(cluster.trend(485), NO_TREND);
}
