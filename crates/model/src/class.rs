//! Which node class, and so which provider, something belongs to.

use std::fmt;

use crate::{Offering, OfferingScope, Pool};

/// A kind of node class. One provider serves each, so it also stands for that provider.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKind {
    pub group: String,
    pub kind: String,
}

impl GroupKind {
    pub fn new(group: impl Into<String>, kind: impl Into<String>) -> Self {
        Self { group: group.into(), kind: kind.into() }
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.kind, self.group)
    }
}

/// A node class. Its name alone will not do, since each kind may have a class `default`.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClassName {
    pub provider: GroupKind,
    pub name: String,
}

impl fmt::Display for ClassName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.provider.kind, self.name)
    }
}

/// Some offerings of one provider. Another's may have the same types, zones and capacity types.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProviderScope {
    /// `None` if it is not known, which matches every provider.
    pub provider: Option<GroupKind>,
    /// Set if only the pools of the node class with this name are concerned.
    pub class: Option<String>,
    pub offerings: OfferingScope,
}

impl ProviderScope {
    pub fn covers(&self, pool: &Pool, instance_type: &str, offering: &Offering) -> bool {
        self.offerings.covers(instance_type, offering) && self.concerns(pool)
    }

    pub fn concerns(&self, pool: &Pool) -> bool {
        self.provider.as_ref().is_none_or(|provider| *provider == pool.provider)
            && self.class.as_ref().is_none_or(|class| *class == pool.class)
    }
}

impl From<OfferingScope> for ProviderScope {
    fn from(offerings: OfferingScope) -> Self {
        Self { provider: None, class: None, offerings }
    }
}
