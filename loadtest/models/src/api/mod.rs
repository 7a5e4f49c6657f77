//! The API server. Its state is one value behind one lock, and each operation on it is synchronous.
//!
//! Left out: authentication and RBAC, dry runs, `managedFields` and the conflicts between appliers, CEL rules other
//! than `self == oldSelf`, most validation of built-in kinds, LimitRanges, RuntimeClasses, and quotas on anything
//! but the number of pods. A read is never stale, whatever version it allows.

mod admission;
mod defaults;
mod delete;
mod discovery;
mod error;
mod kinds;
mod list;
mod patch;
mod pods;
mod request;
mod routes;
mod schema;
mod service;
mod store;
mod validation;
mod watch;
mod write;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::Instant;

pub use self::admission::Admission;
pub(crate) use self::delete::{Deletion, FOREGROUND_FINALIZER, NAMESPACE_FINALIZER, ORPHAN_FINALIZER};
pub use self::error::ApiError;
pub(crate) use self::error::Result;
pub(crate) use self::kinds::Kind;
pub use self::service::{ApiService, LoggedRequest, ResponseBody, User};
pub(crate) use self::store::{Change, Store};
use crate::Settings;
use crate::clock::Clock;

/// Changes, each with the time at which its subscriber learns of it. It ends when the control plane does.
pub(crate) type Changes = mpsc::UnboundedReceiver<(Instant, Arc<Change>)>;

struct Subscriber {
    is_concerned: fn(&Change) -> bool,
    changes: mpsc::UnboundedSender<(Instant, Arc<Change>)>,
}

impl Subscriber {
    /// It is not woken for a change that does not concern it. Returns false if it turns out to have ended.
    fn tell(&self, change: &Arc<Change>, due: Instant) -> bool {
        !(self.is_concerned)(change) || self.changes.send((due, change.clone())).is_ok()
    }
}

pub(crate) struct Server {
    pub settings: Settings,
    pub clock: Clock,
    pub store: Store,
    pub watches: watch::Watches,
    pub requests: Vec<LoggedRequest>,
    pub admission: Option<Arc<dyn Admission>>,
    pub random: Xoshiro256PlusPlus,
    kinds: kinds::Kinds,
    pages: list::Pages,
    applied: patch::Applied,
    subscribers: Vec<Subscriber>,
    is_up: tokio::sync::watch::Sender<bool>,
}

impl Server {
    fn new(settings: Settings) -> Self {
        let mut server = Self {
            random: Xoshiro256PlusPlus::seed_from_u64(settings.seed),
            settings,
            clock: Clock::start(),
            store: Store::default(),
            watches: watch::Watches::default(),
            requests: Vec::new(),
            admission: None,
            kinds: kinds::Kinds::built_in(),
            pages: list::Pages::default(),
            applied: patch::Applied::default(),
            subscribers: Vec::new(),
            is_up: tokio::sync::watch::Sender::new(true),
        };
        let namespaces = ["default", "kube-system", "kube-public", "kube-node-lease"]
            .map(|name| (Kind::Namespace, json!({"metadata": {"name": name}})));
        let classes = [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)]
            .map(|(name, value)| (Kind::PriorityClass, json!({"metadata": {"name": name}, "value": value})));
        for (kind, object) in namespaces.into_iter().chain(classes) {
            server.create(kind, "", object).expect("the initial objects are valid");
        }
        server
    }

    /// Begins with the objects that exist.
    pub fn subscribe(&mut self, is_concerned: fn(&Change) -> bool) -> Changes {
        let (sender, changes) = mpsc::unbounded_channel();
        let subscriber = Subscriber { is_concerned, changes: sender };
        for object in self.store.everything() {
            let change = Change { old: None, object: object.clone(), is_removal: false };
            subscriber.tell(&Arc::new(change), Instant::now());
        }
        self.subscribers.push(subscriber);
        changes
    }

    pub fn start(&mut self) {
        self.is_up.send_replace(true);
    }

    pub fn stop(&mut self) {
        self.is_up.send_replace(false);
        self.watches.restart(self.store.version());
        self.pages = list::Pages::default();
    }

    /// Stops for good, which ends the controllers and schedulers.
    pub fn shut_down(&mut self) {
        self.stop();
        self.subscribers.clear();
        self.is_up = tokio::sync::watch::Sender::new(false);
    }
}

#[derive(Clone)]
pub(crate) struct SharedServer(Arc<Mutex<Server>>);

impl SharedServer {
    pub fn new(settings: Settings) -> Self {
        Self(Arc::new(Mutex::new(Server::new(settings))))
    }

    pub fn lock(&self) -> MutexGuard<'_, Server> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns false if it is shut down meanwhile.
    pub async fn wait_until_up(&self) -> bool {
        let mut is_up = self.lock().is_up.subscribe();
        is_up.wait_for(|is_up| *is_up).await.is_ok()
    }
}
