//! What is kept of the objects of one kind, where the index does not keep enough.

use std::collections::BTreeMap;

use kube::runtime::watcher::Event;
use kube::{Resource, ResourceExt};

#[derive(Debug, Clone)]
pub struct Mirror<V> {
    entries: BTreeMap<String, V>,
    /// A list in progress. It replaces the entries when it ends, because the watch may have missed deletions.
    relist: BTreeMap<String, V>,
    synced: bool,
}

impl<V> Default for Mirror<V> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), relist: BTreeMap::new(), synced: false }
    }
}

impl<V> Mirror<V> {
    /// Keeps what `read` makes of the object, if anything, under its name or its `namespace/name`.
    pub fn fold<K: Resource>(&mut self, event: &Event<K>, read: impl FnOnce(&K) -> Option<V>) {
        let put = |entries: &mut BTreeMap<String, V>, object: &K, value: Option<V>| {
            let namespace = object.namespace().map(|namespace| namespace + "/").unwrap_or_default();
            let key = namespace + &object.name_any();
            match value {
                Some(value) => entries.insert(key, value),
                None => entries.remove(&key),
            };
        };
        match event {
            Event::Apply(object) => put(&mut self.entries, object, read(object)),
            Event::Delete(object) => put(&mut self.entries, object, None),
            Event::Init => self.relist.clear(),
            Event::InitApply(object) => put(&mut self.relist, object, read(object)),
            Event::InitDone => {
                self.entries = std::mem::take(&mut self.relist);
                self.synced = true;
            }
        }
    }

    pub fn entries(&self) -> &BTreeMap<String, V> {
        &self.entries
    }

    pub fn is_synced(&self) -> bool {
        self.synced
    }
}
