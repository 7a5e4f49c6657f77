//! Reads a stream of JSON or YAML documents.

use std::io::{BufReader, Read};

use anyhow::{anyhow, bail, ensure};
use serde::de::IgnoredAny;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, UserMessageFormatter};

use super::visit::{Found, Kept, SIZE_OF_A_VALUE};
use super::{MAX_BYTES, ensure_not_too_many};

/// This much of a file decides whether it is JSON.
const HEAD_BYTES: usize = 4 << 20;
/// The schemas inside CustomResourceDefinitions are the deepest that people bring, at about 40.
const MAX_DEPTH: usize = 100;
/// How many more values than bytes a YAML file may come to once its aliases are expanded.
const MAX_ALIASED_VALUES: usize = 250_000;
const ALIASES_TOO_LARGE: &str = "aliases expand to far more than the file itself holds";

pub fn objects<T: Kept>(text: &mut dyn Read) -> anyhow::Result<Vec<T>> {
    let mut head = Vec::new();
    Read::take(&mut *text, HEAD_BYTES as u64).read_to_end(&mut head)?;
    let most_bytes = if head.len() < HEAD_BYTES { head.len() } else { MAX_BYTES as usize };
    let most_values = most_bytes + MAX_ALIASED_VALUES;

    let mut whole = BufReader::new(head.as_slice().chain(text));
    // YAML covers JSON, but is slower, and lacks the objects in a row that `jq` and repeated `kubectl get` print.
    if is_start_of_json(&head) {
        let documents = serde_json::Deserializer::from_reader(whole).into_iter();
        collect(documents.map(|document| Ok(document?)), most_values)
    } else {
        let documents = serde_saphyr::read_with_options(&mut whole, yaml_options(most_values));
        collect(documents.map(|document| document.map_err(|error| explain(&error))), most_values)
    }
}

fn is_start_of_json(head: &[u8]) -> bool {
    let mut documents = serde_json::Deserializer::from_slice(head).into_iter::<IgnoredAny>();
    documents.find_map(Result::err).is_none_or(|error| error.is_eof())
}

fn collect<T>(
    documents: impl Iterator<Item = anyhow::Result<Found<T>>>,
    most_values: usize,
) -> anyhow::Result<Vec<T>> {
    let (mut objects, mut size) = (Vec::new(), 0);
    for found in documents {
        let found = found?;
        if let Some((at, fault)) = found.fault {
            bail!("object {}: {fault}", objects.len() + at + 1);
        }
        // The parser's own limits start afresh with each document.
        size += found.size;
        ensure!(size / SIZE_OF_A_VALUE <= most_values, ALIASES_TOO_LARGE);
        objects.extend(found.objects);
        ensure_not_too_many(objects.len())?;
    }
    Ok(objects)
}

/// As kubectl reads YAML: `0755` is octal, `yes` is true, `1e999` is text, and a key may be given twice.
fn yaml_options(most_values: usize) -> serde_saphyr::Options {
    serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        block_scalar_indent_at_least_one: true,
        emit_comments: false,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_reader_input_bytes: None,
            max_depth: MAX_DEPTH,
            max_nodes: most_values,
            max_events: 2 * most_values,
            max_documents: most_values,
            max_aliases: most_values,
            max_anchors: most_values,
            max_merge_keys: most_values,
            max_total_scalar_bytes: SIZE_OF_A_VALUE * most_values,
            enforce_alias_anchor_ratio: false,
        },
    }
}

fn explain(error: &serde_saphyr::Error) -> anyhow::Error {
    let line = error.location().map(|at| format!("line {}: ", at.line())).unwrap_or_default();
    match (error.original_error(), error.budget_breach()) {
        (_, Some(BudgetBreach::Depth { .. })) => {
            anyhow!("{line}values are nested more than {MAX_DEPTH} deep")
        }
        // The size of the text bounds everything else, so only aliases can exceed another budget.
        (_, Some(_)) | (serde_saphyr::Error::AliasReplayLimitExceeded { .. }, _) => {
            anyhow!("{line}{ALIASES_TOO_LARGE}")
        }
        _ => anyhow!(error.render_with_formatter(&UserMessageFormatter)),
    }
}
