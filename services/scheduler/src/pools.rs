//! NodePools and their classes: which may launch, and why the others may not.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::api::DynamicObject;
use kube::core::DeserializeGuard;
use kube::{Resource, ResourceExt};
use tenon_cluster::translate;
use tenon_crds::conditions::{Finding, NODE_CLASS_READY, READY};
use tenon_crds::{Conditions, NodeClassRef, NodePool, NodePoolSpec, Normalised, annotations};
use tenon_model::Limits;

/// A NodePool, with all that follows from it alone.
pub struct Pool {
    pub object: NodePool,
    pub normalised: Normalised<NodePoolSpec>,
    pub hash: String,
    pub limits: Limits,
    /// What is wrong with its spec.
    pub fault: Option<String>,
}

impl Pool {
    /// `None` for a pool that does not even parse, which the index sets aside.
    pub fn read(guard: &DeserializeGuard<NodePool>) -> Option<Arc<Self>> {
        Some(Arc::new(Self::new(guard.0.as_ref().ok()?.clone())))
    }

    pub fn new(object: NodePool) -> Self {
        let translated = translate::pool(&object, Arc::default());
        Self {
            normalised: object.normalised(),
            hash: object.drift_hash(),
            fault: translated.as_ref().err().map(ToString::to_string),
            limits: translated.map(|pool| pool.limits).unwrap_or_default(),
            object,
        }
    }

    pub fn class_ref(&self) -> &NodeClassRef {
        &self.normalised.spec.template.spec.node_class_ref
    }

    /// Why no node may be launched from this pool, whatever its class offers.
    pub fn obstacle(&self, class: &Result<&Class, Unready>) -> Option<String> {
        if let Some(fault) = &self.fault {
            Some(format!("is invalid ({fault})"))
        } else if self.object.meta().deletion_timestamp.is_some() {
            Some("is being deleted".to_owned())
        } else if self.object.spec.replicas.is_some() {
            Some("is static, so pods do not grow it".to_owned())
        } else if tenon_cluster::Paused::of(&self.object).provisioning {
            Some(format!("is paused by its annotation {}", annotations::PAUSED))
        } else {
            class.as_ref().err().map(|unready| unready.message.clone())
        }
    }
}

pub fn declines_seats(object: &impl Resource) -> bool {
    object.annotations().get(annotations::USE_SEATS).is_some_and(|value| value.eq_ignore_ascii_case("false"))
}

/// A node class, as far as it can be read without knowing the cloud.
#[derive(Clone, Debug, Default)]
pub struct Class {
    pub generation: Option<i64>,
    pub deleting: bool,
    pub conditions: Conditions,
}

impl Class {
    pub fn read(class: &DynamicObject) -> Self {
        Self {
            generation: class.metadata.generation,
            deleting: class.metadata.deletion_timestamp.is_some(),
            conditions: serde_json::from_value(class.data["status"]["conditions"].clone())
                .unwrap_or_default(),
        }
    }
}

/// Why a pool's class cannot be used.
#[derive(Clone, Debug, PartialEq)]
pub struct Unready {
    pub reason: String,
    pub message: String,
}

impl Unready {
    pub fn finding(&self) -> Finding {
        Finding::no(NODE_CLASS_READY, &self.reason, &self.message)
    }
}

/// The class that `reference` names among those of the kind `(group, kind)`, if it is ready.
pub fn ready_class<'a>(
    reference: &NodeClassRef,
    (group, kind): (&str, &str),
    classes: &'a BTreeMap<String, Class>,
) -> Result<&'a Class, Unready> {
    let unready = |reason: &str, state: &str| Unready {
        reason: reason.to_owned(),
        message: format!("{} {} {state}", reference.kind, reference.name),
    };
    if reference.group != group || reference.kind != kind {
        return Err(unready("NodeClassNotFound", &format!("is not a {kind}.{group}")));
    }
    let class = classes.get(&reference.name).ok_or_else(|| unready("NodeClassNotFound", "does not exist"))?;
    if class.deleting {
        return Err(unready("NodeClassTerminating", "is being deleted"));
    }
    match class.conditions.get(READY).filter(|ready| ready.observed_generation == class.generation) {
        Some(ready) if ready.status == "True" => Ok(class),
        Some(ready) if ready.status == "False" => {
            Err(unready(&ready.reason, &format!("is not ready ({})", ready.message)))
        }
        _ => Err(unready("NodeClassReadinessUnknown", "has not been resolved yet")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_counts_only_while_it_is_ready_at_its_current_generation() {
        let reason = |finding: Finding, generation, deleting| {
            let mut class = Class { generation: Some(2), deleting, ..Class::default() };
            class.conditions.set(finding, Some(generation), jiff::Timestamp::UNIX_EPOCH);
            let classes = [("default".to_owned(), class)].into();
            let kind = ("karpenter.k8s.aws", "EC2NodeClass");
            assert!(ready_class(&NodeClassRef::ec2("other"), kind, &classes).is_err());
            assert!(ready_class(&NodeClassRef::ec2("default"), ("other", "Kind"), &classes).is_err());
            ready_class(&NodeClassRef::ec2("default"), kind, &classes).err().map(|unready| unready.reason)
        };
        assert_eq!(reason(Finding::yes(READY), 2, false), None);
        assert_eq!(reason(Finding::yes(READY), 1, false).unwrap(), "NodeClassReadinessUnknown");
        assert_eq!(reason(Finding::yes(READY), 2, true).unwrap(), "NodeClassTerminating");
        assert_eq!(reason(Finding::no(READY, "NoSubnets", ""), 2, false).unwrap(), "NoSubnets");
    }
}
