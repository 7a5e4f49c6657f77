//! Resolving an EC2NodeClass: what its selectors find, and whether nodes can be launched from it.

mod images;
mod network;
pub mod profile;
mod support;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::json;
use tenon_crds::conditions::*;
use tenon_crds::{EC2NodeClass, HASH_VERSION, annotations};
use tenon_model::Labels;
use tenon_provider::{ClassCondition, Error, Problem, ResolvedClass};

use crate::AwsProvider;
use crate::catalog::class_labels;
use crate::cluster::Cluster;
use crate::error::chain;
pub use support::check;

/// What a lookup found, or the fault that the class's author has to fix.
type Lookup<T> = Result<T, Problem>;

/// A valid class, with its spec normalised.
pub struct Class {
    pub object: EC2NodeClass,
    notices: Vec<String>,
}

impl Class {
    pub fn read(class: &DynamicObject) -> Lookup<Self> {
        let invalid = |invalid: tenon_crds::Invalid| Problem::new("ValidationFailed", invalid.to_string());
        let mut object: EC2NodeClass = tenon_crds::from_manifest(json!(class)).map_err(invalid)?;
        object.validate().map_err(invalid)?;
        let normalised = object.normalised();
        object.spec = normalised.spec;
        Ok(Self { object, notices: normalised.notices.iter().map(ToString::to_string).collect() })
    }
}

pub async fn resolve(provider: &AwsProvider, class: &DynamicObject) -> Result<ResolvedClass, Error> {
    let Class { object: class, notices } = match Class::read(class) {
        Ok(class) => class,
        Err(problem) => return Ok(rejected(problem)),
    };
    let cluster = match blame_refusal(provider.cluster().await.map(Ok), "ClusterCIDRResolutionFailed")? {
        Ok(cluster) => cluster,
        Err(problem) => return Ok(rejected(problem)),
    };
    let (account, spec) = (&provider.account, &class.spec);
    let (subnets, groups, images, profile) = tokio::join!(
        network::subnets(&account.ec2, &spec.subnet_selector_terms),
        network::security_groups(&account.ec2, &spec.security_group_selector_terms),
        images::find(account, spec, &cluster.version),
        profile::ensure(account, &class),
    );
    let subnets = blame_refusal(subnets, "SubnetResolutionFailed")?;
    let groups = blame_refusal(groups, "SecurityGroupResolutionFailed")?;
    let images = blame_refusal(images, "AMIResolutionFailed")?;
    let profile = blame_refusal(profile.map(Ok), "InstanceProfileCreationFailed")?;

    let status = [
        ("subnets", json!(subnets.as_ref().ok())),
        ("securityGroups", json!(groups.as_ref().ok())),
        ("amis", json!(images.as_ref().ok())),
        ("instanceProfile", json!(profile.as_ref().ok())),
    ];
    let mut resolved = ResolvedClass {
        status: status.into_iter().map(|(field, value)| (field.to_owned(), value)).collect(),
        conditions: vec![
            condition(AMIS_READY, &images),
            condition(SUBNETS_READY, &subnets),
            condition(SECURITY_GROUPS_READY, &groups),
            condition(INSTANCE_PROFILE_READY, &profile),
            condition(PLACEMENT_GROUP_READY, &support::placement_group(spec)),
            condition(CAPACITY_RESERVATIONS_READY, &support::reservations(spec)),
            condition(VALIDATION_SUCCEEDED, &support::launch_settings(spec, &cluster)),
        ],
        notices,
        annotations: hash_annotations(&class, &cluster),
        claim_labels: class_labels(&class.name_any()),
        claim_annotations: claim_annotations(&class, &cluster, profile.ok()),
        ..ResolvedClass::default()
    };
    if let (true, Ok(subnets), Ok(images)) = (resolved.is_ready(), &subnets, &images) {
        let (inventory, prices) = tokio::try_join!(provider.market.inventory(), provider.market.prices())?;
        resolved.catalog = provider.node_model(&class)?.catalog(&inventory, &prices, subnets, images);
    }
    Ok(resolved)
}

pub fn claim_annotations(
    class: &EC2NodeClass,
    cluster: &Cluster,
    instance_profile: Option<String>,
) -> Labels {
    let mut all = hash_annotations(class, cluster);
    all.extend(instance_profile.map(|name| (annotations::INSTANCE_PROFILE_NAME.to_owned(), name)));
    all
}

fn hash_annotations(class: &EC2NodeClass, cluster: &Cluster) -> Labels {
    Labels::from([
        (annotations::EC2_NODE_CLASS_HASH.to_owned(), class.drift_hash(&cluster.ca_bundle)),
        (annotations::EC2_NODE_CLASS_HASH_VERSION.to_owned(), HASH_VERSION.to_owned()),
    ])
}

/// A refusal lasts until someone acts on it, so it belongs in a condition, where they will look.
fn blame_refusal<T>(outcome: Result<Lookup<T>, Error>, reason: &str) -> Result<Lookup<T>, Error> {
    match outcome {
        Err(refusal @ Error::Refused { .. }) => Ok(Err(Problem::new(reason, chain(&refusal)))),
        other => other,
    }
}

fn condition<T>(name: &str, lookup: &Lookup<T>) -> ClassCondition {
    ClassCondition { name: name.to_owned(), problem: lookup.as_ref().err().cloned() }
}

fn rejected(problem: Problem) -> ResolvedClass {
    let conditions = vec![condition::<()>(VALIDATION_SUCCEEDED, &Err(problem))];
    ResolvedClass { conditions, ..ResolvedClass::default() }
}

fn at_least_one<T>(found: Vec<T>, reason: &str, message: &str) -> Lookup<Vec<T>> {
    if found.is_empty() { Err(Problem::new(reason, message)) } else { Ok(found) }
}
