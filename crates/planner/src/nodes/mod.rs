//! What a plan asks about the nodes that exist.
//!
//! Each question has two answers that give the same plan: from a walk through all nodes, or from a [`NodeIndex`] that
//! is kept between plans.

mod index;

use std::sync::Arc;

use itertools::Either;
use rustc_hash::FxHashSet;
use tenon_model::{Node, Resident, Resources, Shape, Snapshot};

pub use self::index::NodeIndex;
use crate::rules::Rule;

#[derive(Clone, Copy)]
pub struct Nodes<'a> {
    pub snapshot: &'a Snapshot,
    index: Option<&'a NodeIndex>,
}

/// The pods of one shape on a node, or on several nodes that it stands for.
pub struct BoundPods<'a> {
    pub node: &'a Node,
    pub shape: &'a Arc<Shape>,
    pub terminating: bool,
    pub count: u32,
}

impl<'a> From<&'a Snapshot> for Nodes<'a> {
    fn from(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, index: None }
    }
}

impl<'a> Nodes<'a> {
    /// Brings the index up to date with the snapshot.
    pub fn new(snapshot: &'a Snapshot, mut index: Option<&'a mut NodeIndex>) -> Self {
        if let Some(index) = &mut index {
            index.update(&snapshot.nodes);
        }
        Self { snapshot, index: index.map(|index| &*index) }
    }

    /// For a caller that reads the names of nodes, no node can stand for another.
    pub fn one_by_one_if(self, reads_names: bool) -> Self {
        Self { index: self.index.filter(|_| !reads_names), ..self }
    }

    /// Nodes in no particular order, each with how many it stands for. Those differ in their names, pods and room.
    pub fn representatives(self) -> impl Iterator<Item = (&'a Node, u32)> {
        match self.index {
            Some(index) => Either::Left(index.representatives()),
            None => Either::Right(self.snapshot.nodes.iter().map(|node| (&**node, 1))),
        }
    }

    /// Positions in the snapshot, in order: at least those of the nodes with room for some pending pod.
    pub fn with_room(self) -> Vec<usize> {
        let Some(index) = self.index else { return (0..self.snapshot.nodes.len()).collect() };
        let least = |amount: fn(&Resources) -> i64| {
            self.snapshot.demands.iter().map(|demand| amount(&demand.shape.requests)).min().unwrap_or(0)
        };
        index.with_room(least(|requests| requests.cpu), least(|requests| requests.memory))
    }

    /// At least the shapes of the bound pods whose required anti-affinity selects a pending pod, in no particular order.
    pub fn repelling_shapes(self) -> Vec<&'a Arc<Shape>> {
        if let Some(index) = self.index {
            return index.shapes_repelling(self.snapshot.demands.iter().map(|demand| &*demand.shape));
        }
        let shapes = self.snapshot.nodes.iter().flat_map(|node| residents(node)).map(|pods| &pods.shape);
        distinct(shapes.filter(|shape| !shape.anti_affinity.is_empty())).collect()
    }

    /// Visits at least the bound pods that are members or owners of these rules, in no particular order.
    pub fn for_each_in<'r>(
        self,
        rules: impl Iterator<Item = &'r Rule<'r>>,
        mut visit: impl FnMut(BoundPods<'a>),
    ) {
        if let Some(index) = self.index {
            return index.pods_in(rules).for_each(visit);
        }
        for node in &self.snapshot.nodes {
            for &Resident { ref shape, count, terminating } in residents(node) {
                visit(BoundPods { node, shape, terminating, count });
            }
        }
    }
}

fn residents(node: &Node) -> impl Iterator<Item = &Resident> {
    node.residents.iter().filter(|resident| resident.count > 0)
}

fn distinct<'a>(shapes: impl Iterator<Item = &'a Arc<Shape>>) -> impl Iterator<Item = &'a Arc<Shape>> {
    let mut seen = FxHashSet::default();
    shapes.filter(move |shape| seen.insert(Arc::as_ptr(shape)))
}
