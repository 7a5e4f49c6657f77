//! Whether a move is safe wherever kube-scheduler puts the successors.
//!
//! A trial shows one placement, and kube-scheduler may choose another. Mostly that costs no more than a launch for
//! the pod that is left over. A pod that no launch would help, or that would preempt first, is at risk: its move is
//! made only if it has room even in the worst case.

mod profile;
mod room;
mod worst_case;

use std::collections::BTreeMap;
use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use tenon_model::{Fleet, Shape};

use self::profile::Profiles;
use self::worst_case::{Target, WorstCase};
use super::prospect::Prospect;
use super::{Risk, Why};
use crate::Pods;
use crate::hosts::Host;
use crate::ledger::Ledger;
use crate::pack::Choice;
use crate::problem::Problem;
use crate::progress::Progress;
use crate::rules::{Domains, Role, RuleId, RuleKind};

/// Bounds the work of checking moves together. Beyond this many groups of pods, moves wait if any pod is at risk.
const MOST_CHECKED_TOGETHER: usize = 512;

/// The pods that some moves evict, and the nodes that they launch.
#[derive(Clone, Default)]
pub struct Successors {
    planned: Vec<Planned>,
    /// The same pods, by demand.
    counts: BTreeMap<usize, u32>,
    replacements: Vec<Rc<Choice>>,
    /// The nodes that stay, on whose room the pods may count.
    receivers: Vec<usize>,
    at_risk: BTreeMap<usize, Risk>,
}

#[derive(Clone, Copy)]
struct Planned {
    pods: Pods,
    target: Target,
}

impl Successors {
    pub fn new(progress: &Progress, receivers: Vec<usize>) -> Self {
        let mut successors = Self { receivers, ..Self::default() };
        for (&(node, demand), &count) in &progress.placed {
            successors.add(Pods { demand, count }, Target::Node(node));
        }
        for draft in &progress.drafts {
            draft.pods.iter().for_each(|&pods| successors.add(pods, Target::New(draft.choice.offer)));
            successors.replacements.push(draft.choice.clone());
        }
        successors
    }

    pub fn is_any_at_risk(&self) -> bool {
        !self.at_risk.is_empty()
    }

    fn add(&mut self, pods: Pods, target: Target) {
        self.planned.push(Planned { pods, target });
        *self.counts.entry(pods.demand).or_default() += pods.count;
    }

    fn by_demand(&self) -> impl Iterator<Item = Pods> {
        self.counts.iter().map(|(&demand, &count)| Pods { demand, count })
    }

    /// Keeps only those of the other's receivers on which it plans pods.
    fn join(&mut self, other: &Self) {
        for &Planned { pods, target } in &other.planned {
            self.add(pods, target);
            if let Target::Node(node) = target {
                self.receivers.push(node);
            }
        }
        self.replacements.extend_from_slice(&other.replacements);
        self.at_risk.extend(&other.at_risk);
    }
}

pub struct Safety<'a> {
    profiles: Profiles<'a>,
    /// By node: the room before any pod of a move has landed.
    hosts: Vec<Option<Host>>,
    are_hosts_inspected: bool,
    /// Counts only the pods that no move under way evicts.
    domains: Domains<'a>,
    /// By rule, for the required affinities that are wider than a host: the demands that have it.
    followers: FxHashMap<RuleId, Vec<usize>>,
    /// Of the moves under way, and of those that this pass starts.
    moving: Successors,
    /// The demands with pods that wait for room and can get none.
    unserved: Vec<usize>,
    is_preview: bool,
}

impl<'a> Safety<'a> {
    /// `start` is the cluster before the pods that wait for room have got theirs, and `served` after.
    pub fn new(problem: &mut Problem<'a>, fleet: &Fleet, start: Progress<'a>, served: &Progress<'a>) -> Self {
        let mut followers = FxHashMap::<_, Vec<_>>::default();
        for (demand, roles) in problem.rules.pending.iter().enumerate() {
            for role in roles.iter().filter(|role| role.follows() && role.required && !role.on_host) {
                followers.entry(role.rule).or_default().push(demand);
            }
        }
        let mut safety = Self {
            profiles: Profiles::new(&problem.snapshot.nodes, &fleet.moving),
            hosts: vec![None; problem.snapshot.nodes.len()],
            are_hosts_inspected: false,
            domains: start.domains,
            followers,
            moving: Successors::default(),
            unserved: (served.unserved.keys().copied())
                .filter(|&demand| !problem.snapshot.demands[demand].is_buffer)
                .collect(),
            is_preview: fleet.is_preview,
        };
        for host in start.hosts.all {
            let node = host.node;
            safety.hosts[node] = Some(host);
        }

        let mut left: FxHashMap<&Shape, u32> =
            fleet.moving.iter().map(|pods| (&*pods.shape, pods.count)).collect();
        let (waiting, mut moving) = (Successors::new(served, Vec::new()), Successors::default());
        for &Planned { pods: Pods { demand, count }, target } in &waiting.planned {
            let mut evicted = 0;
            if let Some(left) =
                left.get_mut(&*problem.snapshot.demands[demand].shape).filter(|left| **left > 0)
            {
                evicted = count.min(*left);
                *left -= evicted;
                moving.add(Pods { demand, count: evicted }, target);
            }
            safety.take_room(problem, Planned { pods: Pods { demand, count: count - evicted }, target });
        }
        let is_for_move = |pods: &Pods| moving.counts.contains_key(&pods.demand);
        let drafts = served.drafts.iter().filter(|draft| draft.pods.iter().any(is_for_move));
        moving.replacements = drafts.map(|draft| draft.choice.clone()).collect();
        moving.at_risk = safety.risks(problem, &[], &moving, &served.ledger);
        safety.moving.join(&moving);
        safety
    }

    /// Checks a move by itself, and notes which of its pods are at risk. `ledger` is as the move would leave it.
    pub fn check(
        &mut self,
        problem: &mut Problem<'a>,
        group: &[&Prospect<'a>],
        successors: &mut Successors,
        ledger: &Ledger,
    ) -> Result<(), Why> {
        successors.at_risk = self.risks(problem, group, successors, ledger);
        let left_behind = self.left_behind(problem, group, successors).map(|demand| (demand, Risk::Affinity));
        let displaced = left_behind.or_else(|| self.displaced_by_unserved(problem, successors));
        match displaced.or_else(|| self.without_room(problem, group, successors, successors)) {
            Some((demand, risk)) => Err(Why::Unsafe { pod: describe(problem, demand), risk }),
            None => Ok(()),
        }
    }

    /// Why a move that is safe by itself has to wait for those under way.
    pub fn conflict(
        &mut self,
        problem: &Problem<'a>,
        group: &[&Prospect<'a>],
        own: &Successors,
    ) -> Option<Why> {
        let is_at_risk = !own.at_risk.is_empty() || !self.moving.at_risk.is_empty();
        if !is_at_risk || own.planned.is_empty() || self.moving.planned.is_empty() {
            return None;
        }
        if self.moving.planned.len() > MOST_CHECKED_TOGETHER {
            return Some(Why::Queued);
        }
        let mut all = own.clone();
        all.join(&self.moving);
        let (demand, risk) = self.without_room(problem, group, &all, own)?;
        Some(Why::WaitsForMoves { pod: describe(problem, demand), risk })
    }

    /// Lets later checks reckon with a move that starts.
    pub fn start(&mut self, problem: &Problem<'a>, group: &[&Prospect<'a>], successors: &Successors) {
        group.iter().for_each(|prospect| self.hosts[prospect.id()] = None);
        if let Some(domains) = self.domains_without(problem, group) {
            self.domains = domains;
        }
        if self.is_preview {
            successors.planned.iter().for_each(|&planned| self.take_room(problem, planned));
        } else {
            self.moving.join(successors);
        }
    }

    fn take_room(&mut self, problem: &Problem, Planned { pods, target }: Planned) {
        if let Target::Node(node) = target
            && let Some(host) = &mut self.hosts[node]
        {
            host.room.take(&problem.sizes[pods.demand], pods.count);
        }
    }

    /// `None` if no affinity counts the group's pods.
    fn domains_without(&self, problem: &Problem<'a>, group: &[&Prospect<'a>]) -> Option<Domains<'a>> {
        let mut domains = None;
        for &&Prospect { node, ref pods, .. } in group {
            for pods in pods {
                for role in followed_roles(problem, pods.demand) {
                    let domain =
                        problem.rules[role.rule].scope.domain_of(|key| node.label(key), &node.taints);
                    domains.get_or_insert_with(|| self.domains.clone()).discount(role, domain, pods.count);
                }
            }
        }
        domains
    }

    fn in_worst_case<T>(
        &mut self,
        problem: &Problem<'a>,
        (group, successors): (&[&Prospect<'a>], &Successors),
        ask: impl FnOnce(&WorstCase<'_, 'a>) -> T,
    ) -> T {
        let reads_hosts = !successors.at_risk.is_empty() || !self.followers.is_empty();
        if reads_hosts && !std::mem::replace(&mut self.are_hosts_inspected, true) {
            let nodes = &problem.snapshot.nodes;
            self.hosts.iter_mut().flatten().for_each(|host| host.inspect(problem, &nodes[host.node]));
        }
        let domains = self.domains_without(problem, group);
        ask(&WorstCase {
            problem,
            profiles: &self.profiles.by_demand,
            hosts: &self.hosts,
            leaving: &group.iter().map(|prospect| prospect.id()).collect_vec(),
            domains: domains.as_ref().unwrap_or(&self.domains),
            successors,
        })
    }

    fn risks(
        &mut self,
        problem: &mut Problem<'a>,
        group: &[&Prospect<'a>],
        successors: &Successors,
        ledger: &Ledger,
    ) -> BTreeMap<usize, Risk> {
        let mut offers = BTreeMap::new();
        for &demand in successors.counts.keys() {
            let profile = self.profiles.of(problem, demand);
            offers.insert(demand, profile.affordable_offers(problem, &problem.sizes[demand], ledger));
        }
        self.in_worst_case(problem, (group, successors), |worst| {
            let risk = |&Planned { pods: Pods { demand, .. }, target }: &Planned| {
                Some((demand, worst.risk(demand, target, &offers[&demand])?))
            };
            successors.planned.iter().filter_map(risk).collect()
        })
    }

    /// A demand that is at risk, if a pod that has been waiting in vain would take a replacement before it.
    fn displaced_by_unserved(
        &mut self,
        problem: &mut Problem<'a>,
        successors: &Successors,
    ) -> Option<(usize, Risk)> {
        let (&demand, &risk) = successors.at_risk.first_key_value()?;
        let is_taken = self.unserved.iter().any(|&waiting| {
            let class = self.profiles.of(problem, waiting).class;
            let mut replacements = successors.replacements.iter();
            replacements
                .any(|new| problem.classes[class][new.offer] && problem.sizes[waiting].fits_in(&new.room))
        });
        is_taken.then_some((demand, risk))
    }

    /// A demand that stays, and that could get no node again where the pods that it follows may land.
    fn left_behind(
        &mut self,
        problem: &mut Problem<'a>,
        group: &[&Prospect<'a>],
        moved: &Successors,
    ) -> Option<usize> {
        let roles = moved.counts.keys().flat_map(|&demand| followed_roles(problem, demand));
        let followers = roles.unique_by(|role| role.rule).flat_map(|role| {
            self.followers.get(&role.rule).into_iter().flatten().map(|&demand| (demand, *role))
        });
        let followers = followers.filter(|(demand, _)| !moved.counts.contains_key(demand)).collect_vec();
        followers.into_iter().find_map(|(demand, role)| {
            let offers = self.profiles.of(problem, demand).offers().collect_vec();
            let mut can_follow = |group, successors| {
                self.in_worst_case(problem, (group, successors), |worst| {
                    worst.can_launch_beside_followed(demand, &role, &offers)
                })
            };
            let nothing = Successors::default();
            (!can_follow(group, moved) && can_follow(&[], &nothing)).then_some(demand)
        })
    }

    /// A demand of `all` that is at risk and not sure of room. Only those count that the `own` move bears on.
    fn without_room(
        &mut self,
        problem: &Problem<'a>,
        group: &[&Prospect<'a>],
        all: &Successors,
        own: &Successors,
    ) -> Option<(usize, Risk)> {
        if all.at_risk.is_empty() {
            return None;
        }
        self.in_worst_case(problem, (group, all), |worst| {
            let contest = worst.contest(all.receivers.iter().copied().unique());
            let is_affected = |demand| {
                own.counts.keys().any(|&other| other == demand || contest.compete(demand, other))
                    || worst.could_use_leaving_node(demand)
            };
            let is_sure = |demand| {
                let targets =
                    all.planned.iter().filter(|each| each.pods.demand == demand).map(|each| each.target);
                let mut targets = targets.dedup_by(|&first, &second| worst.are_alike(demand, first, second));
                targets.all(|target| worst.have_room(&contest, demand, target))
                    || worst.can_follow_anywhere(demand)
            };
            let mut at_risk = all.at_risk.iter().map(|(&demand, &risk)| (demand, risk));
            at_risk.find(|&(demand, _)| is_affected(demand) && !is_sure(demand))
        })
    }
}

/// The roles in which a pod meets a required affinity.
fn followed_roles<'a>(problem: &Problem<'a>, demand: usize) -> impl Iterator<Item = &'a Role> + use<'a> {
    problem.rules.pending[demand]
        .iter()
        .filter(|role| role.kind == RuleKind::Together && role.required && role.member)
}

/// A shape has no name, so this goes by the labels that commonly carry one.
fn describe(problem: &Problem, demand: usize) -> String {
    let Shape { namespace, labels, .. } = &*problem.snapshot.demands[demand].shape;
    match ["app.kubernetes.io/name", "app", "k8s-app"].iter().find_map(|&key| labels.get(key)) {
        Some(app) => format!("a pod of {namespace}/{app}"),
        None => format!("a pod in namespace {namespace}"),
    }
}
