//! Instances, as lookups show them.

use std::collections::BTreeMap;

use jiff::Timestamp;

/// New values by key, with `None` to remove a label.
pub type LabelChanges = BTreeMap<String, Option<String>>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Instance {
    /// The same as its Node's `spec.providerID`.
    pub provider_id: String,
    pub state: InstanceState,
    /// `None` if another autoscaler launched it.
    pub launch_id: Option<String>,
    pub launched_at: Timestamp,
    pub node_pool: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InstanceState {
    Starting,
    Running,
    /// Stopped, or stopping.
    Stopped,
    Terminating,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Termination {
    InProgress,
    /// Terminated or unknown.
    Gone,
}

/// What Kubernetes calls an instance.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NodeIdentity {
    pub node: String,
    pub claim: String,
}
