//! Ends one provider's instances that have no claim, and deletes claims that have no instance.

use std::collections::{HashMap, HashSet};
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
use crate::terminate;
use crate::time::left_of;
use crate::world::{Claimed, World, complete_all};

const SHARD_KEY: &str = "garbage-collection";
const INTERVAL: Duration = Duration::from_secs(120);
const HURRIED_INTERVAL: Duration = Duration::from_secs(10);
/// How many instances sweeps may list, on average.
const INSTANCES_PER_SECOND: usize = 50;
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
    let mut schedule = Schedule::new(Instant::now());
    loop {
        tokio::time::sleep(HURRIED_INTERVAL).await;
        schedule.visibility_delay = world.provider.visibility_delay();
        let (now, requested) = (Instant::now(), *world.sweeps.0.borrow());
        if !schedule.is_due(requested, shard.borrow().owns(SHARD_KEY), now) || world.permit().is_err() {
            continue;
        }
        schedule.attempted = now;
        match sweep(&world, &lifecycle, &mut schedule.instances).await {
            Ok(true) => schedule.completed = now,
            Ok(false) => {}
            Err(error) => {
                let provider = world.provider.name();
                tracing::warn!(provider, error = format!("{error:#}"), "cannot collect garbage");
            }
        }
    }
}

struct Schedule {
    /// The provider's, which it may learn only once it has been reached.
    visibility_delay: Duration,
    /// When the latest sweep began.
    attempted: Instant,
    /// When the latest sweep began that went through.
    completed: Instant,
    /// How many the cloud last listed.
    instances: usize,
}

impl Schedule {
    fn new(now: Instant) -> Self {
        Self { visibility_delay: Duration::ZERO, attempted: now, completed: now, instances: 0 }
    }

    /// A request stands until a sweep has gone through late enough to find what it was made for.
    fn is_due(&self, requested: Instant, takes_regular_turns: bool, now: Instant) -> bool {
        // By then, what was left behind is both visible and past its grace.
        let ripening = GRACE.max(self.visibility_delay).saturating_add(HURRIED_INTERVAL);
        let is_wanted = self.completed.saturating_duration_since(requested) < ripening
            || (takes_regular_turns && now - self.completed >= INTERVAL);
        // A burst asks for sweeps all the time, and each lists the whole fleet. This keeps their cost level.
        let pause = Duration::from_secs((self.instances / INSTANCES_PER_SECOND) as u64).min(INTERVAL);
        is_wanted && now - self.attempted >= pause
    }
}

/// Sets `listed` to the number of instances, once that is known. `false` if the watches have yet to catch up.
async fn sweep(world: &World, lifecycle: &Addr<Lifecycle>, listed: &mut usize) -> Result<bool> {
    // Instances are listed first, so that the claim of each is older than what is read next.
    let listed_at = Timestamp::now();
    let instances = world.metrics.time(Call::List, world.provider.instances()).await?;
    *listed = instances.len();
    let Some(census) = lifecycle.send(TakeCensus).await? else { return Ok(false) };

    let mut lost = lost_claims(&census, &instances, world.provider.visibility_delay(), listed_at);
    if world.provider.reuses_ids() {
        lost.extend(superseded_claims(&census, &instances));
    }
    let lost = lost.into_iter().filter(|claim| world.serves(claim));
    let deleted = complete_all(lost.map(|claim| delete_if_lost(world, claim)).collect()).await;

    if orphans(&instances, &census.claimed(), listed_at).is_empty() {
        return deleted.map(|()| true);
    }
    let orphans = orphans(&instances, &world.read_claimed().await?, listed_at);
    complete_all(orphans.into_iter().map(|orphan| end(world, orphan, &census)).collect()).await?;
    deleted.map(|()| true)
}

async fn delete_if_lost(world: &World, claim: &Claim) -> Result<()> {
    let Some(provider_id) = &claim.provider_id else { return Ok(()) };
    let instance = match world.metrics.time(Call::Get, world.provider.instance(provider_id)).await {
        // That proves nothing about the node, so the claim stays until someone deletes it.
        Err(tenon_provider::Error::ForeignProviderId { .. }) => return Ok(()),
        answer => answer?,
    };
    let is_anothers =
        |instance: &Instance| world.provider.reuses_ids() && is_of_another_launch(instance, claim);
    if instance.is_none_or(|instance| !is_alive(&instance) || is_anothers(&instance)) {
        world.delete_lost_claim(claim, "its instance is gone").await?;
    }
    Ok(())
}

async fn end(world: &World, orphan: &Instance, census: &Census) -> Result<()> {
    let nodes = census.nodes.iter().filter(|node| node.provider_id.as_ref() == Some(&orphan.provider_id));
    let class_label = &world.provider.class_kind().label;
    let needs = |care| nodes.clone().filter(move |node| care_for(node, class_label) == care);
    if needs(Care::Spare).next().is_some() {
        return Ok(());
    }
    for node in needs(Care::DrainNow).filter(|_| is_alive(orphan)) {
        if !terminate::empty_stray(world, node).await? {
            world.sweeps.request();
            return Ok(());
        }
    }
    if is_alive(orphan) && needs(Care::DrainOnDeletion).next().is_none() {
        world.permit()?;
        world.metrics.time(Call::Delete, world.provider.terminate(&orphan.provider_id)).await?;
        tracing::info!(instance = orphan.provider_id, "terminated an instance that has no claim");
    }
    for node in nodes.filter(|node| node.meta.deleted.is_none()) {
        world.delete_node(node).await?;
    }
    Ok(())
}

/// What a Node needs before its instance, which has no claim, may end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Care {
    None,
    /// It is an operator's, so neither goes.
    Spare,
    /// Its claim was lost, by force or in a restore. A later sweep ends the instance.
    DrainOnDeletion,
    /// It joined open to pods after its claim had gone, and has no finalizer to keep it while it drains.
    DrainNow,
}

fn care_for(node: &Node, class_label: &str) -> Care {
    if node.is_operators() {
        Care::Spare
    } else if node.ready && node.is_drained_on_deletion(class_label) {
        Care::DrainOnDeletion
    } else if node.ready && node.may_run_pods() {
        Care::DrainNow
    } else {
        Care::None
    }
}

/// `instances` are the cluster's own, so nothing else can come out.
fn orphans<'a>(instances: &'a [Instance], claimed: &Claimed, now: Timestamp) -> Vec<&'a Instance> {
    let is_orphan = |instance: &&Instance| {
        let last_claimed = instance.launch_id.as_ref().and_then(|id| claimed.latest_claims.get(id));
        let waiting_since = last_claimed.map_or(instance.launched_at, |&at| at.max(instance.launched_at));
        !claimed.provider_ids.contains(&instance.provider_id)
            && instance.launch_id.as_ref().is_none_or(|id| !claimed.open_launches.contains(id))
            && left_of(GRACE, waiting_since, now).is_none()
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

/// The claims whose provider id a later machine has taken. Their Nodes would keep its claim from registering.
fn superseded_claims<'a>(census: &'a Census, instances: &[Instance]) -> Vec<&'a Claim> {
    let alive = instances.iter().filter(|instance| is_alive(instance));
    let by_id: HashMap<_, _> = alive.map(|instance| (&instance.provider_id, instance)).collect();
    let is_superseded = |claim: &&Claim| {
        let instance = claim.provider_id.as_ref().and_then(|id| by_id.get(id));
        claim.meta.deleted.is_none() && instance.is_some_and(|instance| is_of_another_launch(instance, claim))
    };
    census.claims.iter().map(Arc::as_ref).filter(is_superseded).collect()
}

fn is_of_another_launch(instance: &Instance, claim: &Claim) -> bool {
    instance.launch_id.as_ref().is_some_and(|id| *id != claim.launch.id)
}

fn is_alive(instance: &Instance) -> bool {
    instance.state != InstanceState::Terminating
}

impl Census {
    fn claimed(&self) -> Claimed {
        let unlaunched = self.claims.iter().filter(|claim| !claim.is_launched());
        let mut claimed = Claimed {
            provider_ids: self.claims.iter().filter_map(|claim| claim.provider_id.clone()).collect(),
            open_launches: unlaunched.map(|claim| claim.launch.id.clone()).collect(),
            ..Claimed::default()
        };
        self.claims.iter().for_each(|claim| claimed.note_claim(claim.launch.id.clone(), claim.meta.created));
        claimed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{at, claim, node, taint};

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
        assert_eq!(count(census(sibling.clone(), vec![]), 3600), 1);
        sibling.meta.created = at(3571);
        assert_eq!(count(census(sibling, vec![]), 3600), 0, "the launch's claims are still arriving");
    }

    #[test]
    fn a_working_node_that_has_lost_its_claim_is_drained_first() {
        let mut node = node(&["class", tenon_crds::labels::REGISTERED]);
        node.meta.finalizers.push(tenon_crds::finalizers::TERMINATION.into());
        assert_eq!(care_for(&node, "class"), Care::DrainOnDeletion);
        assert_eq!(care_for(&Node { ready: false, ..node }, "class"), Care::None);
    }

    #[test]
    fn a_node_that_never_registered_is_drained_only_if_it_joined_open_to_pods() {
        assert_eq!(care_for(&node(&[]), "class"), Care::DrainNow);
        let closed = Node { taints: vec![taint(tenon_crds::taints::UNREGISTERED)], ..node(&["class"]) };
        assert_eq!(care_for(&closed, "class"), Care::None);
    }

    #[test]
    fn a_node_that_an_operator_registered_is_spared_even_if_a_provider_lists_it() {
        for ready in [true, false] {
            let on_premises = Node { ready, ..node(&["class", tenon_crds::labels::REGISTERED]) };
            assert_eq!(care_for(&on_premises, "class"), Care::Spare);
        }
    }

    #[test]
    fn a_launched_node_that_has_lost_its_owner_and_finalizer_is_no_operators() {
        use tenon_crds::labels::{INITIALIZED, NODE_POOL, REGISTERED};
        assert_eq!(care_for(&node(&["class", REGISTERED, NODE_POOL, INITIALIZED]), "class"), Care::DrainNow);
    }

    #[test]
    fn a_claim_is_superseded_by_another_launchs_machine_even_with_a_ready_node() {
        let count = |launch: &str| {
            let mut claim = claim();
            claim.launch.id = launch.into();
            superseded_claims(&census(claim, vec![node(&[])]), &instance(InstanceState::Running)).len()
        };
        assert_eq!((count("launch"), count("earlier")), (0, 1));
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

    /// The seconds at which sweeps begin in the first five minutes, after a request at the start.
    fn sweeps(instances: usize, takes_regular_turns: bool, failing_until: u64) -> Vec<u64> {
        let start = Instant::now();
        let mut schedule = Schedule::new(start);
        let sweeps_at = |second: &u64| {
            let now = start + Duration::from_secs(*second);
            let is_due = schedule.is_due(start, takes_regular_turns, now);
            if is_due {
                (schedule.attempted, schedule.instances) = (now, instances);
            }
            if is_due && *second >= failing_until {
                schedule.completed = now;
            }
            is_due
        };
        (10..=300).step_by(10).filter(sweeps_at).collect()
    }

    #[test]
    fn a_request_stands_until_a_late_enough_sweep_goes_through() {
        assert_eq!(sweeps(500, false, 0), [10, 20, 30, 40]);
        assert_eq!(sweeps(500, false, 60), [10, 20, 30, 40, 50, 60]);
        assert_eq!(sweeps(500, true, 0), [10, 20, 30, 40, 160, 280]);
    }

    #[test]
    fn a_large_fleet_slows_hurried_sweeps_but_never_past_the_regular_ones() {
        assert_eq!(sweeps(5000, false, 0), [10, 110]);
        assert_eq!(sweeps(15_000, true, 0), [10, 130, 250]);
    }
}
