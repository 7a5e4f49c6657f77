//! A real Kubernetes control plane with a simulated cloud and kubelets.

pub mod cloud;
mod control_plane;
mod kubelet;
mod process;
mod sandbox;
mod tools;

pub use control_plane::{ControlPlane, ControlPlaneSettings};
pub use kubelet::{BootDelay, is_ready};
pub use process::log_tail;
pub use sandbox::{Sandbox, SandboxSettings, Service};
