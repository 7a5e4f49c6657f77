//! The traces of the batches that a pass plans for.

use std::time::{Duration, Instant};

use tenon_runtime::telemetry;
use tracing::Span;

/// Pods whose launch is refused are planned again within this time, and that belongs to their trace.
const RETRY_WINDOW: Duration = Duration::from_secs(60);
/// As many links as an exporter keeps.
const MAX_CAUSES: usize = 128;

#[derive(Default)]
pub struct Causes {
    /// The batches that have come since the last pass, oldest first.
    fresh: Vec<String>,
    /// The parent of the last pass that had a fresh batch.
    latest: Option<(String, Instant)>,
}

impl Causes {
    pub fn add(&mut self, traceparent: String) {
        if self.fresh.len() < MAX_CAUSES {
            self.fresh.push(traceparent);
        }
    }

    /// A span has one parent, so a pass over several batches continues the first and links to the others.
    pub fn explain(&mut self, pass: &Span, has_pending_pods: bool, now: Instant) {
        let mut fresh = self.fresh.drain(..);
        let retried = self.latest.take().filter(|(_, at)| has_pending_pods && now - *at < RETRY_WINDOW);
        self.latest = fresh.next().map(|first| (first, now)).or(retried);
        if let Some((parent, _)) = &self.latest {
            telemetry::continue_trace(pass, parent);
        }
        fresh.for_each(|other| telemetry::link(pass, &other));
    }
}
