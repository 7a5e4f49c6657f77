//! Reservations, spot, sold-out offerings, claims in flight, caps and overlays.

use std::sync::Arc;

use tenon_model::CapacityType::{OnDemand, Reserved, Spot};
use tenon_model::{
    ClusterCap, InstanceType, Node, NodePhase, Offering, OfferingScope, Overlay, Pool, PriceChange,
    Reservation, Shape, labels,
};
use tenon_planner::{conflicting_overlays, plan};

use crate::build::*;

fn reserved_c4(available: u32) -> InstanceType {
    let reservation = Some(Reservation { id: "cr-1".to_owned(), available });
    InstanceType { offerings: vec![Offering { reservation, ..offering("b", Reserved, 4e-7) }], ..machine(4) }
}

fn reserved_then_on_demand(available: u32) -> [Pool; 2] {
    [Pool { weight: 10, ..pool("prepaid", [reserved_c4(available)]) }, pool("general", [machine(4)])]
}

#[test]
fn a_reservation_is_used_up_before_a_lighter_pool() {
    let plan = plan(&snapshot(reserved_then_on_demand(2), [(12, pod("web", 1))]));
    assert_eq!(launches(&plan), ["general on-demand c4", "prepaid reserved c4", "prepaid reserved c4"]);
    assert!(plan.unschedulable.is_empty());
}

#[test]
fn pools_that_share_a_reservation_do_not_overdraw_it() {
    let from = |name| Shape { node_terms: vec![one_of(labels::NODE_POOL, &[name])], ..pod(name, 4) };
    let pools = [pool("one", [reserved_c4(3)]), pool("two", [reserved_c4(3)])];
    let plan = plan(&snapshot(pools, [(2, from("one")), (2, from("two"))]));
    assert_eq!(plan.nodes.len(), 3);
    assert!(refusals(&plan)[0].contains("another node would exceed what is left of reservation cr-1"));
}

#[test]
fn a_claim_in_flight_has_its_place_in_the_reservation() {
    let mut snapshot = snapshot(reserved_then_on_demand(2), [(3, pod("web", 4))]);
    let pending_reservation = Some("cr-1".to_owned());
    snapshot.nodes =
        vec![Arc::new(Node { phase: NodePhase::Launching, pending_reservation, ..node("claim", "b", 4) })];
    assert_eq!(launches(&plan(&snapshot)), ["general on-demand c4", "prepaid reserved c4"]);
}

#[test]
fn a_pod_that_may_choose_its_zone_goes_to_the_reservation() {
    let together = Shape { affinity: vec![term(labels::ZONE, "web")], ..pod("web", 4) };
    let plan = plan(&snapshot(reserved_then_on_demand(1), [(2, together)]));
    assert_eq!(launches(&plan), ["general on-demand c4", "prepaid reserved c4"]);
    assert_eq!(zones(&plan), ["b", "b"]);
}

#[test]
fn small_spot_nodes_beat_one_large_on_demand_node() {
    let mut small = machine(2);
    small.offerings.push(offering("a", Spot, 0.8));
    let plan = plan(&snapshot([pool("general", [small, machine(8)])], [(8, pod("web", 1))]));
    assert_eq!(launches(&plan), ["general spot c2"; 4]);
}

#[test]
fn each_refusal_moves_the_pod_to_its_next_choice() {
    let mut small = machine(2);
    small.offerings.extend([offering("a", Spot, 0.8), offering("b", Spot, 0.9)]);
    let pools = [Pool { weight: 10, ..pool("first", [small, machine(4)]) }, pool("second", [machine(8)])];
    let mut snapshot = snapshot(pools, [(1, pod("web", 2))]);
    for choice in
        ["first spot c2", "first spot c2", "first on-demand c2", "first on-demand c2", "first on-demand c4"]
    {
        let plan = plan(&snapshot);
        assert_eq!(launches(&plan), [choice]);
        let launch = &plan.nodes[0].launch;
        snapshot.unavailable.push(
            OfferingScope {
                instance_type: Some(launch.instance_type.clone()),
                zone: Some(launch.zone.clone()).filter(|_| launch.instance_type == "c2"),
                capacity_type: Some(launch.capacity_type),
            }
            .into(),
        );
    }
    assert_eq!(launches(&plan(&snapshot)), ["second on-demand c8"]);
}

#[test]
fn a_sold_out_type_is_no_fallback() {
    let mut snapshot =
        snapshot([pool("general", [machine(2), machine(4), machine(8)])], [(1, pod("web", 2))]);
    snapshot
        .unavailable
        .push(OfferingScope { instance_type: Some("c4".to_owned()), ..OfferingScope::default() }.into());
    assert_eq!(plan(&snapshot).nodes[0].launch.alternatives, ["c8"]);
}

#[test]
fn small_pods_do_not_wait_behind_sold_out_gpus() {
    let pools: Vec<_> =
        (0..20).map(|index| pool(&format!("p{index}"), [machine(4), gpu_machine(8)])).collect();
    let urgent = Shape { priority: 100, ..gpu_pod("train", 6) };
    let mut snapshot = snapshot(pools, [(2000, urgent), (10, pod("web", 2))]);
    snapshot.nodes = (0..1000).map(|index| Arc::new(node(&format!("n{index}"), "a", 1))).collect();
    snapshot.unavailable.push(
        OfferingScope { instance_type: Some("g8".to_owned()), zone: None, capacity_type: Some(OnDemand) }
            .into(),
    );

    let plan = plan(&snapshot);
    assert_eq!(plan.price(), 20.0);
    let [refused] = &plan.unschedulable[..] else { panic!("{:?}", refusals(&plan)) };
    assert_eq!((refused.pods.demand, refused.pods.count), (0, 2000));
    assert!(refused.reason.is_structural());
    assert!(refused.reason.to_string().contains("no capacity for any type that fits, such as on-demand g8"));
}

#[test]
fn a_node_is_room_and_counts_against_limits_according_to_its_phase() {
    // Pods on that node, and new nodes.
    let outcomes = [
        (NodePhase::Running, (1, 1)),
        (NodePhase::Starting, (1, 1)),
        (NodePhase::Launching, (1, 1)),
        (NodePhase::Leaving, (0, 2)),
    ];
    for (phase, outcome) in outcomes {
        let general = Pool { limits: cpu_limit(8), ..pool("general", [machine(4)]) };
        let mut snapshot = snapshot([general], [(3, pod("web", 4))]);
        snapshot.nodes = vec![Arc::new(Node { phase, ..node("old", "a", 4) })];
        let plan = plan(&snapshot);
        assert_eq!((plan.placed.len(), plan.nodes.len()), outcome, "{phase:?}");
    }
}

#[test]
fn a_pod_follows_one_whose_node_is_not_launched_yet() {
    let together = Shape { affinity: vec![term(labels::ZONE, "web")], ..pod("web", 4) };
    let mut claim = Node { phase: NodePhase::Launching, ..node("claim", "b", 4) };
    claim.admit(&Arc::new(together.clone()), 1);
    let mut snapshot = snapshot([pool("general", [machine(4)])], [(1, together)]);
    snapshot.nodes = vec![Arc::new(claim)];
    assert_eq!(zones(&plan(&snapshot)), ["b"]);
}

#[test]
fn a_cap_holds_over_all_pools_with_existing_nodes_and_fallbacks() {
    let caps = [
        (ClusterCap { nodes: Some(3), ..ClusterCap::default() }, "3 nodes"),
        (ClusterCap { cpu: Some(13_000), ..ClusterCap::default() }, "13 CPUs"),
        (ClusterCap { price: Some(13.0), ..ClusterCap::default() }, "13 per hour"),
    ];
    for (cap, words) in caps {
        let first = Pool { weight: 10, limits: cpu_limit(4), ..pool("first", [machine(4)]) };
        let mut snapshot = snapshot([first, pool("second", [machine(4), machine(6)])], [(5, pod("web", 4))]);
        snapshot.nodes = vec![Arc::new(node("old", "a", 4))];
        snapshot.policy.cap = cap;

        let plan = plan(&snapshot);
        assert_eq!(launches(&plan), ["first on-demand c4", "second on-demand c4"]);
        assert!(
            refusals(&plan)[0]
                .ends_with(&format!("second: another node would exceed the cluster's cap of {words}"))
        );
        let has_fallback = plan.nodes.iter().any(|node| !node.launch.alternatives.is_empty());
        assert_eq!(has_fallback, cap.nodes.is_some());
    }
}

#[test]
fn overlays_clash_only_at_equal_weight_on_the_same_offering() {
    let overlay = |name: &str, weight, zone, price| Overlay {
        name: name.to_owned(),
        weight,
        requirements: one_of(labels::ZONE, &[zone]),
        price: Some(PriceChange::Set(price)),
        ..Overlay::default()
    };
    let mut snapshot = snapshot([pool("general", [machine(4)])], [(1, pod("web", 4))]);
    snapshot.overlays = vec![
        overlay("clashing", 5, "a", 1.0),
        overlay("winning", 5, "a", 2.0),
        overlay("elsewhere", 5, "b", 3.0),
        overlay("lighter", 1, "a", 0.5),
    ];
    assert_eq!(conflicting_overlays(&snapshot), ["clashing"]);
    assert_eq!(plan(&snapshot).price(), 2.0);
}
