//! The pods that KubeRay makes.

use serde_json::{Value, json};

use super::{Part, count};
use crate::untyped::part;
use crate::used_fields::Keep;

/// A head, and each group of workers at the size that it starts with. `field` is where `spec` is.
pub fn cluster(name: &str, spec: &Value, field: &str) -> anyhow::Result<Vec<Part>> {
    let template = &spec["headGroupSpec"]["template"];
    let mut head = Part::read("head", format!("{field}.headGroupSpec.template"), Some(1), template)?;
    add_labels(&mut head, name, "head", "headgroup");
    if let Some(pod) = head.template.spec.as_mut().filter(|_| spec["enableInTreeAutoscaling"] == true) {
        let default = json!({"requests": {"cpu": "500m", "memory": "512Mi"}});
        let resources = spec["autoscalerOptions"].get("resources").unwrap_or(&default);
        let sidecar = json!({"name": "autoscaler", "resources": resources});
        pod.containers.push(part(&sidecar, &format!("{field}.autoscalerOptions"), &Keep::All)?);
    }

    let mut parts = vec![head];
    for (at, group) in spec["workerGroupSpecs"].as_array().into_iter().flatten().enumerate() {
        let field = format!("{field}.workerGroupSpecs[{at}]");
        let group_name = group["groupName"].as_str().unwrap_or("workers");
        let replicas = workers(group, &field)?;
        let mut part =
            Part::read(group_name, format!("{field}.template"), Some(replicas), &group["template"])?;
        add_labels(&mut part, name, "worker", group_name);
        parts.push(part);
    }
    Ok(parts)
}

/// Its cluster, unless it uses one that exists, and the pod that submits it.
pub fn job(name: &str, spec: &Value) -> anyhow::Result<Vec<Part>> {
    let mut parts = match spec.get("rayClusterSpec") {
        Some(own) => cluster(name, own, "spec.rayClusterSpec")?,
        None => Vec::new(),
    };
    if spec["submissionMode"].as_str().is_none_or(|mode| mode == "K8sJobMode") {
        let container =
            json!({"name": "submitter", "resources": {"requests": {"cpu": "500m", "memory": "200Mi"}}});
        let default = json!({"spec": {"containers": [container]}});
        let template = spec.get("submitterPodTemplate").unwrap_or(&default);
        parts.push(Part::read("submitter", "spec.submitterPodTemplate".into(), Some(1), template)?);
    }
    Ok(parts)
}

fn workers(group: &Value, field: &str) -> anyhow::Result<u32> {
    if group["suspend"] == true {
        return Ok(0);
    }
    let or = |key, default| count(group, field, key).map(|count| count.unwrap_or(default));
    let replicas = or("replicas", 0)?.min(or("maxReplicas", u32::MAX)?).max(or("minReplicas", 0)?);
    Ok(replicas.saturating_mul(or("numOfHosts", 1)?))
}

fn add_labels(part: &mut Part, cluster: &str, node_type: &str, group: &str) {
    part.add_label("ray.io/cluster", cluster);
    part.add_label("ray.io/node-type", node_type);
    part.add_label("ray.io/group", group);
}
