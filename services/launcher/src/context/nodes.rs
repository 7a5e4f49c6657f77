//! Reads and writes of Nodes, and reads of their pods.

use std::sync::Arc;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1 as core;
use serde_json::Value;

use super::JobContext;
use crate::lifecycle::Event;
use crate::records::{Claim, Node};
use crate::writes::only_uid;

impl JobContext {
    /// Every write to a Node is decided from its taints, so it fails if the Node has changed.
    pub async fn patch_node(&self, node: &Node, patch: Value) -> Result<Arc<Node>> {
        let written = self.patch(&self.api(), &node.meta.name, node.meta.if_unchanged(patch)).await?;
        self.remember_node(written).await
    }

    pub async fn delete_node(&self, node: &Node) -> Result<()> {
        if let Some(kept) = self.delete::<core::Node>(&node.meta.name, &only_uid(&node.meta.uid)).await? {
            self.remember_node(kept).await?;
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
        self.runtime.node_pods().read(name).await.with_context(|| format!("cannot list the pods of {name}"))
    }

    /// From the API server's cache, which is indexed by node and may be behind.
    pub async fn read_cached_pods_on(&self, node: &Node) -> Result<Vec<core::Pod>> {
        let name = &node.meta.name;
        let pods = self.runtime.node_pods().read_cached(name).await;
        pods.with_context(|| format!("cannot list the pods of {name}"))
    }

    async fn remember_node(&self, node: core::Node) -> Result<Arc<Node>> {
        let node = Arc::new(Node::from(node));
        self.lifecycle.send(Event::NodeWritten(node.clone())).await?;
        Ok(node)
    }
}
