//! The pods that have no node, for a reader that the batchers do not serve.

use std::sync::Arc;

use futures::stream::Stream;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::watcher;
use kube::{Client, ResourceExt};
use tenon_model::Demand;

use crate::demands::demands;
use crate::store::{Store, qualified_name};
use crate::watch::watch_lean;
use crate::{Shapes, Volumes, WatchError, Workload, pods, translate};

/// The unbound pods of a cluster. Add their [`Self::demands`] to a fleet, so that no move takes their room.
///
/// Those that kube-scheduler has yet to look at count too: they are the successors of evicted pods.
#[derive(Debug, Default)]
pub struct PendingPods {
    pods: Store<PendingPod>,
    shapes: Shapes,
}

#[derive(Debug, PartialEq)]
struct PendingPod {
    shape: Arc<tenon_model::Shape>,
    volume_claims: Vec<String>,
    /// `None` for a Job's pod, which may well wait for its turn.
    replica_of: Option<Workload>,
    created: Timestamp,
}

/// Passes over the pods that have a node.
impl<'a> FromIterator<&'a Pod> for PendingPods {
    fn from_iter<I: IntoIterator<Item = &'a Pod>>(all: I) -> Self {
        let mut pending = Self::default();
        for pod in all.into_iter().filter(|pod| pods::node_name(pod).is_none()) {
            pending.apply(watcher::Event::Apply(pod.clone()));
        }
        pending
    }
}

impl PendingPods {
    /// The events to [`Self::apply`]. After an error the stream backs off and carries on.
    pub fn watch(
        client: &Client,
    ) -> impl Stream<Item = Result<Box<watcher::Event<Pod>>, WatchError>> + Send + use<> {
        watch_lean(client, "spec.nodeName=", std::convert::identity)
    }

    /// Returns whether the demands may have changed.
    pub fn apply(&mut self, event: watcher::Event<Pod>) -> bool {
        let read = |pod: &Pod| {
            let is_gated =
                pod.spec.iter().any(|spec| spec.scheduling_gates.iter().flatten().next().is_some());
            let waits = pods::node_name(pod).is_none() && pods::is_active(pod) && pods::is_reschedulable(pod);
            let shape = (waits && !is_gated).then(|| translate::pod_shape(pod).ok()).flatten();
            Ok(shape.map(|shape| PendingPod {
                shape: self.shapes.intern(shape),
                volume_claims: pods::volume_claims(pod),
                replica_of: Workload::of(pod).filter(|_| !pods::runs_to_completion(pod)),
                created: pod.creation_timestamp().map_or(Timestamp::MIN, |time| time.0),
            }))
        };
        !self.pods.fold_by(event, qualified_name, read).is_empty()
    }

    /// The workload and the creation time of each pod that a workload is short of.
    pub(crate) fn replicas(&self) -> impl Iterator<Item = (&Workload, Timestamp)> {
        self.pods.values().filter_map(|pod| Some((pod.replica_of.as_ref()?, pod.created)))
    }

    pub fn is_synced(&self) -> bool {
        self.pods.is_synced()
    }

    /// Pods that could not start on any node, as for a missing volume, ask for nothing.
    pub fn demands(&self, volumes: &Volumes) -> Vec<Demand> {
        demands(self.pods.values().filter_map(|pod| volumes.attached(&pod.shape, &pod.volume_claims).ok()))
    }
}
