//! How long the search rests after a pass. A busy cluster changes all the time, so this caps what it costs.

use std::time::Duration;

/// Once passes have found nothing for this long, the next is unlikely to.
const QUIET: Duration = Duration::from_secs(60);
const LONGEST_AFTER_MOVES: Duration = Duration::from_secs(5);
const LONGEST_WHEN_UNPROMISING: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug)]
pub enum Yield {
    Moves,
    /// Moves are under way, and each that ends frees a share of a budget.
    NoneWhileMoving,
    None {
        is_growing: bool,
        since_last_move: Duration,
    },
}

pub fn after_pass(length: Duration, found: Yield) -> Duration {
    let tenth_of_a_core = length * 9;
    match found {
        Yield::Moves => (length * 4).min(LONGEST_AFTER_MOVES),
        Yield::None { is_growing, since_last_move } if is_growing || since_last_move >= QUIET => {
            let fiftieth_of_a_core = length * 49;
            fiftieth_of_a_core.min(LONGEST_WHEN_UNPROMISING).max(tenth_of_a_core)
        }
        Yield::None { .. } | Yield::NoneWhileMoving => tenth_of_a_core,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses(found: Yield) -> [u128; 3] {
        [10, 500, 2_000].map(|length| after_pass(Duration::from_millis(length), found).as_millis())
    }

    #[test]
    fn the_less_a_pass_promises_the_longer_it_is_put_off() {
        let none = |is_growing, since_last_move| Yield::None { is_growing, since_last_move };
        assert_eq!(pauses(Yield::Moves), [40, 2_000, 5_000]);
        assert_eq!(pauses(Yield::NoneWhileMoving), [90, 4_500, 18_000]);
        assert_eq!(pauses(none(false, QUIET / 2)), [90, 4_500, 18_000]);
        assert_eq!(pauses(none(false, QUIET)), [490, 15_000, 18_000]);
        assert_eq!(pauses(none(true, Duration::ZERO)), [490, 15_000, 18_000]);
    }
}
