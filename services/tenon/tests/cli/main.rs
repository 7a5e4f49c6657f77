//! The `tenon` binary, run as a user runs it.

#![expect(clippy::unwrap_used, reason = "a failed helper fails its test")]

mod bad_input;
mod consolidating;
mod kinds;
mod live;
mod prices;
mod properties;
mod proxy;
mod reading;
mod reference;
mod savings;
mod scenarios;

use std::io::Write;
use std::process::{Command, Output, Stdio};

use serde_json::Value;

const POOL: &str = "\
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.xlarge]}
";

/// Three pods that fill one c5.xlarge.
const WEB: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  template:
    spec:
      containers:
        - name: app
          resources:
            requests: {cpu: 1}
";

fn documents(each: &[&str]) -> String {
    each.join("---\n")
}

/// The binary, with none of the caller's settings and no way to a cloud.
fn tenon() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenon"));
    command.env_clear().envs([
        ("AWS_ACCESS_KEY_ID", "dummy"),
        ("AWS_SECRET_ACCESS_KEY", "dummy"),
        ("AWS_REGION", "us-east-1"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:9"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ]);
    command
}

fn plan_command() -> Command {
    let mut command = tenon();
    command.arg("plan").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Plans what is piped in, as JSON.
fn plan(input: impl AsRef<[u8]>) -> Output {
    plan_with(input, &["-o", "json"])
}

fn plan_with(input: impl AsRef<[u8]>, flags: &[&str]) -> Output {
    let mut child = plan_command().args(["-f", "-"]).args(flags).spawn().unwrap();
    // It stops reading at the first fault.
    _ = child.stdin.take().unwrap().write_all(input.as_ref());
    child.wait_with_output().unwrap()
}

fn stdout(output: &Output) -> String {
    String::from_utf8(output.stdout.clone()).unwrap()
}

fn stderr(output: &Output) -> String {
    String::from_utf8(output.stderr.clone()).unwrap()
}

/// Nearly every small example has a workload without a PodDisruptionBudget.
fn without_warnings(output: &Output) -> String {
    stderr(output).split_inclusive('\n').filter(|line| !line.starts_with("warning: ")).collect()
}

/// The printed plan, without the one field that differs from run to run.
fn report(output: &Output) -> Value {
    let mut report: Value = serde_json::from_slice(&output.stdout).map_err(|_| stderr(output)).unwrap();
    let solve_seconds = report.as_object_mut().unwrap().remove("solveSeconds").unwrap();
    assert!(solve_seconds.is_f64());
    report
}
