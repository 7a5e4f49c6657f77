//! The times at which no node of any pool is disrupted by choice, and none expires.
//!
//! They are annotations on the Namespace `kube-system`, which every cluster has and every planning service watches.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use kube::{Resource, ResourceExt};
use tenon_crds::annotations::{FREEZE_SCHEDULE, FREEZE_TIME_ZONE, FROZEN_UNTIL};

use crate::budgets::Window;
use crate::settings::{Setting, TIME_ZONE, Unreadable};

/// Each is searched for its next opening whenever the cluster is looked at.
const MAX_WINDOWS: usize = 50;
/// Windows may overlap without end. A search for the next change stops after this many.
const MAX_STEPS: usize = 1000;

const EFFECT: &str = "the cluster is frozen";
const UNTIL: Setting<Timestamp> = Setting {
    key: FROZEN_UNTIL,
    parse: |text| text.parse().ok(),
    expected: "a time such as 2030-01-31T18:00:00Z",
    effect: EFFECT,
};
const SCHEDULE: Setting<Vec<Window>> = Setting {
    key: FREEZE_SCHEDULE,
    parse: parse_schedule,
    expected: "five cron fields and a length, such as \"0 9 * * mon-fri for 8h\"",
    effect: EFFECT,
};
const ZONE: Setting<TimeZone> = Setting { key: FREEZE_TIME_ZONE, effect: EFFECT, ..TIME_ZONE };

/// The default never freezes.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Freeze {
    until: Option<Timestamp>,
    windows: Vec<Window>,
    /// As it was written, with its time zone.
    schedule: Option<String>,
    unreadable: Option<Unreadable>,
}

impl Freeze {
    pub const NAMESPACE: &str = "kube-system";

    /// `None` for any other Namespace than [`Self::NAMESPACE`].
    pub fn of(namespace: &impl Resource) -> Option<Self> {
        let with_fault = |fault| Self { unreadable: Some(fault), ..Self::default() };
        let is_meant = namespace.meta().name.as_deref() == Some(Self::NAMESPACE);
        is_meant.then(|| Self::read(namespace).unwrap_or_else(with_fault))
    }

    fn read(namespace: &impl Resource) -> Result<Self, Unreadable> {
        let zone = ZONE.read(namespace)?.unwrap_or(TimeZone::UTC);
        let windows = SCHEDULE.read(namespace)?.unwrap_or_default();
        let schedule = namespace.annotations().get(FREEZE_SCHEDULE).filter(|_| !windows.is_empty());
        Ok(Self {
            until: UNTIL.read(namespace)?,
            schedule: schedule.map(|text| format!("{} ({})", text.trim(), zone.iana_name().unwrap_or("UTC"))),
            windows: windows.into_iter().map(|window| Window { zone: zone.clone(), ..window }).collect(),
            unreadable: None,
        })
    }

    pub fn unreadable(&self) -> Option<&Unreadable> {
        self.unreadable.as_ref()
    }

    /// As in `0 9 * * mon-fri for 8h (Europe/Berlin)`.
    pub fn schedule(&self) -> Option<&str> {
        self.schedule.as_deref()
    }

    /// Why the cluster is frozen, as a clause. `None` if it is not.
    pub fn reason(&self, now: Timestamp) -> Option<String> {
        if let Some(fault) = &self.unreadable {
            return Some(format!("Namespace {} has the {fault}", Self::NAMESPACE));
        }
        if let Some(until) = self.until.filter(|until| now < *until) {
            return Some(format!("the cluster is frozen until {until:.0}"));
        }
        let schedule =
            self.schedule().filter(|_| self.windows.iter().any(|window| window.activity(now).0))?;
        Some(format!("the cluster is frozen by its schedule {schedule}"))
    }

    pub fn is_active(&self, now: Timestamp) -> bool {
        self.reason(now).is_some()
    }

    /// The first moment at which [`Self::reason`] may be another.
    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let windows = self.windows.iter().filter_map(|window| window.activity(now).1);
        windows.chain(self.until).filter(|at| now < *at).min()
    }

    /// When it ends if it is active, and else when it next begins.
    pub fn next_switch(&self, now: Timestamp) -> Option<Timestamp> {
        let is_active = self.is_active(now);
        let changes = std::iter::successors(self.next_change(now), |at| self.next_change(*at));
        changes.take(MAX_STEPS).find(|at| self.is_active(*at) != is_active)
    }
}

/// The windows are in UTC.
fn parse_schedule(text: &str) -> Option<Vec<Window>> {
    let window = |text: &str| {
        let (schedule, length) = text.split_once(" for ")?;
        let schedule = Some(schedule.trim().to_owned());
        let as_budget =
            tenon_crds::Budget { schedule, nodes: String::new(), reasons: Vec::new(), duration: None };
        let length = humantime::parse_duration(length.trim()).ok();
        // A window that is too long to count back from would never be found open.
        let length = length
            .filter(|length| !length.is_zero() && Timestamp::UNIX_EPOCH.checked_sub(*length).is_ok())?;
        Some(Window { opens: as_budget.cron().ok()??, length, zone: TimeZone::UTC })
    };
    let windows: Vec<_> =
        text.split(';').filter(|part| !part.trim().is_empty()).map(window).collect::<Option<_>>()?;
    (windows.len() <= MAX_WINDOWS).then_some(windows)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Namespace;
    use serde_json::{Value, json};

    use super::*;

    fn of(name: &str, annotations: Value) -> Option<Freeze> {
        let namespace = json!({"metadata": {"name": name, "annotations": annotations}});
        Freeze::of(&serde_json::from_value::<Namespace>(namespace).unwrap())
    }

    fn state(freeze: &Freeze, now: &str) -> (bool, String) {
        let now = now.parse().unwrap();
        (freeze.is_active(now), freeze.next_switch(now).map(|at| at.to_string()).unwrap_or_default())
    }

    #[test]
    fn a_schedule_follows_its_time_zone_through_the_change_to_summer_time() {
        let office = json!({FREEZE_SCHEDULE: "0 9 * * mon-fri for 8h", FREEZE_TIME_ZONE: "Europe/Berlin"});
        let freeze = of("kube-system", office.clone()).unwrap();
        assert_eq!(state(&freeze, "2026-03-27T07:59:59Z"), (false, "2026-03-27T08:00:00Z".into()));
        assert_eq!(state(&freeze, "2026-03-27T08:00:00Z"), (true, "2026-03-27T16:00:00Z".into()));
        assert_eq!(state(&freeze, "2026-03-27T16:00:00Z"), (false, "2026-03-30T07:00:00Z".into()));
        assert_eq!(freeze.schedule(), Some("0 9 * * mon-fri for 8h (Europe/Berlin)"));
        assert_eq!(of("default", office), None);
    }

    #[test]
    fn a_freeze_ends_once_its_time_and_every_window_have_passed() {
        let annotations = json!({FROZEN_UNTIL: "2026-01-01T10:00:00Z", FREEZE_SCHEDULE: "0 9 * * * for 2h; 30 10 * * * for 1h;"});
        let freeze = of("kube-system", annotations).unwrap();
        assert_eq!(state(&freeze, "2026-01-01T00:00:00Z"), (true, "2026-01-01T11:30:00Z".into()));
        let endless = of("kube-system", json!({FREEZE_SCHEDULE: "@daily for 25h"})).unwrap();
        assert_eq!(state(&endless, "2026-01-01T00:00:00Z"), (true, String::new()));
        assert_eq!(state(&Freeze::default(), "2026-01-01T00:00:00Z"), (false, String::new()));
    }

    #[test]
    fn a_value_that_cannot_be_read_freezes_and_is_named() {
        for (key, value) in [
            (FROZEN_UNTIL, "tomorrow"),
            (FREEZE_TIME_ZONE, "Europe/Berln"),
            (FREEZE_SCHEDULE, "0 9 * * mon-fri"),
            (FREEZE_SCHEDULE, "0 25 * * * for 1h"),
            (FREEZE_SCHEDULE, "0 9 * * * for 0s"),
            (FREEZE_SCHEDULE, "0 9 * * * for 99999years"),
        ] {
            let reason =
                of("kube-system", json!({key: value})).unwrap().reason(Timestamp::UNIX_EPOCH).unwrap();
            assert!(reason.contains(&format!("annotation {key}: {value:?} is not")), "{reason}");
        }
    }
}
