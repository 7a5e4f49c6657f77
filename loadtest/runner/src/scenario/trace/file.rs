//! Reads a trace: a CSV file with a row for each pod, in the format of Alibaba's `cluster-trace-gpu-v2025`.

use anyhow::{Context, ensure};
use serde::Deserialize;

/// A year. A later time is more likely a date than a time since the trace began.
const LATEST_SECOND: f64 = 366.0 * 24.0 * 3600.0;

/// Other columns are ignored.
#[derive(Deserialize)]
struct Row {
    app_name: String,
    /// In cores.
    cpu_request: f64,
    /// In GiB.
    memory_request: f64,
    gpu_request: u32,
    creation_time: Option<f64>,
    deletion_time: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Size {
    pub millicores: u64,
    pub mebibytes: u64,
    pub gpus: u32,
}

/// Times are whole seconds since the trace began.
pub(super) struct Pod {
    pub service: String,
    pub size: Size,
    /// Zero if it is older than the trace.
    pub created: u64,
    /// `None` if it outlasts the trace.
    pub deleted: Option<u64>,
}

pub(super) fn parse(text: &str) -> anyhow::Result<Vec<Pod>> {
    let mut reader = csv::ReaderBuilder::new().trim(csv::Trim::All).from_reader(text.as_bytes());
    let columns = reader.headers()?.clone();
    // Without this, a missing column of times would read as empty ones.
    for name in ["app_name", "cpu_request", "memory_request", "gpu_request", "creation_time", "deletion_time"]
    {
        ensure!(columns.iter().any(|column| column == name), "it has no column {name}");
    }
    let mut pods = Vec::new();
    for record in reader.records() {
        let record = record?;
        let line = record.position().map_or(0, csv::Position::line);
        let row: Row = record.deserialize(Some(&columns))?;
        pods.push(row.into_pod().with_context(|| format!("line {line}"))?);
    }
    Ok(pods)
}

impl Row {
    fn into_pod(self) -> anyhow::Result<Pod> {
        let amount = |column: &str, value: f64, scale: f64| {
            ensure!(value.is_finite() && value >= 0.0, "{column}: expected a number from 0, and got {value}");
            Ok((value * scale).round() as u64)
        };
        let second = |column: &str, time: f64| {
            ensure!(time <= LATEST_SECOND, "{column}: expected seconds since the trace began, up to a year");
            amount(column, time, 1.0)
        };
        let size = Size {
            millicores: amount("cpu_request", self.cpu_request, 1000.0)?,
            mebibytes: amount("memory_request", self.memory_request, 1024.0)?,
            gpus: self.gpu_request,
        };
        let created = second("creation_time", self.creation_time.unwrap_or(0.0))?;
        let deleted = self.deletion_time.map(|time| second("deletion_time", time)).transpose()?;
        ensure!(deleted.is_none_or(|deleted| created <= deleted), "the pod is deleted before it is created");
        Ok(Pod { service: self.app_name, size, created, deleted })
    }
}
