//! A scenario from a trace. The pods of one service and size are a Deployment, which is scaled as they come and go.

mod file;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use anyhow::{Context, ensure};
use itertools::Itertools;
use jiff::SignedDuration;
use rand::seq::SliceRandom;
use serde_json::{Value, json};
use tenon_simulators::cloud::InstanceType;
use tenon_simulators::cloud::catalog::{self, Catalog};

use self::file::{Pod, Size};
use super::dealt::{Dealt, random_for, script_for};
use super::services::{containers, deployment};
use super::{MAX_STEPS, ScenarioOptions};

/// The workload whose pools, class and DaemonSets a trace gets.
pub(super) const PLATFORM: &str = "../workloads/gpu-1k.yaml";
/// No type in the platform's pool for pods without a GPU has more of anything.
const LARGEST_TYPE: &str = "r6a.48xlarge";
/// The same for its pool with GPUs.
const LARGEST_GPU_TYPE: &str = "g6.48xlarge";
/// Of such a node, the system and the DaemonSets take less than this.
const RESERVED_CORES: u32 = 2;
const RESERVED_MEMORY_PERCENT: u64 = 10;

const GPU: &str = "nvidia.com/gpu";
/// On a Deployment, the name that its service has in the trace.
const SERVICE_ANNOTATION: &str = "loadtest.tenon.sh/service";
const LONGEST_WATCH_SECONDS: u64 = 3600;

/// By second and by the name of a Deployment, how many pods it gains.
type Changes = BTreeMap<u64, BTreeMap<String, i32>>;

pub(super) fn deal(
    mut objects: Vec<Value>,
    text: &str,
    options: &ScenarioOptions,
    seed: u64,
) -> anyhow::Result<Dealt> {
    options.allow_only(&["--from", "--length", "--share"])?;
    let mut pods = file::parse(text)?;
    let period = period(&pods, options)?;
    let (from, to) = (*period.start(), *period.end());
    let services = pick_services(&pods, options.share.unwrap_or(1.0), seed)?;
    pods.retain(|pod| {
        services.contains(&pod.service) && pod.created <= to && pod.deleted.is_none_or(|time| time > from)
    });
    let (largest, all) = (LargestPods::of(&catalog::load()?)?, pods.len());
    pods.retain(|pod| largest.cover(pod.size));
    ensure!(!pods.is_empty(), "these services have no pod in this period that a node can hold");

    let mut workloads = BTreeMap::<_, Vec<_>>::new();
    for pod in &pods {
        workloads.entry((&pod.service, pod.size)).or_default().push(pod);
    }
    let (mut replicas, mut changes) = (BTreeMap::new(), Changes::new());
    for (index, ((service, size), pods)) in workloads.into_iter().enumerate() {
        let name = format!("svc-{index:03}");
        let at_start = pods.iter().filter(|pod| pod.created <= from).count() as u32;
        let mut workload = deployment(&name, at_start, pod_spec(size));
        workload["metadata"]["annotations"] = json!({SERVICE_ANNOTATION: service});
        objects.push(workload);
        let arrivals = pods.iter().map(|pod| (pod.created, 1));
        let departures = pods.iter().filter_map(|pod| Some((pod.deleted?, -1)));
        for (second, change) in
            arrivals.chain(departures).filter(|(second, _)| (from + 1..=to).contains(second))
        {
            *changes.entry(second).or_default().entry(name.clone()).or_default() += change;
        }
        replicas.insert(name, at_start);
    }

    let (steps, peak) = steps(replicas, changes, period);
    ensure!(steps.len() <= MAX_STEPS, "it takes over {MAX_STEPS} steps: cut it with --length or --share");
    let description = format!(
        "The trace from {} to {}, with {} of its services: {} pods, and {peak} at the peak.",
        spell(from),
        spell(to),
        services.len(),
        pods.len()
    );
    let mut script = script_for(&description, peak, steps);
    script["floor"] = true.into();
    script["podsLeftOut"] = (all - pods.len()).into();
    Ok(Dealt { script, objects })
}

/// In seconds. It ends with the trace's last change, if not before.
fn period(pods: &[Pod], options: &ScenarioOptions) -> anyhow::Result<RangeInclusive<u64>> {
    let last = pods.iter().map(|pod| pod.deleted.unwrap_or(pod.created)).max().context("it has no pods")?;
    let from = options.from.unwrap_or_default().as_secs();
    let length = options.length.map_or(last, |length| length.as_secs().min(last));
    ensure!(from < last, "no pod comes or goes after {}", spell(from));
    ensure!(length > 0, "--length: expected at least 1s");
    Ok(from..=last.min(from + length))
}

/// In hours, minutes and seconds, as `--from` takes it.
fn spell(second: u64) -> String {
    format!("{:#}", SignedDuration::from_secs(second.try_into().unwrap_or(i64::MAX)))
}

/// With the same seed, a larger share has all the services of a smaller one.
fn pick_services(pods: &[Pod], share: f64, seed: u64) -> anyhow::Result<BTreeSet<String>> {
    ensure!(share > 0.0 && share <= 1.0, "--share: expected a number above 0, and at most 1");
    let mut services = pods.iter().map(|pod| &pod.service).sorted().dedup().collect_vec();
    services.shuffle(&mut random_for("services", seed));
    let count = ((services.len() as f64 * share).round() as usize).max(1);
    Ok(services.into_iter().take(count).cloned().collect())
}

/// The most that a pod may request. The planner is not asked, or a pod that it wrongly refuses would fail no check.
struct LargestPods {
    without_gpu: Size,
    with_gpu: Size,
}

impl LargestPods {
    fn of(catalog: &Catalog) -> anyhow::Result<Self> {
        let room = |node: &InstanceType| Size {
            millicores: u64::from(node.vcpus - RESERVED_CORES) * 1000,
            mebibytes: node.memory_mib * (100 - RESERVED_MEMORY_PERCENT) / 100,
            gpus: node.gpus,
        };
        let on = |name| catalog.get(name).map(|node| room(node)).with_context(|| format!("no type {name}"));
        Ok(Self { without_gpu: on(LARGEST_TYPE)?, with_gpu: on(LARGEST_GPU_TYPE)? })
    }

    fn cover(&self, pod: Size) -> bool {
        let room = if pod.gpus == 0 { self.without_gpu } else { self.with_gpu };
        pod.millicores <= room.millicores && pod.mebibytes <= room.mebibytes && pod.gpus <= room.gpus
    }
}

fn pod_spec(size: Size) -> Value {
    let mut spec = json!({"containers": containers(size.millicores, size.mebibytes)});
    if size.gpus > 0 {
        spec["containers"][0]["resources"]["limits"] = json!({GPU: size.gpus.to_string()});
        spec["tolerations"] = json!([{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}]);
    }
    spec
}

/// Also returns the number of pods at the peak. `replicas` are those at the start.
fn steps(
    mut replicas: BTreeMap<String, u32>,
    changes: Changes,
    period: RangeInclusive<u64>,
) -> (Vec<Value>, u32) {
    let mut steps = vec![
        json!({"apply": "workloads"}),
        json!({"await": "pending"}),
        json!({"apply": "pools"}),
        json!({"await": "running"}),
        json!({"mark": "start"}),
    ];
    let mut pods: u32 = replicas.values().sum();
    let (mut now, mut peak) = (*period.start(), pods);
    for (second, gains) in changes {
        let mut scaled = BTreeMap::new();
        for (name, gain) in gains.into_iter().filter(|(_, gain)| *gain != 0) {
            let count = replicas.entry(name.clone()).or_default();
            *count = count.saturating_add_signed(gain);
            pods = pods.saturating_add_signed(gain);
            scaled.insert(name, *count);
        }
        if !scaled.is_empty() {
            steps.extend(watch(now, second));
            steps.push(json!({"replicas": scaled}));
            (now, peak) = (second, peak.max(pods));
        }
    }
    steps.extend(watch(now, *period.end()));
    steps.extend([json!({"mark": "end"}), json!({"await": "running"})]);
    (steps, peak)
}

fn watch(from: u64, to: u64) -> impl Iterator<Item = Value> {
    let starts = (from..to).step_by(LONGEST_WATCH_SECONDS as usize);
    starts.map(move |start| json!({"watch": format!("{}s", LONGEST_WATCH_SECONDS.min(to - start))}))
}
