//! One pass at emptying a node: close it, read its pods afresh, remove those whose turn it is.

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::PostParams;
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};
use tenon_crds::conditions::{DRAINED, Finding, VOLUMES_DETACHED};
use tenon_crds::taints;
use tenon_provider::InstanceState;

use super::decide::{SHORTEST_DRAIN, closing_patch, draining_patch, retry_interval};
use super::drain::{self, Progress, Removal};
use crate::metrics::Call;
use crate::queue::Revisit;
use crate::records::Node;
use crate::time::{left_of, until};
use crate::world::{World, complete_all, only_uid};

/// The reason of the condition `Drained`, if pods are left that will end with the instance.
pub const PODS_RETURNED: &str = "PodsReturned";

pub struct Emptying {
    pub findings: Vec<Finding>,
    /// `None` once the instance may go.
    pub wait: Revisit,
}

pub async fn run(
    world: &World,
    node: &Node,
    volumes: &[String],
    began: Timestamp,
    deadline: Option<Timestamp>,
) -> Result<Emptying> {
    if is_dead(world, node).await? {
        return Ok(Emptying { findings: Vec::new(), wait: None });
    }
    let closed = match closing_patch(node) {
        Some(patch) => Some(world.patch_node(node, patch).await?),
        None => None,
    };
    let node = closed.as_deref().unwrap_or(node);
    let progress = Progress { began, deadline, has_draining_taint: node.has_taint(taints::DRAINING) };
    let mut pods = world.glance_at_pods_on(node).await?;
    let now = Timestamp::now();
    let (retry, settling) = (retry_interval(began, now), left_of(SHORTEST_DRAIN, began, now));
    if drain::plan(&pods, progress, now).is_decisive(settling.is_some()) {
        pods = world.read_pods_on(node).await?;
    }

    let drain = drain::plan(&pods, progress, now);
    complete_all(drain.removals.iter().map(|&(pod, removal)| remove(world, node, pod, removal)).collect())
        .await?;
    if drain.needs_draining_taint {
        world.patch_node(node, draining_patch(node)).await?;
    }
    if drain.remaining > 0 && settling.is_none() {
        let message = format!("{} pods have yet to leave", drain.remaining);
        world.events.warning(node.reference(), "FailedDraining", message);
    }
    if drain.remaining > 0 || settling.is_some() {
        let findings = vec![Finding::unknown(DRAINED, "Draining", "waiting for the pods to leave")];
        // A pod that arrives on an empty node wakes the drain.
        let pause = settling.filter(|_| drain.remaining == 0).unwrap_or(retry);
        return Ok(Emptying { findings, wait: Some(pause.min(drain.next_forced.unwrap_or(pause))) });
    }

    let attached = detaching_volumes(world, &pods, volumes, began, now).await?.join(", ");
    let message = format!("waiting for these volumes to detach: {attached}");
    let (detachment, wait) = if attached.is_empty() {
        (Finding::yes(VOLUMES_DETACHED), None)
    } else if deadline.is_some_and(|deadline| until(deadline, now).is_none()) {
        (Finding::no(VOLUMES_DETACHED, "TerminationGracePeriodElapsed", format!("gave up {message}")), None)
    } else {
        world.events.normal(node.reference(), "AwaitingVolumeDetachment", &message);
        (Finding::unknown(VOLUMES_DETACHED, "AwaitingVolumeDetachment", message), Some(retry))
    };
    let mut drained = Finding::yes(DRAINED);
    if drain::left_running(&pods).next().is_some() {
        drained =
            drained.because(PODS_RETURNED, "pods that tolerate every taint have landed on the node again");
    }
    Ok(Emptying { findings: vec![drained, detachment], wait })
}

/// For a Node that is gone with its instance. Its pods would count as running, and get no successors, until
/// Kubernetes collects them about a minute later.
pub async fn delete_returned_pods(world: &World, node: &Node) -> Result<()> {
    let pods = world.read_pods_on(node).await?;
    complete_all(drain::left_running(&pods).map(|pod| remove(world, node, pod, Removal::Forget)).collect())
        .await?;
    Ok(())
}

/// Pods on an instance that is gone can never confirm that they have stopped.
async fn is_dead(world: &World, node: &Node) -> Result<bool> {
    let is_new = left_of(world.provider.visibility_delay(), node.meta.created, Timestamp::now()).is_some();
    let Some(provider_id) = node.provider_id.as_ref().filter(|_| !node.ready) else { return Ok(false) };
    let instance = world.metrics.time(Call::Get, world.provider.instance(provider_id)).await?;
    Ok(instance.map_or(!is_new, |instance| instance.state == InstanceState::Terminating))
}

/// A pod that cannot be removed is tried again in the next pass, and holds up no other.
async fn remove(world: &World, node: &Node, pod: &Pod, removal: Removal) -> Result<()> {
    world.permit()?;
    let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
    let pods = Api::<Pod>::namespaced(world.client.clone(), &namespace);
    let options = only_uid(&pod.uid().unwrap_or_default());
    let answer = match removal {
        Removal::Evict => {
            // `Api::evict` misspells `deleteOptions`, which loses the precondition.
            let eviction = json!({
                "apiVersion": "policy/v1",
                "kind": "Eviction",
                "metadata": {"name": name},
                "deleteOptions": options,
            });
            let answer = pods
                .create_subresource::<_, Value>("eviction", &name, &PostParams::default(), &eviction)
                .await;
            answer.map(|_| ("Evicted", "evicted, because its node is terminating"))
        }
        Removal::Delete { grace_seconds } => {
            let answer = pods.delete(&name, &options.grace_period(grace_seconds)).await;
            answer.map(|_| ("Disrupted", "deleted, because its node's terminationGracePeriod is running out"))
        }
        Removal::Forget => {
            let answer = pods.delete(&name, &options.grace_period(0)).await;
            answer.map(|_| ("Disrupted", "deleted, because its node's instance has ended"))
        }
    };
    match answer {
        Ok((reason, message)) => world.events.normal(pod.object_ref(&()), reason, message),
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
        Err(kube::Error::Api(status)) => {
            let message = format!("pod {namespace}/{name} stays for now: {}", status.message);
            world.events.warning(node.reference(), "FailedDraining", message);
        }
        Err(error) => return Err(error).with_context(|| format!("cannot remove pod {namespace}/{name}")),
    }
    Ok(())
}

/// Those of the attached volumes that no remaining pod keeps.
async fn detaching_volumes(
    world: &World,
    pods: &[Pod],
    attached: &[String],
    began: Timestamp,
    now: Timestamp,
) -> Result<Vec<String>> {
    let mut volumes = attached.to_vec();
    for (namespace, name) in drain::staying_volume_claims(pods, began, now) {
        if volumes.is_empty() {
            break;
        }
        let claim =
            Api::<PersistentVolumeClaim>::namespaced(world.client.clone(), &namespace).get_opt(&name).await;
        let claim = claim.with_context(|| format!("cannot read volume claim {namespace}/{name}"))?;
        let kept = claim.and_then(|claim| claim.spec?.volume_name);
        volumes.retain(|volume| Some(volume) != kept.as_ref());
    }
    Ok(volumes)
}
