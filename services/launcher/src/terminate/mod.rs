//! Takes a node out of service: drains it, ends its instance, and lets its objects go.

mod decide;
mod drain;
mod empty;
mod room;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;
use tenon_crds::conditions::{DRAINED, Finding, INSTANCE_TERMINATING, LAUNCHED, PODS_RETURNED, REGISTERED};
use tenon_crds::{annotations, finalizers, taints};
use tenon_provider::{Error, Termination};
use tracing::{Instrument, Span, info_span};

use self::decide::Step;
use self::empty::Emptying;
use crate::metrics::Call;
use crate::queue::Revisit;
use crate::records::{Claim, Node};
use crate::time::left_of;
use crate::world::World;

const INSTANCE_POLL: Duration = Duration::from_secs(5);
/// A drain that is blocked for days would add a span to its trace with every attempt.
const TRACED_DRAIN: Duration = Duration::from_secs(600);
const WATCH_LAG: Duration = Duration::from_secs(1);

/// Takes one step. Its write wakes the next. `volumes` are the PersistentVolumes attached to the nodes.
pub async fn run(world: &World, claim: &Claim, nodes: &[Arc<Node>], volumes: &[String]) -> Result<Revisit> {
    let step = decide::next_step(claim, foremost(nodes));
    let span = span_of(&step, claim);
    take(step, world, claim, nodes, volumes).instrument(span).await
}

fn foremost(nodes: &[Arc<Node>]) -> Option<&Node> {
    nodes.iter().max_by_key(|node| (node.is_registered(), node.may_run_pods())).map(Arc::as_ref)
}

fn span_of(step: &Step, claim: &Claim) -> Span {
    let is_recent =
        || left_of(TRACED_DRAIN, decide::drain_began(claim, Timestamp::now()), Timestamp::now()).is_some();
    match step {
        Step::Empty(node) if is_recent() => {
            claim.trace(info_span!("drain", claim = claim.meta.name, node = node.meta.name))
        }
        Step::EndInstance => {
            claim.trace(info_span!("terminate", claim = claim.meta.name, instance = claim.provider_id))
        }
        _ => Span::none(),
    }
}

async fn take(
    step: Step<'_>,
    world: &World,
    claim: &Claim,
    nodes: &[Arc<Node>],
    volumes: &[String],
) -> Result<Revisit> {
    match step {
        Step::DeleteClaim => world.delete_lost_claim(claim, "its Node was deleted").await?,
        Step::SetDeadline(deadline) => {
            world
                .mark_claim(claim, json!({"annotations": {annotations::TERMINATION_TIMESTAMP: deadline}}))
                .await?;
            let message = format!("all pods will be deleted by {deadline}");
            for object in nodes.iter().map(|node| node.reference()).chain([claim.reference()]) {
                world.events.warning(object, "TerminationGracePeriodExpiring", &message);
            }
        }
        Step::DeleteNode(node) => world.delete_node(node).await?,
        Step::Empty(node) => {
            let began = decide::drain_began(claim, Timestamp::now());
            let Emptying { mut findings, wait } =
                empty::run(world, Some(claim), node, volumes, began).await?;
            if wait.is_none() {
                findings.push(Finding::yes(INSTANCE_TERMINATING));
            }
            return world.report(claim, findings).await.map(|()| wait);
        }
        Step::SkipDrain => {
            // Another replica may have registered the Node, and pods may run there, ahead of this one's watch.
            if world.read_node_of(claim, foremost(nodes)).await?.is_some_and(|node| node.may_run_pods()) {
                return Ok(Some(WATCH_LAG));
            }
            world.report(claim, vec![Finding::yes(INSTANCE_TERMINATING)]).await?;
        }
        Step::EndInstance => return end_instance(world, claim, nodes).await,
    }
    Ok(None)
}

/// For a deleted Node that no claim holds. Garbage collection ends its instance, if that is the cluster's.
pub async fn run_unclaimed(world: &World, node: &Node, volumes: &[String]) -> Result<Revisit> {
    let began = node.meta.deleted.unwrap_or_else(Timestamp::now);
    let Emptying { wait, .. } = empty::run(world, None, node, volumes, began).await?;
    if wait.is_none() {
        release_node(world, node).await?;
        world.sweeps.request();
    }
    Ok(wait)
}

/// One pass at draining a Node that has neither a claim nor a finalizer. Returns whether it is empty.
pub async fn empty_stray(world: &World, node: &Node) -> Result<bool> {
    // Passes are further apart than the shortest drain, so the taint is all the memory that they need.
    let began = if node.has_taint(taints::DISRUPTED) { node.meta.created } else { Timestamp::now() };
    Ok(empty::run(world, None, node, &[], began).await?.wait.is_none())
}

/// Whether the claim's instance is gone, and its provider id has passed to that of another launch.
async fn is_superseded(world: &World, claim: &Claim) -> Result<bool> {
    let Some(provider_id) = claim.provider_id.as_ref().filter(|_| world.provider.reuses_ids()) else {
        return Ok(false);
    };
    let instance = match world.metrics.time(Call::Get, world.provider.instance(provider_id)).await {
        Err(Error::ForeignProviderId { .. }) => None,
        answer => answer?,
    };
    Ok(instance.and_then(|instance| instance.launch_id).is_some_and(|id| id != claim.launch.id))
}

/// An id that the provider cannot read names none of its instances. If the claim had one all the same, garbage
/// collection finds it.
async fn terminate(world: &World, claim: &Claim, provider_id: &str) -> Result<Termination> {
    world.permit()?;
    match world.metrics.time(Call::Delete, world.provider.terminate(provider_id)).await {
        Err(error @ Error::ForeignProviderId { .. }) => {
            world.events.warning(
                claim.reference(),
                "UnknownProviderID",
                format!("nothing is terminated: {error}"),
            );
            world.sweeps.request();
            Ok(Termination::Gone)
        }
        outcome => Ok(outcome?),
    }
}

async fn end_instance(world: &World, claim: &Claim, nodes: &[Arc<Node>]) -> Result<Revisit> {
    let is_superseded = is_superseded(world, claim).await?;
    let mut is_ending = false;
    if let Some(provider_id) = claim.provider_id.as_ref().filter(|_| !is_superseded) {
        is_ending = terminate(world, claim, provider_id).await? == Termination::InProgress;
    }
    // No taint keeps every pod away, and kube-scheduler favours an empty node. So a Node that was in service does
    // not wait for its instance to end.
    for node in nodes.iter().filter(|node| node.is_registered()) {
        release_node(world, node).await?;
        if claim.conditions.is_true(DRAINED) {
            empty::remove_last_pods(world, node).await?;
        }
    }
    if is_ending {
        return Ok(Some(INSTANCE_POLL));
    }
    // An instance that was launched a moment ago, and has never been heard from, may only seem to be gone.
    let launched = claim.since(LAUNCHED).unwrap_or(claim.meta.created);
    if !claim.conditions.is_true(REGISTERED)
        && let Some(doubt) = left_of(world.provider.visibility_delay(), launched, Timestamp::now())
    {
        return Ok(Some(doubt.min(INSTANCE_POLL)));
    }
    // If the instance is superseded, a Node that has yet to register is the new one's.
    for node in nodes.iter().filter(|node| !is_superseded && !node.is_registered()) {
        release_node(world, node).await?;
    }
    if claim.conditions.is_true(PODS_RETURNED) {
        empty::forget_last_pods(world, claim).await?;
    }
    world.release_claim(claim).await?;
    tracing::info!(claim = claim.meta.name, instance = claim.provider_id, "terminated");
    Ok(None)
}

async fn release_node(world: &World, node: &Node) -> Result<()> {
    if node.meta.has_finalizer(finalizers::TERMINATION) {
        let finalizers = node.meta.finalizers_without(finalizers::TERMINATION);
        world.patch_node(node, json!({"metadata": {"finalizers": finalizers}})).await?;
        world.metrics.node_terminated(node);
    }
    if node.meta.deleted.is_none() {
        world.delete_node(node).await?;
    }
    Ok(())
}
