//! Spaces out work whose cost grows with the cluster, so that a stream of events takes a fixed share of a core.

use std::time::{Duration, Instant};

/// The pause after a step, as a multiple of its length. It leaves most of the thread to the watches.
const PROMPT_PAUSE: u32 = 4;
/// A fiftieth of a core.
const ROUTINE_PAUSE: u32 = 49;
const LONGEST_ROUTINE_PAUSE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug)]
pub enum Urgency {
    /// Somebody is waiting for the step.
    Prompt,
    /// The step only keeps up with the cluster.
    Routine,
}

/// When an actor takes its next step. It reads no clock and sets no timer.
#[derive(Debug)]
pub struct Pace {
    gathering: Duration,
    /// When the last step ended, and how long it took.
    last: Option<(Instant, Duration)>,
    due: Option<Instant>,
}

impl Pace {
    /// Each step waits at least for `gathering`, so that a burst of events makes one.
    pub fn new(gathering: Duration) -> Self {
        Self { gathering, last: None, due: None }
    }

    /// Asks for a step. Returns the timer to set, unless one is set that rings soon enough.
    pub fn ask(&mut self, urgency: Urgency, now: Instant) -> Option<Duration> {
        let rested = self.last.map_or(now, |(end, length)| end + pause(urgency, length));
        let due = rested.max(now + self.gathering);
        if self.due.is_some_and(|earlier| earlier <= due) {
            return None;
        }
        self.due = Some(due);
        Some(due - now)
    }

    /// Call it when a timer rings. False for a timer that a more urgent one has overtaken.
    pub fn begin(&mut self, now: Instant) -> bool {
        self.due.take_if(|due| *due <= now).is_some()
    }

    pub fn finish(&mut self, began: Instant, now: Instant) {
        self.last = Some((now, now - began));
    }
}

fn pause(urgency: Urgency, step: Duration) -> Duration {
    let least = step * PROMPT_PAUSE;
    match urgency {
        Urgency::Prompt => least,
        Urgency::Routine => (step * ROUTINE_PAUSE).min(LONGEST_ROUTINE_PAUSE).max(least),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    fn after_a_step_of(length: Duration) -> (Pace, Instant) {
        let (mut pace, began) = (Pace::new(MS * 20), Instant::now());
        pace.finish(began, began + length);
        (pace, began + length)
    }

    #[test]
    fn a_longer_step_earns_a_longer_pause() {
        for (length, expected) in [(0, 20), (10, 490), (100, 3000), (1000, 4000)] {
            let (mut pace, now) = after_a_step_of(MS * length);
            assert_eq!(pace.ask(Urgency::Routine, now), Some(MS * expected));
            assert_eq!(pace.ask(Urgency::Routine, now + MS), None);
        }
    }

    #[test]
    fn a_prompt_step_overtakes_a_routine_one() {
        let (mut pace, now) = after_a_step_of(MS * 10);
        let routine = pace.ask(Urgency::Routine, now).unwrap();
        assert_eq!(pace.ask(Urgency::Prompt, now), Some(MS * 40));
        assert!(pace.begin(now + MS * 40));
        assert!(!pace.begin(now + routine));
    }
}
