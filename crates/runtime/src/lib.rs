//! Supervision, leases and shards, gRPC plumbing and telemetry.
