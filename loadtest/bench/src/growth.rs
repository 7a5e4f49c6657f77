//! What one more pod costs the scheduler in a full cluster.

use std::sync::Arc;
use std::time::Instant;

use anyhow::ensure;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use serde_json::{Value, from_value};
use tenon_cluster::{Index, translate};
use tenon_crds::{NodeClassRef, NodePool};
use tenon_model::{Demand, Snapshot};
use tenon_planner::Planner;
use tenon_provider_aws::OfflineTable;

use crate::{median, synthetic};

const RUNS: usize = 51;

/// The median seconds from a change to one node, through a new snapshot, to a plan for `pod`.
pub fn one_more_pod(nodes: usize, pod: &Value) -> anyhow::Result<f64> {
    let mut index = cluster(nodes, synthetic::bound_pod)?;
    let pod: Pod = from_value(pod.clone())?;
    // The scheduler keeps its planner too.
    let mut planner = Planner::default();
    planner.plan(&index.snapshot(Timestamp::now()));

    let mut times = Vec::new();
    for run in 0..RUNS {
        let bound: Pod = from_value(synthetic::bound_pod(nodes * synthetic::PODS_PER_NODE + run, run))?;
        let started = Instant::now();
        index.apply(bound.into());
        let demand = Demand { shape: Arc::new(translate::pod_shape(&pod)?), count: 1, is_buffer: false };
        let plan = planner.plan(&Snapshot { demands: vec![demand], ..index.snapshot(Timestamp::now()) });
        times.push(started.elapsed().as_secs_f64());
        ensure!(
            plan.nodes.len() == 1,
            "a full cluster needs one new node for a pod, and got {}",
            plan.nodes.len()
        );
    }
    Ok(median(times))
}

/// Nodes that each run thirty pods, as `pod` makes them from their own number and their node's.
pub fn cluster(nodes: usize, pod: impl Fn(usize, usize) -> Value) -> anyhow::Result<Index> {
    let mut index = Index::default();
    index.apply(from_value::<NodePool>(synthetic::pool())?.into());
    let class = translate::class_name(&NodeClassRef::ec2("default"));
    index.set_catalog(&class, Some(Arc::new(OfflineTable::load()?.catalog(None)?)));
    for node in 0..nodes {
        index.apply(from_value::<Node>(synthetic::node(node))?.into());
    }
    for number in 0..nodes * synthetic::PODS_PER_NODE {
        index.apply(from_value::<Pod>(pod(number, number % nodes))?.into());
    }
    Ok(index)
}
