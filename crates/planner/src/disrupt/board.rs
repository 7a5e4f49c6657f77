//! The cluster as the moves so far would leave it, and trials of further moves.

mod roomier;
mod trials;

use std::cmp::Reverse;

use fixedbitset::FixedBitSet;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use tenon_model::{Fleet, Node, NodePhase, labels};

pub use self::trials::too_little;
use super::prospect::Prospect;
use super::safety::{Safety, Successors};
use super::{MovedPods, Replacement, Why};
use crate::hosts::{Fit, Host, Hosts};
use crate::launch::{NodesByZone, nodes_by_zone};
use crate::ledger::{Charges, Ledger};
use crate::offers::Tariff;
use crate::order::serving_order;
use crate::preferences::without_expensive;
use crate::problem::Problem;
use crate::progress::{Progress, Request};
use crate::provision::{initial_requests, introduce_domains};
use crate::replicas::successor;
use crate::rules::{Domains, Role, Roles, RuleKind};
use crate::serve::serve;
use crate::stance::Stance;
use crate::{Pods, pack};

pub struct Board<'a, 'p> {
    problem: &'p mut Problem<'a>,
    tariff: Tariff<'a>,
    /// By demand, for the candidates' pods.
    tenants: FxHashMap<usize, Tenant<'a>>,
    /// By demand, what one pod would cost on a node that was bought for it.
    values: Vec<f64>,
    /// By node, for those that have room.
    hosts: Vec<Option<Host>>,
    /// The nodes that are expected to go, and so take no pods.
    closed: FixedBitSet,
    /// The nodes on which pods are expected.
    needed: FixedBitSet,
    domains: Domains<'a>,
    ledger: Ledger<'a>,
    /// The usage above limits that the trial under way may keep.
    excused: Charges,
    nodes_by_zone: NodesByZone<'a>,
    /// By demand. Finding a reason is slow, and it seldom differs between pods of one shape.
    reasons: FxHashMap<usize, String>,
    safety: Safety<'a>,
}

struct Tenant<'a> {
    stance: Stance<'a>,
    /// Where it runs now.
    bound_roles: Roles,
}

/// Where the pods of some nodes would go.
pub struct Trial<'a> {
    progress: Progress<'a>,
    nodes_by_zone: NodesByZone<'a>,
    successors: Successors,
    pub replacements: Vec<Replacement>,
    pub saving: f64,
}

impl Trial<'_> {
    pub fn is_at_risk(&self) -> bool {
        self.successors.is_any_at_risk()
    }
}

impl<'a, 'p> Board<'a, 'p> {
    /// The fleet's own demands are pods without a place. They get theirs here, before any
    /// move is tried, and on the nodes that are `next` to go only if nothing else takes them.
    pub fn new(problem: &'p mut Problem<'a>, ledger: Ledger<'a>, fleet: &Fleet, next: &[bool]) -> Self {
        let waiting = fleet.snapshot.demands.len();
        let Problem { snapshot, rules, .. } = *problem;
        let requests = initial_requests(problem);
        let mut requests = without_expensive(problem, &requests).map_or(requests, |(cheaper, _)| cheaper);
        let mut domains = Domains::new(snapshot, rules);
        introduce_domains(problem, &requests, &mut domains);
        let bound = requests.split_off(requests.partition_point(|request| request.demand < waiting));

        let mut hosts = Hosts::new(problem);
        // What was launched for waiting pods is still starting, or else emptier than the rest.
        hosts.all.sort_by_cached_key(|host| {
            let is_running = snapshot.nodes[host.node].phase == NodePhase::Running;
            (next[host.node], is_running, Reverse(host.emptiness().to_bits()))
        });
        let requests = serving_order(problem, requests);
        let start = Progress::new(hosts, domains, ledger);
        let served = serve(problem, &start, &requests);
        let safety = Safety::new(problem, fleet, start, &served);

        let values = pack::values(problem, &served.ledger.refunded(), &bound);
        let tenant = |Request { demand, stance, .. }: Request<'a>| {
            let bound_roles = rules.bound_roles(stance.shape, false);
            (demand, Tenant { stance, bound_roles })
        };
        let mut board = Self {
            problem,
            tariff: Tariff::new(snapshot),
            tenants: bound.into_iter().map(tenant).collect(),
            values,
            hosts: vec![None; snapshot.nodes.len()],
            closed: FixedBitSet::with_capacity(snapshot.nodes.len()),
            needed: FixedBitSet::with_capacity(snapshot.nodes.len()),
            domains: served.domains.clone(),
            ledger: served.ledger.clone(),
            excused: Charges::default(),
            nodes_by_zone: nodes_by_zone(&snapshot.nodes),
            reasons: FxHashMap::default(),
            safety,
        };
        board.keep_placements(served);
        board
    }

    pub fn problem(&self) -> &Problem<'a> {
        self.problem
    }

    /// What these pods would cost on nodes that were bought for them.
    pub fn value(&self, pods: Pods) -> f64 {
        self.values[pods.demand] * f64::from(pods.count)
    }

    pub fn accepts(&self, demand: usize, node: &Node) -> bool {
        self.tenants[&demand].stance.accepts_node(node)
    }

    /// The node's room, if evicted pods may count on it.
    pub fn host(&self, node: usize) -> Option<&Host> {
        self.hosts[node].as_ref().filter(|_| !self.closed[node])
    }

    pub fn is_needed(&self, node: usize) -> bool {
        self.needed[node]
    }

    pub fn is_closed(&self, node: usize) -> bool {
        self.closed[node]
    }

    pub fn close(&mut self, node: usize) {
        self.closed.insert(node);
    }

    pub fn reopen(&mut self, node: usize) {
        self.closed.remove(node);
    }

    /// Counts the trial's pods as moving from now on, unless that puts them or other moving pods at risk.
    pub fn start_moving(&mut self, group: &[&Prospect<'a>], trial: &Trial<'a>) -> Result<(), Why> {
        if let Some(why) = self.safety.conflict(self.problem, group, &trial.successors) {
            return Err(why);
        }
        self.safety.start(self.problem, group, &trial.successors);
        Ok(())
    }

    /// The one node that replaces a node of a static pool.
    pub fn try_succeeding(&self, prospect: &Prospect<'a>) -> Result<Replacement, Why> {
        let snapshot = self.problem.snapshot;
        let pool = prospect.node.pool().and_then(|name| snapshot.pool(name));
        let pool = pool.ok_or_else(|| "it is paused, or its node class is not ready".to_owned());
        let node = pool.and_then(|pool| successor(snapshot, pool, prospect.id()));
        let node = node.map_err(|reason| Why::NoSuccessor { reason })?;
        let pods = prospect.pods.iter().map(|&pods| self.moved(pods)).collect();
        Ok(Replacement { launch: node.launch, pods, requests: node.requests })
    }

    /// Lets later trials reckon with this one, and returns the pods that it puts on nodes which stay.
    ///
    /// Any move may be put off or undone, so later ones get nothing of what this one frees.
    pub fn commit(&mut self, group: &[&Prospect<'a>], trial: Trial<'a>) -> Vec<(usize, MovedPods)> {
        let Trial { progress, nodes_by_zone, .. } = trial;
        let mut domains = progress.domains.clone();
        self.for_each_role(group, |role, domain, count| {
            if role.kind == RuleKind::Apart {
                domains.count(role, domain, count);
            }
        });
        self.domains = domains;
        self.ledger.lower_to(&progress.ledger);
        self.nodes_by_zone = nodes_by_zone;
        group.iter().for_each(|prospect| self.close(prospect.id()));

        let placed = progress.placed.iter();
        let placed =
            placed.map(|(&(node, demand), &count)| (node, self.moved(Pods { demand, count }))).collect();
        self.keep_placements(progress);
        placed
    }

    fn keep_placements(&mut self, progress: Progress) {
        for &(node, _) in progress.placed.keys() {
            self.needed.insert(node);
        }
        let nodes = &self.problem.snapshot.nodes;
        // A node that is not initialised may never be, and another autoscaler's may go at any moment.
        let will_last = |node: &Node| node.phase == NodePhase::Running && !node.is_foreign;
        for host in progress.hosts.all.into_iter().filter(|host| will_last(&nodes[host.node])) {
            let node = host.node;
            self.hosts[node] = Some(host);
        }
    }

    /// The cluster without the group, and the group's pods in the order that makes a fit least likely.
    ///
    /// kube-scheduler takes the successors as they come. If the large ones still fit after the small ones have
    /// been spread over the emptiest nodes, then they fit in nearly any order.
    fn vacate(&mut self, group: &[&Prospect<'a>], receivers: &[usize]) -> (Progress<'a>, Vec<Request<'a>>) {
        let Problem { snapshot, sizes, .. } = *self.problem;
        let pods = group.iter().flat_map(|prospect| &prospect.pods);
        let requests = pods
            .sorted_by_key(|pods| (&sizes[pods.demand], pods.demand))
            .copied()
            .coalesce(|a, b| {
                if a.demand == b.demand { Ok(Pods { count: a.count + b.count, ..a }) } else { Err((a, b)) }
            })
            .map(|Pods { demand, count }| Request {
                demand,
                count,
                stance: self.tenants[&demand].stance.clone(),
            })
            .collect_vec();

        let mut hosts = Hosts { all: Vec::new(), fit: Fit::Emptiest };
        let stays = |node: usize| group.iter().all(|prospect| prospect.id() != node);
        for &node in receivers.iter().filter(|&&node| !self.closed[node] && stays(node)) {
            let is_of_use =
                |host: &&mut Host| requests.iter().any(|request| sizes[request.demand].fits_in(&host.room));
            if let Some(host) = self.hosts[node].as_mut().filter(is_of_use) {
                host.inspect(self.problem, &snapshot.nodes[node]);
                hosts.all.push(host.clone());
            }
        }

        let mut progress = Progress::new(hosts, self.domains.clone(), self.ledger.clone());
        // Pods that stay in one zone can share one new node.
        progress.domains.home = group.first().and_then(|prospect| prospect.node.label(labels::ZONE));
        self.for_each_role(group, |role, domain, count| progress.domains.discount(role, domain, count));
        progress.ledger.refund(&self.excused);
        for prospect in group {
            progress.ledger.refund(&self.ledger.charges_of(prospect.node, &self.tariff));
        }
        (progress, requests)
    }

    /// Visits what the group's pods add to the counts of the rules where they run now.
    fn for_each_role(&self, group: &[&Prospect<'a>], mut visit: impl FnMut(&Role, Option<&'a str>, u32)) {
        for &&Prospect { node, ref pods, .. } in group {
            for pods in pods {
                let roles = self.tenants[&pods.demand].bound_roles.iter();
                for role in roles.filter(|role| !role.on_host || role.kind == RuleKind::Together) {
                    let scope = &self.problem.rules[role.rule].scope;
                    visit(role, scope.domain_of(|key| node.label(key), &node.taints), pods.count);
                }
            }
        }
    }

    fn moved(&self, pods: Pods) -> MovedPods {
        MovedPods { shape: self.problem.snapshot.demands[pods.demand].shape.clone(), count: pods.count }
    }
}
