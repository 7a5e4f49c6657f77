//! Plays a scenario, in the sandbox or on a user's cluster.
//!
//! `player` takes the steps. It writes through `objects`, waits in `session`, and leaves to `rig` whatever
//! needs the simulated cloud or the controller's processes. `stand_ins` play the cluster's other controllers.

mod cluster;
mod confinement;
mod journal;
mod objects;
mod outdated;
mod player;
mod rig;
mod session;
mod stand_ins;
mod statuses;

use std::path::PathBuf;
use std::pin::pin;

use anyhow::{bail, ensure};
use tenon_report::Run;

pub use self::cluster::{ClusterTest, Estimate};
use self::journal::Journal;
use self::objects::Objects;
use self::player::Player;
use self::rig::Rig;
use self::session::{Ground, Session};
use crate::scenario::Step;
use crate::{Layout, SandboxSettings, Scenario};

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
        mut progress: impl FnMut(&Run),
    ) -> anyhow::Result<Run> {
        let switches = scenario.script.steps.iter().any(|step| matches!(step, Step::SwitchTo(_)));
        ensure!(
            !switches || self.other.is_some(),
            "{} switches controllers: give --controller",
            scenario.name
        );

        let mut stop = pin!(stop);
        let (seed, conditions) = (self.settings.seed, self.settings.conditions());
        let rig = tokio::select! {
            rig = Rig::start(self, scenario) => rig?,
            () = &mut stop => bail!("interrupted before the first step"),
        };
        let client = rig.sandbox.client();
        let mut journal = Journal::new(scenario, rig.label(), seed, &mut progress);
        journal.run.conditions = conditions;
        let session = Session::new(&client, None, Ground::Sandbox(Box::new(rig)), journal);
        let objects = Objects::new(client, scenario, None);
        Ok(Player::new(scenario, objects, session).play(stop).await)
    }
}
