//! Why a pod is pending, why a node stays, and the same for a whole workload or pool.

pub mod node;
pub mod pod;
pub mod pool;
pub mod workload;

use std::fmt::Display;

use tenon_overview::first_few;
use tonic::Status;

/// The one thing that a name stands for, of all that have it. `describe` gives each one's full name.
fn only_match<T, Name: Display>(
    mut found: Vec<T>,
    wanted: &str,
    describe: impl Fn(&T) -> Name,
) -> tonic::Result<T> {
    if found.len() > 1 {
        let names = Vec::from_iter(found.iter().map(|each| describe(each).to_string()));
        return Err(Status::invalid_argument(format!(
            "{wanted} is ambiguous: it may be {}",
            first_few(&names)
        )));
    }
    found.pop().ok_or_else(|| Status::not_found(format!("there is no {wanted}")))
}
