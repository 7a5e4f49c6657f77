//! The pods that kube-scheduler has yet to try.
//!
//! Each refusal costs kube-scheduler a write, so it hands a large burst over as a slow trickle. Plans for such
//! small batches buy many small nodes. So once it refuses a pod that had to queue, the rest of its queue is
//! planned for too. The planner uses existing room first, so a pod that would have found room costs no node.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::pod::PendingPod;

/// A kube-scheduler that keeps up tries a pod within milliseconds.
const QUEUED: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Backlog {
    /// By UID, as is the next.
    first_seen: HashMap<String, Instant>,
    /// Those that have not been handed on.
    held: HashMap<String, PendingPod>,
}

impl Backlog {
    pub fn hold(&mut self, pod: PendingPod, now: Instant) {
        self.first_seen.entry(pod.uid.clone()).or_insert(now);
        self.held.insert(pod.uid.clone(), pod);
    }

    /// Returns the pods that this refusal gives reason to plan for.
    pub fn refused(&mut self, uid: &str, now: Instant) -> Vec<PendingPod> {
        let had_to_queue = self.first_seen.get(uid).is_some_and(|seen| now - *seen >= QUEUED);
        self.forget(uid);
        if had_to_queue { std::mem::take(&mut self.held).into_values().collect() } else { Vec::new() }
    }

    pub fn forget(&mut self, uid: &str) {
        self.first_seen.remove(uid);
        self.held.remove(uid);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pod::tests::untried;

    fn released(backlog: &mut Backlog, uid: &str, now: Instant) -> Vec<String> {
        backlog.refused(uid, now).into_iter().map(|pod| pod.uid).collect()
    }

    #[test]
    fn only_the_first_refusal_of_a_pod_that_queued_releases_the_rest() {
        let (mut backlog, start) = (Backlog::default(), Instant::now());
        for uid in ["prompt", "bound", "slow", "behind"] {
            backlog.hold(untried(uid), start);
        }
        assert_eq!(released(&mut backlog, "prompt", start + QUEUED / 2), [""; 0]);
        assert_eq!(released(&mut backlog, "prompt", start + QUEUED), [""; 0]);
        backlog.forget("bound");
        assert_eq!(released(&mut backlog, "slow", start + QUEUED), ["behind"]);

        backlog.hold(untried("later"), start + QUEUED);
        assert_eq!(released(&mut backlog, "behind", start + QUEUED), ["later"]);
    }
}
