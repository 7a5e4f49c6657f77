//! The API server's record of one kind, for rules that must hold at every moment.

use std::collections::BTreeSet;
use std::fmt::Debug;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, unbounded};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;

use crate::within_deadline;

#[derive(Clone, Debug)]
pub struct Change<K> {
    pub object: K,
    /// Whether this is the last that was seen of the object.
    pub deleted: bool,
}

/// Every version of every object of a kind, in the order in which they were written.
pub struct History<K> {
    changes: Vec<Change<K>>,
    incoming: UnboundedReceiver<watcher::Event<K>>,
    _watch: JoinSet<()>,
}

impl<K: Resource + Clone + Debug + DeserializeOwned + Send + 'static> History<K> {
    /// Returns once the objects that exist are recorded, so nothing that happens afterwards is missed.
    pub(crate) async fn record(api: Api<K>, config: watcher::Config) -> Self {
        let (sender, mut incoming) = unbounded();
        let events = watcher(api, config).default_backoff().filter_map(async |event| event.ok());
        let mut watch = JoinSet::new();
        watch.spawn(async move { events.map(Ok).forward(sender).await.unwrap_or_default() });

        let mut changes = Vec::new();
        loop {
            match within_deadline("the first list arrives", incoming.next()).await {
                Some(watcher::Event::InitApply(object)) => changes.push(Change { object, deleted: false }),
                Some(watcher::Event::InitDone) | None => return Self { changes, incoming, _watch: watch },
                Some(_) => {}
            }
        }
    }

    /// The changes that have arrived so far.
    pub fn changes(&mut self) -> &[Change<K>] {
        while let Ok(event) = self.incoming.try_recv() {
            self.changes.push(match event {
                watcher::Event::Apply(object) => Change { object, deleted: false },
                watcher::Event::Delete(object) => Change { object, deleted: true },
                _ => panic!("the watch had to start over, so the history has a gap"),
            });
        }
        &self.changes
    }

    /// The names of all objects that have existed.
    pub fn names(&mut self) -> BTreeSet<String> {
        self.changes().iter().map(|change| change.object.name_any()).collect()
    }
}
