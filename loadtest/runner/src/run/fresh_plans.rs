//! What `tenon plan` would buy for a scenario's manifests, on an empty cluster.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tenon_sandbox::tools;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FreshPlan {
    pub nodes: Vec<IgnoredAny>,
    pub price_per_hour: f64,
}

/// Blocks until the binary `tenon` has planned.
pub(super) fn plan<'a>(
    tenon: &Path,
    manifests: impl Iterator<Item = &'a Value>,
) -> anyhow::Result<FreshPlan> {
    let mut file = tempfile::NamedTempFile::new()?;
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(manifests)});
    file.write_all(list.to_string().as_bytes())?;
    let output =
        tools::command(tenon).into_std().args(["plan", "-o", "json", "-f"]).arg(file.path()).output()?;
    ensure!(output.status.success(), "tenon plan failed: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).context("cannot read the output of tenon plan")
}
