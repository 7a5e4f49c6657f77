//! Rules that tie a pod's place to that of other pods.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Labels, Requirements, Shape};

/// Picks pods by namespace and labels. `matchLabelKeys` and `mismatchLabelKeys` are already folded in.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PodSelector {
    /// Holds the owner's namespace where the rule names none. A null label selector matches no pod, and is
    /// kept as a selector with no namespace at all.
    pub namespaces: BTreeSet<String>,
    /// Adds the namespaces whose labels match.
    pub namespace_labels: Option<Requirements>,
    pub labels: Requirements,
}

impl PodSelector {
    /// `namespace_labels` are those of the pod's namespace, if it is known.
    pub fn matches(&self, pod: &Shape, namespace_labels: Option<&Labels>) -> bool {
        let label = |key: &str| match key {
            "kubernetes.io/metadata.name" => Some(pod.namespace.as_str()),
            _ => namespace_labels?.get(key).map(String::as_str),
        };
        let in_namespace = self.namespaces.contains(&pod.namespace)
            || self.namespace_labels.as_ref().is_some_and(|wanted| wanted.matches_with(label));
        in_namespace && self.labels.matches(&pod.labels)
    }
}

/// A topology spread constraint.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Spread {
    pub topology_key: String,
    pub selector: PodSelector,
    pub max_skew: u32,
    /// 1 where the manifest has none.
    pub min_domains: u32,
    /// `DoNotSchedule`, as opposed to `ScheduleAnyway`.
    pub required: bool,
    pub honours_node_affinity: bool,
    pub honours_taints: bool,
}

/// A pod affinity or anti-affinity term.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AffinityTerm {
    pub topology_key: String,
    pub selector: PodSelector,
    /// The weight of a preferred term, and `None` for a required one.
    pub weight: Option<i32>,
}
