//! The node labels that planning gives a meaning to.

use std::collections::BTreeMap;

pub type Labels = BTreeMap<String, String>;

pub const ARCH: &str = "kubernetes.io/arch";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const INITIALIZED: &str = "karpenter.sh/initialized";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const NODE_POOL: &str = "karpenter.sh/nodepool";
pub const OS: &str = "kubernetes.io/os";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const REGISTERED: &str = "karpenter.sh/registered";
pub const ZONE: &str = "topology.kubernetes.io/zone";

/// Not a label: the key under which a `matchFields` requirement on the node's name is kept.
pub const NODE_NAME: &str = "metadata.name";

/// Not a label: a key that has the value `true` on a node until it is initialised.
pub const NODE_IS_NEW: &str = "(new node)";

/// The stable key for a deprecated or driver-specific one, and any other key as it is.
pub fn canonical_key(key: &str) -> &str {
    match key {
        "beta.kubernetes.io/arch" => ARCH,
        "beta.kubernetes.io/os" => OS,
        "beta.kubernetes.io/instance-type" => INSTANCE_TYPE,
        "failure-domain.beta.kubernetes.io/region" => REGION,
        "failure-domain.beta.kubernetes.io/zone" | "topology.ebs.csi.aws.com/zone" => ZONE,
        _ => key,
    }
}
