//! What keeps a valid class from launching nodes.

use tenon_crds::{AmiFamily, EC2NodeClassSpec};
use tenon_provider::Problem;

use super::Lookup;
use crate::cluster::Cluster;
use crate::launch::user_data::{self, NodeSettings};
use crate::tags::MAX_USER_TAGS;

pub fn check(spec: &EC2NodeClassSpec, cluster: &Cluster) -> Lookup<()> {
    if spec.tags.len() > MAX_USER_TAGS {
        let message =
            format!("spec.tags has {} tags, and an instance has room for {MAX_USER_TAGS}", spec.tags.len());
        return Err(Problem::new("TagValidationFailed", message));
    }
    if spec.effective_ami_family() == AmiFamily::AL2023 && cluster.service_cidr.is_none() {
        let message = "AL2023 needs the cluster's service CIDR, and eks:DescribeCluster was refused";
        return Err(Problem::new("ClusterCIDRResolutionFailed", message));
    }
    user_data::render(spec, cluster, &NodeSettings::default()).map(drop).map_err(Problem::from)
}
