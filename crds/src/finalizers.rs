//! Finalizer names.

/// On NodeClaims and Nodes.
pub const TERMINATION: &str = "karpenter.sh/termination";
/// On EC2NodeClasses.
pub const EC2_NODE_CLASS: &str = "karpenter.k8s.aws/termination";
