//! Taints and labels that real nodes have shown, and that nothing declares.

use std::sync::Arc;

use tenon_model::{
    Operator, Pool, Requirement, Requirements, Shape, Taint, TaintEffect, Toleration, Unexpected,
};
use tenon_planner::{Plan, plan};

use crate::build::*;

const KEY: &str = "example.com/inspected";

fn pool_with(unexpected: &Unexpected, types: &[&str]) -> Pool {
    let mut pool = pool("general", [machine(2), machine(4)]);
    let of_types = types.iter().map(|name| ((*name).to_owned(), unexpected.clone()));
    Arc::make_mut(&mut pool.catalog).unexpected = of_types.collect();
    pool
}

fn labelled() -> Unexpected {
    Unexpected { labels: [(KEY.to_owned(), "true".to_owned())].into(), ..Unexpected::default() }
}

fn plan_one(pool: Pool, pod: Shape) -> Plan {
    plan(&snapshot([pool], [(1, pod)]))
}

#[test]
fn a_taint_keeps_only_intolerant_pods_off_the_types_that_have_it() {
    let taint = Taint { key: "odd".into(), value: String::new(), effect: TaintEffect::NoSchedule };
    let tainted = Unexpected { taints: vec![taint], ..Unexpected::default() };
    assert_eq!(launches(&plan_one(pool_with(&tainted, &["c2"]), pod("web", 1))), ["general on-demand c4"]);

    let all = pool_with(&tainted, &["c2", "c4"]);
    assert_eq!(
        refusals(&plan_one(all.clone(), pod("web", 1))),
        ["1: general: its new nodes come up with the taint odd, which is not tolerated"]
    );
    let tolerant = Shape { tolerations: vec![Toleration::default()], ..pod("web", 1) };
    assert_eq!(launches(&plan_one(all, tolerant)), ["general on-demand c2"]);
}

#[test]
fn a_label_keeps_off_the_pods_that_avoid_it_and_gets_no_node_launched() {
    let absent = Requirements::from_iter([(KEY, Requirement::new(Operator::DoesNotExist, &[]).unwrap())]);
    let with = |term| Shape { node_terms: vec![term], ..pod("web", 1) };
    let pool = pool_with(&labelled(), &["c2"]);
    assert_eq!(launches(&plan_one(pool.clone(), with(absent))), ["general on-demand c4"]);
    assert!(plan_one(pool, with(one_of(KEY, &["true"]))).nodes.is_empty());
}

#[test]
fn a_daemon_set_that_selects_the_label_gets_its_room() {
    let mut snapshot = snapshot([pool_with(&labelled(), &["c2", "c4"])], [(1, pod("web", 2))]);
    snapshot.daemons.push(Arc::new(Shape { node_terms: vec![one_of(KEY, &["true"])], ..pod("profiler", 1) }));
    assert_eq!(launches(&plan(&snapshot)), ["general on-demand c4"]);
}
