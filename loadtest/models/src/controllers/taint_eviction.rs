//! Deletes the pods that do not tolerate their node's NoExecute taints, or no longer do.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::Controller;
use crate::api::{Change, Deletion, Kind, Result, Server, Store};
use crate::node_rules::{Taint, Tolerations};
use crate::object::{Key, Object};
use crate::timers::Timers;

#[derive(Default)]
pub(super) struct TaintEviction {
    /// When the time of each pod's tolerations began to run.
    tainted_since: BTreeMap<String, Instant>,
}

impl Controller for TaintEviction {
    /// A pod's UID.
    type Item = String;

    fn is_concerned(change: &Change) -> bool {
        match change.object.kind {
            Kind::Node => change.affects(evicting_taints),
            Kind::Pod => {
                !change.object.node.is_empty() && change.affects(|pod| &pod.metadata()["generation"])
            }
            _ => false,
        }
    }

    fn observe(&mut self, change: &Change, store: &Store, queue: &mut Timers<String>) {
        let object = &change.object;
        if object.kind == Kind::Node {
            store.pods_on(&object.key.name).for_each(|pod| queue.add(pod.uid.clone()));
        } else {
            queue.add(object.uid.clone());
        }
    }

    fn sync(&mut self, uid: &String, server: &mut Server, queue: &mut Timers<String>) -> Result<()> {
        let since = self.tainted_since.remove(uid).unwrap_or_else(Instant::now);
        let Some(pod) = server.store.by_uid(uid).filter(|pod| !pod.is_deleting).cloned() else {
            return Ok(());
        };
        let Some(node) = server.store.get(Kind::Node, &Key::global(&pod.node)) else { return Ok(()) };
        let taints = evicting_taints(&node);
        let limits = taints
            .iter()
            .filter_map(|it| Tolerations::of(pod.spec()).find(it).map_or(Some(0), |it| it.seconds));
        let Some(seconds) = limits.min() else { return Ok(()) };
        let left =
            Duration::from_secs(seconds.clamp(0, i32::MAX.into()) as u64).saturating_sub(since.elapsed());
        if left.is_zero() {
            server.disrupt(&pod, "DeletionByTaintManager", Deletion::default());
        } else {
            self.tainted_since.insert(uid.clone(), since);
            queue.add_after(uid.clone(), left);
        }
        Ok(())
    }
}

fn evicting_taints(node: &Object) -> Vec<Taint> {
    Taint::all_of(node).into_iter().filter(Taint::evicts).collect()
}
