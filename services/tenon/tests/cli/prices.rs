//! What the manifests in `prices/` may cost. Each has a plan for all of its pods.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::{plan_command, report};

fn plan_for_all(name: &str, flags: &[&str]) -> Value {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/prices/{name}.yaml"));
    let printed = report(&plan_command().args(["-o", "json", "-f"]).arg(&file).args(flags).output().unwrap());
    assert_eq!(printed["unschedulable"][0], Value::Null);
    let faults = tenon_checker::check(&fs::read_to_string(file).unwrap(), &printed.to_string()).unwrap();
    assert_eq!(faults, []);
    printed
}

fn price(name: &str, flags: &[&str]) -> f64 {
    plan_for_all(name, flags)["pricePerHour"].as_f64().unwrap()
}

#[track_caller]
fn assert_at_most(price: f64, most: f64) {
    assert!(price <= most, "{price} is more than {most}");
}

const IGNORE_PREFERENCES: [&str; 2] = ["--preference-policy", "Ignore"];

#[test]
fn ninety_spread_pods_fit_under_a_limit_of_three_nodes() {
    assert_eq!(plan_for_all("node-limit", &[])["nodes"].as_array().unwrap().len(), 3);
}

#[test]
fn sixty_cpus_of_pods_fit_under_a_limit_of_sixty_four() {
    // Four m5a.4xlarge hold them.
    assert_at_most(price("cpu-limit", &[]), 4.0 * 0.688);
}

#[test]
fn followers_of_twenty_hosts_cost_no_more_than_twenty_ordinary_nodes() {
    assert_at_most(price("host-affinity-followers", &[]), 24.48);
}

#[test]
fn pairs_cost_little_more_than_single_pods() {
    assert_at_most(
        price("host-affinity-pairs", &[]),
        1.25 * price("host-affinity-pairs", &IGNORE_PREFERENCES),
    );
}

#[test]
fn a_preference_for_one_host_does_not_buy_the_largest_machine() {
    let without = price("host-affinity-preferred", &IGNORE_PREFERENCES);
    assert_at_most(price("host-affinity-preferred", &[]), 1.1 * without);

    let at_any_price = plan_for_all("host-affinity-preferred", &["--max-preference-surcharge", "1000"]);
    assert_eq!(at_any_price["nodes"].as_array().unwrap().len(), 1);
}
