//! Which offerings a fleet's errors speak for.

use std::collections::BTreeMap;

use tenon_model::{CapacityType, OfferingScope};
use tenon_provider::{CapacityError, CapacityErrorKind};

use super::choice::{Choice, Pool};
use crate::catalog::machine::{Machine, TypeName};
use crate::error::AwsError;

/// An error of a fleet, and as much as EC2 said about the pool that it came from.
#[derive(Debug, Clone)]
pub struct Failure {
    pub error: AwsError,
    pub instance_type: Option<String>,
    pub zone: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Reach {
    Pool,
    /// The types that count against the same vCPU quota and are no smaller, in every zone.
    Quota,
    CapacityType,
    /// A pool, but only for what the class adds to it: a placement group, say.
    PoolOfClass,
    /// A placement group that is full in the zone or lives in another, or a volume type that the zone lacks.
    ZoneOfClass,
    /// A type that the account may not launch, in every zone. The ban may be on what the class adds to it.
    TypeOfClass,
    Subnet,
}

/// EC2 adds this to a fleet that falls short for any reason.
const UNFULFILLABLE: &str = "UnfulfillableCapacity";

fn reach(code: &str) -> Option<Reach> {
    match code {
        "InsufficientInstanceCapacity"
        | "InsufficientCapacity"
        | UNFULFILLABLE
        | "Unsupported"
        | "SpotMaxPriceTooLow"
        | "ReservationCapacityExceeded" => Some(Reach::Pool),
        "InsufficientVolumeCapacity" | "VolumeTypeNotAvailableInZone" => Some(Reach::ZoneOfClass),
        "InsufficientFreeAddressesInSubnet" => Some(Reach::Subnet),
        "VcpuLimitExceeded" | "InstanceLimitExceeded" | "MaxSpotInstanceCountExceeded" => Some(Reach::Quota),
        "MaxFleetCountExceeded" | "AuthFailure.ServiceLinkedRoleCreationNotPermitted" => {
            Some(Reach::CapacityType)
        }
        _ => None,
    }
}

/// `is_confined` is whether the launch can use only part of a pool's hardware.
fn reach_in_fleet(error: &AwsError, choice: &Choice<'_>, is_confined: bool) -> Option<Reach> {
    match reach(&error.code) {
        // No code tells these from other refusals.
        None | Some(Reach::Pool)
            if is_confined && error.message.to_lowercase().contains("placement group") =>
        {
            Some(Reach::ZoneOfClass)
        }
        Some(Reach::Pool) if is_confined => Some(Reach::PoolOfClass),
        None if error.code == "InvalidFleetConfiguration" && error.message.contains("Availability Zone") => {
            Some(Reach::Pool)
        }
        // A reservation that does not suit the class would otherwise be planned again and again, being free.
        None if choice.capacity_type == CapacityType::Reserved && !error.is_throttling() => {
            Some(Reach::PoolOfClass)
        }
        // A denial names the resource that it is about.
        None if is_forbidden(error) && error.message.contains(":subnet/") => Some(Reach::ZoneOfClass),
        None if is_forbidden(error) => Some(Reach::TypeOfClass),
        other => other,
    }
}

/// By an organisation's policy, or by the account's free plan.
fn is_forbidden(error: &AwsError) -> bool {
    matches!(error.code.as_str(), "UnauthorizedOperation" | "InvalidParameterCombination")
}

fn kind_of(error: &AwsError) -> CapacityErrorKind {
    match reach(&error.code) {
        Some(Reach::Quota) => CapacityErrorKind::Quota,
        None if is_forbidden(error) => CapacityErrorKind::Forbidden,
        _ => CapacityErrorKind::SoldOut,
    }
}

pub fn is_about_capacity(code: &str) -> bool {
    reach(code).is_some()
}

/// The vCPU quota that a type counts against, or `None` for the standard one. The others start at zero in a
/// new account, and running into one of them must not stop ordinary launches.
fn special_quota(instance_type: &str) -> Option<&str> {
    match TypeName::parse(instance_type).category {
        "g" | "gr" | "vt" => Some("g"),
        category @ ("dl" | "f" | "hpc" | "inf" | "p" | "trn" | "u" | "x") => Some(category),
        _ => None,
    }
}

/// What a fleet's errors come to, with one error for each scope.
#[derive(Debug, Default)]
pub struct Refusals {
    pub for_all: BTreeMap<OfferingScope, AwsError>,
    pub for_class: BTreeMap<OfferingScope, AwsError>,
    /// By id.
    pub full_subnets: BTreeMap<String, AwsError>,
    pub throttling: Option<AwsError>,
    /// The errors that are about something else.
    pub faults: Vec<AwsError>,
}

pub fn sort(
    mut failures: Vec<Failure>,
    choice: &Choice<'_>,
    is_confined: bool,
    machines: &BTreeMap<String, Machine>,
) -> Refusals {
    let reach_of = |failure: &Failure| reach_in_fleet(&failure.error, choice, is_confined);
    let is_sold_out = |failure: &Failure| {
        reach(&failure.error.code) == Some(Reach::Pool) && reach_of(failure) != Some(Reach::ZoneOfClass)
    };
    // Beside any other cause, it says nothing about capacity.
    if !failures.iter().all(is_sold_out) {
        failures.retain(|failure| failure.error.code != UNFULFILLABLE);
    }

    let scope = |instance_type: Option<&str>, zone: Option<&str>| OfferingScope {
        instance_type: instance_type.map(str::to_owned),
        zone: zone.map(str::to_owned),
        capacity_type: Some(choice.capacity_type),
    };
    let of_pool = |pool: &Pool<'_>| scope(Some(pool.instance_type), Some(&pool.offering.zone));

    // For each quota, the fewest vCPUs that did not fit in it.
    let mut too_large = BTreeMap::<Option<&str>, (i64, AwsError)>::new();
    let mut sorted = Refusals::default();
    for failure in failures {
        let reach = reach_of(&failure);
        let Failure { error, instance_type, zone } = failure;
        let pools = choice.pools.iter().filter(|pool| {
            instance_type.as_ref().is_none_or(|name| name == pool.instance_type)
                && zone.as_ref().is_none_or(|zone| *zone == pool.offering.zone)
        });
        match reach {
            Some(Reach::Pool) => blame(&mut sorted.for_all, pools.map(of_pool), &error),
            Some(Reach::Quota) => {
                for pool in pools {
                    let vcpus = machines.get(pool.instance_type).map_or(0, |machine| machine.vcpus);
                    let quota = too_large.entry(special_quota(pool.instance_type));
                    let (fewest, _) = quota.or_insert_with(|| (vcpus, error.clone()));
                    *fewest = vcpus.min(*fewest);
                }
            }
            Some(Reach::CapacityType) => blame(&mut sorted.for_all, [scope(None, None)], &error),
            Some(Reach::PoolOfClass) => blame(&mut sorted.for_class, pools.map(of_pool), &error),
            Some(Reach::ZoneOfClass) => {
                blame(&mut sorted.for_class, pools.map(|pool| whole_zone(&pool.offering.zone)), &error);
            }
            Some(Reach::TypeOfClass) => {
                blame(&mut sorted.for_class, pools.map(|pool| scope(Some(pool.instance_type), None)), &error);
            }
            Some(Reach::Subnet) => {
                blame(&mut sorted.full_subnets, pools.map(|pool| pool.subnet_id.to_owned()), &error);
            }
            None if error.is_throttling() => sorted.throttling = Some(error),
            None => sorted.faults.push(error),
        }
    }
    // EC2 does not say how much of a quota is left, only that it is less than this.
    for (quota, (vcpus, error)) in too_large {
        let types = machines.values().filter(|it| it.vcpus >= vcpus && special_quota(&it.name) == quota);
        blame(&mut sorted.for_all, types.map(|it| scope(Some(&it.name), None)), &error);
    }
    sorted
}

fn blame<K: Ord>(causes: &mut BTreeMap<K, AwsError>, keys: impl IntoIterator<Item = K>, error: &AwsError) {
    for key in keys {
        causes.entry(key).or_insert_with(|| error.clone());
    }
}

pub fn whole_zone(zone: &str) -> OfferingScope {
    OfferingScope { zone: Some(zone.to_owned()), ..OfferingScope::default() }
}

pub fn capacity_errors(causes: BTreeMap<OfferingScope, AwsError>) -> Vec<CapacityError> {
    causes
        .into_iter()
        .map(|(scope, error)| CapacityError {
            scope,
            kind: kind_of(&error),
            code: error.code,
            message: error.message,
        })
        .collect()
}

#[cfg(test)]
mod tests;
