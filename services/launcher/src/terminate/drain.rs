//! Which pods must leave a node now, and how.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tenon_cluster::pods::is_protected;
use tenon_crds::taints;

use crate::time::{after, left_of, until};

/// A pod this far past its own deadline sits on a kubelet that no longer answers.
const STUCK_AFTER: Duration = Duration::from_secs(60);
/// Kubernetes' default.
const DEFAULT_GRACE_SECONDS: i64 = 30;
const CRITICAL_CLASSES: [&str; 2] = ["system-cluster-critical", "system-node-critical"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Removal {
    /// Through the Eviction API, which honours disruption budgets.
    Evict,
    /// Directly, because the node's deadline leaves the pod no more than its grace period.
    Delete { grace_seconds: u32 },
}

#[derive(Debug, Default)]
pub struct Drain<'a> {
    pub removals: Vec<(&'a Pod, Removal)>,
    /// How many pods the node still waits for.
    pub remaining: usize,
    /// When the deadline next forces a pod out.
    pub next_forced: Option<Duration>,
}

impl Drain<'_> {
    /// Whether it removes a pod or ends the drain. Only waiting may rest on a list that could be stale.
    pub fn is_decisive(&self, is_settling: bool) -> bool {
        !self.removals.is_empty() || (self.remaining == 0 && !is_settling)
    }
}

pub fn plan(pods: &[Pod], deadline: Option<Timestamp>, now: Timestamp) -> Drain<'_> {
    let leaving: Vec<&Pod> = pods.iter().filter(|pod| is_drainable(pod, now) && !has_ended(pod)).collect();
    let current_wave = leaving.iter().map(|pod| wave(pod)).min();
    let mut drain = Drain { remaining: leaving.len(), ..Drain::default() };
    for pod in leaving {
        let forced_in = deadline.map(|deadline| until(last_moment(pod, deadline), now));
        let removal = match deadline {
            Some(deadline) if forced_in == Some(None) => forced_removal(pod, deadline, now),
            _ => (Some(wave(pod)) == current_wave && is_evictable(pod, now)).then_some(Removal::Evict),
        };
        drain.removals.extend(removal.map(|removal| (pod, removal)));
        drain.next_forced = drain.next_forced.into_iter().chain(forced_in.flatten()).min();
    }
    drain
}

/// The volume claims, by namespace and name, of the pods that stay. Their volumes never detach.
pub fn staying_volume_claims(pods: &[Pod], now: Timestamp) -> Vec<(String, String)> {
    let mut claims = Vec::new();
    for pod in pods.iter().filter(|pod| !is_drainable(pod, now)) {
        for volume in pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten()) {
            let named = volume.persistent_volume_claim.as_ref().map(|source| source.claim_name.clone());
            let generated = volume.ephemeral.as_ref().map(|_| format!("{}-{}", pod.name_any(), volume.name));
            claims.extend(named.or(generated).map(|name| (pod.namespace().unwrap_or_default(), name)));
        }
    }
    claims
}

/// Workloads go before the daemons that serve them, and critical pods go last.
fn wave(pod: &Pod) -> (bool, bool) {
    let class = pod.spec.as_ref().and_then(|spec| spec.priority_class_name.as_deref());
    (class.is_some_and(|class| CRITICAL_CLASSES.contains(&class)), is_owned_by(pod, "DaemonSet"))
}

/// The last moment at which the pod can be deleted and still have its whole grace period.
fn last_moment(pod: &Pod, deadline: Timestamp) -> Timestamp {
    let seconds = pod.spec.as_ref().and_then(|spec| spec.termination_grace_period_seconds);
    let grace = SignedDuration::from_secs(seconds.unwrap_or(DEFAULT_GRACE_SECONDS));
    deadline.checked_sub(grace).unwrap_or(Timestamp::MIN)
}

fn forced_removal(pod: &Pod, deadline: Timestamp, now: Timestamp) -> Option<Removal> {
    // A grace of zero would remove the pod from the API while it may still run.
    let grace = until(deadline, now).map_or(0, |left| left.as_secs()).max(1);
    let ends_in_time = |ends| ends <= deadline.max(after(now, Duration::from_secs(grace)));
    let is_on_its_way = pod.metadata.deletion_timestamp.as_ref().is_some_and(|ends| ends_in_time(ends.0));
    (!is_on_its_way).then(|| Removal::Delete { grace_seconds: grace.try_into().unwrap_or(u32::MAX) })
}

fn is_drainable(pod: &Pod, now: Timestamp) -> bool {
    let ends = pod.metadata.deletion_timestamp.as_ref();
    let is_stuck = ends.is_some_and(|ends| left_of(STUCK_AFTER, ends.0, now).is_none());
    !is_stuck && !is_owned_by(pod, "Node") && !tolerates_disruption(pod)
}

/// Such a pod would come straight back.
fn tolerates_disruption(pod: &Pod) -> bool {
    let is_unset_or =
        |field: &Option<String>, value| field.as_deref().is_none_or(|set| ["", value].contains(&set));
    pod.spec.iter().flat_map(|spec| spec.tolerations.iter().flatten()).any(|toleration| {
        is_unset_or(&toleration.key, taints::DISRUPTED)
            && is_unset_or(&toleration.effect, "NoSchedule")
            && is_unset_or(&toleration.value, "")
    })
}

fn is_evictable(pod: &Pod, now: Timestamp) -> bool {
    pod.metadata.deletion_timestamp.is_none() && !is_protected(pod, now)
}

fn has_ended(pod: &Pod) -> bool {
    matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
}

fn is_owned_by(pod: &Pod, kind: &str) -> bool {
    pod.owner_references().iter().any(|owner| owner.kind == kind)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use tenon_crds::annotations;

    use super::*;
    use crate::fixtures::at;

    fn pod(name: &str, mut fields: Value) -> Pod {
        fields["metadata"]["name"] = json!(name);
        serde_json::from_value(fields).unwrap()
    }

    fn owner(kind: &str) -> Value {
        json!({"ownerReferences": [{"apiVersion": "v1", "kind": kind, "name": "owner", "uid": "owner"}]})
    }

    fn protected(value: &str) -> Pod {
        let metadata = json!({"annotations": {annotations::DO_NOT_DISRUPT: value}});
        pod(value, json!({"metadata": metadata, "status": {"startTime": at(0)}}))
    }

    fn removals(pods: &[Pod], deadline: Option<i64>, now: i64) -> Vec<String> {
        let describe = |(pod, removal): &(&Pod, Removal)| match removal {
            Removal::Evict => format!("evict {}", pod.name_any()),
            Removal::Delete { grace_seconds } => format!("delete {} in {grace_seconds}", pod.name_any()),
        };
        plan(pods, deadline.map(at), at(now)).removals.iter().map(describe).collect()
    }

    #[test]
    fn pods_leave_in_four_waves() {
        let critical = json!({"priorityClassName": "system-node-critical"});
        let mut pods = vec![
            pod("cni", json!({"metadata": owner("DaemonSet"), "spec": critical})),
            pod("dns", json!({"spec": critical})),
            pod("logs", json!({"metadata": owner("DaemonSet")})),
            pod("web", json!({})),
        ];
        for name in ["web", "logs", "dns", "cni"] {
            assert_eq!(removals(&pods, None, 0), [format!("evict {name}")]);
            pods.pop();
        }
    }

    #[test]
    fn daemons_wait_until_a_workload_has_exited_or_is_stuck() {
        let pods = [
            pod("web", json!({"metadata": {"deletionTimestamp": at(30)}})),
            pod("logs", json!({"metadata": owner("DaemonSet")})),
        ];
        assert!(removals(&pods, None, 89).is_empty());
        assert_eq!(removals(&pods, None, 90), ["evict logs"]);
    }

    #[test]
    fn static_finished_and_tolerating_pods_are_not_waited_for() {
        let tolerating = |toleration| pod("stays", json!({"spec": {"tolerations": [toleration]}}));
        let pods = [
            pod("static", json!({"metadata": owner("Node")})),
            pod("job", json!({"status": {"phase": "Succeeded"}})),
            tolerating(json!({"operator": "Exists"})),
            tolerating(json!({"key": taints::DISRUPTED, "effect": "NoSchedule"})),
        ];
        assert_eq!(plan(&pods, None, at(0)).remaining, 0);
        let other_effect = [tolerating(json!({"operator": "Exists", "effect": "NoExecute"}))];
        assert_eq!(plan(&other_effect, None, at(0)).remaining, 1);
    }

    #[test]
    fn protection_lasts_for_ever_or_for_its_duration() {
        let pods = ["true", "30m", "false", "0s"].map(protected);
        assert_eq!(removals(&pods, None, 1799), ["evict false", "evict 0s"]);
        assert_eq!(removals(&pods, None, 1800), ["evict 30m", "evict false", "evict 0s"]);
    }

    #[test]
    fn the_deadline_overrides_protection_and_leaves_the_pod_its_grace_period() {
        let pods = [protected("true")];
        assert!(removals(&pods, Some(100), 69).is_empty());
        assert_eq!(plan(&pods, Some(at(100)), at(69)).next_forced, Some(Duration::from_secs(1)));
        assert_eq!(removals(&pods, Some(100), 70), ["delete true in 30"]);
        assert_eq!(removals(&pods, Some(100), 500), ["delete true in 1"]);
    }

    #[test]
    fn a_terminating_pod_is_deleted_again_only_if_it_would_outlast_the_deadline() {
        let ending = |at| [pod("slow", json!({"metadata": {"deletionTimestamp": at}}))];
        assert_eq!(removals(&ending(at(600)), Some(100), 80), ["delete slow in 20"]);
        assert!(removals(&ending(at(100)), Some(100), 80).is_empty());
    }

    #[test]
    fn only_the_volumes_of_pods_that_stay_are_excused() {
        let volumes = json!({"volumes": [
            {"name": "data", "persistentVolumeClaim": {"claimName": "disk"}},
            {"name": "scratch", "ephemeral": {}},
        ]});
        let pods = [
            pod("static", json!({"metadata": owner("Node"), "spec": volumes})),
            pod("web", json!({"spec": volumes})),
        ];
        let names: Vec<_> = staying_volume_claims(&pods, at(0)).into_iter().map(|(_, name)| name).collect();
        assert_eq!(names, ["disk", "static-scratch"]);
    }

    #[test]
    fn removing_a_pod_and_ending_a_drain_are_decisive_and_waiting_is_not() {
        let now = crate::fixtures::at(0);
        let decisive =
            |pods: &[Pod]| [true, false].map(|settling| plan(pods, None, now).is_decisive(settling));
        let mut pod = Pod::default();
        assert_eq!(decisive(&[]), [false, true]);
        assert_eq!(decisive(&[pod.clone()]), [true, true]);
        pod.metadata.deletion_timestamp = Some(k8s_openapi::apimachinery::pkg::apis::meta::v1::Time(now));
        assert_eq!(decisive(&[pod]), [false, false]);
    }
}
