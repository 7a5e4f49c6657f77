//! Kubernetes objects, translated into the model and folded into a compact index that yields snapshots.
//!
//! Only [`watch`] and [`Volumes::watch`] do I/O. Everything else is synchronous and reads no clock.

mod error;
mod index;
mod interruptions;
pub mod moves;
pub mod pods;
mod policy;
pub mod seats;
mod shapes;
mod store;
pub mod translate;
mod volumes;
mod watch;

pub use error::{FieldError, SetAside, Unplannable};
pub use index::{Changed, DisplacedPod, Index, Usage};
pub use interruptions::Interruptions;
pub use policy::PolicyArgs;
pub use shapes::Shapes;
pub use volumes::{VolumeEvent, Volumes};
pub use watch::{Event, WatchError, watch};
