//! The scheduler's view of nodes and their pods. It keeps running counts, so that an attempt never reads every pod.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use super::pod::{AffinityTerm, Pod, PodQuery};
use super::resources::Resources;
use crate::json::Labels;
use crate::node_rules::Taint;
use crate::object::Object;

/// Every roll-out leaves a query behind. Past about this many, all are dropped, and those in use are counted anew.
const MAX_QUERIES: usize = 2000;

/// Pods by the name of their node. No count is zero.
pub(super) type Counts = BTreeMap<String, i64>;
/// Queries or terms by [`PodQuery::label_value`], so that a pod is held only against those that may select it.
type ByLabel<T> = BTreeMap<String, BTreeMap<T, Counts>>;
/// No group is empty.
type Groups = BTreeMap<String, BTreeSet<String>>;

/// The pods are by UID.
#[derive(Default)]
pub(super) struct Load {
    pub pods: BTreeMap<String, Arc<Pod>>,
    pub nominated: BTreeMap<String, Arc<Pod>>,
    pub requests: Resources,
    pub scored_requests: Resources,
}

pub(super) struct Node {
    pub object: Arc<Object>,
    /// A cordon is among them.
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub load: Load,
}

impl Node {
    pub fn name(&self) -> &str {
        &self.object.key.name
    }

    pub fn domain(&self, topology_key: &str) -> Option<&str> {
        self.object.labels.get(topology_key).map(String::as_str)
    }
}

#[derive(Default)]
pub(super) struct Cache {
    nodes: BTreeMap<String, Node>,
    /// Pods may be seen before their node, and after it.
    loads_without_node: BTreeMap<String, Load>,
    /// Node names by the pod's UID.
    placements: HashMap<String, String>,
    nominations: HashMap<String, String>,
    namespaces: BTreeMap<String, Labels>,
    /// The UIDs of placed pods, by each of their label values.
    pods_by_label: Groups,
    /// Node names, by topology key and domain.
    nodes_by_domain: BTreeMap<String, Groups>,
    matches: ByLabel<PodQuery>,
    /// The placed pods that have each term.
    term_holders: ByLabel<AffinityTerm>,
    priorities: BTreeMap<i64, i64>,
}

impl Cache {
    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.get(name)
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &Node> {
        self.nodes.values()
    }

    /// All of them, beginning after this name.
    pub fn nodes_after(&self, name: &str) -> impl Iterator<Item = &Node> + use<'_> {
        let later = self.nodes.range::<str, _>((Bound::Excluded(name), Bound::Unbounded));
        later.chain(&self.nodes).take(self.nodes.len()).map(|(_, node)| node)
    }

    pub fn set_node(&mut self, object: &Arc<Object>) -> &Node {
        let name = &object.key.name;
        let load =
            self.take_node(name).map(|node| node.load).or_else(|| self.loads_without_node.remove(name));
        let mut taints = Taint::all_of(object);
        taints.extend((object.spec()["unschedulable"] == true).then(Taint::cordon));
        let allocatable = Resources::of(&object.status()["allocatable"]);
        let node = Node { object: object.clone(), taints, allocatable, load: load.unwrap_or_default() };
        self.nodes_by_domain.iter_mut().for_each(|(key, domains)| set_in_domain(domains, key, &node, true));
        self.nodes.entry(name.clone()).or_insert(node)
    }

    fn take_node(&mut self, name: &str) -> Option<Node> {
        let node = self.nodes.remove(name)?;
        self.nodes_by_domain.iter_mut().for_each(|(key, domains)| set_in_domain(domains, key, &node, false));
        Some(node)
    }

    pub fn remove_node(&mut self, name: &str) {
        if let Some(node) = self.take_node(name) {
            self.loads_without_node.insert(name.to_owned(), node.load);
        }
        self.loads_without_node.retain(|_, load| !load.pods.is_empty() || !load.nominated.is_empty());
    }

    pub fn set_namespace(&mut self, namespace: &Object) {
        self.namespaces.insert(namespace.key.name.clone(), namespace.labels.clone());
        for queries in self.matches.values_mut() {
            queries.retain(|query, _| query.namespace_selector.is_none());
        }
    }

    fn load_mut(&mut self, node: &str) -> &mut Load {
        match self.nodes.get_mut(node) {
            Some(node) => &mut node.load,
            None => self.loads_without_node.entry(node.to_owned()).or_default(),
        }
    }

    pub fn is_placed(&self, uid: &str) -> bool {
        self.placements.contains_key(uid)
    }

    pub fn place(&mut self, pod: &Arc<Pod>, node: &str) {
        self.remove_pod(pod.uid());
        self.placements.insert(pod.uid().to_owned(), node.to_owned());
        self.load_mut(node).pods.insert(pod.uid().to_owned(), pod.clone());
        self.count(pod, node, 1);
    }

    /// Returns the pod, and the name of its node.
    pub fn remove_pod(&mut self, uid: &str) -> Option<(Arc<Pod>, String)> {
        let node = self.placements.remove(uid)?;
        let pod = self.load_mut(&node).pods.remove(uid)?;
        self.count(&pod, &node, -1);
        Some((pod, node))
    }

    fn count(&mut self, pod: &Pod, node: &str, change: i64) {
        let load = self.load_mut(node);
        load.requests.add(&pod.requests, change);
        load.scored_requests.add(&pod.scored_requests, change);
        add(&mut self.priorities, pod.priority, change);
        for value in pod.label_values() {
            set_member(&mut self.pods_by_label, value, pod.uid(), change > 0);
            for (query, counts) in self.matches.get_mut(value).into_iter().flatten() {
                if selects(query, &pod.object, &self.namespaces) {
                    add(counts, node.to_owned(), change);
                }
            }
        }
        for term in &pod.terms {
            let terms = self.term_holders.entry(term.pods.label_value().to_owned()).or_default();
            let counts = terms.entry(term.clone()).or_default();
            add(counts, node.to_owned(), change);
            if counts.is_empty() {
                terms.remove(term);
            }
        }
    }

    pub fn nomination(&self, uid: &str) -> Option<&str> {
        self.nominations.get(uid).map(String::as_str)
    }

    pub fn nominate(&mut self, pod: &Arc<Pod>, node: &str) {
        self.nominations.insert(pod.uid().to_owned(), node.to_owned());
        self.load_mut(node).nominated.insert(pod.uid().to_owned(), pod.clone());
    }

    /// Returns the name of the node.
    pub fn withdraw_nomination(&mut self, uid: &str) -> Option<String> {
        let node = self.nominations.remove(uid)?;
        self.load_mut(&node).nominated.remove(uid);
        Some(node)
    }

    pub fn has_pod_below(&self, priority: i64) -> bool {
        self.priorities.first_key_value().is_some_and(|(lowest, _)| *lowest < priority)
    }

    pub fn selects(&self, query: &PodQuery, pod: &Pod) -> bool {
        selects(query, &pod.object, &self.namespaces)
    }

    /// Whether a term or a spread of `pod` is about `other`.
    pub fn concerns(&self, pod: &Pod, other: &Pod) -> bool {
        pod.queries().any(|query| is_about(query, &other.object, &self.namespaces))
    }

    /// Begins to keep what [`Cache::matches`] and [`Cache::domains_with`] give for this pod's rules.
    pub fn count_for(&mut self, pod: &Pod) {
        if self.matches.len() > MAX_QUERIES {
            self.matches.clear();
        }
        for query in pod.queries() {
            if self.kept_matches(query).is_none() {
                let counts = self.count_matches(query);
                self.matches.entry(query.label_value().to_owned()).or_default().insert(query.clone(), counts);
            }
        }
        for key in pod.spreads.iter().filter(|spread| spread.is_required).map(|spread| &spread.topology_key) {
            if !self.nodes_by_domain.contains_key(key) {
                let domains = self.nodes_by_domain.entry(key.clone()).or_default();
                self.nodes.values().for_each(|node| set_in_domain(domains, key, node, true));
            }
        }
    }

    fn count_matches(&self, query: &PodQuery) -> Counts {
        let mut counts = Counts::new();
        for uid in self.pods_by_label.get(query.label_value()).into_iter().flatten() {
            let Some(node) = self.placements.get(uid) else { continue };
            let load = self.node(node).map(|node| &node.load).or_else(|| self.loads_without_node.get(node));
            if load.and_then(|load| load.pods.get(uid)).is_some_and(|pod| self.selects(query, pod)) {
                add(&mut counts, node.clone(), 1);
            }
        }
        counts
    }

    fn kept_matches(&self, query: &PodQuery) -> Option<&Counts> {
        self.matches.get(query.label_value())?.get(query)
    }

    pub fn matches(&self, query: &PodQuery) -> &Counts {
        static NONE: Counts = Counts::new();
        self.kept_matches(query).unwrap_or(&NONE)
    }

    /// The terms of placed pods that are about this one, and where those pods are.
    pub fn terms_about<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = (&'a AffinityTerm, &'a Counts)> {
        let terms = pod.label_values().filter_map(|value| self.term_holders.get(value)).flatten();
        terms.filter(|(term, _)| self.selects(&term.pods, pod))
    }

    /// The domains that have such a node.
    pub fn domains_with(&self, topology_key: &str, is_such: impl Fn(&Node) -> bool) -> Vec<&str> {
        let domains = self.nodes_by_domain.get(topology_key).into_iter().flatten();
        let having =
            domains.filter(|(_, names)| names.iter().filter_map(|name| self.node(name)).any(&is_such));
        having.map(|(domain, _)| domain.as_str()).collect()
    }

    pub fn by_domain(&self, counts: &Counts, topology_key: &str) -> BTreeMap<&str, i64> {
        let mut domains = BTreeMap::new();
        for (name, count) in counts {
            if let Some(domain) = self.node(name).and_then(|node| node.domain(topology_key)) {
                *domains.entry(domain).or_default() += count;
            }
        }
        domains
    }
}

fn selects(query: &PodQuery, pod: &Object, namespaces: &BTreeMap<String, Labels>) -> bool {
    !(query.skips_terminating && pod.is_deleting) && is_about(query, pod, namespaces)
}

fn is_about(query: &PodQuery, pod: &Object, namespaces: &BTreeMap<String, Labels>) -> bool {
    let by_labels = || query.namespace_selector.as_ref().zip(namespaces.get(&pod.key.namespace));
    query.selector.matches(&pod.labels)
        && (query.namespaces.contains(&pod.key.namespace)
            || by_labels().is_some_and(|(selector, labels)| selector.matches(labels)))
}

fn set_in_domain(domains: &mut Groups, topology_key: &str, node: &Node, is_member: bool) {
    if let Some(domain) = node.domain(topology_key) {
        set_member(domains, domain, node.name(), is_member);
    }
}

fn set_member(groups: &mut Groups, group: &str, member: &str, is_member: bool) {
    if is_member {
        groups.entry(group.to_owned()).or_default().insert(member.to_owned());
    } else if let Some(members) = groups.get_mut(group)
        && members.remove(member)
        && members.is_empty()
    {
        groups.remove(group);
    }
}

fn add<K: Ord>(counts: &mut BTreeMap<K, i64>, key: K, change: i64) {
    let count = counts.remove(&key).unwrap_or(0) + change;
    if count != 0 {
        counts.insert(key, count);
    }
}
