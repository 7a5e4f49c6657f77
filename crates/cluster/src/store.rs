//! What is kept of the objects of one kind, as their watch reports them.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use kube::runtime::watcher::Event;
use kube::{Resource, ResourceExt};

use crate::{FieldError, SetAside};

pub(crate) type Key = Arc<str>;

/// An entry that now differs. What replaced `old`, if anything, is in the store.
pub(crate) struct Change<V> {
    pub key: Key,
    pub old: Option<V>,
}

#[derive(Debug, Clone)]
pub(crate) struct Store<V> {
    current: Contents<V>,
    /// A list in progress. It replaces `current` when it ends, because the watch may have missed deletions.
    relist: Option<Contents<V>>,
    synced: bool,
}

#[derive(Debug, Clone)]
struct Contents<V> {
    entries: BTreeMap<Key, V>,
    set_aside: BTreeMap<Key, SetAside>,
}

/// `None` for an object that is of no interest.
type Reading<V> = Result<Option<V>, SetAside>;

impl<V> Default for Store<V> {
    fn default() -> Self {
        Self { current: Contents::default(), relist: None, synced: false }
    }
}

impl<V> Default for Contents<V> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), set_aside: BTreeMap::new() }
    }
}

impl<V> Contents<V> {
    fn put(&mut self, key: Key, reading: Reading<V>) -> Option<V> {
        self.set_aside.remove(&key);
        match reading {
            Ok(Some(entry)) => self.entries.insert(key, entry),
            Ok(None) => self.entries.remove(&key),
            Err(fault) => {
                self.set_aside.insert(key.clone(), fault);
                self.entries.remove(&key)
            }
        }
    }
}

impl<V: PartialEq> Store<V> {
    /// Folds in an event, and keeps the object under its [`qualified_name`].
    pub fn fold<K: Resource<DynamicType = ()>>(
        &mut self,
        event: Event<K>,
        read: impl FnOnce(&K) -> Result<V, FieldError>,
    ) -> Vec<Change<V>> {
        self.fold_by(event, qualified_name, |object| read(object).map(Some))
    }

    /// Like [`Self::fold`], with a key of the caller's choice and a `read` that may pass an object over.
    pub fn fold_by<K: Resource<DynamicType = ()>>(
        &mut self,
        event: Event<K>,
        key: impl Fn(&K) -> String,
        read: impl FnOnce(&K) -> Result<Option<V>, FieldError>,
    ) -> Vec<Change<V>> {
        let reading = |object: &K| {
            read(object).map_err(|error| SetAside {
                kind: K::kind(&()).into_owned(),
                name: qualified_name(object),
                error,
            })
        };
        match event {
            Event::Apply(object) => self.update(key(&object).into(), reading(&object)),
            Event::Delete(object) => self.update(key(&object).into(), Ok(None)),
            Event::Init => {
                self.relist = Some(Contents::default());
                Vec::new()
            }
            Event::InitApply(object) => {
                self.relist.get_or_insert_default().put(key(&object).into(), reading(&object));
                Vec::new()
            }
            Event::InitDone => self.swap(),
        }
    }

    fn update(&mut self, key: Key, reading: Reading<V>) -> Vec<Change<V>> {
        let old = self.current.put(key.clone(), reading);
        if old.as_ref() == self.get(&key) { Vec::new() } else { vec![Change { key, old }] }
    }

    fn swap(&mut self) -> Vec<Change<V>> {
        self.synced = true;
        let before = std::mem::replace(&mut self.current, self.relist.take().unwrap_or_default()).entries;
        let added = self.current.entries.keys().filter(|key| !before.contains_key(*key));
        let mut changes: Vec<_> = added.map(|key| Change { key: key.clone(), old: None }).collect();
        let altered = before.into_iter().filter(|(key, old)| self.get(key) != Some(old));
        changes.extend(altered.map(|(key, old)| Change { key, old: Some(old) }));
        changes
    }

    pub fn get(&self, key: &str) -> Option<&V> {
        self.current.entries.get(key)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut V> {
        self.current.entries.get_mut(key)
    }

    pub fn entry(&self, key: &str) -> Option<(&Key, &V)> {
        self.current.entries.get_key_value(key)
    }

    /// In the order of their keys.
    pub fn iter(&self) -> impl Iterator<Item = (&Key, &V)> {
        self.current.entries.iter()
    }

    /// For a store that keeps objects under their [`qualified_name`].
    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = (&Key, &V)> + use<'_, V> {
        // `0` is the character after `/`.
        let (first, end) = (format!("{namespace}/"), format!("{namespace}0"));
        self.current.entries.range::<str, _>((Bound::Included(&*first), Bound::Excluded(&*end)))
    }

    /// Whether a change touches what `same` compares. An entry that comes or goes always does.
    pub fn differs(&self, change: &Change<V>, same: impl Fn(&V, &V) -> bool) -> bool {
        !change.old.as_ref().zip(self.get(&change.key)).is_some_and(|(old, new)| same(old, new))
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.current.entries.values()
    }

    pub fn set_aside(&self) -> impl Iterator<Item = &SetAside> {
        self.current.set_aside.values()
    }

    /// Whether a first full list has arrived.
    pub fn is_synced(&self) -> bool {
        self.synced
    }
}

/// `namespace/name`, or the name alone for an object without a namespace.
pub(crate) fn qualified_name<K: Resource>(object: &K) -> String {
    match &object.meta().namespace {
        Some(namespace) => format!("{namespace}/{}", object.name_any()),
        None => object.name_any(),
    }
}
