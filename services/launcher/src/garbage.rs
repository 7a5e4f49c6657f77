//! Ends instances that have no claim, and deletes claims that have no instance.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::Addr;
use anyhow::Result;
use jiff::Timestamp;
use tenon_crds::conditions::LAUNCHED;
use tenon_provider::{Instance, InstanceState};
use tenon_runtime::Shard;
use tokio::sync::watch;

use crate::lifecycle::{Lifecycle, TakeCensus};
use crate::metrics::Call;
use crate::records::{Claim, Node};
use crate::time::left_of;
use crate::world::{Claimed, World, complete_all};

const SHARD_KEY: &str = "garbage-collection";
const INTERVAL: Duration = Duration::from_secs(120);
const HURRIED_INTERVAL: Duration = Duration::from_secs(10);
/// How long an instance may wait for a claim of its launch that has yet to be created.
const GRACE: Duration = Duration::from_secs(30);

/// Lets a job that may have left an instance behind have it collected soon, by this replica.
#[derive(Clone)]
pub struct Sweeps(watch::Sender<Instant>);

impl Sweeps {
    /// Starts as requested, since the last run of this process may have died in a launch.
    pub fn new() -> Self {
        Self(watch::Sender::new(Instant::now()))
    }

    pub fn request(&self) {
        self.0.send_replace(Instant::now());
    }
}

/// All claims and Nodes, as the watches show them.
#[derive(Default)]
pub struct Census {
    pub claims: Vec<Arc<Claim>>,
    pub nodes: Vec<Arc<Node>>,
}

pub async fn collect(world: Arc<World>, lifecycle: Addr<Lifecycle>, shard: watch::Receiver<Shard>) {
    // Long enough for what was left behind to be both visible and past its grace.
    let hurry = GRACE.max(world.provider.visibility_delay()) + 2 * HURRIED_INTERVAL;
    let mut last = Instant::now();
    loop {
        tokio::time::sleep(HURRIED_INTERVAL).await;
        let is_requested = world.sweeps.0.borrow().elapsed() < hurry;
        let is_due = last.elapsed() >= INTERVAL && shard.borrow().owns(SHARD_KEY);
        if (is_requested || is_due) && world.permit().is_ok() {
            last = Instant::now();
            if let Err(error) = sweep(&world, &lifecycle).await {
                tracing::warn!(error = format!("{error:#}"), "cannot collect garbage");
            }
        }
    }
}

async fn sweep(world: &World, lifecycle: &Addr<Lifecycle>) -> Result<()> {
    // Instances are listed first, so that the claim of each is older than what is read next.
    let listed_at = Timestamp::now();
    let instances = world.metrics.time(Call::List, world.provider.instances()).await?;
    let Some(census) = lifecycle.send(TakeCensus).await? else { return Ok(()) };

    let lost = lost_claims(&census, &instances, world.provider.visibility_delay(), listed_at);
    let lost = lost.into_iter().filter(|claim| world.serves(claim));
    let deleted = complete_all(lost.map(|claim| delete_if_lost(world, claim)).collect()).await;

    if orphans(&instances, &census.claimed(), listed_at).is_empty() {
        return deleted;
    }
    let orphans = orphans(&instances, &world.read_claimed().await?, listed_at);
    complete_all(orphans.into_iter().map(|orphan| end(world, orphan, &census)).collect()).await.and(deleted)
}

async fn delete_if_lost(world: &World, claim: &Claim) -> Result<()> {
    let Some(provider_id) = &claim.provider_id else { return Ok(()) };
    if world
        .metrics
        .time(Call::Get, world.provider.instance(provider_id))
        .await?
        .is_none_or(|instance| !is_alive(&instance))
    {
        world.delete_claim(claim, "its instance is gone").await?;
    }
    Ok(())
}

async fn end(world: &World, orphan: &Instance, census: &Census) -> Result<()> {
    let nodes = census.nodes.iter().filter(|node| node.provider_id.as_ref() == Some(&orphan.provider_id));
    let class_label = &world.provider.class_kind().label;
    if is_alive(orphan) && !nodes.clone().any(|node| is_drained_first(node, class_label)) {
        world.permit()?;
        world.metrics.time(Call::Delete, world.provider.terminate(&orphan.provider_id)).await?;
        tracing::info!(instance = orphan.provider_id, "terminated an instance that has no claim");
    }
    for node in nodes.filter(|node| node.meta.deleted.is_none()) {
        world.delete_node(node).await?;
    }
    Ok(())
}

/// A claim can be lost, by force or in a restore, while its node runs pods. A later sweep ends the instance.
fn is_drained_first(node: &Node, class_label: &str) -> bool {
    node.ready && node.is_drained_on_deletion(class_label)
}

/// `instances` are the cluster's own, so nothing else can come out.
fn orphans<'a>(instances: &'a [Instance], claimed: &Claimed, now: Timestamp) -> Vec<&'a Instance> {
    let is_orphan = |instance: &&Instance| {
        !claimed.provider_ids.contains(&instance.provider_id)
            && instance.launch_id.as_ref().is_none_or(|id| !claimed.open_launches.contains(id))
            && left_of(GRACE, instance.launched_at, now).is_none()
    };
    instances.iter().filter(is_orphan).collect()
}

/// A Ready Node is better evidence than the cloud's list.
fn lost_claims<'a>(
    census: &'a Census,
    instances: &[Instance],
    visibility_delay: Duration,
    now: Timestamp,
) -> Vec<&'a Claim> {
    let listed = instances.iter().filter(|instance| is_alive(instance)).map(|instance| &instance.provider_id);
    let ready = census.nodes.iter().filter(|node| node.ready).filter_map(|node| node.provider_id.as_ref());
    let alive: HashSet<&String> = listed.chain(ready).collect();
    let is_lost = |claim: &&Claim| {
        let launched = claim.since(LAUNCHED).unwrap_or(claim.meta.created);
        claim.meta.deleted.is_none()
            && claim.provider_id.as_ref().is_some_and(|id| !alive.contains(id))
            && left_of(visibility_delay, launched, now).is_none()
    };
    census.claims.iter().map(Arc::as_ref).filter(is_lost).collect()
}

fn is_alive(instance: &Instance) -> bool {
    instance.state != InstanceState::Terminating
}

impl Census {
    fn claimed(&self) -> Claimed {
        let unlaunched = self.claims.iter().filter(|claim| !claim.is_launched());
        Claimed {
            provider_ids: self.claims.iter().filter_map(|claim| claim.provider_id.clone()).collect(),
            open_launches: unlaunched.map(|claim| claim.launch.id.clone()).collect(),
            ..Claimed::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{at, claim, node};

    fn instance(state: InstanceState) -> [Instance; 1] {
        let launch_id = Some("launch".into());
        [Instance { provider_id: "instance".into(), state, launch_id, launched_at: at(0), node_pool: None }]
    }

    fn census(claim: Claim, nodes: Vec<Node>) -> Census {
        Census { claims: vec![Arc::new(claim)], nodes: nodes.into_iter().map(Arc::new).collect() }
    }

    #[test]
    fn an_instance_is_spared_while_young_claimed_or_of_an_open_launch() {
        let running = instance(InstanceState::Running);
        let count = |census: Census, now| orphans(&running, &census.claimed(), at(now)).len();
        assert_eq!(count(Census::default(), 29), 0);
        assert_eq!(count(Census::default(), 30), 1);
        assert_eq!(count(census(claim(), vec![]), 30), 0);

        let mut sibling = Claim::default();
        sibling.launch.id = "launch".into();
        assert_eq!(count(census(sibling.clone(), vec![]), 3600), 0);
        sibling.provider_id = Some("another".into());
        assert_eq!(count(census(sibling, vec![]), 3600), 1);
    }

    #[test]
    fn a_working_node_that_has_lost_its_claim_is_drained_first() {
        let mut node = node(&["class"]);
        assert!(!is_drained_first(&node, "class"), "it never registered");
        node.meta.finalizers.push(tenon_crds::finalizers::TERMINATION.into());
        assert!(is_drained_first(&node, "class"));
        assert!(!is_drained_first(&Node { ready: false, ..node }, "class"));
    }

    #[test]
    fn a_claim_is_lost_only_with_no_live_instance_and_no_ready_node() {
        let count = |nodes, instances: &[Instance], now| {
            lost_claims(&census(claim(), nodes), instances, Duration::from_secs(60), at(now)).len()
        };
        assert_eq!(count(vec![], &[], 59), 0, "lookups may not show it yet");
        assert_eq!(count(vec![], &[], 60), 1);
        assert_eq!(count(vec![], &instance(InstanceState::Stopped), 60), 0);
        assert_eq!(count(vec![], &instance(InstanceState::Terminating), 60), 1);
        assert_eq!(count(vec![node(&[])], &[], 60), 0);
        assert_eq!(count(vec![Node { ready: false, ..node(&[]) }], &[], 60), 1);
    }
}
