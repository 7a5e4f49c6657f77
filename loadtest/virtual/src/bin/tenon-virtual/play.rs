//! Plays one seed in this process.

use std::future::pending;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use tenon_report::Run;
use tenon_runner::cli::{RunOptions, SandboxOptions, publish_with_floors, say};
use tenon_runner::{Floors, Scenario, Testbed};
use tenon_virtual::{events, logs, panics, simulation};
use tokio::runtime::LocalRuntime;

use crate::testbed::VirtualTestbed;

pub fn play(run: RunOptions, options: SandboxOptions, dir: PathBuf) -> anyhow::Result<ExitCode> {
    let results = dir.clone();
    let (record, floors) = simulation::run(options.seed, move |runtime| {
        let scenario = run.load_scenario(options.seed)?;
        // Beside the simulation, which keeps one core busy, and whose figures do not depend on CPU time.
        let floors = Floors::start(&scenario, None, 1);
        Ok((simulate(runtime, &scenario, &run, options, &dir)?, floors))
    })?;
    publish_with_floors(record, floors, &results)
}

fn simulate(
    runtime: LocalRuntime,
    scenario: &Scenario,
    run: &RunOptions,
    options: SandboxOptions,
    dir: &Path,
) -> anyhow::Result<Run> {
    let settings = options.settings_over(scenario.sandbox_settings());
    let layout = run.layout.unwrap_or(scenario.layout());
    scenario.write_dealt(&dir.join("scenario"))?;
    logs::install(&dir.join("logs"))?;
    panics::record();

    say(
        "Playing in virtual time. The control plane is a model, and the cloud and the kubelets are simulated.",
    );
    runtime.block_on(async {
        let testbed = VirtualTestbed::start(scenario, &settings, layout).await?;
        let (client, _control_plane) = (testbed.client(), testbed.control_plane());
        let mut record =
            tenon_runner::play(Box::new(testbed), scenario, &settings, pending(), show_happenings()).await;
        record.virtual_time = true;
        if let Err(error) = events::write(client, &dir.join("logs")).await {
            say(format_args!("warning: {error:#}"));
        }
        Ok(record)
    })
}

/// The sandbox's progress bar is left out, so that a terminal makes no difference to the run.
fn show_happenings() -> impl FnMut(&Run) {
    let mut shown = 0;
    move |run| {
        for happening in run.happenings.iter().skip(shown) {
            say(format_args!("{:>5.0} s  {}", happening.seconds, happening.text));
        }
        shown = run.happenings.len();
    }
}
