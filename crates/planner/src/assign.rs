//! Gives each pod a host that exists, or else the domains in which a node is to be launched for it.

use std::cmp::Reverse;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use crate::Pods;
use crate::hosts::Search;
use crate::offers::ClassId;
use crate::pack::Item;
use crate::problem::{Cell, Problem};
use crate::progress::{Progress, Request};
use crate::rules::{Role, Roles, RuleKind};

/// A request on its way through one stance.
struct Attempt<'a> {
    request: Request<'a>,
    search: Search<'a>,
    targets: Vec<Target<'a>>,
    /// On a new node, where a daemon may be all the company that an affinity asks for.
    roles: Roles,
}

struct Target<'a> {
    cell: Cell<'a>,
    /// Of the pool and the offer that one pod would get there.
    weight: i32,
    price: f64,
}

/// `requests` come in the order in which they are to be served. Returns the pods that need new nodes.
pub fn assign<'a>(
    problem: &mut Problem<'a>,
    progress: &mut Progress<'a>,
    requests: Vec<Request<'a>>,
) -> Vec<Item> {
    let is_retry = requests.iter().any(|request| request.stance.is_resigned);
    let affordable = is_retry.then(|| problem.affordable(&progress.ledger));
    let mut waiting: Vec<_> = requests.into_iter().map(|request| Attempt::new(problem, request)).collect();
    if let Some(affordable) = affordable {
        waiting.iter_mut().for_each(|attempt| attempt.keep_sure_targets(problem, progress, affordable));
    }

    let mut items = Vec::new();
    loop {
        // A pod that its rules keep out now may get in once others are placed.
        let mut advanced = false;
        for attempt in &mut waiting {
            advanced |= attempt.advance(problem, progress, &mut items);
        }
        waiting.retain(|attempt| attempt.request.count > 0);
        if !advanced && !relax(problem, &mut waiting) {
            waiting.iter().for_each(|stuck| progress.leave_out(stuck.request.demand, stuck.request.count));
            return items;
        }
    }
}

/// Relaxes every request that can be, and tells whether there was one.
fn relax<'a>(problem: &mut Problem<'a>, waiting: &mut [Attempt<'a>]) -> bool {
    let mut relaxed = false;
    for attempt in waiting {
        if attempt.request.stance.relax() {
            *attempt = Attempt::new(problem, attempt.request.clone());
            relaxed = true;
        }
    }
    relaxed
}

impl<'a> Attempt<'a> {
    fn new(problem: &mut Problem<'a>, request: Request<'a>) -> Self {
        let (class, roles) = problem.launchable(request.demand, &request.stance);
        let cells = problem.cells(request.demand, &request.stance, class);
        let target = |cell: Cell<'a>| {
            let offer =
                &problem.offers.all[problem.classes.first_fit(cell.class, &problem.sizes[request.demand])?];
            Some(Target { cell, weight: problem.offers.pools[offer.pool].weight, price: offer.rank })
        };
        let targets = cells.into_iter().filter_map(target).collect();
        Self { request, search: Search::default(), targets, roles }
    }

    /// Drops the targets that packing would refuse. That takes time, so only a retry does it.
    fn keep_sure_targets(&mut self, problem: &mut Problem<'a>, progress: &Progress<'a>, affordable: ClassId) {
        let (mut with_room, mut launchable) = (Vec::new(), Vec::new());
        for mut target in std::mem::take(&mut self.targets) {
            let one = self.item(target.cell.class, 1);
            // Packing has tried larger types for all pods but those that were held back for their domains' sake.
            let may_upsize = !target.cell.domains.is_empty();
            let Progress { drafts, ledger, .. } = progress;
            if drafts.iter().any(|draft| draft.headroom(problem, &one) > 0)
                || (may_upsize
                    && drafts.iter().any(|draft| draft.larger_type(problem, ledger, &one, 1).is_some()))
            {
                with_room.push(target);
                continue;
            }
            let Problem { classes, menus, sizes, .. } = problem;
            let class = classes.both(target.cell.class, affordable);
            if let Some((class, _)) = menus.holding(classes, class, &sizes[self.request.demand]) {
                target.cell.class = class;
                launchable.push(target);
            }
        }
        let needs_company = self.roles.iter().any(|role| role.on_host && role.follows());
        if with_room.is_empty() || !needs_company {
            with_room.append(&mut launchable);
        }
        self.targets = with_room;
    }

    fn item(&self, class: ClassId, count: u32) -> Item {
        let roles = self.roles.iter().filter(|role| role.on_host).copied().collect();
        let Request { demand, ref stance, .. } = self.request;
        let prefers_nodes = stance.node_preference().is_some() || stance.avoids_soft_taints();
        Item { pods: Pods { demand, count }, class, roles, prefers_nodes }
    }

    /// Places as many pods as the rules allow now, and tells whether there were any.
    fn advance(&mut self, problem: &Problem<'a>, progress: &mut Progress<'a>, items: &mut Vec<Item>) -> bool {
        let before = self.request.count;
        let mut launches: IndexMap<ClassId, u32, FxBuildHasher> = IndexMap::default();
        let may_launch = self.has_pods_to_follow(progress, items);
        while self.request.count > 0 {
            let target = self.best_target(progress).filter(|_| may_launch);
            if self.place_on_host(problem, progress, target) {
                continue;
            }
            let Some(target) = target else { break };
            let Cell { class, domains } = &self.targets[target].cell;
            let count = self.step();
            for (role, &domain) in self.request.stance.wide_roles().zip(domains) {
                progress.domains.assign(role, domain, count);
            }
            *launches.entry(*class).or_default() += count;
            self.request.count -= count;
        }

        items.extend(launches.into_iter().map(|(class, count)| self.item(class, count)));
        self.request.count < before
    }

    /// Whether each of its host affinities selects the pod itself, or one that has a place or is to get one. Until
    /// then it gets no domain, or two pods that each wait for the other would both seem to have company.
    fn has_pods_to_follow(&self, progress: &Progress<'a>, items: &[Item]) -> bool {
        self.roles.iter().filter(|role| role.on_host && role.follows()).all(|role| {
            let is_selected = |part: &Role| part.rule == role.rule && part.member;
            role.member
                || progress.domains.has_any_member(role)
                || items.iter().any(|item| item.roles.iter().any(is_selected))
        })
    }

    /// How many pods may go to one place before the rules have to be asked again.
    fn step(&self) -> u32 {
        let mut roles = self.request.stance.wide_roles();
        if roles.any(|role| role.member && role.kind != RuleKind::Together) { 1 } else { self.request.count }
    }

    fn best_target(&self, progress: &Progress<'a>) -> Option<usize> {
        let domains = &progress.domains;
        let wide_roles = || self.roles.iter().filter(|role| !role.on_host);
        let parts = |index: usize| wide_roles().zip(&self.targets[index].cell.domains);
        let rank = |index: usize| {
            let Target { weight, price, .. } = self.targets[index];
            let friction = |owned: bool| -> i64 {
                let counted =
                    parts(index).filter(|(role, _)| (role.owner || role.kind == RuleKind::Together) == owned);
                counted.map(|(role, &domain)| domains.friction(role, domain)).sum()
            };
            let crowd: u32 = parts(index).map(|(_, &domain)| domains.crowd(domain)).sum();
            // The bits of a price that is not negative sort as the price does.
            (friction(true), Reverse(weight), price.to_bits(), friction(false), crowd)
        };
        let admitted = |&index: &usize| parts(index).all(|(role, &domain)| domains.admits(role, domain));
        (0..self.targets.len()).filter(admitted).min_by_key(|&index| rank(index))
    }

    fn place_on_host(
        &mut self,
        problem: &Problem<'a>,
        progress: &mut Progress<'a>,
        target: Option<usize>,
    ) -> bool {
        let step = self.step();
        let Request { demand, count, stance } = &mut self.request;
        let size = &problem.sizes[*demand];
        let Progress { hosts, domains, .. } = progress;
        let Some((vacancy, room)) = hosts.find(problem, domains, (size, stance), &mut self.search) else {
            return false;
        };

        // The first pod of an affinity decides for all the others, so it must not strand them.
        let seeds = |role: &Role| role.follows() && domains.may_seed(role);
        let strands = target.is_some_and(|target| {
            let launch_domains = &self.targets[target].cell.domains;
            let mut places = stance.wide_roles().zip(vacancy.domains.iter().zip(launch_domains));
            places.any(|(role, (&here, &there))| {
                seeds(role) && domains.friction(role, here) > domains.friction(role, there)
            }) || (room < *count && stance.roles.iter().any(|role| role.on_host && seeds(role)))
        });
        if strands && !stance.is_resigned {
            return false;
        }

        let taken = room.min(step);
        progress.place(vacancy, Pods { demand: *demand, count: taken }, size, stance);
        *count -= taken;
        true
    }
}
