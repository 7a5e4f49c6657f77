//! The calls that change something. Each only writes an annotation that `kubectl` could write too.

use itertools::Itertools;
use kube::api::{Patch, PatchParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::json;
use tenon_cluster::{Ownership, Paused, describe_foreign};
use tenon_crds::{NodeClaim, NodePool, annotations};
use tenon_proto::admin::v1::{Activity, Mode, PoolPause, PoolSelector};
use tenon_runtime::{Runtime, UpdateError, Write, update};
use tonic::Status;

use crate::auth::Caller;
use crate::{errors, pools, replicas, wire};

pub fn ensure_active(runtime: &Runtime) -> tonic::Result<()> {
    let why = match replicas::mode(runtime) {
        Mode::Shadow => "Tenon is in shadow mode",
        Mode::StandingBy => "another autoscaler leads",
        Mode::Active | Mode::Unspecified => return Ok(()),
    };
    Err(Status::failed_precondition(format!(
        "{why}, so it changes nothing: set the annotation with kubectl instead"
    )))
}

/// The object as it was before an update of its annotations. `object` is its kind and name.
pub fn updated<K>(outcome: Result<Option<K>, UpdateError<Status>>, object: &str) -> tonic::Result<K> {
    let before = outcome.map_err(|error| match error {
        UpdateError::Declined(status) => status,
        UpdateError::Read(error) => errors::cannot(&format!("read {object}"))(error),
        UpdateError::Write(error) => errors::cannot(&format!("annotate {object}"))(error),
        UpdateError::Contended(_) => Status::unavailable(format!("{object} keeps changing: try again")),
    });
    before?.ok_or_else(|| Status::not_found(format!("there is no {object}")))
}

/// Pauses some activities, or resumes them.
pub struct PauseChange {
    user: String,
    activities: Vec<Activity>,
    pauses: bool,
}

impl PauseChange {
    pub fn new(Caller(user): &Caller, activities: &[i32], pauses: bool) -> tonic::Result<Self> {
        let known = |value: &i32| {
            Activity::try_from(*value).ok().filter(|activity| *activity != Activity::Unspecified)
        };
        let activities: Option<Vec<_>> = activities.iter().unique().map(known).collect();
        let activities = activities.filter(|activities| !activities.is_empty());
        let missing = || Status::invalid_argument("activities: name provisioning, disruption or both");
        Ok(Self { user: user.clone(), activities: activities.ok_or_else(missing)?, pauses })
    }

    fn applied_to(&self, before: Paused) -> Paused {
        let after = |activity, was| if self.activities.contains(&activity) { self.pauses } else { was };
        Paused {
            provisioning: after(Activity::Provisioning, before.provisioning),
            disruption: after(Activity::Disruption, before.disruption),
        }
    }

    /// Tries every pool, so that one which fails does not leave the rest unpaused.
    pub async fn apply(
        &self,
        runtime: &Runtime,
        ownership: &Ownership,
        selector: Option<&PoolSelector>,
    ) -> tonic::Result<Vec<PoolPause>> {
        let names = match selector {
            Some(PoolSelector { name, all: true }) if name.is_empty() => {
                let all = pools::list(&runtime.client()).await?;
                pools::own(&all, ownership).map(ResourceExt::name_any).collect()
            }
            Some(PoolSelector { name, all: false }) => {
                vec![errors::check_name("pools.name", name)?.to_owned()]
            }
            _ => return Err(Status::invalid_argument("pools: set either name or all")),
        };
        let mut outcomes = Vec::new();
        for name in &names {
            outcomes.push(self.apply_to_pool(runtime, ownership, name).await);
        }
        outcomes.into_iter().collect()
    }

    async fn apply_to_pool(
        &self,
        runtime: &Runtime,
        ownership: &Ownership,
        name: &str,
    ) -> tonic::Result<PoolPause> {
        let outcome = |pool: &NodePool| {
            let after = self.applied_to(Paused::of(pool));
            (after, Paused::read(pool) != Ok(after))
        };
        let decide = |pool: &NodePool| {
            if let Some(kind) = ownership.foreign_kind(pool) {
                let whose = describe_foreign(&kind);
                return Err(Status::failed_precondition(format!("NodePool {name} {whose}")));
            }
            let (after, true) = outcome(pool) else { return Ok(Write::Nothing) };
            ensure_active(runtime)?;
            Ok(Write::Patch(json!({"metadata": {"annotations": {annotations::PAUSED: annotation(after)}}})))
        };
        let pool =
            updated(update(&Api::all(runtime.client()), name, decide).await, &format!("NodePool {name}"))?;
        let (after, changed) = outcome(&pool);
        if changed {
            self.publish_event(runtime, &pool);
        }
        Ok(PoolPause { pool: name.to_owned(), paused: wire::activities(after), changed })
    }

    fn publish_event(&self, runtime: &Runtime, pool: &NodePool) {
        let user = &self.user;
        let (reason, done) = if self.pauses { ("Paused", "paused") } else { ("Resumed", "resumed") };
        let word = |activity: &Activity| {
            if *activity == Activity::Provisioning { "provisioning" } else { "disruption" }
        };
        let activities = self.activities.iter().map(word).join(" and ");
        tracing::info!(user, pool = pool.name_any(), activities, "{done} a NodePool");
        // With the time, since an Event that only repeats a recent one is dropped.
        let message = format!("{user} {done} {activities} at {:.3}", jiff::Timestamp::now());
        runtime.events().normal(pool.object_ref(&()), reason, message);
    }
}

fn annotation(paused: Paused) -> Option<&'static str> {
    match (paused.provisioning, paused.disruption) {
        (true, true) => Some("provisioning,disruption"),
        (true, false) => Some("provisioning"),
        (false, true) => Some("disruption"),
        (false, false) => None,
    }
}

pub async fn read_claim(runtime: &Runtime, name: &str) -> tonic::Result<NodeClaim> {
    let claim =
        Api::all(runtime.client()).get_opt(name).await.map_err(errors::cannot("read the NodeClaim"))?;
    claim.ok_or_else(|| Status::not_found(format!("NodeClaim {name} is gone")))
}

/// Returns whether the claim had not been marked before.
pub async fn request_replacement(
    runtime: &Runtime,
    name: &str,
    Caller(user): &Caller,
) -> tonic::Result<bool> {
    let claim = read_claim(runtime, name).await?;
    if claim.annotations().contains_key(annotations::REPLACE) {
        return Ok(false);
    }
    if claim.metadata.deletion_timestamp.is_some() {
        return Err(Status::failed_precondition(format!("NodeClaim {name} is being deleted already")));
    }
    ensure_active(runtime)?;
    let patch =
        Patch::Merge(json!({"metadata": {"uid": claim.uid(), "annotations": {annotations::REPLACE: user}}}));
    let patched =
        Api::<NodeClaim>::all(runtime.client()).patch_metadata(name, &PatchParams::default(), &patch).await;
    patched.map_err(errors::cannot("annotate the NodeClaim"))?;
    tracing::info!(user, claim = name, "asked for a node to be replaced");
    runtime.events().normal(claim.object_ref(&()), "ReplacementRequested", format!("{user} asked for it"));
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_leaves_the_other_activity_as_it_is() {
        let both = Paused { provisioning: true, disruption: true };
        let change =
            |pauses| PauseChange::new(&Caller("ada".into()), &[Activity::Disruption.into()], pauses).unwrap();
        assert_eq!(annotation(change(false).applied_to(both)), Some("provisioning"));
        assert_eq!(annotation(change(true).applied_to(Paused::default())), Some("disruption"));
    }

    #[test]
    fn no_activity_and_an_unknown_one_are_refused() {
        for activities in [&[][..], &[0], &[1, 99]] {
            assert!(PauseChange::new(&Caller("ada".into()), activities, true).is_err());
        }
    }
}
