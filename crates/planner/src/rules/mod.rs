//! Spread, affinity, anti-affinity and host ports in one form: a rule counts its members in each domain,
//! and binds its owners.

mod domains;
mod tally;

use std::ops::Index;
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;
use tenon_model::{
    AffinityTerm, HostPort, PodSelector, Requirements, Shape, Snapshot, Spread, Taint, TaintEffect,
};
use tenon_model::{Node, Toleration, labels};

pub use self::domains::{Domain, Domains};
pub use self::tally::{Counts, Tally};

pub type RuleId = usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum RuleKind {
    Spread { max_skew: u32, min_domains: u32 },
    Together,
    Apart,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Rule<'a> {
    pub kind: RuleKind,
    pub required: bool,
    pub scope: Scope<'a>,
    members: Members<'a>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum Members<'a> {
    /// kube-scheduler counts a pod for required affinity only if it matches all of the terms.
    MatchingAll(Vec<&'a PodSelector>),
    ClashingWith(&'a HostPort),
}

/// Which nodes a rule counts, and how it groups them into domains.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Scope<'a> {
    pub key: &'a str,
    /// A spread skips the nodes that lack the key of any of its pod's other spreads.
    other_keys: Vec<&'a str>,
    node_terms: &'a [Requirements],
    tolerations: Option<&'a [Toleration]>,
}

impl Scope<'_> {
    pub fn is_host(&self) -> bool {
        self.key == labels::HOSTNAME
    }

    /// The labels that a node must have to be counted.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        [self.key].into_iter().chain(self.other_keys.iter().copied())
    }

    pub fn domain_of<'n>(&self, label: impl Fn(&str) -> Option<&'n str>, taints: &[Taint]) -> Domain<'n> {
        let tolerated = |tolerations: &[Toleration]| {
            let mut forbidding = taints.iter().filter(|taint| taint.effect != TaintEffect::PreferNoSchedule);
            forbidding.all(|taint| tolerations.iter().any(|toleration| toleration.tolerates(taint)))
        };
        let counted = self.other_keys.iter().all(|key| label(key).is_some())
            && (self.node_terms.is_empty() || self.node_terms.iter().any(|term| term.matches_with(&label)))
            && self.tolerations.is_none_or(tolerated);
        label(self.key).filter(|_| counted)
    }
}

impl<'a> Rule<'a> {
    pub fn spread(shape: &'a Shape, spread: &'a Spread) -> Self {
        let key = spread.topology_key.as_str();
        let siblings = shape.spread.iter().filter(|other| other.required == spread.required);
        let other_keys = siblings.map(|other| other.topology_key.as_str());
        Self {
            kind: RuleKind::Spread { max_skew: spread.max_skew, min_domains: spread.min_domains },
            required: spread.required,
            scope: Scope {
                key,
                other_keys: other_keys.filter(|&other| other != key && other != labels::HOSTNAME).collect(),
                node_terms: if spread.honours_node_affinity { &shape.node_terms } else { &[] },
                tolerations: spread.honours_taints.then_some(&shape.tolerations),
            },
            members: Members::MatchingAll(vec![&spread.selector]),
        }
    }

    pub fn together(shape: &'a Shape, term: &'a AffinityTerm) -> Self {
        let required = shape.affinity.iter().filter(|term| term.weight.is_none());
        let selectors = match term.weight {
            None => required.map(|term| &term.selector).collect(),
            Some(_) => vec![&term.selector],
        };
        Self { kind: RuleKind::Together, members: Members::MatchingAll(selectors), ..Self::apart(term) }
    }

    pub fn apart(term: &'a AffinityTerm) -> Self {
        Self {
            kind: RuleKind::Apart,
            required: term.weight.is_none(),
            scope: Scope { key: &term.topology_key, ..Scope::default() },
            members: Members::MatchingAll(vec![&term.selector]),
        }
    }

    fn port(port: &'a HostPort) -> Self {
        let scope = Scope { key: labels::HOSTNAME, ..Scope::default() };
        Self { kind: RuleKind::Apart, required: true, scope, members: Members::ClashingWith(port) }
    }

    fn owned_by(shape: &'a Shape) -> impl Iterator<Item = Self> {
        let spread = shape.spread.iter().map(|spread| Self::spread(shape, spread));
        let together = shape.affinity.iter().map(|term| Self::together(shape, term));
        let apart = shape.anti_affinity.iter().map(Self::apart);
        spread.chain(together).chain(apart).chain(shape.host_ports.iter().map(Self::port))
    }

    /// The only rules of a bound pod that still bind others.
    fn repelling(shape: &'a Shape) -> impl Iterator<Item = Self> {
        shape.anti_affinity.iter().filter(|term| term.weight.is_none()).map(Self::apart)
    }

    fn is_joint(&self) -> bool {
        matches!(&self.members, Members::MatchingAll(selectors) if selectors.len() > 1)
    }

    /// Label pairs of which every member has one, if the selector names any.
    fn telltale_labels(&self) -> Option<Vec<(&'a str, &'a str)>> {
        let Members::MatchingAll(selectors) = &self.members else { return None };
        let requirements = selectors.iter().flat_map(|selector| selector.labels.iter());
        let mut listed = requirements.filter(|(_, requirement)| !requirement.allows(None));
        let (key, values) =
            listed.find_map(|(key, requirement)| Some((key, requirement.listed_values()?)))?;
        Some(values.iter().map(|value| (key, value.as_str())).collect())
    }
}

/// Whether the node has a pod of the daemon, or is due to get one.
pub fn runs_on(daemon: &Shape, node: &Node) -> bool {
    daemon.forbidding_taint(&node.taints).is_none() && daemon.selects_node(|key| node.label(key))
}

/// The part that a pod plays in one rule.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Role {
    pub rule: RuleId,
    pub kind: RuleKind,
    pub required: bool,
    pub on_host: bool,
    pub owner: bool,
    pub member: bool,
}

impl Role {
    /// Whether the pod needs a member to be there first.
    pub fn follows(&self) -> bool {
        self.owner && self.kind == RuleKind::Together
    }
}

pub type Roles = SmallVec<[Role; 1]>;

/// The rules that bear on the pending pods.
pub struct Rules<'a> {
    snapshot: &'a Snapshot,
    all: IndexSet<Rule<'a>, FxBuildHasher>,
    by_telltale: FxHashMap<(&'a str, &'a str), Vec<RuleId>>,
    without_telltale: Vec<RuleId>,
    /// By rule: whether a pending pod plays a part in it.
    in_play: Vec<bool>,
    /// By demand.
    pub pending: Vec<Roles>,
    /// By daemon.
    pub daemons: Vec<Roles>,
}

impl<'a> Rules<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut all: IndexSet<_, _> =
            snapshot.demands.iter().flat_map(|demand| Rule::owned_by(&demand.shape)).collect();
        let residents =
            snapshot.nodes.iter().flat_map(|node| &node.residents).map(|resident| &resident.shape);
        let mut seen = FxHashSet::default();
        for shape in residents.chain(&snapshot.daemons).filter(|shape| !shape.anti_affinity.is_empty()) {
            if seen.insert(Arc::as_ptr(shape)) {
                all.extend(Rule::repelling(shape));
            }
        }

        let mut by_telltale: FxHashMap<_, Vec<_>> = FxHashMap::default();
        let mut without_telltale = Vec::new();
        for (id, rule) in all.iter().enumerate() {
            match rule.telltale_labels() {
                Some(pairs) => {
                    pairs.into_iter().for_each(|pair| by_telltale.entry(pair).or_default().push(id))
                }
                None => without_telltale.push(id),
            }
        }

        let in_play = vec![true; all.len()];
        let mut rules =
            Self { snapshot, all, by_telltale, without_telltale, in_play, pending: vec![], daemons: vec![] };
        let shapes = snapshot.demands.iter().map(|demand| &*demand.shape);
        rules.pending = shapes.map(|shape| rules.roles(shape, Rule::owned_by(shape))).collect();
        rules.in_play.fill(false);
        for role in rules.pending.iter().flatten() {
            rules.in_play[role.rule] = true;
        }
        rules.daemons = snapshot.daemons.iter().map(|daemon| rules.bound_roles(daemon, false)).collect();
        rules
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn id(&self, rule: &Rule<'a>) -> Option<RuleId> {
        self.all.get_index_of(rule)
    }

    /// The roles of a pod that already has its place.
    pub fn bound_roles(&self, shape: &'a Shape, terminating: bool) -> Roles {
        let mut roles = self.roles(shape, Rule::repelling(shape));
        roles.retain(|role| !(terminating && matches!(role.kind, RuleKind::Spread { .. })));
        roles
    }

    fn roles(&self, shape: &'a Shape, owned: impl Iterator<Item = Rule<'a>>) -> Roles {
        if self.all.is_empty() {
            return Roles::new();
        }
        let owned: SmallVec<[RuleId; 4]> = owned.filter_map(|rule| self.id(&rule)).collect();
        let told = shape
            .labels
            .iter()
            .filter_map(|(key, value)| self.by_telltale.get(&(key.as_str(), value.as_str())));
        let mut candidates: SmallVec<[RuleId; 8]> =
            told.flatten().chain(&self.without_telltale).chain(&owned).copied().collect();
        candidates.retain(|rule| self.in_play[*rule]);
        candidates.sort_unstable();
        candidates.dedup();

        let role = |id: RuleId| {
            let Rule { kind, required, ref scope, .. } = self.all[id];
            let (owner, member) = (owned.contains(&id), self.is_member(id, shape));
            (owner || member).then_some(Role {
                rule: id,
                kind,
                required,
                on_host: scope.is_host(),
                owner,
                member,
            })
        };
        candidates.into_iter().filter_map(role).collect()
    }

    fn is_member(&self, rule: RuleId, shape: &Shape) -> bool {
        match &self.all[rule].members {
            Members::ClashingWith(port) => shape.host_ports.iter().any(|own| own.clashes_with(port)),
            Members::MatchingAll(selectors) => {
                let namespace_labels = self.snapshot.namespaces.get(&shape.namespace);
                selectors.iter().all(|selector| selector.matches(shape, namespace_labels))
            }
        }
    }
}

impl<'a> Index<RuleId> for Rules<'a> {
    type Output = Rule<'a>;

    fn index(&self, rule: RuleId) -> &Rule<'a> {
        &self.all[rule]
    }
}
