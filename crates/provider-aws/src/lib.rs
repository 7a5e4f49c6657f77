//! Nodes on Amazon EC2.

mod catalog;
mod family;
#[cfg(test)]
mod fixtures;

pub use catalog::{CatalogError, class_labels, offline_catalog};
