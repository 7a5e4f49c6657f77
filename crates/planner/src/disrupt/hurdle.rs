//! How much a move has to save to repay the pods that it disturbs.

use tenon_model::Consolidation;

use super::prospect::Prospect;

/// A move has to save this many percent of its pool's price for each percent of the pool that it disturbs.
const SCORE: f64 = 0.1;
const BALANCED_SCORE: f64 = 0.5;

/// Per hour. In a pool of few and dear pods, a share of the price would ask too much for one eviction.
const MOST_FOR_AN_EVICTION: f64 = 0.01;

/// Of the price of the nodes that go. Spot prices drift by less than this from day to day.
const LEAST_SHARE: f64 = 0.03;

#[derive(Clone, Copy)]
pub struct Hurdle {
    per_weight: f64,
}

impl Hurdle {
    pub fn new(policy: Consolidation, pool: &[&Prospect]) -> Self {
        let price: f64 = pool.iter().map(|prospect| prospect.price).sum();
        let weight: f64 = pool.iter().map(|prospect| prospect.weight).sum();
        let per_weight = match policy {
            Consolidation::Balanced => BALANCED_SCORE * price / weight,
            _ => (SCORE * price / weight).min(MOST_FOR_AN_EVICTION),
        };
        Self { per_weight }
    }

    /// The least that taking these nodes away has to save per hour.
    pub fn of(self, group: &[&Prospect]) -> f64 {
        let each =
            |prospect: &&Prospect| (self.per_weight * prospect.weight).max(LEAST_SHARE * prospect.price);
        group.iter().map(each).sum()
    }
}
