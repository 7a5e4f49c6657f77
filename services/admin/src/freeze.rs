//! Writes the cluster's freeze, in annotations that `kubectl` could write too.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Resource, ResourceExt};
use serde_json::json;
use tenon_cluster::Freeze;
use tenon_crds::annotations::{FREEZE_SCHEDULE, FREEZE_TIME_ZONE, FROZEN_UNTIL};
use tenon_proto::admin::v1::{self as api, SetFreezeRequest};
use tenon_runtime::{Runtime, Write, update};

use crate::auth::Caller;
use crate::{errors, wire, writes};

/// The annotations to write, with `None` for one to remove. The default changes nothing.
#[derive(Debug, Default, PartialEq)]
pub struct FreezeChange(BTreeMap<&'static str, Option<String>>);

impl FreezeChange {
    pub fn new(request: &SetFreezeRequest, now: Timestamp) -> tonic::Result<Self> {
        let SetFreezeRequest { until, schedule, time_zone, remove_schedule } = request;
        let refuse = |why: &str| Err(errors::bad_input(anyhow::anyhow!("{why}")));
        let if_set = |text: &String| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        let mut change = Self::default();
        if let Some(until) = until {
            let Some(until) = wire::read_time(*until).filter(|until| now < *until) else {
                return refuse("until: is not in the future");
            };
            change.0.insert(FROZEN_UNTIL, Some(until.to_string()));
        }
        match (if_set(schedule), if_set(time_zone), remove_schedule) {
            (Some(_), _, true) => return refuse("schedule: cannot be both set and removed"),
            (None, Some(_), _) => return refuse("time_zone: needs a schedule"),
            (None, None, false) if until.is_none() => {
                return refuse("set until, schedule or remove_schedule");
            }
            (None, None, false) => {}
            (schedule, zone, _) => change.0.extend([(FREEZE_SCHEDULE, schedule), (FREEZE_TIME_ZONE, zone)]),
        }
        match change.applied_to(&Namespace::default()).unreadable() {
            Some(unreadable) => refuse(&unreadable.fault),
            None => Ok(change),
        }
    }

    /// The schedule stays.
    pub fn thaw() -> Self {
        Self([(FROZEN_UNTIL, None)].into())
    }

    fn applied_to(&self, namespace: &Namespace) -> Freeze {
        let mut namespace = namespace.clone();
        namespace.metadata.name = Some(Freeze::NAMESPACE.to_owned());
        for (&key, value) in &self.0 {
            match value {
                Some(value) => namespace.annotations_mut().insert(key.to_owned(), value.clone()),
                None => namespace.annotations_mut().remove(key),
            };
        }
        Freeze::of(&namespace).unwrap_or_default()
    }

    fn changes(&self, namespace: &Namespace) -> bool {
        self.0.iter().any(|(&key, value)| namespace.annotations().get(key) != value.as_ref())
    }

    /// Returns the freeze as it is afterwards.
    pub async fn apply(&self, runtime: &Runtime, Caller(user): &Caller) -> tonic::Result<api::Freeze> {
        let decide = |namespace: &Namespace| {
            if !self.changes(namespace) {
                return Ok(Write::Nothing);
            }
            writes::ensure_active(runtime)?;
            Ok(Write::Patch(json!({"metadata": {"annotations": self.0}})))
        };
        let object = format!("Namespace {}", Freeze::NAMESPACE);
        let updated = update(&Api::all(runtime.client()), Freeze::NAMESPACE, decide).await;
        let before = writes::updated(updated, &object)?;

        let now = Timestamp::now();
        if self.changes(&before) {
            let describe = |(key, value): (&&str, &Option<String>)| match value {
                Some(value) => format!("set {key} to {value}"),
                None => format!("removed {key}"),
            };
            let done = Vec::from_iter(self.0.iter().map(describe)).join(", ");
            tracing::info!(user, done, "changed the freeze");
            // With the time, since an Event that only repeats a recent one is dropped.
            runtime.events().normal(
                before.object_ref(&()),
                "FreezeChanged",
                format!("{user} {done}, at {now:.3}"),
            );
        }
        Ok(wire::freeze(&self.applied_to(&before), now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(schedule: &str, time_zone: &str, until: Option<i64>) -> Result<FreezeChange, String> {
        let until = until.map(|seconds| api::Timestamp { seconds, nanos: 0 });
        let (schedule, time_zone) = (schedule.to_owned(), time_zone.to_owned());
        let request = SetFreezeRequest { until, schedule, time_zone, remove_schedule: false };
        FreezeChange::new(&request, Timestamp::UNIX_EPOCH).map_err(|status| status.message().to_owned())
    }

    #[test]
    fn a_time_leaves_the_schedule_alone_and_a_schedule_replaces_the_time_zone() {
        let keys =
            |change: FreezeChange| Vec::from_iter(change.0.into_iter().map(|(key, it)| (key, it.is_some())));
        assert_eq!(keys(change("", "", Some(60)).unwrap()), [(FROZEN_UNTIL, true)]);
        let in_utc = keys(change("@daily for 1h", "", None).unwrap());
        assert_eq!(in_utc, [(FREEZE_SCHEDULE, true), (FREEZE_TIME_ZONE, false)]);
    }

    #[test]
    fn a_freeze_that_could_not_be_read_is_never_written() {
        for (refused, complaint) in [
            (change("", "", None), "set until"),
            (change("", "", Some(0)), "until: is not in the future"),
            (change("", "", Some(i64::MAX)), "until: is not in the future"),
            (change("", "Europe/Berlin", None), "time_zone: needs a schedule"),
            (change("@daily for 1h", "Europe/Berln", None), "\"Europe/Berln\" is not an IANA time zone"),
            (change("@daily", "", None), "\"@daily\" is not five cron fields and a length"),
        ] {
            assert!(refused.as_ref().is_err_and(|error| error.contains(complaint)), "{refused:?}");
        }
    }
}
