//! What the index keeps of each object. A record leaves out all that planning does not need, so that a
//! heartbeat or a status update compares equal and changes nothing.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::CSINode;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use kube::core::DeserializeGuard;
use tenon_crds::{NodeClaim, NodePool, annotations};
use tenon_model::labels::canonical_key;
use tenon_model::{Labels, Pool, Requirements, Resources, Shape, Taint, TaintEffect, VolumeCounts};

use crate::error::read_each;
use crate::store::Key;
use crate::volumes::claim_key;
use crate::{FieldError, Shapes, pods, seats, translate};

const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

pub(super) fn unguard<K>(guard: &DeserializeGuard<K>) -> Result<&K, FieldError> {
    guard.0.as_ref().map_err(|invalid| FieldError::new("", invalid))
}

/// A bound pod. There is one for every pod of the cluster, so it stays small.
#[derive(Debug, PartialEq)]
pub(super) struct PodRecord {
    pub node: Box<str>,
    /// `None` once the pod has finished.
    pub shape: Option<Arc<Shape>>,
    /// Distinct names, in the pod's namespace.
    pub volume_claims: Box<[String]>,
    pub terminating: bool,
    pub role: Role,
}

#[derive(Debug, PartialEq)]
pub(super) enum Role {
    /// `set` is the DaemonSet's `namespace/name`.
    Daemon {
        set: Key,
        created: Option<Timestamp>,
    },
    Reschedulable {
        protected_until: Option<Timestamp>,
    },
    /// It ends with its node, and Tenon finds it no other.
    Other,
}

impl PodRecord {
    pub fn read(pod: &Pod, shapes: &mut Shapes) -> Result<Option<Self>, FieldError> {
        let Some(node) = pods::node_name(pod) else { return Ok(None) };
        let mut record = Self {
            node: node.into(),
            shape: None,
            volume_claims: Box::default(),
            terminating: pods::is_terminating(pod),
            role: Role::Other,
        };
        if pods::is_finished(pod) {
            return Ok(Some(record));
        }

        let plannable = translate::pod_shape(pod).ok();
        if plannable.is_some() && pods::is_reschedulable(pod) {
            record.role = Role::Reschedulable { protected_until: pods::protected_until(pod) };
        }
        let mut shape = plannable.map_or_else(|| translate::footprint(pod), Ok)?;
        if let Some(name) = pods::daemon_set(pod) {
            // Each of these pods is pinned to its node by name, which would give each a shape of its own.
            shape.node_terms.clear();
            let created = pod.creation_timestamp().map(|time| time.0);
            record.role = Role::Daemon { set: format!("{}/{name}", shape.namespace).into(), created };
        }
        let mut claims = pods::volume_claims(pod);
        claims.sort_unstable();
        claims.dedup();
        record.volume_claims = claims.into();
        record.shape = Some(shapes.intern(shape));
        Ok(Some(record))
    }

    /// Its claims as `namespace/name`.
    pub fn claim_keys(&self) -> impl Iterator<Item = String> {
        let namespace = self.shape.as_ref().map_or("", |shape| &shape.namespace);
        self.volume_claims.iter().map(move |name| claim_key(namespace, name))
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct NodeRecord {
    pub provider_id: Option<String>,
    pub labels: Labels,
    /// Without the seat taint and Tenon's own cordon.
    pub taints: Vec<Taint>,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub held: bool,
    /// The cloud is about to reclaim it.
    pub interrupted: bool,
    pub deleting: bool,
}

impl NodeRecord {
    pub fn read(node: &Node) -> Result<Self, FieldError> {
        let (spec, status) = (node.spec.as_ref(), node.status.as_ref());
        let mut taints =
            read_each("spec.taints", spec.and_then(|spec| spec.taints.as_ref()), translate::taint)?;
        // The cordon's taint trails `spec.unschedulable`, both when it comes and when it goes.
        taints.retain(|taint| taint.key != seats::TAINT_KEY && taint.key != CORDON_TAINT);
        if spec.is_some_and(|spec| spec.unschedulable == Some(true)) && !seats::has_own_cordon(node) {
            taints.push(Taint {
                key: CORDON_TAINT.into(),
                value: String::new(),
                effect: TaintEffect::NoSchedule,
            });
        }
        let capacity = status.and_then(|status| status.capacity.as_ref());
        let allocatable = status.and_then(|status| status.allocatable.as_ref());
        Ok(Self {
            provider_id: spec.and_then(|spec| spec.provider_id.clone()).filter(|id| !id.is_empty()),
            labels: with_stable_keys(node.labels()),
            taints,
            allocatable: translate::resources("status.allocatable", allocatable.or(capacity))?,
            capacity: translate::resources("status.capacity", capacity.or(allocatable))?,
            held: seats::is_held(node),
            interrupted: node.annotations().contains_key(annotations::INTERRUPTED_AT),
            deleting: node.metadata.deletion_timestamp.is_some(),
        })
    }
}

/// Requirements are read with stable keys, so a node with only an alias needs the stable key as well.
fn with_stable_keys(labels: &Labels) -> Labels {
    let mut all = labels.clone();
    for (key, value) in labels.iter().filter(|(key, _)| !labels.contains_key(canonical_key(key))) {
        all.insert(canonical_key(key).to_owned(), value.clone());
    }
    all
}

#[derive(Debug, PartialEq)]
pub(super) struct ClaimRecord {
    pub provider_id: Option<String>,
    pub class: String,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub startup_taints: Vec<Taint>,
    /// Empty once the claim is launched: they list many types, and its labels say more by then.
    pub requirements: Requirements,
    pub requests: Resources,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub deleting: bool,
}

impl ClaimRecord {
    pub fn read(claim: &NodeClaim) -> Result<Self, FieldError> {
        let (spec, status) = (&claim.spec, claim.status.as_ref());
        let provider_id = status.and_then(|status| status.provider_id.clone()).filter(|id| !id.is_empty());
        let open = if provider_id.is_none() { spec.requirements.as_slice() } else { &[] };
        Ok(Self {
            provider_id,
            class: spec.node_class_ref.name.clone(),
            labels: claim.labels().clone(),
            taints: read_each("spec.taints", [&spec.taints], translate::taint)?,
            startup_taints: read_each("spec.startupTaints", [&spec.startup_taints], translate::taint)?,
            requirements: translate::requirements(open).map_err(|error| error.within("spec"))?,
            requests: translate::resources("spec.resources.requests", [&spec.resources.requests])?,
            capacity: translate::resources("status.capacity", status.map(|status| &status.capacity))?,
            allocatable: translate::resources(
                "status.allocatable",
                status.map(|status| &status.allocatable),
            )?,
            deleting: claim.metadata.deletion_timestamp.is_some(),
        })
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct PoolRecord {
    /// With an empty catalog, which a snapshot replaces.
    pub pool: Pool,
    pub class: String,
    /// Neither static nor being deleted.
    pub grows: bool,
}

impl PoolRecord {
    pub fn read(pool: &NodePool) -> Result<Self, FieldError> {
        Ok(Self {
            pool: translate::pool(pool, Arc::default())?,
            class: pool.normalised().spec.template.spec.node_class_ref.name,
            grows: pool.spec.replicas.is_none() && pool.metadata.deletion_timestamp.is_none(),
        })
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct BudgetRecord {
    pub namespace: String,
    /// `None` selects no pod.
    pub selector: Option<Requirements>,
    /// No state of its pods would let one of them be evicted.
    pub forbids_all: bool,
}

impl BudgetRecord {
    pub fn read(budget: &PodDisruptionBudget) -> Result<Self, FieldError> {
        let spec = budget.spec.clone().unwrap_or_default();
        let percent = |text: &str| Some(IntOrString::String(text.into()));
        let selector = spec.selector.as_ref().map(translate::label_selector).transpose();
        Ok(Self {
            namespace: budget.namespace().unwrap_or_default(),
            selector: selector.map_err(|error| error.within("spec.selector"))?,
            forbids_all: [Some(IntOrString::Int(0)), percent("0%")].contains(&spec.max_unavailable)
                || spec.min_available == percent("100%"),
        })
    }

    pub fn covers(&self, pod: &Shape) -> bool {
        self.namespace == pod.namespace && self.selector.as_ref().is_some_and(|s| s.matches(&pod.labels))
    }
}

pub(super) fn volume_limits(node: &CSINode) -> VolumeCounts {
    let limits = node.spec.drivers.iter().filter_map(|driver| {
        let count = driver.allocatable.as_ref()?.count?;
        Some((driver.name.clone(), count.try_into().ok()?))
    });
    limits.collect()
}
