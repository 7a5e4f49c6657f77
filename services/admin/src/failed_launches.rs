//! The claims that have lately failed. They are deleted, so only their Events are left.

use futures::Stream;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Event;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use tenon_overview::counted;
use tenon_proto::admin::v1::{Attention, Decision, Severity};

use crate::decisions::{self, CLUSTER_EVENTS_NAMESPACE, SOURCE};
use crate::wire;

/// A shortage is not among them: pods take other offerings, and are reported as unschedulable if there is none.
const REASONS: [&str; 6] = [
    "InitializationTimedOut",
    "InvalidNodeClaim",
    "LaunchImpossible",
    "LaunchThrottled",
    "LaunchTimedOut",
    "RegistrationTimedOut",
];
/// While the cloud refuses a launch, the scheduler tries it again at least every ten minutes.
const MEMORY: SignedDuration = SignedDuration::from_mins(15);

pub fn watch(client: Client) -> impl Stream<Item = watcher::Result<watcher::Event<Event>>> {
    let fields = format!("{SOURCE},type=Warning,involvedObject.kind=NodeClaim");
    let events = Api::namespaced(client, CLUSTER_EVENTS_NAMESPACE);
    watcher(events, watcher::Config::default().fields(&fields)).default_backoff()
}

pub fn read(event: &Event) -> Option<Decision> {
    REASONS.contains(&event.reason.as_deref()?).then(|| decisions::decision(event.clone()))?
}

/// One item for each way in which claims have failed, with the words of the latest.
pub fn attention(failures: &[Decision], now: Timestamp) -> Vec<Attention> {
    let timed = failures.iter().filter_map(|failure| Some((wire::read_time(failure.time?)?, failure)));
    let recent = timed.filter(|(at, _)| now.duration_since(*at) < MEMORY).sorted_by_key(|(at, _)| *at);
    let by_reason = recent.into_group_map_by(|(_, failure)| &failure.action);
    let item = |reason: &str| {
        let failures = by_reason.get(&reason.to_owned())?;
        let ((first, _), (at, latest)) = (failures.first()?, failures.last()?);
        Some(Attention {
            severity: Severity::Warning.into(),
            kind: "LaunchesFailing".to_owned(),
            subject: "launches".to_owned(),
            message: format!("{} failed lately with {reason}", counted(failures.len() as u32, "NodeClaim")),
            details: vec![format!("the latest was {}, at {at}: {}", latest.name, latest.message)],
            since: Some(wire::time(*first)),
            ..Attention::default()
        })
    };
    REASONS.into_iter().filter_map(item).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_launch_is_named_with_its_cause_for_as_long_as_it_may_recur() {
        let at = |minutes| Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minutes);
        let failures = [("web-2", 1), ("web-1", 0)].map(|(name, minute)| Decision {
            name: name.into(),
            action: "LaunchImpossible".into(),
            message: "NewErrorCode: no".into(),
            time: Some(wire::time(at(minute))),
            ..Decision::default()
        });
        let told = attention(&failures, at(14)).remove(0);
        assert_eq!(told.message, "2 NodeClaims failed lately with LaunchImpossible");
        assert_eq!(told.details, ["the latest was web-2, at 1970-01-01T00:01:00Z: NewErrorCode: no"]);
        assert_eq!(attention(&failures, at(16)), []);
    }
}
