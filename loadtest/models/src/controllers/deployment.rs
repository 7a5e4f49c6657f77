//! Rolls a Deployment's pods over to the ReplicaSet of its latest template.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Controller;
use super::workload::{Round, amount, get_live, queue_owner, replicas, template_hash};
use crate::api::{Change, Kind, Result, Server, Store};
use crate::json::Json;
use crate::object::{Key, Object};
use crate::timers::Timers;

const HASH_LABEL: &str = "pod-template-hash";

#[derive(Default)]
pub(super) struct Deployments;

impl Controller for Deployments {
    type Item = Key;

    fn is_concerned(change: &Change) -> bool {
        let object = &change.object;
        matches!(object.kind, Kind::Deployment | Kind::ReplicaSet)
            || (change.is_removal || object.has_finished) && object.is_controlled_by("ReplicaSet")
    }

    fn observe(&mut self, change: &Change, store: &Store, queue: &mut Timers<Key>) {
        queue_owner(Kind::Deployment, change, store, queue);
        // The strategy Recreate waits for pods to go.
        if (change.is_removal || change.object.has_finished)
            && let Some(set) = store.controller_of(&change.object)
            && let Some(deployment) = store.controller_of(set)
            && deployment.spec()["strategy"]["type"] == "Recreate"
        {
            queue.add(deployment.key.clone());
        }
    }

    fn sync(&mut self, key: &Key, server: &mut Server, _: &mut Timers<Key>) -> Result<()> {
        let Some(deployment) = get_live(server, Kind::Deployment, key) else { return Ok(()) };
        let hash = template_hash(&deployment);
        let mut old = server.store.owned(&deployment.uid, Kind::ReplicaSet);
        old.sort_by_cached_key(|set| set.metadata()["creationTimestamp"].text().to_owned());
        let new = match old.iter().position(|set| set.labels.get(HASH_LABEL) == Some(&hash)) {
            Some(position) => old.remove(position),
            None => server.create(Kind::ReplicaSet, &key.namespace, replica_set(&deployment, &hash))?,
        };
        if deployment.spec()["strategy"]["type"] == "Recreate" {
            recreate(server, &deployment, &new, &old);
        } else {
            roll(server, &deployment, &new, &old);
        }

        let total = |field: &str| old.iter().chain([&new]).map(|set| set.status()[field].int()).sum::<i64>();
        let status = json!({
            "observedGeneration": deployment.metadata()["generation"],
            "replicas": total("replicas"),
            "updatedReplicas": new.status()["replicas"],
            "readyReplicas": total("readyReplicas"),
            "availableReplicas": total("availableReplicas"),
            "conditions": new.status()["conditions"],
        });
        server.set_status(&deployment, status);
        Ok(())
    }
}

fn replica_set(deployment: &Object, hash: &str) -> Value {
    let mut spec = deployment.spec().clone();
    spec.take_field("strategy");
    spec.set_field("replicas", 0.into());
    *spec.at(&["selector", "matchLabels", HASH_LABEL]) = hash.into();
    *spec.at(&["template", "metadata", "labels", HASH_LABEL]) = hash.into();
    json!({
        "metadata": {
            "name": format!("{}-{hash}", deployment.key.name),
            "labels": spec["template"]["metadata"]["labels"],
            "ownerReferences": deployment.as_controller(),
        },
        "spec": spec,
    })
}

fn resize(server: &mut Server, set: &Arc<Object>, size: i64) {
    if size != replicas(set) {
        server.edit(set, |set| *set.at(&["spec", "replicas"]) = size.into());
    }
}

/// The status may still count pods that the ReplicaSet has been told to remove.
fn available(set: &Object) -> i64 {
    set.status()["availableReplicas"].int().min(replicas(set))
}

fn recreate(server: &mut Server, deployment: &Object, new: &Arc<Object>, old: &[Arc<Object>]) {
    old.iter().for_each(|set| resize(server, set, 0));
    if old.iter().flat_map(|set| server.store.dependents(&set.uid)).all(|pod| pod.has_finished) {
        resize(server, new, replicas(deployment));
    }
}

/// One step: the new set grows as far as `maxSurge` allows, or else the old ones shrink as `maxUnavailable` does.
fn roll(server: &mut Server, deployment: &Object, new: &Arc<Object>, old: &[Arc<Object>]) {
    let (wanted, limits) = (replicas(deployment), &deployment.spec()["strategy"]["rollingUpdate"]);
    let limit = |field: &str, round| {
        amount(&limits[field], wanted, round)
            .or(amount(&"25%".into(), wanted, round))
            .unwrap_or(0)
            .clamp(0, wanted)
    };
    let surge = limit("maxSurge", Round::Up);
    let unavailable = limit("maxUnavailable", Round::Down).max(i64::from(surge == 0 && wanted > 0));

    let old_total: i64 = old.iter().map(|set| replicas(set)).sum();
    let new_size = (wanted + surge - old_total).max(replicas(new)).min(wanted);
    if new_size != replicas(new) {
        return resize(server, new, new_size);
    }
    // Old pods that are not available go first, since that costs nothing.
    let mut spare = old_total + available(new) - (wanted - unavailable);
    let mut sizes: Vec<_> = old.iter().map(|set| replicas(set)).collect();
    let floors: [fn(&Object) -> i64; 2] = [available, |_| 0];
    for floor in floors {
        for (set, size) in old.iter().zip(&mut sizes) {
            let removed = (*size - floor(set)).min(spare).max(0);
            *size -= removed;
            spare -= removed;
        }
    }
    old.iter().zip(sizes).for_each(|(set, size)| resize(server, set, size));
}
