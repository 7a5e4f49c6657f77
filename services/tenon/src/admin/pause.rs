//! `tenon pause` and `tenon resume`, for pools and for the cluster's freeze.

use std::io::Write;

use anyhow::ensure;
use jiff::Timestamp;
use tenon_proto::admin::v1 as api;

use super::{Common, status, tables};
use crate::output::tell;

#[derive(clap::Args)]
#[command(after_help = "\
--until and --schedule freeze the whole cluster, new pools and expiry included:
  tenon pause disruption --until 2h
  tenon pause disruption --schedule '0 9 * * mon-fri for 8h' --time-zone Europe/Berlin")]
pub struct Pause {
    #[command(flatten)]
    switch: Switch,

    /// Freeze the cluster until a time such as 2030-01-31T18:00+01:00, or for a length such as 2h
    #[arg(long, conflicts_with = "pool", value_parser = parse_until, value_name = "TIME")]
    until: Option<Timestamp>,

    /// Freeze the cluster at these times from now on: five cron fields, `for`, and a length. Repeat it for several
    #[arg(long, conflicts_with = "pool", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    schedule: Vec<String>,

    /// The IANA time zone of the schedule [default: UTC]
    #[arg(long, requires = "schedule", value_name = "ZONE")]
    time_zone: Option<String>,
}

#[derive(clap::Args)]
pub struct Resume {
    #[command(flatten)]
    switch: Switch,

    /// Only remove the schedule of the cluster's freeze
    #[arg(long, conflicts_with = "pool")]
    schedule: bool,
}

#[derive(clap::Args)]
struct Switch {
    /// One activity, or both
    #[arg(required = true, value_delimiter = ',', value_name = "ACTIVITY")]
    activities: Vec<Activity>,

    /// Only for this NodePool [default: every pool that exists now]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pool: Option<String>,

    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Activity {
    /// Launching nodes
    Provisioning,
    /// Consolidation, drift, expiry and replacement on request
    Disruption,
}

/// A time needs its offset, since the caller's zone may not be the one that they think in.
fn parse_until(text: &str) -> Result<Timestamp, &'static str> {
    let from_now = || Timestamp::now().checked_add(humantime::parse_duration(text).ok()?).ok();
    let until = text.parse().ok().or_else(from_now);
    until.ok_or("it is neither a time with its offset, such as 2030-01-31T18:00Z, nor a length such as 2h")
}

impl Switch {
    fn pools(&self) -> Option<api::PoolSelector> {
        Some(api::PoolSelector { name: self.pool.clone().unwrap_or_default(), all: self.pool.is_none() })
    }

    fn activities(&self) -> Vec<i32> {
        let on_the_wire = |activity: &Activity| match activity {
            Activity::Provisioning => api::Activity::Provisioning.into(),
            Activity::Disruption => api::Activity::Disruption.into(),
        };
        self.activities.iter().map(on_the_wire).collect()
    }

    async fn set_freeze(&self, request: api::SetFreezeRequest) -> anyhow::Result<()> {
        ensure!(!self.activities.contains(&Activity::Provisioning), "a freeze is only of disruption");
        let set = self.common.connect().await?.set_freeze(request).await?;
        self.common
            .print(set.get_ref(), |set, out| set.freeze.iter().try_for_each(|it| status::freeze(it, out)))
    }
}

pub async fn pause(Pause { switch, until, schedule, time_zone }: Pause) -> anyhow::Result<()> {
    if until.is_some() || !schedule.is_empty() {
        let request = api::SetFreezeRequest {
            until: until.map(|until| api::Timestamp { seconds: until.as_second(), nanos: 0 }),
            schedule: schedule.join("; "),
            time_zone: time_zone.unwrap_or_default(),
            remove_schedule: false,
        };
        return switch.set_freeze(request).await;
    }
    let request = api::PauseRequest { pools: switch.pools(), activities: switch.activities() };
    let paused = switch.common.connect().await?.pause(request).await?;
    switch.common.print(paused.get_ref(), |paused, out| tables::pauses(&paused.pools, out))?;
    if switch.pool.is_none() {
        tell(
            "note",
            "a NodePool that is created later is not paused; `pause disruption --until TIME` covers those too",
        );
    }
    Ok(())
}

pub async fn resume(Resume { switch, schedule }: Resume) -> anyhow::Result<()> {
    if schedule {
        return switch
            .set_freeze(api::SetFreezeRequest { remove_schedule: true, ..Default::default() })
            .await;
    }
    let request = api::ResumeRequest { pools: switch.pools(), activities: switch.activities() };
    let resumed = switch.common.connect().await?.resume(request).await?;
    switch.common.print(resumed.get_ref(), |resumed, out| {
        tables::pauses(&resumed.pools, out)?;
        let Some(freeze) = resumed.freeze.as_ref().filter(|freeze| freeze.frozen) else { return Ok(()) };
        status::freeze(freeze, out)?;
        writeln!(out, "`tenon resume disruption` removes its time, and `--schedule` its schedule.")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn until_is_a_time_with_its_offset_or_a_length() {
        assert_eq!(parse_until("2030-01-31T18:00+01:00").unwrap().to_string(), "2030-01-31T17:00:00Z");
        assert!(parse_until("2h").unwrap() > Timestamp::now());
        assert!(["2030-01-31T18:00", "tomorrow", "99999years"].iter().all(|text| parse_until(text).is_err()));
    }
}
