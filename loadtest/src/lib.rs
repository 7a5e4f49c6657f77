//! A real Kubernetes control plane with a simulated cloud and kubelets.

mod chaos;
pub mod cloud;
mod control_plane;
mod kubelet;
mod port;
mod process;
mod sandbox;
mod tools;

pub use control_plane::{ApiRequest, ControlPlane, ControlPlaneSettings};
pub use kubelet::{BootDelay, is_ready, local_address};
pub use nix::sys::signal::Signal;
pub use process::log_tail;
pub use sandbox::{Replica, Sandbox, SandboxSettings, Service};
pub use tools::{helm, tenon, tool};
