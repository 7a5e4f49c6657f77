//! Finds the fields of a manifest that reading it dropped, which are usually typing mistakes.

use serde_json::Value;

/// The paths that hold something in `written` and are absent from `understood`.
pub fn between(written: &Value, understood: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    collect("", written, understood, &mut paths);
    paths
}

fn collect(path: &str, written: &Value, understood: &Value, paths: &mut Vec<String>) {
    match (written, understood) {
        (Value::Object(fields), Value::Object(_)) => {
            let separator = if path.is_empty() { "" } else { "." };
            for (name, field) in fields {
                collect(&format!("{path}{separator}{name}"), field, &understood[name], paths);
            }
        }
        (Value::Array(items), Value::Array(_)) => {
            for (at, item) in items.iter().enumerate() {
                collect(&format!("{path}[{at}]"), item, &understood[at], paths);
            }
        }
        (_, Value::Null) if !is_blank(written) => paths.push(path.to_owned()),
        _ => {}
    }
}

/// Blank values of known fields are not written back either.
fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_blank),
        _ => false,
    }
}
