//! The pods of kinds that are not Kubernetes' own.

mod ray;
mod spark;
mod templates;

use anyhow::{Context, bail};
use k8s_openapi::api::apps::v1::{DaemonSet, DaemonSetSpec};
use k8s_openapi::api::core::v1::{Pod, PodTemplateSpec};
use serde::Serialize;
use serde_json::Value;
use tenon_cluster::{Unplannable, translate};

use super::untyped::{Untyped, part};
use super::used_fields::{Keep, TEMPLATE};
use super::{Manifests, Notes, Workload};

/// Kinds that end like this describe pods or nodes for others to make or to check.
const PASSIVE_SUFFIXES: [&str; 6] = ["Template", "Class", "Policy", "Runtime", "Definition", "Composition"];
/// A spec with one of these keys, at any depth, probably leads to pods.
const SIGNS_OF_PODS: [&str; 9] = [
    "replicas",
    "instances",
    "containers",
    "container",
    "image",
    "podTemplate",
    "requests",
    "chart",
    "repoURL",
];
const MAIN_TEMPLATE: &str = "spec.template";

/// An object that may run pods, none of which is in the plan.
#[derive(Serialize)]
pub struct LeftOut {
    /// As in `Kafka data/events`.
    pub workload: String,
    pub reason: String,
}

/// The pods that an object makes from one template.
struct Part {
    name: String,
    /// Where the template is.
    field: String,
    /// `None` where the object does not say.
    replicas: Option<u32>,
    template: PodTemplateSpec,
}

impl Part {
    fn read(name: &str, field: String, replicas: Option<u32>, template: &Value) -> anyhow::Result<Self> {
        Ok(Self { name: name.to_owned(), template: part(template, &field, &TEMPLATE)?, field, replicas })
    }

    fn add_label(&mut self, key: &str, value: &str) {
        let labels = self.template.metadata.get_or_insert_default().labels.get_or_insert_default();
        labels.insert(key.to_owned(), value.to_owned());
    }
}

/// Adds the object's pods, or lists it as left out. Returns `false` if it has nothing to do with the plan.
pub fn add(object: &Untyped, manifests: &mut Manifests, notes: &mut Notes) -> anyhow::Result<bool> {
    if is_passive(object) {
        return Ok(false);
    }
    let value = object.value()?;
    let spec = &value["spec"];
    if is_counted_by_its_pods(object, spec, manifests) {
        return Ok(false);
    }

    let name = value["metadata"]["name"].as_str().unwrap_or_default();
    let parts = match (object.group(), object.kind.as_str()) {
        ("argoproj.io", "Rollout") if spec.get("workloadRef").is_some() => {
            borrowed_template(object, spec, manifests)
        }
        ("argoproj.io", "Rollout") => Ok(vec![main_part(spec)?]),
        ("ray.io", "RayCluster") => Ok(ray::cluster(name, spec, "spec")?),
        ("ray.io", "RayService") => {
            Ok(ray::cluster(name, &spec["rayClusterConfig"], "spec.rayClusterConfig")?)
        }
        ("ray.io", "RayJob") => Ok(ray::job(name, spec)?),
        (_, "SparkApplication") => Ok(spark::application(name, spec, "spec")?),
        (_, "ScheduledSparkApplication") => Ok(spark::application(name, &spec["template"], MAIN_TEMPLATE)?),
        _ if has_signs_of_pods(spec) => guessed_parts(object, spec, notes),
        _ => return Ok(false),
    };
    match parts {
        Ok(parts) => add_parts(object, parts, spec["suspend"] == true, manifests)?,
        Err(reason) => {
            let workload = format!("{} {}", object.kind, object.full_name());
            manifests.left_out.push(LeftOut { workload, reason: format!("{reason:#}") });
        }
    }
    Ok(true)
}

fn is_passive(object: &Untyped) -> bool {
    let is_built_in = matches!(object.group(), "" | "resource.k8s.io");
    is_built_in || PASSIVE_SUFFIXES.iter().any(|suffix| object.kind.ends_with(suffix))
}

/// A dump has an object's pods already. Which of them it lacks is clear only if it works like a Deployment.
fn is_counted_by_its_pods(object: &Untyped, spec: &Value, manifests: &Manifests) -> bool {
    let is_like_deployment = spec["replicas"].is_number() && templates::is_pod_template(&spec["template"]);
    if object.has_uid && manifests.has_dumped_pods() {
        return !is_like_deployment;
    }
    // The index takes the pods of such a kind for a DaemonSet's.
    let is_own = |pod: &Pod| {
        let owner = tenon_cluster::Workload::of(pod).unwrap_or_default();
        owner.kind == object.kind && format!("{}/{}", owner.namespace, owner.name) == object.full_name()
    };
    is_daemon_set(object) && manifests.all_pods().any(|pod| is_own(&pod))
}

fn is_daemon_set(object: &Untyped) -> bool {
    object.kind.contains("DaemonSet")
}

fn has_signs_of_pods(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields
            .iter()
            .any(|(key, field)| SIGNS_OF_PODS.contains(&key.as_str()) || has_signs_of_pods(field)),
        Value::Array(items) => items.iter().any(has_signs_of_pods),
        _ => false,
    }
}

/// The whole number under `key`, in the value of `field`.
fn count(parent: &Value, field: &str, key: &str) -> anyhow::Result<Option<u32>> {
    part(&parent[key], &format!("{field}.{key}"), &Keep::All)
}

fn main_part(spec: &Value) -> anyhow::Result<Part> {
    Part::read("", MAIN_TEMPLATE.into(), count(spec, "spec", "replicas")?, &spec["template"])
}

/// For a Rollout that takes its template from another workload. That one's own pods go, if the Rollout says so.
fn borrowed_template(object: &Untyped, spec: &Value, manifests: &mut Manifests) -> anyhow::Result<Vec<Part>> {
    let (reference, namespace) = (&spec["workloadRef"], &object.namespace);
    let is_meant = |each: &&mut Workload| {
        reference["kind"] == each.kind
            && reference["name"] == each.name()
            && each.metadata.namespace == *namespace
    };
    let lender = manifests.workloads.iter_mut().find(is_meant);
    let lender = lender.context("the workload that spec.workloadRef names is not in the input")?;
    let part = Part { template: lender.template.clone(), ..main_part(spec)? };
    if matches!(reference["scaleDown"].as_str(), Some("onsuccess" | "progressively")) {
        lender.replicas = 0;
    }
    Ok(vec![part])
}

/// What an unknown kind means is only a guess, so a fault in it does not fail the plan.
fn guessed_parts(object: &Untyped, spec: &Value, notes: &mut Notes) -> anyhow::Result<Vec<Part>> {
    let parts = templates::find(spec)?;
    if parts.is_empty() {
        bail!("it has no pod template");
    }
    object.metadata()?;
    for part in &parts {
        if let Err(Unplannable::Invalid(fault)) = translate::template_shape("default", &part.template) {
            bail!(fault.within(&part.field));
        }
    }
    notes.insert(format!(
        "{} {} is taken to run the pod templates in its spec",
        object.api_version, object.kind
    ));
    Ok(parts)
}

fn add_parts(
    object: &Untyped,
    parts: Vec<Part>,
    is_suspended: bool,
    manifests: &mut Manifests,
) -> anyhow::Result<()> {
    let (metadata, has_several) = (object.metadata()?, parts.len() > 1);
    for Part { name, field, replicas, template } in parts {
        let metadata = metadata.clone();
        if is_daemon_set(object) {
            let spec = Some(DaemonSetSpec { template, ..DaemonSetSpec::default() });
            manifests.daemon_sets.push(DaemonSet { metadata, spec, status: None });
            continue;
        }
        let replicas = if is_suspended { Some(0) } else { replicas };
        let replicas = replicas.map(|count| count.try_into().unwrap_or(i32::MAX));
        let workload = Workload::new(&object.kind, metadata, replicas, Some(template))?;
        manifests.workloads.push(Workload {
            part: has_several.then_some(name),
            template_field: field,
            ..workload
        });
    }
    Ok(())
}
