//! Rules that meet daemons, limits, priorities and specialised types.

use std::sync::Arc;

use tenon_model::labels::{HOSTNAME, INSTANCE_TYPE, ZONE};
use tenon_model::{AffinityTerm, HostPort, Pool, Shape};
use tenon_planner::plan;

use crate::build::*;

#[test]
fn a_daemon_that_has_yet_to_start_on_a_node_keeps_its_port() {
    let host_ports = vec![HostPort { port: 9100, protocol: "TCP".to_owned(), ip: None }];
    let mut snapshot = snapshot([], [(1, Shape { host_ports: host_ports.clone(), ..pod("web", 1) })]);
    snapshot.daemons = vec![Arc::new(Shape { host_ports, ..pod("agent", 1) })];
    snapshot.nodes = vec![Arc::new(node("old", "a", 4))];
    assert_eq!(plan(&snapshot).placed, []);
}

#[test]
fn a_daemon_on_a_new_node_repels_pods_from_its_whole_zone() {
    let in_a = Shape { node_terms: vec![one_of(ZONE, &["a"])], ..gpu_pod("train", 2) };
    let shy = Shape { anti_affinity: vec![term(ZONE, "driver")], ..pod("web", 2) };
    let mut snapshot = snapshot([pool("general", [machine(2), gpu_machine(4)])], [(1, in_a), (1, shy)]);
    snapshot.daemons =
        vec![Arc::new(Shape { node_terms: vec![one_of(INSTANCE_TYPE, &["g4"])], ..pod("driver", 1) })];
    assert_eq!(zones(&plan(&snapshot)), ["a", "b"]);
}

#[test]
fn a_daemon_is_company_in_its_zone() {
    let follower = Shape { affinity: vec![term(ZONE, "agent")], ..pod("web", 1) };
    let mut snapshot = snapshot([pool("general", [machine(2)])], [(1, follower)]);
    snapshot.daemons = vec![Arc::new(pod("agent", 1))];
    assert_eq!(launches(&plan(&snapshot)), ["general on-demand c2"]);
}

#[test]
fn a_specialised_type_is_listed_only_to_meet_min_values() {
    let plain = pool("general", [machine(2), gpu_machine(2)]);
    let varied = Pool { requirements: min_values(INSTANCE_TYPE, &["c2", "g2"], 2), ..plain.clone() };
    let alternatives =
        |pool| plan(&snapshot([pool], [(1, pod("web", 1))])).nodes[0].launch.alternatives.clone();
    assert!(alternatives(plain).is_empty());
    assert_eq!(alternatives(varied), ["g2"]);
}

#[test]
fn pods_that_share_a_host_take_the_gpu_that_one_of_them_needs() {
    for (leader, follower) in [(gpu_pod("leader", 2), pod("web", 2)), (pod("leader", 2), gpu_pod("web", 2))] {
        let follower = Shape { affinity: vec![term(HOSTNAME, "leader")], ..follower };
        let general = pool("general", [machine(2), gpu_machine(2), gpu_machine(4)]);
        assert_eq!(
            launches(&plan(&snapshot([general], [(1, leader), (1, follower)]))),
            ["general on-demand g4"]
        );
    }
}

#[test]
fn an_urgent_pod_follows_a_less_urgent_one_while_a_limit_binds() {
    let follower = Shape { priority: 100, affinity: vec![term(ZONE, "db")], ..pod("web", 2) };
    let filler = Shape { priority: -100, ..pod("filler", 2) };
    let general = Pool { limits: cpu_limit(4), ..pool("general", [machine(2)]) };
    let plan = plan(&snapshot([general], [(1, follower), (1, pod("db", 2)), (1, filler)]));
    assert_eq!(plan.unschedulable.iter().map(|refused| refused.pods.demand).collect::<Vec<_>>(), [2]);
}

#[test]
fn pods_go_to_another_zone_once_a_limit_closes_their_first() {
    let in_zone = |name, zone| Pool { requirements: one_of(ZONE, &[zone]), ..pool(name, [machine(2)]) };
    let pools = [Pool { weight: 10, limits: cpu_limit(2), ..in_zone("first", "a") }, in_zone("second", "b")];
    let shy = Shape { anti_affinity: vec![term(ZONE, "absent")], ..pod("web", 2) };
    assert_eq!(zones(&plan(&snapshot(pools, [(3, shy)]))), ["a", "b", "b"]);
}

#[test]
fn the_first_pods_of_an_affinity_settle_for_an_existing_node() {
    let together = Shape { affinity: vec![term(HOSTNAME, "web")], ..pod("web", 1) };
    let general = Pool { limits: cpu_limit(6), ..pool("general", [machine(4)]) };
    let mut snapshot = snapshot([general], [(3, together), (1, Shape { priority: 1, ..pod("db", 4) })]);
    snapshot.nodes = vec![Arc::new(node("old", "a", 2))];
    assert_eq!(plan(&snapshot).placed[0].pods.count, 2);
}

#[test]
fn a_preference_that_cannot_hold_does_not_split_the_packing_by_priority() {
    let wish = AffinityTerm { weight: Some(1), ..term(HOSTNAME, "absent") };
    let urgent = Shape { priority: 100, affinity: vec![wish], ..pod("web", 2) };
    let mut large = machine(4);
    large.offerings.iter_mut().for_each(|offering| offering.price = 3.0);
    let plan = plan(&snapshot([pool("general", [machine(2), large])], [(1, urgent), (1, pod("db", 2))]));
    assert_eq!(launches(&plan), ["general on-demand c4"]);
}

#[test]
fn a_member_in_the_domain_of_one_term_lets_no_pod_be_first_in_another() {
    let together = Shape { affinity: vec![term(ZONE, "web"), term("rack", "web")], ..pod("web", 1) };
    let mut without_rack = node("old", "a", 1);
    without_rack.admit(&Arc::new(pod("web", 1)), 1);
    let racked = Pool { requirements: one_of("rack", &["r1"]), ..pool("general", [machine(2)]) };
    let mut snapshot = snapshot([racked], [(1, together)]);
    snapshot.nodes = vec![Arc::new(without_rack)];
    assert_eq!(plan(&snapshot).nodes, []);
}

#[test]
fn pods_leave_a_zone_to_a_later_pod_that_shuns_them() {
    let shy = Shape { anti_affinity: vec![term(ZONE, "db")], ..pod("web", 2) };
    let urgent = Shape { priority: 100, ..pod("db", 2) };
    let plan = plan(&snapshot([pool("general", [machine(2)])], [(2, urgent), (1, shy)]));
    assert_eq!(zones(&plan), ["a", "a", "b"]);
}

#[test]
fn no_node_is_bought_for_two_pods_that_each_wait_for_the_other() {
    let web = Shape { affinity: vec![term(HOSTNAME, "db")], ..pod("web", 1) };
    let db = Shape { affinity: vec![term(ZONE, "web")], ..pod("db", 1) };
    assert_eq!(plan(&snapshot([pool("general", [machine(2)])], [(1, web), (1, db)])).nodes, []);
}
