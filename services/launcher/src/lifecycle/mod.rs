//! The actor that knows every claim and Node, and starts the job that each of them needs next.
//!
//! Jobs run off the actor, on copies of their records. Each kind of job has a queue of its own for each
//! provider, so that a throttled launch or a blocked drain takes nothing from a node that is joining.

mod attachments;
mod bindings;
mod handlers;
mod lanes;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::{Actor, AsyncContext, Context};
use anyhow::Result;
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use jiff::Timestamp;
use tenon_cluster::Interruptions;
use tenon_crds::annotations;
use tenon_runtime::{Members, Readiness, Runtime, Shard};
use tokio::sync::watch;

use self::attachments::Attachments;
use self::bindings::Bindings;
use self::handlers::Finished;
pub use self::handlers::{CountClaims, Fetched, FindUnseen, ReleaseSeats, TakeCensus};
use self::lanes::{Lane, Track};
use crate::join::hold::Surroundings;
use crate::queue::{Outcome, Revisit, TICK};
use crate::records::{Claim, Node};
use crate::table::Table;
use crate::world::World;
use crate::{join, launch, pod_events, tag, terminate};

/// How long a launch waits for the rest of its claims. Those that come later still get their instances.
const GATHERING: Duration = Duration::from_secs(2);

type Job = BoxFuture<'static, Result<Revisit>>;

pub struct Lifecycle {
    runtime: Runtime,
    readiness: Readiness,
    shard: Shard,
    members: Members,
    claims: Table<Claim>,
    /// The version up to which the watch of claims has reported.
    claims_watched: u64,
    interruptions: Interruptions,
    nodes: Table<Node>,
    attachments: Attachments,
    bindings: Bindings,
    /// The held Nodes by name, for the task that opens them when this replica stops.
    held: watch::Sender<HashMap<String, Arc<Node>>>,
    /// The claims whose seats the scheduler has released. Once a hold is lifted, the Node shows it.
    released: HashSet<String>,
    /// When the pods of each node last changed, by its name.
    pod_events: HashMap<String, Timestamp>,
    /// One for each provider.
    tracks: Vec<Track>,
}

impl Actor for Lifecycle {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.run_interval(TICK, Self::dispatch);
    }
}

impl Lifecycle {
    pub fn new(runtime: Runtime, worlds: Vec<Arc<World>>, readiness: Readiness) -> Self {
        let (held, last_held) = watch::channel(HashMap::new());
        let stopping_worlds = worlds.clone();
        runtime.on_stop("ending holds", async move {
            let nodes = last_held.borrow().values().cloned().collect();
            join::end_holds(&stopping_worlds, nodes).await;
        });
        Self {
            runtime,
            readiness,
            shard: Shard::default(),
            members: Members::default(),
            claims: Table::default(),
            claims_watched: 0,
            interruptions: Interruptions::default(),
            nodes: Table::default(),
            attachments: Attachments::default(),
            bindings: Bindings::default(),
            held,
            released: HashSet::new(),
            pod_events: HashMap::new(),
            tracks: worlds.into_iter().map(Track::new).collect(),
        }
    }

    /// The index of the track whose provider serves the claim.
    fn track_of(&self, claim: &Claim) -> Option<usize> {
        self.tracks.iter().position(|track| track.world.serves(claim))
    }

    /// Leaves out the pods, whose first list takes long in a large cluster. Without them, a hold only ends sooner.
    fn is_synced(&self) -> bool {
        self.claims.is_synced() && self.nodes.is_synced() && self.attachments.is_synced()
    }

    /// A claim stays with the owner of its launch for life.
    fn owns(&self, claim: &Claim) -> bool {
        self.shard.owns(&claim.launch.id)
    }

    fn nodes_of(&self, claim: &Claim) -> Vec<Arc<Node>> {
        let nodes = claim.provider_id.iter().flat_map(|id| self.nodes.group(id));
        nodes.filter(|node| node.may_belong_to(claim)).cloned().collect()
    }

    fn claim_of(&self, node: &Node) -> Option<Arc<Claim>> {
        let mut claims = self.claims.group(node.provider_id.as_ref()?);
        claims.find(|claim| claim.provider_id == node.provider_id && node.may_belong_to(claim)).cloned()
    }

    fn stage(&self, claim: &Claim) -> Lane {
        let is_leaving = claim.meta.deleted.is_some()
            || self.nodes_of(claim).iter().any(|node| node.meta.deleted.is_some());
        match (claim.is_launched(), is_leaving) {
            (false, _) => Lane::Launch,
            (true, false) => Lane::Join,
            (true, true) => Lane::Terminate,
        }
    }

    /// Every replica does this for every node, since any of them may come to publish the class's catalog.
    fn show_node_to_provider(&self, world: &World, claim: &Claim) {
        let instance_type = claim.labels.get(tenon_crds::labels::INSTANCE_TYPE);
        let Some((instance_type, image_id)) = instance_type.zip(claim.image_id.as_ref()) else { return };
        for node in self.nodes_of(claim).iter().filter(|node| node.is_registered()) {
            world.provider.observe_node(instance_type, image_id, &node.capacity);
        }
    }

    fn wake_claim(&mut self, claim: &Claim, at: Instant) {
        let Some(track) = self.track_of(claim) else { return };
        self.show_node_to_provider(&self.tracks[track].world, claim);
        match self.stage(claim) {
            Lane::Launch => {
                let is_complete = self.claims.group_size(&claim.launch.id) >= claim.launch.count as usize;
                let at = if is_complete { at } else { at + GATHERING };
                self.tracks[track].queue(Lane::Launch).wake(&claim.launch.id, at);
            }
            lane => self.tracks[track].queue(lane).wake(&claim.meta.name, at),
        }
        if tag::is_due(claim, &self.tracks[track].world.provider.tagged_annotations()) {
            self.tracks[track].queue(Lane::Tag).wake(&claim.meta.name, at);
        }
        self.wake_for_pod_event(claim);
    }

    fn last_pod_event(&self, claim: &Claim) -> Option<Timestamp> {
        self.pod_events.get(claim.node_name.as_ref()?).copied()
    }

    fn wake_for_pod_event(&mut self, claim: &Claim) {
        let event = self.last_pod_event(claim);
        if let Some(delay) = event.and_then(|event| pod_events::due_in(claim, event, Timestamp::now()))
            && let Some(track) = self.track_of(claim)
        {
            self.tracks[track].queue(Lane::PodEvents).wake(&claim.meta.name, Instant::now() + delay);
        }
    }

    fn wake_node(&mut self, node: &Node, at: Instant) {
        match self.claim_of(node) {
            Some(claim) => self.wake_claim(&claim, at),
            None if node.meta.deleted.is_some() => {
                if let Some(track) = self.tracks.iter_mut().find(|track| track.world.drains(node)) {
                    track.queue(Lane::Unclaimed).wake(&node.meta.name, at);
                }
            }
            None => {}
        }
    }

    fn dispatch(&mut self, context: &mut Context<Self>) {
        self.readiness.set(self.is_synced());
        if self.is_synced() {
            (0..self.tracks.len()).for_each(|track| self.start_jobs(track, context));
        }
    }

    fn start_jobs(&mut self, track: usize, context: &mut Context<Self>) {
        if self.tracks[track].world.permit().is_err() {
            return;
        }
        let now = Instant::now();
        for lane in Lane::ALL {
            while let Some(key) = self.tracks[track].queue(lane).start(now) {
                let Some(job) = self.job(&self.tracks[track], lane, &key) else {
                    self.tracks[track].queue(lane).finish(&key, Outcome::Done(None), now);
                    continue;
                };
                let actor = context.address();
                self.runtime.spawn("launcher job", async move {
                    let outcome = Outcome::of(job.await, &format!("{lane:?}"), &key);
                    // This fails only once the actor has stopped, and the replica with it.
                    let _ = actor.send(Finished { track, lane, key, outcome }).await;
                });
            }
        }
    }

    /// `None` if the key has moved on, to another stage or another replica, since it was queued.
    fn job(&self, track: &Track, lane: Lane, key: &str) -> Option<Job> {
        let world = track.world.clone();
        let is_ours = |claim: &Claim| track.world.serves(claim) && self.owns(claim);
        let claim_at =
            |stage| self.claims.get(key).filter(|claim| is_ours(claim) && self.stage(claim) == stage);
        Some(match lane {
            Lane::Launch => {
                let group = self.claims.group(key).filter(|claim| claim.launch.id == key && is_ours(claim));
                let (group, latest_term) = (Vec::from_iter(group.cloned()), self.members.latest_term());
                let interruptions = self.interruptions.clone();
                async move { launch::run(&world, &group, latest_term, &interruptions).await }.boxed()
            }
            Lane::Join => {
                let claim = claim_at(Lane::Join)?.clone();
                let nodes = self.nodes_of(&claim);
                let wanted =
                    claim.annotations.contains_key(annotations::SEATS) && !self.released.contains(key);
                let last_progress = nodes.iter().find_map(|node| {
                    let usable_since = join::hold::last_start_up_step(&claim, node, Timestamp::now())?;
                    self.bindings.last_progress(&node.meta.name, usable_since)
                });
                let surroundings = Surroundings { wanted, last_progress };
                async move { join::run(&world, &claim, &nodes, &surroundings).await }.boxed()
            }
            // A registration in flight could open the node to pods after the drain was skipped.
            Lane::Terminate if track.is_running(Lane::Join, key) => async { Ok(Some(TICK)) }.boxed(),
            Lane::Terminate => {
                let claim = claim_at(Lane::Terminate)?.clone();
                let nodes = self.nodes_of(&claim);
                let volumes: Vec<_> =
                    nodes.iter().flat_map(|node| self.attachments.volumes_on(node)).collect();
                async move { terminate::run(&world, &claim, &nodes, &volumes).await }.boxed()
            }
            Lane::Tag => {
                let claim = claim_at(Lane::Join)?.clone();
                async move { tag::run(&world, &claim).await }.map_ok(|()| None).boxed()
            }
            Lane::PodEvents => {
                let claim = claim_at(Lane::Join)?.clone();
                let event = self.last_pod_event(&claim)?;
                async move { pod_events::run(&world, &claim, event).await }.map_ok(|()| None).boxed()
            }
            Lane::Unclaimed => {
                let node = self.nodes.get(key).filter(|node| self.is_unclaimed(&world, node))?.clone();
                let volumes = self.attachments.volumes_on(&node);
                async move { terminate::run_unclaimed(&world, &node, &volumes).await }.boxed()
            }
        })
    }

    /// Whether this is a deleted Node of this provider that only its finalizer keeps.
    fn is_unclaimed(&self, world: &World, node: &Node) -> bool {
        node.meta.deleted.is_some()
            && world.drains(node)
            && self.claim_of(node).is_none()
            && self.shard.owns(&node.meta.name)
    }
}
