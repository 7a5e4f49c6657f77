//! CapacityBuffer: spare room, kept ready for pods that do not exist yet.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Conditions, Quantities, schema};

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "autoscaling.x-k8s.io", version = "v1beta1", kind = "CapacityBuffer")]
#[kube(namespaced, category = "autoscaling", shortname = "cb")]
#[kube(status = "CapacityBufferStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Keeps spare room ready for pods that do not exist yet.")]
#[kube(printcolumn(name = "Strategy", type_ = "string", json_path = ".spec.provisioningStrategy"))]
#[kube(printcolumn(name = "PodTemplate", type_ = "string", json_path = ".status.podTemplateRef.name"))]
#[kube(printcolumn(name = "Replicas", type_ = "integer", json_path = ".status.replicas"))]
#[kube(printcolumn(name = "ConditionsType", type_ = "string", json_path = ".status.conditions[*].type"))]
#[kube(printcolumn(name = "ConditionsStatus", type_ = "string", json_path = ".status.conditions[*].status"))]
#[kube(printcolumn(name = "ConditionsReason", type_ = "string", json_path = ".status.conditions[*].reason"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct CapacityBufferSpec {
    /// How the room is kept.
    #[serde(default = "default_strategy", skip_serializing_if = "Option::is_none")]
    pub provisioning_strategy: Option<String>,
    /// A PodTemplate in the buffer's namespace that describes one unit of room.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template_ref: Option<PodTemplateRef>,
    /// A workload in the buffer's namespace whose pod is one unit of room.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scalable_ref: Option<ScalableRef>,
    /// The number of units. With `percentage`, the larger of the two counts.
    #[schemars(range(min = 0))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// The number of units as a percentage of the workload's replicas, rounded up.
    #[schemars(range(min = 0))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub percentage: Option<i32>,
    /// The most that the units may add up to. On its own, it asks for as many as fit.
    #[schemars(schema_with = "schema::quantities")]
    #[serde(default, skip_serializing_if = "Quantities::is_empty")]
    pub limits: Quantities,
}

impl CapacityBuffer {
    /// The default `provisioningStrategy`: running nodes with room to spare.
    pub const ACTIVE_CAPACITY: &str = "buffer.x-k8s.io/active-capacity";
}

fn default_strategy() -> Option<String> {
    Some(CapacityBuffer::ACTIVE_CAPACITY.to_owned())
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodTemplateRef {
    #[schemars(length(min = 1))]
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScalableRef {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_group: Option<String>,
    /// Deployment, StatefulSet or ReplicaSet.
    #[schemars(length(min = 1))]
    pub kind: String,
    #[schemars(length(min = 1))]
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CapacityBufferStatus {
    /// The number of units that the spec comes to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template_ref: Option<PodTemplateRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template_generation: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provisioning_strategy: Option<String>,
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}
