//! Snapshot in, plan and reasons out.

mod plan;
mod reason;

pub use plan::{Launch, Placement, Plan, PlannedNode, Pods, Unschedulable};
pub use reason::Reason;
use tenon_model::Snapshot;

/// Finds the cheapest nodes for the snapshot's demands. The same snapshot gives the same plan.
pub fn plan(_snapshot: &Snapshot) -> Plan {
    Plan::default()
}

/// The overlays that are void because they clash with an earlier one of equal weight, by name.
pub fn conflicting_overlays(_snapshot: &Snapshot) -> Vec<String> {
    Vec::new()
}
