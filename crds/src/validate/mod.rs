//! Checks that need no API server.

mod bounds;

use std::{fmt, sync::LazyLock};

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use self::bounds::Bounds;
use crate::{
    CapacityBuffer, CapacityBufferSpec, EC2NodeClass, EC2NodeClassSpec, NodeOverlay, NodeOverlaySpec,
    NodePool, NodePoolSpec,
    rules::{self, Rule},
};

/// More would not help anyone, and the text has to fit in an event.
const MAX_PROBLEMS_SHOWN: usize = 5;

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
pub struct Invalid {
    pub problems: Vec<Problem>,
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown: Vec<_> = self.problems.iter().take(MAX_PROBLEMS_SHOWN).map(Problem::to_string).collect();
        f.write_str(&shown.join("; "))?;
        match self.problems.len() - shown.len() {
            0 => Ok(()),
            more => write!(f, "; and {more} more"),
        }
    }
}

impl NodePool {
    /// Checks all that the API server does and more. A pool that fails must launch nothing.
    pub fn validate(&self) -> Result<(), Invalid> {
        static CHECKS: LazyLock<Checks> = LazyLock::new(|| Checks::new::<NodePoolSpec>(rules::node_pool()));
        CHECKS.run(&self.spec)
    }

    /// Checks the budgets' schedules. A pool that fails only this goes on launching, but is not disrupted.
    pub fn validate_schedules(&self) -> Result<(), Invalid> {
        let budgets = self.spec.disruption.budgets.iter().enumerate();
        let problems = budgets.filter_map(|(index, budget)| {
            let cause = budget.cron().err()?.to_string();
            Some(Problem { field: format!("spec.disruption.budgets[{index}].schedule"), cause })
        });
        verdict(problems.collect())
    }
}

impl EC2NodeClass {
    /// Checks all that the API server does and more.
    pub fn validate(&self) -> Result<(), Invalid> {
        static CHECKS: LazyLock<Checks> =
            LazyLock::new(|| Checks::new::<EC2NodeClassSpec>(rules::ec2_node_class()));
        CHECKS.run(&self.spec)
    }
}

impl NodeOverlay {
    /// Checks all that the API server does and more.
    pub fn validate(&self) -> Result<(), Invalid> {
        static CHECKS: LazyLock<Checks> =
            LazyLock::new(|| Checks::new::<NodeOverlaySpec>(rules::node_overlay()));
        CHECKS.run(&self.spec)
    }
}

impl CapacityBuffer {
    /// Checks all that the API server does and more.
    pub fn validate(&self) -> Result<(), Invalid> {
        static CHECKS: LazyLock<Checks> =
            LazyLock::new(|| Checks::new::<CapacityBufferSpec>(rules::capacity_buffer()));
        CHECKS.run(&self.spec)
    }
}

/// All the checks for one kind's spec.
struct Checks {
    bounds: Bounds,
    rules: Vec<Rule>,
}

impl Checks {
    fn new<Spec: JsonSchema>(rules: Vec<Rule>) -> Self {
        Self { bounds: Bounds::of::<Spec>(), rules }
    }

    fn run(&self, spec: &impl Serialize) -> Result<(), Invalid> {
        let object = json!({"spec": spec});
        let mut problems = Vec::new();
        self.bounds.check("spec", &object["spec"], &mut problems);
        // As on the API server, rules can count on lists of bounded length.
        if problems.is_empty() {
            problems.extend(self.rules.iter().flat_map(|rule| rule.check(&object)));
        }
        verdict(problems)
    }
}

fn verdict(problems: Vec<Problem>) -> Result<(), Invalid> {
    if problems.is_empty() { Ok(()) } else { Err(Invalid { problems }) }
}

/// Reads an object from a file as the API server would: a field that is `null` counts as left out.
/// Follow it with the object's `validate()`.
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
