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

enum Reach {
    Pool,
    Zone,
    /// The types that count against the same vCPU quota, in every zone.
    Quota,
    CapacityType,
}

fn reach(code: &str) -> Option<Reach> {
    match code {
        "InsufficientInstanceCapacity"
        | "InsufficientCapacity"
        | "UnfulfillableCapacity"
        | "Unsupported"
        | "SpotMaxPriceTooLow"
        | "ReservationCapacityExceeded" => Some(Reach::Pool),
        "InsufficientFreeAddressesInSubnet" => Some(Reach::Zone),
        "VcpuLimitExceeded" | "InstanceLimitExceeded" | "MaxSpotInstanceCountExceeded" => Some(Reach::Quota),
        "MaxFleetCountExceeded" | "AuthFailure.ServiceLinkedRoleCreationNotPermitted" => {
            Some(Reach::CapacityType)
        }
        _ => None,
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

/// Returns one capacity error for each scope, and the errors that are about something else.
pub fn sort<'a>(
    failures: Vec<Failure>,
    choice: &Choice<'_>,
    all_types: impl Iterator<Item = &'a String> + Clone,
) -> (Vec<CapacityError>, Vec<AwsError>) {
    let scope = |instance_type: Option<&str>, zone: Option<&str>| OfferingScope {
        instance_type: instance_type.map(str::to_owned),
        zone: zone.map(str::to_owned),
        capacity_type: Some(choice.capacity_type),
    };
    let under_quota = |quota: Option<&str>| match quota {
        None => vec![scope(None, None)],
        Some(_) => {
            let types = all_types.clone().filter(|name| special_quota(name) == quota);
            types.map(|name| scope(Some(name), None)).collect()
        }
    };

    let (mut refused, mut faults) = (BTreeMap::new(), Vec::new());
    for Failure { error, instance_type, zone } in failures {
        let is_meant = |pool: &&Pool<'_>| {
            instance_type.as_ref().is_none_or(|name| name == pool.instance_type)
                && zone.as_ref().is_none_or(|zone| *zone == pool.offering.zone)
        };
        let pools = choice.pools.iter().filter(is_meant);
        // A reservation that does not suit the class would otherwise be planned again and again, being free.
        let in_reservation = (choice.capacity_type == CapacityType::Reserved).then_some(Reach::Pool);
        let scopes: Vec<_> = match reach(&error.code).or(in_reservation) {
            Some(Reach::Pool) => {
                pools.map(|pool| scope(Some(pool.instance_type), Some(&pool.offering.zone))).collect()
            }
            Some(Reach::Zone) => pools
                .map(|pool| OfferingScope {
                    zone: Some(pool.offering.zone.clone()),
                    ..OfferingScope::default()
                })
                .collect(),
            Some(Reach::Quota) => {
                let quotas: BTreeSet<_> = pools.map(|pool| special_quota(pool.instance_type)).collect();
                quotas.into_iter().flat_map(under_quota).collect()
            }
            Some(Reach::CapacityType) => vec![scope(None, None)],
            None => {
                faults.push(error);
                continue;
            }
        };
        for scope in scopes {
            refused.entry(scope).or_insert_with(|| error.clone());
        }
    }
    let capacity_error = |(scope, AwsError { code, message })| CapacityError { scope, code, message };
    (refused.into_iter().map(capacity_error).collect(), faults)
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
        let (errors, faults) =
            sort(vec![failure], &Choice::new(&catalog, &status, &request).unwrap(), all_types.iter());
        assert_eq!(errors.is_empty(), !faults.is_empty());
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
        assert_eq!(scopes("InsufficientFreeAddressesInSubnet", pool), ["* us-east-1b *"]);
        assert_eq!(scopes("MaxSpotInstanceCountExceeded", pool), ["* * spot"]);
        assert_eq!(scopes("InvalidParameterValue", pool), [""; 0]);
    }

    #[test]
    fn the_gpu_quota_does_not_stop_ordinary_types() {
        let refused = scopes("MaxSpotInstanceCountExceeded", Some(("g5.xlarge", "us-east-1a")));
        assert_eq!(refused, ["g5.xlarge * spot", "g6.xlarge * spot"]);
    }

    #[test]
    fn an_error_without_a_pool_covers_only_the_fleets_own() {
        assert_eq!(scopes("UnfulfillableCapacity", None).len(), 4);
    }
}
