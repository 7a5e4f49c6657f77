//! Scenarios in virtual time, as a user plays them.

#![allow(clippy::unwrap_used)]

mod harms;

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use tenon_report::Run;

/// A run that has ended.
struct Played {
    dir: TempDir,
    exit_code: Option<i32>,
    output: String,
}

impl Played {
    fn record(&self) -> Run {
        Run::read(self.dir.path()).expect(&self.output)
    }

    fn file(&self, path: &str) -> String {
        fs::read_to_string(self.dir.path().join(path)).expect(&self.output)
    }
}

/// `scenario` is a built-in one, or one of the end-to-end tests' files.
fn play(scenario: &str, flags: &[&str]) -> Played {
    let dir = TempDir::new().unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_tenon-virtual"))
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/scenarios"))
        .args([scenario, "--virtual", "--dir"])
        .arg(dir.path())
        .args(flags)
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    Played { dir, exit_code: output.status.code(), output: text }
}

#[test]
fn a_seed_replays_exactly_with_all_its_faults() {
    let [first, again] = [(); 2].map(|()| play("short-chaos.yaml", &["--seed=1"]));
    assert_eq!(first.exit_code, Some(0), "{}", first.output);
    assert!(first.output.contains("The API server is killed") && first.output.contains("tenon is killed"));
    assert!(first.file("logs/events.log").contains(" Nominated: "));
    for file in ["run.json", "logs/simulation.log", "logs/events.log"] {
        assert!(first.file(file) == again.file(file), "{file} differs");
    }
}

#[test]
fn each_of_several_seeds_gets_a_run_of_its_own() {
    let played = play("small-inflate.yaml", &["--seeds=4..5", "--boot-delay=5s..25s"]);
    assert!(played.output.contains("2 of 2 seeds passed"), "{}", played.output);
    let [four, five] = ["4", "5"].map(|seed| Run::read(played.dir.path().join(seed)).unwrap());
    assert_eq!((four.seed, five.seed), (4, 5));
    assert!(four.virtual_time && four.marks[0].sample.running_pods == 3);
    assert_ne!(four.samples, five.samples);
}

#[test]
fn a_broken_check_fails_the_run() {
    let played = play("impossible.yaml", &[]);
    assert_eq!(played.exit_code, Some(1), "{}", played.output);
    let checks = played.record().checks;
    let broken = checks.iter().filter(|check| !check.violations.is_empty()).map(|check| check.name.as_str());
    assert_eq!(Vec::from_iter(broken), ["Every step is completed", "No pod is left pending"]);
}

#[test]
fn a_seed_that_fails_is_named_and_the_time_limit_lets_only_the_first_begin() {
    let played = play("impossible.yaml", &["--seeds=7..1000", "--time-limit=0s"]);
    assert_eq!(played.exit_code, Some(1), "{}", played.output);
    for line in ["Seed 7 failed. Every step is completed", "0 of 1 seeds passed", "--seed: [7]"] {
        assert!(played.output.contains(line), "{}", played.output);
    }
}

#[test]
fn what_is_not_modelled_is_refused() {
    for (scenario, flag, complaint) in [
        ("takeover", "--seed=0", "only Tenon runs in virtual time"),
        ("inflate", "--env=PROVIDERS=azure", "only the provider aws runs in virtual time"),
    ] {
        let played = play(scenario, &[flag]);
        assert!(played.exit_code == Some(1) && played.output.contains(complaint), "{}", played.output);
    }
}

#[test]
fn a_day_has_a_floor_for_each_tick_and_a_bill_near_it() {
    let played = play("day", &["--length=1m", "--seed=1"]);
    assert_eq!(played.exit_code, Some(0), "{}", played.output);
    assert!(played.output.contains("Bill above the floor"), "{}", played.output);
    let record = played.record();
    let floors = Vec::from_iter(record.periods.iter().map(|period| period.floor.unwrap()));
    assert!(floors.len() == 3 && floors[0] > floors[2], "{floors:?}");
    let first_bill = record.marks[0].sample.bill;
    assert!(first_bill < floors[0] && floors[0] < 3.0 * first_bill, "{first_bill} against {floors:?}");
}

#[test]
fn a_trace_is_played_without_the_pods_that_no_node_can_hold() {
    let trace = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/virtual/trace.csv");
    let played = play(trace, &["--from=10s", "--length=90s"]);
    assert_eq!(played.exit_code, Some(0), "{}", played.output);
    for line in ["Bill above the floor", "Pods without a node", "that no figure counts: 1."] {
        assert!(played.output.contains(line), "{}", played.output);
    }
    let record = played.record();
    assert_eq!(Vec::from_iter(record.marks.iter().map(|mark| mark.sample.running_pods)), [3, 3]);
    let floors = Vec::from_iter(record.periods.iter().map(|period| period.floor.unwrap()));
    assert!(floors.len() == 3 && floors[0] < floors[1] && floors[2] < floors[1], "{floors:?}");
}
