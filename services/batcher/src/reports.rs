//! Tells users, in events, what was decided for their pods.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tenon_proto::scheduler::v1::outcome::Verdict;
use tenon_proto::scheduler::v1::{Nomination, Seat, Unschedulable};
use tenon_runtime::Events;

use crate::ledger::Ledger;
use crate::pod::PendingPod;

/// In a large burst, an event for every pod would double the writes that its nodes are waiting for.
const NOMINATIONS: Quota = Quota::per_second(NonZeroU32::new(5).expect("not zero"))
    .allow_burst(NonZeroU32::new(100).expect("not zero"));

/// While a pool comes up, every waiting pod's reason changes several times, just as its claims need the API server.
const NEW_REASONS: Quota = Quota::per_second(NonZeroU32::new(20).expect("not zero"))
    .allow_burst(NonZeroU32::new(200).expect("not zero"));

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Report {
    Nominated(Arc<str>),
    Failed(Arc<str>),
}

impl Report {
    pub fn of(verdict: &Verdict) -> Self {
        let planned_on = |kind, name| Self::Nominated(format!("Planned on {kind}/{name}").into());
        match verdict {
            Verdict::Nomination(Nomination { node, .. }) if !node.is_empty() => planned_on("node", node),
            Verdict::Nomination(Nomination { claim, .. }) | Verdict::Seat(Seat { claim }) => {
                planned_on("nodeclaim", claim)
            }
            Verdict::Unschedulable(Unschedulable { reason }) => Self::Failed(reason.as_str().into()),
        }
    }

    pub fn set_aside(cause: &str) -> Self {
        Self::Failed(format!("Cannot plan for this pod: {cause}").into())
    }
}

/// The last thing said of each pod.
pub(crate) struct Reports {
    events: Events,
    latest: HashMap<String, Report>,
    nominations: DefaultDirectRateLimiter,
    new_reasons: DefaultDirectRateLimiter,
}

impl Reports {
    pub fn new(events: Events) -> Self {
        Self {
            events,
            latest: HashMap::new(),
            nominations: RateLimiter::direct(NOMINATIONS),
            new_reasons: RateLimiter::direct(NEW_REASONS),
        }
    }

    /// Publishes a report, unless it is the last one over again. A reason that is held back waits for the reminder.
    pub fn tell(&mut self, pod: &PendingPod, report: &Report) {
        match (self.latest.insert(pod.uid.clone(), report.clone()), report) {
            (Some(last), _) if last == *report => {}
            (Some(Report::Failed(_)), Report::Failed(_)) if self.new_reasons.check().is_err() => {}
            _ => self.publish(pod, report),
        }
    }

    /// Repeats the reasons of pods that still wait, since events expire, and forgets all other pods.
    pub fn remind(&mut self, ledger: &Ledger) {
        self.latest.retain(|uid, _| ledger.get(uid).is_some());
        for (uid, report) in &self.latest {
            if let (Some(pod), Report::Failed(_)) = (ledger.get(uid), report) {
                self.publish(pod, report);
            }
        }
    }

    fn publish(&self, pod: &PendingPod, report: &Report) {
        match report {
            Report::Nominated(_) if self.nominations.check().is_err() => {}
            Report::Nominated(message) => self.events.normal(pod.reference(), "Nominated", &**message),
            Report::Failed(message) => self.events.warning(pod.reference(), "FailedScheduling", &**message),
        }
    }
}
