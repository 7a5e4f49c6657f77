//! The NodePools that use a class.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use kube::Resource;
use kube::api::ListParams;
use kube::core::DeserializeGuard;
use tenon_cluster::translate;
use tenon_crds::NodePool;
use tenon_model::{Pool, Requirement};

use crate::world::World;

async fn list(world: &World) -> Result<Vec<NodePool>> {
    let pools = world.api::<DeserializeGuard<NodePool>>().list(&ListParams::default()).await;
    Ok(pools.context("cannot list NodePools")?.into_iter().filter_map(|pool| pool.0.ok()).collect())
}

fn of_class<'a>(world: &World, pools: &'a [NodePool], class: &str) -> Vec<&'a NodePool> {
    let class = world.class_ref(class);
    pools.iter().filter(|pool| pool.normalised().spec.template.spec.node_class_ref == class).collect()
}

/// A class resolves without this too, so a failure holds nothing up.
pub async fn tell_provider(world: &World, classes: &[String]) {
    let pools = match list(world).await {
        Ok(pools) => pools,
        Err(error) => {
            return tracing::warn!(error = format!("{error:#}"), "going on without a class's pools");
        }
    };
    let requirements = |pool: &NodePool| {
        let Pool { mut requirements, labels, .. } = translate::pool(pool, Arc::default()).ok()?;
        labels.iter().for_each(|(key, value)| requirements.add(key, Requirement::one_of([value])));
        Some(requirements)
    };
    for class in classes {
        let required: Vec<_> = of_class(world, &pools, class).into_iter().filter_map(requirements).collect();
        world.provider.observe_pools(class, &required);
    }
}

/// Tells when the cluster is shifted away from a zone, and when that ends.
pub async fn announce_shifts(
    world: &World,
    class: &str,
    before: &BTreeSet<String>,
    now: &BTreeSet<String>,
) -> Result<()> {
    if before == now {
        return Ok(());
    }
    for pool in of_class(world, &list(world).await?, class) {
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
