//! Writes a notice's effect to the Kubernetes API.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, ObjectReference};
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::{Api, Resource, ResourceExt};
use serde_json::json;
use tenon_crds::{NodeClaim, NodePool, annotations};
use tenon_provider::NoticeKind;
use tenon_runtime::Runtime;

use crate::claims::Claim;
use crate::decide::{self, Mark, Response, Wording};

#[derive(Clone)]
pub struct Responder(pub Runtime);

impl Responder {
    /// Once this succeeds, the effect is durable. Returns whether the notice was news.
    pub async fn respond(&self, kind: NoticeKind, claim: &Claim) -> Result<bool> {
        let rebalances = kind == NoticeKind::RebalanceAdvice && self.pool_rebalances(claim).await?;
        let Some(Response { mark, delete }) = decide::respond(kind, claim, rebalances) else {
            return Ok(false);
        };
        // Marks come first, so that no watch shows the node leaving before it shows what to avoid.
        let now = Timestamp::now();
        let (marked, node) =
            tokio::join!(self.mark_claim(claim, mark, now), self.mark_node(claim, mark, now));
        marked?;
        if delete {
            self.delete(claim).await?;
        }

        let Wording { message_type, reason, message } = decide::wording(kind);
        tracing::info!(claim = claim.name, kind = message_type, deleted = delete, "handled a notice");
        let events = self.0.events();
        for object in node.into_iter().chain([claim.reference.clone()]) {
            if kind == NoticeKind::RebalanceAdvice {
                events.normal(object.clone(), reason, message);
            } else {
                events.warning(object.clone(), reason, message);
            }
            if delete {
                events.warning(object, "TerminatingOnInterruption", format!("draining, because {message}"));
            }
        }
        Ok(true)
    }

    pub fn permit(&self) -> Result<()> {
        ensure!(self.0.may_act().borrow().0, "another autoscaler leads");
        Ok(())
    }

    async fn pool_rebalances(&self, claim: &Claim) -> Result<bool> {
        let Some(name) = &claim.pool else { return Ok(false) };
        let pool = Api::<NodePool>::all(self.0.client()).get_metadata_opt(name).await;
        let pool = pool.with_context(|| format!("cannot read NodePool {name}"))?;
        let setting = pool.as_ref().and_then(|pool| pool.annotations().get(annotations::ACT_ON_REBALANCE));
        Ok(setting.is_some_and(|value| value == "true"))
    }

    async fn mark_claim(&self, claim: &Claim, mark: Option<Mark>, now: Timestamp) -> Result<()> {
        let Some(mark) = mark else { return Ok(()) };
        self.permit()?;
        // The UID makes the write fail on a later claim of the same name.
        let patch = json!({"metadata": {"uid": claim.reference.uid, "annotations": {mark.key(): now}}});
        let api = Api::<NodeClaim>::all(self.0.client());
        let patched = api.patch_metadata(&claim.name, &PatchParams::default(), &Patch::Merge(patch)).await;
        unless_gone(patched).with_context(|| format!("cannot annotate NodeClaim {}", claim.name))
    }

    /// The scheduler's watch of Nodes may run ahead of its watch of claims, so both carry the mark. The claim
    /// alone is enough to act on, so a failure here holds nothing up. Returns the Node, for its events.
    async fn mark_node(&self, claim: &Claim, mark: Option<Mark>, now: Timestamp) -> Option<ObjectReference> {
        let (api, name) = (Api::<Node>::all(self.0.client()), claim.node.as_ref()?);
        self.permit().ok()?;
        let node = match mark.filter(|mark| *mark != Mark::Deadline) {
            Some(mark) => {
                let patch = Patch::Merge(json!({"metadata": {"annotations": {mark.key(): now}}}));
                api.patch_metadata(name, &PatchParams::default(), &patch).await
            }
            None => api.get_metadata(name).await,
        };
        let node = node.inspect_err(|error| tracing::warn!(node = name, %error, "cannot reach the Node"));
        Some(node.ok()?.object_ref(&()))
    }

    async fn delete(&self, claim: &Claim) -> Result<()> {
        self.permit()?;
        let same_claim = Preconditions { uid: claim.reference.uid.clone(), resource_version: None };
        let params = DeleteParams::default().preconditions(same_claim);
        let deleted = Api::<NodeClaim>::all(self.0.client()).delete(&claim.name, &params).await;
        unless_gone(deleted).with_context(|| format!("cannot delete NodeClaim {}", claim.name))
    }
}

fn unless_gone<T>(result: kube::Result<T>) -> kube::Result<()> {
    match result {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        other => other.map(drop),
    }
}
