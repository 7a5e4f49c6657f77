//! NodePools: which may launch, and why the others may not.

use std::sync::Arc;

use kube::Resource;
pub use tenon_cluster::settings::declines_seats;
use tenon_cluster::translate;
use tenon_crds::{NodePool, NodePoolSpec, Normalised, annotations};
use tenon_model::{ClassName, Limits};

/// A NodePool, with all that follows from it alone.
pub struct Pool {
    pub object: NodePool,
    pub normalised: Normalised<NodePoolSpec>,
    pub class: ClassName,
    pub hash: String,
    pub limits: Limits,
    /// What is wrong with its spec.
    pub fault: Option<String>,
}

impl Pool {
    pub fn new(object: NodePool) -> Self {
        let translated = translate::pool(&object, Arc::default());
        let normalised = object.normalised();
        Self {
            class: translate::class_name(&normalised.spec.template.spec.node_class_ref),
            normalised,
            hash: object.drift_hash(),
            fault: translated.as_ref().err().map(ToString::to_string),
            limits: translated.map(|pool| pool.limits).unwrap_or_default(),
            object,
        }
    }

    /// Why no node may be launched from this pool, whatever the state of its class.
    pub fn obstacle(&self) -> Option<String> {
        if let Some(fault) = &self.fault {
            Some(format!("is invalid ({fault})"))
        } else if self.object.meta().deletion_timestamp.is_some() {
            Some("is being deleted".to_owned())
        } else if tenon_cluster::Paused::of(&self.object).provisioning {
            Some(format!("is paused by its annotation {}", annotations::PAUSED))
        } else {
            None
        }
    }

    pub fn startup_taints(&self) -> Vec<tenon_model::Taint> {
        let taints = &self.normalised.spec.template.spec.startup_taints;
        taints.iter().filter_map(|taint| tenon_cluster::translate::taint(taint).ok()).collect()
    }
}
