//! A reason names what is really in the way, with true figures.

use tenon_model::labels::{CAPACITY_TYPE, HOSTNAME, INSTANCE_TYPE, ZONE};
use tenon_model::{CapacityType, GroupKind, OfferingScope, Pool, Requirements, Shape, Snapshot};
use tenon_planner::plan;

use crate::build::*;

fn general(requirements: Requirements) -> Pool {
    Pool { requirements, ..pool("general", [machine(2), machine(4), machine(8)]) }
}

fn reason(pool: Pool, pod: Shape) -> String {
    plan(&snapshot([pool], [(1, pod)])).unschedulable[0].reason.to_string()
}

#[test]
fn min_values_counts_what_one_claim_could_list() {
    let (mut only_in_a, mut only_in_b) = (machine(2), machine(4));
    only_in_a.offerings.remove(1);
    only_in_b.offerings.remove(0);
    let requirements = min_values(INSTANCE_TYPE, &["c2", "c4", "c8"], 3);
    let patchy = Pool { requirements, ..pool("general", [only_in_a, only_in_b, machine(8)]) };
    assert_eq!(
        reason(patchy, pod("web", 4)),
        "general: minValues asks for 3 values of node.kubernetes.io/instance-type, the pod leaves 2"
    );
}

#[test]
fn a_spread_that_pins_the_zone_is_a_matter_of_min_values() {
    let spreading = Shape { spread: vec![spread(ZONE, "web")], ..pod("web", 1) };
    assert_eq!(
        reason(general(min_values(ZONE, &["a", "b"], 2)), spreading),
        "general: minValues asks for 2 values of topology.kubernetes.io/zone, the pod leaves 1"
    );
}

#[test]
fn a_limit_is_blamed_only_if_lifting_it_would_help() {
    let limited = Pool { limits: cpu_limit(4), ..general(min_values(INSTANCE_TYPE, &["c2", "c4", "c8"], 2)) };
    assert_eq!(
        reason(limited.clone(), pod("web", 4)),
        "general: another node would exceed the pool's limit of 4 CPUs"
    );

    let follower = Shape { affinity: vec![term(HOSTNAME, "absent")], ..pod("web", 1) };
    assert_eq!(
        reason(limited, follower),
        "general: no kubernetes.io/hostname that it offers has both room and a pod that the affinity selects"
    );
}

#[test]
fn a_missing_topology_key_is_named() {
    let spreading = Shape { spread: vec![spread(ZONE, "web"), spread("rack", "web")], ..pod("web", 1) };
    assert_eq!(
        reason(pool("general", [machine(2)]), spreading),
        "general: its nodes lack the topology key rack"
    );
}

#[test]
fn a_pool_that_matches_nothing_names_the_requirement_at_fault() {
    let why = |pool: Pool| {
        let provider = GroupKind::new("example.com", "Metal");
        reason(Pool { provider, class: "racks".into(), ..pool }, pod("web", 1))
    };
    assert_eq!(
        why(general(one_of(INSTANCE_TYPE, &["c2"]).and(&one_of(ZONE, &["z"])))),
        "general: its requirement topology.kubernetes.io/zone In [z] matches nothing, Metal racks offers a, b"
    );
    assert_eq!(why(pool("general", [])), "general: Metal racks offers no instance type");

    let mut only_in_a = machine(2);
    only_in_a.offerings.remove(1);
    let requirements = one_of(INSTANCE_TYPE, &["c2"]).and(&one_of(ZONE, &["b"]));
    assert_eq!(
        why(Pool { requirements, ..pool("general", [only_in_a, machine(4)]) }),
        "general: its requirement topology.kubernetes.io/zone In [b] matches nothing, \
         within those on node.kubernetes.io/instance-type, Metal racks offers a"
    );
    let labels = [("team".to_owned(), "web".to_owned())].into();
    assert_eq!(
        why(Pool { labels, ..general(one_of("team", &["data"])) }),
        "general: its requirement team In [data] matches nothing, its template offers web"
    );
}

#[test]
fn daemon_sets_are_not_blamed_for_a_device_that_no_type_has() {
    assert_eq!(
        reason(pool("general", [machine(2)]), gpu_pod("train", 1)),
        "general: needs 1 nvidia.com/gpu, which no allowed type has"
    );
}

#[test]
fn the_daemon_set_that_repels_a_pod_is_named() {
    let shy = Shape { anti_affinity: vec![term(HOSTNAME, "agent")], ..pod("web", 1) };
    let mut snapshot = snapshot([pool("general", [machine(4)])], [(1, shy)]);
    snapshot.daemons = vec![pod("logs", 1).into(), pod("agent", 1).into()];
    snapshot.daemon_names = vec!["default/logs".into(), "default/agent".into()];
    assert_eq!(
        refusals(&plan(&snapshot)),
        [
            "1: general: pod anti-affinity keeps the pod away from DaemonSet default/agent, which runs on its nodes"
        ]
    );
}

/// Of each new node, after the name of its pool.
fn passed_over(snapshot: &Snapshot) -> Vec<String> {
    let plan = plan(snapshot);
    let clauses = |node| plan.passed_over.of(node).expect("every node has an entry").clauses().join("; ");
    plan.nodes.iter().map(|node| format!("{}: {}", node.launch.pool, clauses(node))).collect()
}

#[test]
fn a_launch_names_the_limit_of_a_heavier_pool_ahead_of_pools_that_were_never_meant_for_it() {
    let of_team = |team: &str| Pool { weight: 50, ..pool(team, [machine(2)]) };
    let mut pools = vec![Pool { weight: 10, limits: cpu_limit(2), ..pool("cheap", [machine(2)]) }];
    pools.extend(["a", "b", "c"].map(of_team));
    pools.push(pool("general", [machine(2)]));
    let web =
        Shape { node_terms: vec![one_of("karpenter.sh/nodepool", &["cheap", "general"])], ..pod("web", 2) };

    let mut reasons = passed_over(&snapshot(pools, [(2, web)]));
    reasons.sort();
    assert!(!reasons[0].contains("limit"), "{reasons:?}");
    let limit = "general: passed over NodePool cheap: another node would exceed the pool's limit of 2 CPUs; ";
    assert!(reasons[1].starts_with(limit), "{reasons:?}");
}

#[test]
fn an_on_demand_launch_says_what_ruled_spot_out() {
    let mut both = machine(2);
    both.offerings.push(offering("a", CapacityType::Spot, 0.5));
    let mut sold_out = snapshot([pool("general", [both.clone()])], [(1, pod("web", 1))]);
    assert_eq!(passed_over(&sold_out), ["general: "]);

    let spot = OfferingScope { capacity_type: Some(CapacityType::Spot), ..OfferingScope::default() };
    sold_out.unavailable.push(spot.into());
    assert_eq!(
        passed_over(&sold_out),
        ["general: passed over spot: the cloud has no capacity for any type that fits, such as spot c2 in a"]
    );

    let on_demand = Pool { requirements: one_of(CAPACITY_TYPE, &["on-demand"]), ..pool("general", [both]) };
    assert_eq!(
        passed_over(&snapshot([on_demand], [(1, pod("web", 1))])),
        ["general: passed over spot: the pool's karpenter.sh/capacity-type leaves it out"]
    );
}
