//! The room on nodes that exist or are on their way.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;

use tenon_model::{Node, NodePhase, Resources, Snapshot, VolumeCounts};

use crate::amounts::Amounts;
use crate::problem::{Place, Problem};
use crate::rules::{Domains, Role, RuleKind, Tally, runs_on};
use crate::stance::Stance;

#[derive(Clone)]
pub struct Host {
    pub node: usize,
    pub room: Amounts,
    /// The room of the node without any pod.
    pub whole: Amounts,
    /// Worked out when a pod first gets this far, together with the room that daemons still need.
    tally: Option<Rc<Tally>>,
}

#[derive(Clone)]
pub struct Hosts {
    pub all: Vec<Host>,
    pub fit: Fit,
}

/// Which of the hosts that suit a pod gets it.
#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    /// Packs tightly, which takes seats to come true.
    First,
    /// What kube-scheduler's default scoring comes to: the host whose fullest resource stays emptiest.
    Emptiest,
}

/// A host that suits a pod, but for its wide rules.
pub struct Vacancy<'a> {
    host: usize,
    pub node: usize,
    pub domains: Place<'a>,
}

/// One pod's search through the hosts, which goes no further than it has to.
#[derive(Default)]
pub struct Search<'a> {
    next_host: usize,
    found: Vec<Vacancy<'a>>,
}

impl Hosts {
    /// The nodes with room for the smallest pending pod, running ones first.
    pub fn new(problem: &Problem) -> Self {
        let Problem { snapshot, axes, sizes, .. } = *problem;
        let mut smallest = sizes.first().cloned().unwrap_or_else(|| axes.zero());
        sizes.iter().for_each(|size| smallest.lower_to(size));

        let mut all = Vec::new();
        for phase in [NodePhase::Running, NodePhase::Starting, NodePhase::Launching] {
            for (index, node) in snapshot.nodes.iter().enumerate().filter(|(_, node)| node.phase == phase) {
                let whole = axes.room(&node.allocatable, &node.volume_limits);
                let room = whole.minus(&axes.size(&node.requested, &node.volumes));
                if smallest.fits_in(&room) {
                    all.push(Host { node: index, room, whole, tally: None });
                }
            }
        }
        Self { all, fit: Fit::First }
    }

    /// The host that takes the pod now, with how many such pods it takes.
    pub fn find<'a, 's>(
        &mut self,
        problem: &Problem<'a>,
        domains: &Domains<'a>,
        (size, stance): (&Amounts, &Stance<'a>),
        search: &'s mut Search<'a>,
    ) -> Option<(&'s Vacancy<'a>, u32)> {
        if self.fit == Fit::Emptiest {
            search.found = vec![self.emptiest(problem, domains, (size, stance))?];
            return search.found.first().map(|vacancy| (vacancy, 1));
        }
        search.found.retain(|vacancy| size.fits_in(&self.all[vacancy.host].room));
        for index in 0.. {
            if index == search.found.len() {
                let mut unseen = search.next_host..self.all.len();
                let vacancy = unseen.find_map(|host| self.vacancy(problem, host, (size, stance)));
                search.next_host = unseen.start;
                search.found.push(vacancy?);
            }
            let count = self.headroom(&search.found[index], domains, (size, stance));
            if count > 0 {
                return Some((&search.found[index], count));
            }
        }
        None
    }

    fn emptiest<'a>(
        &mut self,
        problem: &Problem<'a>,
        domains: &Domains<'a>,
        (size, stance): (&Amounts, &Stance<'a>),
    ) -> Option<Vacancy<'a>> {
        let fitting = self.all.iter().enumerate().filter(|(_, host)| size.fits_in(&host.room));
        // The bits of a share that is not negative sort as the share does.
        let mut ranked: BinaryHeap<_> =
            fitting.map(|(index, host)| (host.free_share(size).to_bits(), Reverse(index))).collect();
        while let Some((_, Reverse(host))) = ranked.pop() {
            let vacancy = self.vacancy(problem, host, (size, stance));
            if vacancy.as_ref().is_some_and(|vacancy| self.headroom(vacancy, domains, (size, stance)) > 0) {
                return vacancy;
            }
        }
        None
    }

    fn headroom(&self, vacancy: &Vacancy, domains: &Domains, (size, stance): (&Amounts, &Stance)) -> u32 {
        let admitted =
            stance.wide_roles().zip(&vacancy.domains).all(|(role, &domain)| domains.admits(role, domain));
        if admitted { self.all[vacancy.host].headroom(size, &stance.roles, domains) } else { 0 }
    }

    fn vacancy<'a>(
        &mut self,
        problem: &Problem<'a>,
        index: usize,
        (size, stance): (&Amounts, &Stance<'a>),
    ) -> Option<Vacancy<'a>> {
        let host = &mut self.all[index];
        if !size.fits_in(&host.room) {
            return None;
        }
        let node = &*problem.snapshot.nodes[host.node];
        if !stance.accepts_node(node) {
            return None;
        }
        host.inspect(problem, node);
        // Only an affinity can come true later.
        let barred = |role: &Role| role.on_host && !role.follows() && host.headroom_for(role) == 0;
        if stance.roles.iter().any(barred) {
            return None;
        }
        let domain =
            |role: &Role| problem.rules[role.rule].scope.domain_of(|key| node.label(key), &node.taints);
        Some(Vacancy { host: index, node: host.node, domains: stance.wide_roles().map(domain).collect() })
    }

    pub fn occupy(&mut self, vacancy: &Vacancy, size: &Amounts, roles: &[Role], count: u32) {
        let host = &mut self.all[vacancy.host];
        host.room.take(size, count);
        if roles.iter().any(|role| role.on_host) {
            Rc::make_mut(host.tally.get_or_insert_default()).add(roles, count);
        }
    }
}

impl Host {
    /// The smallest share that is free of any resource that the node has.
    pub fn emptiness(&self) -> f32 {
        let axes = self.room.iter().zip(self.whole.iter()).filter(|&(_, &whole)| whole > 0);
        axes.map(|(&room, &whole)| room as f32 / whole as f32).fold(1.0, f32::min)
    }

    /// The smallest share that would be left of any resource that the pod uses.
    fn free_share(&self, size: &Amounts) -> f32 {
        let axes = size.iter().zip(self.room.iter().zip(self.whole.iter()));
        let shares = axes
            .filter(|&(&need, _)| need > 0)
            .map(|(need, (room, &whole))| (room - need) as f32 / whole as f32);
        shares.fold(1.0, f32::min)
    }

    pub fn headroom_for(&self, role: &Role) -> u32 {
        self.tally.as_ref().map_or(0, |tally| tally.headroom_for(role))
    }

    fn headroom(&self, size: &Amounts, roles: &[Role], domains: &Domains) -> u32 {
        let binding = roles.iter().filter(|role| role.on_host && !(role.follows() && domains.may_seed(role)));
        binding.map(|role| self.headroom_for(role)).fold(size.times_in(&self.room), u32::min)
    }

    pub fn inspect<'a>(&mut self, problem: &Problem<'a>, node: &'a Node) {
        if self.tally.is_some() {
            return;
        }
        let Problem { snapshot, rules, axes, .. } = *problem;
        let mut tally = Tally::default();
        for resident in &node.residents {
            tally.add(&rules.bound_roles(&resident.shape, resident.terminating), resident.count);
        }

        let mut awaited = Resources::default();
        for (daemon, roles) in snapshot.daemons.iter().zip(&rules.daemons) {
            if !runs_on(daemon, node) {
                continue;
            }
            if daemon.requests.iter().all(|(name, _)| node.allocatable.get(name) != 0) {
                awaited += &daemon.requests;
            }
            // Its pod may be among the residents already. Only a spread would mind counting it twice.
            let lasting = roles.iter().filter(|role| !matches!(role.kind, RuleKind::Spread { .. }));
            lasting.for_each(|role| tally.add(&[*role], 1));
        }
        awaited -= &node.daemon_requested;

        for held_back in [awaited, unstated_requests(snapshot, node)] {
            self.room.take(&axes.size(&held_back, &VolumeCounts::new()), 1);
        }
        self.tally = Some(Rc::new(tally));
    }
}

/// What the node's pods are taken to need beyond what they request.
fn unstated_requests(snapshot: &Snapshot, node: &Node) -> Resources {
    let mut total = Resources::default();
    for (name, default) in snapshot.policy.default_requests.iter() {
        let silent = node.residents.iter().filter(|resident| resident.shape.requests.get(name) == 0);
        let pods: u32 = silent.map(|resident| resident.count).sum();
        let daemon_pods = silent_daemons(snapshot, node, name);
        total.set(name, default.saturating_mul(pods.saturating_sub(daemon_pods).into()));
    }
    total
}

fn silent_daemons(snapshot: &Snapshot, node: &Node, resource: &str) -> u32 {
    let silent = snapshot.daemons.iter().filter(|daemon| daemon.requests.get(resource) == 0);
    silent.count().min(node.daemon_requested.pods.max(0) as usize) as u32
}
