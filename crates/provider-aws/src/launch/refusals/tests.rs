use tenon_model::labels::{CAPACITY_TYPE, INSTANCE_TYPE};

use super::*;
use crate::fixtures::{request, status};
use crate::offline_catalog;

fn failure(code: &str, instance_type: Option<&str>) -> Failure {
    Failure {
        error: AwsError { code: code.to_owned(), message: String::new() },
        instance_type: instance_type.map(str::to_owned),
        zone: instance_type.map(|_| "us-east-1b".to_owned()),
    }
}

/// What these errors of a spot fleet of m5.xlarge, m5.2xlarge and g5.xlarge come to.
fn sorted(failures: Vec<Failure>) -> Refusals {
    let (catalog, status) = (offline_catalog(None).unwrap(), status());
    let request =
        request(&[(INSTANCE_TYPE, &["m5.xlarge", "m5.2xlarge", "g5.xlarge"]), (CAPACITY_TYPE, &["spot"])]);
    let sizes = [
        ("c5.xlarge", 4),
        ("g4dn.xlarge", 4),
        ("g5.xlarge", 4),
        ("m5.2xlarge", 8),
        ("m5.large", 2),
        ("m5.xlarge", 4),
        ("p3dn.24xlarge", 96),
    ];
    let machines =
        sizes.map(|(name, vcpus)| (name.into(), Machine { name: name.into(), vcpus, ..Machine::default() }));
    sort(failures, &Choice::new(&catalog, &status, &request).unwrap(), false, &machines.into())
}

/// Each as `kind type zone capacity-type`.
fn shown(causes: BTreeMap<OfferingScope, AwsError>) -> Vec<String> {
    let show = |CapacityError { scope, kind, .. }| {
        let parts = [scope.instance_type, scope.zone, scope.capacity_type.map(|kind| kind.to_string())];
        format!("{kind:?} {}", parts.map(|part| part.unwrap_or("*".to_owned())).join(" "))
    };
    capacity_errors(causes).into_iter().map(show).collect()
}

#[test]
fn each_error_covers_what_it_is_about() {
    let of = |code| sorted(vec![failure(code, Some("m5.xlarge"))]);
    assert_eq!(shown(of("InsufficientInstanceCapacity").for_all), ["SoldOut m5.xlarge us-east-1b spot"]);
    assert_eq!(shown(of("MaxFleetCountExceeded").for_all), ["SoldOut * * spot"]);
    assert_eq!(shown(of("VolumeTypeNotAvailableInZone").for_class), ["SoldOut * us-east-1b *"]);
    let full = of("InsufficientFreeAddressesInSubnet");
    assert_eq!((full.for_all.len(), full.full_subnets.len()), (0, 1));
}

#[test]
fn a_quota_rules_out_only_its_own_types_that_are_no_smaller_than_one_it_refused() {
    let refused = |types: &[&str]| {
        let failures = types.iter().map(|name| failure("MaxSpotInstanceCountExceeded", Some(name)));
        shown(sorted(failures.collect()).for_all)
    };
    assert_eq!(refused(&["m5.2xlarge"]), ["Quota m5.2xlarge * spot"]);
    assert_eq!(
        refused(&["m5.2xlarge", "m5.xlarge"]),
        ["Quota c5.xlarge * spot", "Quota m5.2xlarge * spot", "Quota m5.xlarge * spot"]
    );
    assert_eq!(refused(&["g5.xlarge"]), ["Quota g4dn.xlarge * spot", "Quota g5.xlarge * spot"]);
}

#[test]
fn a_type_that_a_policy_or_a_plan_forbids_is_ruled_out_in_every_zone_for_its_class() {
    for code in ["UnauthorizedOperation", "InvalidParameterCombination"] {
        let refusals = sorted(vec![failure(code, Some("m5.xlarge")), failure(UNFULFILLABLE, None)]);
        assert!(refusals.for_all.is_empty() && refusals.faults.is_empty());
        assert_eq!(shown(refusals.for_class), ["Forbidden m5.xlarge * spot"]);
    }
    let mut of_subnet = failure("UnauthorizedOperation", Some("m5.xlarge"));
    of_subnet.error.message = "on resource: arn:aws:ec2:us-east-1:111122223333:subnet/subnet-b".into();
    assert_eq!(shown(sorted(vec![of_subnet]).for_class), ["Forbidden * us-east-1b *"]);
}

#[test]
fn unfulfillable_capacity_beside_a_fault_of_the_class_excludes_nothing() {
    let refusals = sorted(["InvalidParameterValue", UNFULFILLABLE].map(|code| failure(code, None)).into());
    assert!(refusals.for_all.is_empty() && refusals.for_class.is_empty());
    assert_eq!(refusals.faults.len(), 1);
}

#[test]
fn an_error_without_a_pool_covers_only_the_fleets_own() {
    assert_eq!(sorted(vec![failure(UNFULFILLABLE, None)]).for_all.len(), 6);
}
