//! Turns the claims of one launch into instances.

mod decide;

use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::json;
use tenon_cluster::{ClaimFailure, FailureCause, Interruptions, translate};
use tenon_crds::NodeClaimStatus;
use tenon_crds::conditions::{Finding, LAUNCHED};
use tenon_crds::finalizers::TERMINATION;
use tenon_model::{Requirement, Resources, labels};
use tenon_provider::{Error, LaunchOutcome, LaunchRequest, LaunchedInstance};
use tenon_runtime::Term;
use tracing::Instrument;

use self::decide::ClassState;
use crate::join::BOOTED_WITH_TAINTS;
use crate::metrics::Call;
use crate::offerings::Publish;
use crate::queue::Revisit;
use crate::records::Claim;
use crate::world::{World, complete_all, is_outdated};

/// What came of asking for a launch, other than an error that is worth another attempt.
enum Answer {
    Settled(LaunchOutcome),
    Pending,
    Refused(ClaimFailure),
}

/// `group` is every known claim of the launch, also those that have their instance.
///
/// Any replica may repeat this from any point: the provider launches once for each launch id.
pub async fn run(
    world: &World,
    group: &[Arc<Claim>],
    latest_term: Option<(Term, Timestamp)>,
    interruptions: &Interruptions,
) -> Result<Revisit> {
    let (now, patience) = (Timestamp::now(), world.provider.patience().launch);
    let (mut wanted, mut unwanted) = (Vec::new(), Vec::new());
    for claim in group.iter().filter(|claim| !claim.is_launched()) {
        match decide::refusal(claim, latest_term, patience, now) {
            None if claim.meta.deleted.is_none() => wanted.push(claim.clone()),
            refusal => unwanted.push(dismiss(world, claim, refusal)),
        }
    }
    let (launched, dismissed) =
        tokio::join!(launch(world, group, &wanted, interruptions), complete_all(unwanted));
    launched.and_then(|revisit| dismissed.map(|()| revisit))
}

async fn dismiss(world: &World, claim: &Claim, refusal: Option<ClaimFailure>) -> Result<()> {
    match refusal {
        Some(refusal) if claim.meta.deleted.is_none() => world.refuse(claim, &refusal).await,
        _ => {
            // A pending launch, or an attempt that died before it recorded anything, may bring an instance.
            world.sweeps.request();
            world.release_claim(claim).await
        }
    }
}

async fn launch(
    world: &World,
    group: &[Arc<Claim>],
    wanted: &[Arc<Claim>],
    interruptions: &Interruptions,
) -> Result<Revisit> {
    let Some(first) = wanted.first() else { return Ok(None) };
    for claim in wanted.iter().filter(|claim| !claim.meta.has_finalizer(TERMINATION)) {
        world.set_claim_finalizers(claim, claim.meta.finalizers_with(TERMINATION)).await?;
    }
    let span = first.trace(tracing::info_span!("launch", id = first.launch.id, count = first.launch.count));
    let attempt = async {
        match ask_provider(world, first, wanted, interruptions).await {
            Ok(Answer::Settled(outcome)) => share_out(world, group, wanted, outcome).await.map(|()| None),
            Ok(Answer::Pending) => {
                complete_all(
                    wanted.iter().map(|claim| world.report(claim, vec![decide::pending()])).collect(),
                )
                .await?;
                Ok(Some(decide::poll_interval(first, Timestamp::now())))
            }
            Ok(Answer::Refused(refusal)) => {
                let refuse = |claim| noting_failure(world, claim, world.refuse(claim, &refusal));
                complete_all(wanted.iter().map(Arc::as_ref).map(refuse).collect()).await.map(|()| None)
            }
            Err(error) => {
                let notes: Vec<_> = wanted.iter().map(|claim| note_failure(world, claim, &error)).collect();
                complete_all(notes).await.ok();
                Err(error)
            }
        }
    };
    attempt.instrument(span).await
}

/// The condition starts the launch's time-out. If it cannot be written, there is another attempt anyway.
async fn note_failure(world: &World, claim: &Claim, error: &anyhow::Error) -> Result<()> {
    world.report(claim, vec![decide::failure(claim, error)]).await
}

/// A write that fails for one claim, as on a busy API server, must not bring a write for each of the others.
async fn noting_failure(world: &World, claim: &Claim, write: impl Future<Output = Result<()>>) -> Result<()> {
    let result = write.await;
    if let Some(error) = result.as_ref().err().filter(|error| !is_outdated(error)) {
        note_failure(world, claim, error).await.ok();
    }
    result
}

async fn ask_provider(
    world: &World,
    first: &Claim,
    wanted: &[Arc<Claim>],
    interruptions: &Interruptions,
) -> Result<Answer> {
    let name = &first.class.name;
    let unusable = |why| {
        Ok(Answer::Refused(ClaimFailure::new(
            FailureCause::NodeClassNotReady,
            format!("node class {name} {why}"),
        )))
    };
    let class = world.classes().get_opt(name).await;
    let Some(class) = class.with_context(|| format!("cannot read node class {name}"))? else {
        return unusable("does not exist");
    };
    match decide::class_state(&class) {
        ClassState::Ready => {}
        // A slow launch outlives edits to its class. Only the provider can say what became of it.
        _ if wanted.iter().any(|claim| decide::is_pending(claim)) => {}
        ClassState::Unresolved => anyhow::bail!("node class {name} is not resolved yet"),
        ClassState::Unusable(why) => return unusable(why),
    }
    let mut request = match request(first, wanted) {
        Ok(request) => request,
        Err(error) => {
            return Ok(Answer::Refused(ClaimFailure::new(
                FailureCause::InvalidNodeClaim,
                format!("{error:#}"),
            )));
        }
    };
    // The notices may be another provider's, which the scheduler ignores. It would then plan the same claim again.
    let mut narrowed = request.requirements.clone();
    interruptions.narrow(&mut narrowed, Timestamp::now());
    let types = narrowed.get(labels::INSTANCE_TYPE).and_then(Requirement::listed_values);
    if types.is_some_and(|types| !types.is_empty()) {
        request.requirements = narrowed;
    }
    world.permit()?;
    match world.metrics.time(Call::Create, world.provider.launch(&class, &request)).await {
        Ok(outcome) => Ok(Answer::Settled(outcome)),
        Err(Error::LaunchUnsettled { .. }) => Ok(Answer::Pending),
        Err(error) => match decide::refusal_after(&error) {
            Some(refusal) => Ok(Answer::Refused(refusal)),
            None => Err(error.into()),
        },
    }
}

fn request(first: &Claim, wanted: &[Arc<Claim>]) -> Result<LaunchRequest> {
    // Any instance may go to any claim.
    let mut requests = Resources::default();
    wanted.iter().for_each(|claim| requests.raise_to(&claim.requests));
    let taints = first.taints.iter().chain(&first.startup_taints).map(translate::taint);
    let preferred_types = first.annotations.get(tenon_crds::annotations::PREFERRED_TYPES);
    let relaxed = first.annotations.get(tenon_crds::annotations::MIN_VALUES_RELAXED);
    let mut labels = first.labels.clone();
    if !first.startup_taints.is_empty() {
        labels.insert(BOOTED_WITH_TAINTS.to_owned(), "true".to_owned());
    }
    Ok(LaunchRequest {
        launch_id: first.launch.id.clone(),
        count: first.launch.count,
        node_pool: first.pool().unwrap_or_default().to_owned(),
        requirements: translate::requirements(&first.requirements)?,
        requests,
        labels,
        taints: taints.collect::<Result<_, _>>()?,
        preferred_types: preferred_types.iter().flat_map(|list| list.split(',')).map(str::to_owned).collect(),
        capacity_overlaid: first.annotations.contains_key(tenon_crds::annotations::CAPACITY_OVERLAY_APPLIED),
        min_values_relaxed: relaxed.is_some_and(|value| value == "true"),
    })
}

async fn share_out(
    world: &World,
    group: &[Arc<Claim>],
    wanted: &[Arc<Claim>],
    outcome: LaunchOutcome,
) -> Result<()> {
    let unfilled = decide::shortfall(&outcome);
    let LaunchOutcome { instances, capacity_errors, class_errors, .. } = outcome;
    tracing::info!(instances = instances.len(), capacity_errors = capacity_errors.len(), "launched");
    // Before any claim is deleted, or the scheduler would plan the same offering again.
    if let Some(claim) = wanted.first() {
        world.offerings.send(Publish::CapacityErrors(claim.class.clone(), capacity_errors)).await?;
        world.offerings.send(Publish::ClassErrors(claim.class.clone(), class_errors)).await?;
    }

    let launched = group.iter().filter(|claim| claim.is_launched());
    let takers: Vec<_> = launched.chain(wanted).cloned().collect();
    let assignment = decide::assign(&takers, &instances);
    if assignment.surplus {
        world.sweeps.request();
    }
    let shares = assignment
        .shares
        .iter()
        .map(|&(claim, share)| noting_failure(world, claim, settle(world, claim, share, &unfilled)));
    complete_all(shares.collect()).await
}

/// A claim that was deleted meanwhile still records its instance, which its termination then ends.
async fn settle(
    world: &World,
    claim: &Claim,
    share: Option<&LaunchedInstance>,
    unfilled: &ClaimFailure,
) -> Result<()> {
    let Some(instance) = share else { return world.refuse(claim, unfilled).await };
    let mut labels = instance.labels.clone();
    labels.retain(|key, _| !claim.labels.contains_key(key));
    // Status comes last, because a claim with a provider id is never looked at here again.
    let claim =
        world.mark_claim(claim, json!({"labels": labels, "annotations": instance.annotations})).await?;
    if claim.is_launched() {
        return Ok(());
    }
    let status = NodeClaimStatus {
        provider_id: Some(instance.provider_id.clone()),
        image_id: Some(instance.image_id.clone()),
        capacity: translate::quantities(&instance.capacity),
        allocatable: translate::quantities(&instance.allocatable),
        conditions: claim
            .conditions_with([Finding::yes(LAUNCHED), crate::join::awaiting_node()], Timestamp::now()),
        ..NodeClaimStatus::default()
    };
    world.set_claim_status(&claim, json!(status)).await.map(drop)
}
