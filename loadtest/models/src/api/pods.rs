//! Binds and evicts pods.

use std::sync::Arc;

use serde_json::json;

use super::{ApiError, Deletion, Kind, Result, Server};
use crate::json::Json;
use crate::object::{Key, Object};

const TOPOLOGY_LABELS: [&str; 2] = ["topology.kubernetes.io/zone", "topology.kubernetes.io/region"];

impl Server {
    /// The node need not exist, or have room.
    pub fn bind(&mut self, pod: &Arc<Object>, node_name: &str) -> Result<()> {
        let name = &pod.key.name;
        let pod = self.store.by_uid(&pod.uid).cloned().ok_or_else(|| ApiError::not_found("pods", name))?;
        if !pod.node.is_empty() || pod.is_deleting || !pod.spec()["schedulingGates"].is_null() {
            return Err(ApiError::conflict(format!(
                "pod {name} is assigned already, being deleted, or gated"
            )));
        }
        let node = self.store.get(Kind::Node, &Key::global(node_name));
        let labelled_node = node.filter(|_| self.settings.pod_topology_labels);
        let now = self.clock.stamp();
        self.edit(&pod, |pod| {
            *pod.at(&["spec", "nodeName"]) = node_name.into();
            pod.at(&["status"]).take_field("nominatedNodeName");
            pod.set_condition(json!({"type": "PodScheduled", "status": "True"}), now);
            for key in TOPOLOGY_LABELS {
                if let Some(value) = labelled_node.as_ref().and_then(|node| node.labels.get(key)) {
                    *pod.at(&["metadata", "labels", key]) = value.as_str().into();
                }
            }
        });
        Ok(())
    }

    pub(super) fn evict(&mut self, pod: &Arc<Object>, deletion: Deletion) -> Result<()> {
        if pod.is_active() && pod.status()["phase"] != "Pending" {
            self.charge_budget(pod)?;
        }
        self.disrupt(pod, "EvictionByEvictionAPI", deletion);
        Ok(())
    }

    /// Deletes a pod, and says why in its DisruptionTarget condition.
    pub fn disrupt(&mut self, pod: &Arc<Object>, reason: &str, deletion: Deletion) {
        if pod.is_active() {
            let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": reason});
            let now = self.clock.stamp();
            self.edit(pod, |pod| pod.set_condition(condition, now));
        }
        self.delete(pod, deletion);
    }

    /// Goes by the budget's status, however far its controller is behind.
    fn charge_budget(&mut self, pod: &Object) -> Result<()> {
        let budgets: Vec<_> = self.store.budgets_of(pod).cloned().collect();
        let budget = match budgets.as_slice() {
            [] => return Ok(()),
            [budget] => budget,
            _ => {
                let message = "This pod has more than one PodDisruptionBudget, which the eviction subresource \
                               does not support.";
                return Err(ApiError::new(500, "InternalError", message));
            }
        };
        let status = budget.status();
        let is_met = (1..=status["currentHealthy"].int()).contains(&status["desiredHealthy"].int());
        if !pod.is_ready && (is_met || budget.spec()["unhealthyPodEvictionPolicy"] == "AlwaysAllow") {
            return Ok(());
        }
        let allowed = status["disruptionsAllowed"].int();
        if allowed <= 0 || status["observedGeneration"].int() < budget.metadata()["generation"].int() {
            let message = "Cannot evict pod as it would violate the pod's disruption budget.";
            let [needed, healthy] = ["desiredHealthy", "currentHealthy"].map(|field| status[field].int());
            let cause = format!(
                "The disruption budget {} needs {needed} healthy pods and has {healthy} currently",
                budget.key.name
            );
            return Err(ApiError {
                budget_cause: Some(cause),
                ..ApiError::new(429, "TooManyRequests", message)
            });
        }
        let now = self.clock.stamp();
        self.edit(budget, |budget| {
            *budget.at(&["status", "disruptionsAllowed"]) = (allowed - 1).into();
            *budget.at(&["status", "disruptedPods", &pod.key.name]) = now;
        });
        Ok(())
    }
}
