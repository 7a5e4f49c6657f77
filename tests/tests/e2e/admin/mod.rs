//! The admin API, through `grpcurl` and through each command, in one sandbox with TLS.

mod access;
mod commands;
mod port_forward;

use std::path::Path;
use std::process::Stdio;

use serde_json::Value;
use tenon_e2e::{Cluster, INFLATE, certificates, quick_settings, within_deadline};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

const FIXTURE: &str = include_str!("../../../fixtures/admin.yaml");
const POD_NAME: &str = "tenon-admin-0";

#[tokio::test(flavor = "multi_thread")]
async fn the_api_guards_itself_and_every_command_answers() {
    let (certificates, mut settings) = (certificates(), quick_settings());
    settings.boot_delay = "1s..2s".parse().unwrap();
    settings.env.insert("TLS_DIR".into(), certificates.path().to_str().unwrap().into());
    settings.env.insert("POD_NAME".into(), POD_NAME.into());
    let mut cluster = Cluster::start_with(settings).await;
    cluster.apply(FIXTURE).await;
    cluster.apply(&inflate(2)).await;

    let api = access::Api::find(&cluster, &certificates.path().join("ca.crt")).await;
    access::grpcurl_lists_and_calls_and_strangers_are_refused(&api).await;
    port_forward::reaches_the_pod_and_verifies_it(&cluster, &api).await;

    cluster.wait_until_running("inflate", 2).await;
    commands::status_nodes_and_cost_agree(&cluster).await;
    commands::simulations_change_nothing(&cluster).await;
    commands::pods_and_nodes_are_explained(&cluster).await;
    commands::a_paused_pool_holds_a_replacement_up(&cluster).await;
    commands::a_freeze_is_set_shown_and_lifted(&cluster).await;
    commands::a_stuck_drain_is_found_with_one_command(&cluster).await;
    commands::the_doctor_finds_every_fault_at_once(&cluster).await;
    commands::shadow_mode_shows_and_refuses(&mut cluster).await;
}

fn inflate(replicas: usize) -> String {
    INFLATE.replace("replicas: 0", &format!("replicas: {replicas}"))
}

/// How a program ended.
#[derive(Debug)]
struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Run {
    async fn of(mut command: Command, input: &str) -> Self {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
        let output = within_deadline("the command ends", child.wait_with_output()).await.unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        // Shown if the test fails, or with `--nocapture`.
        println!("$ {:?}\n{stdout}{stderr}", command.as_std().get_args().take(3).collect::<Vec<_>>());
        Self { code: output.status.code().unwrap(), stdout, stderr }
    }

    /// Asserts the exit status, and that it printed each of these.
    #[track_caller]
    fn expect(&self, code: i32, texts: &[&str]) {
        assert_eq!(self.code, code, "{self:?}");
        for text in texts {
            assert!(self.stdout.contains(text) || self.stderr.contains(text), "no {text:?} in {self:?}");
        }
    }

    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON in {self:?}"))
    }
}

/// `tenon`, with arguments that are split at spaces.
fn command(kubeconfig: &Path, args: &str) -> Command {
    let mut command = tenon_sandbox::tenon().unwrap();
    command.args(args.split_whitespace()).env("KUBECONFIG", kubeconfig);
    command
}

async fn tenon(cluster: &Cluster, args: &str) -> Run {
    Run::of(command(cluster.control_plane().kubeconfig(), args), "").await
}
