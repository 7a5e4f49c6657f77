use std::fmt::Display;

use tenon_crds::Invalid;

/// A field that cannot be used as it is written.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{field}{}{cause}", if field.is_empty() { "" } else { ": " })]
pub struct FieldError {
    /// A path such as `spec.containers[0].resources`, or empty where the cause speaks for the whole object.
    pub field: String,
    pub cause: String,
}

impl FieldError {
    pub fn new(field: impl Into<String>, cause: impl Display) -> Self {
        Self { field: field.into(), cause: cause.to_string() }
    }

    /// The same error, as seen from the object that holds the field under `parent`.
    pub fn within(self, parent: &str) -> Self {
        let separator = if self.field.is_empty() { "" } else { "." };
        Self { field: format!("{parent}{separator}{}", self.field), cause: self.cause }
    }
}

/// Reads every item of an optional list. An error gains the item's path.
pub(crate) fn read_each<'a, T: 'a, U>(
    field: &str,
    items: impl IntoIterator<Item = &'a Vec<T>>,
    mut read: impl FnMut(&'a T) -> Result<U, FieldError>,
) -> Result<Vec<U>, FieldError> {
    let numbered = items.into_iter().flatten().enumerate();
    numbered.map(|(at, item)| read(item).map_err(|error| error.within(&format!("{field}[{at}]")))).collect()
}

/// Why no node is planned for a pod, whatever the pools offer. `Display` gives the text for its event.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unplannable {
    #[error(transparent)]
    Invalid(#[from] FieldError),
    #[error("it has resource claims, and Tenon does not plan for dynamic resource allocation")]
    ResourceClaims,
    #[error("PersistentVolumeClaim {claim} {problem}")]
    Volume { claim: String, problem: String },
}

/// An object that is left out of planning until it changes.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{kind} {name}: {error}")]
pub struct SetAside {
    pub kind: String,
    /// `namespace/name` for a namespaced object.
    pub name: String,
    pub error: FieldError,
}

impl From<Invalid> for FieldError {
    fn from(invalid: Invalid) -> Self {
        Self::new("", invalid)
    }
}
