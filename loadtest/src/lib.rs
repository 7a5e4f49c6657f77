//! A real Kubernetes control plane with a simulated cloud and kubelets.

mod control_plane;
mod process;
mod tools;

pub use control_plane::{ControlPlane, ControlPlaneSettings};
pub use process::log_tail;
