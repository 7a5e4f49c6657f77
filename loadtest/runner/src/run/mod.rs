//! Plays a scenario, on a testbed such as the sandbox, or on a user's cluster.
//!
//! `player` takes the steps. It writes through `objects`, waits in `session`, and leaves to `harness` whatever
//! needs the simulated cloud or the controller's processes. `add_ons` play the cluster's other controllers.

mod add_ons;
mod cluster;
mod confinement;
mod documents;
mod floors;
mod fresh_plans;
mod harness;
mod journal;
mod objects;
mod outdated;
mod player;
mod sandbox;
mod session;
mod statuses;
mod testbed;

use std::path::PathBuf;
use std::pin::pin;

use anyhow::{bail, ensure};
use tenon_report::Run;
use tenon_sandbox::{Layout, SandboxSettings};

pub use self::cluster::{ClusterTest, Estimate};
pub use self::floors::Floors;
use self::harness::Harness;
use self::journal::Journal;
use self::objects::Objects;
use self::player::Player;
use self::sandbox::SandboxTestbed;
use self::session::{Session, Target};
pub use self::testbed::{ControllerRecord, Testbed};
use crate::Scenario;

/// A program that runs in Tenon's place. It gets Karpenter's environment, and no arguments.
#[derive(Clone, Debug)]
pub struct OtherController {
    pub binary: PathBuf,
    /// A folder of CRDs, which replace Tenon's of the same names.
    pub crds: Option<PathBuf>,
}

/// A load test against the simulated cloud.
#[derive(Debug)]
#[non_exhaustive]
pub struct SandboxTest {
    /// Its `services` are ignored.
    pub settings: SandboxSettings,
    /// In place of the scenario's.
    pub layout: Option<Layout>,
    /// It may bind every address, so run the test in a network namespace that has only loopback.
    pub other: Option<OtherController>,
}

impl SandboxTest {
    pub fn new(settings: SandboxSettings) -> Self {
        Self { settings, layout: None, other: None }
    }

    /// Fails only if the run cannot begin. If `stop` ends first, so does the run, as a failed one.
    /// `progress` sees the record whenever it has grown.
    pub async fn run(
        self,
        scenario: &Scenario,
        stop: impl Future<Output = ()>,
        progress: impl FnMut(&Run),
    ) -> anyhow::Result<Run> {
        ensure!(
            !scenario.switches_controllers() || self.other.is_some(),
            "{} switches controllers: give --controller",
            scenario.name
        );

        let mut stop = pin!(stop);
        let settings = self.settings.clone();
        let testbed = tokio::select! {
            testbed = SandboxTestbed::start(self, scenario) => testbed?,
            () = &mut stop => bail!("interrupted before the first step"),
        };
        Ok(play(Box::new(testbed), scenario, &settings, stop, progress).await)
    }
}

/// Takes a scenario's steps on a testbed that was started with `settings`. `stop` and `progress` are as for
/// [`SandboxTest::run`].
pub async fn play(
    testbed: Box<dyn Testbed>,
    scenario: &Scenario,
    settings: &SandboxSettings,
    stop: impl Future<Output = ()>,
    mut progress: impl FnMut(&Run),
) -> Run {
    let client = testbed.client();
    let mut journal = Journal::new(scenario, testbed.controller_label(), settings.seed, &mut progress);
    journal.run.conditions = settings.conditions();
    let harness = Harness::new(testbed, scenario, settings);
    let session = Session::new(scenario, &client, None, Target::Testbed(Box::new(harness)), journal);
    let objects = Objects::new(client, scenario, None);
    Player::new(scenario, objects, session).play(stop).await
}
