//! Stateless services of many sizes and placement rules, as a seed deals them.

use std::f64::consts::TAU;

use itertools::Itertools;
use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

/// A cluster of this many pods has [`USUAL_SERVICES`].
pub(super) const USUAL_PODS: u32 = 1000;
const USUAL_SERVICES: usize = 60;

/// What a service's pods may request. Each choice has its weight.
pub(super) struct PodSizes {
    pub millicores: &'static [(u32, u32)],
    pub gibibytes_per_core: &'static [(f64, u32)],
}

/// Scales a count that goes with the number of services. A cluster with a hundred times the pods has ten times the
/// services, and each is ten times as large.
pub(super) fn scaled(usual: usize, pods: u32) -> usize {
    let growth = (f64::from(pods) / f64::from(USUAL_PODS)).sqrt();
    ((usual as f64 * growth).round() as usize).max(1)
}

/// Divides the pods among services, and gives the name and the share of each.
pub(super) fn divide(random: &mut Random, pods: u32) -> Vec<(String, f64)> {
    let weights = (0..scaled(USUAL_SERVICES, pods)).map(|_| normal(random, 0.7).exp()).collect_vec();
    let pods_per_weight = f64::from(pods) / weights.iter().sum::<f64>();
    let service = |(index, weight): (usize, f64)| (format!("svc-{index:02}"), weight * pods_per_weight);
    weights.into_iter().enumerate().map(service).collect()
}

/// The spec of a service's pods. Over half have a spread or an anti-affinity.
pub(super) fn deal_pod(random: &mut Random, name: &str, sizes: &PodSizes) -> anyhow::Result<Value> {
    let cpu = weighted(random, sizes.millicores)?;
    let memory = (f64::from(cpu) * weighted(random, sizes.gibibytes_per_core)? * 1.024) as u32;

    let own = selector(name);
    let spread = |when: &str| {
        let key = "topology.kubernetes.io/zone";
        let spread =
            json!({"maxSkew": 1, "topologyKey": key, "labelSelector": own, "whenUnsatisfiable": when});
        json!({"topologySpreadConstraints": [spread]})
    };
    let apart = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": own});
    let apart =
        json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}});
    let rules = [(json!({}), 45), (spread("DoNotSchedule"), 25), (spread("ScheduleAnyway"), 20), (apart, 10)];

    let mut spec = weighted(random, &rules)?;
    spec["containers"] = containers(cpu.into(), memory.max(64).into());
    Ok(spec)
}

pub(super) fn containers(millicores: u64, mebibytes: u64) -> Value {
    let requests = json!({"cpu": format!("{millicores}m"), "memory": format!("{mebibytes}Mi")});
    json!([{"name": "app", "image": "registry.k8s.io/pause:3.10", "resources": {"requests": requests}}])
}

pub(super) fn deployment(name: &str, replicas: u32, pod: Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {"replicas": replicas, "selector": selector(name), "template": template},
    })
}

fn selector(name: &str) -> Value {
    json!({"matchLabels": {"app": name}})
}

fn weighted<T: Clone>(random: &mut Random, choices: &[(T, u32)]) -> anyhow::Result<T> {
    Ok(choices.choose_weighted(random, |(_, weight)| *weight)?.0.clone())
}

/// A normal variate with a mean of 0, by the Box-Muller transform.
pub(super) fn normal(random: &mut Random, deviation: f64) -> f64 {
    let (radius, angle): (f64, f64) = random.random();
    deviation * (-2.0 * (1.0 - radius).ln()).sqrt() * (TAU * angle).cos()
}
