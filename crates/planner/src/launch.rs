//! Turns drafts into what the cloud is asked for: a first choice of type and zone, and fallbacks.

mod spot;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use tenon_model::{Node, NodePhase, Pool, Requirement, Requirements, Snapshot, labels};

use crate::ledger::{Charges, Ledger};
use crate::offers::{OfferId, Offers};
use crate::pack::Draft;
use crate::problem::Problem;
use crate::{Launch, PlannedNode};

/// For a cloud that takes the cheapest type that it has. It rarely gets past the first few.
const FALLBACKS: usize = 15;
/// For a class that has been refused a whole claim's worth of types. The cloud passes over those that the account
/// may not launch, so one long list finds an allowed type where many short ones would be refused in turn.
const MOST_TYPES_IN_SEARCH: usize = 300;

pub struct Settled {
    pub node: PlannedNode,
    pub offer: OfferId,
}

pub type NodesByZone<'a> = FxHashMap<&'a str, u32>;

pub fn nodes_by_zone<'a>(nodes: impl IntoIterator<Item = &'a Arc<Node>>) -> NodesByZone<'a> {
    let mut counts = NodesByZone::default();
    let staying = nodes.into_iter().filter(|node| node.phase != NodePhase::Leaving);
    for zone in staying.filter_map(|node| node.label(labels::ZONE)) {
        *counts.entry(zone).or_default() += 1;
    }
    counts
}

/// The ledger has been charged for every draft. Fallbacks get only what is left of it.
pub fn settle<'a>(problem: &Problem<'a>, ledger: Ledger<'a>, drafts: Vec<Draft>) -> Vec<Settled> {
    if drafts.is_empty() {
        return Vec::new();
    }
    let mut settler = Settler::new(problem, ledger, nodes_by_zone(&problem.snapshot.nodes));
    drafts.into_iter().map(|draft| settler.settle(draft)).collect()
}

pub struct Settler<'a, 's> {
    problem: &'s Problem<'a>,
    pub ledger: Ledger<'a>,
    pub nodes_by_zone: NodesByZone<'a>,
    /// How many times the price of the first choice a fallback may cost.
    pub markup: Option<f64>,
    /// Whether the nodes have to stay in the zones that they are dealt to.
    pub fixes_zones: bool,
    /// Whether some pending pod has a required spread or affinity over more than a host.
    has_wide_rules: bool,
    /// By variant.
    spot_offers: FxHashMap<usize, Rc<spot::SpotOffers<'a>>>,
    launches: FxHashMap<Vec<OfferId>, Arc<Launch>>,
    /// By pool: how many types a claim may list.
    most_types: Vec<usize>,
}

impl<'a, 's> Settler<'a, 's> {
    pub fn new(problem: &'s Problem<'a>, ledger: Ledger<'a>, nodes_by_zone: NodesByZone<'a>) -> Self {
        let most_types = problem.offers.pools.iter().map(|pool| most_types(problem.snapshot, pool)).collect();
        let has_wide_rules =
            problem.rules.pending.iter().flatten().any(|role| role.required && !role.on_host);
        Self {
            problem,
            ledger,
            nodes_by_zone,
            markup: None,
            fixes_zones: false,
            has_wide_rules,
            spot_offers: FxHashMap::default(),
            most_types,
            launches: FxHashMap::default(),
        }
    }

    pub fn settle(&mut self, draft: Draft) -> Settled {
        let Problem { offers, snapshot, .. } = *self.problem;
        self.ledger.refund(&draft.choice.charges);
        let (listed, charges) = self.list(&draft);
        self.ledger.charge(&charges);

        let offer = listed[0];
        *self.nodes_by_zone.entry(&offers.all[offer].offering.zone).or_default() += 1;
        let launch =
            self.launches.entry(listed).or_insert_with_key(|listed| Arc::new(launch(offers, listed)));

        let mut requests = offers.all[offer].machine.daemon_requests.clone();
        for pods in &draft.pods {
            requests += &snapshot.demands[pods.demand].shape.requests.times(pods.count);
        }
        Settled { node: PlannedNode { launch: launch.clone(), pods: draft.pods, requests }, offer }
    }

    /// The offers that the claim lists, cheapest first, and what it draws until one of them is launched.
    fn list(&mut self, draft: &Draft) -> (Vec<OfferId>, Charges) {
        let Problem { offers, classes, .. } = self.problem;
        let (all, choice, class) = (&offers.all, &draft.choice, &classes[draft.class]);
        let variant = offers.variants[all[choice.offer].variant].offers.clone();
        let holding = variant.filter(|&offer| class[offer] && draft.load.fits_in(&all[offer].machine.room));

        let (mut listed, mut charges) =
            if choice.companions.is_empty() && offers.minimums(all[choice.offer].pool).next().is_none() {
                let offer = self.first_choice(holding.clone()).unwrap_or(choice.offer);
                (vec![offer], self.ledger.charges(&all[offer]))
            } else {
                ([&[choice.offer], &choice.companions[..]].concat(), choice.charges.clone())
            };

        // A claim's requirements are a product, so nothing is added to one that `minValues` has spread out.
        let site = |offer: OfferId| (&all[offer].offering.zone, all[offer].offering.capacity_type);
        let first = listed[0];
        if all[first].offering.reservation.is_none() && listed.iter().all(|&offer| site(offer) == site(first))
        {
            let is_searching = self.most_types[all[first].pool] == MOST_TYPES_IN_SEARCH;
            if self.is_picked_by_capacity(first) && !is_searching {
                self.add_spot_pools(draft, &mut listed, &mut charges);
            } else {
                for offer in holding.filter(|&offer| site(offer) == site(first)) {
                    if listed.len() >= self.most_types[all[first].pool] {
                        break;
                    }
                    if !listed.contains(&offer) && self.is_fallback(draft, first, offer) {
                        charges.raise_to(&self.ledger.charges(&all[offer]));
                        listed.push(offer);
                    }
                }
            }
        }
        listed.sort_by(|&a, &b| all[a].rank.total_cmp(&all[b].rank));
        (listed, charges)
    }

    /// Whether the cloud may launch `offer` for the draft in place of `first`.
    fn is_fallback(&self, draft: &Draft, first: OfferId, offer: OfferId) -> bool {
        let Problem { offers, classes, .. } = self.problem;
        let is_accepted = classes[draft.class][offer];
        let (first, offer) = (&offers.all[first], &offers.all[offer]);
        // The cloud goes by real prices, and would pick a fallback that lost only through its penalty.
        let undercuts = offer.price <= first.price && offer.rank > first.rank;
        let is_spared = offer.instance_type.specialised && !first.instance_type.specialised;
        // A plan that has a listed price must not turn into a node that has none.
        let is_less_certain = offer.price_estimated && !first.price_estimated;
        let too_dear = self.markup.is_some_and(|markup| offer.price > first.price * markup);
        is_accepted
            && !(undercuts || is_spared || is_less_certain || too_dear)
            && draft.load.fits_in(&offer.machine.room)
            && self.ledger.affords(&self.ledger.charges(offer))
    }

    /// The cheapest of `holding`, which come cheapest first, in the emptiest zone that has that price.
    fn first_choice(&self, holding: impl Iterator<Item = OfferId>) -> Option<OfferId> {
        let all = &self.problem.offers.all;
        let mut affordable =
            holding.filter(|&offer| self.ledger.affords(&self.ledger.charges(&all[offer]))).peekable();
        let terms = |offer: OfferId| (all[offer].rank, all[offer].offering.capacity_type);
        let best = terms(*affordable.peek()?);
        let crowd = |&offer: &OfferId| self.nodes_by_zone.get(all[offer].offering.zone.as_str());
        affordable.take_while(|&offer| terms(offer) == best).min_by_key(crowd)
    }
}

fn most_types(snapshot: &Snapshot, pool: &Pool) -> usize {
    let forbidden_types = snapshot
        .unavailable
        .iter()
        .filter(|scope| scope.class.is_some() && scope.offerings.zone.is_none() && scope.concerns(pool));
    if forbidden_types.count() > FALLBACKS { MOST_TYPES_IN_SEARCH } else { FALLBACKS + 1 }
}

fn launch(offers: &Offers, listed: &[OfferId]) -> Launch {
    let first = &offers.all[listed[0]];
    let all = || listed.iter().map(|&offer| &offers.all[offer]);
    let variant_labels = &offers.variants[first.variant].labels;

    let mut node_labels = variant_labels.clone();
    node_labels.extend(first.instance_type.labels_with(first.offering));
    let mut claim_labels = variant_labels.clone();
    claim_labels.retain(|key, _| key != labels::REGISTERED && key != labels::INITIALIZED);
    let mut largest_capacity = first.capacity();
    all().for_each(|offer| largest_capacity.raise_to(&offer.capacity()));
    let (requirements, min_values_relaxed) = claim_requirements(offers, listed);

    Launch {
        pool: offers.pools[first.pool].name.clone(),
        instance_type: first.instance_type.name.clone(),
        zone: first.offering.zone.clone(),
        capacity_type: first.offering.capacity_type,
        reservation: first.offering.reservation.as_ref().map(|reservation| reservation.id.clone()),
        price: first.price,
        price_estimated: first.price_estimated,
        alternatives: all().map(|offer| &offer.instance_type.name).unique().skip(1).cloned().collect(),
        requirements,
        claim_labels,
        labels: node_labels,
        allocatable: first.allocatable(),
        largest_capacity,
        highest_price: all().map(|offer| offer.price).fold(0.0, f64::max),
        min_values_relaxed,
        price_overlaid: all().any(|offer| offer.price_overlaid),
        capacity_overlaid: all().any(|offer| offer.machine.added_capacity.iter().next().is_some()),
    }
}

/// The pool's requirements narrowed to the listed offers, and whether a `minValues` had to be lowered.
fn claim_requirements(offers: &Offers, listed: &[OfferId]) -> (Requirements, bool) {
    let first = &offers.all[listed[0]];
    let values =
        |key: &str| listed.iter().filter_map(|&offer| offers.label(offer, key)).collect::<BTreeSet<_>>();
    let is_reserved = first.offering.reservation.is_some();

    let mut requirements = Requirements::default();
    let mut relaxed = false;
    for (key, requirement) in offers.pools[first.pool].requirements.iter() {
        let mut requirement = requirement.clone();
        if let Some(value) = offers.variants[first.variant].labels.get(key) {
            requirement.narrow(&Requirement::one_of([value]));
        }
        if let Some(needed) = requirement.min_values {
            let found = values(key).len() as u32;
            relaxed |= found < needed && !is_reserved;
            requirement.min_values = Some(needed.min(found)).filter(|&count| count > 0);
        }
        requirements.add(key, requirement);
    }

    // Zone and capacity type do not tell a zone's offerings apart if they differ in a label, such as a partition.
    let varies = |key: &str| {
        let mut in_zone =
            first.instance_type.offerings.iter().filter(|other| other.zone == first.offering.zone);
        in_zone.any(|other| other.labels.get(key) != first.offering.labels.get(key))
    };
    let offering_keys =
        first.offering.labels.keys().map(String::as_str).filter(|key| is_reserved || varies(key));
    for key in [labels::INSTANCE_TYPE, labels::ZONE, labels::CAPACITY_TYPE, labels::NODE_POOL]
        .into_iter()
        .chain(offering_keys)
    {
        requirements.add(key, Requirement::one_of(values(key)));
    }
    (requirements, relaxed)
}
