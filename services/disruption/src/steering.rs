//! Which of the nodes that go next may be tainted, so that evicted pods keep off them.
//!
//! kube-scheduler gives a `PreferNoSchedule` taint more weight than any spread. So pods pile up on whatever is left
//! untainted, and a node is tainted only where that leaves them plenty of nodes to spread over.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::repeat_n;

use itertools::Itertools;
use k8s_openapi::api::core::v1::{Node, Taint};
use tenon_crds::taints::{NEXT_TO_GO, SCALING_IN};
use tenon_model::{Fleet, NodePhase, Resources, Trend, labels};
use tenon_planner::Proposal;

/// In each zone. kube-scheduler's default spread does not mind up to three more pods on one host than on another.
const MIN_OPEN_NODES: usize = 3;

/// What is steered at a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Steering {
    #[default]
    Off,
    /// New pods keep off it.
    NewPods,
    /// They do, and scale-ins take its pods first.
    ScaleIns,
}

impl Steering {
    pub fn of(node: &Node) -> Self {
        let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        match taints.find(|taint| taint.key == NEXT_TO_GO) {
            Some(taint) if taint.value.as_deref() == Some(SCALING_IN) => Self::ScaleIns,
            Some(_) => Self::NewPods,
            None => Self::Off,
        }
    }

    /// Deletion costs take a write to each pod, so they are set only while demand falls, and stay as long as the taint.
    pub fn of_next_node(trend: &Trend, present: Self) -> Self {
        if trend.is_falling_fast() || present == Self::ScaleIns { Self::ScaleIns } else { Self::NewPods }
    }

    pub fn taint(self) -> Option<Taint> {
        let value = match self {
            Self::Off => return None,
            Self::NewPods => None,
            Self::ScaleIns => Some(SCALING_IN.to_owned()),
        };
        Some(Taint { key: NEXT_TO_GO.into(), value, effect: "PreferNoSchedule".into(), ..Taint::default() })
    }
}

/// A pool's nodes in one zone.
type Group<'a> = (Option<&'a str>, Option<&'a str>);

/// Only the first `starting` moves start now. Nodes are named by their index in the snapshot.
pub fn nodes_to_taint(fleet: &Fleet, proposal: &Proposal, starting: usize) -> BTreeSet<usize> {
    let deferred =
        proposal.moves.iter().skip(starting).filter(|mv| mv.evictions() > 0).flat_map(|mv| &mv.nodes);
    let next: BTreeSet<usize> = proposal.next.iter().chain(deferred).copied().collect();
    if next.is_empty() {
        return next;
    }
    let mut open = open_nodes(fleet, proposal, &next);
    open.retain(|_, count| *count >= MIN_OPEN_NODES);

    let nodes = &fleet.snapshot.nodes;
    let are_pods_moving =
        !fleet.snapshot.demands.is_empty() || proposal.moves.iter().any(|mv| mv.evictions() > 0);
    let mut candidates: Vec<_> =
        fleet.candidates.iter().filter(|candidate| next.contains(&candidate.node)).collect();
    // A scale-down empties thousands of nodes, and has no pods to steer away from them.
    candidates.retain(|candidate| are_pods_moving || candidate.is_next || !candidate.tenants.is_empty());
    // Those that have the taint keep it. Of the others, the emptiest would draw the most pods.
    candidates.sort_by_key(|candidate| (!candidate.is_next, -nodes[candidate.node].free_room().cpu));

    // No more nodes are tainted than stay open, so a workload keeps at least half of the hosts that it could use.
    let mut tainted = BTreeSet::new();
    for candidate in candidates {
        let node = &nodes[candidate.node];
        if let Some(left) = open.get_mut(&(node.pool(), node.label(labels::ZONE))).filter(|left| **left > 0) {
            *left -= 1;
            tainted.insert(candidate.node);
        }
    }
    tainted
}

/// How many nodes stay and have the room that their pool needs.
fn open_nodes<'a>(
    fleet: &'a Fleet,
    proposal: &Proposal,
    next: &BTreeSet<usize>,
) -> BTreeMap<Group<'a>, usize> {
    let nodes = &fleet.snapshot.nodes;
    let needed_room = needed_room(fleet);
    let going: BTreeSet<usize> = proposal.moves.iter().flat_map(|mv| &mv.nodes).copied().collect();
    let mut open = BTreeMap::new();
    for (index, node) in nodes.iter().enumerate() {
        let stays = node.phase == NodePhase::Running && !next.contains(&index) && !going.contains(&index);
        if stays && needed_room.get(&node.pool()).is_some_and(|pod| pod.fits_in(&node.free_room())) {
            *open.entry((node.pool(), node.label(labels::ZONE))).or_default() += 1;
        }
    }
    open
}

/// By pool, the room with which a node counts as open. That is enough for any of its pods.
///
/// While demand falls, scale-ins are steered so that the nodes that stay remain full. Room for the median pod will
/// do then, or steering would stop as soon as it worked.
fn needed_room(fleet: &Fleet) -> BTreeMap<Option<&str>, Resources> {
    let mut pods = BTreeMap::<_, Vec<&Resources>>::new();
    for candidate in &fleet.candidates {
        let each = candidate.tenants.iter().flat_map(|it| repeat_n(&it.shape.requests, it.count as usize));
        pods.entry(fleet.snapshot.nodes[candidate.node].pool()).or_default().extend(each);
    }
    let mut rooms = BTreeMap::<_, Resources>::new();
    for (pool, pods) in pods {
        let room = rooms.entry(pool).or_default();
        if pool.and_then(|pool| fleet.pools.get(pool)).is_some_and(|terms| terms.trend.is_falling()) {
            for name in [Resources::CPU, Resources::MEMORY] {
                let median = pods.iter().map(|pod| pod.get(name)).sorted_unstable().nth(pods.len() / 2);
                room.set(name, median.unwrap_or(0));
            }
        } else {
            pods.into_iter().for_each(|pod| room.raise_to(pod));
        }
    }
    rooms
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tenon_model::{Candidate, Demand, Node, Shape, Tenant};

    use super::*;

    const NEXT: bool = true;
    const STAYS: bool = false;

    fn cpus(count: i64) -> Resources {
        [("cpu", count * 1000)].into_iter().collect()
    }

    /// Each node is given by its zone, its free CPUs and whether it goes next. Each runs a pod of 2 CPUs.
    fn cluster(nodes: &[(&str, i64, bool)]) -> (Fleet, Proposal) {
        let (mut fleet, mut proposal) = (Fleet::default(), Proposal::default());
        let tenant =
            Tenant { shape: Arc::new(Shape { requests: cpus(2), ..Shape::default() }), count: 1, cost: 1.0 };
        for (index, &(zone, free, is_next)) in nodes.iter().enumerate() {
            let labels = [(labels::ZONE, zone), (labels::NODE_POOL, "pool")];
            let labels = labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
            fleet.snapshot.nodes.push(Arc::new(Node { labels, allocatable: cpus(free), ..Node::default() }));
            fleet.candidates.push(Candidate {
                node: index,
                tenants: [tenant.clone()].into(),
                ..Candidate::default()
            });
            proposal.next.extend(is_next.then_some(index));
        }
        (fleet, proposal)
    }

    fn tainted(nodes: &[(&str, i64, bool)]) -> Vec<usize> {
        let (fleet, proposal) = cluster(nodes);
        nodes_to_taint(&fleet, &proposal, 1).into_iter().collect()
    }

    #[test]
    fn the_first_new_node_of_a_roll_out_is_not_left_as_the_only_one_without_a_taint() {
        assert!(tainted(&[("a", 4, NEXT), ("a", 4, NEXT), ("a", 4, NEXT), ("a", 8, STAYS)]).is_empty());
    }

    #[test]
    fn only_nodes_of_the_same_zone_with_room_count_as_open() {
        let with_third = |third| tainted(&[("a", 4, NEXT), ("a", 2, STAYS), ("a", 2, STAYS), third]);
        assert_eq!(with_third(("a", 2, STAYS)), [0]);
        assert!(with_third(("a", 1, STAYS)).is_empty());
        assert!(with_third(("b", 2, STAYS)).is_empty());
    }

    #[test]
    fn room_for_the_median_pod_will_do_while_demand_falls() {
        let (mut fleet, proposal) =
            cluster(&[("a", 4, NEXT), ("a", 2, STAYS), ("a", 2, STAYS), ("a", 2, STAYS)]);
        let shape = Arc::new(Shape { requests: cpus(8), ..Shape::default() });
        fleet.candidates[1].tenants = [Tenant { shape, count: 1, cost: 1.0 }].into();
        assert!(nodes_to_taint(&fleet, &proposal, 1).is_empty());
        fleet.pools.entry("pool".into()).or_default().trend.growth = -0.05;
        assert_eq!(nodes_to_taint(&fleet, &proposal, 1), [0].into());
    }

    #[test]
    fn no_more_nodes_are_tainted_than_stay_open_and_the_emptiest_come_first() {
        let next = [3, 7, 4, 6, 5].map(|free| ("a", free, NEXT));
        assert_eq!(tainted(&[&next[..], &[("a", 2, STAYS); 3]].concat()), [1, 3, 4]);
    }

    #[test]
    fn an_empty_node_is_tainted_only_while_pods_move() {
        let (mut fleet, proposal) =
            cluster(&[("a", 4, NEXT), ("a", 2, STAYS), ("a", 2, STAYS), ("a", 2, STAYS)]);
        fleet.candidates[0].tenants = [].into();
        assert!(nodes_to_taint(&fleet, &proposal, 1).is_empty());
        fleet.snapshot.demands.push(Demand { shape: Arc::default(), count: 1, is_buffer: false });
        assert_eq!(nodes_to_taint(&fleet, &proposal, 1), [0].into());
    }
}
