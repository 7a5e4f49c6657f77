//! Makes a read-then-patch safe.
//!
//! `kube-leader-election` reads a Lease and patches it with no precondition, so two candidates that both
//! read an expired Lease are both told that they won. With the version that was read in the patch, the API
//! server refuses the second.

use std::sync::Arc;

use http::{Method, Request, Response};
use kube::Client;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tower::{BoxError, service_fn};

/// Wraps a client so that each merge patch applies only to the version that the last GET returned.
///
/// The result must be used for one object, by one caller at a time.
pub(crate) fn compare_and_swap(client: Client) -> Client {
    let namespace = client.default_namespace().to_owned();
    let last_read = Arc::new(Mutex::new(None));
    let service = service_fn(move |request: Request<Body>| {
        let (client, last_read) = (client.clone(), last_read.clone());
        async move { send(&client, request, &mut *last_read.lock().await).await }
    });
    Client::new(service, namespace)
}

async fn send(
    client: &Client,
    request: Request<Body>,
    last_read: &mut Option<String>,
) -> Result<Response<Body>, BoxError> {
    match *request.method() {
        Method::GET => {
            *last_read = None;
            let (head, body) = client.send(request).await?.into_parts();
            let body = body.collect_bytes().await?;
            let object: Value = serde_json::from_slice(&body).unwrap_or_default();
            *last_read = object["metadata"]["resourceVersion"].as_str().map(str::to_owned);
            Ok(Response::from_parts(head, body.into()))
        }
        Method::PATCH => {
            let version = last_read.take().ok_or("refused to patch an object that was not read first")?;
            let (head, body) = request.into_parts();
            let mut patch: Value = serde_json::from_slice(&body.collect_bytes().await?)?;
            patch["metadata"]["resourceVersion"] = json!(version);
            Ok(client.send(Request::from_parts(head, serde_json::to_vec(&patch)?.into())).await?)
        }
        _ => Ok(client.send(request).await?),
    }
}
