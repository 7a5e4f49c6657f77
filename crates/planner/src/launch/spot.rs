//! The fallbacks of a spot claim, for a cloud that picks the pool with the most spare capacity.

use std::rc::Rc;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use tenon_model::{CapacityType, Offering};

use super::Settler;
use crate::ledger::Charges;
use crate::offers::{Offer, OfferId};
use crate::pack::Draft;

/// Each further type costs more than the last, and adds less to the choice.
const MOST_SPOT_TYPES: usize = 60;

/// The spot offers of a variant by type, cheapest first.
pub(super) type SpotOffers<'a> = IndexMap<&'a str, SmallVec<[OfferId; 4]>, FxBuildHasher>;

impl<'a> Settler<'a, '_> {
    /// Offerings that differ in more than type and zone, as partitions do, are listed like any others.
    pub(super) fn is_picked_by_capacity(&self, offer: OfferId) -> bool {
        let offers = self.problem.offers;
        let Offer { pool, instance_type, offering, .. } = offers.all[offer];
        let is_alike =
            |other: &&Offering| other.capacity_type == CapacityType::Spot && other.zone == offering.zone;
        offering.capacity_type == CapacityType::Spot
            && offers.pools[pool].catalog.picks_spot_by_capacity
            && instance_type.offerings.iter().filter(is_alike).count() == 1
    }

    fn spot_offers_of(&mut self, variant: usize) -> Rc<SpotOffers<'a>> {
        let offers = self.problem.offers;
        let by_type = self.spot_offers.entry(variant).or_insert_with(|| {
            let mut by_type = SpotOffers::default();
            for id in offers.variants[variant].offers.clone() {
                let Offer { instance_type, offering, .. } = offers.all[id];
                if offering.capacity_type == CapacityType::Spot {
                    by_type.entry(instance_type.name.as_str()).or_default().push(id);
                }
            }
            Rc::new(by_type)
        });
        by_type.clone()
    }

    /// Adds further zones and types to `listed`, which are in one zone.
    ///
    /// The cloud may combine any of a claim's types with any of its zones. So a zone is added only if the listed
    /// types will do there, and a type only if it will do in each of the zones that offer it.
    pub(super) fn add_spot_pools(&mut self, draft: &Draft, listed: &mut Vec<OfferId>, charges: &mut Charges) {
        let (all, first) = (&self.problem.offers.all, listed[0]);
        let by_type = self.spot_offers_of(all[first].variant);
        let zone_of = |offer: OfferId| all[offer].offering.zone.as_str();
        let type_of = |offer: OfferId| all[offer].instance_type.name.as_str();
        let will_do = |offer: OfferId| self.is_fallback(draft, first, offer);

        let required = listed.iter().map(|&offer| type_of(offer)).collect_vec();
        let of_required =
            required.iter().filter_map(|name| by_type.get(*name)).flatten().copied().collect_vec();
        let is_open = |zone: &&str| {
            let in_zone = of_required.iter().filter(|&&offer| zone_of(offer) == *zone).collect_vec();
            *zone == zone_of(first)
                || (self.may_move_to(draft, zone)
                    && in_zone.len() == required.len()
                    && in_zone.into_iter().all(|&offer| will_do(offer)))
        };
        let zones = of_required.iter().map(|&offer| zone_of(offer)).unique().filter(is_open).collect_vec();

        let most_types = MOST_SPOT_TYPES.max(self.most_types[all[first].pool]);
        let in_zones = |offer: &OfferId| zones.contains(&zone_of(*offer));
        let further = by_type.iter().filter(|(name, of_type)| {
            of_type.iter().copied().filter(in_zones).all(will_do)
                && of_type.iter().any(in_zones)
                && !required.contains(*name)
        });
        let further =
            further.take(most_types.saturating_sub(required.len())).flat_map(|(_, of_type)| of_type);
        let in_other_zones = of_required.iter().filter(|&&offer| zone_of(offer) != zone_of(first));
        for offer in in_other_zones.chain(further).copied().filter(in_zones) {
            charges.raise_to(&self.ledger.charges(&all[offer]));
            listed.push(offer);
        }
    }

    /// Whether the plan holds if the node turns up in `zone`, and not in that of its first choice.
    fn may_move_to(&self, draft: &Draft, zone: &str) -> bool {
        let mut roles = draft.pods.iter().flat_map(|pods| &self.problem.rules.pending[pods.demand]);
        // A zone's first node gives other pods' spreads a domain that the plan has not counted.
        let adds_domain = self.has_wide_rules && !self.nodes_by_zone.contains_key(zone);
        // Prices differ by zone, so under a ceiling each further zone would rule out types.
        let has_price_ceiling = self.markup.is_some();
        !self.fixes_zones && !has_price_ceiling && !adds_domain && roles.all(|role| role.on_host)
    }
}
