//! Metrics under Karpenter's names. Only the leader has any series, so sums over replicas are true.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use tenon_cluster::Usage;
use tenon_model::{Limits, Resources};
use tenon_planner::Launch;
use tenon_runtime::Runtime;

type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;

#[derive(Clone)]
pub struct Metrics {
    claims_created: Family<Labels, Counter>,
    pass_duration: Family<Labels, Histogram>,
    pool_usage: Gauges,
    pool_limit: Gauges,
    pending_pods: Gauges,
    unschedulable_pods: Gauges,
}

impl Metrics {
    pub fn register(runtime: &Runtime) -> Self {
        let metrics = Self {
            claims_created: Family::default(),
            pass_duration: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.001, 2.0, 16))
            }),
            pool_usage: Family::default(),
            pool_limit: Family::default(),
            pending_pods: Family::default(),
            unschedulable_pods: Family::default(),
        };
        runtime.register_metric(
            "karpenter_nodeclaims_created",
            "NodeClaims created",
            metrics.claims_created.clone(),
        );
        runtime.register_metric(
            "karpenter_scheduler_scheduling_duration_seconds",
            "How long planning took",
            metrics.pass_duration.clone(),
        );
        for (name, help, gauges) in [
            ("karpenter_nodepools_usage", "What a pool's nodes add up to", &metrics.pool_usage),
            ("karpenter_nodepools_limit", "The most that a pool's nodes may add up to", &metrics.pool_limit),
            ("tenon_scheduler_pending_pods", "Pods that wait for a node", &metrics.pending_pods),
            (
                "karpenter_scheduler_unschedulable_pods_count",
                "Pods that no node can be had for",
                &metrics.unschedulable_pods,
            ),
        ] {
            runtime.register_metric(name, help, gauges.clone());
        }
        metrics
    }

    pub fn claim_created(&self, launch: &Launch) {
        let labels = vec![
            ("reason", "provisioned".to_owned()),
            ("nodepool", launch.pool.clone()),
            ("min_values_relaxed", launch.min_values_relaxed.to_string()),
        ];
        self.claims_created.get_or_create(&labels).inc();
    }

    pub fn planned_in(&self, duration: Duration) {
        self.pass_duration.get_or_create(&provisioner()).observe(duration.as_secs_f64());
    }

    pub fn clear_gauges(&self) {
        for gauges in [&self.pool_usage, &self.pool_limit, &self.pending_pods, &self.unschedulable_pods] {
            gauges.clear();
        }
    }

    pub fn set_pod_counts(&self, (pending, unschedulable): (usize, usize)) {
        self.pending_pods.get_or_create(&Labels::new()).set(pending as f64);
        self.unschedulable_pods.get_or_create(&provisioner()).set(unschedulable as f64);
    }

    pub fn set_pool(&self, pool: &str, usage: &Usage, limits: &Limits) {
        let set = |gauges: &Gauges, resource: &str, amount: i64| {
            let per_unit = if resource == Resources::CPU { 1000.0 } else { 1.0 };
            let labels = vec![("nodepool", pool.to_owned()), ("resource_type", resource.replace('-', "_"))];
            gauges.get_or_create(&labels).set(amount as f64 / per_unit);
        };
        // A limited resource has a usage even at zero, so that the two can be divided.
        for (resource, limit) in &limits.0 {
            set(&self.pool_limit, resource, *limit);
            set(&self.pool_usage, resource, 0);
        }
        for (resource, amount) in usage.capacity.iter().chain([(Limits::NODES, usage.nodes.into())]) {
            set(&self.pool_usage, resource, amount);
        }
    }
}

fn provisioner() -> Labels {
    vec![("controller", "provisioner".to_owned())]
}
