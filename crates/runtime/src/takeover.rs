//! A new leader's wait until its watch shows all that the last leader wrote.
//!
//! A watch delivers changes in the order of their resource versions. So it is enough to list the objects once, and to
//! wait for the highest version in that list. What is changed or removed meanwhile only brings that moment closer.

use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, bail};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::list_in_pages;

/// A busy API server needs over a minute to list 5,000 NodeClaims. After this long, the pages of a list have expired.
const DEADLINE: Duration = Duration::from_secs(300);
const LOG_INTERVAL: Duration = Duration::from_secs(10);
const RETRY_DELAY: Duration = Duration::from_millis(500);
/// A watch that starts over never reports a version whose object has gone by then. A later list does not have it either.
const RELIST_AFTER: Duration = Duration::from_secs(3);

/// The highest resource version that a leader's watch has shown.
#[derive(Clone, Default)]
pub struct WatchProgress(watch::Sender<Option<u64>>);

impl WatchProgress {
    /// `None` while the leader could not act anyway, as before its first lists.
    pub fn set(&self, version: Option<u64>) {
        self.0.send_replace(version);
    }

    /// Returns once the watch shows every write to this kind from before the call, and logs what it waits for.
    ///
    /// It fails at its deadline. The caller then has to give up its Lease, since it must not act on what it knows.
    pub async fn catch_up<K>(self, api: Api<K>) -> Result<()>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
    {
        let api = &api;
        let highest_version = async || {
            let listed = list_in_pages(|params| async move { api.list_metadata(&params).await }).await?;
            let versions =
                listed.iter().filter_map(|object| object.metadata.resource_version.as_ref()?.parse().ok());
            Ok(versions.max().unwrap_or(0))
        };
        self.catch_up_with(&K::plural(&()), highest_version).await
    }

    async fn catch_up_with(&self, kind: &str, list: impl AsyncFn() -> Result<u64>) -> Result<()> {
        let (cause, start) = (watch::Sender::new(String::new()), Instant::now());
        let mut waiting = pin!(self.wait(kind, list, &cause));
        while timeout(LOG_INTERVAL, &mut waiting).await.is_err() {
            let cause = cause.borrow().clone();
            if start.elapsed() >= DEADLINE {
                bail!("the takeover did not end in {} s: {cause}", DEADLINE.as_secs());
            }
            tracing::warn!(cause, seconds = start.elapsed().as_secs(), "the takeover is still waiting");
        }
        tracing::info!(seconds = start.elapsed().as_secs_f64(), "the watch of {kind} has caught up");
        Ok(())
    }

    async fn wait(&self, kind: &str, list: impl AsyncFn() -> Result<u64>, cause: &watch::Sender<String>) {
        let mut progress = self.0.subscribe();
        cause.send_replace(
            "the replica has not read the cluster yet, or is still writing for its last term".into(),
        );
        // This cannot fail, since `self` is the sender.
        progress.wait_for(Option::is_some).await.ok();

        cause.send_replace(format!("the API server has not finished the list of {kind}"));
        let mut target = u64::MAX;
        loop {
            let pause = match list().await {
                Ok(version) => {
                    // Every one of these lists has all earlier writes, so a later one never moves the target away.
                    target = target.min(version);
                    cause.send_replace(format!("the watch of {kind} has not reached version {target}"));
                    RELIST_AFTER
                }
                Err(error) => {
                    cause.send_replace(format!("cannot list {kind}: {error:#}"));
                    RETRY_DELAY
                }
            };
            tokio::select! {
                biased;
                _ = progress.wait_for(|seen| *seen >= Some(target)) => return,
                () = sleep(pause) => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use anyhow::anyhow;

    use super::*;

    fn at(version: u64) -> WatchProgress {
        let progress = WatchProgress::default();
        progress.set(Some(version));
        progress
    }

    #[tokio::test(start_paused = true)]
    async fn objects_that_are_removed_during_the_list_do_not_start_it_again() {
        let (progress, lists) = (at(10), Cell::new(0));
        let list = async || {
            lists.set(lists.get() + 1);
            progress.set(Some(25));
            Ok(20)
        };
        progress.catch_up_with("claims", list).await.unwrap();
        assert_eq!(lists.get(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_always_lags_ends_the_wait_once_it_has_passed_the_first_list() {
        let (progress, written) = (at(0), Cell::new(0));
        let list = async || {
            written.set(written.get() + 100);
            progress.set(Some(written.get().max(300) - 300));
            Ok(written.get())
        };
        progress.catch_up_with("claims", list).await.unwrap();
        assert_eq!(*progress.0.borrow(), Some(100));
    }

    #[tokio::test(start_paused = true)]
    async fn a_version_that_the_watch_has_skipped_and_a_failed_list_are_got_over() {
        let lists = Cell::new(0);
        let list = async || match lists.replace(lists.get() + 1) {
            0 => Err(anyhow!("too many requests")),
            1 => Ok(20),
            _ => Ok(10),
        };
        at(10).catch_up_with("claims", list).await.unwrap();
        assert_eq!(lists.get(), 3);
    }

    #[tokio::test(start_paused = true)]
    async fn every_wait_ends_at_the_deadline_with_its_cause() {
        let start = Instant::now();
        let (unread, read) = (WatchProgress::default(), at(10));
        let outcomes = tokio::join!(
            unread.catch_up_with("claims", async || Ok(0)),
            read.catch_up_with("claims", async || std::future::pending().await),
            read.catch_up_with("claims", async || Err(anyhow!("forbidden"))),
            read.catch_up_with("claims", async || Ok(20)),
        );
        let causes =
            ["has not read the cluster", "has not finished the list", "forbidden", "not reached version 20"];
        for (outcome, cause) in <[_; 4]>::from(outcomes).into_iter().zip(causes) {
            let error = outcome.unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
        assert_eq!(start.elapsed(), DEADLINE);
    }
}
