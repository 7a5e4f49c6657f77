//! The scenario's manifests as its steps have left them, and their way into the cluster.

use std::time::Duration;

use anyhow::Context;
use backon::{ConstantBuilder, Retryable};
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch as ApiPatch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use super::confinement::Confinement;
use crate::Scenario;
use crate::scenario::{Part, Patch, Scale};

const WRITES_AT_ONCE: usize = 8;
/// Outlasts a restart of the API server.
const RETRIES: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_secs(1)).with_max_times(120);

pub(super) struct Objects {
    client: Client,
    originals: Vec<Value>,
    documents: Vec<Value>,
    applied: Vec<Part>,
    confinement: Option<Confinement>,
}

impl Objects {
    pub fn new(client: Client, scenario: &Scenario, confinement: Option<Confinement>) -> Self {
        let (originals, documents) = (scenario.objects.clone(), scenario.objects.clone());
        Self { client, originals, documents, applied: Vec::new(), confinement }
    }

    /// As they are sent to the cluster.
    pub fn manifests(&self) -> Vec<Value> {
        self.documents.iter().filter_map(|document| self.outgoing(document)).collect()
    }

    pub fn wanted_pods(&self) -> usize {
        let deployments = self.documents.iter().filter(|it| is_deployment(it) && self.is_applied(it));
        deployments.map(|deployment| replicas(deployment) as usize).sum()
    }

    pub async fn apply(&mut self, part: Part) -> anyhow::Result<()> {
        self.applied.push(part);
        let is_namespace = |document: &Value| document["kind"] == "Namespace";
        self.write(|document| part_of(document) == part && is_namespace(document)).await?;
        self.write(|document| part_of(document) == part && !is_namespace(document)).await
    }

    pub async fn scale(&mut self, scale: Scale) -> anyhow::Result<()> {
        for (document, original) in self.documents.iter_mut().zip(&self.originals) {
            if is_deployment(document) {
                let change = serde_json::json!({"spec": {"replicas": scale.of(replicas(original))}});
                json_patch::merge(document, &change);
            }
        }
        self.write(is_deployment).await
    }

    pub async fn patch(&mut self, patch: &Patch) -> anyhow::Result<()> {
        for document in self.documents.iter_mut().filter(|document| patch.is_for(document)) {
            json_patch::merge(document, &serde_json::json!({"spec": patch.spec}));
        }
        self.write(|document| patch.is_for(document)).await
    }

    /// Why each pool is not ready.
    pub async fn unready_pools(&self) -> anyhow::Result<Vec<String>> {
        let mut complaints = Vec::new();
        for manifest in self.manifests().iter().filter(|manifest| manifest["kind"] == "NodePool") {
            let (api, pool) = self.address(manifest).await?;
            let name = pool.name_any();
            let pool = (|| api.get(&name)).retry(RETRIES).when(is_passing).await?;
            let mut conditions = pool.data["status"]["conditions"].as_array().into_iter().flatten();
            let ready = conditions.find(|condition| condition["type"] == "Ready").unwrap_or(&Value::Null);
            if ready["status"] != "True" {
                let cause = ready["message"].as_str().unwrap_or("no controller has looked at it");
                complaints.push(format!("NodePool {name} is not ready: {cause}"));
            }
        }
        Ok(complaints)
    }

    fn is_applied(&self, document: &Value) -> bool {
        self.applied.contains(&part_of(document))
    }

    fn outgoing(&self, document: &Value) -> Option<Value> {
        match &self.confinement {
            Some(confinement) => confinement.confine(document),
            None => Some(document.clone()),
        }
    }

    /// Leaves out what no step has applied yet.
    async fn write(&self, is_chosen: impl Fn(&Value) -> bool) -> anyhow::Result<()> {
        let chosen =
            self.documents.iter().filter(|document| is_chosen(document) && self.is_applied(document));
        let writes = chosen.filter_map(|document| self.outgoing(document)).map(async |manifest| {
            let written = self.write_one(&manifest).await;
            written.with_context(|| {
                format!("cannot apply {} {}", manifest["kind"], manifest["metadata"]["name"])
            })
        });
        stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).try_collect().await
    }

    async fn write_one(&self, manifest: &Value) -> anyhow::Result<()> {
        let (api, object) = self.address(manifest).await?;
        let (name, params) = (object.name_any(), PatchParams::apply("tenon-loadtest").force());
        let patch = ApiPatch::Apply(manifest);
        (|| api.patch(&name, &params, &patch)).retry(RETRIES).when(is_passing).await?;
        Ok(())
    }

    async fn address(&self, manifest: &Value) -> anyhow::Result<(Api<DynamicObject>, DynamicObject)> {
        let object: DynamicObject = serde_json::from_value(manifest.clone())?;
        let kind = GroupVersionKind::try_from(object.types.as_ref().context("it has no kind")?)?;
        // Discovery for each of hundreds of Deployments would slow the very step that is being timed.
        let (resource, is_namespaced) = if is_deployment(manifest) {
            (ApiResource::from_gvk(&kind), true)
        } else {
            let find = || kube::discovery::pinned_kind(&self.client, &kind);
            let (resource, abilities) = find.retry(RETRIES).when(is_passing).await?;
            (resource, abilities.scope == kube::discovery::Scope::Namespaced)
        };
        let api = if is_namespaced {
            let namespace = object.metadata.namespace.as_deref().unwrap_or("default");
            Api::namespaced_with(self.client.clone(), namespace, &resource)
        } else {
            Api::all_with(self.client.clone(), &resource)
        };
        Ok((api, object))
    }
}

pub(super) fn is_deployment(document: &Value) -> bool {
    document["kind"] == "Deployment"
}

fn replicas(deployment: &Value) -> u64 {
    deployment["spec"]["replicas"].as_u64().unwrap_or(1)
}

fn part_of(document: &Value) -> Part {
    let kind = document["kind"].as_str().unwrap_or_default();
    if kind == "NodePool" || kind.ends_with("NodeClass") { Part::Pools } else { Part::Workloads }
}

/// An API server that has just started forbids writes until its admission plug-ins have caught up.
fn is_passing(error: &kube::Error) -> bool {
    match error {
        kube::Error::Api(status) => status.code >= 429 || status.message.contains("not yet ready"),
        kube::Error::Discovery(_) => false,
        _ => true,
    }
}
