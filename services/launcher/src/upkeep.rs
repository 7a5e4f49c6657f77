//! Follows what changes in the cloud without anyone's doing. One replica does it for all.

use std::sync::Arc;
use std::time::Duration;

use actix::Addr;
use anyhow::{Context, Result};
use futures::future::join_all;
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use serde_json::json;
use tenon_provider::LabelChanges;
use tenon_runtime::Shard;
use tokio::sync::watch;

use crate::lifecycle::{Lifecycle, TakeCensus};
use crate::records::Claim;
use crate::world::{World, complete_all};

const SHARD_KEY: &str = "upkeep";
/// Until its labels are put right, a node is counted at the wrong price.
const RELABEL_INTERVAL: Duration = Duration::from_secs(15);
const SWEEP_INTERVAL: Duration = Duration::from_secs(30 * 60);

pub async fn keep_up(world: Arc<World>, lifecycle: Addr<Lifecycle>, shard: watch::Receiver<Shard>) {
    let may_run = || shard.borrow().owns(SHARD_KEY) && world.permit().is_ok();
    tokio::join!(
        repeat("cannot relabel nodes", RELABEL_INTERVAL, may_run, || relabel_all(&world, &lifecycle)),
        repeat("cannot delete what classes left behind", SWEEP_INTERVAL, may_run, || sweep(&world)),
    );
}

async fn repeat<F>(failure: &str, interval: Duration, may_run: impl Fn() -> bool, job: impl Fn() -> F)
where
    F: Future<Output = Result<()>>,
{
    loop {
        tokio::time::sleep(interval).await;
        if may_run()
            && let Err(error) = job().await
        {
            tracing::warn!(error = format!("{error:#}"), "{failure}");
        }
    }
}

async fn sweep(world: &World) -> Result<()> {
    let classes = world.classes().list(&ListParams::default()).await.context("cannot list node classes")?;
    Ok(world.provider.delete_unused(&classes.items).await?)
}

async fn relabel_all(world: &World, lifecycle: &Addr<Lifecycle>) -> Result<()> {
    let Some(census) = lifecycle.send(TakeCensus).await? else { return Ok(()) };
    // Registration copies a claim's labels to its Node, and must not race with this.
    let is_settled =
        |claim: &Claim| world.serves(claim) && claim.node_name.is_some() && claim.meta.deleted.is_none();
    let claims: Vec<_> = census.claims.iter().filter(|claim| is_settled(claim)).collect();
    // All at once, so that the provider can join its lookups.
    let lookups: Vec<_> = claims.iter().map(|claim| world.provider.relabel(claim.as_launched())).collect();
    let mut writes = Vec::new();
    for (claim, changes) in claims.iter().zip(join_all(lookups).await) {
        if !changes.as_ref().is_ok_and(LabelChanges::is_empty) {
            writes.push(async move { relabel(world, claim, changes?).await });
        }
    }
    complete_all(writes).await
}

/// The claim comes last, since its labels are what brings the next attempt.
async fn relabel(world: &World, claim: &Claim, changes: LabelChanges) -> Result<()> {
    let labels = json!({"labels": changes});
    if let Some(node) = &claim.node_name {
        world.patch(&world.api::<Node>(), node, json!({"metadata": labels})).await?;
    }
    world.mark_claim(claim, labels).await?;
    let now = changes.iter().filter_map(|(key, value)| Some(format!("{key}={}", value.as_ref()?)));
    let message = format!("its instance has changed, and is now {}", Vec::from_iter(now).join(", "));
    world.events.normal(claim.reference(), "Relabelled", message);
    Ok(())
}
