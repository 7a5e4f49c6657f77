//! Tells a class's NodePools when the cluster is shifted away from a zone, and when that ends.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use kube::Resource;
use kube::api::ListParams;
use kube::core::DeserializeGuard;
use tenon_crds::NodePool;

use crate::world::World;

pub async fn announce(
    world: &World,
    class: &str,
    before: &BTreeSet<String>,
    now: &BTreeSet<String>,
) -> Result<()> {
    if before == now {
        return Ok(());
    }
    let pools = world.api::<DeserializeGuard<NodePool>>().list(&ListParams::default()).await;
    let pools = pools.context("cannot list NodePools")?.into_iter().filter_map(|pool| pool.0.ok());
    for pool in pools.filter(|pool| pool.normalised().spec.template.spec.node_class_ref.name == class) {
        for zone in now.difference(before) {
            let message =
                format!("the cluster is shifted away from {zone}: no node is launched or terminated there");
            world.events.warning(pool.object_ref(&()), "ZonalShiftActive", message);
        }
        for zone in before.difference(now) {
            world.events.normal(pool.object_ref(&()), "ZonalShiftCleared", format!("{zone} is in use again"));
        }
    }
    Ok(())
}
