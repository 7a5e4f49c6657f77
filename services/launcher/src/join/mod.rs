//! Brings a launched claim's Node into service: registers it, initialises it and holds it for its seats.

mod drifted;
pub mod hold;
mod initialise;
mod overdue;
mod register;

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use serde_json::json;
use tenon_cluster::{ClaimFailure, FailureCause};
use tenon_crds::conditions::{Finding, LAUNCHED, REGISTERED};
use tenon_crds::{labels, taints};
use tracing::Instrument;

use self::hold::{End, Next, Surroundings};
pub use self::register::BOOTED_WITH_TAINTS;
use crate::queue::Revisit;
use crate::records::{Claim, Node};
use crate::world::{World, complete_all, is_outdated};

pub fn awaiting_node() -> Finding {
    Finding::unknown(REGISTERED, "NodeNotFound", "no Node has the instance's provider id yet")
}

/// `nodes` are those with the claim's provider id. A run makes one write to the Node, which wakes the next.
pub async fn run(
    world: &World,
    claim: &Claim,
    nodes: &[Arc<Node>],
    surroundings: &Surroundings,
) -> Result<Revisit> {
    // A twin that turns up later must not leave the registered Node held.
    let registered = nodes.iter().find(|node| node.is_registered());
    match (registered, nodes) {
        (Some(node), _) => {
            let (node, revisit) = advance(world, claim, node, surroundings).await?;
            let unrecorded = initialise::record_in(claim, &node, Timestamp::now());
            if unrecorded.is_none() {
                record(world, claim, &node).await?;
            }
            let deadline = overdue::enforce(world, claim, &node).await?;
            Ok([revisit, unrecorded, deadline].into_iter().flatten().min())
        }
        (None, [node]) => {
            let span = claim.trace(tracing::info_span!("register", claim = claim.meta.name));
            let node = match register(world, claim, node, surroundings).instrument(span).await {
                Ok(node) => node,
                Err(error) if is_outdated(&error) => return Err(error),
                Err(error) => {
                    let message =
                        format!("Node {} cannot be registered: {}", node.meta.name, error.root_cause());
                    wait_for_node(world, claim, Finding::unknown(REGISTERED, "NodeUpdateFailed", message))
                        .await?;
                    return Err(error);
                }
            };
            // Otherwise the next run initialises the Node, and records both steps in one write.
            if initialise::obstacle(claim, &node).is_some() {
                record(world, claim, &node).await?;
            }
            Ok(None)
        }
        (None, []) if claim.conditions.is_true(REGISTERED) => {
            // Its finalizer was taken off by force. A kubelet does not register twice, so the instance is lost.
            if world.read_node_of(claim, None).await?.is_none() {
                world.delete_lost_claim(claim, "its Node is gone").await?;
            }
            Ok(None)
        }
        (None, []) => wait_for_node(world, claim, awaiting_node()).await,
        (None, _) => {
            let twins = Finding::no(REGISTERED, "MultipleNodesFound", "several Nodes have the provider id");
            wait_for_node(world, claim, twins).await
        }
    }
}

async fn wait_for_node(world: &World, claim: &Claim, finding: Finding) -> Result<Revisit> {
    if let Some(failure) = drifted::failure(claim) {
        return world.refuse(claim, &failure).await.map(|()| None);
    }
    let timeout = world.provider.patience().registration.max(world.settings.registration_timeout.into());
    let left = register::time_left(claim, timeout, Timestamp::now());
    if left.is_some() {
        world.report(claim, vec![Finding::yes(LAUNCHED), finding]).await?;
    } else {
        let message = format!("no Node registered within {}", humantime::format_duration(timeout));
        world.refuse(claim, &ClaimFailure::new(FailureCause::RegistrationTimedOut, message)).await?;
    }
    Ok(left)
}

async fn register(
    world: &World,
    claim: &Claim,
    node: &Node,
    surroundings: &Surroundings,
) -> Result<Arc<Node>> {
    let write = |held| world.patch_node(node, register::patch(claim, node, held, Timestamp::now()));
    let registered = match write(surroundings.wanted).await {
        // Admission may refuse the seat taint, and the node is of use without it.
        Err(error) if surroundings.wanted && !is_outdated(&error) => {
            let registered = write(false).await?;
            let message = format!("the Node is not held for its pods: {}", error.root_cause());
            world.events.warning(claim.reference(), "HoldRefused", message);
            registered
        }
        written => written?,
    };
    if !node.has_taint(taints::UNREGISTERED) {
        let message =
            format!("the Node joined without {}, so pods may have been bound early", taints::UNREGISTERED);
        world.events.warning(claim.reference(), "UnregisteredTaintMissing", message);
    }
    tracing::info!(node = node.meta.name, held = registered.held_since.is_some(), "registered");
    world.metrics.node_created(&registered);
    Ok(registered)
}

async fn advance(
    world: &World,
    claim: &Claim,
    node: &Arc<Node>,
    surroundings: &Surroundings,
) -> Result<(Arc<Node>, Revisit)> {
    let now = Timestamp::now();
    let patch = match hold::next(claim, node, surroundings, world.settings.seat_hold_limit.into(), now) {
        Next::End(why) => {
            tracing::info!(claim = claim.meta.name, node = node.meta.name, ?why, "ending a hold");
            if why != End::Released {
                world.events.normal(claim.reference(), "HoldExpired", why.to_string());
            }
            hold::lift(node)
        }
        Next::Stay(revisit) if !node.is_initialised() && initialise::obstacle(claim, node).is_none() => {
            let timeout = world.settings.unexpected_taint_timeout.into();
            if let Some(left) = initialise::taint_time_left(claim, node, timeout, now) {
                return Ok((node.clone(), revisit.into_iter().chain([left]).min()));
            }
            let span = claim.trace(tracing::info_span!("initialise", claim = claim.meta.name));
            let patch = json!({"metadata": {"labels": {labels::INITIALIZED: "true"}}});
            return Ok((world.patch_node(node, patch).instrument(span).await?, None));
        }
        Next::Stay(revisit) => return Ok((node.clone(), revisit)),
    };
    Ok((world.patch_node(node, patch).await?, None))
}

/// For a launcher that stops. It may be the last one, and a taint does not go away by itself.
pub async fn end_holds(worlds: &[Arc<World>], nodes: Vec<Arc<Node>>) {
    let writes = nodes.iter().filter_map(|node| {
        let world = worlds.iter().find(|world| world.drains(node))?;
        Some(async move {
            let patch = node.meta.if_unchanged(hold::lift(node));
            world.patch(&world.api::<core::Node>(), &node.meta.name, patch).await.map(drop)
        })
    });
    if let Err(error) = complete_all(writes.collect()).await {
        tracing::warn!(error = format!("{error:#}"), "left a hold to the next launcher");
    }
}

/// Makes the claim's status say what its registered Node shows.
async fn record(world: &World, claim: &Claim, node: &Node) -> Result<()> {
    let mut findings = vec![Finding::yes(LAUNCHED), Finding::yes(REGISTERED)];
    findings.extend(initialise::findings(claim, node));
    let conditions = claim.conditions_with(findings, Timestamp::now());
    if conditions != claim.conditions || claim.node_name.as_ref() != Some(&node.meta.name) {
        world.set_claim_status(claim, json!({"nodeName": node.meta.name, "conditions": conditions})).await?;
        if let Some(shortfall) = initialise::shortfall(claim, node) {
            world.events.warning(claim.reference(), "FailedConsistencyCheck", shortfall);
        }
    }
    Ok(())
}
