//! How much choice a claim leaves to the cloud.

use std::sync::Arc;

use itertools::Itertools;
use tenon_model::CapacityType::Spot;
use tenon_model::{InstanceType, OfferingScope, Shape, Snapshot, labels};
use tenon_planner::{PlannedNode, plan};

use crate::build::{machine, offering, one_of, pod, pool, snapshot, spread};

/// Eighty types, as spot in the zones a, b and c.
fn market(pods: u32, shape: Shape) -> Snapshot {
    let as_spot = |cpus: i64| InstanceType {
        offerings: ["a", "b", "c"].map(|zone| offering(zone, Spot, cpus as f64)).into(),
        ..machine(cpus)
    };
    let mut pool = pool("general", (2..82).map(as_spot).collect_vec());
    Arc::make_mut(&mut pool.catalog).picks_spot_by_capacity = true;
    snapshot([pool], [(pods, shape)])
}

fn listed<'a>(node: &'a PlannedNode, key: &str) -> Vec<&'a str> {
    let values = node.launch.requirements.get(key).and_then(|requirement| requirement.listed_values());
    values.into_iter().flatten().map(String::as_str).collect()
}

/// The number of types and the zones of the first claim.
fn choice(snapshot: &Snapshot) -> (usize, String) {
    let node = &plan(snapshot).nodes[0];
    (listed(node, labels::INSTANCE_TYPE).len(), listed(node, labels::ZONE).concat())
}

#[test]
fn a_spot_claim_lists_sixty_types_in_every_zone_that_its_pods_accept() {
    assert_eq!(choice(&market(1, pod("web", 2))), (60, "abc".to_owned()));
    let choosy = Shape { node_terms: vec![one_of(labels::ZONE, &["b", "c"])], ..pod("web", 2) };
    assert_eq!(choice(&market(1, choosy)), (60, "bc".to_owned()));
}

#[test]
fn a_cloud_that_goes_by_price_alone_is_given_one_zone() {
    let mut snapshot = market(1, pod("web", 2));
    Arc::make_mut(&mut snapshot.pools[0].catalog).picks_spot_by_capacity = false;
    assert_eq!(choice(&snapshot), (16, "a".to_owned()));
}

#[test]
fn pods_that_spread_over_zones_keep_their_zones() {
    let plan = plan(&market(3, Shape { spread: vec![spread(labels::ZONE, "web")], ..pod("web", 2) }));
    let zones = plan.nodes.iter().map(|node| listed(node, labels::ZONE).concat()).sorted().collect_vec();
    assert_eq!(zones, ["a", "b", "c"]);
}

#[test]
fn no_type_and_zone_of_a_claim_make_an_offering_that_is_excluded() {
    let mut snapshot = market(1, pod("web", 2));
    for (instance_type, zone) in [(None, "c"), (Some("c5"), "b")] {
        let instance_type = instance_type.map(str::to_owned);
        let scope = OfferingScope { instance_type, zone: Some(zone.to_owned()), capacity_type: None };
        snapshot.unavailable.push(scope.into());
    }
    assert_eq!(choice(&snapshot), (60, "ab".to_owned()));
    assert!(!listed(&plan(&snapshot).nodes[0], labels::INSTANCE_TYPE).contains(&"c5"));
}

#[test]
fn an_estimated_price_is_no_fallback_for_a_listed_one() {
    let mut unlisted = machine(3);
    unlisted.offerings.iter_mut().for_each(|offering| offering.price_estimated = true);
    let general = pool("general", [machine(2), unlisted, machine(4)]);
    let launch = |cpus| plan(&snapshot([general.clone()], [(1, pod("web", cpus))])).nodes.remove(0).launch;
    assert_eq!((launch(2).price_estimated, launch(2).alternatives.concat()), (false, "c4".to_owned()));
    assert_eq!((launch(3).price_estimated, launch(3).alternatives.concat()), (true, "c4".to_owned()));
}
