//! HorizontalPodAutoscalers and KEDA's ScaledObjects, which bound a workload's replicas.
//!
//! No load is known here, so a workload keeps its own number of replicas if that is within the bounds.

use anyhow::Context;
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::untyped::{Untyped, part};
use super::used_fields::Keep;
use super::{Notes, Workload};

const KEDA_PAUSED_REPLICAS: &str = "autoscaling.keda.sh/paused-replicas";
const KEDA_DEFAULT_MOST: u32 = 100;

pub struct Autoscaler {
    /// Its file, kind and name.
    label: String,
    namespace: String,
    target: Target,
    least: u32,
    most: u32,
    /// A number of replicas outside the bounds that it leaves alone.
    idle: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Target {
    kind: Option<String>,
    name: String,
}

/// The fields of both kinds. They are the same in every version.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    scale_target_ref: Target,
    min_replicas: Option<u32>,
    max_replicas: Option<u32>,
    min_replica_count: Option<u32>,
    max_replica_count: Option<u32>,
    idle_replica_count: Option<u32>,
}

impl Autoscaler {
    /// A workload that was scaled to zero stays there.
    pub fn hpa(object: &Untyped) -> anyhow::Result<Self> {
        let spec: Spec = part(&object.value()?["spec"], "spec", &Keep::All)?;
        Ok(Self {
            label: object.label(),
            namespace: object.namespace.clone().unwrap_or_default(),
            target: spec.scale_target_ref,
            least: spec.min_replicas.unwrap_or(1),
            most: spec.max_replicas.unwrap_or(u32::MAX),
            idle: Some(0),
        })
    }

    pub fn scaled_object(object: &Untyped) -> anyhow::Result<Self> {
        let value = object.value()?;
        let spec: Spec = part(&value["spec"], "spec", &Keep::All)?;
        let paused = value["metadata"]["annotations"][KEDA_PAUSED_REPLICAS].as_str();
        let paused = paused.map(|count| count.parse::<u32>()).transpose();
        let paused = paused.with_context(|| format!("metadata.annotations.{KEDA_PAUSED_REPLICAS}"))?;
        Ok(Self {
            label: object.label(),
            namespace: object.namespace.clone().unwrap_or_default(),
            target: spec.scale_target_ref,
            least: paused.or(spec.min_replica_count).unwrap_or(0),
            most: paused.or(spec.max_replica_count).unwrap_or(KEDA_DEFAULT_MOST),
            idle: spec.idle_replica_count.filter(|_| paused.is_none()),
        })
    }
}

pub fn apply(autoscalers: &[Autoscaler], workloads: &mut [Workload], notes: &mut Notes) {
    let identity = |kind: &str, namespace: &str, name: &str| format!("{kind} {namespace}/{name}");
    let scalable = workloads.iter_mut().filter(|workload| workload.part.is_none());
    let mut scalable: FxHashMap<_, _> =
        scalable.map(|each| (identity(&each.kind, each.namespace(), each.name()), each)).collect();

    for Autoscaler { label, namespace, target, least, most, idle } in autoscalers {
        let target = identity(target.kind.as_deref().unwrap_or("Deployment"), namespace, &target.name);
        let Some(workload) = scalable.get_mut(&target) else {
            notes.insert(format!("{label}: scales {target}, which is not in the input"));
            continue;
        };
        if Some(workload.replicas) != *idle && workload.metadata.deletion_timestamp.is_none() {
            workload.replicas = workload.replicas.min(*most).max(*least);
        }
        if workload.replicas < *most {
            notes.insert(
                "autoscaled workloads have their own replicas or their autoscaler's minimum: under load they cost more"
                    .into(),
            );
        }
    }
}
