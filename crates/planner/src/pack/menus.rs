//! The few offers of a class that are worth trying: those that no cheaper one beats on every count.

use std::rc::Rc;

use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::MinValuesPolicy;

use crate::amounts::Amounts;
use crate::ledger::{Charges, Ledger, Surcharges};
use crate::offers::{ClassId, Classes, OfferId, OfferSet, Offers};

/// Added to every price, so that equal prices go to fewer nodes and nothing is free.
const COST_OF_A_NODE: f64 = 1e-6;

/// A node that packing may open.
pub struct Choice {
    pub offer: OfferId,
    /// What the claim has to list as well, to meet its pool's `minValues`.
    pub companions: Vec<OfferId>,
    pub cost: f64,
    /// The least of all the listed offers.
    pub room: Amounts,
    /// The most of all the listed offers.
    pub charges: Charges,
}

impl Choice {
    pub fn cost_with(&self, surcharges: &Surcharges) -> f64 {
        self.cost + surcharges.on(&self.charges)
    }

    pub fn suits(&self, class: &OfferSet) -> bool {
        class[self.offer] && self.companions.iter().all(|&companion| class[companion])
    }
}

pub struct Menu {
    /// Cheapest first.
    pub choices: Vec<Rc<Choice>>,
    /// Equal for menus with the same prices and room, such as those of one pool's zones.
    pub market: usize,
    /// The number of offers in the class.
    pub breadth: usize,
}

pub struct Menus<'a> {
    offers: &'a Offers<'a>,
    ledger: Ledger<'a>,
    policy: MinValuesPolicy,
    known: FxHashMap<(ClassId, Leniency), Rc<Menu>>,
    markets: IndexSet<Vec<(u64, Amounts)>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Leniency {
    MeetMinValues,
    RelaxMinValues,
}

impl<'a> Menus<'a> {
    pub fn new(offers: &'a Offers<'a>, ledger: Ledger<'a>, policy: MinValuesPolicy) -> Self {
        Self { offers, ledger, policy, known: FxHashMap::default(), markets: IndexSet::new() }
    }

    /// A menu with a choice that holds `load`, and the part of the class that it was drawn from.
    pub fn holding(
        &mut self,
        classes: &mut Classes,
        class: ClassId,
        load: &Amounts,
    ) -> Option<(ClassId, Rc<Menu>)> {
        let holds = |menu: &Rc<Menu>| menu.choices.iter().rev().any(|choice| load.fits_in(&choice.room));
        if let Some(menu) = Some(self.of(classes, class, Leniency::MeetMinValues)).filter(holds) {
            return Some((class, menu));
        }
        // Either nothing is large enough, or smaller companions were chosen than this load allows.
        classes.first_fit(class, load)?;
        let class = classes.fitting(class, load);
        let leniency = match self.policy {
            MinValuesPolicy::Strict => &[Leniency::MeetMinValues][..],
            MinValuesPolicy::BestEffort => &[Leniency::MeetMinValues, Leniency::RelaxMinValues],
        };
        leniency
            .iter()
            .map(|&leniency| self.of(classes, class, leniency))
            .find(holds)
            .map(|menu| (class, menu))
    }

    fn of(&mut self, classes: &Classes, class: ClassId, leniency: Leniency) -> Rc<Menu> {
        if let Some(menu) = self.known.get(&(class, leniency)) {
            return menu.clone();
        }
        let choices = self.frontier(&classes[class], leniency);
        let signature = choices.iter().map(|choice| (choice.cost.to_bits(), choice.room.clone())).collect();
        let market = self.markets.insert_full(signature).0;
        let menu = Rc::new(Menu { choices, market, breadth: classes[class].count_ones(..) });
        self.known.insert((class, leniency), menu.clone());
        menu
    }

    fn frontier(&self, class: &OfferSet, leniency: Leniency) -> Vec<Rc<Choice>> {
        let all = &self.offers.all;
        let mut choices: Vec<Rc<Choice>> = Vec::new();
        let mut short_of_values = FxHashSet::default();
        for id in class.ones().sorted_by(|&a, &b| all[a].rank.total_cmp(&all[b].rank)) {
            let offer = &all[id];
            let (mut room, mut charges) = (offer.machine.room.clone(), self.ledger.charges(offer));
            let beaten = |room: &Amounts, charges: &Charges| {
                choices
                    .iter()
                    .rev()
                    .any(|cheaper| room.fits_in(&cheaper.room) && cheaper.charges.is_within(charges))
            };
            let site = (offer.variant, &offer.offering.zone, offer.offering.capacity_type);
            if beaten(&room, &charges) || short_of_values.contains(&site) {
                continue;
            }

            let (companions, enough) = self.companions(id, class);
            if !enough && leniency == Leniency::MeetMinValues {
                short_of_values.insert(site);
                continue;
            }
            for &companion in &companions {
                room.lower_to(&all[companion].machine.room);
                charges.raise_to(&self.ledger.charges(&all[companion]));
            }
            if companions.is_empty() || !beaten(&room, &charges) {
                choices.push(Rc::new(Choice {
                    offer: id,
                    companions,
                    cost: offer.rank + COST_OF_A_NODE,
                    room,
                    charges,
                }));
            }
        }
        choices
    }

    /// The offers that add the values which `minValues` asks for at the least loss of room, and whether they
    /// are enough.
    fn companions(&self, id: OfferId, class: &OfferSet) -> (Vec<OfferId>, bool) {
        let offers = self.offers;
        let offer = &offers.all[id];
        let minimums = offers.minimums(offer.pool);
        let mut seen: Vec<_> = minimums
            .map(|(key, needed)| (key, needed, FxHashSet::from_iter(offers.label(id, key))))
            .collect();
        // A reservation is for one type in one zone, and can have no stand-in.
        if seen.is_empty() || offer.offering.reservation.is_some() {
            return (Vec::new(), true);
        }

        let site = offers.claim_site(id);
        let peers = offers.variants[offer.variant].offers.clone().filter(|&peer| {
            class[peer] && offers.all[peer].offering.reservation.is_none() && offers.claim_site(peer) == site
        });

        let mut companions = Vec::new();
        for peer in
            peers.sorted_by_cached_key(|&peer| shortfall(&offer.machine.room, &offers.all[peer].machine.room))
        {
            let lacking = seen.iter_mut().filter(|(_, needed, values)| values.len() < *needed);
            let added = lacking
                .filter_map(|(key, _, values)| offers.label(peer, key).map(|value| values.insert(value)));
            if added.filter(|&new| new).count() > 0 {
                companions.push(peer);
            }
        }
        (companions, seen.iter().all(|(_, needed, values)| values.len() >= *needed))
    }
}

/// The largest share of `wanted` that `room` lacks on any axis, in thousandths.
fn shortfall(wanted: &Amounts, room: &Amounts) -> u32 {
    let lacking = wanted.iter().zip(room.iter()).filter(|(wanted, room)| room < wanted);
    lacking
        .map(|(&wanted, &room)| (1000.0 * (wanted - room) as f64 / wanted as f64).ceil() as u32)
        .max()
        .unwrap_or(0)
}
