//! A real Kubernetes control plane with a simulated cloud and kubelets, and the load tests that run on it.

pub mod azure;
mod chaos;
mod checked_sandbox;
mod checks;
pub mod cloud;
pub mod cluster_api;
mod control_plane;
mod controller;
mod delay;
mod kubelet;
mod observe;
mod port;
mod process;
mod rehearsal;
mod run;
mod sandbox;
mod scenario;
mod tls;
mod tools;

pub use chaos::{Admission, AdmissionFault};
pub use checked_sandbox::CheckedSandbox;
pub use control_plane::{ApiRequest, ControlPlane, ControlPlaneSettings};
pub use controller::Layout;
pub use delay::DelayRange;
pub use kubelet::{Alteration, MachineSpec, Machines, PoweredMachine, is_ready, local_address};
pub use nix::sys::signal::Signal;
pub use process::log_tail;
pub use rehearsal::{FAULT_SOCKET, Injection, Rehearsal, inject};
pub use run::{ClusterTest, Estimate, OtherController, SandboxTest};
pub use sandbox::{Replica, Sandbox, SandboxSettings, Service};
pub use scenario::Scenario;
pub use tools::{helm, tenon, tool};
