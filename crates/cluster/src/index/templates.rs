//! What the successor of a pod will request. A pod that was resized in place no longer tells: its template does.

use std::sync::Arc;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::Resource;
use kube::runtime::watcher;
use tenon_model::{Resources, Shape};

use super::pod_record::PodRecord;
use super::{Changed, Index};
use crate::store::{Key, Store, qualified_name};
use crate::translate::{self, ContainerRequests};

/// What the template of a ReplicaSet or StatefulSet requests.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct TemplateRequests {
    total: Resources,
    containers: ContainerRequests,
}

impl TemplateRequests {
    /// A template that cannot be read tells nothing, so its pods count as they are.
    fn read(template: &PodTemplateSpec) -> Option<Self> {
        let spec = template.spec.as_ref()?;
        let total = translate::total_requests(spec, None).ok()?;
        Some(Self { total, containers: translate::by_container(spec, None).ok()? })
    }

    /// The pod's requests, with no container smaller than here. What admission added, such as a sidecar, stays.
    fn raise(&self, requests: &Resources, containers: &ContainerRequests) -> Resources {
        let mut raised = requests.clone();
        for (name, current) in containers {
            if let Some((_, wanted)) = self.containers.iter().find(|(other, _)| other == name) {
                let mut larger = current.clone();
                larger.raise_to(wanted);
                larger -= current;
                raised += &larger;
            }
        }
        raised.raise_to(&self.total);
        raised
    }
}

/// Keeps the template under the name that its pods give as their controller, and returns the names that changed.
pub(super) fn fold<K: Resource<DynamicType = ()>>(
    store: &mut Store<TemplateRequests>,
    event: watcher::Event<K>,
    template: impl Fn(&K) -> Option<&PodTemplateSpec>,
) -> Vec<Key> {
    let key = |object: &K| format!("{} {}", K::kind(&()), qualified_name(object));
    let changes = store.fold_by(event, key, |object| Ok(template(object).and_then(TemplateRequests::read)));
    changes.into_iter().map(|change| change.key).collect()
}

impl Index {
    pub(super) fn note_new_templates(&mut self, controllers: &[Key]) -> Changed {
        let nodes = controllers.iter().flat_map(|controller| self.pods.nodes_with_resized(controller));
        let nodes: Vec<Key> = nodes.map(Key::from).collect();
        nodes.iter().for_each(|node| self.tenancies.forget(node));
        Changed::Nodes.when(self.revise(&nodes))
    }

    /// `None` if the successor needs no more than the pod.
    pub(super) fn larger_successor(&self, pod: &PodRecord, shape: &Shape) -> Option<Arc<Shape>> {
        let (containers, controller) = (pod.resized.as_ref()?, pod.standing.controller.as_ref()?);
        let template = self.replica_sets.get(controller).or_else(|| self.stateful_sets.get(controller))?;
        let requests = template.raise(&shape.requests, containers);
        (requests != shape.requests).then(|| Arc::new(Shape { requests, ..shape.clone() }))
    }
}
