//! Pools of several providers in one plan, and catalogs that say little.

use std::sync::Arc;

use tenon_model::CapacityType::{OnDemand, Spot};
use tenon_model::{GroupKind, InstanceType, OfferingScope, Penalty, Pool, ProviderScope, Shape, labels};
use tenon_planner::plan;

use crate::build::{launches, machine, offering, one_of, pod, pool, refusals, snapshot, spread, zones};

fn provider(kind: &str) -> GroupKind {
    GroupKind::new("example.com", kind)
}

/// The type `c2` in zone a, as spot at this price and on demand at 2.
fn cloud(name: &str, spot_price: f64) -> Pool {
    let offerings = vec![offering("a", Spot, spot_price), offering("a", OnDemand, 2.0)];
    Pool { provider: provider(name), ..pool(name, [InstanceType { offerings, ..machine(2) }]) }
}

fn all_spot_of(kind: Option<&str>) -> ProviderScope {
    let offerings = OfferingScope { capacity_type: Some(Spot), ..OfferingScope::default() };
    ProviderScope { provider: kind.map(provider), class: None, offerings }
}

fn free(cpus: i64) -> InstanceType {
    let mut machine = machine(cpus);
    machine.offerings.iter_mut().for_each(|offering| offering.price = 0.0);
    machine
}

#[test]
fn a_refusal_excludes_only_the_offerings_of_the_provider_that_it_names() {
    let planned = |kind| {
        let mut snapshot = snapshot([cloud("one", 0.5), cloud("other", 0.6)], [(1, pod("web", 2))]);
        snapshot.unavailable.push(all_spot_of(kind));
        plan(&snapshot)
    };
    assert_eq!(launches(&planned(Some("one"))), ["other spot c2"]);
    assert_eq!(launches(&planned(Some("other"))), ["one spot c2"]);
    assert_eq!(planned(None).nodes[0].launch.capacity_type, OnDemand);
}

#[test]
fn a_penalty_ranks_down_only_the_provider_that_it_names() {
    let mut snapshot = snapshot([cloud("one", 0.5), cloud("other", 0.6)], [(1, pod("web", 2))]);
    snapshot.penalties.push(Penalty { scope: all_spot_of(Some("one")), share: 0.5 });
    assert_eq!(launches(&plan(&snapshot)), ["other spot c2"]);
}

#[test]
fn types_of_one_name_keep_their_own_sizes_and_prices() {
    let named = |cpus| InstanceType { name: "standard".to_owned(), ..machine(cpus) };
    let pools = [pool("small", [named(2)]), pool("large", [named(8)])];
    let plan = plan(&snapshot(pools, [(1, pod("big", 8)), (1, pod("web", 2))]));
    assert_eq!(launches(&plan), ["large on-demand standard", "small on-demand standard"]);
    assert_eq!(plan.price(), 10.0);
    assert!(plan.nodes.iter().all(|node| node.requests.fits_in(&node.launch.allocatable)));
}

#[test]
fn zones_of_one_name_are_one_domain_as_they_are_to_kube_scheduler() {
    let in_b = Pool { requirements: one_of(labels::ZONE, &["b"]), ..pool("third", [machine(2)]) };
    let web = Shape { spread: vec![spread(labels::ZONE, "web")], ..pod("web", 2) };
    let plan = plan(&snapshot([cloud("one", 0.5), cloud("other", 0.6), in_b], [(4, web)]));
    assert_eq!(zones(&plan), ["a", "a", "b", "b"]);
}

#[test]
fn without_prices_pods_get_the_fewest_nodes_and_the_smallest_that_hold_them() {
    let planned = |count| {
        let plan = plan(&snapshot([pool("metal", [free(64), free(4), free(16)])], [(count, pod("web", 1))]));
        assert_eq!((plan.price(), refusals(&plan)), (0.0, Vec::new()));
        launches(&plan)
    };
    assert_eq!(planned(1), ["metal on-demand c4"]);
    assert_eq!(planned(10), ["metal on-demand c16"]);
    assert_eq!(planned(130).len(), 3);
}

#[test]
fn a_free_pool_is_filled_to_its_limit_before_one_that_charges() {
    let metal = Pool { limits: crate::build::cpu_limit(8), ..pool("metal", [free(4)]) };
    let plan = plan(&snapshot([metal, pool("cloud", [machine(4)])], [(12, pod("web", 1))]));
    assert_eq!(launches(&plan), ["cloud on-demand c4", "metal on-demand c4", "metal on-demand c4"]);
}

#[test]
fn a_label_that_the_provider_does_not_list_still_selects_types() {
    let with_disk = |cpus, disk: &str| InstanceType {
        labels: [("disk".to_owned(), disk.to_owned())].into(),
        ..machine(cpus)
    };
    let mut general = pool("general", [with_disk(2, "hdd"), with_disk(4, "ssd")]);
    Arc::make_mut(&mut general.catalog).complete_provider_labels();

    let picky = Shape { node_terms: vec![one_of("disk", &["ssd"])], ..pod("db", 1) };
    assert_eq!(launches(&plan(&snapshot([general.clone()], [(1, picky)]))), ["general on-demand c4"]);
    let narrow = Pool { requirements: one_of("disk", &["ssd"]), ..general };
    assert_eq!(launches(&plan(&snapshot([narrow], [(1, pod("web", 1))]))), ["general on-demand c4"]);
}
