//! `tenon serve`: hosts one service, or all of them, in this process.

use std::process::ExitCode;

use tenon_runtime::{Replica, RoutesBuilder, Service};

/// Every service accepts every setting, so that one environment can configure them all.
#[derive(clap::Args)]
#[group(id = "serve")]
pub struct Args {
    /// What to run
    service: Selection,

    #[command(flatten)]
    runtime: tenon_runtime::Settings,

    #[command(flatten)]
    batcher: tenon_batcher::Settings,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Selection {
    /// Gathers pending pods, and writes seats and events to them
    Batcher,
    /// Plans capacity and creates NodeClaims
    Scheduler,
    /// Launches, initialises, drains and terminates nodes
    Launcher,
    /// Every service in one process
    All,
}

impl Selection {
    fn includes(self, service: Self) -> bool {
        self == service || self == Self::All
    }

    fn replica_name(self) -> &'static str {
        match self {
            Self::Batcher => "tenon-batcher",
            Self::Scheduler => "tenon-scheduler",
            Self::Launcher => "tenon-launcher",
            Self::All => "tenon",
        }
    }
}

pub fn run(args: Args) -> ExitCode {
    match Replica::block_on(serve(args)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn serve(args: Args) -> anyhow::Result<()> {
    let mut replica = Replica::start(args.service.replica_name(), args.runtime).await?;
    let routes = RoutesBuilder::default();
    if args.service.includes(Selection::Batcher) {
        tenon_batcher::start(&replica.host(Service::Batcher), &args.batcher);
    }
    replica.serve(routes).await
}
