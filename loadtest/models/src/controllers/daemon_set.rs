//! Keeps one pod of a DaemonSet on each node that it fits by labels and taints.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::Controller;
use super::workload::{
    REVISION_LABEL, Round, amount, get_live, is_available, is_of_revision, pod_from_template, queue_owner,
    sync_delay, template_hash,
};
use crate::api::{Change, Deletion, Kind, Result, Server, Store};
use crate::json::Json;
use crate::node_rules::{NodeAffinity, Taint, Tolerations};
use crate::object::{Key, Object};
use crate::timers::Timers;

const REQUIRED_AFFINITY: &str = "requiredDuringSchedulingIgnoredDuringExecution";
/// Every DaemonSet's pods tolerate these. The taint `not-ready:NoSchedule` is not among them.
const TOLERATED: [(&str, &str); 6] = [
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
];

#[derive(Default)]
pub(super) struct DaemonSets {
    coverages: BTreeMap<Key, Coverage>,
}

/// Where one generation of a DaemonSet stands, so that a sync reads only the nodes that may need something.
struct Coverage {
    uid: String,
    generation: i64,
    hash: String,
    template: Value,
    affinity: NodeAffinity,
    tolerations: Tolerations,
    /// UIDs by node name.
    pods: BTreeMap<String, String>,
    /// The nodes that have an available pod of this template.
    covered: BTreeSet<String>,
    /// Those that have changed, or whose pod is missing, old or unavailable.
    open: BTreeSet<String>,
}

/// What a sync finds on the open nodes.
#[derive(Default)]
struct Findings {
    /// Node names.
    lacking: Vec<String>,
    /// They are where they belong, but old or unavailable.
    kept: Vec<Arc<Object>>,
    unwanted: Vec<Arc<Object>>,
}

impl Coverage {
    fn new(set: &Object, store: &Store) -> Self {
        let hash = template_hash(set);
        let template = template(set, &hash);
        let pods: BTreeMap<_, _> =
            store.owned(&set.uid, Kind::Pod).iter().map(|pod| (node_of(pod), pod.uid.clone())).collect();
        Self {
            uid: set.uid.clone(),
            generation: set.metadata()["generation"].int(),
            affinity: NodeAffinity::of_pod(&template["spec"]),
            tolerations: Tolerations::of(&template["spec"]),
            covered: BTreeSet::new(),
            open: store.all(Kind::Node).map(|node| &node.key.name).chain(pods.keys()).cloned().collect(),
            hash,
            template,
            pods,
        }
    }

    fn is_for(&self, set: &Object) -> bool {
        self.uid == set.uid && self.generation == set.metadata()["generation"].int()
    }

    fn reopen(&mut self, node: String) {
        self.covered.remove(&node);
        self.open.insert(node);
    }

    fn review(&mut self, set: &Object, server: &Server, queue: &mut Timers<Key>) -> Findings {
        let mut findings = Findings::default();
        for name in std::mem::take(&mut self.open) {
            let pod = self.pods.get(&name).and_then(|uid| server.store.by_uid(uid)).cloned();
            if pod.is_none() {
                self.pods.remove(&name);
            }
            let Some(node) = server.store.get(Kind::Node, &Key::global(&name)) else {
                // One that is bound to a node that is gone is left to the pod garbage collector.
                findings.unwanted.extend(pod.filter(|pod| pod.node.is_empty()));
                continue;
            };
            let (taints, matches) = (Taint::all_of(&node), self.affinity.matches(&node));
            let may_stay =
                matches && taints.iter().all(|it| !it.evicts() || self.tolerations.find(it).is_some());
            let should_run = matches && self.tolerations.allow_scheduling(&taints);
            match pod {
                Some(pod) if !may_stay || pod.has_finished => findings.unwanted.push(pod),
                _ if !should_run => {}
                Some(pod) if is_of_revision(&pod, &self.hash) && is_serving(&pod, set, server, queue) => {
                    self.covered.insert(name);
                }
                Some(pod) => {
                    findings.kept.push(pod);
                    self.open.insert(name);
                }
                None => {
                    findings.lacking.push(name.clone());
                    self.open.insert(name);
                }
            }
        }
        findings
    }
}

impl Controller for DaemonSets {
    type Item = Key;

    fn is_concerned(change: &Change) -> bool {
        match change.object.kind {
            Kind::Node => change.affects(|node| (&node.labels, node.spec())),
            Kind::Pod => change.object.is_controlled_by("DaemonSet"),
            kind => kind == Kind::DaemonSet,
        }
    }

    fn observe(&mut self, change: &Change, store: &Store, queue: &mut Timers<Key>) {
        let object = &change.object;
        queue_owner(Kind::DaemonSet, change, store, queue);
        if object.kind == Kind::Node {
            self.coverages.values_mut().for_each(|coverage| coverage.reopen(object.key.name.clone()));
            for set in store.all(Kind::DaemonSet) {
                queue.add_after(set.key.clone(), sync_delay(store.count_dependents(&set.uid)));
            }
        } else if let Some(set) = store.controller_of(object)
            && let Some(coverage) = self.coverages.get_mut(&set.key).filter(|it| it.uid == set.uid)
        {
            let node = node_of(object);
            if store.by_uid(&object.uid).is_some() {
                coverage.pods.insert(node.clone(), object.uid.clone());
            }
            coverage.reopen(node);
        }
    }

    fn sync(&mut self, key: &Key, server: &mut Server, queue: &mut Timers<Key>) -> Result<()> {
        let known = self.coverages.remove(key);
        let Some(set) = get_live(server, Kind::DaemonSet, key) else { return Ok(()) };
        let coverage =
            known.filter(|it| it.is_for(&set)).unwrap_or_else(|| Coverage::new(&set, &server.store));
        let coverage = self.coverages.entry(key.clone()).or_insert(coverage);
        let Findings { lacking, kept, mut unwanted } = coverage.review(&set, server, queue);

        let covered = coverage.covered.len();
        let desired = covered + lacking.len() + kept.len();
        let (available, unavailable): (Vec<_>, Vec<_>) =
            kept.iter().partition(|pod| is_serving(pod, &set, server, queue));
        let is_old = |pod: &&Arc<Object>| !is_of_revision(pod, &coverage.hash);
        let strategy = &set.spec()["updateStrategy"];
        if strategy["type"] != "OnDelete" {
            let limit = amount(&strategy["rollingUpdate"]["maxUnavailable"], desired as i64, Round::Up);
            let spare =
                (limit.unwrap_or(1).max(1) as usize).saturating_sub(desired - covered - available.len());
            unwanted.extend(unavailable.into_iter().filter(is_old).cloned());
            unwanted.extend(available.iter().copied().filter(is_old).take(spare).cloned());
        }
        let status = json!({
            "observedGeneration": set.metadata()["generation"],
            "desiredNumberScheduled": desired,
            "currentNumberScheduled": covered + kept.len(),
            "updatedNumberScheduled": covered + kept.len() - kept.iter().filter(is_old).count(),
            "numberReady": covered + kept.iter().filter(|pod| pod.is_ready).count(),
            "numberAvailable": covered + available.len(),
            "numberMisscheduled": 0,
        });
        server.set_status(&set, status);
        for pod in &unwanted {
            server.delete(pod, Deletion::default());
        }
        for node in lacking {
            let pod = server.create(Kind::Pod, &key.namespace, pin(&coverage.template, &node))?;
            coverage.pods.insert(node, pod.uid.clone());
        }
        Ok(())
    }
}

fn is_serving(pod: &Object, set: &Object, server: &Server, queue: &mut Timers<Key>) -> bool {
    !pod.is_deleting && is_available(pod, set, server, queue)
}

fn template(set: &Object, hash: &str) -> Value {
    let mut pod = pod_from_template(set);
    *pod.at(&["metadata", "labels", REVISION_LABEL]) = hash.into();
    let without_network =
        (pod["spec"]["hostNetwork"] == true).then_some(("network-unavailable", "NoSchedule"));
    for (name, effect) in TOLERATED.into_iter().chain(without_network) {
        let toleration =
            json!({"key": format!("node.kubernetes.io/{name}"), "operator": "Exists", "effect": effect});
        pod.at(&["spec", "tolerations"]).push(toleration);
    }
    pod
}

/// kube-scheduler binds the pod, if the node has room.
fn pin(template: &Value, node: &str) -> Value {
    let mut pod = template.clone();
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    *pod.at(&["spec", "affinity", "nodeAffinity", REQUIRED_AFFINITY]) = json!({"nodeSelectorTerms": [term]});
    pod
}

fn node_of(pod: &Object) -> String {
    if !pod.node.is_empty() {
        return pod.node.clone();
    }
    NodeAffinity::of_pod(pod.spec()).only_node().unwrap_or_default().to_owned()
}
