//! A constraint on one node label.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use tenon_model::Operator;

use crate::schema;

/// A constraint on one node label.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Requirement {
    #[schemars(length(max = 316), pattern(schema::QUALIFIED_NAME))]
    pub key: String,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
    /// How many different values of the label a launch must be able to choose from.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 50))]
    pub min_values: Option<i32>,
}

impl Requirement {
    pub fn new(key: &str, operator: Operator, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let values = values.into_iter().map(Into::into).collect();
        Self { key: key.to_owned(), operator, values, min_values: None }
    }
}
