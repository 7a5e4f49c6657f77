//! The cluster and one provider, as every job sees them. All writes pass the "may act" guard here.

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::sync::Arc;

use actix::{Message, Recipient};
use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tenon_cluster::{ClaimFailure, FailureCause};
use tenon_crds::conditions::{Finding, INITIALIZED};
use tenon_crds::{NodeClaim, NodeClassRef, annotations, finalizers};
use tenon_provider::Provider;
use tenon_runtime::{Events, MayAct, Members, NodePods};
use tokio::sync::watch;

use crate::Settings;
use crate::drift::Resolutions;
use crate::garbage::Sweeps;
use crate::metrics::Metrics;
use crate::offerings::Publish;
use crate::records::{Claim, Meta, Node};

const LIST_PAGE: u32 = 500;
const CONCURRENT_WRITES: usize = 16;

/// There is one for each provider.
pub struct World {
    pub settings: Settings,
    pub client: Client,
    pub node_pods: NodePods,
    pub provider: Arc<dyn Provider>,
    pub members: watch::Receiver<Members>,
    pub may_act: watch::Receiver<MayAct>,
    /// Classes are then resolved although Tenon may not act, and nothing is created for them.
    pub is_shadow: bool,
    pub events: Events,
    pub metrics: Metrics,
    pub resolutions: Resolutions,
    pub sweeps: Sweeps,
    pub offerings: Recipient<Publish>,
    pub written: Recipient<Written>,
}

/// An object as a write left it, so that the next decision need not wait for the watch.
#[derive(Message)]
#[rtype(result = "()")]
pub enum Written {
    Claim(Arc<Claim>),
    Node(Arc<Node>),
}

/// What all NodeClaims hold on to, straight from the API server.
#[derive(Debug, Default)]
pub struct Claimed {
    pub provider_ids: HashSet<String>,
    /// The launches of which some claim has not recorded its instance yet.
    pub open_launches: HashSet<String>,
    /// When the latest claim of each launch was created. A slow API server spreads them over a long time.
    pub latest_claims: HashMap<String, Timestamp>,
    pub classes: HashSet<NodeClassRef>,
}

/// Whether a write failed only because its object had changed or gone since it was read.
pub fn is_outdated(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if matches!(status.code, 404 | 409))
}

/// Deletes this object, and never a later one of the same name.
pub fn only_uid(uid: &str) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { uid: Some(uid.to_owned()), resource_version: None })
}

/// Runs every write, even if some fail, and returns one of the errors.
pub async fn complete_all(writes: Vec<impl Future<Output = Result<()>>>) -> Result<()> {
    let results: Vec<_> = stream::iter(writes).buffer_unordered(CONCURRENT_WRITES).collect().await;
    results.into_iter().collect()
}

/// Alerts match on these reasons, so they are coarser than the causes.
fn event_reason(cause: FailureCause) -> &'static str {
    use FailureCause::*;
    match cause {
        InsufficientCapacity | QuotaExceeded | LaunchIncomplete => "InsufficientCapacityError",
        LaunchForbidden | LaunchImpossible => "LaunchImpossible",
        LaunchThrottled => "LaunchThrottled",
        NodeClassNotReady => "NodeClassNotReady",
        InvalidNodeClaim => "InvalidNodeClaim",
        StaleTerm => "StaleTerm",
        Drifted => "Drifted",
        LaunchTimedOut => "LaunchTimedOut",
        RegistrationTimedOut => "RegistrationTimedOut",
        InitializationTimedOut | ResourceNotRegistered => "InitializationTimedOut",
        NodeLost | Deleted => "NodeLost",
    }
}

impl World {
    /// Call this right before any write.
    pub fn permit(&self) -> Result<()> {
        ensure!(self.may_act.borrow().0, "Tenon may not act at present");
        Ok(())
    }

    pub fn serves(&self, claim: &Claim) -> bool {
        self.serves_class(&claim.class)
    }

    pub fn serves_class(&self, class: &NodeClassRef) -> bool {
        let served = &self.provider.class_kind().resource;
        class.group == served.group && class.kind == served.kind
    }

    /// Whether deleting the Node has it drained as one of this provider's.
    pub fn drains(&self, node: &Node) -> bool {
        node.is_drained_on_deletion(&self.provider.class_kind().label)
    }

    /// This provider's class of that name. Another's may have the same name.
    pub fn class_ref(&self, name: &str) -> NodeClassRef {
        let ApiResource { group, kind, .. } = self.provider.class_kind().resource.clone();
        NodeClassRef { group, kind, name: name.to_owned(), api_version: None }
    }

    pub fn api<K: Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    pub fn classes(&self) -> Api<DynamicObject> {
        Api::all_with(self.client.clone(), &self.provider.class_kind().resource)
    }

    pub async fn patch<K>(&self, api: &Api<K>, name: &str, patch: Value) -> Result<K>
    where
        K: Clone + Debug + DeserializeOwned,
    {
        self.permit()?;
        let written = api.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await;
        written.with_context(|| format!("cannot patch {name}"))
    }

    /// Status holds the list of conditions, so it is only ever written to an unchanged object.
    pub async fn patch_status<K>(&self, api: &Api<K>, meta: &Meta, status: Value) -> Result<K>
    where
        K: Clone + Debug + DeserializeOwned,
    {
        self.permit()?;
        let patch = Patch::Merge(meta.if_unchanged(json!({"status": status})));
        let written = api.patch_status(&meta.name, &PatchParams::default(), &patch).await;
        written.with_context(|| format!("cannot write the status of {}", meta.name))
    }

    /// Merges into a claim's metadata, whatever else has changed on it.
    pub async fn mark_claim(&self, claim: &Claim, mut metadata: Value) -> Result<Arc<Claim>> {
        metadata["uid"] = json!(claim.meta.uid);
        let written = self.patch(&self.api(), &claim.meta.name, json!({"metadata": metadata})).await?;
        self.remember_claim(written).await
    }

    pub async fn set_claim_finalizers(&self, claim: &Claim, finalizers: Vec<&str>) -> Result<Arc<Claim>> {
        let patch = claim.meta.if_unchanged(json!({"metadata": {"finalizers": finalizers}}));
        self.remember_claim(self.patch(&self.api(), &claim.meta.name, patch).await?).await
    }

    pub async fn set_claim_status(&self, claim: &Claim, status: Value) -> Result<Arc<Claim>> {
        self.remember_claim(self.patch_status(&self.api(), &claim.meta, status).await?).await
    }

    /// Records findings as conditions, unless they are there already.
    pub async fn report(&self, claim: &Claim, findings: Vec<Finding>) -> Result<()> {
        let conditions = claim.conditions_with(findings, Timestamp::now());
        if conditions != claim.conditions {
            self.set_claim_status(claim, json!({"conditions": conditions})).await?;
        }
        Ok(())
    }

    /// Fails if the claim has changed, since another replica may just have launched or registered it.
    async fn delete_claim(&self, claim: &Claim, why: &str) -> Result<()> {
        let unchanged = DeleteParams::default().preconditions(claim.meta.preconditions());
        if let Some(lingering) = self.delete::<NodeClaim>(&claim.meta.name, &unchanged).await? {
            self.remember_claim(lingering).await?;
        }
        tracing::info!(claim = claim.meta.name, why, "deleted a claim");
        Ok(())
    }

    /// Deletes a claim that cannot become a node, and says why.
    pub async fn refuse(&self, claim: &Claim, failure: &ClaimFailure) -> Result<()> {
        self.delete_failed_claim(claim, failure).await?;
        self.events.warning(claim.reference(), event_reason(failure.cause), &failure.message);
        self.metrics.claim_refused(claim, failure.cause);
        Ok(())
    }

    /// Deletes a claim whose instance or Node has gone. That is a failure only if the node never worked.
    pub async fn delete_lost_claim(&self, claim: &Claim, why: &str) -> Result<()> {
        if claim.conditions.is_true(INITIALIZED) {
            return self.delete_claim(claim, why).await;
        }
        self.delete_failed_claim(claim, &ClaimFailure::new(FailureCause::NodeLost, why)).await
    }

    /// The failure is written first, so that whoever sees the deletion sees its cause.
    async fn delete_failed_claim(&self, claim: &Claim, failure: &ClaimFailure) -> Result<()> {
        let mark = json!({"metadata": {"annotations": failure.annotations()}});
        let marked = self.patch(&self.api(), &claim.meta.name, claim.meta.if_unchanged(mark)).await?;
        self.delete_claim(&*self.remember_claim(marked).await?, &failure.message).await
    }

    /// Lets a deleted claim go.
    pub async fn release_claim(&self, claim: &Claim) -> Result<()> {
        if claim.meta.has_finalizer(finalizers::TERMINATION) {
            self.set_claim_finalizers(claim, claim.meta.finalizers_without(finalizers::TERMINATION)).await?;
            self.metrics.claim_terminated(claim);
        }
        Ok(())
    }

    /// Every write to a Node is decided from its taints, so it fails if the Node has changed.
    pub async fn patch_node(&self, node: &Node, patch: Value) -> Result<Arc<Node>> {
        let written = self.patch(&self.api(), &node.meta.name, node.meta.if_unchanged(patch)).await?;
        self.remember_node(written).await
    }

    pub async fn delete_node(&self, node: &Node) -> Result<()> {
        if let Some(lingering) = self.delete::<core::Node>(&node.meta.name, &only_uid(&node.meta.uid)).await?
        {
            self.remember_node(lingering).await?;
        }
        Ok(())
    }

    /// The claim's Node as the API server has it, which the watch may not show yet. `seen` is what it shows.
    pub async fn read_node_of(&self, claim: &Claim, seen: Option<&Node>) -> Result<Option<Node>> {
        let Some(name) = seen.map(|node| &node.meta.name).or(claim.node_name.as_ref()) else {
            return Ok(None);
        };
        let node = self.api::<core::Node>().get_opt(name).await;
        let node = node.with_context(|| format!("cannot read node {name}"))?;
        Ok(node.map(Node::from).filter(|node| node.provider_id == claim.provider_id))
    }

    /// As they are at this moment.
    pub async fn read_pods_on(&self, node: &Node) -> Result<Vec<core::Pod>> {
        let name = &node.meta.name;
        self.node_pods.read(name).await.with_context(|| format!("cannot list the pods of {name}"))
    }

    /// From the API server's cache, which is indexed by node and may be behind.
    pub async fn glance_at_pods_on(&self, node: &Node) -> Result<Vec<core::Pod>> {
        let name = &node.meta.name;
        let on_node = ListParams::default().match_any().fields(&format!("spec.nodeName={name}"));
        let pods = self.api().list(&on_node).await;
        Ok(pods.with_context(|| format!("cannot list the pods of {name}"))?.items)
    }

    /// Reads untyped objects, so that a claim which does not parse still keeps what it holds.
    pub async fn read_claimed(&self) -> Result<Claimed> {
        let resource = ApiResource::erase::<NodeClaim>(&());
        let claims = Api::<DynamicObject>::all_with(self.client.clone(), &resource);
        let (mut claimed, mut params) = (Claimed::default(), ListParams::default().limit(LIST_PAGE));
        loop {
            let page = claims.list(&params).await.context("cannot list NodeClaims")?;
            page.items.iter().for_each(|claim| claimed.add(claim));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(claimed);
            }
        }
    }

    /// Returns the object if a finalizer keeps it.
    async fn delete<K>(&self, name: &str, params: &DeleteParams) -> Result<Option<K>>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
    {
        self.permit()?;
        match self.api::<K>().delete(name, params).await {
            Ok(answer) => Ok(answer.left()),
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot delete {name}")),
        }
    }

    async fn remember_claim(&self, claim: NodeClaim) -> Result<Arc<Claim>> {
        let claim = Arc::new(Claim::from(claim));
        self.written.send(Written::Claim(claim.clone())).await?;
        Ok(claim)
    }

    async fn remember_node(&self, node: core::Node) -> Result<Arc<Node>> {
        let node = Arc::new(Node::from(node));
        self.written.send(Written::Node(node.clone())).await?;
        Ok(node)
    }
}

impl Claimed {
    pub fn note_claim(&mut self, launch_id: String, created: Timestamp) {
        let latest = self.latest_claims.entry(launch_id).or_insert(created);
        *latest = created.max(*latest);
    }

    fn add(&mut self, claim: &DynamicObject) {
        let text = |path| claim.data.pointer(path).and_then(Value::as_str).unwrap_or_default().to_owned();
        self.classes.extend(NodeClassRef::deserialize(&claim.data["spec"]["nodeClassRef"]).ok());
        let provider_id = text("/status/providerID");
        let Meta { uid, created, .. } = Meta::from(&claim.metadata);
        let launch_id = claim.annotations().get(annotations::LAUNCH_ID).cloned().unwrap_or(uid);
        self.note_claim(launch_id.clone(), created);
        if provider_id.is_empty() {
            self.open_launches.insert(launch_id);
        } else {
            self.provider_ids.insert(provider_id);
        }
    }
}
