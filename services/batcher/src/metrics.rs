//! Each batcher counts its own shard, so sums over batchers are true.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use tenon_runtime::Runtime;

#[derive(Default)]
pub(crate) struct Metrics {
    pub pending: Gauge,
    pub set_aside: Gauge,
    pub seats_written: Counter,
    pub seats_abandoned: Counter,
}

impl Metrics {
    pub fn register(runtime: &Runtime) -> Self {
        let metrics = Self::default();
        let gauges = [
            ("tenon_batcher_pending_pods", "Pods that wait for a node", &metrics.pending),
            ("tenon_batcher_set_aside_pods", "Pending pods that cannot be planned for", &metrics.set_aside),
        ];
        let counters = [
            ("tenon_batcher_seats_written", "Seat tolerations added to pods", &metrics.seats_written),
            ("tenon_batcher_seats_abandoned", "Seats that could not be written", &metrics.seats_abandoned),
        ];
        for (name, help, gauge) in gauges {
            runtime.register_metric(name, help, gauge.clone());
        }
        for (name, help, counter) in counters {
            runtime.register_metric(name, help, counter.clone());
        }
        metrics
    }
}
