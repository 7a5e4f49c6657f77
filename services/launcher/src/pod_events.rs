//! Records on a claim when its node's pods last changed, which is what `consolidateAfter` counts from.

use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;
use tenon_backoff::{Backoff, Delays};

use crate::context::JobContext;
use crate::records::Claim;

/// Tenon follows the pods itself, and reads this time only after a restart. So a busy node's is written less and less often.
const SPACING: Delays = Delays::from_secs(10, 80);
/// Lets one write cover the pods that arrive together.
const GATHERING: Duration = Duration::from_secs(1);

/// Spaces out the writes to each claim, by its name.
#[derive(Default)]
pub struct Writes(Backoff<String>);

impl Writes {
    /// When `event` is to be written. `None` if the claim has it.
    pub fn due_at(&self, claim: &Claim, event: Timestamp, now: Instant) -> Option<Instant> {
        let soonest = now + GATHERING;
        (claim.last_pod_event < Some(event))
            .then(|| self.0.until(&claim.meta.name).unwrap_or(now).max(soonest))
    }

    pub fn begin(&mut self, claim: &str, now: Instant) {
        let claim = claim.to_owned();
        if self.0.until(&claim).is_some_and(|until| now >= until + SPACING.max) {
            self.0.reset(&claim);
        }
        self.0.fail(claim, SPACING, now);
    }

    pub fn forget(&mut self, claim: &String) {
        self.0.reset(claim);
    }
}

pub async fn run(context: &JobContext, claim: &Claim, event: Timestamp) -> Result<()> {
    if claim.last_pod_event < Some(event) {
        context.set_claim_status(claim, json!({"lastPodEventTime": Time(event)})).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{at, claim};

    #[test]
    fn the_events_of_a_busy_node_are_written_later_and_later_but_never_lost() {
        let (mut writes, start) = (Writes::default(), Instant::now());
        let recorded = Claim { last_pod_event: Some(at(100)), ..claim() };
        assert_eq!(writes.due_at(&recorded, at(100), start), None);

        let mut write_after = |second| {
            let due = writes.due_at(&recorded, at(101), start + Duration::from_secs(second)).unwrap();
            writes.begin(&recorded.meta.name, due);
            (due - start).as_secs()
        };
        assert_eq!([0, 2, 12, 32, 72, 152].map(&mut write_after), [1, 11, 31, 71, 151, 231]);
        assert_eq!([400, 402].map(write_after), [401, 411], "after a quiet time");
    }
}
