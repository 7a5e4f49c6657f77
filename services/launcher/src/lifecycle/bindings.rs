//! What kube-scheduler has lately done, as far as it shows that a held node's pods are still to come.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::watcher::Event;

use crate::join::hold::PATIENCE;
use crate::records::{PodPlacement, SlimPod};
use crate::table::Table;
use crate::time::left_of;

/// A kube-scheduler with no backlog tries a pod much sooner than this.
const PROMPT_ATTEMPT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Bindings {
    /// By UID.
    unbound: Table<PodPlacement>,
    /// By the name of a held node.
    last_binding: HashMap<String, Timestamp>,
    /// Those that are recent enough to keep a hold, oldest first.
    late_attempts: VecDeque<Attempt>,
}

/// kube-scheduler has taken a pod from its queue.
struct Attempt {
    at: Timestamp,
    queued_since: Timestamp,
}

impl Bindings {
    /// Returns the pod that the event names and, if it had no node before, how it was then.
    pub fn fold(&mut self, event: Event<SlimPod>) -> Option<(PodPlacement, Option<Arc<PodPlacement>>)> {
        let mut seen = None;
        let changes = self.unbound.fold(event, |pod| {
            let uid = pod.uid().unwrap_or_default();
            let pod = seen.insert(PodPlacement::from(pod));
            (uid, pod.node.is_none().then(|| pod.clone()))
        });
        Some((seen?, changes.into_iter().find_map(|change| change.old)))
    }

    /// `usable_since` is set if the pod is now on a held node.
    pub fn note_attempt(
        &mut self,
        before: &PodPlacement,
        pod: &PodPlacement,
        usable_since: Option<Timestamp>,
        now: Timestamp,
    ) {
        if let Some(node) = pod.node.as_ref().filter(|_| usable_since.is_some()) {
            self.last_binding.insert(node.clone(), now);
        }
        // A pod that was refused joins the queue again when its node turns usable.
        let is_first_attempt = before.is_untried && !pod.is_untried;
        let queued_since = if is_first_attempt {
            Some(pod.created)
        } else {
            usable_since.map(|since| since.max(pod.created))
        };
        if let Some(queued_since) =
            queued_since.filter(|since| left_of(PROMPT_ATTEMPT, *since, now).is_none())
        {
            self.late_attempts.push_back(Attempt { at: now, queued_since });
        }
        let outdated =
            self.late_attempts.partition_point(|attempt| left_of(PATIENCE, attempt.at, now).is_none());
        self.late_attempts.drain(..outdated);
    }

    pub fn forget_hold(&mut self, node: &str) {
        self.last_binding.remove(node);
    }

    /// When a pod was last bound to this node, or kube-scheduler last tried one that was ahead of this node's pods in
    /// its queue. There are only so many of those. Pods that joined the queue later show nothing.
    pub fn last_progress(&self, node: &str, usable_since: Timestamp) -> Option<Timestamp> {
        let ahead = self.late_attempts.iter().rev().find(|attempt| attempt.queued_since <= usable_since);
        self.last_binding.get(node).copied().max(ahead.map(|attempt| attempt.at))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::at;

    /// The node `held` has been usable since second 100, and the node `later` since second 110.
    fn bind(bindings: &mut Bindings, created: i64, was_refused: bool, node: &str, now: i64) {
        let conditions =
            Vec::from_iter(was_refused.then(|| json!({"type": "PodScheduled", "status": "False"})));
        for node in [None, Some(node)] {
            let pod = json!({
                "metadata": {"uid": "pod", "creationTimestamp": at(created)},
                "spec": {"nodeName": node, "schedulerName": "default-scheduler"},
                "status": {"conditions": conditions},
            });
            let usable_since =
                [("held", 100), ("later", 110)].into_iter().find(|(name, _)| node == Some(name));
            if let Some((pod, Some(before))) =
                bindings.fold(Event::Apply(serde_json::from_value(pod).unwrap()))
            {
                bindings.note_attempt(&before, &pod, usable_since.map(|(_, since)| at(since)), at(now));
            }
        }
    }

    fn progress_after(created: i64, was_refused: bool, node: &str) -> [Option<Timestamp>; 2] {
        let mut bindings = Bindings::default();
        bind(&mut bindings, created, was_refused, node, 118);
        assert_eq!(bindings.unbound.rows().count(), 0, "bound pods take no memory");
        [bindings.last_progress("held", at(100)), bindings.last_progress("later", at(110))]
    }

    #[test]
    fn pods_that_keep_getting_other_nodes_prolong_no_hold() {
        assert_eq!(progress_after(50, true, "open"), [None, None]);
        assert_eq!(progress_after(111, false, "open"), [None, None]);
        assert_eq!(progress_after(50, true, "later"), [None, Some(at(118))]);
    }

    #[test]
    fn a_pod_that_was_ahead_in_the_queue_does() {
        assert_eq!(progress_after(50, false, "open"), [Some(at(118)); 2]);
        assert_eq!(progress_after(105, false, "open"), [None, Some(at(118))]);
        assert_eq!(progress_after(50, true, "held"), [Some(at(118)); 2]);
    }
}
