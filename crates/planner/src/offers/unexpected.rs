//! The offers whose real nodes have taints or labels that nothing declares.

use indexmap::IndexMap;
use tenon_model::{Shape, Unexpected};

use super::offer::Offers;
use super::set::OfferSet;

/// Offers grouped by what their nodes have. Most types of a node class have the same, so there are few groups.
pub struct UnexpectedOffers<'a>(IndexMap<&'a Unexpected, OfferSet>);

impl<'a> UnexpectedOffers<'a> {
    pub fn new(offers: &Offers<'a>) -> Self {
        let mut groups = IndexMap::<_, OfferSet>::new();
        for (id, offer) in offers.all.iter().enumerate() {
            let pool = offers.pools[offer.pool];
            if let Some(unexpected) = pool.catalog.unexpected.get(&offer.instance_type.name) {
                groups.entry(unexpected).or_default().insert(id);
            }
        }
        Self(groups)
    }

    /// Removes the offers that the pod could not run on from `set`. If there were any, returns the first cause.
    pub fn rule_out(&self, set: &mut OfferSet, shape: &Shape) -> Option<String> {
        let mut first = None;
        for (unexpected, group) in &self.0 {
            if let Some(obstacle) = unexpected.obstacle(shape).filter(|_| !set.is_disjoint(group)) {
                set.difference_with(group);
                first.get_or_insert(obstacle);
            }
        }
        first
    }
}
