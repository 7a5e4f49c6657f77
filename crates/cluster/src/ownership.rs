//! Which NodePools and NodeClaims are Tenon's. The others belong to another controller, such as EKS Auto Mode, and
//! neither they nor their Nodes get any write.
//!
//! The answer follows from the object and from Tenon's settings alone. So it is the same on every replica from its
//! start, and does not change while a provider is down or its CRD is missing.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::api::ApiResource;
use kube::core::DeserializeGuard;
use tenon_crds::{NodeClaim, NodeClassRef, NodePool};
use tenon_model::GroupKind;

use crate::translate;

#[derive(Debug, Clone, Default)]
pub enum Ownership {
    /// For planning from files, which writes nothing and has no providers to go by.
    #[default]
    Everything,
    /// The kinds of node class that Tenon's providers serve.
    Kinds(Arc<BTreeSet<GroupKind>>),
}

/// A NodePool or a NodeClaim.
pub trait HasClass {
    /// `None` for a pool that names no class. Only Tenon accepts such a pool.
    fn class(&self) -> Option<NodeClassRef>;
}

impl HasClass for NodePool {
    fn class(&self) -> Option<NodeClassRef> {
        (!self.is_classless()).then(|| self.normalised().spec.template.spec.node_class_ref)
    }
}

impl HasClass for NodeClaim {
    fn class(&self) -> Option<NodeClassRef> {
        Some(self.spec.node_class_ref.clone())
    }
}

/// Lets a caller ask about an object of which it could read no more than the class.
impl HasClass for NodeClassRef {
    fn class(&self) -> Option<NodeClassRef> {
        Some(self.clone())
    }
}

impl Ownership {
    pub fn of_kinds(kinds: &[ApiResource]) -> Self {
        Self::Kinds(Arc::new(kinds.iter().map(|kind| GroupKind::new(&kind.group, &kind.kind)).collect()))
    }

    /// The kind of the object's class, if no provider serves it.
    pub fn foreign_kind(&self, object: &impl HasClass) -> Option<GroupKind> {
        let Self::Kinds(served) = self else { return None };
        let kind = translate::class_name(&object.class()?).provider;
        (!served.contains(&kind)).then_some(kind)
    }

    pub fn owns(&self, object: &impl HasClass) -> bool {
        self.foreign_kind(object).is_none()
    }

    /// A watched object, if it is known to be Tenon's. One that does not parse is not.
    pub fn own<'a, K: HasClass>(&self, watched: &'a DeserializeGuard<K>) -> Option<&'a K> {
        watched.0.as_ref().ok().filter(|object| self.owns(*object))
    }
}

/// Whose a pool, claim or node with this kind of class is, as a clause for users.
pub fn describe_foreign(kind: &GroupKind) -> String {
    format!(
        "is left to the controller of {kind}, since no provider serves that kind (see --providers and --plugins)"
    )
}
