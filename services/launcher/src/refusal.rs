//! Why a claim is deleted before it has become a working node.

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    /// That of the claim's event.
    pub reason: &'static str,
    pub message: String,
    /// Whether any node of the pool might have failed so. The scheduler pauses a pool for such failures.
    pub blames_pool: bool,
}

impl Refusal {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), blames_pool: false }
    }

    pub fn blaming_pool(reason: &'static str, message: impl Into<String>) -> Self {
        Self { blames_pool: true, ..Self::new(reason, message) }
    }
}
