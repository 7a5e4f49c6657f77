//! The current objects, and the indexes that find them.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use itertools::Itertools;

use super::Kind;
use crate::object::{Key, Object};
use crate::selector::Selector;

type Objects = BTreeMap<Key, Arc<Object>>;

pub(crate) struct Change {
    pub old: Option<Arc<Object>>,
    /// After a removal, its last state.
    pub object: Arc<Object>,
    pub is_removal: bool,
}

impl Change {
    /// Whether the object came, went, or changed in this respect.
    pub fn affects<'a, T: PartialEq>(&'a self, aspect: impl Fn(&'a Object) -> T) -> bool {
        self.is_removal || self.old.as_ref().is_none_or(|old| aspect(old) != aspect(&self.object))
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Index {
    Kind(Kind),
    PodsOnNode(String),
    PodsWithLabel(String, String),
}

#[derive(Default)]
pub(crate) struct Store {
    version: u64,
    indexes: HashMap<Index, Objects>,
    by_uid: HashMap<String, Arc<Object>>,
    /// By the owner's UID, and then by their own.
    dependents: HashMap<String, BTreeMap<String, Arc<Object>>>,
}

impl Store {
    /// Rises by one with each change.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn get(&self, kind: Kind, key: &Key) -> Option<Arc<Object>> {
        self.indexes.get(&Index::Kind(kind))?.get(key).cloned()
    }

    pub fn by_uid(&self, uid: &str) -> Option<&Arc<Object>> {
        self.by_uid.get(uid)
    }

    pub fn controller_of(&self, object: &Object) -> Option<&Arc<Object>> {
        self.by_uid(&object.controller()?.uid)
    }

    pub fn everything(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.by_uid.values().sorted_by_key(|object| &object.uid)
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        self.indexed(Index::Kind(kind))
    }

    pub fn in_namespace<'a>(
        &'a self,
        kind: Kind,
        namespace: &'a str,
    ) -> impl Iterator<Item = &'a Arc<Object>> {
        let objects = self.indexes.get(&Index::Kind(kind)).into_iter();
        let onwards = objects.flat_map(|objects| objects.range(Key::new(namespace, "")..));
        onwards.take_while(move |(key, _)| key.namespace == namespace).map(|(_, object)| object)
    }

    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        self.indexed(Index::PodsOnNode(node.to_owned()))
    }

    pub fn select_pods(&self, namespace: &str, selector: &Selector) -> Vec<Arc<Object>> {
        let labels = selector.0.iter().filter_map(|requirement| {
            Some(Index::PodsWithLabel(requirement.key().to_owned(), requirement.only_value()?.to_owned()))
        });
        let narrowest = labels.min_by_key(|index| self.indexes.get(index).map_or(0, Objects::len));
        let pods = self.indexed(narrowest.unwrap_or(Index::Kind(Kind::Pod)));
        pods.filter(|pod| pod.key.namespace == namespace && selector.matches(&pod.labels)).cloned().collect()
    }

    /// The PodDisruptionBudgets that select a pod.
    pub fn budgets_of<'a>(&'a self, pod: &'a Object) -> impl Iterator<Item = &'a Arc<Object>> {
        let budgets = self.in_namespace(Kind::PodDisruptionBudget, &pod.key.namespace);
        budgets.filter(|budget| budget.selector().matches(&pod.labels))
    }

    pub fn dependents(&self, owner_uid: &str) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        self.dependents.get(owner_uid).into_iter().flat_map(BTreeMap::values)
    }

    pub fn count_dependents(&self, owner_uid: &str) -> usize {
        self.dependents.get(owner_uid).map_or(0, BTreeMap::len)
    }

    pub fn owned(&self, owner_uid: &str, kind: Kind) -> Vec<Arc<Object>> {
        self.dependents(owner_uid).filter(|object| object.kind == kind).cloned().collect()
    }

    fn indexed(&self, index: Index) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        self.indexes.get(&index).into_iter().flat_map(Objects::values)
    }

    pub(super) fn apply(&mut self, change: &Change) {
        self.version += 1;
        // Otherwise the new version just takes the old one's places.
        if let Some(old) = &change.old
            && change.affects(|it| (&it.labels, &it.node, &it.owners))
        {
            self.by_uid.remove(&old.uid);
            indexes_of(old).for_each(|index| remove(&mut self.indexes, &index, &old.key));
            old.owners.iter().for_each(|owner| remove(&mut self.dependents, &owner.uid, &old.uid));
        }
        if change.is_removal {
            return;
        }
        let object = &change.object;
        self.by_uid.insert(object.uid.clone(), object.clone());
        for index in indexes_of(object) {
            self.indexes.entry(index).or_default().insert(object.key.clone(), object.clone());
        }
        for owner in &object.owners {
            self.dependents.entry(owner.uid.clone()).or_default().insert(object.uid.clone(), object.clone());
        }
    }
}

fn indexes_of(object: &Object) -> impl Iterator<Item = Index> {
    let labels = object.labels.iter().filter(|_| object.kind == Kind::Pod);
    let labels = labels.map(|(key, value)| Index::PodsWithLabel(key.clone(), value.clone()));
    let node = (!object.node.is_empty()).then(|| Index::PodsOnNode(object.node.clone()));
    labels.chain(node).chain([Index::Kind(object.kind)])
}

fn remove<G: Eq + Hash, K: Ord>(groups: &mut HashMap<G, BTreeMap<K, Arc<Object>>>, group: &G, key: &K) {
    if let Some(members) = groups.get_mut(group) {
        members.remove(key);
        if members.is_empty() {
            groups.remove(group);
        }
    }
}
