//! The Helm chart: what it renders, and how that runs.

mod karpenter_values;
mod monitoring;
mod providers;
mod release;
mod render;

use anyhow::ensure;
use serde_json::Value;
use tempfile::NamedTempFile;
use tenon_sandbox::helm;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../helm/tenon");
const TUTORIAL_VALUES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/chart/tutorial-values.yaml");
const NAMESPACE: &str = "kube-system";
const SERVICES: [&str; 6] = ["admin", "batcher", "disruption", "interruption", "launcher", "scheduler"];

/// Runs a `helm` command on the release `tenon`, with the tutorial's values and then `values`.
async fn helm_with(command: &[&str], values: &Value) -> anyhow::Result<String> {
    let file = NamedTempFile::new()?;
    serde_json::to_writer(&file, values)?;
    let path = file.path().to_string_lossy();
    let release = ["tenon", CHART, "--namespace", NAMESPACE, "--values", TUTORIAL_VALUES, "--values", &path];
    helm(&[command, &release].concat()).await
}

/// Returns what a command prints, or fails with that.
async fn output(command: &mut tokio::process::Command) -> anyhow::Result<String> {
    let output = command.output().await?;
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{:?}: {out}{err}", command.as_std().get_args());
    Ok(out.into_owned())
}

/// The objects that `helm template` prints.
struct Rendered(Vec<Value>);

impl Rendered {
    async fn with(values: Value) -> Self {
        let yaml = helm_with(&["template"], &values).await.unwrap();
        Self(serde_saphyr::from_multiple(&yaml).unwrap())
    }

    fn all(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |object| object["kind"] == kind)
    }

    fn names(&self, kind: &str) -> Vec<&str> {
        self.all(kind).map(|object| text(&object["metadata"]["name"])).collect()
    }

    fn get(&self, kind: &str, name: &str) -> &Value {
        let found = self.all(kind).find(|object| object["metadata"]["name"] == name);
        found.unwrap_or_else(|| panic!("there is no {kind} {name}"))
    }

    fn pod(&self, component: &str) -> &Value {
        &self.get("Deployment", &format!("tenon-{component}"))["spec"]["template"]["spec"]
    }

    fn container(&self, component: &str) -> &Value {
        &self.pod(component)["containers"][0]
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// Nothing, for a list that is left out.
fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
