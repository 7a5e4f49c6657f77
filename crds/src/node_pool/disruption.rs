//! When a pool's nodes may be taken away, and how many at once.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Period, PeriodOrNever};

/// When nodes may be taken away, and how many at once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Disruption {
    /// How long a node's pods must stay the same before it is consolidated. Left out, it is `0s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consolidate_after: Option<PeriodOrNever>,
    #[serde(default)]
    pub consolidation_policy: ConsolidationPolicy,
    /// The strictest active budget applies.
    #[serde(default = "default_budgets")]
    #[schemars(length(max = 50))]
    pub budgets: Vec<Budget>,
    /// The old spelling of `spec.template.spec.expireAfter`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expire_after: Option<PeriodOrNever>,
}

impl Default for Disruption {
    fn default() -> Self {
        Self {
            consolidate_after: Some(PeriodOrNever::After(Period::default())),
            consolidation_policy: ConsolidationPolicy::default(),
            budgets: default_budgets(),
            expire_after: None,
        }
    }
}

/// Which nodes are consolidated. `WhenUnderutilized` is the old spelling of `WhenEmptyOrUnderutilized`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Default)]
pub enum ConsolidationPolicy {
    WhenEmpty,
    Balanced,
    #[default]
    WhenEmptyOrUnderutilized,
    WhenUnderutilized,
}

/// A cap on the nodes that are being disrupted at one time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Budget {
    /// A count, or a percentage of the pool's nodes.
    #[serde(default = "default_budget_nodes")]
    #[schemars(pattern("^((100|[0-9]{1,2})%|[0-9]+)$"))]
    pub nodes: String,
    /// The reasons that the budget applies to. Left out, it applies to all.
    #[schemars(length(max = 50))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<DisruptionReason>,
    /// When the budget turns active, as a cron expression in UTC. Left out, it always is.
    #[schemars(pattern(r"^(@(annually|yearly|monthly|weekly|daily|midnight|hourly))|((.+)\s){4}(.+)$"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// How long the budget stays active each time, in hours and minutes.
    #[schemars(extend("pattern" = "^(([0-9]+(h|m))+(0s)?|0s)$"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<Period>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum DisruptionReason {
    Underutilized,
    Empty,
    Drifted,
}

fn default_budgets() -> Vec<Budget> {
    vec![Budget { nodes: default_budget_nodes(), reasons: Vec::new(), schedule: None, duration: None }]
}

fn default_budget_nodes() -> String {
    "10%".to_owned()
}
