//! The room on nodes that exist or are on their way.

use tenon_model::{Node, NodePhase, Resources, Snapshot, VolumeCounts};

use crate::amounts::Amounts;
use crate::problem::{Place, Problem};
use crate::rules::{Domains, Role, RuleKind, Tally, runs_on};
use crate::stance::Stance;

#[derive(Clone)]
struct Host {
    node: usize,
    room: Amounts,
    /// Worked out when a pod first gets this far, together with the room that daemons still need.
    tally: Option<Tally>,
}

/// The nodes with room for the smallest pending pod, running ones first.
#[derive(Clone)]
pub struct Hosts(Vec<Host>);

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
    pub fn new(problem: &Problem) -> Self {
        let Problem { snapshot, axes, sizes, .. } = *problem;
        let mut smallest = sizes.first().cloned().unwrap_or_else(|| axes.zero());
        sizes.iter().for_each(|size| smallest.lower_to(size));

        let mut hosts = Vec::new();
        for phase in [NodePhase::Running, NodePhase::Starting] {
            for (index, node) in snapshot.nodes.iter().enumerate().filter(|(_, node)| node.phase == phase) {
                let mut room = axes.room(&node.allocatable, &node.volume_limits);
                room.take(&axes.size(&node.requested, &node.volumes), 1);
                if smallest.fits_in(&room) {
                    hosts.push(Host { node: index, room, tally: None });
                }
            }
        }
        Self(hosts)
    }

    /// The first host that takes the pod now, with how many such pods it takes.
    pub fn find<'a, 's>(
        &mut self,
        problem: &Problem<'a>,
        domains: &Domains<'a>,
        (size, stance): (&Amounts, &Stance<'a>),
        search: &'s mut Search<'a>,
    ) -> Option<(&'s Vacancy<'a>, u32)> {
        search.found.retain(|vacancy| size.fits_in(&self.0[vacancy.host].room));
        for index in 0.. {
            if index == search.found.len() {
                let vacancy = self.next_vacancy(problem, (size, stance), &mut search.next_host)?;
                search.found.push(vacancy);
            }
            let vacancy = &search.found[index];
            if stance.wide_roles().zip(&vacancy.domains).all(|(role, &domain)| domains.admits(role, domain)) {
                let count = self.0[vacancy.host].headroom(size, &stance.roles, domains);
                if count > 0 {
                    return Some((&search.found[index], count));
                }
            }
        }
        None
    }

    fn next_vacancy<'a>(
        &mut self,
        problem: &Problem<'a>,
        (size, stance): (&Amounts, &Stance<'a>),
        next_host: &mut usize,
    ) -> Option<Vacancy<'a>> {
        while let Some(host) = self.0.get_mut(*next_host) {
            *next_host += 1;
            if !size.fits_in(&host.room) {
                continue;
            }
            let node = &*problem.snapshot.nodes[host.node];
            if !stance.accepts_taints(&node.taints) || !stance.accepts_labels(|key| node.label(key)) {
                continue;
            }
            host.inspect(problem, node);
            // Only an affinity can come true later.
            let barred = |role: &Role| role.on_host && !role.follows() && host.headroom_for(role) == 0;
            if !stance.roles.iter().any(barred) {
                let domain = |role: &Role| {
                    problem.rules[role.rule].scope.domain_of(|key| node.label(key), &node.taints)
                };
                return Some(Vacancy {
                    host: *next_host - 1,
                    node: host.node,
                    domains: stance.wide_roles().map(domain).collect(),
                });
            }
        }
        None
    }

    pub fn occupy(&mut self, vacancy: &Vacancy, size: &Amounts, roles: &[Role], count: u32) {
        let host = &mut self.0[vacancy.host];
        host.room.take(size, count);
        host.tally.get_or_insert_default().add(roles, count);
    }
}

impl Host {
    fn headroom_for(&self, role: &Role) -> u32 {
        self.tally.as_ref().map_or(0, |tally| tally.headroom_for(role))
    }

    fn headroom(&self, size: &Amounts, roles: &[Role], domains: &Domains) -> u32 {
        let binding = roles.iter().filter(|role| role.on_host && !(role.follows() && domains.may_seed(role)));
        binding.map(|role| self.headroom_for(role)).fold(size.times_in(&self.room), u32::min)
    }

    fn inspect<'a>(&mut self, problem: &Problem<'a>, node: &'a Node) {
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
        self.tally = Some(tally);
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
