//! Resources, requirements, pod shapes, offerings and snapshots.
