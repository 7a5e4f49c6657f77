//! Writing one seat.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};
use tenon_cluster::seats;

use crate::pod::PendingPod;

/// A healthy write takes milliseconds. At this pace, seats would arrive long after their nodes.
const TOO_SLOW: Duration = Duration::from_secs(10);

/// Appends the toleration for a claim's seat. Returns false if the pod is gone.
pub(crate) async fn write(client: Client, pod: &PendingPod, claim: &str) -> anyhow::Result<bool> {
    let pods = Api::<Pod>::namespaced(client, &pod.namespace);
    let patch = Patch::<()>::Json(serde_json::from_value(operations(pod, claim))?);
    let params = PatchParams { field_manager: Some("tenon".into()), ..Default::default() };
    match tokio::time::timeout(TOO_SLOW, pods.patch_metadata(&pod.name, &params, &patch)).await? {
        Ok(_) => Ok(true),
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(false),
        Err(error) => Err(error.into()),
    }
}

fn operations(pod: &PendingPod, claim: &str) -> Value {
    let seat = seats::toleration(claim);
    // Creating the list cannot drop a toleration that was added meanwhile: the API server refuses that.
    let append = if pod.has_tolerations {
        json!({"op": "add", "path": "/spec/tolerations/-", "value": seat})
    } else {
        json!({"op": "add", "path": "/spec/tolerations", "value": [seat]})
    };
    // A StatefulSet reuses names, and the seat is for this pod alone.
    json!([{"op": "test", "path": "/metadata/uid", "value": pod.uid}, append])
}
