//! A service's handle on its replica.

use std::fmt::Debug;
use std::sync::Arc;

use actix::{Actor, Addr, Context, Handler, Message};
use futures::{Stream, StreamExt};
use kube::runtime::watcher;
use kube::{Api, Client, Resource};
use prometheus_client::registry::Metric;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio_stream::wrappers::WatchStream;
use tokio_util::sync::CancellationToken;

use crate::replica::Shared;
use crate::{
    Changed, Events, FeatureGates, Leadership, MayAct, Members, Readiness, Service, Shard, Watched, actor,
    election,
};

/// All that a service needs from its process. Cheap to clone, and usable from any thread.
#[derive(Clone)]
pub struct Runtime {
    pub(crate) service: Service,
    pub(crate) client: Client,
    pub(crate) shared: Arc<Shared>,
}

impl Runtime {
    /// A client with this service's own rate limit. It retries nothing.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub fn events(&self) -> Events {
        self.shared.events.clone()
    }

    pub fn feature_gates(&self) -> FeatureGates {
        self.shared.settings.feature_gates
    }

    /// Adds a metric to `/metrics`. A counter gets the suffix `_total` by itself.
    pub fn register_metric(&self, name: &str, help: &str, metric: impl Metric) {
        self.shared.health.register_metric(name, help, metric);
    }

    /// Holds `/readyz` back until the returned handle is set.
    pub fn readiness(&self, name: &'static str) -> Readiness {
        self.shared.health.readiness(name)
    }

    /// Cancelled when the replica starts to stop.
    pub fn stopping(&self) -> CancellationToken {
        self.shared.tasks.stopping.child_token()
    }

    /// Whether Tenon may change anything at all. Check it before every write.
    pub fn may_act(&self) -> watch::Receiver<MayAct> {
        self.shared.peers.may_act.clone()
    }

    /// Whether this replica is set to change nothing. [`Self::may_act`] is then never true.
    pub fn is_shadow(&self) -> bool {
        self.shared.settings.shadow
    }

    /// The live replicas, and which of them leads.
    pub fn members(&self) -> watch::Receiver<Members> {
        self.shared.peers.members.clone()
    }

    /// This replica's share of this service's work. It owns nothing until it has seen its own Lease.
    pub fn shard(&self) -> watch::Receiver<Shard> {
        let (service, id) = (self.service, self.shared.id.clone());
        let (shard, receiver) = watch::channel(Shard::default());
        let mut members = WatchStream::new(self.members());
        self.spawn("shard", async move {
            while let Some(members) = members.next().await {
                crate::tasks::publish(&shard, members.shard(service, &id));
            }
        });
        receiver
    }

    /// Stands for election as the leading scheduler, until the replica stops. Call it once.
    pub fn elect(&self) -> Leadership {
        election::stand(&self.shared, election::LEADER_LEASE)
    }

    /// Stands for election on a Lease of the service's own, until the replica stops. Call it once for each Lease.
    pub fn elect_on(&self, lease: &str) -> Leadership {
        election::stand(&self.shared, lease)
    }

    /// Runs a task on the shared thread pool until it ends or the replica stops. A panic stops the replica.
    pub fn spawn(&self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        self.shared.tasks.spawn(name, task);
    }

    /// Starts an actor on a thread of its own, with a bounded mailbox.
    ///
    /// An actor that panics or stops has lost state that only fresh watches can rebuild. So the replica then
    /// hands over its leases and exits with an error, to be started again.
    pub fn supervise<A>(
        &self,
        name: &'static str,
        build: impl FnOnce(&mut Context<A>) -> A + Send + 'static,
    ) -> Addr<A>
    where
        A: Actor<Context = Context<A>>,
    {
        actor::supervise(&self.shared.tasks, name, build)
    }

    /// Sends a stream's items to an actor, each after the last was handled, so a busy actor slows the stream.
    pub fn forward<A, M>(&self, messages: impl Stream<Item = M> + Send + 'static, actor: &Addr<A>)
    where
        A: Actor<Context = Context<A>> + Handler<M>,
        M: Message<Result = ()> + Send + 'static,
    {
        self.spawn(std::any::type_name::<M>(), actor::forward(messages, actor.clone().recipient()));
    }

    /// Forwards a [`watch()`](crate::watch) of Kubernetes objects to an actor.
    pub fn feed<A, K>(&self, api: Api<K>, config: watcher::Config, actor: &Addr<A>)
    where
        A: Actor<Context = Context<A>> + Handler<Watched<K>>,
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        self.forward(actor::watch(api, config).map(Watched), actor);
    }

    /// Forwards a value to an actor, now and whenever it changes. A busy actor sees only the latest.
    pub fn follow<A, T>(&self, value: watch::Receiver<T>, actor: &Addr<A>)
    where
        A: Actor<Context = Context<A>> + Handler<Changed<T>>,
        T: Clone + Send + Sync + 'static,
    {
        self.forward(WatchStream::new(value).map(Changed), actor);
    }
}
