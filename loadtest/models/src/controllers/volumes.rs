//! Hands volume claims to their provisioners, and binds them to the volumes that are made for them.

use serde_json::json;

use super::Controller;
use crate::api::{Change, Kind, Result, Server, Store};
use crate::json::Json;
use crate::object::Key;
use crate::timers::Timers;

const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";

#[derive(Default)]
pub(super) struct VolumeBinder;

impl Controller for VolumeBinder {
    /// A claim's.
    type Item = Key;

    fn is_concerned(change: &Change) -> bool {
        matches!(
            change.object.kind,
            Kind::PersistentVolumeClaim | Kind::PersistentVolume | Kind::StorageClass
        )
    }

    fn observe(&mut self, change: &Change, store: &Store, queue: &mut Timers<Key>) {
        let object = &change.object;
        match object.kind {
            Kind::PersistentVolumeClaim => queue.add(object.key.clone()),
            Kind::PersistentVolume if !object.spec()["claimRef"].is_null() => {
                let claim = &object.spec()["claimRef"];
                queue.add(Key::new(claim["namespace"].text(), claim["name"].text()));
            }
            Kind::PersistentVolume | Kind::StorageClass => {
                store.all(Kind::PersistentVolumeClaim).for_each(|claim| queue.add(claim.key.clone()));
            }
            _ => {}
        }
    }

    fn sync(&mut self, key: &Key, server: &mut Server, _: &mut Timers<Key>) -> Result<()> {
        let claim = server.store.get(Kind::PersistentVolumeClaim, key);
        let Some(claim) = claim.filter(|claim| claim.status()["phase"] != "Bound") else { return Ok(()) };
        let volume = server.store.all(Kind::PersistentVolume).find(|volume| {
            let reference = &volume.spec()["claimRef"];
            if reference.is_null() {
                return claim.spec()["volumeName"] == volume.key.name;
            }
            reference["name"] == key.name
                && reference["namespace"] == key.namespace
                && ["", &claim.uid].contains(&reference["uid"].text())
        });
        if let Some(volume) = volume.cloned() {
            server.edit(&volume, |volume| {
                *volume.at(&["spec", "claimRef"]) =
                    json!({"namespace": key.namespace, "name": key.name, "uid": claim.uid});
                *volume.at(&["status", "phase"]) = "Bound".into();
            });
            server.edit(&claim, |claim| {
                *claim.at(&["metadata", "annotations", BIND_COMPLETED]) = "yes".into();
                *claim.at(&["spec", "volumeName"]) = volume.key.name.as_str().into();
                *claim.at(&["status", "phase"]) = "Bound".into();
            });
        } else if let Some(class) =
            server.store.get(Kind::StorageClass, &Key::global(claim.spec()["storageClassName"].text()))
        {
            let provisioner = class.value["provisioner"].text();
            server.edit(&claim, |claim| {
                *claim.at(&["metadata", "annotations", PROVISIONER]) = provisioner.into()
            });
        }
        Ok(())
    }
}
