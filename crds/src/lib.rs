//! Karpenter-compatible custom resources.
