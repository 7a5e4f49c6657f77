use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Catalog, GroupKind, Labels, Requirements, Taint};

/// Ceilings on the summed capacity of a pool's nodes, by resource, in the units of [`crate::Resources`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Limits(pub BTreeMap<String, i64>);

impl Limits {
    /// The key that limits the number of nodes.
    pub const NODES: &str = "nodes";

    /// The limit on the number of nodes, or the largest number if there is none.
    pub fn most_nodes(&self) -> u32 {
        self.0.get(Self::NODES).map_or(u32::MAX, |&limit| limit.max(0).try_into().unwrap_or(u32::MAX))
    }
}

/// A NodePool that may launch nodes.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pool {
    pub name: String,
    /// 0 where the manifest has none.
    pub weight: i32,
    pub requirements: Requirements,
    /// The template's labels and the class's. The pool's name, and the labels that mark a node registered
    /// and initialised, are implied.
    pub labels: Labels,
    /// Without the startup taints, which block nothing for long.
    pub taints: Vec<Taint>,
    pub limits: Limits,
    /// The kind of its node class.
    pub provider: GroupKind,
    /// The name of its node class.
    pub class: String,
    /// What the pool's node class can launch.
    pub catalog: Arc<Catalog>,
}

/// A NodePool that keeps a number of nodes, whatever is pending.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct StaticPool {
    pub pool: Pool,
    pub replicas: u32,
}
