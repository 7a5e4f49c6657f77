//! The scenario `mixed-5000-nodes`: the steps of `inflate-5000-nodes`, with services that differ.

use serde_json::{Value, json};

use super::ScenarioOptions;
use super::dealt::{Dealt, random_for, script_for};
use super::services::{PodSizes, deal_pod, deployment, divide};

pub(super) const NAME: &str = "mixed-5000-nodes";
/// Its class, and a pool of nodes with two vCPUs.
pub(super) const PLATFORM: [&str; 2] = ["manifests/class.yaml", "manifests/small-nodes.yaml"];

const DEFAULT_PODS: u32 = 20_000;
/// A node holds nearly four of them on average.
const POD_SIZES: PodSizes = PodSizes {
    millicores: &[(100, 15), (200, 15), (300, 20), (500, 20), (750, 15), (1000, 10), (1500, 5)],
    gibibytes_per_core: &[(0.5, 15), (1.0, 30), (2.0, 30), (4.0, 20), (8.0, 5)],
};

pub(super) fn deal(mut objects: Vec<Value>, options: &ScenarioOptions, seed: u64) -> anyhow::Result<Dealt> {
    options.allow_only(&["--pods"])?;
    let pods = options.pods.unwrap_or(DEFAULT_PODS);
    let random = &mut random_for("services", seed);
    for (name, replicas) in divide(random, pods) {
        objects.push(deployment(&name, replicas.round() as u32, deal_pod(random, &name, &POD_SIZES)?));
    }
    let steps = vec![
        json!({"apply": "pools"}),
        json!({"apply": "workloads"}),
        json!({"await": "running"}),
        json!({"mark": "all pods run"}),
        json!({"await": "settled"}),
        json!({"watch": "2m"}),
        json!({"mark": "at rest"}),
        json!({"watch": "2m"}),
        json!({"mark": "idle"}),
        json!({"scale": {"replicas": 0}}),
        json!({"await": "no-nodes"}),
        json!({"mark": "no nodes"}),
    ];
    let description = format!("{pods} pods of many sizes, spreads and anti-affinities come, idle and go.");
    let mut script = script_for(&description, pods, steps);
    script["layout"] = "ha".into();
    Ok(Dealt { script, objects })
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn it_has_the_pods_and_the_account_of_inflate_and_services_that_differ() {
        let Dealt { script, objects } = deal(Vec::new(), &ScenarioOptions::default(), 1).unwrap();
        assert_eq!(script["rateLimitFactor"], 10);
        let pods: u64 = objects.iter().map(|it| it["spec"]["replicas"].as_u64().unwrap()).sum();
        assert!(pods.abs_diff(20_000) < 50, "{pods}");
        let specs = || objects.iter().map(|it| &it["spec"]["template"]["spec"]);
        assert!(specs().map(|spec| &spec["containers"]).unique().count() > 25);
        for rule in ["affinity", "topologySpreadConstraints"] {
            assert!(specs().filter(|spec| !spec[rule].is_null()).count() > 10, "{rule}");
        }
    }
}
