//! EC2's token buckets.

use std::collections::HashMap;

use jiff::Timestamp;

use super::settings::{Bucket, Throttles};

pub(super) struct Throttle {
    limits: Throttles,
    by_action: HashMap<String, Level>,
    instances: Level,
}

impl Throttle {
    pub fn new(limits: Throttles) -> Self {
        Self { limits, by_action: HashMap::new(), instances: Level::full(limits.instances_launched) }
    }

    pub fn admit_call(&mut self, action: &str, now: Timestamp) -> bool {
        let bucket = match action {
            "TerminateInstances" => self.limits.terminate_instances,
            "CreateTags" => self.limits.create_tags,
            _ if action.starts_with("Describe") => self.limits.describe,
            _ => self.limits.mutate,
        };
        self.by_action.entry(action.to_owned()).or_insert_with(|| Level::full(bucket)).take(now)
    }

    pub fn admit_instance(&mut self, now: Timestamp) -> bool {
        self.instances.take(now)
    }

    /// Returns the token of an instance that was admitted and then found no capacity.
    pub fn refund_instance(&mut self) {
        self.instances.tokens += 1.0;
    }
}

struct Level {
    bucket: Bucket,
    tokens: f64,
    as_of: Timestamp,
}

impl Level {
    fn full(bucket: Bucket) -> Self {
        Self { bucket, tokens: f64::from(bucket.size), as_of: Timestamp::UNIX_EPOCH }
    }

    fn take(&mut self, now: Timestamp) -> bool {
        let refill = now.duration_since(self.as_of).as_secs_f64() * self.bucket.refill_per_second;
        self.tokens = (self.tokens + refill).min(f64::from(self.bucket.size));
        self.as_of = now;
        let admitted = self.tokens >= 1.0;
        if admitted {
            self.tokens -= 1.0;
        }
        admitted
    }
}
