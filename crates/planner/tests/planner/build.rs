//! Small snapshots, and plans in words.

use std::sync::Arc;

use itertools::Itertools;
use tenon_model::{
    AffinityTerm, CapacityType, Catalog, Demand, InstanceType, Labels, Limits, Node, Offering, PodSelector,
    Pool, Requirement, Requirements, Resources, Shape, Snapshot, Spread, labels,
};
use tenon_planner::Plan;

pub const GPU: &str = "nvidia.com/gpu";

fn resources(cpus: i64, pods: i64) -> Resources {
    Resources::from_iter([
        (Resources::CPU, cpus * 1000),
        (Resources::MEMORY, cpus << 30),
        (Resources::PODS, pods),
    ])
}

pub fn offering(zone: &str, capacity_type: CapacityType, price: f64) -> Offering {
    Offering {
        zone: zone.to_owned(),
        capacity_type,
        price,
        labels: Labels::new().into(),
        price_estimated: false,
        reservation: None,
    }
}

/// The type `c<cpus>`, on demand in zones a and b at 1 for each CPU.
pub fn machine(cpus: i64) -> InstanceType {
    InstanceType {
        name: format!("c{cpus}"),
        capacity: resources(cpus, 100),
        allocatable: resources(cpus, 100),
        offerings: ["a", "b"].map(|zone| offering(zone, CapacityType::OnDemand, cpus as f64)).into(),
        ..InstanceType::default()
    }
}

/// The type `g<cpus>`, with one GPU.
pub fn gpu_machine(cpus: i64) -> InstanceType {
    let mut machine = InstanceType { name: format!("g{cpus}"), specialised: true, ..machine(cpus) };
    machine.allocatable.set(GPU, 1);
    machine.offerings.iter_mut().for_each(|offering| offering.price *= 5.0);
    machine
}

pub fn pool(name: &str, instance_types: impl Into<Vec<InstanceType>>) -> Pool {
    let catalog = Catalog { instance_types: instance_types.into(), ..Catalog::default() };
    Pool { name: name.to_owned(), catalog: Arc::new(catalog), ..Pool::default() }
}

pub fn cpu_limit(cpus: i64) -> Limits {
    Limits([(Resources::CPU.to_owned(), cpus * 1000)].into())
}

pub fn one_of(key: &str, values: &[&str]) -> Requirements {
    Requirements::from_iter([(key, Requirement::one_of(values.iter().copied()))])
}

pub fn min_values(key: &str, values: &[&str], count: u32) -> Requirements {
    let mut requirement = Requirement::one_of(values.iter().copied());
    requirement.min_values = Some(count);
    Requirements::from_iter([(key, requirement)])
}

pub fn pod(app: &str, cpus: i64) -> Shape {
    let labels = [("app".to_owned(), app.to_owned())].into();
    Shape { namespace: "default".to_owned(), labels, requests: resources(cpus, 1), ..Shape::default() }
}

pub fn gpu_pod(app: &str, cpus: i64) -> Shape {
    let mut pod = pod(app, cpus);
    pod.requests.set(GPU, 1);
    pod
}

fn selector(app: &str) -> PodSelector {
    PodSelector {
        namespaces: ["default".to_owned()].into(),
        labels: one_of("app", &[app]),
        namespace_labels: None,
    }
}

pub fn term(key: &str, app: &str) -> AffinityTerm {
    AffinityTerm { topology_key: key.to_owned(), selector: selector(app), weight: None }
}

pub fn spread(key: &str, app: &str) -> Spread {
    Spread {
        topology_key: key.to_owned(),
        selector: selector(app),
        max_skew: 1,
        min_domains: 1,
        required: true,
        honours_node_affinity: true,
        honours_taints: false,
    }
}

/// An empty node of the pool `general`.
pub fn node(name: &str, zone: &str, cpus: i64) -> Node {
    let labels = [(labels::ZONE, zone), (labels::NODE_POOL, "general")];
    Node {
        name: name.to_owned(),
        labels: labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into(),
        capacity: resources(cpus, 100),
        allocatable: resources(cpus, 100),
        price: cpus as f64,
        ..Node::default()
    }
}

pub fn snapshot(pools: impl Into<Vec<Pool>>, pods: impl IntoIterator<Item = (u32, Shape)>) -> Snapshot {
    let demand = |(count, shape)| Demand { shape: Arc::new(shape), count, is_buffer: false };
    Snapshot { pools: pools.into(), demands: pods.into_iter().map(demand).collect(), ..Snapshot::default() }
}

/// Each new node as `pool capacity-type type`, in order.
pub fn launches(plan: &Plan) -> Vec<String> {
    let launches = plan.nodes.iter().map(|node| &node.launch);
    launches
        .map(|each| format!("{} {} {}", each.pool, each.capacity_type, each.instance_type))
        .sorted()
        .collect()
}

pub fn zones(plan: &Plan) -> Vec<&str> {
    plan.nodes.iter().map(|node| node.launch.zone.as_str()).sorted().collect()
}

/// Each refusal as `count: reason`.
pub fn refusals(plan: &Plan) -> Vec<String> {
    plan.unschedulable.iter().map(|refused| format!("{}: {}", refused.pods.count, refused.reason)).collect()
}
