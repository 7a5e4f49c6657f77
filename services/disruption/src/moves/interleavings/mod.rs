//! Seeded runs of the real index, admission, moves and chores against a model of the API server.
//!
//! Watches lag independently, calls fail or lose their answers, launches fail, leaders die between any two calls,
//! and the search proposes whatever it likes. The model's own state is the judge.

mod leader;
mod server;

use std::ops::Range;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use self::leader::Leader;
use self::server::{Server, Watch};
use crate::fixtures::at;

const SEEDS: Range<u64> = 0..100;
const STEPS: usize = 1500;
const BUDGET: usize = 3;

struct Run {
    rng: StdRng,
    server: Server,
    leader: Leader,
    /// The chance that each watch catches up a little in a step.
    watch_speeds: [(Watch, f64); 3],
    second: i64,
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let watch_speeds = Watch::ALL.map(|watch| (watch, [0.0, 0.02, 0.1, 0.5][rng.random_range(0..4)]));
        let watch_speeds = watch_speeds.map(|(watch, speed)| match watch {
            Watch::Pods => (watch, speed),
            // Without these two nothing would ever move.
            Watch::Claims | Watch::Nodes => (watch, f64::max(speed, 0.05)),
        });
        let server = Server::new();
        let leader = Leader::new(1, &server, &mut rng);
        Self { rng, server, leader, watch_speeds, second: 0 }
    }

    fn step(&mut self) {
        let Self { rng, server, leader, .. } = self;
        for (watch, speed) in self.watch_speeds {
            if rng.random_bool(speed) {
                leader.catch_up(server, watch, rng.random_range(1..6));
            }
        }
        match rng.random_range(0..200) {
            0 => *leader = Leader::new(leader.term + 1, server, rng),
            1 => self.second += 100,
            2..20 => self.second += 2,
            20..35 => server.stir_pods(rng),
            35..55 => server.stir_machines(rng),
            55..75 => leader.search(rng, at(self.second)),
            75..115 => leader.advance(server, at(self.second)),
            115..130 => leader.tidy(server, rng),
            _ => leader.make_a_call(server, 0.15, rng, at(self.second)),
        }
        server.check();
    }

    /// Nothing fails or lags any more, and no new move is started.
    fn calm_down(&mut self) {
        let Self { rng, server, leader, .. } = self;
        for _ in 0..STEPS {
            Watch::ALL.into_iter().for_each(|watch| leader.catch_up(server, watch, usize::MAX));
            self.second += 5;
            leader.advance(server, at(self.second));
            leader.make_a_call(server, 0.0, rng, at(self.second));
            leader.tidy(server, rng);
            server.check();
            if server.is_at_rest() {
                return;
            }
        }
        panic!("a move has left traces: {:#?}", server.machines);
    }
}

#[test]
fn no_interleaving_exceeds_a_budget_deletes_a_protected_node_or_leaves_a_trace() {
    let mut seen = Vec::new();
    for seed in SEEDS {
        println!("seed {seed}");
        let mut run = Run::new(seed);
        (0..STEPS).for_each(|_| run.step());
        run.calm_down();
        seen.extend(run.server.seen);
    }
    // The rules would hold for a leader that did nothing, too.
    for sight in server::Sight::ALL {
        let runs = seen.iter().filter(|it| **it == sight).count();
        assert!(runs >= 5, "only {runs} runs came to {sight:?}");
    }
}
