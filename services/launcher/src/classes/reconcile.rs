//! Resolves one class and publishes its offerings, or cleans up after it.

use std::time::Duration;

use actix::Addr;
use anyhow::{Context, Result};
use jiff::Timestamp;
use kube::api::DynamicObject;
use kube::{Resource, ResourceExt};
use serde_json::json;
use tenon_crds::Notice;
use tenon_provider::ResolvedClass;

use super::pools;
use super::status::{RESOLUTION_FAILED, annotations_patch, failure_patch, status_patch};
use crate::lifecycle::{CountClaims, Lifecycle};
use crate::metrics::Call;
use crate::offerings::Publish;
use crate::queue::Revisit;
use crate::records::Meta;
use crate::world::World;

const REFRESH: Duration = Duration::from_secs(60);
const RECHECK_CLAIMS: Duration = Duration::from_secs(5);
/// What a class waits for, such as a new instance profile, often comes within seconds.
const RECHECK_UNREADY: Duration = Duration::from_secs(15);

pub async fn run(world: &World, lifecycle: &Addr<Lifecycle>, name: &str) -> Result<Revisit> {
    let class =
        world.classes().get_opt(name).await.with_context(|| format!("cannot read node class {name}"))?;
    match class {
        Some(class) if class.metadata.deletion_timestamp.is_none() => {
            pools::tell_provider(world, &[name.to_owned()]).await;
            let (class, resolved) = if world.is_shadow {
                let resolved = world.provider.preview_class(&class).await?;
                (class, resolved)
            } else {
                resolve(world, class).await?
            };
            // Only now, because a launch goes by the status.
            publish(world, class, resolved).await
        }
        gone => {
            world.resolutions.forget(name);
            world.offerings.send(Publish::Withdraw(world.class_ref(name))).await?;
            let Some(class) = gone.filter(|_| !world.is_shadow) else { return Ok(None) };
            finalise(world, lifecycle, &class).await
        }
    }
}

/// Records on the class what it resolves to.
async fn resolve(world: &World, mut class: DynamicObject) -> Result<(DynamicObject, ResolvedClass)> {
    let (api, kind, meta) = (world.classes(), world.provider.class_kind(), Meta::from(&class.metadata));
    // Resolving creates things in the cloud, which only the finalizer gets cleaned up.
    if !meta.has_finalizer(&kind.finalizer) {
        let patch = json!({"metadata": {"finalizers": meta.finalizers_with(&kind.finalizer)}});
        class = world.patch(&api, &meta.name, meta.if_unchanged(patch)).await?;
    }
    world.permit()?;
    let resolved =
        match world.metrics.time(Call::GetInstanceTypes, world.provider.resolve_class(&class)).await {
            Ok(resolved) => resolved,
            Err(error) => return Err(report_failure(world, &class, error.into()).await),
        };
    for notice in &resolved.notices {
        world.events.warning(class.object_ref(&kind.resource), Notice::EVENT_REASON, notice);
    }
    for warning in &resolved.warnings {
        world.events.warning(class.object_ref(&kind.resource), warning.reason, &warning.message);
    }
    if let Some(patch) = annotations_patch(&class, &resolved) {
        class = world.patch(&api, &meta.name, Meta::from(&class.metadata).if_unchanged(patch)).await?;
    }
    if let Some(status) = status_patch(&class, &resolved, Timestamp::now()) {
        class = world.patch_status(&api, &Meta::from(&class.metadata), status).await?;
    }
    Ok((class, resolved))
}

/// Hands the error back, since it matters more than one of writing it down.
async fn report_failure(world: &World, class: &DynamicObject, error: anyhow::Error) -> anyhow::Error {
    let message = format!("{error:#}");
    world.events.warning(
        class.object_ref(&world.provider.class_kind().resource),
        RESOLUTION_FAILED,
        &message,
    );
    if let Some(status) = failure_patch(class, &message, Timestamp::now()) {
        world.patch_status(&world.classes(), &Meta::from(&class.metadata), status).await.ok();
    }
    error
}

async fn publish(world: &World, class: DynamicObject, resolved: ResolvedClass) -> Result<Revisit> {
    let name = class.name_any();
    let node_class = world.class_ref(&name);
    if !resolved.is_ready() {
        world.resolutions.forget(&name);
        world.offerings.send(Publish::Withdraw(node_class)).await?;
        return Ok(Some(RECHECK_UNREADY));
    }
    let offerings = Publish::Class {
        class: node_class,
        generation: class.metadata.generation.unwrap_or_default(),
        catalog: serde_json::to_vec(&resolved.catalog)?,
    };
    world.offerings.send(offerings).await?;
    let (shifted_before, shifted) = (world.resolutions.shifted_zones(&name), resolved.shifted_zones.clone());
    world.resolutions.record(class, resolved);
    pools::announce_shifts(world, &name, &shifted_before, &shifted).await?;
    Ok(Some(REFRESH))
}

async fn finalise(world: &World, lifecycle: &Addr<Lifecycle>, class: &DynamicObject) -> Result<Revisit> {
    let (kind, meta) = (world.provider.class_kind(), Meta::from(&class.metadata));
    if !meta.has_finalizer(&kind.finalizer) {
        return Ok(None);
    }
    let claims = lifecycle.send(CountClaims(world.class_ref(&meta.name))).await?;
    if claims > 0 {
        let message = format!("waiting for {claims} NodeClaims to terminate");
        world.events.normal(class.object_ref(&kind.resource), "WaitingOnNodeClaimTermination", message);
        return Ok(Some(RECHECK_CLAIMS));
    }
    if world.read_claimed().await?.classes.contains(&world.class_ref(&meta.name)) {
        return Ok(Some(RECHECK_CLAIMS));
    }
    world.permit()?;
    world.provider.clean_up_class(class).await?;
    let patch = json!({"metadata": {"finalizers": meta.finalizers_without(&kind.finalizer)}});
    world.patch(&world.classes(), &meta.name, meta.if_unchanged(patch)).await?;
    Ok(None)
}
