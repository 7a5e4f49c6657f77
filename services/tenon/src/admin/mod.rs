//! The commands that call the admin API: one for each call.

mod connect;
mod cost;
mod credentials;
mod explain;
mod pause;
mod status;
mod tables;

use std::collections::HashSet;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use serde::Serialize;
use tenon_admin::MAX_MANIFEST_MEBIBYTES;
use tenon_manifests::input;
use tenon_proto::admin::v1 as api;
use tonic::{Code, Status};

use self::connect::{Client, Cluster, Connection};
use crate::output::{self, Format, tell};

/// Each answer copies the cluster and runs the planner.
const WATCH_INTERVAL: Duration = Duration::from_secs(5);
/// Moves the cursor to the top, and erases the screen.
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show what needs attention, the roll-outs, the pools, the bill, and what Tenon would do next
    Status {
        /// Show it again whenever it changes. With `-o json`, each answer is one line
        #[arg(short, long)]
        watch: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Check everything that would stop a launch, a drain or a roll-out
    #[command(after_help = "Exit status: 0, or 1 if a check found an error, or 2 if the call failed.")]
    Doctor(Common),
    /// List the nodes of all pools, how full they are, and why they stay
    Nodes {
        /// Only the nodes of this NodePool
        #[arg(long)]
        pool: Option<String>,
        #[command(flatten)]
        common: Common,
    },
    /// Show spend and idle spend, by pool, namespace, workload or any label
    Cost {
        /// Any of pool, capacity-type, instance-type, zone, node, namespace and workload, or the key of a label, with
        /// commas. A label is the pod's, or else its Namespace's, or else its node's. Write label:KEY for a key that is
        /// also one of those words
        #[arg(long, value_delimiter = ',', value_parser = cost::parse_dimension, value_name = "WHAT")]
        by: Vec<String>,
        /// How to print the answer. Without --by, CSV is by pool and namespace
        #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
        output: CostFormat,
        #[command(flatten)]
        connection: Connection,
    },
    /// Say why a pod is pending or a node is there, or the same for a whole workload or pool
    #[command(subcommand)]
    Explain(Subject),
    /// Show what applying some manifests would launch, drift and cost, without changing anything
    #[command(
        after_help = "Exit status: 0, or 1 if the change would leave a pod unschedulable, or a class or pool \
        not ready, or 2 if the call failed."
    )]
    Simulate {
        /// Manifests in YAML or JSON: files, folders, or - for standard input
        #[arg(short, long, value_name = "FILE", required = true, num_args = 1..)]
        filename: Vec<PathBuf>,
        #[command(flatten)]
        common: Common,
    },
    /// List recent decisions, with their reasons and trace ids
    Decisions {
        /// Only those about this Node, NodeClaim or NodePool
        name: Option<String>,
        /// Go on to print each new decision
        #[arg(short, long)]
        watch: bool,
        /// How many of the latest to print
        #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=5000))]
        limit: u32,
        #[command(flatten)]
        common: Common,
    },
    /// Stop launching nodes, or stop taking them away
    Pause(pause::Pause),
    /// Undo a pause or a freeze
    Resume(pause::Resume),
    /// Have a node replaced safely, within its pool's budgets
    Replace {
        /// The name of a Node or of its NodeClaim
        node: String,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(clap::Subcommand)]
pub enum Subject {
    /// Why a pod is pending
    Pod {
        /// Without a namespace, that of the kubeconfig's context is tried first, and then all others
        #[arg(value_name = "[NAMESPACE/]NAME")]
        pod: String,
        #[command(flatten)]
        common: Common,
    },
    /// Where a workload runs, what it costs, why its pods are pending, and which nodes it keeps
    Workload {
        /// A Deployment, StatefulSet, Job or any other controller of pods. It is looked for as a pod is
        #[arg(value_name = "[NAMESPACE/]NAME")]
        workload: String,
        /// Its kind, if several kinds have a workload of that name
        #[arg(long)]
        kind: Option<String>,
        #[command(flatten)]
        common: Common,
    },
    /// Whether a NodePool can launch nodes and take them away, and why its nodes stay
    #[command(alias = "nodepool")]
    Pool {
        pool: String,
        #[command(flatten)]
        common: Common,
    },
    /// Why a node was launched, and why it stays or does not finish draining
    Node {
        /// The name of a Node or of its NodeClaim
        node: String,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(clap::Args)]
pub struct Common {
    /// How to print the answer
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum CostFormat {
    #[default]
    Table,
    Json,
    Csv,
}

type Out<'a> = BufWriter<StdoutLock<'a>>;

impl Common {
    async fn connect(&self) -> anyhow::Result<Client> {
        Cluster::find(&self.connection).await?.connect().await
    }

    fn print<T: Serialize>(
        &self,
        answer: &T,
        table: impl FnOnce(&T, &mut Out) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let written = output::print(|out| match self.output {
            Format::Table => table(answer, out),
            Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(answer)?),
        });
        written.map(drop).context("cannot write the answer")
    }
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start")?;
    let outcome = runtime.block_on(call(command));
    outcome.map_err(in_words)
}

fn in_words(error: anyhow::Error) -> anyhow::Error {
    error.downcast_ref().map(describe).map_or(error, anyhow::Error::msg)
}

fn describe(status: &Status) -> String {
    match status.code() {
        Code::Unimplemented => "the admin service is older than this command, and lacks the call".into(),
        code if status.message().is_empty() => code.description().into(),
        _ => status.message().into(),
    }
}

async fn call(command: Command) -> anyhow::Result<ExitCode> {
    let mut found_trouble = false;
    match command {
        Command::Status { watch: true, common } => watch_status(&common).await?,
        Command::Status { watch: false, common } => {
            let status = common.connect().await?.get_status(api::GetStatusRequest {}).await?;
            common.print(status.get_ref(), status::status)?;
        }
        Command::Doctor(common) => {
            let diagnosis = common.connect().await?.diagnose(api::DiagnoseRequest {}).await?.into_inner();
            found_trouble = diagnosis.findings.iter().any(|found| found.severity() == api::Severity::Error);
            common.print(&diagnosis, tables::findings)?;
        }
        Command::Nodes { pool, common } => {
            let request = api::ListNodesRequest { pool: pool.unwrap_or_default() };
            common.print(common.connect().await?.list_nodes(request).await?.get_ref(), tables::nodes)?;
        }
        Command::Cost { by, output, connection } => show_cost(by, output, connection).await?,
        Command::Explain(Subject::Pod { pod, common }) => {
            let cluster = Cluster::find(&common.connection).await?;
            let (namespace, name, any_namespace) = split_name(&pod, &cluster);
            let request = api::ExplainPodRequest { namespace, name, any_namespace };
            common.print(cluster.connect().await?.explain_pod(request).await?.get_ref(), explain::pod)?;
        }
        Command::Explain(Subject::Workload { workload, kind, common }) => {
            let cluster = Cluster::find(&common.connection).await?;
            let (namespace, name, any_namespace) = split_name(&workload, &cluster);
            let request = api::ExplainWorkloadRequest {
                namespace,
                name,
                kind: kind.unwrap_or_default(),
                any_namespace,
            };
            common.print(
                cluster.connect().await?.explain_workload(request).await?.get_ref(),
                explain::workload,
            )?;
        }
        Command::Explain(Subject::Pool { pool, common }) => {
            let request = api::ExplainPoolRequest { name: pool };
            common.print(common.connect().await?.explain_pool(request).await?.get_ref(), explain::pool)?;
        }
        Command::Explain(Subject::Node { node, common }) => {
            let request = api::ExplainNodeRequest { name: node };
            common.print(common.connect().await?.explain_node(request).await?.get_ref(), explain::node)?;
        }
        Command::Simulate { filename, common } => {
            let files = input::read_texts(&filename, MAX_MANIFEST_MEBIBYTES)?;
            let files = files.into_iter().map(|(name, content)| api::ManifestFile { name, content });
            let request = api::SimulateRequest { files: files.collect() };
            let simulation = common.connect().await?.simulate(request).await?.into_inner();
            simulation.notes.iter().for_each(|note| tell("note", note));
            // A gate must not pass for want of an answer.
            let caused =
                simulation.caused.as_ref().context("the admin service is older than this command")?;
            found_trouble = !simulation.problems.is_empty() || !caused.unschedulable.is_empty();
            common.print(&simulation, tables::simulation)?;
        }
        Command::Decisions { name, watch: false, limit, common } => {
            let request = api::ListDecisionsRequest { object: name.unwrap_or_default(), limit };
            let listed = common.connect().await?.list_decisions(request).await?;
            common.print(listed.get_ref(), |listed, out| explain::decisions(&listed.decisions, out))?;
        }
        Command::Decisions { name, watch: true, limit, common } => {
            follow(api::WatchDecisionsRequest { object: name.unwrap_or_default(), limit }, &common).await?;
        }
        Command::Pause(args) => pause::pause(args).await?,
        Command::Resume(args) => pause::resume(args).await?,
        Command::Replace { node, common } => {
            let asked = common.connect().await?.replace_node(api::ReplaceNodeRequest { name: node }).await?;
            common.print(asked.get_ref(), explain::replacement)?;
        }
    }
    Ok(ExitCode::from(u8::from(found_trouble)))
}

/// The namespace, the name, and whether the namespace is only a guess.
fn split_name(text: &str, cluster: &Cluster) -> (String, String, bool) {
    match text.split_once('/') {
        Some((namespace, name)) => (namespace.to_owned(), name.to_owned(), false),
        None => (cluster.default_namespace().to_owned(), text.to_owned(), true),
    }
}

async fn show_cost(mut by: Vec<String>, format: CostFormat, connection: Connection) -> anyhow::Result<()> {
    if by.is_empty() && format == CostFormat::Csv {
        by = vec!["pool".to_owned(), "namespace".to_owned()];
    }
    let common =
        Common { output: if format == CostFormat::Json { Format::Json } else { Format::Table }, connection };
    let cost = common.connect().await?.get_cost(api::GetCostRequest { by }).await?.into_inner();
    for key in cost::unused_labels(&cost) {
        tell("note", &format!("no pod, Namespace or node has the label {key}"));
    }
    common.print(
        &cost,
        |cost, out| if format == CostFormat::Csv { cost::csv(cost, out) } else { cost::table(cost, out) },
    )
}

/// Only the first call has to succeed. An outage is when the status is most wanted, so later ones are tried again.
async fn watch_status(common: &Common) -> anyhow::Result<()> {
    let mut client = common.connect().await?;
    let mut status = client.get_status(api::GetStatusRequest {}).await?.into_inner();
    let mut shown = None;
    loop {
        if shown.as_ref() != Some(&status) {
            let is_read = output::print(|out| match common.output {
                Format::Json => writeln!(out, "{}", serde_json::to_string(&status)?),
                Format::Table => {
                    let start = if io::stdout().is_terminal() { CLEAR_SCREEN } else { "\n" };
                    writeln!(out, "{start}Since {:.0}:", jiff::Timestamp::now())?;
                    status::status(&status, out)
                }
            });
            if !is_read.context("cannot write the status")? {
                return Ok(());
            }
        }
        shown = Some(status);
        status = loop {
            tokio::time::sleep(WATCH_INTERVAL).await;
            match next_status(&mut client, common).await {
                Ok(status) => break status,
                Err(error) => {
                    tell("warning", &format!("will try again: {:#}", in_words(error)));
                    shown = None;
                }
            }
        };
    }
}

/// After a failure it connects anew, since the replica may have gone or the token run out.
async fn next_status(client: &mut Client, common: &Common) -> anyhow::Result<api::GetStatusResponse> {
    if let Ok(status) = client.get_status(api::GetStatusRequest {}).await {
        return Ok(status.into_inner());
    }
    *client = common.connect().await?;
    Ok(client.get_status(api::GetStatusRequest {}).await?.into_inner())
}

/// Prints one line for each decision. When a stream ends, it opens another, with a fresh token.
async fn follow(request: api::WatchDecisionsRequest, common: &Common) -> anyhow::Result<()> {
    let mut seen = HashSet::new();
    loop {
        let mut responses = common.connect().await?.watch_decisions(request.clone()).await?.into_inner();
        let printed_before = std::mem::take(&mut seen);
        while let Some(response) = responses.message().await? {
            let is_read = output::print(|out| {
                for decision in &response.decisions {
                    // A new stream opens with a Node's Event where the last one may have sent its claim's.
                    let api::Decision { id, kind, action, trace_id, message, .. } = decision;
                    let of_claim = format!("{action} {trace_id} {message}");
                    let was_printed =
                        printed_before.contains(id) || (kind == "Node" && printed_before.contains(&of_claim));
                    if kind == "NodeClaim" {
                        seen.insert(of_claim);
                    }
                    if seen.insert(id.clone()) && !was_printed {
                        match common.output {
                            Format::Table => explain::decision_line(decision, out)?,
                            Format::Json => writeln!(out, "{}", serde_json::to_string(decision)?)?,
                        }
                    }
                }
                Ok(())
            });
            if !is_read.context("cannot write the decisions")? {
                return Ok(());
            }
        }
    }
}
