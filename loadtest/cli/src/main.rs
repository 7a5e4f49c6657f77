//! `tenon-loadtest`: runs Tenon against a real control plane and a simulated cloud.

mod compare;
mod conformance;
mod demo;
mod failover;
mod halve;
mod isolation;
mod observe;
mod roll;
mod run;
mod up;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, Subcommand};
use tenon_runner::Injection;
use tenon_runner::cli::{LOG_FILTER, SandboxOptions};
use tenon_sandbox::Service;
use tokio::signal::unix::{SignalKind, signal};

/// The shell's status for a command that Ctrl-C cut short.
const INTERRUPTED: u8 = 130;

/// Runs Tenon against a real Kubernetes control plane, with a simulated cloud and kubelets
#[derive(Parser)]
#[command(name = "tenon-loadtest", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Play a scenario, check its rules, and write a report
    Run(Box<run::Arguments>),
    /// Put the records of several runs side by side, or judge them in pairs
    Compare(compare::Arguments),
    /// Check a running provider plug-in against the contract. This creates machines, and deletes them
    Conformance(conformance::Arguments),
    /// Start the sandbox and Tenon, and keep them up until SIGINT or SIGTERM
    Up {
        /// Receives the logs, then `env` and `kubeconfig` once everything is ready
        #[arg(long)]
        dir: PathBuf,
        /// The services to start; name none to run them yourself
        #[arg(long, value_delimiter = ',', num_args = 0..)]
        #[arg(default_values = Service::ALL.iter().map(|service| service.name()))]
        services: Vec<Service>,
        /// Put proxies on the services' links, for the faults that cut them. They slow every call
        #[arg(long)]
        proxy_links: bool,
        #[command(flatten)]
        options: SandboxOptions,
    },
    /// Begin a fault in a sandbox that `up` runs. The sandbox lifts it when its time is up
    #[command(
        subcommand_value_name = "FAULT",
        subcommand_help_heading = "Faults",
        disable_help_subcommand = true
    )]
    Inject {
        /// The folder that `up` was given
        #[arg(long)]
        dir: PathBuf,
        /// How long the fault lasts [default: 1m]
        #[arg(long = "for", value_name = "DURATION", global = true, value_parser = humantime::parse_duration)]
        length: Option<Duration>,
        #[command(subcommand)]
        fault: Injection,
    },
    /// Measure the time from a leader's SIGTERM and SIGKILL to the next decision
    Failover {
        /// How often each leader gets each signal
        #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
        rounds: u8,
        /// Only kill the scheduler, each time while this many nodes are being removed
        #[arg(long, value_name = "NODES", value_parser = clap::value_parser!(u16).range(1..))]
        removing: Option<u16>,
        /// Keep the logs in this folder
        #[arg(long)]
        dir: Option<PathBuf>,
        #[command(flatten)]
        options: SandboxOptions,
    },
    /// Scale a Deployment from 0 to 500 pods, and print the nodes that Tenon chose
    Demo {
        /// Keep the logs in this folder
        #[arg(long)]
        dir: Option<PathBuf>,
        #[command(flatten)]
        options: SandboxOptions,
    },
    /// Run a workload, halve its Deployments, and measure how the bill follows
    Halve {
        /// Manifests with pools, classes and Deployments
        workload: PathBuf,
        /// How long no instance has to be launched or terminated for the run to end
        #[arg(long, default_value = "10m", value_parser = humantime::parse_duration)]
        quiet: Duration,
        /// Keep the logs in this folder
        #[arg(long)]
        dir: Option<PathBuf>,
        #[command(flatten)]
        options: SandboxOptions,
    },
    /// Change the image of a fleet with a 20% budget, and measure the roll-out
    Roll {
        #[arg(long, default_value_t = 200)]
        nodes: u16,
        /// Keep the logs in this folder
        #[arg(long)]
        dir: Option<PathBuf>,
        #[command(flatten)]
        options: SandboxOptions,
    },
}

#[tokio::main]
async fn main() -> ExitCode {
    let command = Cli::parse().command;
    let colour = std::io::stderr().is_terminal();
    tracing_subscriber::fmt()
        .with_env_filter(LOG_FILTER)
        .with_ansi(colour)
        .with_writer(std::io::stderr)
        .init();
    run(command).await.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

async fn run(command: Command) -> anyhow::Result<ExitCode> {
    let every_service = Service::ALL.to_vec();
    match command {
        Command::Run(arguments) => run::run(*arguments).await,
        Command::Compare(arguments) => compare::run(&arguments),
        Command::Conformance(arguments) => conformance::run(arguments).await,
        Command::Up { dir, services, proxy_links, options } => {
            until_signal(0, up::run(&dir, options.settings(Some(dir.clone()), services), proxy_links)).await
        }
        Command::Inject { dir, length, fault } => {
            let answer = tenon_runner::inject(&dir, fault, length).await?;
            writeln!(std::io::stdout(), "{answer}")?;
            Ok(ExitCode::SUCCESS)
        }
        Command::Failover { rounds, removing, dir, options } => {
            until_signal(INTERRUPTED, failover::run(options.settings(dir, every_service), rounds, removing))
                .await
        }
        Command::Demo { dir, options } => {
            until_signal(INTERRUPTED, demo::run(options.settings(dir, every_service))).await
        }
        Command::Halve { workload, quiet, dir, options } => {
            until_signal(INTERRUPTED, halve::run(options.settings(dir, every_service), &workload, quiet))
                .await
        }
        Command::Roll { nodes, dir, options } => {
            until_signal(INTERRUPTED, roll::run(options.settings(dir, every_service), nodes)).await
        }
    }
}

/// A signal drops the work, and that stops whatever it has started.
async fn until_signal(
    status: u8,
    work: impl Future<Output = anyhow::Result<()>>,
) -> anyhow::Result<ExitCode> {
    tokio::select! {
        biased;
        () = next_signal()? => Ok(ExitCode::from(status)),
        result = work => result.map(|()| ExitCode::SUCCESS),
    }
}

/// From this call on, SIGINT and SIGTERM no longer end the process.
fn next_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
