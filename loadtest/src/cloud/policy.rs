//! The tag conditions of the IAM policy that Karpenter's installation guide gives its controller.
//!
//! People keep that role when they change over, so a call that it refuses has to fail here too.

use http::StatusCode;

use super::error::{ApiError, ApiResult};
use super::tags::Tags;
use super::{CLUSTER_NAME, REGION};

/// A tag that has to be present, and the value that it must have if that matters.
type Condition = (&'static str, Option<&'static str>);

const OWNED: Condition = ("kubernetes.io/cluster/sandbox", Some("owned"));
const CLUSTER: Condition = ("eks:eks-cluster-name", Some(CLUSTER_NAME));
const POOL: Condition = ("karpenter.sh/nodepool", None);
const CLASS: Condition = ("karpenter.k8s.aws/ec2nodeclass", None);
const IN_REGION: Condition = ("topology.kubernetes.io/region", Some(REGION));

const EC2_DENIED: &str = "UnauthorizedOperation";
const IAM_DENIED: &str = "AccessDenied";

/// Creating an EC2 resource with these tags.
pub(super) fn create_resource(resource_type: &str, tags: &Tags) -> ApiResult<()> {
    require(EC2_DENIED, &format!("create a {resource_type}"), tags, &[OWNED, CLUSTER, POOL])
}

/// Launching from, tagging or deleting an EC2 resource that has these tags.
pub(super) fn use_resource(id: &str, tags: &Tags) -> ApiResult<()> {
    require(EC2_DENIED, &format!("act on {id}"), tags, &[OWNED, POOL])
}

/// Adding these tags to an instance after its launch.
pub(super) fn add_instance_tags(tags: &Tags) -> ApiResult<()> {
    let allowed = |key: &str, value: &str| {
        matches!(key, "Name" | "karpenter.sh/nodeclaim") || (key, Some(value)) == CLUSTER
    };
    match tags.iter().find(|(key, value)| !allowed(key, value)) {
        Some((key, value)) => Err(denied(EC2_DENIED, &format!("add the tag {key}={value} after launch"))),
        None => Ok(()),
    }
}

pub(super) fn create_profile(tags: &Tags) -> ApiResult<()> {
    require(IAM_DENIED, "create or tag an instance profile", tags, &[OWNED, CLUSTER, IN_REGION, CLASS])
}

pub(super) fn change_profile(name: &str, tags: &Tags) -> ApiResult<()> {
    require(IAM_DENIED, &format!("change the instance profile {name}"), tags, &[OWNED, IN_REGION, CLASS])
}

/// The permission `sqs:DeleteMessage` also covers its batch form.
pub(super) fn use_queue(action: &str) -> ApiResult<()> {
    match action {
        "GetQueueUrl" | "ReceiveMessage" | "DeleteMessage" | "DeleteMessageBatch" => Ok(()),
        _ => Err(denied("AccessDeniedException", &format!("perform sqs:{action}"))),
    }
}

pub(super) fn denied(code: &'static str, deed: &str) -> ApiError {
    ApiError::new(code, format!("The caller is not authorized to {deed}.")).with_status(StatusCode::FORBIDDEN)
}

fn require(code: &'static str, deed: &str, tags: &Tags, conditions: &[Condition]) -> ApiResult<()> {
    for (key, wanted) in conditions {
        if !tags.get(*key).is_some_and(|value| wanted.is_none_or(|wanted| wanted == value)) {
            return Err(denied(code, &format!("{deed} without the tag {key}={}", wanted.unwrap_or("*"))));
        }
    }
    Ok(())
}
