//! The steps of a scenario.

use std::fmt;
use std::time::Duration;

use anyhow::ensure;
use humantime::format_duration;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::duration;
use crate::chaos::ChaosSettings;
use crate::cloud::{CapacityType, Refusal, Zone};

/// Three times what Kubernetes is built for.
const MAX_REPLICAS: u32 = 450_000;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Step {
    Apply(Part),
    Scale(Scale),
    Patch(Patch),
    Await(Condition),
    /// Names this moment in the report.
    Mark(String),
    Watch(#[serde(deserialize_with = "duration")] Duration),
    /// The same, and no node may drift or end meanwhile.
    WatchForDrift(#[serde(deserialize_with = "duration")] Duration),
    /// The share of spot instances that the cloud takes back.
    Interrupt(f64),
    SellOut(SoldOut),
    /// Its instances end without warning, and it launches no more.
    LoseZone(String),
    /// Begins faults, and goes on to the next step at once.
    Chaos(ChaosSettings),
    SwitchTo(Lead),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Part {
    /// NodePools and their classes.
    Pools,
    /// Everything else.
    Workloads,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Condition {
    /// kube-scheduler has refused every pod.
    Pending,
    /// The pods that run are exactly those that the Deployments want.
    Running,
    /// The instances are gone that were interrupted, or that ran at the last `patch`.
    Replaced,
    /// No claim, node or instance is left.
    NoNodes,
    /// Every fault is lifted.
    Calm,
    /// Nothing is pending, leaked, tainted or on its way.
    Settled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Lead {
    Tenon,
    /// The program that `--controller` names.
    Controller,
}

/// For every Deployment.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Scale {
    Replicas(u32),
    /// Of the replicas in its manifest, rounded down.
    Share(f64),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Patch {
    pub kind: String,
    /// Without it, every object of the kind.
    pub name: Option<String>,
    /// A JSON merge patch for the `spec`.
    pub spec: Map<String, Value>,
}

/// What is left out matches everything.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct SoldOut {
    instance_type: Option<String>,
    zone: Option<String>,
    capacity_type: Option<Market>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Market {
    OnDemand,
    Spot,
}

impl Step {
    pub(super) fn validate(&self, objects: &[Value]) -> anyhow::Result<()> {
        match self {
            Self::Scale(Scale::Replicas(replicas)) => {
                ensure!(*replicas <= MAX_REPLICAS, "expected at most {MAX_REPLICAS} replicas");
            }
            Self::Scale(Scale::Share(share)) => {
                ensure!((0.0..=100.0).contains(share), "expected a share from 0 to 100");
            }
            Self::Interrupt(share) => ensure!((0.0..=1.0).contains(share), "expected a share from 0 to 1"),
            Self::Patch(patch) => ensure!(
                objects.iter().any(|object| patch.is_for(object)),
                "the manifests have no {} {}",
                patch.kind,
                patch.name.as_deref().unwrap_or("to patch")
            ),
            Self::LoseZone(zone) | Self::SellOut(SoldOut { zone: Some(zone), .. }) => {
                Zone::named(zone)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether it needs the simulated cloud, or the controller's processes.
    pub fn needs_sandbox(&self) -> bool {
        match self {
            Self::Apply(_) | Self::Scale(_) | Self::Mark(_) | Self::Watch(_) => false,
            Self::Patch(patch) => patch.kind != "NodePool",
            Self::Await(condition) => matches!(condition, Condition::Replaced | Condition::Calm),
            _ => true,
        }
    }
}

impl Scale {
    pub fn of(self, in_manifest: u64) -> u64 {
        match self {
            Self::Replicas(replicas) => replicas.into(),
            Self::Share(share) => (in_manifest as f64 * share) as u64,
        }
    }
}

impl Patch {
    pub fn is_for(&self, object: &Value) -> bool {
        object["kind"] == *self.kind && self.name.iter().all(|name| object["metadata"]["name"] == **name)
    }
}

impl SoldOut {
    pub fn refusal(&self) -> Refusal {
        let capacity_type = self.capacity_type.map(|market| match market {
            Market::OnDemand => CapacityType::OnDemand,
            Market::Spot => CapacityType::Spot,
        });
        let (instance_type, zone) = (self.instance_type.clone(), self.zone.clone());
        Refusal { instance_type, zone, capacity_type, ..Refusal::default() }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Apply(Part::Pools) => write!(out, "Apply the pools"),
            Self::Apply(Part::Workloads) => write!(out, "Apply the workloads"),
            Self::Scale(Scale::Replicas(replicas)) => write!(out, "Scale to {replicas} replicas"),
            Self::Scale(Scale::Share(share)) => write!(out, "Scale to {:.0}%", share * 100.0),
            Self::Patch(patch) => write!(out, "Patch {}: {}", patch.kind, Value::from(patch.spec.clone())),
            Self::Await(condition) => write!(out, "Wait until {condition}"),
            Self::Mark(name) => write!(out, "{name}"),
            Self::Watch(time) => write!(out, "Watch for {}", format_duration(*time)),
            Self::WatchForDrift(time) => write!(out, "Watch for drift for {}", format_duration(*time)),
            Self::Interrupt(share) => write!(out, "Interrupt {:.0}% of the spot instances", share * 100.0),
            Self::SellOut(sold_out) => {
                let Refusal { instance_type, zone, capacity_type, .. } = sold_out.refusal();
                let market = capacity_type.map_or("all", CapacityType::as_str);
                let (kind, zone) = (instance_type.as_deref(), zone.as_deref());
                write!(
                    out,
                    "Sell out {market} {} in {}",
                    kind.unwrap_or("types"),
                    zone.unwrap_or("all zones")
                )
            }
            Self::LoseZone(zone) => write!(out, "Lose {zone}"),
            Self::Chaos(_) => write!(out, "Begin the faults"),
            Self::SwitchTo(Lead::Tenon) => write!(out, "Switch to Tenon"),
            Self::SwitchTo(Lead::Controller) => write!(out, "Hand back to the other controller"),
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Pending => "every pod is pending",
            Self::Running => "every pod runs",
            Self::Replaced => "the old instances are gone",
            Self::NoNodes => "no node is left",
            Self::Calm => "the faults have stopped",
            Self::Settled => "all has settled",
        })
    }
}
