//! Checks that need no API server.

use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::Value;

/// One broken rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The path from the object's root, such as `spec.template.spec.taints[0].effect`.
    pub field: String,
    pub cause: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.cause)
    }
}

/// Everything that is wrong with an object; never empty.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("; "))]
pub struct Invalid {
    pub problems: Vec<Problem>,
}

/// Reads an object from a file as the API server would: a field that is `null` counts as left out.
/// Follow it with the object's `validate() -> Result<(), Invalid>`, which every kind has.
pub fn from_manifest<K: DeserializeOwned>(mut manifest: Value) -> Result<K, Invalid> {
    drop_nulls(&mut manifest);
    serde_path_to_error::deserialize(manifest).map_err(|error| Invalid {
        problems: vec![Problem { field: error.path().to_string(), cause: error.inner().to_string() }],
    })
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}
