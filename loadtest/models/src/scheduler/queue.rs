//! The pods that have no node yet, and the order in which they are tried.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::filter::Rejections;
use super::pod::Pod;
use crate::timers::{Timers, back_off};

const FIRST_BACK_OFF: Duration = Duration::from_secs(1);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(10);
/// An unschedulable pod is tried again after this long, even if nothing has changed.
const LONGEST_WAIT: Duration = Duration::from_secs(5 * 60);

/// Higher priority first, and then whichever arrived, or last failed, earlier.
type Rank = (Reverse<i64>, u64);

struct Entry {
    pod: Arc<Pod>,
    rank: Rank,
    failures: u32,
    back_off_ends: Instant,
    rejections: Option<Rejections>,
}

/// A pod is in at most one of `active`, `backing_off` and `unschedulable`. All hold UIDs.
pub(super) struct Queue {
    started: Instant,
    arrivals: u64,
    entries: HashMap<String, Entry>,
    active: BTreeMap<Rank, String>,
    /// By the second in which the back-off ends. They are tried early when no pod is active.
    backing_off: BTreeMap<(u64, Rank), String>,
    unschedulable: BTreeSet<String>,
    /// Those of the unschedulable ones that another pod's coming or going may help.
    dependent: BTreeSet<String>,
    activations: Timers<String>,
}

impl Queue {
    pub fn new() -> Self {
        Self {
            started: Instant::now(),
            arrivals: 0,
            entries: HashMap::new(),
            active: BTreeMap::new(),
            backing_off: BTreeMap::new(),
            unschedulable: BTreeSet::new(),
            dependent: BTreeSet::new(),
            activations: Timers::default(),
        }
    }

    pub fn get(&self, uid: &str) -> Option<&Arc<Pod>> {
        self.entries.get(uid).map(|entry| &entry.pod)
    }

    /// A pod that has changed keeps its place, and is woken.
    pub fn add(&mut self, pod: Arc<Pod>) {
        let uid = pod.uid().to_owned();
        if let Some(entry) = self.entries.get_mut(&uid) {
            entry.pod = pod;
            return self.wake_one(uid);
        }
        self.arrivals += 1;
        let rank = (Reverse(pod.priority), self.arrivals);
        self.active.insert(rank, uid.clone());
        self.entries
            .insert(uid, Entry { pod, rank, failures: 0, back_off_ends: Instant::now(), rejections: None });
    }

    pub fn remove(&mut self, uid: &String) {
        self.unlist(uid);
        self.entries.remove(uid);
    }

    pub fn next_due(&self) -> Option<Instant> {
        if self.active.is_empty() && self.backing_off.is_empty() {
            return self.activations.next_due();
        }
        Some(Instant::now())
    }

    /// The pod stays known until it is removed.
    pub fn pop(&mut self) -> Option<Arc<Pod>> {
        while let Some(uid) = self.activations.pop_due() {
            self.unlist(&uid);
            self.active.extend(self.entries.get(&uid).map(|entry| (entry.rank, uid)));
        }
        let uid = self.active.values().chain(self.backing_off.values()).next()?.clone();
        self.unlist(&uid);
        self.get(&uid).cloned()
    }

    /// Returns whether the reasons differ from last time.
    pub fn reject(&mut self, uid: &str, rejections: Rejections) -> bool {
        let is_dependent = rejections.depend_on_other_pods();
        let Some(entry) = self.count_failure(uid) else { return false };
        let is_news = entry.rejections.as_ref() != Some(&rejections);
        entry.rejections = Some(rejections);
        self.unschedulable.insert(uid.to_owned());
        self.dependent.extend(is_dependent.then(|| uid.to_owned()));
        self.activations.add_after(uid.to_owned(), LONGEST_WAIT);
        is_news
    }

    /// It waits out the whole of its back-off.
    pub fn retry_after_error(&mut self, uid: &str) {
        if let Some(ends) = self.count_failure(uid).map(|entry| entry.back_off_ends) {
            self.activations.add_after(uid.to_owned(), ends - Instant::now());
        }
    }

    pub fn wake(&mut self, could_fit: impl Fn(&Pod, &Rejections) -> bool) {
        let woken = self.unschedulable.iter().filter(|uid| {
            self.entries
                .get(*uid)
                .is_some_and(|it| it.rejections.as_ref().is_some_and(|why| could_fit(&it.pod, why)))
        });
        Vec::from_iter(woken.cloned()).into_iter().for_each(|uid| self.wake_one(uid));
    }

    pub fn wake_dependent(&mut self, could_fit: impl Fn(&Pod) -> bool) {
        let woken = self.dependent.iter().filter(|uid| self.get(uid).is_some_and(|pod| could_fit(pod)));
        Vec::from_iter(woken.cloned()).into_iter().for_each(|uid| self.wake_one(uid));
    }

    fn wake_one(&mut self, uid: String) {
        self.dependent.remove(&uid);
        if self.unschedulable.remove(&uid)
            && let Some(entry) = self.entries.get(&uid)
        {
            self.backing_off.insert(self.back_off_rank(entry), uid.clone());
            self.activations.add_after(uid, entry.back_off_ends - Instant::now());
        }
    }

    fn count_failure(&mut self, uid: &str) -> Option<&mut Entry> {
        let entry = self.entries.get_mut(uid)?;
        self.arrivals += 1;
        entry.rank.1 = self.arrivals;
        entry.failures += 1;
        entry.back_off_ends = Instant::now() + back_off(entry.failures, FIRST_BACK_OFF, LONGEST_BACK_OFF);
        Some(entry)
    }

    fn back_off_rank(&self, entry: &Entry) -> (u64, Rank) {
        ((entry.back_off_ends - self.started).as_secs(), entry.rank)
    }

    fn unlist(&mut self, uid: &String) {
        let Some(entry) = self.entries.get(uid) else { return };
        self.backing_off.remove(&self.back_off_rank(entry));
        self.active.remove(&entry.rank);
        self.unschedulable.remove(uid);
        self.dependent.remove(uid);
        self.activations.remove(uid);
    }
}
