//! The one binary: every service, and the command line.

mod serve;

use std::process::ExitCode;

use clap::Parser;

/// A Kubernetes node autoscaler that reads Karpenter's manifests
#[derive(Parser)]
#[command(name = "tenon", version)]
enum Command {
    /// Run a service against a cluster
    Serve(Box<serve::Args>),
}

fn main() -> ExitCode {
    match Command::parse() {
        Command::Serve(args) => serve::run(*args),
    }
}
