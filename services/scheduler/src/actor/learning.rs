//! Publishes what real nodes have shown, and which pods keep missing theirs.

use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use kube::{Resource, ResourceExt};
use tenon_cluster::learnt::{BackedOff, Learnt};
use tenon_crds::annotations;
use tenon_runtime::Events;

use super::Reign;
use crate::cluster::Cluster;
use crate::pools::Pool;
use crate::status::{self, Write};

/// Keeps a pool's annotation far below Kubernetes's limit.
const MAX_BACKED_OFF: usize = 50;
/// The end of a wait is worked out from two clocks, and a difference below this is not worth a write.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(5);

impl Reign {
    /// Warns of what differs, and returns the writes that bring the pools' annotations up to date.
    ///
    /// Events drop what they have published in the last minutes, so the warnings are reminders at that pace.
    pub(super) fn publish_learnt(&self, cluster: &Cluster, events: &Events, now: Timestamp) -> Vec<Write> {
        let mut writes = Vec::new();
        for (name, pool) in cluster.pools.entries() {
            let warn = |reason, text: &str| {
                events.warning(pool.object.object_ref(&()), reason, format!("NodePool {name}: {text}"));
            };
            let differences = cluster.index.learnt(name).into_iter().flat_map(Learnt::differences);
            differences.filter(|it| !it.is_harmless).for_each(|it| warn("NodesDiffer", &it.text));
            let backed_off = self.backed_off(name, pool, now);
            backed_off.iter().for_each(|pods| warn("LaunchesBackedOff", &pods.reason));
            if let Some(record) = self.learner.record_for(pool, backed_off) {
                writes.extend(status::of_annotation(pool, annotations::LEARNT, record.to_annotation()));
            }
        }
        writes
    }

    fn backed_off(&self, name: &str, pool: &Pool, now: Timestamp) -> Vec<BackedOff> {
        let instant = Instant::now();
        let own = self.desk.backed_off_pods(instant).filter(|pods| pods.pool == name).take(MAX_BACKED_OFF);
        let mut stored = None;
        let records = own.map(|pods| {
            let (key, until) = (BackedOff::key_of(pods.shape), now + (pods.until - instant));
            let stored =
                stored.get_or_insert_with(|| Learnt::read(pool.object.annotations()).unwrap_or_default());
            let mut written = stored.backed_off.iter().filter(|it| it.key == key).map(|it| it.until);
            let until = written.find(|it| it.duration_since(until).abs() < CLOCK_SLACK).unwrap_or(until);
            BackedOff { key, reason: pods.reason.to_owned(), until }
        });
        records.collect()
    }
}
