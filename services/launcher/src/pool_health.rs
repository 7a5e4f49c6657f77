//! A NodePool's `NodeRegistrationHealthy` condition, from the registrations that this replica has seen.

use std::collections::VecDeque;

use actix::Message;
use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::json;
use tenon_crds::NodePool;
use tenon_crds::conditions::{Finding, NODE_REGISTRATION_HEALTHY};

use crate::records::Meta;
use crate::world::World;

const REMEMBERED: usize = 4;
const UNHEALTHY_TIMEOUTS: usize = 2;

/// A Node registered, or a claim gave up waiting for one.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Registration {
    pub pool: String,
    pub succeeded: bool,
}

/// The latest first.
#[derive(Default)]
pub struct RecentRegistrations(VecDeque<bool>);

impl RecentRegistrations {
    pub fn add(&mut self, succeeded: bool) {
        self.0.push_front(succeeded);
        self.0.truncate(REMEMBERED);
    }

    /// `None` after a lone time-out, which says nothing about the pool.
    pub fn finding(&self) -> Option<Finding> {
        if self.0.iter().filter(|&&succeeded| !succeeded).count() >= UNHEALTHY_TIMEOUTS {
            let message = "instances were launched, but their Nodes did not register";
            return Some(Finding::no(NODE_REGISTRATION_HEALTHY, "RegistrationFailed", message));
        }
        self.0.contains(&true).then(|| Finding::yes(NODE_REGISTRATION_HEALTHY))
    }
}

pub async fn record(world: &World, name: &str, finding: Finding) -> Result<()> {
    let pools = world.api::<NodePool>();
    let pool = pools.get_opt(name).await.with_context(|| format!("cannot read NodePool {name}"))?;
    let Some(NodePool { metadata, status, .. }) = pool else { return Ok(()) };
    let mut conditions = status.unwrap_or_default().conditions;
    if conditions.set(finding, metadata.generation, Timestamp::now()) {
        world.patch_status(&pools, &Meta::from(&metadata), json!({"conditions": conditions})).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_time_outs_in_the_last_four_make_a_pool_unhealthy() {
        let healthy = Finding::yes(NODE_REGISTRATION_HEALTHY);
        let mut recent = RecentRegistrations::default();
        let verdicts = [false, true, false, true, true].map(|succeeded| {
            recent.add(succeeded);
            recent.finding().map(|finding| finding == healthy)
        });
        assert_eq!(verdicts, [None, Some(true), Some(false), Some(false), Some(true)]);
    }
}
