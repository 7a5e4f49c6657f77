//! A value that is fetched when it is needed and kept for a while.

use std::sync::Arc;
use std::time::Duration;

use tenon_provider::Error;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;

use crate::error::chain;

/// How long a failure stands before the next fetch.
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// The same, when there is an older value to go on with.
const REFRESH_RETRY_AFTER: Duration = Duration::from_secs(60);

/// One caller at a time fetches. Once there is a value, no other caller waits, and no failure loses it.
pub struct Cached<T> {
    lifetime: Duration,
    entry: watch::Sender<Option<Entry<T>>>,
    fetching: Semaphore,
}

struct Entry<T> {
    outcome: Result<Arc<T>, Error>,
    expires: Instant,
}

impl<T> Cached<T> {
    pub fn new(lifetime: Duration) -> Self {
        Self { lifetime, entry: watch::Sender::new(None), fetching: Semaphore::new(1) }
    }

    pub async fn get(&self, fetch: impl Future<Output = Result<T, Error>>) -> Result<Arc<T>, Error> {
        let _turn = match (self.fetching.try_acquire(), self.last_value()) {
            (Err(_), Some(value)) => return Ok(value),
            (Err(_), None) => self.fetching.acquire().await.ok(),
            (Ok(turn), _) => Some(turn),
        };
        if let Some(entry) = self.entry.borrow().as_ref().filter(|entry| Instant::now() < entry.expires) {
            return entry.outcome.clone();
        }
        let (outcome, lifetime) = match (fetch.await, self.last_value()) {
            (Ok(value), _) => (Ok(Arc::new(value)), self.lifetime),
            (Err(error), None) => (Err(error), RETRY_AFTER),
            (Err(error), Some(value)) => {
                tracing::warn!(error = chain(&error), "going on with an older answer from AWS");
                (Ok(value), REFRESH_RETRY_AFTER)
            }
        };
        self.entry.send_replace(Some(Entry { outcome: outcome.clone(), expires: Instant::now() + lifetime }));
        outcome
    }

    fn last_value(&self) -> Option<Arc<T>> {
        self.entry.borrow().as_ref()?.outcome.clone().ok()
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use super::*;
    use crate::error::unavailable;

    const LIFETIME: Duration = Duration::from_secs(600);

    #[tokio::test(start_paused = true)]
    async fn a_value_lasts_its_lifetime_and_outlasts_a_failure() {
        let cached = Cached::new(LIFETIME);
        assert_eq!(*cached.get(ready(Ok(1))).await.unwrap(), 1);
        assert_eq!(*cached.get(ready(Ok(2))).await.unwrap(), 1);
        tokio::time::advance(LIFETIME).await;
        assert_eq!(*cached.get(ready(Err(unavailable("Describe", "down")))).await.unwrap(), 1);
        tokio::time::advance(REFRESH_RETRY_AFTER).await;
        assert_eq!(*cached.get(ready(Ok(3))).await.unwrap(), 3);
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_refresh_holds_up_no_other_caller() {
        let cached = Cached::new(LIFETIME);
        cached.get(ready(Ok(1))).await.unwrap();
        tokio::time::advance(LIFETIME).await;
        let mut stuck = Box::pin(cached.get(pending()));
        assert!(futures::poll!(&mut stuck).is_pending());
        assert_eq!(*cached.get(ready(Ok(2))).await.unwrap(), 1);
    }
}
