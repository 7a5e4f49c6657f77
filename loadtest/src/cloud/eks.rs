//! EKS: the one cluster.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::account::Account;
use super::error::ApiResult;
use super::params::Params;
use super::{ACCOUNT_ID, CLUSTER_NAME, REGION, policy};

pub(super) fn describe_cluster(account: &Account, input: &Params) -> ApiResult<Value> {
    let name = input.required("name")?;
    if name != CLUSTER_NAME {
        return Err(policy::denied("AccessDeniedException", &format!("describe the cluster {name}")));
    }
    let settings = &account.settings;
    Ok(json!({ "cluster": {
        "name": name,
        "arn": format!("arn:aws:eks:{REGION}:{ACCOUNT_ID}:cluster/{name}"),
        "status": "ACTIVE",
        "version": settings.eks_version,
        "endpoint": settings.cluster_endpoint,
        "certificateAuthority": { "data": BASE64_STANDARD.encode(&settings.cluster_ca) },
        "kubernetesNetworkConfig": { "ipFamily": "ipv4", "serviceIpv4Cidr": settings.service_cidr },
    }}))
}
