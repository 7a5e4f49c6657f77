//! The instance profile that carries a class's role.

use aws_sdk_iam::types::{InstanceProfile, Tag};
use kube::ResourceExt;
use tenon_crds::{EC2NodeClass, labels};
use tenon_provider::Error;

use super::Intent;
use crate::account::Account;
use crate::digest::digest;
use crate::error::{SdkResult, unavailable};
use crate::tags;

const CREATE: &str = "CreateInstanceProfile";
const NO_SUCH_ENTITY: &[&str] = &["NoSuchEntity"];

/// The name of the class's profile. Every replica derives the same one, so races and restarts make no second.
pub async fn ensure(account: &Account, class: &EC2NodeClass, intent: Intent) -> Result<String, Error> {
    let Some(role) = &class.spec.role else {
        return Ok(class.spec.instance_profile.clone().unwrap_or_default());
    };
    // IAM knows a role by its name, without the path.
    let role = role.rsplit('/').next().unwrap_or(role);
    let holds_role = |profile: &InstanceProfile| {
        profile.roles().iter().any(|held| held.role_name().eq_ignore_ascii_case(role))
    };
    let path = path(account, &class.uid().unwrap_or_default());
    let name = format!("{}_{}", account.cluster_name, digest(&format!("{path}{}/{role}", class.name_any())));

    // Keeping a profile that Karpenter made for the class leaves its nodes as they are.
    let recorded = class.status.as_ref().and_then(|status| status.instance_profile.as_ref());
    if let Some(recorded) = recorded.filter(|recorded| **recorded != name)
        && get(account, recorded).await?.is_some_and(|profile| profile.path() == path && holds_role(&profile))
    {
        return Ok(recorded.clone());
    }
    if intent == Intent::Preview {
        return Ok(name);
    }
    match get(account, &name).await? {
        Some(profile) if holds_role(&profile) => return Ok(name),
        Some(_) => {}
        None => create(account, class, &name, &path).await?,
    }
    let request = account.iam.add_role_to_instance_profile().instance_profile_name(&name).role_name(role);
    // A profile holds one role, so this limit means that another replica has just added it.
    request.send().await.tolerating("AddRoleToInstanceProfile", &["LimitExceeded"])?;
    Ok(name)
}

/// Deletes every profile made for the class, also those of its earlier roles.
pub async fn delete_all(account: &Account, class_uid: &str) -> Result<(), Error> {
    let listing = account.iam.list_instance_profiles().path_prefix(path(account, class_uid));
    let profiles = listing.into_paginator().items().send().try_collect().await;
    for profile in profiles.during("ListInstanceProfiles")? {
        let name = profile.instance_profile_name();
        for role in profile.roles() {
            let request = account.iam.remove_role_from_instance_profile().instance_profile_name(name);
            let removal = request.role_name(role.role_name()).send().await;
            removal.tolerating("RemoveRoleFromInstanceProfile", NO_SUCH_ENTITY)?;
        }
        let deletion = account.iam.delete_instance_profile().instance_profile_name(name).send().await;
        deletion.tolerating("DeleteInstanceProfile", NO_SUCH_ENTITY)?;
    }
    Ok(())
}

fn path(account: &Account, class_uid: &str) -> String {
    format!("/karpenter/{}/{}/{class_uid}/", account.region, account.cluster_name)
}

async fn get(account: &Account, name: &str) -> Result<Option<InstanceProfile>, Error> {
    let reply = account.iam.get_instance_profile().instance_profile_name(name).send().await;
    Ok(reply.tolerating("GetInstanceProfile", NO_SUCH_ENTITY)?.and_then(|reply| reply.instance_profile))
}

async fn create(account: &Account, class: &EC2NodeClass, name: &str, path: &str) -> Result<(), Error> {
    let region = (labels::REGION, account.region.as_str());
    let mut request = account.iam.create_instance_profile().instance_profile_name(name).path(path);
    for (key, value) in tags::for_resource(&class.spec.tags, &account.cluster_name, &class.name_any(), region)
    {
        let tag = Tag::builder().key(key).value(value).build();
        request = request.tags(tag.map_err(|error| unavailable(CREATE, error.to_string()))?);
    }
    request.send().await.tolerating(CREATE, &["EntityAlreadyExists"]).map(drop)
}
