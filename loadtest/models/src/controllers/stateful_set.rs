//! Keeps a StatefulSet's numbered pods, and makes their volume claims.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use super::Controller;
use super::workload::{
    REVISION_LABEL, get_live, is_available, is_of_revision, pod_from_template, queue_owner, replicas,
    template_hash,
};
use crate::api::{Change, Deletion, Kind, Result, Server, Store};
use crate::json::Json;
use crate::object::{Key, Object};
use crate::timers::Timers;

#[derive(Default)]
pub(super) struct StatefulSets;

impl Controller for StatefulSets {
    type Item = Key;

    fn is_concerned(change: &Change) -> bool {
        change.object.kind == Kind::StatefulSet || change.object.is_controlled_by("StatefulSet")
    }

    fn observe(&mut self, change: &Change, store: &Store, queue: &mut Timers<Key>) {
        queue_owner(Kind::StatefulSet, change, store, queue);
    }

    fn sync(&mut self, key: &Key, server: &mut Server, queue: &mut Timers<Key>) -> Result<()> {
        let Some(set) = get_live(server, Kind::StatefulSet, key) else { return Ok(()) };
        let revision = format!("{}-{}", key.name, template_hash(&set));
        let pods = server.store.owned(&set.uid, Kind::Pod).into_iter();
        let pods: BTreeMap<i64, _> =
            pods.filter_map(|pod| Some((pod.key.name.rsplit('-').next()?.parse().ok()?, pod))).collect();
        let count = |holds: &dyn Fn(&Object) -> bool| pods.values().filter(|pod| holds(pod)).count();
        let status = json!({
            "observedGeneration": set.metadata()["generation"],
            "replicas": pods.len(),
            "readyReplicas": count(&|pod| pod.is_ready),
            "availableReplicas": pods.values().filter(|pod| is_available(pod, &set, server, queue)).count(),
            "updatedReplicas": count(&|pod| !pod.is_deleting && is_of_revision(pod, &revision)),
            "updateRevision": revision,
        });
        server.set_status(&set, status);

        let (wanted, is_ordered) = (replicas(&set), set.spec()["podManagementPolicy"] != "Parallel");
        let mut is_healthy =
            |pod: &Object, server: &Server| pod.is_active() && is_available(pod, &set, server, queue);
        for ordinal in 0..wanted {
            match pods.get(&ordinal) {
                Some(pod) if is_healthy(pod, server) => continue,
                Some(pod) if pod.has_finished => drop(server.delete(pod, Deletion::default())),
                Some(_) => {}
                None => create_pod(server, &set, ordinal, &revision)?,
            }
            if is_ordered {
                return Ok(());
            }
        }
        for (_, surplus) in pods.range(wanted..).rev() {
            server.delete(surplus, Deletion::default());
            if is_ordered {
                return Ok(());
            }
        }
        if set.spec()["updateStrategy"]["type"] == "OnDelete" {
            return Ok(());
        }
        // From the top down, each pod is replaced once those above it are up to date and healthy.
        for ordinal in (0..wanted).rev() {
            let Some(pod) = pods.get(&ordinal) else { break };
            if !is_of_revision(pod, &revision) {
                server.delete(pod, Deletion::default());
                break;
            }
            if !is_healthy(pod, server) {
                break;
            }
        }
        Ok(())
    }
}

fn create_pod(server: &mut Server, set: &Arc<Object>, ordinal: i64, revision: &str) -> Result<()> {
    let name = format!("{}-{ordinal}", set.key.name);
    let mut pod = pod_from_template(set);
    pod["metadata"]["name"] = name.as_str().into();
    let labels = pod.at(&["metadata", "labels"]);
    labels.set_field(REVISION_LABEL, revision.into());
    labels.set_field("statefulset.kubernetes.io/pod-name", name.as_str().into());
    labels.set_field("apps.kubernetes.io/pod-index", ordinal.to_string().into());
    for template in set.spec()["volumeClaimTemplates"].items() {
        let volume = template["metadata"]["name"].text();
        let claim = set.key.sibling(&format!("{volume}-{name}"));
        if server.store.get(Kind::PersistentVolumeClaim, &claim).is_none() {
            let metadata = json!({"name": claim.name, "labels": set.spec()["selector"]["matchLabels"]});
            let manifest = json!({"metadata": metadata, "spec": template["spec"]});
            server.create(Kind::PersistentVolumeClaim, &claim.namespace, manifest)?;
        }
        pod.at(&["spec", "volumes"])
            .push(json!({"name": volume, "persistentVolumeClaim": {"claimName": claim.name}}));
    }
    server.create(Kind::Pod, &set.key.namespace, pod).map(drop)
}
