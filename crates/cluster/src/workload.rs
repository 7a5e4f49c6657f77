//! What a pod belongs to, as its owner and its labels tell.

use std::fmt;

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;
use kube::{Resource, ResourceExt};

/// The labels by whose value a controller names its ReplicaSets, each with the controller's kind.
const TEMPLATE_HASHES: [(&str, &str); 2] =
    [("pod-template-hash", "Deployment"), ("rollouts-pod-template-hash", "Rollout")];
const STATEFUL_SET_REVISION: &str = "controller-revision-hash";

/// The controller of a pod. For a pod of a Deployment's ReplicaSet, that is the Deployment.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Workload {
    pub namespace: String,
    pub name: String,
    pub kind: String,
}

impl Workload {
    /// `None` for a pod without an owner.
    pub fn of(pod: &Pod) -> Option<Self> {
        let owners = pod.owner_references();
        let owner = owners.iter().find(|owner| owner.controller == Some(true)).or(owners.first())?;
        let behind_replica_set = |(label, kind): (&str, &'static str)| {
            let name = owner.name.strip_suffix(pod.labels().get(label)?)?.strip_suffix('-')?;
            (owner.kind == "ReplicaSet").then_some((kind, name))
        };
        let (kind, name) =
            TEMPLATE_HASHES.into_iter().find_map(behind_replica_set).unwrap_or((&owner.kind, &owner.name));
        let namespace = pod.namespace().unwrap_or_else(|| "default".to_owned());
        Some(Self { namespace, name: name.to_owned(), kind: kind.to_owned() })
    }

    /// The workload of its pods.
    pub(crate) fn of_replica_set(set: &ReplicaSet) -> Self {
        let mut owners = set.owner_references().iter();
        match owners.find(|owner| TEMPLATE_HASHES.iter().any(|(_, kind)| owner.kind == *kind)) {
            Some(owner) => Self { name: owner.name.clone(), kind: owner.kind.clone(), ..Self::itself(set) },
            None => Self::itself(set),
        }
    }

    pub(crate) fn itself<K: Resource<DynamicType = ()>>(object: &K) -> Self {
        let namespace = object.namespace().unwrap_or_else(|| "default".to_owned());
        Self { namespace, name: object.name_any(), kind: K::kind(&()).into_owned() }
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// Which template of its workload a pod with these labels was made from.
pub(crate) fn revision(labels: &tenon_model::Labels) -> Option<&String> {
    let keys = TEMPLATE_HASHES.into_iter().map(|(label, _)| label).chain([STATEFUL_SET_REVISION]);
    keys.into_iter().find_map(|key| labels.get(key))
}
