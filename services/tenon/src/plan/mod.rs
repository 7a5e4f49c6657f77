//! `tenon plan`: the planner on manifests, with no cluster and no credentials.

mod json;
mod outcome;
mod problem;
mod table;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Context;
use tenon_cluster::PolicyArgs;
use tenon_manifests::{Manifests, Notes, input};
use tenon_model::{CapacityType, Snapshot};
use tenon_planner::Plan;
use tenon_provider_aws::OfflineTable;

use self::outcome::Outcome;
use self::problem::Problem;
use crate::output::{self, Format, tell};

const SOME_UNSCHEDULABLE: u8 = 1;
const BAD_INPUT: u8 = 2;

#[derive(Debug, clap::Args)]
#[command(after_help = "Exit status: 0, or 1 if a pod is unschedulable, or 2 for bad input.")]
pub struct Args {
    /// Manifests in YAML or JSON: files, folders, or - for standard input
    #[arg(short, long, value_name = "FILE", required = true, num_args = 1..)]
    filename: Vec<PathBuf>,

    /// How to print the plan
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    policy: PolicyArgs,
}

pub fn run(args: Args) -> ExitCode {
    let mut notes = Notes::new();
    let outcome = solve(&args, &mut notes);
    for note in &notes {
        tell("note", note);
    }
    match outcome.and_then(|outcome| print(&outcome, args.output).map(|()| outcome)) {
        Ok(outcome) if outcome.unschedulable.is_empty() => ExitCode::SUCCESS,
        Ok(_) => ExitCode::from(SOME_UNSCHEDULABLE),
        Err(error) => {
            tell("error", &format!("{error:#}"));
            ExitCode::from(BAD_INPUT)
        }
    }
}

fn solve(args: &Args, notes: &mut Notes) -> anyhow::Result<Outcome> {
    let mut manifests = Manifests::parse(input::read(&args.filename)?, notes)?;
    let instance_types = OfflineTable::load()?;

    let started = Instant::now();
    let problem = Problem::pose(&mut manifests, &instance_types, args.policy.policy(), notes)?;
    let plan = tenon_planner::plan(&problem.snapshot);
    let solve_time = started.elapsed();

    add_caveats(&problem.snapshot, &plan, notes);
    Ok(Outcome::new(problem, plan, solve_time))
}

fn add_caveats(snapshot: &Snapshot, plan: &Plan, notes: &mut Notes) {
    if plan.nodes.iter().any(|node| node.launch.capacity_type == CapacityType::Spot) {
        notes.insert(
            "spot nodes are shown at on-demand prices: the built-in catalog has no spot prices".into(),
        );
    }
    for name in tenon_planner::conflicting_overlays(snapshot) {
        notes.insert(format!("NodeOverlay {name} is ignored: it clashes with another of the same weight"));
    }
}

fn print(outcome: &Outcome, format: Format) -> anyhow::Result<()> {
    let written = output::print(|out| match format {
        Format::Table => table::write(outcome, out),
        Format::Json => json::write(outcome, out),
    });
    written.map(drop).context("cannot write the plan")
}
