//! Tries every way of placing a few pods, with their domains and nodes chosen together.
//!
//! Elsewhere a pod gets its domains before nodes are packed. That costs little among many pods, but among a few
//! it can cost a whole node, or a limit's last one. This is a depth-first search that stops wherever the pods so far
//! do no better than the best plan that is known.

use std::hash::BuildHasher;
use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{Choice, Draft, Item};
use crate::Pods;
use crate::amounts::Amounts;
use crate::hosts;
use crate::launch::nodes_by_zone;
use crate::ledger::Ledger;
use crate::offers::ClassId;
use crate::order::Shortfall;
use crate::problem::{Place, Problem};
use crate::progress::{Progress, Request};
use crate::rules::Role;

const MAX_PODS: u32 = 12;

/// The effort is counted in steps and not in time, so that the same snapshot gives the same plan.
const MAX_STEPS: u32 = 200_000;

/// Trying a place for a pod takes about as long as trying this many types for a node.
const STEPS_FOR_A_PLACE: u32 = 10;

/// A plan has to cost less than this share of the packed one, which is better at spreading nodes over zones.
const WORTHWHILE: f64 = 0.98;

/// Less is better: who is left out, how far down the pools' weights the pods went, and the cost.
type Score = (Shortfall, usize, f64);

/// The types that hold a node's pods, cheapest first, without those that a cheaper one beats on every limit.
type Types = Rc<[Rc<Choice>]>;

/// One way for a pod to be on a new node.
struct Target<'a> {
    item: Item,
    /// The roles in rules that are wider than a host, with the domain in each.
    roles: Vec<Role>,
    domains: Place<'a>,
    tier: usize,
}

struct Search<'a, 's> {
    problem: &'s mut Problem<'a>,
    /// One entry for each pod, in the order of serving.
    pods: &'s [(&'s Request<'a>, &'s [Target<'a>])],
    /// Going less far down the weights than the packed plan did is worth no money.
    least_tiers: usize,
    best_score: Score,
    best: Option<Progress<'a>>,
    seen: FxHashSet<u64>,
    types: FxHashMap<(ClassId, Amounts), Types>,
    steps_left: u32,
}

/// A plan from `start` that is better than `packed`, if the pods are few and there is one.
pub fn search<'a>(
    problem: &mut Problem<'a>,
    start: &Progress<'a>,
    requests: &[Request<'a>],
    packed: &Progress<'a>,
) -> Option<Progress<'a>> {
    let pods: u64 = requests.iter().map(|request| u64::from(request.count)).sum();
    if !(2..=u64::from(MAX_PODS)).contains(&pods) || (packed.drafts.is_empty() && packed.unserved.is_empty())
    {
        return None;
    }
    // Only the hosts that got pods, which keeps each step short in a large cluster.
    let mut root = start.clone();
    root.hosts.all.retain(|host| packed.placed.keys().any(|&(node, _)| node == host.node));

    let tiers = problem.tiers();
    let targets = requests.iter().map(|request| targets(problem, request, &tiers)).collect_vec();
    let mut pods = Vec::new();
    for (request, targets) in requests.iter().zip(&targets) {
        if targets.is_empty() && root.hosts.all.is_empty() {
            root.leave_out(request.demand, request.count);
        } else {
            pods.extend(std::iter::repeat_n((request, targets.as_slice()), request.count as usize));
        }
    }

    let tiers_down = |draft: &Draft| {
        let tier = tiers.iter().position(|&tier| problem.classes[tier][draft.choice.offer]).unwrap_or(0);
        tier * draft.pods.iter().map(|pods| pods.count as usize).sum::<usize>()
    };
    let least_tiers = packed.drafts.iter().map(tiers_down).sum();
    let best_score = (packed.shortfall(problem.snapshot), least_tiers, packed.cost() * WORTHWHILE);
    let (seen, types) = Default::default();
    let mut search = Search {
        problem,
        pods: &pods,
        least_tiers,
        best_score,
        best: None,
        seen,
        types,
        steps_left: MAX_STEPS,
    };
    search.visit(root, 0, 0);

    let mut best = search.best?;
    let used = std::mem::replace(&mut best.hosts, start.hosts.clone());
    for host in &mut best.hosts.all {
        if let Some(used) = used.all.iter().find(|used| used.node == host.node) {
            *host = used.clone();
        }
    }
    Some(best)
}

/// The heaviest pools first, and then the emptiest zones, since the first of equal plans is kept.
fn targets<'a>(problem: &mut Problem<'a>, request: &Request<'a>, tiers: &[ClassId]) -> Vec<Target<'a>> {
    let (class, roles) = problem.launchable(request.demand, &request.stance);
    let (on_host, wide): (Vec<Role>, Vec<Role>) = roles.iter().partition(|role| role.on_host);
    let mut cells = problem.cells(request.demand, &request.stance, class);
    if cells.len() > 1 {
        let nodes = nodes_by_zone(&problem.snapshot.nodes);
        cells.sort_by_key(|cell| {
            cell.domains.iter().flatten().filter_map(|zone| nodes.get(zone)).sum::<u32>()
        });
    }

    let mut targets = Vec::new();
    for ((tier, &pools), cell) in tiers.iter().enumerate().cartesian_product(&cells) {
        let class = problem.classes.both(cell.class, pools);
        if problem.classes.first_fit(class, &problem.sizes[request.demand]).is_some() {
            let pods = Pods { demand: request.demand, count: 1 };
            let item = Item { pods, class, roles: on_host.iter().copied().collect(), prefers_nodes: false };
            targets.push(Target { item, roles: wide.clone(), domains: cell.domains.clone(), tier });
        }
    }
    targets
}

impl<'a> Search<'a, '_> {
    /// Goes on from a plan for the pods before `next`. Its drafts' types are chosen, and charged, only at the end.
    fn visit(&mut self, mut progress: Progress<'a>, next: usize, tiers: usize) {
        self.steps_left = self.steps_left.saturating_sub(STEPS_FOR_A_PLACE);
        if self.steps_left == 0 || !self.seen.insert(fingerprint(&progress)) {
            return;
        }
        let types =
            progress.drafts.iter().map(|draft| self.types(draft.class, &draft.load, &progress.ledger));
        let types = types.collect_vec();
        let Some((cost, choices)) = self.cheapest(&types, &mut progress.ledger) else { return };
        let score = (progress.shortfall(self.problem.snapshot), tiers.max(self.least_tiers), cost);
        if score >= self.best_score {
            return;
        }
        if next < self.pods.len() {
            return self.branch(progress, next, tiers);
        }
        for (draft, choice) in progress.drafts.iter_mut().zip(choices.into_iter().rev()) {
            progress.ledger.charge(&choice.charges);
            draft.class = self.problem.classes.sparing_specialised(draft.class, &draft.load);
            draft.choice = choice;
        }
        // Prices that are equal on paper may differ in their last bits.
        self.best_score = (score.0, score.1, cost * (1.0 - 1e-9));
        self.best = Some(progress);
    }

    /// Tries the pod `next` on each node so far, on a new one, and nowhere. Room that exists leaves no choice.
    fn branch(&mut self, mut progress: Progress<'a>, next: usize, tiers: usize) {
        let (Request { demand, stance, .. }, targets) = self.pods[next];
        let size = &self.problem.sizes[*demand];
        let mut host_search = hosts::Search::default();
        if let Some((vacancy, _)) =
            progress.hosts.find(self.problem, &progress.domains, (size, stance), &mut host_search)
        {
            progress.place(vacancy, Pods { demand: *demand, count: 1 }, size, stance);
            return self.visit(progress, next + 1, tiers);
        }

        let is_admitted = |target: &&Target| {
            target
                .roles
                .iter()
                .zip(&target.domains)
                .all(|(role, &domain)| progress.domains.admits(role, domain))
        };
        let targets = targets.iter().filter(is_admitted).collect_vec();
        for (node, target) in (0..=progress.drafts.len()).cartesian_product(targets) {
            let Some(draft) = self.with_pod(&progress, node, &target.item) else { continue };
            let mut progress = progress.clone();
            progress.drafts.splice(node..progress.drafts.len().min(node + 1), [draft]);
            progress.domains.note_hosted(&target.item.roles);
            for (role, &domain) in stance.wide_roles().zip(&target.domains) {
                progress.domains.assign(role, domain, 1);
            }
            self.visit(progress, next + 1, tiers + target.tier);
        }

        let alike = self.pods[next..].iter().take_while(|(request, _)| request.demand == *demand).count();
        progress.leave_out(*demand, alike as u32);
        self.visit(progress, next + alike, tiers);
    }

    /// The draft `node`, or a new one if there is none, with one more pod.
    fn with_pod(&mut self, progress: &Progress<'a>, node: usize, item: &Item) -> Option<Draft> {
        let mut draft = match progress.drafts.get(node) {
            Some(draft) => draft.clone(),
            None => {
                let types = self.types(item.class, &self.problem.sizes[item.pods.demand], &progress.ledger);
                Draft::new(self.problem, types.first()?.clone(), item.class)
            }
        };
        let is_first = |role: &Role| role.follows() && progress.domains.may_seed(role);
        if !item.roles.iter().all(|role| is_first(role) || draft.tally.headroom_for(role) > 0) {
            return None;
        }
        draft.add(self.problem, item, 1);
        (!self.types(draft.class, &draft.load, &progress.ledger).is_empty()).then_some(draft)
    }

    fn types(&mut self, class: ClassId, load: &Amounts, ledger: &Ledger) -> Types {
        let Problem { menus, classes, .. } = &mut *self.problem;
        let types = self.types.entry((class, load.clone())).or_insert_with(|| {
            let mut types: Vec<Rc<Choice>> = Vec::new();
            let class = classes.sparing_specialised(class, load);
            let menu = menus.holding(classes, class, load);
            for choice in menu.iter().flat_map(|(_, menu)| &menu.choices) {
                if load.fits_in(&choice.room)
                    && ledger.affords(&choice.charges)
                    && !types.iter().any(|cheaper| cheaper.charges.is_within(&choice.charges))
                {
                    types.push(choice.clone());
                }
            }
            types.into()
        });
        types.clone()
    }

    /// The cheapest type for each node that the ledger allows together, the last node's first, and their cost.
    fn cheapest(&mut self, nodes: &[Types], ledger: &mut Ledger) -> Option<(f64, Vec<Rc<Choice>>)> {
        let Some((types, others)) = nodes.split_first() else { return Some((0.0, Vec::new())) };
        self.steps_left = self.steps_left.checked_sub(1)?;
        let least_for_others: f64 =
            others.iter().filter_map(|types| types.first()).map(|choice| choice.cost).sum();
        let mut best: Option<(f64, Vec<Rc<Choice>>)> = None;
        for choice in types.iter() {
            if best.as_ref().is_some_and(|(cost, _)| *cost <= choice.cost + least_for_others) {
                break;
            }
            if !ledger.affords(&choice.charges) {
                continue;
            }
            ledger.charge(&choice.charges);
            let rest = self.cheapest(others, ledger);
            ledger.refund(&choice.charges);
            let Some((cost, mut choices)) = rest else { continue };
            if best.as_ref().is_none_or(|(least, _)| cost + choice.cost < *least) {
                choices.push(choice.clone());
                best = Some((cost + choice.cost, choices));
            }
        }
        best
    }
}

/// Equal for plans that differ only in the order of their nodes.
fn fingerprint(progress: &Progress) -> u64 {
    let nodes = progress.drafts.iter().map(|draft| FxBuildHasher.hash_one((draft.class, &draft.pods)));
    let placed = progress.placed.iter().sorted_unstable().collect_vec();
    FxBuildHasher.hash_one((nodes.sorted_unstable().collect_vec(), placed, &progress.unserved))
}
