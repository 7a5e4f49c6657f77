//! What the lifecycle actor is told, and what it is asked.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::{Context, Handler, Message};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::core::DeserializeGuard;
use kube::runtime::watcher::Event;
use kube::{Resource, ResourceExt};
use tenon_crds::{NodeClaim, NodeClassRef, annotations};
use tenon_runtime::{Changed, Members, Shard, Watched};

use super::{Lane, Lifecycle};
use crate::garbage::Census;
use crate::join::hold;
use crate::queue::Outcome;
use crate::records::{Claim, LeanNode, Meta, Node, SlimPod};
use crate::table::Change;
use crate::world::Written;

/// Lets one pass cover the many pods that leave a draining node, or nodes that join a pool, together.
const DEBOUNCE: Duration = Duration::from_secs(1);

#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Finished {
    pub track: usize,
    pub lane: Lane,
    pub key: String,
    pub outcome: Outcome,
}

/// Answers with those of the claims that another replica may be holding.
#[derive(Message)]
#[rtype(result = "Vec<String>")]
pub struct ReleaseSeats(pub Vec<String>);

/// Answers with those of the claims that the watch has not shown yet.
#[derive(Message)]
#[rtype(result = "Vec<String>")]
pub struct FindUnseen(pub Vec<String>);

/// A claim that was read ahead of the watch.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Fetched(pub NodeClaim);

/// Answers `None` until the watches have caught up.
#[derive(Message)]
#[rtype(result = "Option<Census>")]
pub struct TakeCensus;

/// Asks for the number of claims of a class.
#[derive(Message)]
#[rtype(result = "usize")]
pub struct CountClaims(pub NodeClassRef);

impl Lifecycle {
    /// The watch repeats what a write's answer has told already. That is no news, and starts no second run.
    fn claims_changed(&mut self, changes: impl IntoIterator<Item = Change<Claim>>) {
        let now = Instant::now();
        for Change { old, new } in changes.into_iter().filter(Change::is_news) {
            if let Some(claim) = new {
                self.wake_claim(&claim, now);
            } else if let Some(gone) = old {
                self.released.remove(&gone.meta.name);
                self.nodes_of(&gone).iter().for_each(|node| self.wake_node(node, now));
            }
        }
    }

    fn nodes_changed(&mut self, changes: impl IntoIterator<Item = Change<Node>>) {
        for change in changes.into_iter().filter(Change::is_news) {
            let Some(node) = change.latest() else { continue };
            self.note_hold(node, change.new.is_some() && node.held_since.is_some());
            if change.new.is_none() {
                self.pod_events.remove(&node.meta.name);
            }
            self.wake_node(node, Instant::now());
        }
    }

    fn note_hold(&mut self, node: &Arc<Node>, is_held: bool) {
        let name = &node.meta.name;
        if is_held && self.tracks.iter().any(|track| track.world.drains(node)) {
            self.held.send_modify(|held| drop(held.insert(name.clone(), node.clone())));
        } else {
            self.held.send_if_modified(|held| held.remove(name).is_some());
            self.bindings.forget_hold(name);
        }
    }

    /// For a held node, when its seated pods could last have been let in.
    fn usable_since(&self, node_name: &str) -> Option<Timestamp> {
        let node = self.nodes.get(node_name).filter(|node| node.held_since.is_some())?;
        hold::last_start_up_step(&*self.claim_of(node)?, node, Timestamp::now())
    }

    fn note_pod_event(&mut self, node_name: &str, at: Timestamp) {
        let node = self.nodes.get(node_name).cloned();
        // Pods outlast their Node, and nothing would remove its entry again.
        if node.is_none() && self.nodes.is_synced() {
            return;
        }
        let latest = self.pod_events.entry(node_name.to_owned()).or_insert(at);
        *latest = at.max(*latest);
        if let Some(claim) = node.and_then(|node| self.claim_of(&node)) {
            self.wake_for_pod_event(&claim);
        }
    }
}

impl Handler<Watched<DeserializeGuard<NodeClaim>>> for Lifecycle {
    type Result = ();

    fn handle(&mut self, Watched(event): Watched<DeserializeGuard<NodeClaim>>, context: &mut Context<Self>) {
        self.interruptions.observe(&event, Timestamp::now());
        if let Event::Apply(DeserializeGuard(Ok(claim))) | Event::InitApply(DeserializeGuard(Ok(claim))) =
            &event
            && claim.annotations().contains_key(annotations::INTERRUPTED_AT)
            && let Some(track) =
                self.tracks.iter().find(|track| track.world.serves_class(&claim.spec.node_class_ref))
        {
            track.world.provider.observe_interruption(claim.labels());
        }
        let changes = self.claims.fold(event, |claim| {
            let Meta { name, version, .. } = Meta::from(claim.meta());
            self.claims_watched = self.claims_watched.max(version);
            let read = claim.0.inspect_err(|error| tracing::warn!(claim = name, %error, "set a claim aside"));
            (name, read.ok().map(Claim::from))
        });
        self.claims_changed(changes);
        self.dispatch(context);
    }
}

impl Handler<FindUnseen> for Lifecycle {
    type Result = Vec<String>;

    fn handle(&mut self, FindUnseen(mut names): FindUnseen, _: &mut Context<Self>) -> Vec<String> {
        names.retain(|name| self.claims.get(name).is_none());
        names
    }
}

impl Handler<Fetched> for Lifecycle {
    type Result = ();

    fn handle(&mut self, Fetched(claim): Fetched, _: &mut Context<Self>) {
        let claim = Claim::from(claim);
        // Once the watch is past this version, it may also have reported the claim's deletion.
        if claim.meta.version > self.claims_watched {
            let changes =
                self.claims.fold(Event::Apply(claim), |claim| (claim.meta.name.clone(), Some(claim)));
            self.claims_changed(changes);
        }
    }
}

impl Handler<Watched<LeanNode>> for Lifecycle {
    type Result = ();

    fn handle(&mut self, Watched(event): Watched<LeanNode>, context: &mut Context<Self>) {
        let changes = self.nodes.fold(event, |node| (node.name_any(), Some(core::Node::from(node).into())));
        self.nodes_changed(changes);
        self.dispatch(context);
    }
}

impl Handler<Written> for Lifecycle {
    type Result = ();

    fn handle(&mut self, written: Written, _: &mut Context<Self>) {
        match written {
            Written::Claim(claim) => {
                let change = self.claims.advance(&claim.meta.name, claim.clone());
                self.claims_changed(change);
            }
            Written::Node(node) => {
                let change = self.nodes.advance(&node.meta.name, node.clone());
                self.nodes_changed(change);
            }
        }
    }
}

impl Handler<Watched<SlimPod>> for Lifecycle {
    type Result = ();

    fn handle(&mut self, Watched(event): Watched<SlimPod>, _: &mut Context<Self>) {
        let Some((pod, before)) = self.bindings.fold(event) else { return };
        if let Some(before) = before {
            let usable_since = pod.node.as_ref().and_then(|name| self.usable_since(name));
            self.bindings.note_attempt(&before, &pod, usable_since, Timestamp::now());
        }
        if let (Some(node_name), Some(at)) = (&pod.node, pod.last_event) {
            // The times come from other machines' clocks. The API keeps whole seconds.
            let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap_or(at);
            self.note_pod_event(node_name, at.min(now));
        }
        let Some(node) = pod.node.and_then(|name| self.nodes.get(&name)).cloned() else { return };
        if node.meta.deleted.is_some() {
            self.wake_node(&node, Instant::now() + DEBOUNCE);
        }
    }
}

impl Handler<Watched<VolumeAttachment>> for Lifecycle {
    type Result = ();

    fn handle(&mut self, Watched(event): Watched<VolumeAttachment>, _: &mut Context<Self>) {
        for name in self.attachments.fold(event) {
            if let Some(node) = self.nodes.get(&name).filter(|node| node.meta.deleted.is_some()).cloned() {
                self.wake_node(&node, Instant::now());
            }
        }
    }
}

impl Handler<Changed<Shard>> for Lifecycle {
    type Result = ();

    fn handle(&mut self, Changed(shard): Changed<Shard>, _: &mut Context<Self>) {
        self.tracks.iter().for_each(|track| track.world.provider.share_limits_among(shard.replicas()));
        self.shard = shard;
        let now = Instant::now();
        let claims: Vec<_> = self.claims.rows().map(|(_, claim)| claim.clone()).collect();
        claims.iter().for_each(|claim| self.wake_claim(claim, now));
        let nodes: Vec<_> = self.nodes.rows().map(|(_, node)| node.clone()).collect();
        nodes.iter().for_each(|node| self.wake_node(node, now));
    }
}

impl Handler<Changed<Members>> for Lifecycle {
    type Result = ();

    fn handle(&mut self, Changed(members): Changed<Members>, _: &mut Context<Self>) {
        self.members = members;
    }
}

impl Handler<Finished> for Lifecycle {
    type Result = ();

    fn handle(&mut self, Finished { track, lane, key, outcome }: Finished, context: &mut Context<Self>) {
        self.tracks[track].queue(lane).finish(&key, outcome, Instant::now());
        self.dispatch(context);
    }
}

impl Handler<ReleaseSeats> for Lifecycle {
    type Result = Vec<String>;

    fn handle(&mut self, ReleaseSeats(names): ReleaseSeats, context: &mut Context<Self>) -> Vec<String> {
        let mut elsewhere = Vec::new();
        for name in names {
            match self.claims.get(&name).cloned() {
                Some(claim) if !claim.annotations.contains_key(annotations::SEATS) => {}
                Some(claim) if self.track_of(&claim).is_none() => {}
                Some(claim) if self.owns(&claim) => {
                    self.released.insert(name);
                    self.wake_claim(&claim, Instant::now());
                }
                _ => elsewhere.push(name),
            }
        }
        self.dispatch(context);
        elsewhere
    }
}

impl Handler<TakeCensus> for Lifecycle {
    type Result = Option<Census>;

    fn handle(&mut self, _: TakeCensus, _: &mut Context<Self>) -> Option<Census> {
        self.is_synced().then(|| Census {
            claims: self.claims.rows().map(|(_, claim)| Arc::clone(claim)).collect(),
            nodes: self.nodes.rows().map(|(_, node)| Arc::clone(node)).collect(),
        })
    }
}

impl Handler<CountClaims> for Lifecycle {
    type Result = usize;

    fn handle(&mut self, CountClaims(class): CountClaims, _: &mut Context<Self>) -> usize {
        self.claims.rows().filter(|(_, claim)| claim.class == class).count()
    }
}
