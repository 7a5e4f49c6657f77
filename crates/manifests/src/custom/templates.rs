//! Finds the pod templates in the spec of any kind, by the conventions that most operators follow.

use serde_json::Value;

use super::{Part, count};

/// The keys that say how many pods the templates beside or below them make.
const COUNTS: [&str; 4] = ["replicas", "count", "instances", "minReplicas"];

pub fn find(spec: &Value) -> anyhow::Result<Vec<Part>> {
    let mut parts = Vec::new();
    search(spec, "spec", "main", None, &mut parts)?;
    Ok(parts)
}

pub fn is_pod_template(value: &Value) -> bool {
    value["spec"]["containers"].is_array()
}

/// `name` and `replicas` are the nearest ones above `value`.
fn search(
    value: &Value,
    field: &str,
    name: &str,
    replicas: Option<u32>,
    parts: &mut Vec<Part>,
) -> anyhow::Result<()> {
    if let Value::Array(items) = value {
        for (at, item) in items.iter().enumerate() {
            search(item, &format!("{field}[{at}]"), item["name"].as_str().unwrap_or(name), replicas, parts)?;
        }
    }
    let Value::Object(fields) = value else { return Ok(()) };

    let own = COUNTS.iter().find(|key| value[**key].is_number()).map(|key| count(value, field, key));
    let mut replicas = own.transpose()?.flatten().or(replicas);
    if let Some(parallelism) = value["parallelism"].as_u64() {
        replicas = times(replicas, parallelism.min(value["completions"].as_u64().unwrap_or(u64::MAX)));
    }
    for (key, child) in fields {
        let (field, lower_case) = (format!("{field}.{key}"), key.to_lowercase());
        let stem = lower_case.trim_end_matches("spec").trim_end_matches("template").trim_end_matches("pod");
        let name = if stem.is_empty() { name } else { stem };
        if !(lower_case.contains("template") && is_pod_template(child)) {
            search(child, &field, name, replicas, parts)?;
        } else if let Some(size) = value["size"].as_u64().filter(|_| key == "workerTemplate") {
            // Each replica of a LeaderWorkerSet is a group of this size, with its leader.
            let workers = size.saturating_sub(fields.contains_key("leaderTemplate").into());
            parts.push(Part::read(name, field, times(replicas, workers), child)?);
        } else {
            parts.push(Part::read(name, field, replicas, child)?);
        }
    }
    Ok(())
}

fn times(replicas: Option<u32>, factor: u64) -> Option<u32> {
    Some(replicas.unwrap_or(1).saturating_mul(factor.try_into().unwrap_or(u32::MAX)))
}
