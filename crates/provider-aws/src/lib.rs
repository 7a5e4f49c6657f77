//! Nodes on Amazon EC2.
//!
//! `catalog` and most of `launch` are pure: they turn a class and facts about the region into instance types,
//! user data and requests. The other modules fetch those facts and send those requests.

mod account;
mod addresses;
mod batch;
mod catalog;
mod class;
mod cluster;
mod diagnosis;
mod digest;
mod drift;
mod error;
mod family;
#[cfg(test)]
mod fixtures;
mod http;
mod instances;
mod launch;
mod market;
mod memo;
mod notices;
mod pacing;
mod provider;
mod reserved;
mod settings;
mod spans;
mod tags;
mod zonal_shift;

pub use account::ConnectError;
pub use catalog::{CatalogError, CatalogFile, CatalogFileError, OfflineTable, class_labels, offline_catalog};
pub use market::{ExportError, ExportSettings};
pub use notices::{AwsNotices, NoticeSettings};
pub use provider::AwsProvider;
pub use settings::Settings;
