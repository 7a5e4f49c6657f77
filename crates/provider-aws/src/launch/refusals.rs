//! Which offerings a fleet's errors speak for.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{CapacityType, OfferingScope};
use tenon_provider::CapacityError;

use super::choice::{Choice, Pool};
use crate::catalog::machine::TypeName;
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
    /// The types that count against the same vCPU quota, in every zone.
    Quota,
    CapacityType,
    /// A pool, but only for what the class adds to it: a placement group, say.
    PoolOfClass,
    /// A placement group that is full in the zone or lives in another, or a volume type that the zone lacks.
    ZoneOfClass,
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
        other => other,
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

pub fn sort<'a>(
    mut failures: Vec<Failure>,
    choice: &Choice<'_>,
    is_confined: bool,
    all_types: impl Iterator<Item = &'a String> + Clone,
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
    let under_quota = |quota: Option<&str>| match quota {
        None => vec![scope(None, None)],
        Some(_) => {
            let types = all_types.clone().filter(|name| special_quota(name) == quota);
            types.map(|name| scope(Some(name), None)).collect()
        }
    };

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
                let quotas: BTreeSet<_> = pools.map(|pool| special_quota(pool.instance_type)).collect();
                blame(&mut sorted.for_all, quotas.into_iter().flat_map(under_quota), &error);
            }
            Some(Reach::CapacityType) => blame(&mut sorted.for_all, [scope(None, None)], &error),
            Some(Reach::PoolOfClass) => blame(&mut sorted.for_class, pools.map(of_pool), &error),
            Some(Reach::ZoneOfClass) => {
                blame(&mut sorted.for_class, pools.map(|pool| whole_zone(&pool.offering.zone)), &error);
            }
            Some(Reach::Subnet) => {
                blame(&mut sorted.full_subnets, pools.map(|pool| pool.subnet_id.to_owned()), &error);
            }
            None if error.is_throttling() => sorted.throttling = Some(error),
            None => sorted.faults.push(error),
        }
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
        .map(|(scope, AwsError { code, message })| CapacityError { scope, code, message })
        .collect()
}

#[cfg(test)]
mod tests {
    use tenon_model::labels::{CAPACITY_TYPE, INSTANCE_TYPE};

    use super::*;
    use crate::fixtures::{request, status};
    use crate::offline_catalog;

    /// The scopes of one error in a spot fleet of m5.large and g5.xlarge, as `type zone capacity-type`.
    fn scopes(code: &str, pool: Option<(&str, &str)>) -> Vec<String> {
        let (catalog, status) = (offline_catalog(None).unwrap(), status());
        let request = request(&[(INSTANCE_TYPE, &["m5.large", "g5.xlarge"]), (CAPACITY_TYPE, &["spot"])]);
        let failure = Failure {
            error: AwsError { code: code.to_owned(), message: String::new() },
            instance_type: pool.map(|(name, _)| name.to_owned()),
            zone: pool.map(|(_, zone)| zone.to_owned()),
        };
        let all_types = ["g5.xlarge", "g6.xlarge", "m5.large", "p3dn.24xlarge"].map(str::to_owned);
        let sorted =
            sort(vec![failure], &Choice::new(&catalog, &status, &request).unwrap(), false, all_types.iter());
        let errors = capacity_errors(sorted.for_all);
        assert_eq!(errors.is_empty(), !sorted.faults.is_empty() || !sorted.full_subnets.is_empty());
        let show = |CapacityError { scope, .. }| {
            let parts = [scope.instance_type, scope.zone, scope.capacity_type.map(|kind| kind.to_string())];
            parts.map(|part| part.unwrap_or("*".to_owned())).join(" ")
        };
        errors.into_iter().map(show).collect()
    }

    #[test]
    fn each_error_covers_what_it_is_about() {
        let pool = Some(("m5.large", "us-east-1b"));
        assert_eq!(scopes("InsufficientInstanceCapacity", pool), ["m5.large us-east-1b spot"]);
        assert_eq!(scopes("InsufficientFreeAddressesInSubnet", pool), [""; 0]);
        assert_eq!(scopes("MaxSpotInstanceCountExceeded", pool), ["* * spot"]);
        assert_eq!(scopes("InvalidParameterValue", pool), [""; 0]);
        assert_eq!(reach("VolumeTypeNotAvailableInZone"), Some(Reach::ZoneOfClass));
    }

    #[test]
    fn the_gpu_quota_does_not_stop_ordinary_types() {
        let refused = scopes("MaxSpotInstanceCountExceeded", Some(("g5.xlarge", "us-east-1a")));
        assert_eq!(refused, ["g5.xlarge * spot", "g6.xlarge * spot"]);
    }

    #[test]
    fn unfulfillable_capacity_beside_a_fault_of_the_class_excludes_nothing() {
        let (catalog, status) = (offline_catalog(None).unwrap(), status());
        let request = request(&[(INSTANCE_TYPE, &["m5.large"])]);
        let failures = ["InvalidParameterValue", UNFULFILLABLE].map(|code| Failure {
            error: AwsError { code: code.to_owned(), message: String::new() },
            instance_type: None,
            zone: None,
        });
        let choice = Choice::new(&catalog, &status, &request).unwrap();
        let sorted = sort(failures.into(), &choice, false, std::iter::empty());
        assert!(sorted.for_all.is_empty() && sorted.for_class.is_empty());
        assert_eq!(sorted.faults.len(), 1);
    }

    #[test]
    fn an_error_without_a_pool_covers_only_the_fleets_own() {
        assert_eq!(scopes("UnfulfillableCapacity", None).len(), 4);
    }
}
