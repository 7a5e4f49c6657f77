//! Splits the price of the nodes among the pods that run on them.
//!
//! A node's price is spread evenly over its CPU, its memory and each kind of GPU that it has. Pods pay for the shares
//! that they request. The rest is idle, and falls to the same pods in proportion, but not to DaemonSets' pods: no node
//! is there for their sake.

use std::borrow::Cow;
use std::iter::Sum;
use std::str::FromStr;

use rustc_hash::FxHashMap;
use tenon_cluster::{BoundPod, Index};
use tenon_model::{Node, Resources, Snapshot, labels};
use tenon_planner::NodePrices;

/// Of one node or of several.
#[derive(Debug, Clone, Copy, Default)]
pub struct Price {
    pub per_hour: f64,
    /// Whether any part of the price is an estimate.
    pub is_estimate: bool,
}

impl Sum for Price {
    fn sum<I: Iterator<Item = Self>>(prices: I) -> Self {
        prices.fold(Self::default(), |sum, price| Self {
            per_hour: sum.per_hour + price.per_hour,
            is_estimate: sum.is_estimate || price.is_estimate,
        })
    }
}

/// Of each of the snapshot's nodes.
pub fn prices(snapshot: &Snapshot) -> Vec<Price> {
    let prices = NodePrices::new(snapshot);
    let price =
        |node: &Node| Price { per_hour: prices.appraise(node).0, is_estimate: prices.is_estimated(node) };
    snapshot.nodes.iter().map(|node| price(node)).collect()
}

/// Unlike `sum`, gives 0 and not -0 for no prices.
pub fn total(prices: impl IntoIterator<Item = f64>) -> f64 {
    prices.into_iter().fold(0.0, |total, price| total + price)
}

/// What spend can be grouped by.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Dimension {
    Pool,
    CapacityType,
    InstanceType,
    Zone,
    Node,
    Namespace,
    Workload,
    /// The pod's label of this key, or else its Namespace's, or else its node's.
    Label(String),
}

impl FromStr for Dimension {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match text {
            "pool" => Self::Pool,
            "capacity-type" => Self::CapacityType,
            "instance-type" => Self::InstanceType,
            "zone" => Self::Zone,
            "node" => Self::Node,
            "namespace" => Self::Namespace,
            "workload" => Self::Workload,
            _ => match text.strip_prefix("label:").filter(|key| labels::is_key(key)) {
                Some(key) => Self::Label(key.to_owned()),
                None => {
                    return Err(format!(
                        "{text:?} is not one of pool, capacity-type, instance-type, zone, node, namespace, workload \
                         and label:KEY"
                    ));
                }
            },
        })
    }
}

impl Dimension {
    /// Empty if there is none. Without a pod, it is that of the node's idle room.
    fn value<'a>(&self, index: &'a Index, node: &'a Node, pod: Option<&BoundPod<'a>>) -> Cow<'a, str> {
        let value = match self {
            Self::Pool => node.pool(),
            Self::CapacityType => capacity_type(node),
            Self::InstanceType => node.label(labels::INSTANCE_TYPE),
            Self::Zone => node.label(labels::ZONE),
            Self::Node => Some(node.name.as_str()),
            Self::Namespace => pod.map(|pod| pod.shape.namespace.as_str()),
            Self::Workload => return pod.map(workload).unwrap_or_default().into(),
            Self::Label(key) => {
                let of_namespace = |pod: &BoundPod| index.namespace_labels(&pod.shape.namespace)?.get(key);
                let of_pod = pod.and_then(|pod| pod.shape.labels.get(key).or_else(|| of_namespace(pod)));
                of_pod.map(String::as_str).or_else(|| node.label(key))
            }
        };
        value.unwrap_or_default().into()
    }
}

pub fn capacity_type(node: &Node) -> Option<&str> {
    if node.is_on_premises() { Some("on-premises") } else { node.label(labels::CAPACITY_TYPE) }
}

fn workload(pod: &BoundPod) -> String {
    pod.workload.map_or_else(|| format!("Pod {}/{}", pod.shape.namespace, pod.name), ToString::to_string)
}

/// What the pods with the same value in each dimension cost per hour.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Group {
    pub values: Vec<String>,
    /// For what they request.
    pub used: f64,
    pub idle: f64,
    pub is_estimate: bool,
    pub requested: Resources,
    /// How many nodes it pays for, in whole or in part.
    pub nodes: u32,
    /// The last of those, by its place among the nodes.
    last_node: Option<usize>,
}

/// The most expensive first. They add up to the price of the nodes.
pub fn groups<'a>(
    index: &'a Index,
    nodes: impl Iterator<Item = (&'a Node, Price)>,
    by: &[Dimension],
) -> Vec<Group> {
    let mut groups = FxHashMap::<Vec<Cow<str>>, Group>::default();
    for (at, (node, price)) in nodes.enumerate() {
        for Charge { pod, used, idle } in charges(index, node, price.per_hour) {
            let values = by.iter().map(|dimension| dimension.value(index, node, pod.as_ref())).collect();
            let group = groups.entry(values).or_default();
            group.used += used;
            group.idle += idle;
            group.is_estimate |= price.is_estimate;
            group.nodes += u32::from(group.last_node.replace(at) != Some(at));
            if let Some(pod) = pod {
                group.requested += &pod.shape.requests;
            }
        }
    }
    let named = |(values, group): (Vec<Cow<str>>, Group)| Group {
        values: values.into_iter().map(Cow::into_owned).collect(),
        ..group
    };
    let mut groups: Vec<Group> = groups.into_iter().map(named).collect();
    groups.sort_by(|a, b| {
        (b.used + b.idle).total_cmp(&(a.used + a.idle)).then_with(|| a.values.cmp(&b.values))
    });
    groups
}

/// A part of one node's price per hour.
pub struct Charge<'a> {
    /// `None` for idle room that falls to no pod.
    pub pod: Option<BoundPod<'a>>,
    pub used: f64,
    pub idle: f64,
}

/// They add up to `price`.
pub fn charges<'a>(index: &'a Index, node: &Node, price: f64) -> Vec<Charge<'a>> {
    let is_paid_for =
        |name: &str| matches!(name, Resources::CPU | Resources::MEMORY) || name.ends_with("/gpu");
    // Pods that were bound without kube-scheduler may request more than there is.
    let paid_for = node.allocatable.iter().filter(|(name, _)| is_paid_for(name));
    let paid_for: Vec<_> =
        paid_for.map(|(name, room)| (name, room.max(node.requested.get(name)) as f64)).collect();
    let charge = |pod: BoundPod<'a>| {
        let shares = paid_for.iter().map(|(name, room)| pod.shape.requests.get(name) as f64 / room);
        Charge { pod: Some(pod), used: price * total(shares) / paid_for.len().max(1) as f64, idle: 0.0 }
    };
    let mut charges: Vec<Charge> = index.pods_on(&node.name).map(charge).collect();

    let idle = (price - total(charges.iter().map(|charge| charge.used))).max(0.0);
    let is_tenant = |charge: &Charge| charge.pod.is_some_and(|pod| !pod.is_daemon);
    let used_by_tenants = total(charges.iter().filter(|charge| is_tenant(charge)).map(|charge| charge.used));
    if used_by_tenants > 0.0 {
        for charge in charges.iter_mut().filter(|charge| is_tenant(charge)) {
            charge.idle = idle * charge.used / used_by_tenants;
        }
    } else if idle > 0.0 || charges.is_empty() {
        charges.push(Charge { pod: None, used: 0.0, idle });
    }
    charges
}
