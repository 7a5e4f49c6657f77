//! Snapshot in, plan and reasons out.
