//! NodeOverlay: corrections to the price and capacity of instance types.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Conditions, Quantities, Requirement, schema};

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "karpenter.sh", version = "v1alpha1", kind = "NodeOverlay")]
#[kube(category = "karpenter", shortname = "overlays")]
#[kube(status = "NodeOverlayStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Corrects the price or the capacity of instance types.")]
#[kube(printcolumn(
    name = "Ready",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Ready")].status"#
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Weight", type_ = "integer", json_path = ".spec.weight", priority = 1))]
#[serde(rename_all = "camelCase")]
pub struct NodeOverlaySpec {
    /// Selects the offerings that the overlay applies to.
    #[schemars(length(max = 100))]
    pub requirements: Vec<Requirement>,
    /// Where overlays overlap, the heaviest wins. Unset ranks as 0.
    #[schemars(range(min = 1, max = 10_000))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<i32>,
    /// Replaces the hourly price.
    #[schemars(pattern(r"^[0-9]+(\.[0-9]+)?$"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price: Option<String>,
    /// Changes the hourly price by a signed amount or percentage, such as `+0.05` or `-30%`.
    #[schemars(pattern(r"^([+-][0-9]*\.?[0-9]+|\+[0-9]*\.?[0-9]+%|-[0-9]{1,2}(\.[0-9]+)?%|-100%)$"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price_adjustment: Option<String>,
    /// Extended resources that the nodes have.
    #[schemars(schema_with = "schema::quantities")]
    #[serde(default, skip_serializing_if = "Quantities::is_empty")]
    pub capacity: Quantities,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeOverlayStatus {
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}
