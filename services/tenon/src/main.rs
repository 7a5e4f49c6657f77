//! The one binary: every service, and the command line.

mod catalog;
mod handback;
mod kubeconfig;
mod output;
mod plan;
mod serve;

use std::process::ExitCode;

use clap::Parser;

/// A Kubernetes node autoscaler that reads Karpenter's manifests
#[derive(Parser)]
#[command(name = "tenon", version)]
enum Command {
    /// Show the nodes that some manifests would get, with no cluster and no credentials
    Plan(Box<plan::Args>),
    /// Work with the instance types and prices of a cloud account
    #[command(subcommand)]
    Catalog(catalog::Command),
    /// Prepare a cluster for Karpenter to take over again, and list what it would refuse
    Handback(handback::Args),
    /// Run a service against a cluster
    Serve(Box<serve::Args>),
}

fn main() -> ExitCode {
    match Command::parse() {
        Command::Plan(args) => plan::run(*args),
        Command::Catalog(command) => catalog::run(command),
        Command::Handback(args) => handback::run(&args),
        Command::Serve(args) => serve::run(*args),
    }
}
