//! `DescribeInstanceStatus`: status checks and scheduled events.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::filter::{Field, Filters, Named};
use super::instances::{NOT_FOUND, find, is_visible, render_state};
use super::{Instance, InstanceState, USUAL_PAGING};
use crate::cloud::account::Account;
use crate::cloud::error::ApiResult;
use crate::cloud::params::Params;

const MAX_IDS: usize = 100;

/// One of EC2's checks on a running instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StatusCheck {
    Instance,
    System,
    AttachedEbs,
}

/// Maintenance that EC2 can schedule for an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScheduledEvent {
    InstanceReboot,
    InstanceRetirement,
    InstanceStop,
    SystemMaintenance,
    SystemReboot,
}

impl ScheduledEvent {
    fn code(self) -> &'static str {
        match self {
            Self::InstanceReboot => "instance-reboot",
            Self::InstanceRetirement => "instance-retirement",
            Self::InstanceStop => "instance-stop",
            Self::SystemMaintenance => "system-maintenance",
            Self::SystemReboot => "system-reboot",
        }
    }
}

/// What is wrong with an instance.
#[derive(Default)]
pub(in crate::cloud) struct Health {
    pub failed_since: HashMap<StatusCheck, Timestamp>,
    /// Each with the time before which it will not start.
    pub events: Vec<(ScheduledEvent, Timestamp)>,
}

struct Status<'a> {
    instance: &'a Instance,
    health: &'a Health,
}

pub(super) fn describe(account: &Account, input: &Params, now: Timestamp) -> ApiResult<Value> {
    // This action cannot filter by tag or by id.
    let fields: &[Field<Status>] = &[
        ("availability-zone", |status| status.instance.zone.name.into()),
        ("availability-zone-id", |status| status.instance.zone.id.into()),
        ("instance-state-name", |status| status.instance.state.as_str().into()),
        ("instance-status.status", |status| status.summary(StatusCheck::Instance).into()),
        ("instance-status.reachability", |status| status.reachability(StatusCheck::Instance).into()),
        ("system-status.status", |status| status.summary(StatusCheck::System).into()),
        ("system-status.reachability", |status| status.reachability(StatusCheck::System).into()),
        ("attached-ebs-status.status", |status| status.summary(StatusCheck::AttachedEbs).into()),
    ];
    let filters = Filters::parse_with_lists(input, fields, &[("event.code", Status::event_codes)], None)?;
    input.at_most("InstanceId", MAX_IDS)?;
    let named = Named::parse(input, "InstanceId", NOT_FOUND, |id| find(account, id, now).is_ok())?;
    let include_all = input.flag("IncludeAllInstances")?;
    let healthy = Health::default();
    let status = |instance| Status::of(instance, account, &healthy);
    let page = USUAL_PAGING.page(input, account.instances.all(), |instance| {
        (include_all || instance.state == InstanceState::Running)
            && named.includes(&instance.id)
            && is_visible(account, instance, now)
            && filters.pass(&status(*instance))
    })?;
    let statuses = page.render(|instance| status(*instance).render());
    Ok(json!({ "instanceStatusSet": statuses, "nextToken": page.next_token }))
}

impl<'a> Status<'a> {
    fn of(instance: &'a Instance, account: &'a Account, healthy: &'a Health) -> Self {
        Self { instance, health: account.health.get(&instance.id).unwrap_or(healthy) }
    }

    fn summary(&self, check: StatusCheck) -> &'static str {
        match self.instance.state {
            InstanceState::Running if self.health.failed_since.contains_key(&check) => "impaired",
            InstanceState::Running => "ok",
            _ => "not-applicable",
        }
    }

    fn reachability(&self, check: StatusCheck) -> &'static str {
        if self.health.failed_since.contains_key(&check) { "failed" } else { "passed" }
    }

    fn event_codes(&self) -> Vec<&'static str> {
        self.health.events.iter().map(|(event, _)| event.code()).collect()
    }

    fn render(&self) -> Value {
        let events = self.health.events.iter().map(|(event, start)| {
            json!({ "code": event.code(), "description": "Scheduled maintenance", "notBefore": format!("{start:.3}") })
        });
        json!({
            "instanceId": self.instance.id,
            "availabilityZone": self.instance.zone.name,
            "availabilityZoneId": self.instance.zone.id,
            "instanceState": render_state(self.instance.state),
            "instanceStatus": self.render_check(StatusCheck::Instance),
            "systemStatus": self.render_check(StatusCheck::System),
            "attachedEbsStatus": self.render_check(StatusCheck::AttachedEbs),
            "eventsSet": Value::from_iter(events),
        })
    }

    fn render_check(&self, check: StatusCheck) -> Value {
        let since = self.health.failed_since.get(&check).map(|since| format!("{since:.3}"));
        let details =
            json!([{ "name": "reachability", "status": self.reachability(check), "impairedSince": since }]);
        let is_running = self.instance.state == InstanceState::Running;
        json!({ "status": self.summary(check), "details": is_running.then_some(details) })
    }
}
