//! From paths to untyped objects.

mod stream;
mod visit;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

pub(crate) use self::visit::{ItemType, Kept};

/// For all the files that are streamed. The largest cluster that Kubernetes supports is about 5 GiB as JSON.
const MAX_GIBIBYTES: u64 = 16;
const MAX_BYTES: u64 = MAX_GIBIBYTES << 30;
/// Each takes a kilobyte or more of memory.
const MAX_OBJECTS: usize = 1_000_000;
/// For all the files whose objects are kept whole.
const MAX_WHOLE_MEBIBYTES: usize = 256;
const ADVICE: &str = "dump only the kinds that planning uses, or let `tenon plan --consolidate` read them from \
    the cluster";

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// One Kubernetes object.
pub struct Document {
    pub file: Arc<str>,
    /// Its place among the file's objects, from 1.
    pub number: usize,
    pub value: Value,
}

/// Keeps every field. [`crate::Objects`] reads a dump in far less memory.
pub fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<Document>> {
    parse_texts(read_texts(paths, MAX_WHOLE_MEBIBYTES)?)
}

/// The name and the text of each file, which may come to `max_mebibytes` together.
pub fn read_texts(paths: &[PathBuf], max_mebibytes: usize) -> anyhow::Result<Vec<(String, String)>> {
    let mut texts = Vec::new();
    let mut bytes_left = max_mebibytes << 20;
    for path in files(paths)? {
        let file = name_of(&path);
        let mut bytes = Vec::new();
        let read = open(&path).and_then(|text| text.take(bytes_left as u64 + 1).read_to_end(&mut bytes));
        let left = bytes_left.checked_sub(read.with_context(|| file.clone())?);
        bytes_left = left.with_context(|| format!("{file}: the input is larger than {max_mebibytes} MiB"))?;
        texts.push((file, String::from_utf8_lossy(&bytes).into_owned()));
    }
    Ok(texts)
}

/// Takes the name and the text of each file.
pub fn parse_texts(files: impl IntoIterator<Item = (String, String)>) -> anyhow::Result<Vec<Document>> {
    let mut documents = Vec::new();
    for (file, text) in files {
        let file = Arc::<str>::from(file);
        let values = stream::objects::<Value>(&mut text.trim_start_matches('\u{feff}').as_bytes());
        let numbered = values.with_context(|| file.clone())?.into_iter().zip(1..);
        documents.extend(numbered.map(|(value, number)| Document { file: file.clone(), number, value }));
    }
    ensure_some(documents.len())?;
    Ok(documents)
}

/// Hands over the name of each file, and what is kept of its objects. No file is ever in memory as a whole.
pub(crate) fn stream_files<T: Kept>(
    paths: &[PathBuf],
    mut take: impl FnMut(&str, Vec<T>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let too_large = || format!("the input is larger than {MAX_GIBIBYTES} GiB: {ADVICE}");
    let files = files(paths)?;
    // A pipe has no size, so it is counted as it is read.
    let sizes = files.iter().filter_map(|path| path.metadata().ok()).map(|metadata| metadata.len());
    ensure!(sizes.fold(0, u64::saturating_add) <= MAX_BYTES, too_large());

    let (mut bytes_left, mut count) = (MAX_BYTES + 1, 0);
    for path in files {
        let file = name_of(&path);
        let mut text = open(&path).with_context(|| file.clone())?.take(bytes_left);
        let objects = stream::objects(&mut text);
        bytes_left = text.limit();
        ensure!(bytes_left > 0, too_large());
        let objects = objects.with_context(|| file.clone())?;
        count += objects.len();
        ensure_not_too_many(count)?;
        take(&file, objects)?;
    }
    ensure_some(count)
}

fn ensure_some(objects: usize) -> anyhow::Result<()> {
    ensure!(objects > 0, "the input holds no Kubernetes objects");
    Ok(())
}

fn ensure_not_too_many(objects: usize) -> anyhow::Result<()> {
    ensure!(objects <= MAX_OBJECTS, "the input has more than {MAX_OBJECTS} objects: {ADVICE}");
    Ok(())
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// As messages name a file.
pub fn name_of(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.to_string_lossy().into_owned() }
}

fn files(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        files.extend(files_under(path)?);
    }
    Ok(files)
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

/// Yields valid UTF-8, with a replacement character for what is not.
fn open(path: &Path) -> io::Result<impl Read + use<>> {
    let source: Box<dyn Read> =
        if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut decoder = DecodeReaderBytesBuilder::new();
    Ok(decoder.encoding(Some(encoding_rs::UTF_8)).bom_override(true).strip_bom(true).build(source))
}
