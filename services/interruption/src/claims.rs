//! The launched claims, by the name that notices give their instances.

use std::collections::HashMap;
use std::sync::Arc;

use actix::{Actor, Context, Handler, Message};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::core::DeserializeGuard;
use kube::runtime::watcher::Event;
use kube::{Resource, ResourceExt};
use tenon_crds::{NodeClaim, labels};
use tenon_provider::Notices;
use tenon_runtime::{Readiness, Watched};
use tokio::sync::watch;

use crate::decide::Mark;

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
    notices: Arc<dyn Notices>,
    readiness: Readiness,
    is_synced: watch::Sender<bool>,
    by_instance: HashMap<String, Claim>,
    /// A list in progress. It replaces the index when it ends, because the watch may have missed deletions.
    relist: HashMap<String, Claim>,
}

impl Actor for Claims {
    type Context = Context<Self>;
}

impl Claims {
    pub fn new(notices: Arc<dyn Notices>, readiness: Readiness, is_synced: watch::Sender<bool>) -> Self {
        Self { notices, readiness, is_synced, by_instance: HashMap::new(), relist: HashMap::new() }
    }

    /// `None` for a claim that is not launched, is another provider's, or cannot be read.
    fn entry(&self, claim: &DeserializeGuard<NodeClaim>) -> Option<(String, Claim)> {
        let claim = claim.0.as_ref().ok()?;
        let instance = self.notices.instance_name(claim.status.as_ref()?.provider_id.as_ref()?)?;
        Some((instance.to_owned(), claim.into()))
    }
}

impl Handler<Watched<DeserializeGuard<NodeClaim>>> for Claims {
    type Result = ();

    fn handle(&mut self, Watched(event): Watched<DeserializeGuard<NodeClaim>>, _: &mut Context<Self>) {
        match event {
            Event::Apply(claim) => self.by_instance.extend(self.entry(&claim)),
            Event::Delete(claim) => {
                if let Some((instance, _)) = self.entry(&claim) {
                    self.by_instance.remove(&instance);
                }
            }
            Event::Init => self.relist.clear(),
            Event::InitApply(claim) => self.relist.extend(self.entry(&claim)),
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
pub struct Find(pub String);

impl Handler<Find> for Claims {
    type Result = Option<Claim>;

    fn handle(&mut self, Find(instance): Find, _: &mut Context<Self>) -> Option<Claim> {
        self.by_instance.get(&instance).cloned()
    }
}
