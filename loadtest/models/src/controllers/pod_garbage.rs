//! Removes the pods that no kubelet will: those of a node that is gone, or out of service.

use std::time::Duration;

use serde_json::json;

use super::Controller;
use crate::api::{Change, Deletion, Kind, Result, Server, Store};
use crate::json::Json;
use crate::node_rules::Taint;
use crate::object::{Key, Object};
use crate::timers::Timers;

/// The real collector runs this often. The model always waits as long as it could have to.
const PERIOD: Duration = Duration::from_secs(20);
/// How long a node has to be missing.
const QUARANTINE: Duration = Duration::from_secs(40);

#[derive(Default)]
pub(super) struct PodGarbageCollector;

impl Controller for PodGarbageCollector {
    /// A node's name.
    type Item = String;

    fn is_concerned(change: &Change) -> bool {
        change.object.kind == Kind::Node || !change.object.node.is_empty() && !change.is_removal
    }

    fn observe(&mut self, change: &Change, store: &Store, queue: &mut Timers<String>) {
        let object = &change.object;
        let name = if object.kind == Kind::Node { &object.key.name } else { &object.node };
        match store.get(Kind::Node, &Key::global(name)) {
            None => queue.add_after(name.clone(), PERIOD + QUARANTINE),
            Some(node) if is_out_of_service(&node) => queue.add_after(name.clone(), PERIOD),
            Some(_) => {}
        }
    }

    fn sync(&mut self, name: &String, server: &mut Server, _: &mut Timers<String>) -> Result<()> {
        let node = server.store.get(Kind::Node, &Key::global(name));
        let pods = server.store.pods_on(name);
        let pods =
            pods.filter(|pod| node.as_ref().is_none_or(|node| pod.is_deleting && is_out_of_service(node)));
        for pod in Vec::from_iter(pods.cloned()) {
            if !pod.has_finished {
                let now = server.clock.stamp();
                let condition =
                    json!({"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"});
                server.edit(&pod, |pod| {
                    *pod.at(&["status", "phase"]) = "Failed".into();
                    if node.is_none() {
                        pod.set_condition(condition, now);
                    }
                });
            }
            server.delete(&pod, Deletion { grace_seconds: Some(0), ..Deletion::default() });
        }
        Ok(())
    }
}

fn is_out_of_service(node: &Object) -> bool {
    !node.is_ready && Taint::all_of(node).iter().any(|taint| taint.key == "node.kubernetes.io/out-of-service")
}
