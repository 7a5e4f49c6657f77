//! The queue's metrics, under Karpenter's names. A message counts once, on the replica that deletes it.

use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use tenon_provider::{Message, NoticeKind};
use tenon_runtime::Runtime;

use crate::decide;

#[derive(Clone)]
pub struct Metrics {
    received: Family<[(&'static str, &'static str); 1], Counter>,
    deleted: Counter,
    queue_duration: Histogram,
}

impl Metrics {
    pub fn register(runtime: &Runtime) -> Self {
        let metrics = Self {
            received: Family::default(),
            deleted: Counter::default(),
            queue_duration: Histogram::new(exponential_buckets(0.05, 2.0, 16)),
        };
        runtime.register_metric(
            "karpenter_interruption_received_messages",
            "Messages that were handled, and status findings that were acted on",
            metrics.received.clone(),
        );
        runtime.register_metric(
            "karpenter_interruption_deleted_messages",
            "Messages that were taken off the queue",
            metrics.deleted.clone(),
        );
        runtime.register_metric(
            "karpenter_interruption_message_queue_duration_seconds",
            "From the cloud's notice until it was handled",
            metrics.queue_duration.clone(),
        );
        metrics
    }

    pub fn message_deleted(&self, message: &Message) {
        self.notice_handled(message.notices.first().map(|notice| notice.kind));
        self.deleted.inc();
        // A message that gives no time has the default, and would count as decades.
        if message.announced_at != Timestamp::default() {
            let waited = Timestamp::now().duration_since(message.announced_at);
            self.queue_duration.observe(waited.as_secs_f64().max(0.0));
        }
    }

    /// `None` for a message that holds no notice.
    pub fn notice_handled(&self, kind: Option<NoticeKind>) {
        let message_type = kind.map_or("no_op", |kind| decide::wording(kind).message_type);
        self.received.get_or_create(&[("message_type", message_type)]).inc();
    }
}
