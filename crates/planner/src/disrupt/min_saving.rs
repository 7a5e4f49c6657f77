//! How much a move has to save to justify its evictions.

use tenon_model::{Consolidation, OptimizeFor, PoolTerms};

use super::candidate::Candidate;
use super::estimate::value;
use super::proposal::Why;
use super::simulation::Simulation;

/// A move has to save this many percent of its pool's price for each percent of the pool that it disturbs.
const SCORE: f64 = 0.25;
const BALANCED_SCORE: f64 = 0.5;

/// Per hour. In a pool with a few expensive pods, a share of the price would ask too much for one eviction.
const MOST_FOR_AN_EVICTION: f64 = 0.01;

/// An eviction costs once, while a saving lasts as long as the node's pods stay. So a stable node has to save less.
const CALM_SHARE: f64 = 0.25;

/// While demand moves fast, a saving ends soon: the room is needed again, or scale-ins would have emptied the node.
/// For each percent a minute, an eviction has to save this share of what an average pod costs.
const SCORE_FOR_PACE: f64 = 0.3;
/// However fast it moves, a node goes if its pods use well under two thirds of it and fit elsewhere.
const HIGHEST_SCORE_FOR_PACE: f64 = 1.5;

/// The least saving as a share of the removed nodes' price, so that a small change in spot prices replaces no node.
const LEAST_SHARE: f64 = 0.03;

#[derive(Clone, Copy)]
pub struct MinSaving {
    per_weight: f64,
    per_calm_weight: f64,
    average_price_of_weight: f64,
}

impl MinSaving {
    pub fn new(simulation: &Simulation, terms: &PoolTerms, pool: &[&Candidate]) -> Self {
        let price: f64 = pool.iter().map(|candidate| candidate.price).sum();
        let weight: f64 = pool.iter().map(|candidate| candidate.weight).sum();
        let average_price_of_weight = price / weight;
        let (when_level, when_calm) = if terms.consolidation == Consolidation::Balanced {
            (BALANCED_SCORE * average_price_of_weight, BALANCED_SCORE * average_price_of_weight)
        } else {
            let per_weight = (SCORE * average_price_of_weight).min(MOST_FOR_AN_EVICTION);
            (per_weight, per_weight * CALM_SHARE)
        };

        // This goes by what the pods need and not by the nodes' price, which a half-empty fleet inflates.
        let pods_value: f64 = pool.iter().map(|candidate| value(simulation, candidate)).sum();
        let score = (SCORE_FOR_PACE * 100.0 * terms.trend.pace).min(HIGHEST_SCORE_FOR_PACE);
        let for_pace = score * pods_value / weight;
        let least = |per_weight: f64| match terms.optimize_for {
            OptimizeFor::Cost => per_weight,
            OptimizeFor::Both => per_weight.max(for_pace),
            OptimizeFor::Pods => 2.0 * per_weight.max(for_pace),
        };
        Self { per_weight: least(when_level), per_calm_weight: least(when_calm), average_price_of_weight }
    }

    /// The cost of the node's evictions, for choosing between nodes when only some of them can go.
    pub fn eviction_cost(self, candidate: &Candidate) -> f64 {
        SCORE * self.average_price_of_weight * candidate.weight + candidate.job_cost()
    }

    /// The least that taking these nodes away has to save per hour.
    pub fn of(self, group: &[&Candidate]) -> f64 {
        let each = |candidate: &&Candidate| {
            let per_weight = if candidate.status.is_calm { self.per_calm_weight } else { self.per_weight };
            (per_weight * candidate.weight).max(LEAST_SHARE * candidate.price) + candidate.job_cost()
        };
        group.iter().map(each).sum()
    }
}

/// The reason to report for a group whose saving is below the minimum.
pub fn saving_too_small(saving: f64, group: &[&Candidate]) -> Why {
    // Prices that are equal on paper may differ in their last bits.
    if saving < 1e-9 {
        return Why::NoSaving;
    }
    if group.iter().any(|candidate| candidate.job_cost() > 0.0) {
        return Why::LostWork { saving };
    }
    Why::SmallSaving { saving, evictions: group.iter().map(|candidate| candidate.evictions()).sum() }
}
