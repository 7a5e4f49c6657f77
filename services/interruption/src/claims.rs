//! The launched claims, by the name that notices give their instances.

use std::collections::HashMap;

use actix::{Actor, Context, Handler, Message};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::core::DeserializeGuard;
use kube::runtime::watcher::Event;
use kube::{Resource, ResourceExt};
use tenon_cluster::Ownership;
use tenon_crds::{NodeClaim, labels};
use tenon_runtime::{Readiness, Watched};
use tokio::sync::watch;

use crate::decide::Mark;
use crate::sources::{Instance, Sources};

#[derive(Clone, Debug, Default)]
pub struct Claim {
    pub name: String,
    pub reference: ObjectReference,
    pub pool: Option<String>,
    pub capacity_type: Option<String>,
    pub node: Option<String>,
    pub marks: Vec<Mark>,
    pub is_deleted: bool,
}

impl From<&NodeClaim> for Claim {
    fn from(claim: &NodeClaim) -> Self {
        Self {
            name: claim.name_any(),
            reference: claim.object_ref(&()),
            pool: claim.labels().get(labels::NODE_POOL).cloned(),
            capacity_type: claim.labels().get(labels::CAPACITY_TYPE).cloned(),
            node: claim.status.as_ref().and_then(|status| status.node_name.clone()),
            marks: Mark::ALL
                .into_iter()
                .filter(|mark| claim.annotations().contains_key(mark.key()))
                .collect(),
            is_deleted: claim.metadata.deletion_timestamp.is_some(),
        }
    }
}

pub struct Claims {
    sources: Sources,
    ownership: Ownership,
    readiness: Readiness,
    is_synced: watch::Sender<bool>,
    by_instance: HashMap<Instance, Claim>,
    /// A list in progress. It replaces the index when it ends, because the watch may have missed deletions.
    relist: HashMap<Instance, Claim>,
}

impl Actor for Claims {
    type Context = Context<Self>;
}

impl Claims {
    pub fn new(
        sources: Sources,
        ownership: Ownership,
        readiness: Readiness,
        is_synced: watch::Sender<bool>,
    ) -> Self {
        Self { sources, ownership, readiness, is_synced, by_instance: HashMap::new(), relist: HashMap::new() }
    }

    /// Empty for a claim that is not launched, that no source knows, or that is not known to be Tenon's.
    fn entries(&self, claim: &DeserializeGuard<NodeClaim>) -> Vec<(Instance, Claim)> {
        let Some(claim) = self.ownership.own(claim) else { return Vec::new() };
        self.sources.instances_of(claim).into_iter().map(|instance| (instance, claim.into())).collect()
    }
}

impl Handler<Watched<DeserializeGuard<NodeClaim>>> for Claims {
    type Result = ();

    fn handle(&mut self, Watched(event): Watched<DeserializeGuard<NodeClaim>>, _: &mut Context<Self>) {
        match event {
            Event::Apply(claim) => self.by_instance.extend(self.entries(&claim)),
            Event::Delete(claim) => {
                for (instance, _) in self.entries(&claim) {
                    self.by_instance.remove(&instance);
                }
            }
            Event::Init => self.relist.clear(),
            Event::InitApply(claim) => self.relist.extend(self.entries(&claim)),
            Event::InitDone => {
                self.by_instance = std::mem::take(&mut self.relist);
                self.readiness.set(true);
                self.is_synced.send_replace(true);
            }
        }
    }
}

/// Asks for the claim of an instance. The answer is as stale as the watch.
#[derive(Message)]
#[rtype(result = "Option<Claim>")]
pub struct Find(pub Instance);

impl Handler<Find> for Claims {
    type Result = Option<Claim>;

    fn handle(&mut self, Find(instance): Find, _: &mut Context<Self>) -> Option<Claim> {
        self.by_instance.get(&instance).cloned()
    }
}
