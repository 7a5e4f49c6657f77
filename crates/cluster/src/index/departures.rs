//! The pod events that no pod shows any more, because the pod is gone. Those from before the watch began
//! are in the status of each NodeClaim, which trails by seconds.

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::pod_record::PodRecord;

#[derive(Debug, Clone, Default)]
pub(super) struct Departures {
    by_node: FxHashMap<Box<str>, Moment>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Moment {
    At(Timestamp),
    /// The index has no clock, so this becomes the time that it is next told.
    Lately,
}

impl Departures {
    pub fn note(&mut self, gone: &PodRecord) {
        // A pod that vanishes while active has left no time of its going.
        let unannounced = (gone.is_active() && !gone.is_daemon()).then_some(Moment::Lately);
        if let Some(moment) = unannounced.or(gone.standing.last_event.map(Moment::At)) {
            let latest = self.by_node.entry(gone.node.clone()).or_insert(moment);
            *latest = moment.max(*latest);
        }
    }

    pub fn forget(&mut self, node: &str) {
        self.by_node.remove(node);
    }

    pub fn stamp(&mut self, now: Timestamp) {
        let undated = self.by_node.values_mut().filter(|it| **it == Moment::Lately);
        undated.for_each(|moment| *moment = Moment::At(now));
    }

    /// As of the last [`Self::stamp`].
    pub fn latest(&self, node: &str) -> Option<Timestamp> {
        match self.by_node.get(node).copied()? {
            Moment::At(time) => Some(time),
            Moment::Lately => None,
        }
    }
}
