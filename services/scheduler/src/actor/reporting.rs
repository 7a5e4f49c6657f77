//! Statuses, events and gauges, brought up to date once per tick.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use actix::{ActorFutureExt, AsyncContext, Context, WrapFuture};
use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use tenon_cluster::Usage;
use tenon_cluster::settings::{Unreadable, unreadable_on_pool};
use tenon_crds::Notice;
use tenon_runtime::Events;

use super::{Scheduler, Stage};
use crate::cluster::Cluster;
use crate::desk::View;
use crate::metrics::Metrics;
use crate::status;

const MEASURE_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Reports {
    is_writing: bool,
    /// `None` until they have been worked out for the current overlays and catalogs.
    conflicting_overlays: Option<Vec<String>>,
    /// The UID and generation of each pool whose old spellings have been pointed out.
    noticed: BTreeSet<(Option<String>, Option<i64>)>,
    set_aside: BTreeSet<String>,
    measured: Option<Instant>,
}

impl Reports {
    pub fn offer_changed(&mut self) {
        self.conflicting_overlays = None;
    }

    pub fn is_measure_due(&self, now: Instant) -> bool {
        self.measured.is_none_or(|at| now - at >= MEASURE_INTERVAL)
    }

    pub fn measure(&mut self, metrics: &Metrics, view: &View, now: Instant) {
        if self.is_measure_due(now) {
            self.measured = Some(now);
            metrics.set_prices(view);
        }
    }

    fn point_out_old_spellings(&mut self, cluster: &Cluster, events: &Events) {
        let noticed = std::mem::take(&mut self.noticed);
        for pool in cluster.pools.entries().values() {
            let version = (pool.object.uid(), pool.object.metadata.generation);
            let is_due = |notice: &&Notice| {
                !noticed.contains(&version)
                    && (!notice.is_about_missing_class() || !cluster.is_on_premises(pool))
            };
            for notice in pool.normalised.notices.iter().filter(is_due) {
                events.warning(pool.object.object_ref(&()), Notice::EVENT_REASON, notice.to_string());
            }
            self.noticed.insert(version);
        }
    }

    fn log_set_aside(&mut self, cluster: &Cluster) {
        let set_aside: BTreeSet<_> = cluster.index.set_aside().map(ToString::to_string).collect();
        for object in set_aside.difference(&self.set_aside) {
            tracing::warn!("set aside {object}");
        }
        self.set_aside = set_aside;
    }
}

/// Events drop what they have published in the last minutes, so this is a reminder at that pace.
fn warn_of_unreadable_settings(cluster: &Cluster, events: &Events) {
    let of_pools = cluster.pools.entries().values().flat_map(|pool| {
        unreadable_on_pool(&pool.object).into_iter().map(|fault| (pool.object.object_ref(&()), fault))
    });
    for (object, fault) in of_pools.chain(cluster.faulty_namespaces.entries().values().cloned()) {
        let [kind, name] = [&object.kind, &object.name].map(|text| text.as_deref().unwrap_or_default());
        let message = format!("{kind} {name}: {fault}");
        events.warning(object, Unreadable::EVENT_REASON, message);
    }
}

impl Scheduler {
    pub(super) fn report(&mut self, context: &mut Context<Self>) {
        let Some(reign) = self.reign.as_mut().filter(|reign| reign.stage == Stage::InCharge) else { return };
        let learnt = reign.publish_learnt(&self.cluster, &self.runtime.events(), Timestamp::now());
        let (cluster, reports, now) = (&mut self.cluster, &mut reign.reports, Timestamp::now());
        reports.point_out_old_spellings(cluster, &self.runtime.events());
        warn_of_unreadable_settings(cluster, &self.runtime.events());
        reports.log_set_aside(cluster);
        self.metrics.set_synced(Some(true));
        self.metrics.set_pod_counts(reign.desk.pod_counts());

        let (mut writes, mut pools) = (learnt, Vec::new());
        let mut usages = cluster.index.pool_usage(now);
        for (name, pool) in cluster.pools.entries() {
            let usage: Usage = usages.remove(name).unwrap_or_default();
            let (class, generation) = (cluster.class_finding(pool), cluster.classes.generation(&pool.class));
            let health = self.breakers.health(name, Instant::now()).finding();
            let status = || status::of_pool(pool, class, generation, health, &usage, now);
            writes.extend(
                status::of_interruptions(pool, cluster.interruptions.record_for(name, now)).or_else(status),
            );
            pools.push((name.as_str(), usage, &pool.limits));
        }
        self.metrics.set_pools(&pools);
        let conflicts = || tenon_planner::conflicting_overlays(&cluster.index.snapshot(now));
        let conflicting = reports.conflicting_overlays.get_or_insert_with(conflicts);
        for (name, overlay) in cluster.overlays.entries() {
            writes.extend(status::of_overlay(overlay, conflicting.contains(name), now));
        }
        for buffer in &cluster.buffers {
            writes.extend(status::of_buffer(buffer, reign.desk.buffer_fits(&buffer.key), now));
        }

        if writes.is_empty() || std::mem::replace(&mut reports.is_writing, true) {
            return;
        }
        let number = reign.number;
        let writing = status::write_all(writes, self.runtime.client(), self.leadership.clone(), reign.term);
        context.spawn(writing.into_actor(self).map(move |(), this, _| {
            if let Some(reign) = this.reign_numbered(number) {
                reign.reports.is_writing = false;
            }
        }));
    }
}
