//! Room on running nodes is used before anything is bought.

use std::sync::Arc;

use tenon_model::{AffinityTerm, Node, NodePreference, Shape, Spread, labels};
use tenon_planner::{Plan, plan};

use crate::build::{launches, machine, node, one_of, pod, pool, snapshot, spread, term};

fn plan_beside(existing: Node, count: u32, shape: Shape) -> Plan {
    let mut cluster = snapshot([pool("general", [machine(1), machine(4)])], [(count, shape)]);
    cluster.nodes.push(Arc::new(existing));
    plan(&cluster)
}

fn placed(plan: &Plan) -> u32 {
    plan.placed.iter().map(|placement| placement.pods.count).sum()
}

#[test]
fn no_preference_buys_a_node_for_a_pod_that_fits_on_a_running_one() {
    let web = || pod("web", 1);
    let apart = AffinityTerm { weight: Some(100), ..term(labels::HOSTNAME, "web") };
    let even = Spread { required: false, ..spread(labels::ZONE, "web") };
    let elsewhere = NodePreference { weight: 100, term: one_of(labels::ZONE, &["b"]) };
    for shape in [
        Shape { anti_affinity: vec![apart], ..web() },
        Shape { spread: vec![even], ..web() },
        Shape { node_preferences: vec![elsewhere], ..web() },
    ] {
        let plan = plan_beside(node("one", "a", 4), 4, shape.clone());
        assert_eq!((placed(&plan), launches(&plan).len()), (4, 0), "{shape:?}");

        let plan = plan_beside(node("one", "a", 4), 5, shape);
        assert_eq!((placed(&plan), launches(&plan).len()), (4, 1));
    }
}
