//! Taints and labels that new nodes have, and that nothing declares.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenon_crds::annotations;
use tenon_model::{Catalog, Labels, Taint, TaintEffect};

use super::Difference;
use crate::translate::is_ephemeral;

/// The taints of Kubernetes and of autoscalers. They tell of one node's state, and not of its class.
const STATE_TAINT_PREFIXES: [&str; 4] =
    ["node.kubernetes.io/", "karpenter.sh/", "tenon.sh/", "ToBeDeletedByClusterAutoscaler"];

/// Whether this taint keeps pods off a node, and is neither `declared` nor known to come and go.
pub fn is_unexpected<'a>(taint: &Taint, declared: impl IntoIterator<Item = &'a Taint>) -> bool {
    taint.effect != TaintEffect::PreferNoSchedule
        && !is_ephemeral(taint)
        && !STATE_TAINT_PREFIXES.iter().any(|prefix| taint.key.starts_with(prefix))
        && !declared.into_iter().any(|other| other.key == taint.key && other.effect == taint.effect)
}

/// From a claim's annotations: the taints that its node is known to get, although its pool does not declare them.
pub fn expected_taints(annotations: &Labels) -> Vec<Taint> {
    let text = annotations.get(annotations::EXPECTED_TAINTS);
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Extra {
    Taint(Taint),
    Label { key: String, value: String },
}

/// That the new nodes of a class have a taint or a label.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lesson {
    pub extra: Extra,
    /// When the first node that showed it was launched. Earlier nodes say nothing about it.
    pub since: Timestamp,
    /// When a node last confirmed it.
    pub seen: Timestamp,
    /// Whether it comes some time after a node is initialised.
    pub is_late: bool,
    /// The instance types and pools whose nodes had it.
    pub types: BTreeSet<String>,
    pub pools: BTreeSet<String>,
    /// Those whose nodes did not. Once a type is spared, the lesson holds only for `types`.
    pub spared_types: BTreeSet<String>,
    pub spared_pools: BTreeSet<String>,
}

impl Lesson {
    pub(super) fn correct(&self, catalog: &mut Catalog) {
        // Accelerated nodes often get a taint of their own, which says nothing about ordinary ones.
        let has_ordinary_type =
            catalog.instance_types.iter().any(|kind| !kind.specialised && self.types.contains(&kind.name));
        for kind in &catalog.instance_types {
            let is_carried_over = self.spared_types.is_empty() && (has_ordinary_type || kind.specialised);
            if !is_carried_over && !self.types.contains(&kind.name) {
                continue;
            }
            let unexpected = catalog.unexpected.entry(kind.name.clone()).or_default();
            match &self.extra {
                Extra::Taint(taint) => unexpected.taints.push(taint.clone()),
                Extra::Label { key, value } => drop(unexpected.labels.insert(key.clone(), value.clone())),
            }
        }
    }

    pub(super) fn difference(&self) -> Difference {
        let nodes =
            if self.spared_types.is_empty() { "its new nodes" } else { "some types of its new nodes" };
        let text = match &self.extra {
            Extra::Taint(taint) => format!(
                "{nodes} have the taint {taint}:{:?}, which is not among its taints or startupTaints",
                taint.effect
            ),
            Extra::Label { key, value } => {
                format!("{nodes} have the label {key}={value}, which is not in its template")
            }
        };
        Difference { text, is_harmless: matches!(self.extra, Extra::Label { .. }) }
    }
}
