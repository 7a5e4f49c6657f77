//! Holds the features of third-party crates still while one package is built.
//!
//! Cargo unifies features over the selected packages only, so each `cargo test -p` would build its own
//! copy of tokio and of everything above it, the AWS SDK included. This crate depends on all that the
//! workspace uses: select it too, as `make test-crate` does, and one build serves every package.
