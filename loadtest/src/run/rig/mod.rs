//! The sandbox of a load test, with the controller in it.

mod blows;
mod verdicts;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, ensure};

use super::stand_ins::StandIns;
use super::{Journal, SandboxTest};
use crate::chaos::{Chaos, Links};
use crate::cloud::Instance;
use crate::controller::{Account, Controller, Program, Usage};
use crate::observe::Observer;
use crate::scenario::{Lead, Step};
use crate::{Sandbox, SandboxSettings, Scenario, tools};

pub(super) struct Rig {
    // Fields drop in this order: clients before their servers.
    controller: Controller,
    /// Only if the scenario has faults, since they slow every call.
    links: Option<Links>,
    pub stand_ins: StandIns,
    pub sandbox: Sandbox,
    account: Account,
    /// The one that the run began with.
    program: Program,
    /// For a switch to Tenon.
    tenon: Option<Program>,
    variables: BTreeMap<String, String>,
    seed: u64,
    chaos: Option<(Chaos, Instant)>,
    /// The instances that a step has interrupted.
    interrupted: HashSet<String>,
    /// The instances that a step has ended without warning.
    lost: HashSet<String>,
    /// Of the controllers before a switch.
    earlier_cpu_seconds: f64,
    /// `None` unless Tenon has run.
    tenons_panics: Option<Vec<String>>,
    others_panics: Vec<String>,
}

impl Rig {
    /// Returns once the controller leads.
    pub async fn start(test: SandboxTest, scenario: &Scenario) -> anyhow::Result<Self> {
        let (SandboxTest { settings, layout, other }, script) = (test, &scenario.script);
        let layout = layout.unwrap_or(script.layout);
        let tenon =
            || tools::find_tenon(settings.tenon.as_deref()).map(|binary| Program::Tenon { binary, layout });
        let program = match &other {
            Some(other) => {
                ensure!(other.binary.is_file(), "the controller {} is not a file", other.binary.display());
                Program::Other { binary: std::path::absolute(&other.binary)? }
            }
            None => tenon()?,
        };
        let tenon =
            script.steps.iter().any(|step| matches!(step, Step::SwitchTo(_))).then(tenon).transpose()?;
        let variables = script.env.clone().into_iter().chain(settings.env.clone()).collect();
        let seed = settings.seed;

        let sandbox = Sandbox::start(SandboxSettings { services: Vec::new(), ..settings }).await?;
        if let Some(folder) = other.and_then(|other| other.crds) {
            replace_crds(&sandbox, &folder).await?;
        }
        let account = Account::create(sandbox.control_plane()).await?;
        let mut links = None;
        if script.steps.iter().any(|step| matches!(step, Step::Chaos(_))) {
            links = Some(Links::start(sandbox.control_plane(), &account.token, &program.names()).await?);
        }
        let mut rig = Self {
            controller: Controller::default(),
            links,
            stand_ins: StandIns::start(&sandbox, scenario)?,
            sandbox,
            account,
            program,
            tenon,
            variables,
            seed,
            chaos: None,
            interrupted: HashSet::new(),
            lost: HashSet::new(),
            earlier_cpu_seconds: 0.0,
            tenons_panics: None,
            others_panics: Vec::new(),
        };
        rig.controller = rig.launch(&rig.program).await?;
        Ok(rig)
    }

    pub fn label(&self) -> String {
        self.program.label()
    }

    pub fn live_instances(&self) -> impl Iterator<Item = Instance> + use<> {
        self.sandbox.cloud().instances().into_iter().filter(|instance| instance.state.is_live())
    }

    pub fn usage(&mut self) -> Usage {
        let usage = self.controller.usage();
        Usage { cpu_seconds: usage.cpu_seconds + self.earlier_cpu_seconds, ..usage }
    }

    /// Begins and lifts the faults that are due, and restarts the replicas that have ended.
    pub fn tick(&mut self, observer: &Observer, journal: &mut Journal<'_>) -> anyhow::Result<()> {
        self.sandbox.ensure_running()?;
        self.stand_ins.ensure_running()?;
        if let (Some((chaos, began)), Some(links)) = (&mut self.chaos, &self.links) {
            let sentences = chaos.advance(began.elapsed(), &mut self.sandbox, &mut self.controller, links)?;
            sentences.into_iter().for_each(|sentence| journal.note(sentence));
        }
        for crash in self.controller.revive()? {
            self.judge_crash(crash, journal);
        }
        self.watch_launches(observer, journal);
        journal.note_faults(!self.is_calm());
        Ok(())
    }

    /// In the way that `docs/migrating.md` describes.
    pub async fn switch_to(&mut self, lead: Lead) -> anyhow::Result<()> {
        self.earlier_cpu_seconds = self.usage().cpu_seconds;
        self.collect_panics();
        self.controller.stop().await;
        let program = match lead {
            Lead::Tenon => self.tenon.as_ref().context("there is no tenon binary")?,
            Lead::Controller => {
                let output = self.sandbox.tenon()?.arg("handback").output().await?;
                let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
                ensure!(output.status.success(), "tenon handback failed: {said}");
                &self.program
            }
        };
        self.controller = self.launch(program).await?;
        Ok(())
    }

    async fn launch(&self, program: &Program) -> anyhow::Result<Controller> {
        let environment_of = |name: &str| {
            let mut environment = self.variables.clone();
            // After the user's variables, so that none of them can point the controller at a real cloud.
            environment.extend(self.sandbox.environment(&self.account.kubeconfig));
            environment.extend(self.links.iter().flat_map(|links| links.environment(name)));
            environment
        };
        Controller::start(&self.sandbox, program, environment_of).await
    }
}

async fn replace_crds(sandbox: &Sandbox, folder: &Path) -> anyhow::Result<()> {
    let files = format!("--filename={}", folder.display());
    for command in
        [&["delete", "--ignore-not-found"][..], &["create"], &["wait", "--for=condition=Established"]]
    {
        sandbox.control_plane().run_kubectl(&[command, &[&files]].concat(), "").await?;
    }
    Ok(())
}
