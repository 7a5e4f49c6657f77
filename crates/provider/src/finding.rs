//! What a diagnosis finds.

use crate::{ClassCondition, Problem};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub severity: Severity,
    /// What is at fault: a permission, a queue, or a class as `Kind/name`.
    pub subject: String,
    pub problem: Problem,
}

/// Gravest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Some or all launches fail.
    Blocker,
    /// Nodes launch, but something else is amiss, or could not be checked.
    Warning,
}

impl Finding {
    pub fn new(
        severity: Severity,
        subject: impl Into<String>,
        reason: &str,
        message: impl Into<String>,
    ) -> Self {
        Self { severity, subject: subject.into(), problem: Problem::new(reason, message) }
    }

    /// `None` if the condition is true.
    pub fn of_condition(subject: &str, condition: &ClassCondition) -> Option<Self> {
        let problem = condition.problem.clone()?;
        Some(Self { severity: Severity::Blocker, subject: subject.to_owned(), problem })
    }
}
