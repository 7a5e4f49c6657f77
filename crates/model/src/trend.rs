//! Where a pool's demand is heading.

use crate::Demand;

/// Below this share a minute, a fall is too slow to empty nodes before consolidation takes them.
const SLOWEST_FALL: f64 = 0.01;

/// How the replicas of a pool's workloads have been changing. Its figures are shares of the pool's requests, a minute.
///
/// Only change that goes on counts. After a single scale-up or scale-down of any size, both figures are 0.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Trend {
    /// Over the last minutes. It is negative while demand falls.
    pub growth: f64,
    /// How far demand usually moves, up or down. The faster it does, the sooner a move's saving ends.
    pub pace: f64,
    /// The pods that are expected before a node could start for them. Room for them is bought and kept.
    pub expected: Vec<Demand>,
}

impl Trend {
    pub fn is_falling(&self) -> bool {
        self.growth < 0.0
    }

    /// Whether it is worth starting to steer scale-ins. That then goes on for as long as demand falls at all.
    pub fn is_falling_fast(&self) -> bool {
        self.growth < -SLOWEST_FALL
    }
}

/// What a pool puts first where a lower bill would mean more evictions or longer waits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum OptimizeFor {
    Cost,
    #[default]
    Both,
    Pods,
}
