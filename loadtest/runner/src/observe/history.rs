//! What has to be remembered of objects that change or go.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;
use tenon_report::Percentiles;

use super::{Change, Claim, End, Pod};

#[derive(Default)]
pub(crate) struct History {
    pub evictions: u64,
    /// At present, without those that are terminating. They are kept up so that a sample reads no pod.
    pub pending_pods: usize,
    pub running_pods: usize,
    /// The ready pods that ended without an eviction.
    pub losses: Vec<Loss>,
    /// By instance id, every claim that has named it.
    pub owners: BTreeMap<String, Vec<String>>,
    /// By launch id, how many instances it was for.
    pub launches: HashMap<String, usize>,
    /// By namespace and name, the pods that kube-scheduler has refused.
    waits: HashMap<(String, String), Wait>,
    /// By namespace and name, the pods that have been ready.
    have_run: HashSet<(String, String)>,
    /// By node name, when its claim was created.
    claimed_at: HashMap<String, Timestamp>,
}

pub(crate) struct Loss {
    pub pod: Pod,
    pub end: End,
}

struct Wait {
    began: Timestamp,
    node: Option<String>,
    ready_at: Option<Timestamp>,
}

impl History {
    pub fn note_pod(&mut self, Change { before, after, is_gone }: &Change<Pod>) {
        if let Some(before) = before {
            self.count(before, -1);
        }
        if !is_gone {
            self.count(after, 1);
        }
        let key = (after.namespace.clone(), after.name.clone());
        self.have_run.extend(after.ready_at.map(|_| key.clone()));
        if let Some(began) = after.refused_at {
            self.waits.entry(key).or_insert(Wait { began, node: None, ready_at: None });
        } else if let Some(wait) = self.waits.get_mut(&key).filter(|wait| wait.ready_at.is_none()) {
            wait.node.clone_from(&after.node);
            wait.ready_at = after.ready_at;
        }

        let Some(before) = before.as_ref().filter(|before| before.end.is_none()) else { return };
        match after.end.or(is_gone.then_some(End::Deleted)) {
            Some(End::Evicted) => self.evictions += 1,
            // A pod turns unready with its node, before it is cleared away.
            Some(end) if before.ready_at.is_some() || self.has_run(before) => {
                self.losses.push(Loss { pod: before.clone(), end });
            }
            _ => {}
        }
    }

    pub fn note_claim(&mut self, Change { after: claim, .. }: &Change<Claim>) {
        self.launches.extend(claim.launch.clone());
        self.claimed_at.extend(claim.node.clone().map(|node| (node, claim.created_at)));
        if let Some(instance) = &claim.instance {
            let owners = self.owners.entry(instance.clone()).or_default();
            if !owners.contains(&claim.name) {
                owners.push(claim.name.clone());
            }
        }
    }

    /// A pod that got room on a node which was claimed before it was refused has waited for no claim.
    pub fn pending_to_claim(&self) -> Option<Percentiles> {
        self.percentiles(|wait| self.claimed_at.get(wait.node.as_ref()?).copied())
    }

    pub fn pending_to_running(&self) -> Option<Percentiles> {
        self.percentiles(|wait| wait.ready_at)
    }

    fn percentiles(&self, end: impl Fn(&Wait) -> Option<Timestamp>) -> Option<Percentiles> {
        let seconds = |wait: &Wait| Some(end(wait)?.duration_since(wait.began).as_secs_f64().max(0.0));
        Percentiles::of(self.waits.values().filter_map(seconds).collect())
    }

    fn count(&mut self, pod: &Pod, change: isize) {
        if pod.end.is_none() && pod.node.is_none() {
            self.pending_pods = self.pending_pods.saturating_add_signed(change);
        }
        if pod.end.is_none() && pod.ready_at.is_some() {
            self.running_pods = self.running_pods.saturating_add_signed(change);
        }
    }

    fn has_run(&self, pod: &Pod) -> bool {
        self.have_run.contains(&(pod.namespace.clone(), pod.name.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::observe::Table;

    fn at(second: i64) -> Option<Timestamp> {
        Timestamp::from_second(second).ok()
    }

    fn lived(states: impl IntoIterator<Item = Pod>) -> History {
        let (mut history, mut table) = (History::default(), Table::default());
        for pod in states {
            history.note_pod(&table.put("uid".to_owned(), pod));
        }
        history
    }

    fn running() -> Pod {
        Pod { node: Some("node".to_owned()), ready_at: at(130), ..Pod::default() }
    }

    #[test]
    fn waits_run_from_the_refusal_and_are_never_negative() {
        for (created, expected) in [(104, 4.0), (90, 0.0)] {
            let mut history = lived([Pod { refused_at: at(100), ..Pod::default() }, running()]);
            let claim = Claim { node: running().node, created_at: at(created).unwrap(), ..Claim::default() };
            history.note_claim(&Change { before: None, after: claim, is_gone: false });
            assert_eq!(history.pending_to_claim().unwrap().max, expected);
            assert_eq!(history.pending_to_running().unwrap().max, 30.0);
        }
    }

    #[test]
    fn a_pod_counts_as_pending_or_running_until_it_ends() {
        let counts = |history: &History| (history.pending_pods, history.running_pods);
        assert_eq!(counts(&lived([Pod::default(), Pod::default()])), (1, 0));
        assert_eq!(counts(&lived([running(), Pod { end: Some(End::Evicted), ..running() }])), (0, 0));

        let mut history = lived([Pod::default(), running()]);
        assert_eq!(counts(&history), (0, 1));
        history.note_pod(&Change { before: Some(running()), after: running(), is_gone: true });
        assert_eq!(counts(&history), (0, 0));
    }

    #[test]
    fn a_pod_that_was_never_refused_has_not_waited() {
        assert_eq!(lived([Pod::default(), running()]).pending_to_running(), None);
    }

    #[test]
    fn a_pod_that_turned_unready_with_its_node_is_still_lost() {
        let unready = Pod { ready_at: None, ..running() };
        let history = lived([running(), unready.clone(), Pod { end: Some(End::LostWithNode), ..unready }]);
        assert_eq!(history.losses.len(), 1);
    }

    #[test]
    fn an_eviction_counts_once_and_is_no_loss() {
        let evicted = Pod { end: Some(End::Evicted), ..running() };
        let history = lived([running(), evicted.clone(), evicted]);
        assert_eq!((history.evictions, history.losses.len()), (1, 0));

        let history = lived([running(), Pod { end: Some(End::LostWithNode), ..running() }]);
        assert_eq!((history.evictions, history.losses.len()), (0, 1));
    }
}
