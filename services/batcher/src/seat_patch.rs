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
///
/// A webhook may accept the patch and undo it, so the seat counts only if the stored pod has it.
pub(crate) async fn write(client: Client, pod: &PendingPod, claim: &str) -> anyhow::Result<bool> {
    let pods = Api::<Pod>::namespaced(client, &pod.namespace);
    let patch = Patch::<()>::Json(serde_json::from_value(operations(pod, claim))?);
    let params = PatchParams { field_manager: Some("tenon".into()), ..Default::default() };
    match tokio::time::timeout(TOO_SLOW, pods.patch(&pod.name, &params, &patch)).await? {
        Ok(stored) if seats::of_pod(&stored).any(|seat| seat == claim) => Ok(true),
        Ok(_) => anyhow::bail!("the patch was accepted, but admission took the toleration out again"),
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

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use kube::client::Body;

    use super::*;
    use crate::pod::tests::pending;

    /// The API server accepts the patch, and stores a pod with these tolerations.
    async fn write_and_store(tolerations: Value) -> anyhow::Result<bool> {
        let stored =
            json!({"metadata": {}, "spec": {"containers": [], "tolerations": tolerations}}).to_string();
        let server = tower::service_fn(move |_: http::Request<Body>| {
            std::future::ready(Ok::<_, Infallible>(http::Response::new(Body::from(
                stored.clone().into_bytes(),
            ))))
        });
        write(Client::new(server, "default"), &pending("web"), "claim").await
    }

    #[tokio::test]
    async fn a_seat_counts_only_if_the_stored_pod_has_it() {
        assert!(write_and_store(json!([seats::toleration("claim")])).await.unwrap());
        assert!(write_and_store(json!([seats::toleration("earlier")])).await.is_err());
        assert!(write_and_store(json!([])).await.is_err());
    }
}
