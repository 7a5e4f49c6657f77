//! The watches that feed an [`crate::Index`].

use std::convert::identity;
use std::fmt::Debug;
use std::time::Duration;

use backon::ExponentialBuilder;
use futures::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use k8s_openapi::api::apps::v1::{DaemonSet, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{Namespace, Node, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::CSINode;
use kube::api::{ApiResource, DynamicObject};
use kube::core::DeserializeGuard;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tenon_crds::{NodeClaim, NodeOverlay, NodePool};

use crate::lean::{FromParts, Lean};
use crate::{VolumeEvent, Volumes};

/// Whole objects wait in a bunch, and many bunches may be on their way at once.
const MOST_GATHERED: usize = 64;
const GATHERING: Duration = Duration::from_millis(20);
/// With kube's own back-off, a replica could stay blind for a minute after an outage.
const WATCH_RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_max_delay(Duration::from_secs(3)).with_jitter().without_max_times();

/// Custom resources are guarded, so that one which does not parse cannot fail the list of all the others.
#[derive(Debug)]
pub enum Event {
    Pod(Box<watcher::Event<Pod>>),
    Node(Box<watcher::Event<Node>>),
    NodeClaim(Box<watcher::Event<DeserializeGuard<NodeClaim>>>),
    NodePool(Box<watcher::Event<DeserializeGuard<NodePool>>>),
    NodeOverlay(Box<watcher::Event<DeserializeGuard<NodeOverlay>>>),
    DaemonSet(Box<watcher::Event<DaemonSet>>),
    ReplicaSet(Box<watcher::Event<ReplicaSet>>),
    StatefulSet(Box<watcher::Event<StatefulSet>>),
    Namespace(Box<watcher::Event<Namespace>>),
    CsiNode(Box<watcher::Event<CSINode>>),
    DisruptionBudget(Box<watcher::Event<PodDisruptionBudget>>),
    Volume(VolumeEvent),
}

/// `Event::from(object)` says that the object exists, for one that was not learnt of through the watch.
macro_rules! event_from {
    ($($kind:ty => $variant:expr, $wrap:expr;)*) => {$(
        impl From<$kind> for Event {
            fn from(object: $kind) -> Self {
                $variant(Box::new(watcher::Event::Apply($wrap(object))))
            }
        }
    )*};
}

event_from! {
    Pod => Event::Pod, identity;
    Node => Event::Node, identity;
    NodeClaim => Event::NodeClaim, guarded;
    NodePool => Event::NodePool, guarded;
    NodeOverlay => Event::NodeOverlay, guarded;
    DaemonSet => Event::DaemonSet, identity;
    ReplicaSet => Event::ReplicaSet, identity;
    StatefulSet => Event::StatefulSet, identity;
    Namespace => Event::Namespace, identity;
    CSINode => Event::CsiNode, identity;
    PodDisruptionBudget => Event::DisruptionBudget, identity;
}

fn guarded<K>(object: K) -> DeserializeGuard<K> {
    DeserializeGuard(Ok(object))
}

#[derive(Debug, thiserror::Error)]
#[error("cannot watch {resource}")]
pub struct WatchError {
    resource: String,
    source: Box<watcher::Error>,
}

impl WatchError {
    pub fn is_missing_kind(&self) -> bool {
        matches!(&*self.source, watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.code == 404)
    }
}

/// All that an index needs, as one stream. After an error it backs off and carries on.
///
/// Without `overlays`, or while their CRD is not installed, it reports that there are none.
pub fn watch(
    client: &Client,
    overlays: bool,
) -> impl Stream<Item = Result<Event, WatchError>> + Send + use<> {
    let no_overlays = || Ok(Event::NodeOverlay(Box::new(watcher::Event::InitDone)));
    let overlays = if overlays {
        let events = watch_all(client, "", Event::NodeOverlay).flat_map(move |event| {
            let none = event.as_ref().is_err_and(WatchError::is_missing_kind).then(no_overlays);
            stream::iter([event].into_iter().chain(none))
        });
        events.boxed()
    } else {
        stream::iter([no_overlays()]).boxed()
    };
    stream::select_all([
        watch_lean(client, "spec.nodeName!=", Event::Pod),
        watch_lean(client, "", Event::Node),
        watch_lean(client, "", Event::NodeClaim),
        watch_all(client, "", Event::NodePool),
        watch_all(client, "", Event::DaemonSet),
        watch_lean(client, "", Event::ReplicaSet),
        watch_all(client, "", Event::StatefulSet),
        watch_all(client, "", Event::Namespace),
        watch_all(client, "", Event::CsiNode),
        watch_all(client, "", Event::DisruptionBudget),
        Volumes::watch(client).map_ok(Event::Volume).boxed(),
        overlays,
    ])
}

/// The Nodes alone, with errors logged.
pub fn watch_nodes(client: &Client) -> impl Stream<Item = watcher::Event<Node>> + Send + use<> {
    logged(watch_lean(client, "", |event| *event))
}

/// The NodeClaims alone, with errors logged.
pub fn watch_claims(
    client: &Client,
) -> impl Stream<Item = watcher::Event<DeserializeGuard<NodeClaim>>> + Send + use<> {
    logged(watch_lean(client, "", |event| *event))
}

/// The node classes of one kind. After an error it backs off and carries on.
pub fn watch_classes(
    client: &Client,
    kind: &ApiResource,
) -> impl Stream<Item = Result<watcher::Event<DynamicObject>, WatchError>> + Send + use<> {
    let resource = kind.plural.clone();
    watcher(Api::all_with(client.clone(), kind), watcher::Config::default())
        .backoff(watcher::ExponentialBackoff::from(WATCH_RETRIES))
        .map_err(move |error| WatchError { resource: resource.clone(), source: Box::new(error) })
}

/// A watch's events a moment's worth at a time, with its errors logged.
///
/// Handing each event to another thread costs about as much as parsing it, and on a busy machine the wait for
/// that thread would make the watch fall behind.
pub fn gathered<T>(events: impl Stream<Item = Result<T, WatchError>>) -> impl Stream<Item = Vec<T>> {
    tokio_stream::StreamExt::chunks_timeout(logged(events), MOST_GATHERED, GATHERING)
}

fn logged<T>(events: impl Stream<Item = Result<T, WatchError>>) -> impl Stream<Item = T> {
    let warn = |error: WatchError| tracing::warn!("{error}: {}", error.source);
    events.filter_map(move |event| std::future::ready(event.map_err(warn).ok()))
}

/// Like [`watch_all`], for the kinds that a cluster has many of.
pub(crate) fn watch_lean<K, E: 'static>(
    client: &Client,
    fields: &str,
    wrap: fn(Box<watcher::Event<K>>) -> E,
) -> BoxStream<'static, Result<E, WatchError>>
where
    K: FromParts + Clone + Debug + Send + 'static,
{
    watch_all::<Lean<K>, _>(client, fields, |event| Lean::unwrap_event(*event))
        .map_ok(move |event| wrap(Box::new(event)))
        .boxed()
}

/// Watches the objects of a kind that the field selector picks, in every namespace.
pub(crate) fn watch_all<K, E: 'static>(
    client: &Client,
    fields: &str,
    wrap: fn(Box<watcher::Event<K>>) -> E,
) -> BoxStream<'static, Result<E, WatchError>>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    watcher(Api::<K>::all(client.clone()), watcher::Config::default().fields(fields))
        .backoff(watcher::ExponentialBackoff::from(WATCH_RETRIES))
        .map_ok(move |event| wrap(Box::new(event)))
        .map_err(|error| WatchError { resource: K::plural(&()).into_owned(), source: Box::new(error) })
        .boxed()
}
