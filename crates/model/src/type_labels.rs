//! The labels of an instance type, stored compactly.

use std::fmt::{self, Write};
use std::ops::Index;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Labels;

/// Holds the values of most types without growing.
const USUAL_LENGTH: usize = 96;

/// A catalog has over a thousand types with much the same keys. As maps, their labels would be most of its size and of
/// the time to build it. So types can share their keys, and each keeps its values in one string.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Labels", into = "Labels")]
pub struct TypeLabels {
    keys: Arc<[String]>,
    values: String,
    entries: Vec<Entry>,
}

#[derive(Clone, Copy)]
struct Entry {
    /// An index into the keys.
    key: u32,
    /// Where its value ends. It starts where that of the entry before it ends.
    end: u32,
}

impl TypeLabels {
    /// `values` has one item for each of the `keys`, which all differ. `None` leaves the label off.
    pub fn new(keys: Arc<[String]>, values: impl IntoIterator<Item = Option<impl fmt::Display>>) -> Self {
        let (mut text, mut entries) = (String::with_capacity(USUAL_LENGTH), Vec::with_capacity(keys.len()));
        for (key, value) in (0..keys.len() as u32).zip(values) {
            if let Some(value) = value {
                // Writing to a string cannot fail.
                let _ = write!(text, "{value}");
                entries.push(Entry { key, end: text.len() as u32 });
            }
        }
        Self { keys, values: text, entries }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let position = self.entries.iter().position(|entry| self.keys[entry.key as usize] == key)?;
        Some(self.value(position))
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let entries = self.entries.iter().enumerate();
        entries.map(|(position, entry)| (self.keys[entry.key as usize].as_str(), self.value(position)))
    }

    pub fn to_map(&self) -> Labels {
        self.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    fn value(&self, position: usize) -> &str {
        let start = position.checked_sub(1).map_or(0, |before| self.entries[before].end);
        &self.values[start as usize..self.entries[position].end as usize]
    }
}

impl From<Labels> for TypeLabels {
    fn from(labels: Labels) -> Self {
        let (keys, values): (Vec<_>, Vec<_>) = labels.into_iter().unzip();
        Self::new(keys.into(), values.into_iter().map(Some))
    }
}

impl<const N: usize> From<[(String, String); N]> for TypeLabels {
    fn from(labels: [(String, String); N]) -> Self {
        Labels::from(labels).into()
    }
}

impl From<TypeLabels> for Labels {
    fn from(labels: TypeLabels) -> Self {
        labels.to_map()
    }
}

/// Panics if there is no such label, as a map does.
impl Index<&str> for TypeLabels {
    type Output = str;

    fn index(&self, key: &str) -> &str {
        self.get(key).expect("the type has no such label")
    }
}

impl PartialEq for TypeLabels {
    fn eq(&self, other: &Self) -> bool {
        self.entries.len() == other.entries.len()
            && self.iter().all(|(key, value)| other.get(key) == Some(value))
    }
}

impl fmt::Debug for TypeLabels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_values(values: [Option<&str>; 4]) -> TypeLabels {
        TypeLabels::new(["d", "c", "b", "a"].map(String::from).into(), values)
    }

    #[test]
    fn an_empty_value_is_a_label_and_a_missing_one_is_not() {
        let labels = with_values([Some("é"), None, Some(""), Some("12")]);
        let found = ["d", "c", "b", "a", "e"].map(|key| labels.get(key));
        assert_eq!(found, [Some("é"), None, Some(""), Some("12"), None]);
    }

    #[test]
    fn equal_labels_are_equal_however_they_were_built() {
        let labels = with_values([Some("1"), None, Some("23"), None]);
        assert_eq!(labels, TypeLabels::from(labels.to_map()));
        assert_ne!(labels, with_values([Some("12"), None, Some("3"), None]));
        assert_ne!(labels, with_values([Some("1"), None, Some("23"), Some("")]));
    }
}
