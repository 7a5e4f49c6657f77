//! A reason names what is really in the way, with true figures.

use tenon_model::labels::{HOSTNAME, INSTANCE_TYPE, ZONE};
use tenon_model::{Pool, Requirements, Shape};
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
