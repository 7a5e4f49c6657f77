use super::*;
use crate::cloud::InstanceState;

const MOMENT: Duration = Duration::from_millis(1);

#[test]
fn a_new_instance_is_unknown_until_the_visibility_delay_is_over() {
    let mut bench = Bench::new();
    let ids = bench.launch(fleet(1, "on-demand", &[("c6a.large", "us-east-1a")])).launched;
    let by_id = json!({ "InstanceId": ids });

    bench.pass(bench.account.settings.visibility_delay - MOMENT);
    assert_eq!(bench.ec2("DescribeInstances", json!({})).unwrap()["reservationSet"], json!([]));
    assert_eq!(bench.refused("DescribeInstances", by_id.clone()), "InvalidInstanceID.NotFound");
    assert_eq!(bench.refused("TerminateInstances", by_id.clone()), "InvalidInstanceID.NotFound");

    bench.pass(MOMENT);
    let reply = bench.ec2("DescribeInstances", by_id).unwrap();
    assert_eq!(column(&reply["reservationSet"], "/instancesSet/0/instanceState/name"), ["pending"]);
}

#[test]
fn an_instance_keeps_its_address_until_it_has_shut_down() {
    let free_addresses = |bench: &mut Bench| {
        bench.ec2("DescribeSubnets", json!({})).unwrap()["subnetSet"][0]["availableIpAddressCount"].clone()
    };
    let mut bench = Bench::new();
    let ids = bench.running(1);
    assert_eq!(bench.instance(&ids[0]).state, InstanceState::Running);
    assert_eq!(bench.instance(&ids[0]).private_dns_name, "ip-10-0-0-4.ec2.internal");

    bench.ec2("TerminateInstances", json!({ "InstanceId": ids })).unwrap();
    bench.pass(bench.account.settings.shutting_down_for - MOMENT);
    bench.ec2("TerminateInstances", json!({ "InstanceId": ids })).unwrap();
    assert_eq!(bench.instance(&ids[0]).state, InstanceState::ShuttingDown);
    assert_eq!(free_addresses(&mut bench), 16_378);

    bench.pass(MOMENT);
    assert_eq!(bench.instance(&ids[0]).state, InstanceState::Terminated);
    bench.pass(Duration::from_secs(60));
    assert_eq!(free_addresses(&mut bench), 16_379);
}

#[test]
fn an_instance_terminated_while_pending_never_runs() {
    let mut bench =
        Bench::with(CloudSettings { visibility_delay: Duration::ZERO, ..CloudSettings::default() });
    let ids = bench.launch(fleet(1, "on-demand", &[("c6a.large", "us-east-1a")])).launched;
    bench.ec2("TerminateInstances", json!({ "InstanceId": ids })).unwrap();
    bench.pass(bench.account.settings.pending_for);
    assert_eq!(bench.instance(&ids[0]).state, InstanceState::ShuttingDown);
}

#[test]
fn one_unknown_id_fails_a_whole_termination() {
    let mut bench = Bench::new();
    let ids = bench.running(1);
    let input = json!({ "InstanceId": [ids[0], "i-00000000000000000"] });
    assert_eq!(bench.refused("TerminateInstances", input), "InvalidInstanceID.NotFound");
    assert_eq!(bench.instance(&ids[0]).state, InstanceState::Running);
}

#[test]
fn tagging_an_instance_leaves_the_rest_of_its_fleet_alone() {
    let mut bench = Bench::new();
    let ids = bench.running(2);
    bench
        .ec2("CreateTags", json!({ "ResourceId": [ids[0]], "Tag": tag_list(&[("Name", "first")]) }))
        .unwrap();
    assert_eq!(bench.instance(&ids[0]).tags["Name"], "first");
    assert!(!bench.instance(&ids[1]).tags.contains_key("Name"));
}

#[test]
fn the_bill_the_changes_and_the_next_deadline_follow_the_instances() {
    let (mut bench, mut seen) = (Bench::new(), 0);
    let ids = bench.running(2);
    let price = bench.instance(&ids[0]).price_per_hour;
    assert!((bench.account.instances.bill() - 2.0 * price).abs() < 1e-9);
    assert_eq!(bench.account.instances.changed_since(&mut seen).len(), 2);

    bench.ec2("TerminateInstances", json!({ "InstanceId": [ids[1]] })).unwrap();
    assert!((bench.account.instances.bill() - price).abs() < 1e-9);
    let changed = bench.account.instances.changed_since(&mut seen);
    assert_eq!(Vec::from_iter(changed.iter().map(|instance| &instance.id)), [&ids[1]]);
    assert_eq!(bench.account.next_change(bench.now), Some(bench.now));

    let (now, shutting_down_for) = (bench.now, bench.account.settings.shutting_down_for);
    bench.account.advance(now);
    assert_eq!(bench.account.next_change(now), Some(now + shutting_down_for));
    bench.account.advance(now + shutting_down_for);
    assert_eq!(bench.account.next_change(now + shutting_down_for), None);
}
