//! When a batch closes.

use std::time::Duration;

use tokio::time::Instant;

/// This many pods pack about as well as any more would, so waiting on saves little and keeps them all pending.
const LARGE_BATCH: usize = 200;
/// A large batch still waits for this part of the longest time, so that one quick burst stays whole.
const LARGE_BATCH_DIVISOR: u32 = 5;

/// Opens at the first arrival, and is due after a lull or a total time, whichever comes first.
pub(crate) struct Window {
    idle: Duration,
    max: Duration,
    arrivals: Option<Arrivals>,
}

#[derive(Clone, Copy)]
struct Arrivals {
    first: Instant,
    last: Instant,
}

impl Window {
    pub fn new(idle: Duration, max: Duration) -> Self {
        Self { idle, max, arrivals: None }
    }

    pub fn arrive(&mut self, now: Instant) {
        self.arrivals.get_or_insert(Arrivals { first: now, last: now }).last = now;
    }

    pub fn is_open(&self) -> bool {
        self.arrivals.is_some()
    }

    pub fn is_due(&self, now: Instant) -> bool {
        self.arrivals
            .is_some_and(|Arrivals { first, last }| now - last >= self.idle || now - first >= self.max)
    }

    /// As [`Window::is_due`], but sooner once the batch is large.
    pub fn is_due_with(&self, pods: usize, now: Instant) -> bool {
        let has_waited = |arrivals: Arrivals| now - arrivals.first >= self.max / LARGE_BATCH_DIVISOR;
        self.is_due(now) || (pods >= LARGE_BATCH && self.arrivals.is_some_and(has_waited))
    }

    pub fn close(&mut self) {
        self.arrivals = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_large_batch_closes_early_and_not_within_a_quick_burst() {
        let (mut window, start) =
            (Window::new(Duration::from_secs(1), Duration::from_secs(10)), Instant::now());
        let mut is_due = |milliseconds, pods| {
            let now = start + Duration::from_millis(milliseconds);
            window.arrive(now);
            window.is_due_with(pods, now)
        };
        assert!(!is_due(0, 5000));
        assert!(!is_due(1999, 5000));
        assert!(!is_due(2000, 199));
        assert!(is_due(2000, 200));
        assert!(is_due(10_000, 1));
    }
}
