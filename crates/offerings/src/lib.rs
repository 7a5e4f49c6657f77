//! Follows what the launchers can launch, and what the cloud has refused them.
//!
//! Whoever plans forwards [`follow`] to its actor, gives each catalog to its index, and shows every update to an
//! [`OfferingHealth`].

mod follow;
mod health;

pub use follow::{Offered, follow};
pub use health::{AccountLimit, OfferingHealth, Refusal};
pub use tenon_proto::launcher::v1::CapacityErrorKind;
