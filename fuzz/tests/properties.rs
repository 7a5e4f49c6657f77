//! Gives each reader its seeds, changed at random. Every run makes the same changes.

#![expect(clippy::unwrap_used, reason = "a failed helper fails its test")]

use std::fs;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

const CASES: u32 = 2000;

/// The edges of the types that readers parse into, and what is special in one of the formats.
#[rustfmt::skip]
const TOKENS: &[&str] = &[
    "0", "-1", "65535", "4294967296", "9223372036854775807", "-9223372036854775808", "18446744073709551616", "1e308",
    "e-32768", "9999", "NaN", "null", "Ei", "m", "h", "%", ".", ",", ":", "=", "-", "/", "*", "&a ", "\"", "'", "\\", "{",
    "}", "[", "]", " ", "\t", "\n", "\r\n", "\n\n", "\n--", "\n---\n", "\0", "é", "\u{feff}", "\u{10ffff}",
];

#[test]
fn quantities() {
    check("quantity", tenon_fuzz::quantity);
}

#[test]
fn durations() {
    check("duration", tenon_fuzz::duration);
}

#[test]
fn user_data() {
    check("user_data", tenon_fuzz::user_data);
}

#[test]
fn user_data_that_lists_more_cpus_than_can_be_counted_is_refused() {
    let cpus = ["0-65535"; 65_537].join(",");
    assert!(!tenon_fuzz::user_data(&format!("settings.kubernetes.reserved-cpus = '{cpus}'")));
}

#[test]
fn queue_messages() {
    check("queue_message", tenon_fuzz::queue_message);
}

#[test]
fn annotations() {
    check("annotation", tenon_fuzz::annotation);
}

fn check(target: &str, body: fn(&str) -> bool) {
    let folder = fs::read_dir(format!("{}/seeds/{target}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let mut seeds = Vec::from_iter(folder.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()));
    seeds.sort();
    for seed in &seeds {
        assert!(body(seed), "changes to a seed that is refused would test little: {seed}");
    }

    let insertion = prop_oneof![4 => select(TOKENS).prop_map(str::to_owned), 1 => ".{0,3}"];
    let changes = prop::collection::vec((any::<Index>(), any::<bool>(), insertion), 1..4);
    let texts = (select(seeds), changes).prop_map(|(seed, changes)| {
        changes.iter().fold(seed, |text, (place, replaces, new)| changed(&text, *place, *replaces, new))
    });
    let config =
        Config { cases: CASES, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&texts, |text| {
        body(&text);
        Ok(())
    });
    outcome.unwrap();
}

/// Puts `new` before a number, a word or a sign of the text, or in its place.
fn changed(text: &str, place: Index, replaces: bool, new: &str) -> String {
    let characters = Vec::from_iter(text.chars());
    let are_alike = |a: &char, b: &char| {
        (a.is_ascii_digit() && b.is_ascii_digit()) || (a.is_alphabetic() && b.is_alphabetic())
    };
    let mut pieces = Vec::from_iter(characters.chunk_by(are_alike).map(String::from_iter));
    let place = place.index(pieces.len() + 1);
    if replaces && place < pieces.len() {
        pieces.remove(place);
    }
    pieces.insert(place, new.to_owned());
    pieces.concat()
}
