use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Labels, Node, OfferingScope, Overlay, Pool, Resources, Shape};

/// All that a plan depends on.
#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    pub pools: Vec<Pool>,
    /// In a stable order, since ties go to the earlier node.
    pub nodes: Vec<Arc<Node>>,
    /// One model pod for each DaemonSet.
    pub daemons: Vec<Arc<Shape>>,
    /// Oldest first.
    pub demands: Vec<Demand>,
    /// Labels by namespace.
    pub namespaces: Arc<BTreeMap<String, Labels>>,
    pub overlays: Vec<Overlay>,
    /// What the cloud has lately refused to sell.
    pub unavailable: Vec<OfferingScope>,
    pub penalties: Vec<Penalty>,
    pub policy: Policy,
}

/// Ranks offerings as if they were dearer. Limits and reported prices take no notice of it.
#[derive(Debug, Clone, PartialEq)]
pub struct Penalty {
    pub scope: OfferingScope,
    /// Of the price. Where scopes overlap, the largest holds.
    pub share: f64,
}

/// Pods of one shape that need a place.
#[derive(Debug, Clone, PartialEq)]
pub struct Demand {
    pub shape: Arc<Shape>,
    pub count: u32,
    /// Stands for spare room that a CapacityBuffer asks for. It yields to every real pod.
    pub is_buffer: bool,
}

/// The operator's settings for planning.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Policy {
    pub preferences: PreferencePolicy,
    pub min_values: MinValuesPolicy,
    /// What each node costs per hour beyond its instance, such as disks and licences.
    pub node_price: f64,
    pub cap: ClusterCap,
    /// The CPU and memory that a pod is planned with where it requests none.
    pub default_requests: Resources,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PreferencePolicy {
    #[default]
    Respect,
    Ignore,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum MinValuesPolicy {
    #[default]
    Strict,
    BestEffort,
}

/// Ceilings on the nodes of all pools together.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct ClusterCap {
    pub nodes: Option<u32>,
    /// In millicores.
    pub cpu: Option<i64>,
    /// Per hour, the per-node price included.
    pub price: Option<f64>,
}
