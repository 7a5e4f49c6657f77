//! Resolving an EC2NodeClass: what its selectors find, and whether nodes can be launched from it.

mod alias;
mod images;
pub mod leftovers;
mod lookups;
pub mod network;
mod placement;
mod profile;
pub mod reservations;
mod support;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::json;
use tenon_crds::conditions::*;
use tenon_crds::{EC2NodeClass, HASH_VERSION, annotations, labels};
use tenon_model::{Catalog, Labels};
use tenon_provider::{ClassCondition, Error, ImageLookup, Problem, ResolvedClass, Warning};

use crate::catalog::{Circumstances, Dedicated};
use crate::cluster::Cluster;
use crate::error::chain;
use crate::launch::sample::Sample;
use crate::{AwsProvider, launch};
pub use lookups::Lookups;
pub use support::check;

/// What a lookup found, or the fault that the class's author has to fix.
pub type Lookup<T> = Result<T, Problem>;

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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Apply,
    /// Creates nothing: no instance profile, and no template for a dry run.
    Preview,
}

pub async fn resolve(
    provider: &AwsProvider,
    class: &DynamicObject,
    intent: Intent,
) -> Result<ResolvedClass, Error> {
    let Class { object: mut class, notices } = match Class::read(class) {
        Ok(class) => class,
        Err(problem) => return Ok(rejected(problem)),
    };
    let cluster = match blame_refusal(provider.cluster().await.map(Ok), "ClusterCIDRResolutionFailed")? {
        Ok(cluster) => cluster,
        Err(problem) => return Ok(rejected(problem)),
    };
    let (account, spec) = (&provider.account, &class.spec);
    // Images of the account's own still work where AWS publishes none.
    let unpublished = crate::family::unpublished(spec.effective_ami_family(), &cluster.version);
    let warning = unpublished.filter(|_| spec.alias().is_none());
    let reservation_terms =
        if provider.settings.reserved_capacity { &spec.capacity_reservation_selector_terms[..] } else { &[] };
    let standing = alias::standing_lookup(&class, &cluster.version, Timestamp::now());
    let ImageLookup { at: looked_up_at, images: kept } =
        standing.unwrap_or_else(|| ImageLookup { at: Timestamp::now(), images: Default::default() });
    let (subnets, groups, images, profile, placement, reserved) = tokio::join!(
        provider.lookups.subnets(spec),
        network::security_groups(&account.ec2, &spec.security_group_selector_terms),
        provider.lookups.images(spec, &cluster.version, kept),
        profile::ensure(account, &class, intent),
        provider.lookups.placement_group(spec),
        Box::pin(reservations::find(&account.ec2, reservation_terms)),
    );
    let subnets = blame_refusal(subnets, "SubnetResolutionFailed")?;
    let groups = blame_refusal(groups, "SecurityGroupResolutionFailed")?;
    let images = blame_refusal(images, "AMIResolutionFailed")?;
    let profile = blame_refusal(profile.map(Ok), "InstanceProfileCreationFailed")?;
    let placement = blame_refusal(placement, "PlacementGroupResolutionFailed")?;
    let reserved = blame_refusal(reserved.map(Ok), "CapacityReservationResolutionFailed")?;

    let reservations: Vec<_> = reserved.iter().flatten().map(|found| &found.entry).collect();
    let status = [
        ("capacityReservations", json!((!reservations.is_empty()).then_some(reservations))),
        ("subnets", json!(subnets.as_ref().ok())),
        ("securityGroups", json!(groups.as_ref().ok())),
        ("amis", json!(images.as_ref().ok().map(|found| &found.images))),
        ("instanceProfile", json!(profile.as_ref().ok())),
    ];
    let mut resolved = ResolvedClass {
        status: status.into_iter().map(|(field, value)| (field.to_owned(), value)).collect(),
        conditions: vec![
            condition(AMIS_READY, &images),
            condition(SUBNETS_READY, &subnets),
            condition(SECURITY_GROUPS_READY, &groups),
            condition(INSTANCE_PROFILE_READY, &profile),
            condition(PLACEMENT_GROUP_READY, &placement),
            condition(CAPACITY_RESERVATIONS_READY, &reserved),
        ],
        notices,
        warnings: Vec::from_iter(warning.map(|message| Warning { reason: "UnsupportedAMIFamily", message })),
        annotations: hash_annotations(&class, &cluster),
        ..ResolvedClass::default()
    };
    resolved.warnings.extend(launch::user_data::warning(spec));
    if let Ok(found) = images {
        resolved
            .warnings
            .extend(found.denials.into_iter().map(|message| Warning { reason: "AMIVariantDenied", message }));
        resolved.annotations.extend(lookup_annotation(&class, looked_up_at, found.ids));
    }
    let mut validation = check(spec, &cluster);
    if resolved.is_ready() && validation.is_ok() {
        // In a patch, null removes a field.
        let mut status = resolved.status.clone();
        status.retain(|_, value| !value.is_null());
        class.status = serde_json::from_value(status.into()).ok();
        let reserved = reserved.unwrap_or_default();
        let circumstances = Circumstances {
            dedicated: dedicated(provider, &class.name_any(), &reserved).await,
            placement_group: placement.unwrap_or_default(),
            reservations: reserved.into_iter().map(|entry| provider.unless_interrupted(entry)).collect(),
            ..provider.circumstances(&cluster).await
        };
        let shifted =
            subnets.iter().flatten().filter(|subnet| circumstances.shifted_zones.contains(&subnet.zone));
        resolved.shifted_zones = shifted.map(|subnet| subnet.zone.clone()).collect();
        let catalog = Box::pin(catalog(provider, &class, circumstances, intent)).await;
        validation =
            blame_refusal(catalog, "InstanceTypeResolutionFailed")?.map(|catalog| resolved.catalog = catalog);
    }
    resolved.conditions.push(condition(VALIDATION_SUCCEEDED, &validation));
    Ok(resolved)
}

/// A class that has given up its alias has the annotation emptied, so that going back to the alias is a new lookup.
fn lookup_annotation(class: &EC2NodeClass, at: Timestamp, ids: alias::ImageIds) -> Option<(String, String)> {
    if class.spec.alias().is_some() {
        return Some(ImageLookup { at, images: ids }.to_annotation());
    }
    let key = ImageLookup::ANNOTATION;
    class.annotations().contains_key(key).then(|| (key.to_owned(), String::new()))
}

/// `None` unless a pool of the class or one of its reservations is concerned with tenancy.
async fn dedicated(
    provider: &AwsProvider,
    class: &str,
    reserved: &[reservations::Found],
) -> Option<Dedicated> {
    let ids: Vec<_> =
        reserved.iter().filter(|found| found.is_dedicated).map(|found| found.entry.id.clone()).collect();
    let mentions_tenancy =
        provider.pools_of(class).iter().any(|pool| pool.get(labels::INSTANCE_TENANCY).is_some());
    if ids.is_empty() && !mentions_tenancy {
        return None;
    }
    Some(Dedicated {
        prices: provider.market.dedicated_prices().await,
        reservations: ids.into_iter().collect(),
    })
}

/// What a class with a fresh status can launch.
async fn catalog(
    provider: &AwsProvider,
    class: &EC2NodeClass,
    circumstances: Circumstances,
    intent: Intent,
) -> Result<Lookup<Catalog>, Error> {
    let status = class.status.clone().unwrap_or_default();
    let (inventory, prices) = tokio::try_join!(provider.market.inventory(), provider.market.prices())?;
    let model = provider.node_model(class, circumstances)?;
    let catalog = model.catalog(&inventory, &prices, &status.subnets, &status.amis);
    if catalog.instance_types.is_empty() && !status.subnets.iter().any(|subnet| model.is_shifted(subnet)) {
        let message = "no instance type in the subnets' zones suits the class's images, networkInterfaces, \
                       cpuOptions and placement group";
        return Ok(Err(Problem::new("NoCompatibleInstanceTypes", message)));
    }
    if provider.settings.disable_dry_run || intent == Intent::Preview {
        return Ok(Ok(catalog));
    }
    let sample = Sample::new(&catalog.instance_types, &provider.pools_of(&class.name_any()));
    let question = json!([class.name_any(), class.spec, status.instance_profile, status.amis, sample.types]);
    let verdict = provider.dry_runs.look_up(question, launch::dry_run::check(provider, class, &sample)).await;
    // A dry run that gets no answer must not hold up real launches. The next resolution tries again.
    let verdict = verdict.unwrap_or_else(|error| {
        tracing::warn!(class = class.name_any(), error = chain(&error), "a dry run got no answer");
        Ok(())
    });
    Ok(verdict.map(|()| catalog))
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

fn no_match(reason: &str, field: &str, what: &str, selector: impl serde::Serialize) -> Problem {
    let selector = json!(selector).to_string();
    // A condition's message has a limit, and thirty terms of twenty tags are above it.
    Problem::new(reason, format!("spec.{field} matches no {what}: {selector:.1000}"))
}

fn at_least_one<T>(found: Vec<T>, reason: &str, message: &str) -> Lookup<Vec<T>> {
    if found.is_empty() { Err(Problem::new(reason, message)) } else { Ok(found) }
}
