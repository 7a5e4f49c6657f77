//! The classes of pods that provisioning and draining tell apart.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Pod, PodCondition};
use kube::ResourceExt;
use tenon_crds::annotations::DO_NOT_DISRUPT;

/// The node that the pod is bound to.
pub fn node_name(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref().filter(|name| !name.is_empty())
}

/// Succeeded or Failed: it holds no resources any more.
pub fn is_finished(pod: &Pod) -> bool {
    matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
}

pub fn is_terminating(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_some()
}

pub fn is_active(pod: &Pod) -> bool {
    !is_finished(pod) && !is_terminating(pod)
}

/// The name of the DaemonSet that owns the pod.
pub fn daemon_set(pod: &Pod) -> Option<&str> {
    owner(pod, "DaemonSet")
}

pub fn is_daemon(pod: &Pod) -> bool {
    daemon_set(pod).is_some()
}

/// The mirror of a static pod, which its Node owns.
pub fn is_static(pod: &Pod) -> bool {
    owner(pod, "Node").is_some()
}

/// kube-scheduler has found no node for it, and is not making room for it by preemption.
pub fn is_provisionable(pod: &Pod) -> bool {
    let nominated = pod.status.as_ref().and_then(|status| status.nominated_node_name.as_deref());
    has_condition(pod, "PodScheduled", "Unschedulable")
        && node_name(pod).is_none()
        && nominated.is_none_or(str::is_empty)
        && is_active(pod)
        && !is_tied_to_node(pod)
}

/// It, or its successor, needs another node if this one goes. A StatefulSet makes no successor until the
/// old pod is gone, so its terminating pods count.
pub fn is_reschedulable(pod: &Pod) -> bool {
    let awaits_successor = is_terminating(pod) && owner(pod, "StatefulSet").is_some();
    (is_active(pod) || awaits_successor) && !is_tied_to_node(pod)
}

/// When `karpenter.sh/do-not-disrupt` stops protecting the pod: [`Timestamp::MAX`] for never, and `None`
/// if it does not protect it at all.
pub fn protected_until(pod: &Pod) -> Option<Timestamp> {
    let value = pod.annotations().get(DO_NOT_DISRUPT).filter(|_| is_active(pod))?;
    if value == "true" {
        return Some(Timestamp::MAX);
    }
    let duration = value.parse().ok().filter(SignedDuration::is_positive)?;
    let started = pod.status.as_ref().and_then(|status| status.start_time.as_ref());
    Some(started.and_then(|started| started.0.checked_add(duration).ok()).unwrap_or(Timestamp::MAX))
}

pub fn is_protected(pod: &Pod, now: Timestamp) -> bool {
    protected_until(pod).is_some_and(|until| now < until)
}

/// The names of the PersistentVolumeClaims that the pod mounts, those of ephemeral volumes included.
pub fn volume_claims(pod: &Pod) -> Vec<String> {
    let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    let claims = volumes.filter_map(|volume| match &volume.persistent_volume_claim {
        Some(source) => Some(source.claim_name.clone()),
        None => volume.ephemeral.as_ref().map(|_| format!("{}-{}", pod.name_any(), volume.name)),
    });
    claims.collect()
}

pub(crate) fn has_condition(pod: &Pod, kind: &str, reason: &str) -> bool {
    let matches =
        |condition: &PodCondition| condition.type_ == kind && condition.reason.as_deref() == Some(reason);
    pod.status.iter().flat_map(|status| status.conditions.iter().flatten()).any(matches)
}

fn is_tied_to_node(pod: &Pod) -> bool {
    is_daemon(pod) || is_static(pod)
}

fn owner<'a>(pod: &'a Pod, kind: &str) -> Option<&'a str> {
    pod.owner_references().iter().find(|owner| owner.kind == kind).map(|owner| owner.name.as_str())
}
