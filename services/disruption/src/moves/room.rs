//! Whether a move's pods still have the room that they were planned on, just before they are evicted.
//!
//! Any pod may take that room while the replacements boot. Most successors then only wait for one more launch. The
//! move is stopped for those that no launch would help, and for those that would preempt to get their room back.

use std::collections::BTreeMap;

use tenon_model::{Demand, Node, Resources, Shape};
use tenon_planner::MovedPods;

use super::Report;

#[derive(Clone, Debug, Default)]
pub struct PlannedRoom {
    /// Of the pods that were planned on the replacements, all together.
    on_replacements: Resources,
    /// By the name of a node that stays.
    on_nodes: BTreeMap<String, Resources>,
    /// Of the pods that may preempt.
    highest_priority: Option<i32>,
    is_at_risk: bool,
}

impl PlannedRoom {
    pub fn of<'a>(planned: &tenon_planner::Move, name: impl Fn(usize) -> &'a str) -> Self {
        let mut room = Self { is_at_risk: planned.is_at_risk, ..Self::default() };
        let replaced = planned.replacements.iter().flat_map(|new| &new.pods).map(|pods| (None, pods));
        let placed = planned.placed.iter().map(|(node, pods)| (Some(name(*node)), pods));
        for (node, MovedPods { shape, count }) in replaced.chain(placed) {
            let needed = match node {
                Some(node) => room.on_nodes.entry(node.to_owned()).or_default(),
                None => &mut room.on_replacements,
            };
            *needed += &shape.requests.times(*count);
            if !shape.never_preempts {
                room.highest_priority = room.highest_priority.max(Some(shape.priority));
            }
        }
        room
    }

    /// `pending` are the pods that have no node.
    pub fn judge<'a>(
        &self,
        replacements: &[&Node],
        node_named: impl Fn(&str) -> Option<&'a Node>,
        pending: &[Demand],
    ) -> Report {
        let on_nodes = self
            .on_nodes
            .iter()
            .map(|(name, needed)| self.judge_nodes(node_named(name).as_slice(), needed, pending));
        let mut reports = on_nodes.chain([self.judge_nodes(replacements, &self.on_replacements, pending)]);
        reports.find(|report| *report != Report::Done).unwrap_or(Report::Done)
    }

    fn judge_nodes(&self, nodes: &[&Node], needed: &Resources, pending: &[Demand]) -> Report {
        let matters = |other: &Shape| self.is_at_risk || Some(other.priority) < self.highest_priority;
        let mut room = Resources::default();
        nodes.iter().for_each(|node| room += &node.free_room());
        let mut bound = nodes.iter().flat_map(|node| &node.residents);
        if !needed.fits_in(&room) {
            return if self.is_at_risk || bound.any(|pods| matters(&pods.shape)) {
                Report::Outdated("other pods have taken the room that its pods need".to_owned())
            } else {
                Report::Done
            };
        }

        let could_land = |shape: &Shape| {
            nodes.iter().any(|node| shape.requests.fits_in(&node.free_room()) && node.suits(shape))
        };
        for pods in pending.iter().filter(|pods| matters(&pods.shape) && could_land(&pods.shape)) {
            room -= &pods.shape.requests.times(pods.count);
        }
        if needed.fits_in(&room) {
            Report::Done
        } else {
            Report::Delayed("pending pods could take the room that its pods need".to_owned())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    fn pod(cpus: i64, priority: i32) -> Arc<Shape> {
        Arc::new(Shape {
            priority,
            requests: [("cpu", cpus * 1000)].into_iter().collect(),
            ..Shape::default()
        })
    }

    /// A pod of 3 CPUs and priority 10 was planned on a node of 4, once a new one and once one that stays.
    fn verdict(is_at_risk: bool, bound: Option<Arc<Shape>>, pending: Option<Arc<Shape>>) -> &'static str {
        let mut node = Node { allocatable: pod(4, 0).requests.clone(), ..Node::default() };
        bound.iter().for_each(|shape| node.admit(shape, 1));
        let pending = Vec::from_iter(pending.map(|shape| Demand { shape, count: 1, is_buffer: false }));
        let needed = pod(3, 10).requests.clone();
        let empty = PlannedRoom { highest_priority: Some(10), is_at_risk, ..PlannedRoom::default() };
        let replaced = PlannedRoom { on_replacements: needed.clone(), ..empty.clone() };
        let placed = PlannedRoom { on_nodes: [("stays".to_owned(), needed)].into(), ..empty };

        let report = replaced.judge(&[&node], |_| None, &pending);
        assert_eq!(report, placed.judge(&[], |_| Some(&node), &pending));
        match report {
            Report::Done => "evict",
            Report::Delayed(_) => "wait",
            _ => "undo",
        }
    }

    #[test]
    fn no_pod_is_evicted_that_would_preempt_to_get_its_room_back() {
        assert_eq!(verdict(false, Some(pod(2, 0)), None), "undo");
        assert_eq!(verdict(false, None, Some(pod(2, 0))), "wait");
        assert_eq!(verdict(false, Some(pod(1, 0)), None), "evict");
        assert_eq!(verdict(false, None, Some(pod(5, 0))), "evict");
    }

    #[test]
    fn lost_room_stops_any_other_move_only_if_no_launch_would_repair_it() {
        assert_eq!(verdict(false, Some(pod(2, 10)), None), "evict");
        assert_eq!(verdict(false, None, Some(pod(2, 10))), "evict");
        assert_eq!(verdict(true, Some(pod(2, 10)), None), "undo");
        assert_eq!(verdict(true, None, Some(pod(2, 10))), "wait");
    }
}
