//! The tags on what Tenon creates. The stock IAM policy allows a call only if the right ones are there.

use std::collections::BTreeMap;

use tenon_crds::labels;

pub type Tags = BTreeMap<String, String>;

pub const CLUSTER_NAME: &str = "eks:eks-cluster-name";
pub const NODE_POOL: &str = labels::NODE_POOL;
pub const NODE_CLASS: &str = labels::EC2_NODE_CLASS;
pub const LAUNCH_ID: &str = "tenon.sh/launch-id";
/// This and [`NODE_CLAIM`] are the only ones that the policy lets Tenon add after a launch.
pub const NAME: &str = "Name";
pub const NODE_CLAIM: &str = "karpenter.sh/nodeclaim";

/// EC2 allows 50, and an instance gets seven from Tenon.
pub const MAX_USER_TAGS: usize = 43;

/// What marks a resource as the class's.
pub fn ownership(cluster: &str, class: &str) -> Tags {
    Tags::from([
        (format!("kubernetes.io/cluster/{cluster}"), "owned".to_owned()),
        (CLUSTER_NAME.to_owned(), cluster.to_owned()),
        (NODE_CLASS.to_owned(), class.to_owned()),
    ])
}

/// The user's tags, the class's ownership, and one more that the policy wants for this kind of resource.
pub fn for_resource(user_tags: &Tags, cluster: &str, class: &str, (key, value): (&str, &str)) -> Tags {
    let mut tags = user_tags.clone();
    tags.extend(ownership(cluster, class));
    tags.insert(key.to_owned(), value.to_owned());
    tags
}
