//! The harness of the end-to-end tests.
//!
//! A test starts a [`Cluster`], acts on it as a user would, and waits with [`eventually`]. Whatever goes wrong
//! here panics, and a cluster that is dropped by a panic prints its objects and the ends of its logs.
//!
//! The simulated cloud and kubelets run on the test's runtime, so use `#[tokio::test(flavor = "multi_thread")]`.

mod certificates;
mod cluster;
mod diagnostics;
mod history;
mod wait;

pub use certificates::certificates;
pub use cluster::{Cluster, quick_settings, turn};
pub use history::{Change, History};
pub use wait::{eventually, within_deadline};

/// An EC2NodeClass and a NodePool, both named `default`, that launch on-demand nodes of 2 to 32 CPUs and never consolidate.
pub const DEFAULT_POOL: &str = include_str!("../fixtures/default-pool.yaml");

/// The Deployment `inflate`, at 0 replicas of 1 CPU each.
pub const INFLATE: &str = include_str!("../fixtures/inflate.yaml");
