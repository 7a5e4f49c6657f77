//! The node labels that planning gives a meaning to, and what Kubernetes accepts as a label.

use std::collections::BTreeMap;

pub type Labels = BTreeMap<String, String>;

const MAX_NAME_LENGTH: usize = 63;
const MAX_DOMAIN_LENGTH: usize = 253;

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

/// Whether the key's value is a node's own name, which no other node has.
pub fn names_node(key: &str) -> bool {
    key == HOSTNAME || key == NODE_NAME
}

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

/// Whether it can be the key of a label, an annotation or a taint, or the name of a resource.
pub fn is_key(text: &str) -> bool {
    match text.split_once('/') {
        Some((domain, name)) => is_domain(domain) && is_name(name),
        None => is_name(text),
    }
}

pub fn is_value(text: &str) -> bool {
    text.is_empty() || is_name(text)
}

/// Whether it is a label value that is not empty. The part of a key after the slash has the same form.
pub fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME_LENGTH && is_made_of(text, "-_.")
}

/// Whether it is a DNS subdomain, as the part of a key before the slash has to be.
pub fn is_domain(text: &str) -> bool {
    text.len() <= MAX_DOMAIN_LENGTH
        && !text.contains(|c: char| c.is_ascii_uppercase())
        && text.split('.').all(|part| is_made_of(part, "-"))
}

/// Letters and digits, with `punctuation` only between them.
fn is_made_of(text: &str, punctuation: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text.chars().all(|c| is_alphanumeric(c) || punctuation.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_a_name_with_an_optional_domain() {
        for key in ["a", "Team_1.x", "nvidia.com/gpu", &"a".repeat(63)] {
            assert!(is_key(key), "{key}");
        }
        for key in ["", "-a", "a b", "é", "/a", "a/", "a/b/c", "Upper.com/a", "a..b/c", &"a".repeat(64)] {
            assert!(!is_key(key), "{key}");
        }
    }

    #[test]
    fn a_value_may_be_empty_but_has_no_domain() {
        assert!(is_value("") && is_value("Team_1.x"));
        assert!(!is_value("example.com/a") && !is_value("a-") && !is_value(&"a".repeat(64)));
    }
}
