//! Waiting for conditions.

use std::time::Duration;

use tokio::time::{sleep, timeout};

/// Only a failing test ever waits this long. Tests share their machine, so they say nothing about speed.
const DEADLINE: Duration = Duration::from_secs(300);
const INTERVAL: Duration = Duration::from_millis(400);

/// Repeats `condition` until it is `Ok`, and returns its value. Past the deadline, panics with its last error.
pub async fn eventually<T>(description: &str, mut condition: impl AsyncFnMut() -> anyhow::Result<T>) -> T {
    let mut last_error = anyhow::anyhow!("the first check never returned");
    let attempts = async {
        loop {
            match condition().await {
                Ok(value) => return value,
                Err(error) => last_error = error,
            }
            sleep(INTERVAL).await;
        }
    };
    let outcome = timeout(DEADLINE, attempts).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting until {description}: {last_error:#}"))
}

/// Awaits `future`, and panics past the deadline.
pub async fn within_deadline<T>(description: &str, future: impl Future<Output = T>) -> T {
    timeout(DEADLINE, future).await.unwrap_or_else(|_| panic!("gave up waiting until {description}"))
}
