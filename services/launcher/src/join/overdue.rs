//! Gives up on a Node that registered and never became fit for work.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tenon_cluster::{ClaimFailure, FailureCause};
use tenon_crds::conditions::{INITIALIZED, REGISTERED};

use super::drifted;
use super::initialise::{RESOURCE_NOT_REGISTERED, obstacle};
use crate::queue::Revisit;
use crate::records::{Claim, Node};
use crate::time::left_of;
use crate::world::World;

/// How often an overdue node that was spared is looked at again.
const RECHECK: Duration = Duration::from_secs(60);

pub async fn enforce(world: &World, claim: &Claim, node: &Node) -> Result<Revisit> {
    if node.is_initialised() {
        return Ok(None);
    }
    let drift = drifted::failure(claim);
    let mut timeout: Duration = world.settings.initialization_timeout.into();
    if drift.is_some() {
        timeout = timeout.min(drifted::INITIALIZATION_TIMEOUT);
    }
    if let Some(left) = time_left(claim, timeout, Timestamp::now()) {
        return Ok(Some(left));
    }
    let Some(node) = world.read_node_of(claim, Some(node)).await? else { return Ok(Some(RECHECK)) };
    match refusal(claim, &node, &world.read_pods_on(&node).await?, timeout) {
        Some(refusal) => world.refuse(claim, &drift.unwrap_or(refusal)).await.map(|()| None),
        None => Ok(Some(RECHECK)),
    }
}

fn time_left(claim: &Claim, timeout: Duration, now: Timestamp) -> Option<Duration> {
    let is_waiting = claim.conditions.is_true(REGISTERED) && !claim.conditions.is_true(INITIALIZED);
    let since = claim.since(REGISTERED).max(claim.since(INITIALIZED)).filter(|_| is_waiting);
    left_of(timeout, since.unwrap_or(now), now)
}

/// No budget limits this deletion, so a node that is of use to someone is spared.
fn refusal(claim: &Claim, node: &Node, pods: &[Pod], timeout: Duration) -> Option<ClaimFailure> {
    if node.is_initialised() || node.protected || pods.iter().any(is_running_workload) {
        return None;
    }
    let conditions = claim.conditions_with([obstacle(claim, node)?], Timestamp::UNIX_EPOCH);
    let cause = conditions.get(INITIALIZED)?;
    let message = format!("not initialised in {}: {}", humantime::format_duration(timeout), cause.message);
    // A missing device plugin fails only the pods that need it, and must not pause the pool for the others.
    let cause = match cause.reason.as_str() {
        RESOURCE_NOT_REGISTERED => FailureCause::ResourceNotRegistered,
        _ => FailureCause::InitializationTimedOut,
    };
    Some(ClaimFailure::new(cause, message))
}

fn is_running_workload(pod: &Pod) -> bool {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Running")
        && !pod.owner_references().iter().any(|owner| matches!(&*owner.kind, "DaemonSet" | "Node"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tenon_crds::conditions::Finding;
    use tenon_model::Resources;

    use super::*;
    use crate::fixtures::{at, claim, node};

    const TIMEOUT: Duration = Duration::from_secs(60);

    fn pod(owner: &str, phase: &str) -> Pod {
        let owners = json!([{"apiVersion": "v1", "kind": owner, "name": "owner", "uid": "owner"}]);
        serde_json::from_value(json!({"metadata": {"ownerReferences": owners}, "status": {"phase": phase}}))
            .unwrap()
    }

    #[test]
    fn the_time_out_runs_from_registration() {
        let mut claim = claim();
        claim.conditions = claim.conditions_with([crate::join::awaiting_node()], at(0));
        assert_eq!(time_left(&claim, TIMEOUT, at(500)), Some(TIMEOUT));
        claim.conditions = claim.conditions_with([Finding::yes(REGISTERED)], at(500));
        let left = |now| time_left(&claim, TIMEOUT, at(now));
        assert_eq!((left(559), left(560)), (Some(Duration::from_secs(1)), None));
    }

    #[test]
    fn an_overdue_node_is_spared_if_it_is_fit_protected_or_runs_a_workload() {
        let verdict = |node: &Node, pods: &[Pod]| refusal(&claim(), node, pods, TIMEOUT);
        let unready = Node { ready: false, ..node(&[]) };
        assert_eq!(
            verdict(&unready, &[pod("DaemonSet", "Running"), pod("Job", "Pending")]).unwrap(),
            ClaimFailure::new(
                FailureCause::InitializationTimedOut,
                "not initialised in 1m: the Node is not Ready"
            )
        );
        assert_eq!(verdict(&unready, &[pod("Job", "Running")]), None);
        assert_eq!(verdict(&Node { protected: true, ..unready }, &[]), None);
        assert_eq!(verdict(&node(&[]), &[]), None);
    }

    #[test]
    fn a_missing_device_is_not_the_pools_fault() {
        let claim = Claim { requests: Resources::from_iter([("nvidia.com/gpu", 1)]), ..claim() };
        assert!(!refusal(&claim, &node(&[]), &[], TIMEOUT).unwrap().cause.is_pools_fault());
    }
}
