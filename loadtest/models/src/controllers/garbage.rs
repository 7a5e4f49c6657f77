//! Deletes objects whose owners are gone, the contents of deleted namespaces, and old Events.

use std::sync::Arc;
use std::time::Duration;

use super::Controller;
use crate::api::{
    Change, Deletion, FOREGROUND_FINALIZER, Kind, NAMESPACE_FINALIZER, ORPHAN_FINALIZER, Result, Server,
    Store,
};
use crate::json::Json;
use crate::object::{Key, Object, Owner};
use crate::timers::Timers;

const EVENT_LIFETIME: Duration = Duration::from_secs(60 * 60);
/// How long a deleted namespace waits before each look at its contents.
const NAMESPACE_DELAY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct GarbageCollector;

impl Controller for GarbageCollector {
    /// A UID.
    type Item = String;

    fn is_concerned(change: &Change) -> bool {
        change.object.kind == Kind::Event || change.affects(|it| (it.is_deleting, &it.owners))
    }

    fn observe(&mut self, change: &Change, store: &Store, queue: &mut Timers<String>) {
        let object = &change.object;
        if object.kind == Kind::Event {
            return queue.add_after(object.uid.clone(), EVENT_LIFETIME);
        }
        if object.kind == Kind::Namespace {
            queue.add_after(object.uid.clone(), NAMESPACE_DELAY);
        } else if !change.is_removal {
            queue.add(object.uid.clone());
        }
        if change.is_removal || object.is_deleting {
            store.dependents(&object.uid).for_each(|dependent| queue.add(dependent.uid.clone()));
        }
        let owners =
            change.old.iter().flat_map(|old| &old.owners).filter_map(|owner| store.by_uid(&owner.uid));
        owners.filter(|owner| owner.is_deleting).for_each(|owner| queue.add(owner.uid.clone()));
        if change.is_removal
            && let Some(namespace) = store.get(Kind::Namespace, &Key::global(&object.key.namespace))
            && namespace.is_deleting
        {
            queue.add_after(namespace.uid.clone(), NAMESPACE_DELAY);
        }
    }

    fn sync(&mut self, uid: &String, server: &mut Server, _: &mut Timers<String>) -> Result<()> {
        let Some(object) = server.store.by_uid(uid).cloned() else { return Ok(()) };
        let is_gone = |owner: &Owner| {
            server
                .store
                .by_uid(&owner.uid)
                .is_none_or(|it| it.is_deleting && it.has_finalizer(FOREGROUND_FINALIZER))
        };
        if object.is_deleting {
            finalize(server, &object);
        } else if object.kind == Kind::Event || !object.owners.is_empty() && object.owners.iter().all(is_gone)
        {
            let is_awaited = object.owners.iter().any(|owner| server.store.by_uid(&owner.uid).is_some());
            let finalizer =
                (is_awaited && server.store.count_dependents(uid) > 0).then_some(FOREGROUND_FINALIZER);
            server.delete(&object, Deletion { finalizer, ..Deletion::default() });
        }
        Ok(())
    }
}

fn finalize(server: &mut Server, object: &Arc<Object>) {
    let blocks =
        |it: &Arc<Object>| it.owners.iter().any(|owner| owner.uid == object.uid && owner.blocks_deletion);
    if object.has_finalizer(FOREGROUND_FINALIZER) && !server.store.dependents(&object.uid).any(blocks) {
        server.remove_finalizer(object, FOREGROUND_FINALIZER);
    }
    if object.has_finalizer(ORPHAN_FINALIZER) {
        for dependent in Vec::from_iter(server.store.dependents(&object.uid).cloned()) {
            let owners = dependent.metadata()["ownerReferences"].items().iter();
            let others = owners.filter(|owner| owner["uid"] != object.uid).cloned().collect();
            server.edit(&dependent, |dependent| *dependent.at(&["metadata", "ownerReferences"]) = others);
        }
        server.remove_finalizer(object, ORPHAN_FINALIZER);
    }
    if object.kind == Kind::Namespace {
        let contents = server.store.everything().filter(|it| it.key.namespace == object.key.name);
        let contents: Vec<_> = contents.cloned().collect();
        for content in &contents {
            server.delete(content, Deletion::default());
        }
        if contents.is_empty() {
            server.remove_finalizer(object, NAMESPACE_FINALIZER);
        }
    }
}
