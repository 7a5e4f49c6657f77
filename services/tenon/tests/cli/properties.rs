//! Seeded manifests through `tenon plan`, judged by a checker that shares no code with it.
//!
//! `SEEDS=1000..5000` tries other seeds. The manifests of a failing seed are kept.

use std::fs;
use std::ops::Range;
use std::path::Path;

use anyhow::ensure;
use itertools::Itertools;
use serde_json::Value;
use tenon_checker::{Manifests, apply, check};

use crate::{plan, report};

fn for_each_seed(
    name: &str,
    default: Range<u64>,
    holds: impl Fn(&str) -> anyhow::Result<()>,
    make: fn(u64) -> Manifests,
) {
    let chosen = std::env::var("SEEDS").ok().map(|range| {
        let (start, end) = range.split_once("..").unwrap();
        start.parse().unwrap()..end.parse().unwrap()
    });
    let failures = chosen.unwrap_or(default).filter_map(|seed| {
        let manifests = make(seed).all();
        let error = holds(&manifests).err()?;
        let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}-{seed}.yaml"));
        fs::write(&kept, manifests).unwrap();
        Some(format!("seed {seed}, kept as {}: {error:#}", kept.display()))
    });
    let failures = failures.collect_vec();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn valid_plan(manifests: &str) -> anyhow::Result<Value> {
    let printed = report(&plan(manifests));
    let faults = check(manifests, &printed.to_string())?;
    ensure!(faults.is_empty(), "{}", faults.iter().join("\n  "));
    Ok(printed)
}

/// Until it is launched, a node is as large as its largest type for limits, and binds its pods to `minValues`.
fn launching_may_help(printed: &Value) -> bool {
    let refused = printed["unschedulable"].as_array().unwrap().iter();
    let mut reasons = refused.map(|each| each["reason"].as_str().unwrap());
    reasons.any(|reason| reason.contains("the pool's limit") || reason.contains("minValues"))
}

#[test]
fn every_plan_is_valid_and_leaves_nothing_to_add() {
    let holds = |manifests: &str| {
        let first = valid_plan(manifests)?;
        let second = report(&plan(apply(manifests, &first.to_string())?));
        let adds_nothing = second["nodes"][0].is_null() && second["placed"][0].is_null();
        ensure!(adds_nothing || launching_may_help(&first), "a second plan finds room for refused pods");
        Ok(())
    };
    for_each_seed("valid", 0..200, holds, Manifests::arbitrary);
}

#[test]
fn the_same_input_gives_the_same_plan() {
    let holds = |manifests: &str| {
        ensure!(report(&plan(manifests)) == report(&plan(manifests)), "two plans differ");
        Ok(())
    };
    for_each_seed("repeatable", 200..240, holds, Manifests::arbitrary);
}

#[test]
fn pods_that_can_all_run_all_get_a_node() {
    let holds = |manifests: &str| {
        let refused = &valid_plan(manifests)?["unschedulable"][0];
        ensure!(refused.is_null(), "{refused}");
        Ok(())
    };
    for_each_seed("satisfiable", 0..30, holds, Manifests::satisfiable);
}
