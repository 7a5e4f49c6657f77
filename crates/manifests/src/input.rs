//! From paths to untyped objects.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::Value;
use serde_saphyr::UserMessageFormatter;
use serde_saphyr::budget::BudgetBreach;
use walkdir::{DirEntry, WalkDir};

/// For all files together. That is a dump of some 25,000 pods.
const MAX_MEBIBYTES: usize = 256;
/// The schemas inside CustomResourceDefinitions are the deepest that people bring, at about 40.
const MAX_DEPTH: usize = 100;
/// How many more values than bytes a YAML file may come to once its aliases are expanded.
const MAX_ALIASED_VALUES: usize = 100_000;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// One Kubernetes object.
pub struct Document {
    pub file: Arc<str>,
    /// Its place among the file's objects, from 1.
    pub number: usize,
    pub value: Value,
}

pub fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<Document>> {
    parse_texts(read_texts(paths, MAX_MEBIBYTES)?)
}

/// The name and the text of each file, which may come to `max_mebibytes` together.
pub fn read_texts(paths: &[PathBuf], max_mebibytes: usize) -> anyhow::Result<Vec<(String, String)>> {
    let mut texts = Vec::new();
    let mut bytes_left = max_mebibytes << 20;
    for path in paths {
        for path in files_under(path)? {
            let file =
                if is_stdin(&path) { "standard input".into() } else { path.to_string_lossy().into_owned() };
            let bytes = read_decoded(&path, bytes_left + 1).with_context(|| file.clone())?;
            let left = bytes_left.checked_sub(bytes.len());
            bytes_left =
                left.with_context(|| format!("{file}: the input is larger than {max_mebibytes} MiB"))?;
            texts.push((file, String::from_utf8_lossy(&bytes).into_owned()));
        }
    }
    Ok(texts)
}

/// Takes the name and the text of each file.
pub fn parse_texts(files: impl IntoIterator<Item = (String, String)>) -> anyhow::Result<Vec<Document>> {
    let mut documents = Vec::new();
    for (file, text) in files {
        let file = Arc::<str>::from(file);
        let numbered =
            parse(text.trim_start_matches('\u{feff}')).with_context(|| file.clone())?.into_iter().zip(1..);
        documents.extend(numbered.map(|(value, number)| Document { file: file.clone(), number, value }));
    }
    ensure!(!documents.is_empty(), "the input holds no Kubernetes objects");
    Ok(documents)
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn files_under(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if is_stdin(path) || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let is_hidden =
        |entry: &DirEntry| entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = Vec::new();
    for entry in WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(|entry| !is_hidden(entry)) {
        let file = entry.with_context(|| format!("cannot list {}", path.display()))?.into_path();
        let extension = file.extension().unwrap_or_default();
        if EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) && !file.is_dir() {
            files.push(file);
        }
    }
    ensure!(!files.is_empty(), "{}: the folder has no .yaml, .yml or .json file", path.display());
    Ok(files)
}

fn read_decoded(path: &Path, most_bytes: usize) -> anyhow::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let decoded = DecodeReaderBytesBuilder::new().strip_bom(true).build(source);
    let mut bytes = Vec::new();
    decoded.take(most_bytes as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn parse(text: &str) -> anyhow::Result<Vec<Value>> {
    // YAML covers JSON, except for the objects in a row that `jq` and repeated `kubectl get -o json` print.
    let as_json: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(text).into_iter().collect();
    let mut objects = Vec::new();
    for document in as_json.or_else(|_| parse_yaml(text))? {
        unpack(document, &mut objects)?;
    }
    Ok(objects)
}

fn parse_yaml(text: &str) -> anyhow::Result<Vec<Value>> {
    let most = text.len() + MAX_ALIASED_VALUES;
    let options = serde_saphyr::options! {
        emit_comments: false,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: most,
            max_events: 2 * most,
            max_documents: most,
            max_aliases: most,
            max_anchors: most,
            max_merge_keys: most,
            max_total_scalar_bytes: MAX_MEBIBYTES << 20,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| explain(&error))
}

fn explain(error: &serde_saphyr::Error) -> anyhow::Error {
    let line = error.location().map(|at| format!("line {}: ", at.line())).unwrap_or_default();
    match (error.original_error(), error.budget_breach()) {
        (_, Some(BudgetBreach::Depth { .. })) => {
            anyhow!("{line}values are nested more than {MAX_DEPTH} deep")
        }
        // The size of the text bounds everything else, so only aliases can exceed another budget.
        (_, Some(_)) | (serde_saphyr::Error::AliasReplayLimitExceeded { .. }, _) => {
            anyhow!("{line}aliases add more than {MAX_ALIASED_VALUES} values or {MAX_MEBIBYTES} MiB")
        }
        _ => anyhow!(error.render_with_formatter(&UserMessageFormatter)),
    }
}

/// Adds the objects that a document stands for: itself, or the items of a list.
fn unpack(mut document: Value, objects: &mut Vec<Value>) -> anyhow::Result<()> {
    let item_kind = document["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).map(str::to_owned);
    match (&mut document, item_kind) {
        (Value::Null, _) => {}
        (Value::Object(fields), _) if fields.is_empty() => {}
        (Value::Object(list), Some(kind)) if list.get("items").is_some_and(Value::is_array) => {
            let mut items = list.remove("items").unwrap_or_default();
            // The API server leaves the type out of the items of a PodList and its like.
            for item in items.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
                if !kind.is_empty() && !item.contains_key("kind") {
                    item.insert("kind".into(), kind.as_str().into());
                    item.insert("apiVersion".into(), list.get("apiVersion").cloned().unwrap_or_default());
                }
            }
            unpack(items, objects)?;
        }
        (Value::Object(_), _) => objects.push(document),
        (Value::Array(items), _) => items.drain(..).try_for_each(|item| unpack(item, objects))?,
        _ => {
            bail!("object {}: a Kubernetes object has fields such as apiVersion and kind", objects.len() + 1)
        }
    }
    Ok(())
}
