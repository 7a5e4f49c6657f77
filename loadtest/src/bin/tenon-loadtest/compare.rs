//! `tenon-loadtest compare`: runs side by side.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use itertools::Itertools;
use tenon_report::{Quantity, Run};

#[derive(clap::Args)]
pub struct Arguments {
    /// Each a run.json, or the folder that has it. The first is the baseline
    #[arg(required = true)]
    runs: Vec<PathBuf>,
    /// Also write a report of them all
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write one chart
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// What that chart shows: pending-pods, nodes, bill, evictions, cpu or memory
    #[arg(long, value_name = "QUANTITY", default_value = "bill", requires = "svg")]
    chart: Quantity,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let runs: Vec<Run> = arguments.runs.iter().map(Run::read).try_collect()?;
    let html = arguments.html.iter().map(|path| (path, tenon_report::html(&runs)));
    let svg = arguments.svg.iter().map(|path| (path, tenon_report::chart(&runs, arguments.chart)));
    for (path, text) in html.chain(svg) {
        std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(writeln!(std::io::stdout(), "{}", tenon_report::table(&runs))?)
}
