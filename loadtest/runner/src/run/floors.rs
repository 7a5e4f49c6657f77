//! The floor of each `watch`: the price of a fresh plan for the manifests of that moment.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};

use anyhow::{Context, anyhow};
use tenon_report::Run;
use tenon_sandbox::tools;

use super::documents::Documents;
use super::fresh_plans;
use crate::Scenario;
use crate::scenario::Step;

/// A longer scenario gets a floor for evenly spaced periods only.
const MAX_FLOORS: usize = 360;
/// Each holds the manifests, and a plan of the whole cluster.
const MAX_THREADS: usize = 8;

/// Prices, each with the number of its period.
type Prices = Vec<(usize, f64)>;

/// The floors of a scenario, while threads work them out. They do not depend on how a run goes.
pub struct Floors {
    threads: Vec<JoinHandle<anyhow::Result<Prices>>>,
    /// How many periods need one. It falls if the run ends early.
    periods: Arc<AtomicUsize>,
}

impl Floors {
    /// Uses all cores but `busy_cores`, and at least one. `tenon` is the binary, as for the sandbox.
    pub fn start(scenario: &Scenario, tenon: Option<&Path>, busy_cores: usize) -> Self {
        if !scenario.script.floor {
            return Self { threads: Vec::new(), periods: Arc::default() };
        }
        let steps: Arc<[Step]> = scenario.script.steps.as_slice().into();
        let watches = steps.iter().filter(|step| matches!(step, Step::Watch(_))).count();
        let (spacing, periods) = (watches.div_ceil(MAX_FLOORS), Arc::new(AtomicUsize::new(watches)));
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let threads = cores.saturating_sub(busy_cores).clamp(1, MAX_THREADS);
        let start = |number: usize| {
            let (documents, steps, periods) = (Documents::new(scenario), steps.clone(), periods.clone());
            let tenon = tools::find_tenon(tenon);
            let is_own = move |period: usize| {
                period < periods.load(Ordering::Relaxed) && period % (spacing * threads) == spacing * number
            };
            thread::spawn(move || plan_each(&tenon?, documents, &steps, is_own))
        };
        Self { threads: (0..threads).map(start).collect(), periods }
    }

    /// Waits for them, and gives them to the periods of a run.
    pub fn add_to(self, run: &mut Run) -> anyhow::Result<()> {
        self.periods.store(run.periods.len(), Ordering::Relaxed);
        for thread in self.threads {
            let prices = thread.join().unwrap_or_else(|_| Err(anyhow!("its thread panicked")));
            for (number, price) in prices.context("cannot work out the floor")? {
                if let Some(period) = run.periods.get_mut(number) {
                    period.floor = Some(price);
                }
            }
        }
        Ok(())
    }
}

fn plan_each(
    tenon: &Path,
    mut documents: Documents,
    steps: &[Step],
    is_chosen: impl Fn(usize) -> bool,
) -> anyhow::Result<Prices> {
    let (mut prices, mut period) = (Prices::new(), 0);
    for step in steps {
        documents.take(step);
        if matches!(step, Step::Watch(_)) {
            if is_chosen(period) {
                prices.push((period, fresh_plans::plan(tenon, documents.applied())?.price_per_hour));
            }
            period += 1;
        }
    }
    Ok(prices)
}
