//! Whether a pool's new nodes work. The scheduler keeps that in the pool's status, where the other services read it.

use tenon_crds::NodePool;
use tenon_crds::conditions::{Finding, NODE_REGISTRATION_HEALTHY};

const PAUSED: &str = "RegistrationFailed";
const PROBING: &str = "Probing";

/// The condition `NodeRegistrationHealthy`. Each text is a clause that says what went wrong.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum PoolHealth {
    #[default]
    Unknown,
    Working,
    /// Nothing may be launched from it.
    Paused(String),
    /// Its pause is over, and the next node will show whether it works again.
    Probing(String),
}

impl PoolHealth {
    /// What was found out about an earlier spec does not count.
    pub fn of(pool: &NodePool) -> Self {
        let condition = pool.status.as_ref().and_then(|it| it.conditions.get(NODE_REGISTRATION_HEALTHY));
        let Some(condition) = condition.filter(|it| it.observed_generation == pool.metadata.generation)
        else {
            return Self::Unknown;
        };
        match condition.status.as_str() {
            "True" => Self::Working,
            "False" if condition.reason == PROBING => Self::Probing(condition.message.clone()),
            "False" => Self::Paused(condition.message.clone()),
            _ => Self::Unknown,
        }
    }

    pub fn finding(&self) -> Finding {
        match self {
            Self::Working => Finding::yes(NODE_REGISTRATION_HEALTHY),
            Self::Paused(cause) => Finding::no(NODE_REGISTRATION_HEALTHY, PAUSED, cause),
            Self::Probing(cause) => Finding::no(NODE_REGISTRATION_HEALTHY, PROBING, cause),
            Self::Unknown => {
                let message = "no node has joined since the pool or its class changed";
                Finding::unknown(NODE_REGISTRATION_HEALTHY, "AwaitingReconciliation", message)
            }
        }
    }

    /// Why nothing may be launched from the pool, as a clause.
    pub fn pause(&self) -> Option<String> {
        match self {
            Self::Paused(cause) => Some(format!("is paused, as {cause}")),
            _ => None,
        }
    }

    /// What is wrong with the pool, as a clause.
    pub fn complaint(&self) -> Option<String> {
        match self {
            Self::Probing(cause) => Some(format!("launches one node at a time, as {cause}")),
            _ => self.pause(),
        }
    }
}
