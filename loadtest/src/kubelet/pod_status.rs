//! What a kubelet has to do about a pod, and what it then reports.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::Ipv4Addr;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Container, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

/// The ranges that RFC 5737 sets aside for documentation. They are small, so pods share addresses.
const POD_NETWORKS: [[u8; 3]; 3] = [[192, 0, 2], [198, 51, 100], [203, 0, 113]];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Duty {
    Start,
    Stop { at: Timestamp },
}

pub(super) fn duty(pod: &Pod) -> Option<Duty> {
    let finished = matches!(
        pod.status.as_ref().and_then(|status| status.phase.as_deref()),
        Some("Succeeded" | "Failed")
    );
    let Some(Time(deadline)) = pod.metadata.deletion_timestamp else {
        let is_reported = holds(pod, "ContainersReady") && is_ready(pod) == passes_its_gates(pod);
        return (!finished && !is_reported).then_some(Duty::Start);
    };
    let grace = pod.metadata.deletion_grace_period_seconds.unwrap_or(0);
    if finished && grace == 0 {
        // Only finalizers keep it now.
        return None;
    }
    let needed = if finished { 0 } else { pre_stop_seconds(pod) };
    let spare = SignedDuration::from_secs(grace - needed.min(grace));
    Some(Duty::Stop { at: deadline.checked_sub(spare).unwrap_or(deadline) })
}

/// Whether a pod's Ready condition is true.
pub fn is_ready(pod: &Pod) -> bool {
    holds(pod, "Ready")
}

fn passes_its_gates(pod: &Pod) -> bool {
    let mut gates = pod.spec.iter().flat_map(|spec| spec.readiness_gates.iter().flatten());
    gates.all(|gate| holds(pod, &gate.condition_type))
}

fn holds(pod: &Pod, kind: &str) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == kind && condition.status == "True")
}

/// Containers exit as soon as they are asked to, so only a preStop hook that sleeps makes a pod slow.
fn pre_stop_seconds(pod: &Pod) -> i64 {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let hooks = containers.filter_map(|container| container.lifecycle.as_ref()?.pre_stop.as_ref());
    let sleeps = hooks.filter_map(|hook| match &hook.sleep {
        Some(sleep) => Some(sleep.seconds),
        None => seconds_slept_by(hook.exec.as_ref()?.command.as_ref()?).map(i64::from),
    });
    sleeps.max().unwrap_or(0)
}

/// Understands both `[sleep, 30]` and `[sh, -c, "sleep 30; ..."]`.
fn seconds_slept_by(command: &[String]) -> Option<u32> {
    let words = command.iter().flat_map(|argument| argument.split([' ', ';', '\n']));
    words.skip_while(|word| *word != "sleep" && !word.ends_with("/sleep")).nth(1)?.parse().ok()
}

/// A strategic merge patch for the status of a pod whose containers have all started.
pub(super) fn running(pod: &Pod, now: Timestamp) -> Value {
    let now = Time(now);
    let started = pod.status.as_ref().and_then(|status| status.start_time.as_ref()).unwrap_or(&now);
    let container_status = |container: &Container, keeps_running: bool| {
        let state = match keeps_running {
            true => json!({"running": {"startedAt": started}}),
            false => json!({"terminated": {"exitCode": 0, "reason": "Completed", "finishedAt": started}}),
        };
        json!({"name": container.name, "image": container.image, "ready": true, "started": keeps_running, "state": state})
    };
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let init_containers = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
    let is_sidecar = |container: &Container| container.restart_policy.as_deref() == Some("Always");
    let status = |kind| if kind != "Ready" || passes_its_gates(pod) { "True" } else { "False" };
    let conditions = ["PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready"]
        .map(|kind| json!({"type": kind, "status": status(kind), "lastTransitionTime": now}));
    json!({
        "metadata": {"uid": pod.metadata.uid},
        "status": {
            "phase": "Running",
            "startTime": started,
            "podIP": address(pod),
            "conditions": conditions,
            "containerStatuses": Value::from_iter(containers.map(|container| container_status(container, true))),
            "initContainerStatuses": Value::from_iter(init_containers.map(|init| container_status(init, is_sidecar(init)))),
        },
    })
}

/// A strategic merge patch for the status of a pod whose containers have exited.
pub(super) fn stopped(pod: &Pod, now: Timestamp) -> Value {
    let conditions = ["ContainersReady", "Ready"]
        .map(|kind| json!({"type": kind, "status": "False", "reason": "PodCompleted", "lastTransitionTime": Time(now)}));
    json!({"metadata": {"uid": pod.metadata.uid}, "status": {"phase": "Succeeded", "conditions": conditions}})
}

fn address(pod: &Pod) -> Ipv4Addr {
    let mut hasher = DefaultHasher::new();
    pod.metadata.uid.hash(&mut hasher);
    let [network, host, ..] = hasher.finish().to_le_bytes();
    let [a, b, c] = POD_NETWORKS[usize::from(network) % POD_NETWORKS.len()];
    Ipv4Addr::new(a, b, c, host.clamp(1, 254))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How long after its deletion, with 30 s of grace, a pod with this hook stops.
    fn seconds_to_stop(pre_stop: Value) -> i64 {
        let pod = json!({
            "metadata": {"deletionTimestamp": "1970-01-01T00:00:30Z", "deletionGracePeriodSeconds": 30},
            "spec": {"containers": [{"name": "app", "lifecycle": {"preStop": pre_stop}}]},
        });
        match duty(&serde_json::from_value(pod).unwrap()) {
            Some(Duty::Stop { at }) => at.as_second(),
            other => panic!("expected a stop, got {other:?}"),
        }
    }

    #[test]
    fn a_pod_stops_when_its_hook_has_slept_or_its_grace_is_over() {
        assert_eq!(seconds_to_stop(Value::Null), 0);
        assert_eq!(seconds_to_stop(json!({"exec": {"command": ["nginx", "-s", "quit"]}})), 0);
        assert_eq!(seconds_to_stop(json!({"sleep": {"seconds": 10}})), 10);
        assert_eq!(seconds_to_stop(json!({"exec": {"command": ["/bin/sleep", "7"]}})), 7);
        assert_eq!(seconds_to_stop(json!({"exec": {"command": ["sh", "-c", "sleep 600; true"]}})), 30);
    }

    #[test]
    fn a_pod_is_started_until_it_is_ready_and_never_after_it_has_finished() {
        let duty_with = |status: Value| duty(&serde_json::from_value(json!({"status": status})).unwrap());
        assert_eq!(duty_with(json!({"phase": "Pending"})), Some(Duty::Start));
        assert_eq!(duty_with(running(&Pod::default(), Timestamp::UNIX_EPOCH)["status"].take()), None);
        assert_eq!(duty_with(json!({"phase": "Failed"})), None);
    }
}
