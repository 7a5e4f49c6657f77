//! The objects of an input, each in its latest version, before their fields are read.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use indexmap::IndexMap;

use super::Notes;
use super::input::{self, Document, Kept};
use super::untyped::{Compact, Untyped};

/// Keeps only about a kilobyte of each object, so the dump of a large cluster fits.
#[derive(Default)]
pub struct Objects {
    /// By group, kind and name. An object without a name has its serial number there too.
    latest: IndexMap<String, Untyped>,
    added: usize,
}

impl Objects {
    pub fn add_files(&mut self, paths: &[PathBuf], notes: &mut Notes) -> anyhow::Result<()> {
        input::stream_files(paths, |file, objects| {
            let file = Arc::<str>::from(file);
            let mut numbered = objects.into_iter().zip(1..);
            numbered.try_for_each(|(object, number)| self.insert(object, &file, number, notes))
        })
    }

    pub fn add(&mut self, document: Document, notes: &mut Notes) -> anyhow::Result<()> {
        self.insert(Compact::keep(document.value, Vec::new()), &document.file, document.number, notes)
    }

    /// Of an object that is given twice, the later version wins, as with `kubectl apply`.
    fn insert(
        &mut self,
        object: Compact,
        file: &Arc<str>,
        number: usize,
        notes: &mut Notes,
    ) -> anyhow::Result<()> {
        let object = Untyped::identify(object, file.clone(), number, self.added);
        let object = object.with_context(|| format!("{file}: object {number}"))?;
        let mut identity = format!("{} {} {}", object.group(), object.kind, object.full_name());
        if !object.has_name() {
            identity += &self.added.to_string();
        }
        self.added += 1;
        let (at, earlier) = self.latest.insert_full(identity, object);
        if let Some(earlier) = earlier.filter(|earlier| !earlier.is_same_as(&self.latest[at])) {
            notes.insert(format!("{}: replaces the one in {}", self.latest[at].label(), earlier.file));
        }
        Ok(())
    }

    pub(crate) fn into_latest(self) -> impl Iterator<Item = Untyped> {
        self.latest.into_values()
    }
}
