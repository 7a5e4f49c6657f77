//! Keeps the `Drifted` condition of one provider's claims true to their pools and classes.
//!
//! A claim is judged by the replica that resolves its class, since only that one knows what the class selects.

mod decide;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use actix::Addr;
use anyhow::{Context, Result};
use futures::future::{join_all, ready};
use futures::{Stream, StreamExt, stream};
use jiff::Timestamp;
use kube::api::{DynamicObject, ListParams};
use kube::core::DeserializeGuard;
use kube::runtime::watcher::{Config, Event};
use kube::{Resource, ResourceExt};
use serde_json::json;
use tenon_crds::NodePool;
use tenon_crds::conditions::{DRIFTED, Finding};
use tenon_provider::{Drift, ResolvedClass};
use tenon_runtime::Shard;
use tokio::sync::watch;

pub use self::decide::REQUIREMENTS_DRIFTED;
use self::decide::{Edit, PoolStandard};
use crate::lifecycle::{Lifecycle, TakeCensus};
use crate::metrics::Call;
use crate::records::Claim;
use crate::world::{World, is_outdated};

/// Catches the claims that were launched since the last pass. A change to a pool or class starts one at once.
const INTERVAL: Duration = Duration::from_secs(10);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(200);
/// Pools and classes are read again after this many, so that an edit that is undone stops being acted on.
const WRITES_PER_PASS: usize = 500;
/// The client's rate limit is shared fairly between requests, so this leaves most of it to nodes that are joining.
const CONCURRENT_WRITES: usize = 16;

/// What this replica last learnt about each of its classes, by name.
#[derive(Clone, Default)]
pub struct Resolutions(watch::Sender<BTreeMap<String, Arc<Resolution>>>);

struct Resolution {
    /// As it was once the resolution had been recorded on it.
    class: DynamicObject,
    resolved: ResolvedClass,
}

impl Resolutions {
    pub fn record(&self, class: DynamicObject, resolved: ResolvedClass) {
        self.0.send_modify(|known| {
            drop(known.insert(class.name_any(), Arc::new(Resolution { class, resolved })))
        });
    }

    pub fn shifted_zones(&self, name: &str) -> BTreeSet<String> {
        self.0.borrow().get(name).map(|known| known.resolved.shifted_zones.clone()).unwrap_or_default()
    }

    pub fn forget(&self, name: &str) {
        self.0.send_if_modified(|known| known.remove(name).is_some());
    }

    /// `None` if the spec has changed since, or if another replica has written the status that launches go by.
    fn of(&self, class: &DynamicObject) -> Option<Arc<Resolution>> {
        let known = self.0.borrow().get(&class.name_any()).cloned();
        known.filter(|known| known.class.uid() == class.uid() && known.class.data == class.data)
    }
}

pub async fn keep_marks(world: Arc<World>, lifecycle: Addr<Lifecycle>, shard: watch::Receiver<Shard>) {
    let mut resolutions = world.resolutions.0.subscribe();
    let mut pool_edits = pin!(pool_edits(&world));
    loop {
        tokio::select! {
            _ = resolutions.changed() => {}
            _ = pool_edits.next() => {}
            () = tokio::time::sleep(INTERVAL) => {}
        }
        let mut has_more = true;
        while has_more && world.permit().is_ok() {
            let shard = shard.borrow().clone();
            has_more = pass(&world, &lifecycle, &shard).await.unwrap_or_else(|error| {
                let provider = world.provider.name();
                tracing::warn!(provider, error = format!("{error:#}"), "cannot check for drift");
                false
            });
            tokio::time::sleep(SHORTEST_INTERVAL).await;
        }
    }
}

/// Yields when the spec of a pool has changed. Its status changes far more often.
fn pool_edits(world: &World) -> impl Stream<Item = ()> + use<> {
    let mut generations = HashMap::new();
    let pools = tenon_runtime::watch(world.api::<DeserializeGuard<NodePool>>(), Config::default());
    pools.filter_map(move |event| {
        let is_edit = match event {
            Event::Apply(pool) => {
                generations.insert(pool.uid(), pool.meta().generation) != Some(pool.meta().generation)
            }
            Event::Delete(pool) => generations.remove(&pool.uid()).is_some(),
            Event::Init | Event::InitApply(_) => false,
            Event::InitDone => true,
        };
        ready(is_edit.then_some(()))
    })
}

/// Returns whether another pass should follow at once.
async fn pass(world: &World, lifecycle: &Addr<Lifecycle>, shard: &Shard) -> Result<bool> {
    let Some(census) = lifecycle.send(TakeCensus).await? else { return Ok(true) };
    let mut by_class: BTreeMap<&str, Vec<&Claim>> = BTreeMap::new();
    for claim in &census.claims {
        if claim.is_launched() && claim.meta.deleted.is_none() && world.serves(claim) {
            by_class.entry(&claim.class.name).or_default().push(claim);
        }
    }
    by_class.retain(|name, _| shard.owns(name));
    if by_class.is_empty() {
        return Ok(false);
    }

    // Read after the claims, and not from a watch, so that no claim is newer than what it is compared with.
    let pools = read_pools(world).await?;
    let classes = world.classes().list(&ListParams::default()).await.context("cannot list node classes")?;
    let judged = by_class.iter().map(|(name, claims)| {
        let class = classes.iter().find(|class| class.metadata.name.as_deref() == Some(name));
        judge(world, claims, &pools, class)
    });
    let edits = join_all(judged.collect::<Vec<_>>()).await.into_iter().flatten().take(WRITES_PER_PASS);
    let writes: Vec<_> = edits.map(|(claim, edit)| write(world, claim, edit)).collect();
    let results: Vec<_> = stream::iter(writes).buffer_unordered(CONCURRENT_WRITES).collect().await;

    let failures: Vec<_> = results
        .iter()
        .filter_map(|result| result.as_ref().err())
        .filter(|error| !is_outdated(error))
        .collect();
    if let Some(error) = failures.first() {
        tracing::warn!(claims = failures.len(), error = format!("{error:#}"), "cannot record drift");
    }
    Ok(failures.len() < results.len())
}

/// By name. The claims of a pool that is missing here keep their marks as they are.
async fn read_pools(world: &World) -> Result<BTreeMap<String, PoolStandard>> {
    let pools = world.api::<DeserializeGuard<NodePool>>().list(&ListParams::default()).await;
    let pools = pools.context("cannot list NodePools")?.into_iter().filter_map(|pool| pool.0.ok());
    Ok(pools.filter_map(|pool| Some((pool.name_any(), PoolStandard::of(&pool)?))).collect())
}

/// The edits that the claims of one class need.
async fn judge<'a>(
    world: &World,
    claims: &[&'a Claim],
    pools: &BTreeMap<String, PoolStandard>,
    class: Option<&DynamicObject>,
) -> Vec<(&'a Claim, Edit)> {
    let (mut class_hash, mut verdicts) = (None, Vec::new());
    if let Some(class) = class
        && let Some(known) = world.resolutions.of(class)
    {
        class_hash = world.provider.class_hash(&known.resolved);
        let launched: Vec<_> = claims.iter().map(|claim| claim.as_launched()).collect();
        match world
            .metrics
            .time(Call::IsDrifted, world.provider.drift(class, &known.resolved, &launched))
            .await
        {
            Ok(found) => verdicts = found,
            Err(error) => {
                tracing::warn!(class = class.name_any(), %error, "cannot compare nodes with their class")
            }
        }
    }
    verdicts.resize(claims.len(), Drift::Unknown);
    let edit = |(&claim, by_class): (&&'a Claim, Drift)| {
        Some((claim, decide::edit(claim, pools.get(claim.pool()?)?, class_hash.as_ref(), by_class)?))
    };
    claims.iter().zip(verdicts).filter_map(edit).collect()
}

async fn write(world: &World, claim: &Claim, edit: Edit) -> Result<()> {
    let mut conditions = claim.conditions.clone();
    match &edit {
        Edit::Restamp(stamps) => {
            return world.mark_claim(claim, json!({"annotations": stamps})).await.map(drop);
        }
        Edit::Mark(problem) => {
            let mark = Finding::yes(DRIFTED).because(&problem.reason, &problem.message);
            conditions.set(mark, claim.generation, Timestamp::now())
        }
        Edit::Clear => conditions.remove(DRIFTED),
    };
    world.set_claim_status(claim, json!({"conditions": conditions})).await?;
    tracing::info!(claim = claim.meta.name, ?edit, "recorded drift");
    Ok(())
}
