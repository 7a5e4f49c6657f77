//! Creates and updates objects.

use std::sync::Arc;

use rand::RngExt;
use serde_json::Value;
use tokio::time::Instant;

use super::kinds::Resource;
use super::{Admission, ApiError, Change, Kind, Result, Server, admission, defaults, validation};
use crate::json::{Json, drop_empty};
use crate::object::{Key, Object};

/// No vowels, and nothing that looks like one.
const NAME_CHARACTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const NAME_SUFFIX_LENGTH: usize = 5;
const MAX_NAME_PREFIX_LENGTH: usize = 58;
/// Only the API server writes these.
const SERVER_FIELDS: [&str; 7] = [
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
];

impl Server {
    pub fn create(&mut self, kind: Kind, namespace: &str, mut object: Value) -> Result<Arc<Object>> {
        let resource = self.kinds.get(kind);
        ensure_shape(&object)?;
        if !object["metadata"]["resourceVersion"].text().is_empty() {
            return Err(ApiError::bad_request("resourceVersion should not be set on objects to be created"));
        }
        let key = self.choose_key(kind, namespace, &object["metadata"]);
        let metadata = object.at(&["metadata"]);
        for field in SERVER_FIELDS {
            metadata.take_field(field);
        }
        metadata.set_field("name", key.name.as_str().into());
        metadata.set_field("namespace", resource.is_namespaced.then_some(namespace).into());
        let uid = uuid::Builder::from_random_bytes(self.random.random()).into_uuid();
        metadata.set_field("uid", uid.to_string().into());
        metadata.set_field("creationTimestamp", self.clock.stamp());
        metadata.set_field("generation", resource.has_generation.then_some(1).into());
        if resource.has_status {
            let status = defaults::initial_status(kind, &object);
            object.set_field("status", status);
        }
        normalise(&resource, &mut object);
        self.admit_creation(kind, namespace, &mut object)?;
        validate(&resource, &object, &Value::Null)?;
        if self.store.get(kind, &key).is_some() {
            let message = format!("{} \"{}\" already exists", resource.plural, key.name);
            return Err(ApiError::new(409, "AlreadyExists", message));
        }
        if kind == Kind::CustomResourceDefinition {
            self.kinds.define(&object)?;
        }
        Ok(self.commit(kind, None, object, false))
    }

    fn choose_key(&mut self, kind: Kind, namespace: &str, metadata: &Value) -> Key {
        let (name, prefix) = (metadata["name"].text(), metadata["generateName"].text());
        if !name.is_empty() || prefix.is_empty() {
            return Key::new(namespace, name);
        }
        loop {
            let suffix = (0..NAME_SUFFIX_LENGTH)
                .map(|_| char::from(NAME_CHARACTERS[self.random.random_range(0..NAME_CHARACTERS.len())]));
            let name: String = prefix.chars().take(MAX_NAME_PREFIX_LENGTH).chain(suffix).collect();
            let key = Key::new(namespace, &name);
            if self.store.get(kind, &key).is_none() {
                return key;
            }
        }
    }

    /// A client's update of all but the status.
    pub(super) fn update(
        &mut self,
        old: &Arc<Object>,
        mut new: Value,
        webhook: Option<&dyn Admission>,
    ) -> Result<Arc<Object>> {
        let resource = self.kinds.get(old.kind);
        ensure_same_object(&resource, old, &new)?;
        for field in SERVER_FIELDS {
            new.at(&["metadata"]).set_field(field, old.metadata()[field].clone());
        }
        if resource.has_status {
            new.set_field("status", old.status().clone());
        }
        if old.kind == Kind::Pod {
            admission::add_default_tolerations(&mut new);
        }
        normalise(&resource, &mut new);
        if let Some(webhook) = webhook {
            webhook.review(&resource.kind_name, &old.value, &mut new)?;
            normalise(&resource, &mut new);
        }
        validate(&resource, &new, &old.value)?;
        if old.kind == Kind::CustomResourceDefinition {
            self.kinds.define(&new)?;
        }
        Ok(self.save(old, new))
    }

    /// A client's update of the status alone.
    pub(super) fn update_status(&mut self, old: &Arc<Object>, mut sent: Value) -> Result<Arc<Object>> {
        let resource = self.kinds.get(old.kind);
        ensure_same_object(&resource, old, &sent)?;
        let mut status = sent.take_field("status");
        // A patch leaves the rest as it was, which then needs no second copy.
        let is_rest_unchanged = old.value.fields().filter(|(name, _)| *name != "status").eq(sent.fields());
        let mut new = if is_rest_unchanged { sent } else { old.value.clone() };
        if resource.schema.is_none() {
            drop_empty(&mut status);
            new.set_field("status", status);
            return Ok(self.save(old, new));
        }
        new.set_field("status", status);
        normalise(&resource, &mut new);
        validate(&resource, &new, &old.value)?;
        Ok(self.save(old, new))
    }

    /// A write by the control plane itself, to the object's latest version. It is not validated.
    pub fn edit(&mut self, object: &Arc<Object>, change: impl FnOnce(&mut Value)) -> Arc<Object> {
        let Some(old) = self.store.by_uid(&object.uid).cloned() else { return object.clone() };
        let mut new = old.value.clone();
        change(&mut new);
        self.save(&old, new)
    }

    pub fn set_status(&mut self, object: &Arc<Object>, mut status: Value) -> Arc<Object> {
        drop_empty(&mut status);
        if *object.status() == status {
            return object.clone();
        }
        self.edit(object, |object| object.set_field("status", status))
    }

    /// A write that changes nothing makes no new version.
    fn save(&mut self, old: &Arc<Object>, mut new: Value) -> Arc<Object> {
        if new == old.value {
            return old.clone();
        }
        let metadata = &new["metadata"];
        let is_deleting = !metadata["deletionTimestamp"].is_null();
        let is_removal = is_deleting
            && metadata["deletionGracePeriodSeconds"].int() == 0
            && metadata["finalizers"].items().is_empty();
        if let Some(generation) = metadata["generation"].as_i64()
            && (is_deleting != old.is_deleting || new["spec"] != *old.spec())
        {
            *new.at(&["metadata", "generation"]) = (generation + 1).into();
        }
        self.commit(old.kind, Some(old.clone()), new, is_removal)
    }

    pub(super) fn commit(
        &mut self,
        kind: Kind,
        old: Option<Arc<Object>>,
        mut new: Value,
        is_removal: bool,
    ) -> Arc<Object> {
        let version = self.store.version() + 1;
        *new.at(&["metadata", "resourceVersion"]) = version.to_string().into();
        let object = Arc::new(Object::new(kind, new));
        let change = Arc::new(Change { old, object: object.clone(), is_removal });
        self.store.apply(&change);
        if is_removal {
            self.applied.remove(&object.uid);
        }
        let due = Instant::now() + self.settings.watch_lag;
        self.subscribers.retain(|subscriber| subscriber.tell(&change, due));
        self.watches.publish(version, change, due);
        object
    }
}

fn ensure_shape(object: &Value) -> Result<()> {
    let is_object = |part: &&str| object[part].is_object() || object[part].is_null();
    if object.is_object() && ["metadata", "spec", "status"].iter().all(is_object) {
        return Ok(());
    }
    Err(ApiError::bad_request("the body is not an object with metadata, spec and status"))
}

fn ensure_same_object(resource: &Resource, old: &Object, new: &Value) -> Result<()> {
    ensure_shape(new)?;
    let metadata = &new["metadata"];
    if metadata["name"] != old.key.name {
        return Err(ApiError::bad_request("the name of the object does not match the name on the URL"));
    }
    let differs =
        |field: &str| !metadata[field].text().is_empty() && metadata[field] != old.metadata()[field];
    if differs("resourceVersion") {
        return Err(ApiError::conflict(format!(
            "Operation cannot be fulfilled on {} \"{}\": the object has been modified; please apply your changes \
             to the latest version and try again",
            resource.plural, old.key.name
        )));
    }
    if differs("uid") {
        return Err(ApiError::invalid("metadata.uid: Invalid value: field is immutable"));
    }
    Ok(())
}

fn normalise(resource: &Resource, object: &mut Value) {
    object.set_field("apiVersion", resource.api_versions[0].as_str().into());
    object.set_field("kind", resource.kind_name.as_str().into());
    match &resource.schema {
        Some(schema) => schema.normalise_object(object),
        // An empty list may be a default in a schema.
        None if resource.kind == Kind::CustomResourceDefinition => {}
        None => {
            drop_empty(object);
            defaults::fill_in(resource.kind, object);
        }
    }
    let metadata = object.at(&["metadata"]);
    drop_empty(metadata);
    for map in ["labels", "annotations"] {
        if metadata[map].fields().next().is_none() {
            metadata.take_field(map);
        }
    }
}

fn validate(resource: &Resource, new: &Value, old: &Value) -> Result<()> {
    let by_schema = || resource.schema.as_ref().map_or(Ok(()), |schema| schema.validate(new, old));
    validation::validate(resource.kind, new, old).and_then(|()| by_schema()).map_err(|fault| {
        let (name, fault) = (&new["metadata"]["name"], fault.trim_start_matches('.'));
        ApiError::invalid(format!("{} {name} is invalid: {fault}", resource.kind_name))
    })
}
