//! Tries every way of placing a few pods, with their domains and nodes chosen together.
//!
//! Elsewhere a pod gets its domains before nodes are packed. That costs little among many pods, but among a few
//! it can cost a whole node, or a limit's last one. This is a depth-first search that stops wherever the pods so far
//! do no better than the best plan that is known.

use std::hash::BuildHasher;
use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::Pods;
use crate::amounts::Amounts;
use crate::draft::{Draft, Item};
use crate::hosts::HostSearch;
use crate::launch::count_by_zone;
use crate::limits::RemainingLimits;
use crate::offers::OfferSetId;
use crate::order::Shortfall;
use crate::partial_plan::PartialPlan;
use crate::problem::{DomainList, Problem};
use crate::request::Request;
use crate::rules::Role;
use crate::shortlist::Choice;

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
    domains: DomainList<'a>,
    tier: usize,
}

struct Search<'a, 's> {
    problem: &'s mut Problem<'a>,
    /// One entry for each pod, in the order of serving.
    pods: &'s [(&'s Request<'a>, &'s [Target<'a>])],
    /// Where the packed plan scored. A plan that uses heavier pools than that does not justify a higher price.
    least_tiers: usize,
    best_score: Score,
    best: Option<PartialPlan<'a>>,
    seen: FxHashSet<u64>,
    types: FxHashMap<(OfferSetId, Amounts), Types>,
    steps_left: u32,
}

/// A plan from `start` that is better than `packed`, if the pods are few and there is one.
pub fn search<'a>(
    problem: &mut Problem<'a>,
    start: &PartialPlan<'a>,
    requests: &[Request<'a>],
    packed: &PartialPlan<'a>,
) -> Option<PartialPlan<'a>> {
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
        let tier = tiers.iter().position(|&tier| problem.offer_sets[tier][draft.choice.offer]).unwrap_or(0);
        tier * draft.pods.iter().map(|pods| pods.count as usize).sum::<usize>()
    };
    let least_tiers = packed.drafts.iter().map(tiers_down).sum();
    let best_score = (packed.shortfall(problem.snapshot), least_tiers, packed.cost() * WORTHWHILE);
    let mut search = Search {
        problem,
        pods: &pods,
        least_tiers,
        best_score,
        best: None,
        seen: FxHashSet::default(),
        types: FxHashMap::default(),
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
fn targets<'a>(problem: &mut Problem<'a>, request: &Request<'a>, tiers: &[OfferSetId]) -> Vec<Target<'a>> {
    let (offer_set, roles) = problem.launchable(request.demand, &request.constraints);
    let (on_host, wide): (Vec<Role>, Vec<Role>) = roles.iter().partition(|role| role.on_host);
    let mut cells = problem.cells(request.demand, &request.constraints, offer_set);
    if cells.len() > 1 {
        let nodes = count_by_zone(problem.rules.nodes.representatives());
        cells.sort_by_key(|cell| {
            cell.domains.iter().flatten().filter_map(|zone| nodes.get(zone)).sum::<u32>()
        });
    }

    let mut targets = Vec::new();
    for ((tier, &pools), cell) in tiers.iter().enumerate().cartesian_product(&cells) {
        let offer_set = problem.offer_sets.both(cell.offer_set, pools);
        if problem.offer_sets.first_fit(offer_set, &problem.sizes[request.demand]).is_some() {
            let pods = Pods { demand: request.demand, count: 1 };
            let item =
                Item { pods, offer_set, roles: on_host.iter().copied().collect(), prefers_nodes: false };
            targets.push(Target { item, roles: wide.clone(), domains: cell.domains.clone(), tier });
        }
    }
    targets
}

impl<'a> Search<'a, '_> {
    /// Continues a plan for the pods before `next`. Its drafts' types are chosen, and count against limits, only at the end.
    fn visit(&mut self, mut partial: PartialPlan<'a>, next: usize, tiers: usize) {
        self.steps_left = self.steps_left.saturating_sub(STEPS_FOR_A_PLACE);
        if self.steps_left == 0 || !self.seen.insert(fingerprint(&partial)) {
            return;
        }
        let types =
            partial.drafts.iter().map(|draft| self.types(draft.offer_set, &draft.load, &partial.limits));
        let types = types.collect_vec();
        let Some((cost, choices)) = self.cheapest(&types, &mut partial.limits) else { return };
        let score = (partial.shortfall(self.problem.snapshot), tiers.max(self.least_tiers), cost);
        if score >= self.best_score {
            return;
        }
        if next < self.pods.len() {
            return self.branch(partial, next, tiers);
        }
        for (draft, choice) in partial.drafts.iter_mut().zip(choices.into_iter().rev()) {
            partial.limits.consume(&choice.usage);
            draft.offer_set = self.problem.offer_sets.sparing_specialised(draft.offer_set, &draft.load);
            draft.choice = choice;
        }
        // Prices that are equal on paper may differ in their last bits.
        self.best_score = (score.0, score.1, cost * (1.0 - 1e-9));
        self.best = Some(partial);
    }

    /// Tries the pod `next` on each draft, on a new node, and left out. If an existing node has room, only that is tried.
    fn branch(&mut self, mut partial: PartialPlan<'a>, next: usize, tiers: usize) {
        let (Request { demand, constraints, .. }, targets) = self.pods[next];
        let size = &self.problem.sizes[*demand];
        let mut host_search = HostSearch::default();
        if let Some((host_match, _)) =
            partial.hosts.find(self.problem, &partial.domains, (size, constraints), &mut host_search)
        {
            partial.place(host_match, Pods { demand: *demand, count: 1 }, size, constraints);
            return self.visit(partial, next + 1, tiers);
        }

        let is_admitted = |target: &&Target| {
            let mut places = target.roles.iter().zip(&target.domains);
            places.all(|(role, &domain)| partial.domains.admits(role, domain))
        };
        let targets = targets.iter().filter(is_admitted).collect_vec();
        for (node, target) in (0..=partial.drafts.len()).cartesian_product(targets) {
            let Some(draft) = self.with_pod(&partial, node, &target.item) else { continue };
            let mut partial = partial.clone();
            match partial.drafts.get_mut(node) {
                Some(existing) => *existing = draft,
                None => partial.drafts.push(draft),
            }
            partial.domains.note_hosted(&target.item.roles);
            for (role, &domain) in constraints.wide_roles().zip(&target.domains) {
                partial.domains.assign(role, domain, 1);
            }
            self.visit(partial, next + 1, tiers + target.tier);
        }

        let alike = self.pods[next..].iter().take_while(|(request, _)| request.demand == *demand).count();
        partial.leave_out(*demand, alike as u32);
        self.visit(partial, next + alike, tiers);
    }

    /// The draft `node`, or a new one if there is none, with one more pod.
    fn with_pod(&mut self, partial: &PartialPlan<'a>, node: usize, item: &Item) -> Option<Draft> {
        let mut draft = match partial.drafts.get(node) {
            Some(draft) => draft.clone(),
            None => {
                let types =
                    self.types(item.offer_set, &self.problem.sizes[item.pods.demand], &partial.limits);
                Draft::new(self.problem, types.first()?.clone(), item.offer_set)
            }
        };
        let is_first = |role: &Role| role.follows() && partial.domains.may_be_first(role);
        if !item.roles.iter().all(|role| is_first(role) || draft.host_counts.headroom_for(role) > 0) {
            return None;
        }
        draft.add(self.problem, item, 1);
        (!self.types(draft.offer_set, &draft.load, &partial.limits).is_empty()).then_some(draft)
    }

    fn types(&mut self, offer_set: OfferSetId, load: &Amounts, limits: &RemainingLimits) -> Types {
        let Problem { shortlists, offer_sets, .. } = &mut *self.problem;
        let types = self.types.entry((offer_set, load.clone())).or_insert_with(|| {
            let mut types: Vec<Rc<Choice>> = Vec::new();
            let offer_set = offer_sets.sparing_specialised(offer_set, load);
            let shortlist = shortlists.holding(offer_sets, offer_set, load);
            for choice in shortlist.iter().flat_map(|(_, shortlist)| &shortlist.choices) {
                if load.fits_in(&choice.room)
                    && limits.allows(&choice.usage)
                    && !types.iter().any(|cheaper| cheaper.usage.is_within(&choice.usage))
                {
                    types.push(choice.clone());
                }
            }
            types.into()
        });
        types.clone()
    }

    /// The cheapest type for each node that the limits allow together, the last node's first, and their cost.
    fn cheapest(&mut self, nodes: &[Types], limits: &mut RemainingLimits) -> Option<(f64, Vec<Rc<Choice>>)> {
        let Some((types, others)) = nodes.split_first() else { return Some((0.0, Vec::new())) };
        self.steps_left = self.steps_left.checked_sub(1)?;
        let least_for_others: f64 =
            others.iter().filter_map(|types| types.first()).map(|choice| choice.cost).sum();
        let mut best: Option<(f64, Vec<Rc<Choice>>)> = None;
        for choice in types.iter() {
            if best.as_ref().is_some_and(|(cost, _)| *cost <= choice.cost + least_for_others) {
                break;
            }
            if !limits.allows(&choice.usage) {
                continue;
            }
            limits.consume(&choice.usage);
            let rest = self.cheapest(others, limits);
            limits.release(&choice.usage);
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
fn fingerprint(partial: &PartialPlan) -> u64 {
    let nodes = partial.drafts.iter().map(|draft| FxBuildHasher.hash_one((draft.offer_set, &draft.pods)));
    let placed = partial.placed.iter().sorted_unstable().collect_vec();
    FxBuildHasher.hash_one((nodes.sorted_unstable().collect_vec(), placed, &partial.unserved))
}
