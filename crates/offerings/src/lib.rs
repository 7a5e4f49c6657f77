//! Follows what the launchers can launch, and what the cloud has refused them.
//!
//! Whoever plans forwards [`follow`] to its actor, gives each catalog to its index, and keeps the refusals in an
//! [`Unavailable`].

mod classes;
mod follow;
mod unavailable;

pub use follow::{Offered, follow};
pub use unavailable::Unavailable;
