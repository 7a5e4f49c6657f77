//! A planner that is kept between plans gives the plans of one that is not.

use std::sync::Arc;

use tenon_model::labels::{HOSTNAME, ZONE};
use tenon_model::{
    AffinityTerm, Demand, Node, NodePhase, Operator, Overlay, Pool, PriceChange, Requirement, Requirements,
    Shape, Snapshot, Spread, Taint, TaintEffect,
};
use tenon_planner::{Planner, plan};

use crate::build::*;

/// A fixed sequence of numbers.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }
}

/// One of each way in which a pod can depend on bound pods, or on nodes.
fn shapes() -> Vec<Arc<Shape>> {
    let mut from_any = term(HOSTNAME, "");
    let exists = Requirement::new(Operator::Exists, &[]).expect("it takes no values");
    from_any.selector.labels = Requirements::from_iter([("app", exists)]);
    let by_name = vec![one_of(HOSTNAME, &["n0", "n1", "n2", "n3", "n4", "n5"])];
    let softly = Spread { required: false, ..spread(ZONE, "soft") };
    let shapes = [
        pod("plain", 1),
        pod("large", 3),
        Shape { spread: vec![spread(ZONE, "web")], ..pod("web", 1) },
        Shape { spread: vec![Spread { honours_taints: true, ..spread(ZONE, "plain") }], ..pod("plain", 2) },
        Shape { spread: vec![spread(ZONE, "web")], node_terms: by_name, ..pod("web", 1) },
        Shape { spread: vec![softly], ..pod("soft", 1) },
        Shape { anti_affinity: vec![term(HOSTNAME, "plain")], ..pod("shy", 1) },
        Shape { anti_affinity: vec![term(ZONE, "large")], ..pod("far", 1) },
        Shape { anti_affinity: vec![from_any.clone()], ..pod("alone", 1) },
        Shape { affinity: vec![AffinityTerm { topology_key: ZONE.to_owned(), ..from_any }], ..pod("any", 1) },
        Shape { affinity: vec![term(HOSTNAME, "together")], ..pod("together", 1) },
        Shape { affinity: vec![term(ZONE, "shy")], ..pod("follower", 1) },
    ];
    shapes.map(Arc::new).into()
}

fn change_a_node(nodes: &mut Vec<Arc<Node>>, shapes: &[Arc<Shape>], dice: &mut Dice) {
    let at = dice.below(nodes.len() + 1);
    let Some(old) = nodes.get_mut(at) else {
        let name = format!("n{}", dice.below(12));
        let mut new = node(&name, dice.pick(&["a", "b", "c"]), dice.pick(&[2, 4]));
        new.labels.insert(HOSTNAME.to_owned(), name);
        return nodes.insert(dice.below(at + 1), Arc::new(new));
    };
    let taint = |effect| vec![Taint { key: "team".to_owned(), value: String::new(), effect }];
    match dice.below(14) {
        0 | 1 => drop(nodes.remove(at)),
        2 => nodes.rotate_left(at),
        3 => {
            Arc::make_mut(old).phase =
                dice.pick(&[NodePhase::Running, NodePhase::Starting, NodePhase::Leaving])
        }
        4 => {
            Arc::make_mut(old).taints =
                taint(dice.pick(&[TaintEffect::NoSchedule, TaintEffect::PreferNoSchedule]))
        }
        5 => Arc::make_mut(old).residents.iter_mut().for_each(|pods| pods.terminating = true),
        _ => Arc::make_mut(old).admit(&dice.pick(shapes), dice.pick(&[1, 1, 2])),
    }
}

#[test]
fn its_plans_are_the_same_however_the_nodes_change() {
    let shapes = shapes();
    let (mut launched, mut placed, mut refused) = (0, 0, 0);
    for seed in 0..30 {
        let (dice, mut planner) = (&mut Dice(seed), Planner::default());
        let general = Pool { limits: cpu_limit(24), ..pool("general", [machine(2), machine(4)]) };
        let mut cluster = Snapshot { pools: vec![general], ..Snapshot::default() };
        if seed % 3 == 0 {
            let requirements = one_of(HOSTNAME, &["n0", "n1", "n2"]);
            cluster.overlays =
                vec![Overlay { requirements, price: Some(PriceChange::Add(5.0)), ..Overlay::default() }];
            cluster.policy.cap.price = Some(24.0);
        }
        for round in 0..60 {
            (0..3).for_each(|_| change_a_node(&mut cluster.nodes, &shapes, dice));
            let demand =
                |_| Demand { shape: dice.pick(&shapes), count: dice.pick(&[1, 3]), is_buffer: false };
            cluster.demands = (0..2).map(demand).collect();

            let expected = plan(&cluster);
            assert_eq!(planner.plan(&cluster), expected, "seed {seed}, round {round}");
            launched += expected.nodes.len();
            placed += expected.placed.len();
            refused += expected.unschedulable.len();
        }
    }
    assert!(launched > 100 && placed > 100 && refused > 100, "{launched}, {placed} and {refused}");
}
