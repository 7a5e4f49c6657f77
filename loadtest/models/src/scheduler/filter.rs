//! Whether a pod can go on a node.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::cache::{Cache, Node};
use super::pod::Pod;
use super::resources::Resources;
use super::topology::Topology;
use super::volumes::VolumeNeeds;
use crate::api::Store;

/// In a larger cluster the search ends before it has seen every node.
const MIN_FEASIBLE_NODES: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    Taint,
    NodeAffinity,
    Ports,
    Resources,
    UnboundClaim,
    VolumeAffinity,
    Spread,
    PodAffinity,
    PodAntiAffinity,
}

impl Reason {
    pub fn message(self) -> &'static str {
        match self {
            Self::Taint => "untolerated taint",
            Self::NodeAffinity => "no match for the node affinity or selector",
            Self::Ports => "no free ports",
            Self::Resources => "insufficient resources",
            Self::UnboundClaim => "missing or unbound PersistentVolumeClaim",
            Self::VolumeAffinity => "volume node affinity conflict",
            Self::Spread => "no match for the topology spread constraints",
            Self::PodAffinity => "no match for the pod affinity rules",
            Self::PodAntiAffinity => "no match for pod anti-affinity rules",
        }
    }

    /// Whether removing pods from the node could help.
    pub fn yields_to_preemption(self) -> bool {
        matches!(self, Self::Ports | Self::Resources | Self::Spread | Self::PodAntiAffinity)
    }
}

/// How many nodes were rejected for each reason.
#[derive(Default, PartialEq)]
pub(super) struct Rejections(BTreeMap<Reason, usize>);

impl Rejections {
    /// For a reason that rules out every node.
    pub fn of_pod(reason: Reason) -> Self {
        Self([(reason, 0)].into())
    }

    pub fn reasons(&self) -> impl Iterator<Item = Reason> {
        self.0.keys().copied()
    }

    /// Then a change to one node or pod may make room on another node.
    pub fn depend_on_other_pods(&self) -> bool {
        self.reasons().any(|it| matches!(it, Reason::Spread | Reason::PodAffinity | Reason::PodAntiAffinity))
    }
}

/// Pods that are supposed to be on a node (1) or gone from it (-1).
pub(super) type Supposed<'a> = [(&'a Pod, i64)];

/// What is worked out once for each attempt.
pub(super) struct Filter<'a> {
    pod: &'a Pod,
    cache: &'a Cache,
    volumes: VolumeNeeds,
    topology: Topology<'a>,
}

impl<'a> Filter<'a> {
    pub fn new(pod: &'a Pod, cache: &'a Cache, store: &Store) -> Result<Self, Reason> {
        let volumes = VolumeNeeds::of(pod, store).ok_or(Reason::UnboundClaim)?;
        Ok(Self { pod, cache, volumes, topology: Topology::new(pod, cache) })
    }

    /// The nodes that are worth a look, beginning after this one.
    pub fn candidates(&self, after: &str) -> Box<dyn Iterator<Item = &'a Node> + 'a> {
        match self.pod.node_affinity.only_node() {
            Some(name) => Box::new(self.cache.node(name).into_iter()),
            None => Box::new(self.cache.nodes_after(after)),
        }
    }

    /// Goes on where the last search ended. It is content with half of the nodes, and with 5% in a large cluster.
    pub fn search(&self, last_searched: &mut String) -> (Vec<&'a Node>, Rejections) {
        let all = self.cache.nodes().len();
        let enough = (all * 50usize.saturating_sub(all / 125).max(5) / 100).max(MIN_FEASIBLE_NODES);
        let (mut feasible, mut rejections) = (Vec::new(), Rejections::default());
        for node in self.candidates(last_searched) {
            match self.check(node) {
                Ok(()) => feasible.push(node),
                Err(reason) => *rejections.0.entry(reason).or_default() += 1,
            }
            if feasible.len() == enough {
                node.name().clone_into(last_searched);
                break;
            }
        }
        (feasible, rejections)
    }

    pub fn check(&self, node: &Node) -> Result<(), Reason> {
        self.check_without(node, &[])
    }

    /// The pod has to fit both with and without the nominated pods of its priority or higher, which may never come.
    pub fn check_without(&self, node: &Node, removed: &[&Pod]) -> Result<(), Reason> {
        check_labels_and_taints(self.pod, node)?;
        let mut supposed: Vec<_> = removed.iter().map(|pod| (*pod, -1)).collect();
        self.check_supposing(node, &supposed)?;
        let ahead = node.load.nominated.values();
        let ahead =
            ahead.filter(|other| other.priority >= self.pod.priority && other.uid() != self.pod.uid());
        supposed.extend(ahead.map(|other| (&**other, 1)));
        if supposed.len() > removed.len() { self.check_supposing(node, &supposed) } else { Ok(()) }
    }

    fn check_supposing(&self, node: &Node, supposed: &Supposed) -> Result<(), Reason> {
        check_room(self.pod, node, supposed)?;
        if !self.volumes.allow(node) {
            return Err(Reason::VolumeAffinity);
        }
        self.topology.check(node, supposed)
    }
}

/// As far as it depends on this node alone, were it empty.
pub(super) fn fits_alone(pod: &Pod, node: &Node) -> bool {
    check_labels_and_taints(pod, node).is_ok() && pod.requests.fit(&Resources::default(), &node.allocatable)
}

/// As far as it depends on this node alone.
pub(super) fn fits_now(pod: &Pod, node: &Node) -> bool {
    check_room(pod, node, &[]).is_ok() && check_labels_and_taints(pod, node).is_ok()
}

fn check_labels_and_taints(pod: &Pod, node: &Node) -> Result<(), Reason> {
    if !pod.tolerations.allow_scheduling(&node.taints) {
        return Err(Reason::Taint);
    }
    if pod.node_affinity.matches(&node.object) { Ok(()) } else { Err(Reason::NodeAffinity) }
}

fn check_room(pod: &Pod, node: &Node, supposed: &Supposed) -> Result<(), Reason> {
    for port in &pod.ports {
        let all = node.load.pods.values().map(|other| (&**other, 1)).chain(supposed.iter().copied());
        let users = all.filter(|(other, _)| other.ports.iter().any(|taken| taken.clashes_with(port)));
        if users.map(|(_, count)| count).sum::<i64>() > 0 {
            return Err(Reason::Ports);
        }
    }
    let mut used = Cow::Borrowed(&node.load.requests);
    supposed.iter().for_each(|(other, count)| used.to_mut().add(&other.requests, *count));
    if pod.requests.fit(&used, &node.allocatable) { Ok(()) } else { Err(Reason::Resources) }
}
