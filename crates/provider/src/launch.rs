//! Launching a group of identical claims.

use std::time::Duration;

use tenon_model::{Labels, OfferingScope, Requirements, Resources, Taint};

/// What the claims of one launch have in common.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LaunchRequest {
    /// Never reused. At most 64 ASCII characters.
    pub launch_id: String,
    /// How many claims the launch was planned with, also when some of them are gone.
    pub count: u32,
    pub node_pool: String,
    /// The claims' requirements, which name the instance types, zones and capacity types to choose from.
    pub requirements: Requirements,
    /// What each instance's allocatable resources must hold.
    pub requests: Resources,
    /// The labels that each node registers with. Nothing here may differ between the claims.
    pub labels: Labels,
    /// The claims' taints and start-up taints. The provider adds `karpenter.sh/unregistered`.
    pub taints: Vec<Taint>,
    /// Instance types, best first, if the plan's prices were not the cloud's. Empty leaves it to the cloud.
    pub preferred_types: Vec<String>,
    /// Whether a NodeOverlay added extended resources, which the provider then cannot check.
    pub capacity_overlaid: bool,
    /// Whether the plan has fewer choices than the pool's `minValues` ask for.
    pub min_values_relaxed: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct LaunchOutcome {
    /// Ordered by id, and possibly fewer than asked for, or none. The launch will bring no more.
    pub instances: Vec<LaunchedInstance>,
    /// What the cloud refused, also if other offerings filled the launch.
    pub capacity_errors: Vec<CapacityError>,
    /// The same, where the cause lies with the class, so that others can still have those offerings.
    pub class_errors: Vec<CapacityError>,
    /// The cloud's words for a refusal that the next launch will get around by itself.
    pub setback: Option<String>,
    /// Whether a limit on the rate of launches cut this one short. That says nothing about any offering.
    pub throttled: bool,
}

/// What a claim records about its instance.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LaunchedInstance {
    pub provider_id: String,
    pub image_id: String,
    /// Those of the instance type, the offering and the class.
    pub labels: Labels,
    pub annotations: Labels,
    pub capacity: Resources,
    pub allocatable: Resources,
}

/// Offerings that cannot be had for now. A quota error covers those that do not fit in what is left of it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct CapacityError {
    pub scope: OfferingScope,
    pub kind: CapacityErrorKind,
    /// The cloud's own name for the error.
    pub code: String,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CapacityErrorKind {
    /// A smaller launch may still fit.
    Quota,
    SoldOut,
    /// By a policy, or by the account's plan. Waiting does not help.
    Forbidden,
}

/// The least that the launcher waits for a provider's machines, whatever its own timeouts are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Patience {
    /// For a launch to settle, once it has been answered with [`Error::LaunchUnsettled`](crate::Error). One that
    /// only ever fails gets no more time, so that its pods can go to a provider that works.
    pub launch: Duration,
    /// From there until its Node has registered.
    pub registration: Duration,
}
