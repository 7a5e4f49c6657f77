//! The annotation with which users pause a NodePool.

use kube::ResourceExt;
use tenon_crds::{NodePool, annotations};

/// What is paused for one pool.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Paused {
    /// The pool launches no node.
    pub provisioning: bool,
    /// No voluntary move takes its nodes away.
    pub disruption: bool,
}

impl Paused {
    pub fn of(pool: &NodePool) -> Self {
        let value = pool.annotations().get(annotations::PAUSED).map_or("", String::as_str);
        let names = |part: &str| value.split(',').any(|word| word.trim().eq_ignore_ascii_case(part));
        Self { provisioning: names("provisioning"), disruption: names("disruption") }
    }
}
