//! Notices nodes that fall silent, and taints nodes by their conditions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::Controller;
use crate::api::{Change, Kind, Result, Server, Store};
use crate::json::Json;
use crate::object::{Key, Object};
use crate::timers::Timers;

/// NoExecute taints come and go only this often, so one may linger on a node that has turned Ready.
const MONITOR_PERIOD_MILLIS: i64 = 5000;
/// In each zone, nodes get their NoExecute taints this far apart.
const EVICTION_INTERVAL: Duration = Duration::from_secs(10);
const LEASE_NAMESPACE: &str = "kube-node-lease";
const PREFIX: &str = "node.kubernetes.io/";
/// A condition, its status, and the taint that says so.
const CONDITION_TAINTS: [(&str, &str, &str); 6] = [
    ("Ready", "False", "not-ready"),
    ("Ready", "Unknown", "unreachable"),
    ("MemoryPressure", "True", "memory-pressure"),
    ("DiskPressure", "True", "disk-pressure"),
    ("PIDPressure", "True", "pid-pressure"),
    ("NetworkUnavailable", "True", "network-unavailable"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Check {
    Heartbeat,
    NoSchedule,
    NoExecute,
}

type Queue = Timers<(String, Check)>;

#[derive(Default)]
pub(super) struct NodeLifecycle {
    last_heard: BTreeMap<String, Instant>,
    last_tainting_by_zone: BTreeMap<Option<String>, Instant>,
}

impl Controller for NodeLifecycle {
    type Item = (String, Check);

    fn is_concerned(change: &Change) -> bool {
        let object = &change.object;
        object.kind == Kind::Node || object.kind == Kind::Lease && object.key.namespace == LEASE_NAMESPACE
    }

    fn observe(&mut self, change: &Change, _: &Store, queue: &mut Queue) {
        let (object, name) = (&change.object, &change.object.key.name);
        let is_heartbeat = match object.kind {
            Kind::Node if change.is_removal => {
                self.last_heard.remove(name);
                return;
            }
            Kind::Node => {
                queue.add((name.clone(), Check::NoSchedule));
                change.affects(|node| &node.value.condition("Ready")["lastHeartbeatTime"])
            }
            // The rest are Leases.
            _ if change.is_removal => return queue.add((name.clone(), Check::Heartbeat)),
            _ => true,
        };
        if is_heartbeat {
            self.last_heard.insert(name.clone(), Instant::now());
            queue.add((name.clone(), Check::Heartbeat));
        }
    }

    fn sync(&mut self, (name, check): &Self::Item, server: &mut Server, queue: &mut Queue) -> Result<()> {
        let Some(node) = server.store.get(Kind::Node, &Key::global(name)) else { return Ok(()) };
        match check {
            Check::Heartbeat => self.check_heartbeat(&node, server, queue),
            Check::NoSchedule => {
                let cordon = (node.spec()["unschedulable"] == true).then_some("unschedulable");
                let wanted = Vec::from_iter(taints_for(&node, &CONDITION_TAINTS).chain(cordon));
                set_taints(server, &node, "NoSchedule", &wanted);
                if !node.is_ready || has_no_execute_taint(&node) {
                    queue.add_after((name.clone(), Check::NoExecute), until_next_round(server));
                }
            }
            Check::NoExecute => self.check_no_execute(&node, server, queue),
        }
        Ok(())
    }
}

impl NodeLifecycle {
    fn check_heartbeat(&self, node: &Arc<Object>, server: &mut Server, queue: &mut Queue) {
        let Some(heard) = self.last_heard.get(&node.key.name) else { return };
        // The real controller ignores a Lease's duration. Here a long one stands for a kubelet's steady renewals.
        let lease = server.store.get(Kind::Lease, &Key::new(LEASE_NAMESPACE, &node.key.name));
        let seconds = lease.map_or(0, |lease| lease.spec()["leaseDurationSeconds"].int());
        let lease_duration = Duration::from_secs(seconds.clamp(0, i32::MAX.into()) as u64);
        let left = server.settings.node_grace_period.max(lease_duration).saturating_sub(heard.elapsed());
        if !left.is_zero() {
            return queue.add_after((node.key.name.clone(), Check::Heartbeat), left);
        }
        let mut unknown = json!({"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"});
        unknown.set_field("lastHeartbeatTime", node.value.condition("Ready")["lastHeartbeatTime"].clone());
        let now = server.clock.stamp();
        server.edit(node, |node| node.set_condition(unknown, now));
    }

    fn check_no_execute(&mut self, node: &Arc<Object>, server: &mut Server, queue: &mut Queue) {
        let wanted = Vec::from_iter(taints_for(node, &CONDITION_TAINTS[..2]));
        if !wanted.is_empty() && !has_no_execute_taint(node) {
            mark_pods_unready(server, node);
            let zone = node.labels.get("topology.kubernetes.io/zone").cloned();
            let is_early =
                self.last_tainting_by_zone.get(&zone).is_some_and(|it| it.elapsed() < EVICTION_INTERVAL);
            // When no node is ready, the fault is taken to be the control plane's own.
            if is_early || !server.store.all(Kind::Node).any(|node| node.is_ready) {
                return queue.add_after((node.key.name.clone(), Check::NoExecute), until_next_round(server));
            }
            self.last_tainting_by_zone.insert(zone, Instant::now());
        }
        set_taints(server, node, "NoExecute", &wanted);
    }
}

fn until_next_round(server: &Server) -> Duration {
    let into_round = server.clock.elapsed().as_millis() as i64 % MONITOR_PERIOD_MILLIS;
    Duration::from_millis((MONITOR_PERIOD_MILLIS - into_round) as u64)
}

fn taints_for(node: &Object, rules: &[(&str, &str, &'static str)]) -> impl Iterator<Item = &'static str> {
    let holding = rules.iter().filter(|(kind, status, _)| node.value.condition(kind)["status"] == *status);
    holding.map(|(_, _, taint)| *taint)
}

/// Its name without the prefix, if this controller looks after it.
fn own_name<'a>(taint: &'a Value, effect: &str) -> Option<&'a str> {
    let name = taint["key"].text().strip_prefix(PREFIX).filter(|_| taint["effect"] == effect)?;
    (name == "unschedulable" || CONDITION_TAINTS.iter().any(|(_, _, own)| *own == name)).then_some(name)
}

fn has_no_execute_taint(node: &Object) -> bool {
    node.spec()["taints"].items().iter().any(|taint| own_name(taint, "NoExecute").is_some())
}

fn set_taints(server: &mut Server, node: &Arc<Object>, effect: &str, wanted: &[&str]) {
    let old = node.spec()["taints"].items();
    let mut taints = old.to_vec();
    taints.retain(|taint| own_name(taint, effect).is_none_or(|name| wanted.contains(&name)));
    for name in wanted.iter().filter(|name| !old.iter().any(|taint| own_name(taint, effect) == Some(name))) {
        taints.push(
            json!({"key": format!("{PREFIX}{name}"), "effect": effect, "timeAdded": server.clock.stamp()}),
        );
    }
    if taints != old {
        server.edit(node, |node| {
            node.at(&["spec"]).set_field("taints", (!taints.is_empty()).then_some(taints).into())
        });
    }
}

fn mark_pods_unready(server: &mut Server, node: &Object) {
    for pod in Vec::from_iter(server.store.pods_on(&node.key.name).filter(|pod| pod.is_ready).cloned()) {
        let now = server.clock.stamp();
        server.edit(&pod, |pod| pod.set_condition(json!({"type": "Ready", "status": "False"}), now));
    }
}
