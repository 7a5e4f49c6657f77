//! Kubernetes objects folded into a compact index that yields snapshots.
