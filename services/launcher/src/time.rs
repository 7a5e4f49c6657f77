//! Arithmetic on times that come from outside, and so may be anything.

use std::time::Duration;

use jiff::Timestamp;

pub fn after(start: Timestamp, span: Duration) -> Timestamp {
    start.checked_add(span).unwrap_or(Timestamp::MAX)
}

/// How long it is from `now` until `moment`, or `None` once that has come.
pub fn until(moment: Timestamp, now: Timestamp) -> Option<Duration> {
    (now < moment).then(|| moment.duration_since(now).unsigned_abs())
}

/// What is left of a `span` that began at `start`, or `None` once it is over.
pub fn left_of(span: Duration, start: Timestamp, now: Timestamp) -> Option<Duration> {
    until(after(start, span), now)
}
