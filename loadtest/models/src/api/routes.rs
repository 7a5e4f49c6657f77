//! Turns a request into an operation on the server, and its outcome into an answer.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};

use super::kinds::Resource;
use super::list::Filter;
use super::request::Request;
use super::watch::Watch;
use super::{Admission, ApiError, Deletion, Kind, Result, Server, discovery, patch};
use crate::json::Json;
use crate::object::Object;

pub(super) enum Answer {
    Whole(u16, Bytes),
    Watch(Watch),
}

impl Answer {
    pub fn json(code: u16, value: &Value) -> Self {
        Self::Whole(code, value.to_string().into())
    }

    fn success(code: u16) -> Self {
        Self::json(code, &json!({"apiVersion": "v1", "kind": "Status", "status": "Success", "code": code}))
    }
}

impl Server {
    pub(super) fn answer(&mut self, request: &Request, webhook: Option<&dyn Admission>) -> Result<Answer> {
        let Some(resource) = &request.resource else {
            if matches!(request.path.as_str(), "/readyz" | "/livez" | "/healthz") {
                return Ok(Answer::Whole(200, "ok".into()));
            }
            // There is no authentication and no RBAC, so every review passes.
            if request.path.ends_with("/tokenreviews") || request.path.ends_with("/subjectaccessreviews") {
                let mut review = request.body()?;
                review.set_field(
                    "status",
                    json!({"authenticated": true, "user": {"username": "admin"}, "allowed": true}),
                );
                return Ok(Answer::json(201, &review));
            }
            let description = discovery::describe(&self.kinds, &request.path);
            return Ok(Answer::json(200, &description.ok_or_else(ApiError::no_such_path)?));
        };
        if !request.parameter("dryRun").is_empty() {
            return Err(ApiError::bad_request("dry runs are not modelled"));
        }
        if request.key.name.is_empty() {
            return self.answer_for_collection(resource, request);
        }
        let Some(object) = self.store.get(resource.kind, &request.key) else {
            if request.content_type == patch::APPLY && request.subresource.is_empty() {
                return self.create_requested(resource, request);
            }
            return Err(ApiError::not_found(&resource.plural, &request.key.name));
        };
        let is_pod = resource.kind == Kind::Pod;
        let result = match (request.verb, request.subresource.as_str()) {
            (_, "status") if !resource.has_status => return Err(ApiError::no_such_path()),
            ("get", "" | "status") => object,
            ("update" | "patch", "" | "status") => self.change(resource, &object, request, webhook)?,
            ("get" | "update" | "patch", "scale") => return self.scale(resource, &object, request),
            ("delete", "") => {
                if let Some(webhook) = webhook {
                    webhook.review_deletion(&resource.kind_name, &object.value)?;
                }
                let last = self.delete(&object, Deletion::requested(&object, &request.body()?)?);
                if !last.is_deleting {
                    return Ok(Answer::success(200));
                }
                last
            }
            ("create", "eviction") if is_pod => {
                self.evict(&object, Deletion::requested(&object, &request.body()?["deleteOptions"])?)?;
                return Ok(Answer::success(201));
            }
            ("create", "binding") if is_pod => {
                self.bind(&object, request.body()?["target"]["name"].text())?;
                return Ok(Answer::success(201));
            }
            _ => return Err(ApiError::no_such_path()),
        };
        Ok(Answer::Whole(200, request.form.render(&result)))
    }

    fn answer_for_collection(&mut self, resource: &Resource, request: &Request) -> Result<Answer> {
        match request.verb {
            "list" => Ok(Answer::Whole(200, self.list(resource, request)?)),
            "watch" => Ok(Answer::Watch(self.watch(resource, request)?)),
            "create" => self.create_requested(resource, request),
            "deletecollection" => {
                let options = request.body()?;
                for object in Filter::of(resource.kind, request)?.select(&self.store) {
                    self.delete(&object, Deletion::requested(&object, &options)?);
                }
                Ok(Answer::success(200))
            }
            _ => Err(ApiError::new(405, "MethodNotAllowed", "the server does not allow this method")),
        }
    }

    /// By POST, or by applying an object that does not exist.
    fn create_requested(&mut self, resource: &Resource, request: &Request) -> Result<Answer> {
        if resource.is_namespaced && request.key.namespace.is_empty() {
            return Err(ApiError::no_such_path());
        }
        let mut manifest = request.body()?;
        let applied = (request.verb == "patch").then(|| manifest.clone());
        if applied.is_some() {
            manifest.at(&["metadata"]).set_field("name", request.key.name.as_str().into());
        }
        let object = self.create(resource.kind, &request.key.namespace, manifest)?;
        if let Some(manifest) = applied {
            self.applied.entry(object.uid.clone()).or_default().insert(applier(request), manifest);
        }
        Ok(Answer::Whole(201, request.form.render(&object)))
    }

    fn change(
        &mut self,
        resource: &Resource,
        old: &Arc<Object>,
        request: &Request,
        webhook: Option<&dyn Admission>,
    ) -> Result<Arc<Object>> {
        let (body, is_apply) = (request.body()?, request.content_type == patch::APPLY);
        let new = if is_apply {
            let last = self.applied.get(&old.uid).and_then(|by_applier| by_applier.get(&applier(request)));
            let mut new = old.value.clone();
            patch::apply(&mut new, last.unwrap_or(&Value::Null), &body);
            new
        } else {
            changed(&old.value, &body, resource, request)?
        };
        let needs_version =
            request.verb == "update" && (resource.schema.is_some() || old.kind == Kind::Lease);
        if needs_version && new["metadata"]["resourceVersion"].is_null() {
            return Err(ApiError::invalid("metadata.resourceVersion: must be specified for an update"));
        }
        let object = match request.subresource.as_str() {
            "status" => self.update_status(old, new)?,
            _ => self.update(old, new, webhook)?,
        };
        if is_apply && self.store.by_uid(&old.uid).is_some() {
            self.applied.entry(old.uid.clone()).or_default().insert(applier(request), body);
        }
        Ok(object)
    }

    fn scale(&mut self, resource: &Resource, object: &Arc<Object>, request: &Request) -> Result<Answer> {
        let (wanted, actual) = resource.scale.as_ref().ok_or_else(ApiError::no_such_path)?;
        let scale_of = |object: &Object| {
            let count = |pointer: &str| object.value.pointer(pointer).map_or(0, Json::int);
            json!({
                "apiVersion": "autoscaling/v1",
                "kind": "Scale",
                "metadata": object.metadata(),
                "spec": {"replicas": count(wanted)},
                "status": {"replicas": count(actual)},
            })
        };
        if request.verb == "get" {
            return Ok(Answer::json(200, &scale_of(object)));
        }
        let scale = changed(&scale_of(object), &request.body()?, resource, request)?;
        let mut new = object.value.clone();
        *new.at(&Vec::from_iter(wanted.split('/').skip(1))) = scale["spec"]["replicas"].int().into();
        *new.at(&["metadata", "resourceVersion"]) = scale["metadata"]["resourceVersion"].clone();
        let scaled = self.update(object, new, None)?;
        Ok(Answer::json(200, &scale_of(&scaled)))
    }
}

/// What an update or a patch makes of `old`.
fn changed(old: &Value, body: &Value, resource: &Resource, request: &Request) -> Result<Value> {
    if request.verb == "update" {
        return Ok(body.clone());
    }
    let mut new = old.clone();
    patch::patch(&mut new, &request.content_type, body, resource.schema.is_some())?;
    Ok(new)
}

fn applier(request: &Request) -> (String, String) {
    (request.parameter("fieldManager").to_owned(), request.subresource.clone())
}
