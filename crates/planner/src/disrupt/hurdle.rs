//! How much a move has to save to repay the pods that it disturbs.

use tenon_model::Consolidation;

use super::prospect::Prospect;

/// A move has to save this many percent of its pool's price for each percent of the pool that it disturbs.
const SCORE: f64 = 0.25;
const BALANCED_SCORE: f64 = 0.5;

/// Per hour. In a pool of few and dear pods, a share of the price would ask too much for one eviction.
const MOST_FOR_AN_EVICTION: f64 = 0.01;

/// An eviction is paid once, and a saving for as long as the node's pods stay. So a calm node is asked for less.
const CALM_SHARE: f64 = 0.25;

/// Of the price of the nodes that go, so that no node is replaced for a flicker in spot prices.
const LEAST_SHARE: f64 = 0.03;

#[derive(Clone, Copy)]
pub struct Hurdle {
    per_weight: f64,
    per_calm_weight: f64,
    average_price_of_weight: f64,
}

impl Hurdle {
    pub fn new(policy: Consolidation, pool: &[&Prospect]) -> Self {
        let price: f64 = pool.iter().map(|prospect| prospect.price).sum();
        let weight: f64 = pool.iter().map(|prospect| prospect.weight).sum();
        let average_price_of_weight = price / weight;
        if policy == Consolidation::Balanced {
            let per_weight = BALANCED_SCORE * average_price_of_weight;
            return Self { per_weight, per_calm_weight: per_weight, average_price_of_weight };
        }
        let per_weight = (SCORE * average_price_of_weight).min(MOST_FOR_AN_EVICTION);
        Self { per_weight, per_calm_weight: per_weight * CALM_SHARE, average_price_of_weight }
    }

    /// What the node's evictions count against it where another node could go in its place.
    pub fn handicap(self, prospect: &Prospect) -> f64 {
        SCORE * self.average_price_of_weight * prospect.weight + prospect.job_cost()
    }

    /// The least that taking these nodes away has to save per hour.
    pub fn of(self, group: &[&Prospect]) -> f64 {
        let each = |prospect: &&Prospect| {
            let per_weight = if prospect.candidate.is_calm { self.per_calm_weight } else { self.per_weight };
            (per_weight * prospect.weight).max(LEAST_SHARE * prospect.price) + prospect.job_cost()
        };
        group.iter().map(each).sum()
    }
}
