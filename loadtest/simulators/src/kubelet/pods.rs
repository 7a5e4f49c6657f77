//! Starts and stops the pods of every simulated node, from one watch.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::core::Request;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource, ResourceExt};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::api::{Caller, delete_now, unless_gone};
use super::pod_actions::{self, Action, SeenFailure};
use super::pod_status::{self, Exit, Readiness};
use super::{pod_annotations, sleep_until};
use crate::delay::Delays;

/// A node, by name, has begun or ceased to run pods.
pub(super) enum NodeEvent {
    Up(String),
    Down(String),
}

pub(super) async fn run(caller: Caller, start_delays: Delays, mut node_events: mpsc::Receiver<NodeEvent>) {
    let bound = watcher::Config::default().fields("spec.nodeName!=");
    let mut pod_events = pin!(watcher(Api::<Pod>::all(caller.client.clone()), bound).default_backoff());
    let mut runner = Runner {
        caller,
        start_delays,
        nodes_up: HashSet::new(),
        pending: HashMap::new(),
        probe_failures: HashMap::new(),
        tasks: JoinSet::new(),
    };
    loop {
        tokio::select! {
            Some(event) = node_events.recv() => runner.on_node(event),
            Some(event) = pod_events.next() => match event {
                Ok(event) => runner.on_pod(event),
                Err(error) => tracing::debug!(%error, "the kubelets' pod watch broke off"),
            },
            Some(_) = runner.tasks.join_next() => {}
            else => return,
        }
    }
}

struct Runner {
    caller: Caller,
    start_delays: Delays,
    nodes_up: HashSet<String>,
    /// By node name and pod UID. A pod that needs nothing has no entry, so settled pods cost no memory.
    pending: HashMap<String, HashMap<String, PendingAction>>,
    /// By pod UID, for the pods that have the annotation.
    probe_failures: HashMap<Option<String>, SeenFailure>,
    tasks: JoinSet<()>,
}

struct PendingAction {
    pod: Arc<Pod>,
    action: Action,
    /// Calls off an action that is waiting for its time. Aborting a call instead would cost its connection.
    _call_off: Option<DropGuard>,
}

impl Runner {
    fn on_node(&mut self, event: NodeEvent) {
        match event {
            NodeEvent::Up(node) => {
                for entry in self.pending.get_mut(&node).into_iter().flat_map(HashMap::values_mut) {
                    entry.begin(&self.caller, &mut self.start_delays, &mut self.tasks);
                }
                self.nodes_up.insert(node);
            }
            NodeEvent::Down(node) => {
                self.nodes_up.remove(&node);
                self.pending.remove(&node);
            }
        }
    }

    fn on_pod(&mut self, event: watcher::Event<Pod>) {
        match event {
            watcher::Event::Init => self.pending.clear(),
            watcher::Event::InitApply(pod) | watcher::Event::Apply(pod) => {
                let now = Timestamp::now();
                let failure = self.note_probe_failure(&pod, now);
                self.assign(pod_actions::next_action(&pod, failure, now), pod);
            }
            watcher::Event::Delete(pod) => {
                self.probe_failures.remove(&pod.metadata.uid);
                self.assign(None, pod);
            }
            watcher::Event::InitDone => {}
        }
    }

    /// A new value of the annotation counts from now.
    fn note_probe_failure(&mut self, pod: &Pod, now: Timestamp) -> Option<SeenFailure> {
        let earlier = self.probe_failures.remove(&pod.metadata.uid);
        let failure = pod_annotations::probe_failure(pod)?;
        let seen =
            earlier.filter(|seen| seen.failure == failure).unwrap_or(SeenFailure { failure, since: now });
        self.probe_failures.insert(pod.uid(), seen);
        Some(seen)
    }

    fn assign(&mut self, action: Option<Action>, pod: Pod) {
        let (Some(uid), Some(node)) = (pod.uid(), pod.spec.as_ref().and_then(|spec| spec.node_name.clone()))
        else {
            return;
        };
        let is_up = self.nodes_up.contains(&node);
        let pending = self.pending.entry(node).or_default();
        match action {
            None => drop(pending.remove(&uid)),
            Some(action) if pending.get(&uid).is_some_and(|entry| entry.action == action) => {}
            Some(action) => {
                let mut entry = PendingAction { pod: Arc::new(pod), action, _call_off: None };
                if is_up {
                    entry.begin(&self.caller, &mut self.start_delays, &mut self.tasks);
                }
                pending.insert(uid, entry);
            }
        }
    }
}

impl PendingAction {
    fn begin(&mut self, caller: &Caller, start_delays: &mut Delays, tasks: &mut JoinSet<()>) {
        let (caller, pod, action) = (caller.clone(), self.pod.clone(), self.action);
        let due_at = match action {
            Action::Start { .. } => {
                let delay = start_delays.draw();
                (delay > Duration::ZERO).then(|| Timestamp::now() + delay)
            }
            _ => action.due_at(),
        };
        let wanted = CancellationToken::new();
        self._call_off = Some(wanted.clone().drop_guard());
        tasks.spawn(async move {
            if let Some(at) = due_at
                && wanted.run_until_cancelled(sleep_until(at)).await.is_none()
            {
                return;
            }
            if let Err(error) = unless_gone(carry_out(action, &pod, &caller).await) {
                tracing::warn!(pod = pod.name_any(), ?action, %error, "the API server refused the kubelet's write");
            }
        });
    }
}

async fn carry_out(action: Action, pod: &Pod, caller: &Caller) -> kube::Result<()> {
    let pods = Request::new(Pod::url_path(&(), pod.metadata.namespace.as_deref()));
    let name = pod.name_any();
    // Each answer is the whole pod, which is not worth parsing.
    let send = |request: Result<http::Request<Vec<u8>>, _>| async move {
        caller.client.request_text(request.map_err(kube::Error::BuildRequest)?).await
    };
    // The status is built once a slot is free, so that its times are true and waiting takes little memory.
    let report = || {
        let status = Patch::Strategic(status_after(action, pod, Timestamp::now()));
        send(pods.patch_subresource("status", &name, &PatchParams::default(), &status))
    };
    if !pod_status::has_finished(pod) {
        caller.call(report).await?;
    }
    if let Action::Stop { .. } = action {
        let params = delete_now(&pod.uid().unwrap_or_default());
        caller.call(|| send(pods.delete(&name, &params))).await?;
    }
    Ok(())
}

fn status_after(action: Action, pod: &Pod, now: Timestamp) -> serde_json::Value {
    match action {
        Action::Start { probes_pass } => pod_status::running(pod, Readiness::due(pod, probes_pass), now),
        Action::Report(readiness) => pod_status::running(pod, readiness, now),
        Action::PassProbes { .. } => pod_status::running(pod, Readiness::due(pod, true), now),
        Action::Finish { .. } => pod_status::exited(pod, Exit::Completed, now),
        Action::Stop { .. } => pod_status::exited(pod, Exit::Killed, now),
    }
}
