//! Carries out an expiry or a repair, and tells of it.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::{Api, Resource, ResourceExt};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use serde_json::json;
use tenon_crds::{NodeClaim, annotations, labels};
use tenon_runtime::{Leadership, Runtime, telemetry};
use tracing::{Instrument, Span, info_span};

use super::decide::{Decision, Health, Verdict, overdue_symptom};

/// `karpenter_nodeclaims_disrupted_total`.
pub type DisruptedClaims = Family<Vec<(&'static str, String)>, Counter>;

pub struct Enforcer {
    pub runtime: Runtime,
    pub leadership: Leadership,
    pub disrupted: DisruptedClaims,
}

impl Enforcer {
    /// A claim that has changed since it was judged is left to the next round.
    pub async fn carry_out(&self, decision: &Decision<'_>) -> Result<()> {
        let claim = decision.claim.name_any();
        let span = match decision.verdict {
            Verdict::Expire(_) => info_span!(parent: None, "expire", claim),
            Verdict::Repair(_) => info_span!(parent: None, "repair", claim),
            Verdict::HoldRepair(..) => Span::none(),
        };
        match self.attempt(decision).instrument(span).await {
            Err(error) if is_outdated(&error) => Ok(()),
            other => other.with_context(|| format!("cannot end NodeClaim {claim}")),
        }
    }

    async fn attempt(&self, decision: &Decision<'_>) -> Result<()> {
        let events = self.runtime.events();
        let node = decision.node.map(|node| node.object_ref(&()));
        let objects = node.into_iter().chain([decision.claim.object_ref(&())]);
        match &decision.verdict {
            Verdict::Expire(lifetime) => {
                self.delete(decision.claim, "expired").await?;
                let message = format!("draining, because it is older than its expireAfter of {lifetime}");
                objects.for_each(|object| events.normal(object, "Expired", &message));
            }
            Verdict::Repair(symptom) => {
                if self.repair(decision).await? {
                    let message = format!("terminating without waiting for its pods, because {symptom}");
                    objects.for_each(|object| events.warning(object, "NodeRepair", &message));
                }
            }
            Verdict::HoldRepair(symptom, Health { nodes, unhealthy }) => {
                let message =
                    format!("{symptom}, but {unhealthy} of {nodes} nodes are unhealthy, which is over 20%");
                objects.for_each(|object| events.warning(object, "NodeRepairBlocked", &message));
            }
        }
        Ok(())
    }

    /// Returns whether the Node is still broken when the API server is asked.
    async fn repair(&self, &Decision { claim, node, .. }: &Decision<'_>) -> Result<bool> {
        let Some(node) = node else { return Ok(false) };
        let node = Api::<Node>::all(self.runtime.client()).get(&node.name_any()).await?;
        if overdue_symptom(&node, Timestamp::now()).is_none() {
            return Ok(false);
        }
        // The deadline comes second. Left on a live claim by a crash, it would let a later drain ignore budgets.
        if claim.metadata.deletion_timestamp.is_none() {
            self.delete(claim, "unhealthy").await?;
        }
        let deadline = format!("{:.0}", Timestamp::now());
        let patch = json!({"metadata": {"uid": claim.uid(), "annotations": {annotations::TERMINATION_TIMESTAMP: deadline}}});
        self.claims()?
            .patch_metadata(&claim.name_any(), &PatchParams::default(), &Patch::Merge(patch))
            .await?;
        Ok(true)
    }

    /// Only the first deletion of this version succeeds, so a watch that lags has nothing counted twice.
    async fn delete(&self, claim: &NodeClaim, reason: &str) -> Result<()> {
        let trace = json!({annotations::TRACEPARENT: telemetry::traceparent(&Span::current())});
        let patch = Patch::Merge(
            json!({"metadata": {"resourceVersion": claim.resource_version(), "annotations": trace}}),
        );
        let traced =
            self.claims()?.patch_metadata(&claim.name_any(), &PatchParams::default(), &patch).await?;
        let unchanged = Preconditions { uid: claim.uid(), resource_version: traced.resource_version() };
        self.claims()?.delete(&claim.name_any(), &DeleteParams::default().preconditions(unchanged)).await?;
        tracing::info!(claim = claim.name_any(), reason, "deleted a claim");
        let label = |key| claim.labels().get(key).cloned().unwrap_or_default();
        let series = vec![
            ("reason", reason.to_owned()),
            ("nodepool", label(labels::NODE_POOL)),
            ("capacity_type", label(labels::CAPACITY_TYPE)),
        ];
        self.disrupted.get_or_create(&series).inc();
        Ok(())
    }

    /// For one write, right now.
    fn claims(&self) -> Result<Api<NodeClaim>> {
        ensure!(self.leadership.term().is_some(), "this replica no longer leads");
        Ok(Api::all(self.runtime.client()))
    }
}

fn is_outdated(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if matches!(status.code, 404 | 409))
}
