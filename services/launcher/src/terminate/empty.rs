//! One pass at emptying a node: close it, read its pods afresh, remove those whose turn it is.

use anyhow::{Context, Result};
use futures::TryFutureExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self as core, PersistentVolumeClaim, Pod};
use kube::api::PostParams;
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};
use tenon_crds::conditions::{DRAINED, Finding, PODS_RETURNED, VOLUMES_DETACHED};
use tenon_crds::taints;
use tenon_provider::InstanceState;

use super::decide::{SHORTEST_DRAIN, closing_patch, draining_patch, retry_interval};
use super::drain::{self, DrainingTaint, Progress, Removal};
use super::room;
use crate::metrics::Call;
use crate::queue::Revisit;
use crate::records::{Claim, Meta, Node};
use crate::time::{left_of, until};
use crate::world::{World, complete_all, is_outdated, only_uid};

pub struct Emptying {
    pub findings: Vec<Finding>,
    /// `None` once the instance may go.
    pub wait: Revisit,
}

pub async fn run(
    world: &World,
    claim: Option<&Claim>,
    node: &Node,
    volumes: &[String],
    began: Timestamp,
) -> Result<Emptying> {
    let deadline = claim.and_then(Claim::termination_deadline);
    if is_dead(world, node).await? {
        return Ok(Emptying { findings: Vec::new(), wait: None });
    }
    let closed = match closing_patch(node) {
        Some(patch) => Some(world.patch_node(node, patch).await?),
        None => None,
    };
    let node = closed.as_deref().unwrap_or(node);
    let draining_taint =
        if node.has_taint(taints::DRAINING) { DrainingTaint::Present } else { DrainingTaint::Absent };
    // A Node without a claim has nowhere to keep a time of its own.
    let evicting_again_since = claim.map_or(Some(began), |claim| claim.since(PODS_RETURNED));
    let mut progress = Progress { began, deadline, draining_taint, evicting_again_since };
    let mut pods = world.glance_at_pods_on(node).await?;
    let now = Timestamp::now();
    let (retry, settling) = (retry_interval(began, now), left_of(SHORTEST_DRAIN, began, now));
    if drain::plan(&pods, progress, now).needs_draining_taint {
        progress.draining_taint = add_draining_taint(world, node).await?;
    }
    if drain::plan(&pods, progress, now).is_decisive(settling.is_some()) {
        pods = world.read_pods_on(node).await?;
    }

    let mut drain = drain::plan(&pods, progress, now);
    let mut findings = Vec::new();
    if drain.evicts_again || (drain.remaining == 0 && drain::left_running(&pods).next().is_some()) {
        let message = "pods that tolerate its taints have landed on the draining node";
        findings.push(Finding::yes(PODS_RETURNED).because(PODS_RETURNED, message));
    }
    if let Some(claim) = claim {
        findings.extend(room::hold_back(world, claim, node, &mut drain.removals).await);
    }
    let removals =
        drain.removals.iter().map(|&(pod, removal)| remove(world, node, pod, removal).map_ok(drop));
    complete_all(removals.collect()).await?;
    if drain.remaining > 0 && settling.is_none() {
        let message = format!("{} pods have yet to leave", drain.remaining);
        world.events.warning(node.reference(), "FailedDraining", message);
    }
    if drain.remaining > 0 || settling.is_some() {
        findings.push(Finding::unknown(DRAINED, "Draining", "waiting for the pods to leave"));
        // A pod that arrives on an empty node wakes the drain.
        let pause = settling.filter(|_| drain.remaining == 0).unwrap_or(retry);
        return Ok(Emptying { findings, wait: Some(pause.min(drain.next_forced.unwrap_or(pause))) });
    }

    let attached = detaching_volumes(world, &pods, volumes, progress, now).await?.join(", ");
    let message = format!("waiting for these volumes to detach: {attached}");
    let (detachment, wait) = if attached.is_empty() {
        (Finding::yes(VOLUMES_DETACHED), None)
    } else if deadline.is_some_and(|deadline| until(deadline, now).is_none()) {
        (Finding::no(VOLUMES_DETACHED, "TerminationGracePeriodElapsed", format!("gave up {message}")), None)
    } else {
        world.events.normal(node.reference(), "AwaitingVolumeDetachment", &message);
        (Finding::unknown(VOLUMES_DETACHED, "AwaitingVolumeDetachment", message), Some(retry))
    };
    findings.extend([Finding::yes(DRAINED), detachment]);
    Ok(Emptying { findings, wait })
}

async fn add_draining_taint(world: &World, node: &Node) -> Result<DrainingTaint> {
    let cause = match world.patch_node(node, draining_patch(node)).await {
        Ok(written) if written.has_taint(taints::DRAINING) => return Ok(DrainingTaint::Present),
        Ok(_) => "admission drops it".to_owned(),
        Err(error) if is_outdated(&error) => return Err(error),
        Err(error) => error.root_cause().to_string(),
    };
    let message =
        format!("evicted pods may come back, since the taint {} is refused: {cause}", taints::DRAINING);
    world.events.warning(node.reference(), "FailedDraining", message);
    Ok(DrainingTaint::Refused)
}

/// For a Node that has just been removed, so that no more pods can be bound to it. Those that it has would count as
/// running, and get no successors, until Kubernetes collects them about a minute later.
pub async fn remove_last_pods(world: &World, node: &Node) -> Result<()> {
    let pods = world.read_pods_on(node).await?;
    let evict_or_delete = |pod| async move {
        if !remove(world, node, pod, Removal::Evict).await? {
            remove(world, node, pod, Removal::GiveUp).await?;
        }
        Ok(())
    };
    complete_all(drain::left_running(&pods).map(evict_or_delete).collect()).await
}

/// For a claim whose instance has ended. No kubelet will confirm that its last pods have stopped, and a StatefulSet
/// makes no successor until they are gone.
pub async fn forget_last_pods(world: &World, claim: &Claim) -> Result<()> {
    let Some(name) = &claim.node_name else { return Ok(()) };
    let node = Node { meta: Meta { name: name.clone(), ..Meta::default() }, ..Node::default() };
    let pods = world.read_pods_on(&node).await?;
    // Another instance may have taken the name by now.
    let namesake = world.api::<core::Node>().get_metadata_opt(name).await;
    if namesake.with_context(|| format!("cannot read node {name}"))?.is_some() {
        return Ok(());
    }
    let evicted = pods.iter().filter(|pod| tenon_cluster::pods::is_terminating(pod));
    complete_all(evicted.map(|pod| remove(world, &node, pod, Removal::Forget).map_ok(drop)).collect()).await
}

/// Pods on an instance that is gone can never confirm that they have stopped.
async fn is_dead(world: &World, node: &Node) -> Result<bool> {
    let is_new = left_of(world.provider.visibility_delay(), node.meta.created, Timestamp::now()).is_some();
    let Some(provider_id) = node.provider_id.as_ref().filter(|_| !node.ready) else { return Ok(false) };
    let instance = match world.metrics.time(Call::Get, world.provider.instance(provider_id)).await {
        Err(tenon_provider::Error::ForeignProviderId { .. }) => return Ok(false),
        answer => answer?,
    };
    Ok(instance.map_or(!is_new, |instance| instance.state == InstanceState::Terminating))
}

/// Returns false if the API server refused. Such a pod holds up no other.
async fn remove(world: &World, node: &Node, pod: &Pod, removal: Removal) -> Result<bool> {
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
        Removal::GiveUp => {
            let answer = pods.delete(&name, &options).await;
            answer.map(|_| ("Disrupted", "deleted, because its node's instance is ending"))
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
            return Ok(false);
        }
        Err(error) => return Err(error).with_context(|| format!("cannot remove pod {namespace}/{name}")),
    }
    Ok(true)
}

/// Those of the attached volumes that no remaining pod keeps.
async fn detaching_volumes(
    world: &World,
    pods: &[Pod],
    attached: &[String],
    progress: Progress,
    now: Timestamp,
) -> Result<Vec<String>> {
    let mut volumes = attached.to_vec();
    for (namespace, name) in drain::staying_volume_claims(pods, progress, now) {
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
