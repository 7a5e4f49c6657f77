//! What the scheduler reads from a pod, once.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::Value;

use super::resources::Resources;
use crate::api::{Kind, Store};
use crate::json::Json;
use crate::node_rules::{NodeAffinity, NodeTerm, Tolerations};
use crate::object::{Key, Object};
use crate::selector::{Requirement, Selector};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
/// The topology keys and skews by which a workload's pods are spread, if they state none.
const DEFAULT_SPREADS: [(&str, i64); 2] = [("kubernetes.io/hostname", 3), ("topology.kubernetes.io/zone", 5)];

/// A set of pods.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PodQuery {
    pub selector: Selector,
    pub namespaces: Vec<String>,
    pub namespace_selector: Option<Selector>,
    pub skips_terminating: bool,
}

impl PodQuery {
    /// One of the [`Pod::label_values`] of every pod in the set. The last, since `pod-template-hash` follows `app`.
    pub fn label_value(&self) -> &str {
        self.selector.0.iter().rev().find_map(Requirement::only_value).unwrap_or_default()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rule {
    Affinity,
    AntiAffinity,
    /// The weight is negative for anti-affinity.
    Preference(i64),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct AffinityTerm {
    pub rule: Rule,
    pub pods: PodQuery,
    pub topology_key: String,
}

#[derive(Default)]
pub(super) struct Spread {
    pub pods: PodQuery,
    pub topology_key: String,
    pub max_skew: i64,
    pub min_domains: usize,
    pub is_required: bool,
    pub is_default: bool,
    pub ignores_affinity: bool,
    pub honours_taints: bool,
}

pub(super) struct HostPort {
    number: i64,
    protocol: String,
    /// `None` for all.
    address: Option<String>,
}

impl HostPort {
    pub fn clashes_with(&self, other: &Self) -> bool {
        (self.number, &self.protocol) == (other.number, &other.protocol)
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}

pub(super) struct Pod {
    /// Its status may be old.
    pub object: Arc<Object>,
    pub priority: i64,
    pub requests: Resources,
    pub scored_requests: Resources,
    pub tolerations: Tolerations,
    pub node_affinity: NodeAffinity,
    pub preferred_nodes: Vec<(i64, NodeTerm)>,
    pub ports: Vec<HostPort>,
    pub terms: Vec<AffinityTerm>,
    pub spreads: Vec<Spread>,
    pub claims: Vec<Key>,
}

impl Pod {
    pub fn of(object: &Arc<Object>, store: &Store) -> Self {
        let spec = object.spec();
        let preferred_nodes = spec["affinity"]["nodeAffinity"][PREFERRED].items().iter();
        let claims =
            spec["volumes"].items().iter().filter_map(|it| it["persistentVolumeClaim"]["claimName"].as_str());
        Self {
            object: object.clone(),
            priority: spec["priority"].int(),
            requests: Resources::requested_by(spec),
            scored_requests: Resources::scored_for(spec),
            tolerations: Tolerations::of(spec),
            node_affinity: NodeAffinity::of_pod(spec),
            preferred_nodes: preferred_nodes
                .map(|it| (weight(it), NodeTerm::of(&it["preference"])))
                .collect(),
            ports: host_ports(spec),
            terms: affinity_terms(object),
            // They matter only while the pod is being placed.
            spreads: if object.node.is_empty() { spreads(object, store) } else { Vec::new() },
            claims: claims.map(|name| object.key.sibling(name)).collect(),
        }
    }

    pub fn uid(&self) -> &str {
        &self.object.uid
    }

    /// Each once. The empty one is always among them.
    pub fn label_values(&self) -> impl Iterator<Item = &str> {
        self.object.labels.values().map(String::as_str).chain([""]).sorted_unstable().dedup()
    }

    /// The pods whose places decide where this one goes.
    pub fn queries(&self) -> impl Iterator<Item = &PodQuery> {
        self.terms.iter().map(|term| &term.pods).chain(self.spreads.iter().map(|spread| &spread.pods))
    }
}

fn weight(preference: &Value) -> i64 {
    preference["weight"].int().clamp(1, 100)
}

fn host_ports(spec: &Value) -> Vec<HostPort> {
    let sidecars = spec["initContainers"].items().iter().filter(|it| it["restartPolicy"] == "Always");
    let ports = spec["containers"].items().iter().chain(sidecars).flat_map(|it| it["ports"].items());
    let ports = ports.filter(|port| port["hostPort"].int() > 0).map(|port| HostPort {
        number: port["hostPort"].int(),
        protocol: port["protocol"].text().to_owned(),
        address: port["hostIP"].as_str().filter(|it| !matches!(*it, "" | "0.0.0.0")).map(str::to_owned),
    });
    ports.collect()
}

/// The `labelSelector` of a term or a spread, with what it takes from the pod's own labels.
fn selector(rule: &Value, pod: &Object) -> Selector {
    let own = |list: &str| {
        rule[list].items().iter().filter_map(|key| pod.labels.get_key_value(key.text())).collect::<Vec<_>>()
    };
    let mut selector = Selector::of(&rule["labelSelector"]);
    selector.0.extend(own("matchLabelKeys").into_iter().map(|(key, value)| Requirement::is(key, value)));
    selector
        .0
        .extend(own("mismatchLabelKeys").into_iter().map(|(key, value)| Requirement::is_not(key, value)));
    selector
}

fn affinity_terms(pod: &Object) -> Vec<AffinityTerm> {
    let term = |rule, term: &Value| {
        let mut namespaces = term["namespaces"].strings();
        let namespace_selector = term.get("namespaceSelector").map(Selector::of);
        if namespaces.is_empty() && namespace_selector.is_none() {
            namespaces.push(pod.key.namespace.clone());
        }
        let pods = PodQuery {
            selector: selector(term, pod),
            namespaces,
            namespace_selector,
            skips_terminating: false,
        };
        AffinityTerm { rule, pods, topology_key: term["topologyKey"].text().to_owned() }
    };
    let (near, apart) = (&pod.spec()["affinity"]["podAffinity"], &pod.spec()["affinity"]["podAntiAffinity"]);
    let mut terms: Vec<_> = near[REQUIRED].items().iter().map(|it| term(Rule::Affinity, it)).collect();
    // Another pod counts only if it matches all the required terms.
    let all = Selector(terms.iter().flat_map(|term| term.pods.selector.0.clone()).collect());
    terms.iter_mut().for_each(|term| term.pods.selector = all.clone());
    terms.extend(apart[REQUIRED].items().iter().map(|it| term(Rule::AntiAffinity, it)));
    for (rules, sign) in [(near, 1), (apart, -1)] {
        let preferences = rules[PREFERRED].items().iter();
        terms.extend(preferences.map(|it| term(Rule::Preference(sign * weight(it)), &it["podAffinityTerm"])));
    }
    terms
}

fn spreads(pod: &Object, store: &Store) -> Vec<Spread> {
    let query = |selector| PodQuery {
        selector,
        namespaces: vec![pod.key.namespace.clone()],
        namespace_selector: None,
        skips_terminating: true,
    };
    let stated = pod.spec()["topologySpreadConstraints"].items();
    if stated.is_empty()
        && let Some(owner) =
            store.controller_of(pod).filter(|it| matches!(it.kind, Kind::ReplicaSet | Kind::StatefulSet))
    {
        let spread = |(key, max_skew): (&str, i64)| Spread {
            pods: query(owner.selector().clone()),
            topology_key: key.to_owned(),
            max_skew,
            is_default: true,
            ..Spread::default()
        };
        return DEFAULT_SPREADS.map(spread).into();
    }
    let spreads = stated.iter().map(|spread| Spread {
        pods: query(selector(spread, pod)),
        topology_key: spread["topologyKey"].text().to_owned(),
        max_skew: spread["maxSkew"].int().clamp(1, i32::MAX.into()),
        min_domains: spread["minDomains"].int().max(1) as usize,
        is_required: spread["whenUnsatisfiable"] != "ScheduleAnyway",
        is_default: false,
        ignores_affinity: spread["nodeAffinityPolicy"] == "Ignore",
        honours_taints: spread["nodeTaintsPolicy"] == "Honor",
    });
    spreads.collect()
}
