//! Clients for the API server.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use governor::{Quota, RateLimiter};
use kube::{Client, Config};
use tokio::sync::watch;
use tokio::time::Instant;
use tower::{BoxError, service_fn};

use crate::health::{Health, Severity};
use crate::outages::Outages;

/// The API server gives up on a request after a minute, so a longer silence is a dead connection.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(65);

/// A client with no rate limit, for leases and for callers that pace themselves.
pub(crate) async fn connect() -> anyhow::Result<Client> {
    let mut config =
        Config::infer().await.context("cannot find a cluster: set KUBECONFIG, or run in a pod")?;
    // Hidden retries would outlive the checks made before a write, and sit on evictions that a budget refuses.
    config.default_retry = false;
    Client::try_from(config).context("cannot build a Kubernetes client")
}

/// A client on the same connections, with a token bucket of its own.
pub(crate) fn limited(client: Client, per_second: NonZeroU32, burst: NonZeroU32) -> Client {
    let namespace = client.default_namespace().to_owned();
    let limiter = Arc::new(RateLimiter::direct(Quota::per_second(per_second).allow_burst(burst)));
    // Tokio's mutex is fair. Without it every waiting request would wake for each token, and some would starve.
    let turn = Arc::new(tokio::sync::Mutex::new(()));
    let service = service_fn(move |request| {
        let (client, limiter, turn) = (client.clone(), limiter.clone(), turn.clone());
        async move {
            let my_turn = turn.lock().await;
            limiter.until_ready().await;
            drop(my_turn);
            Ok::<_, BoxError>(tokio::time::timeout(RESPONSE_TIMEOUT, client.send(request)).await??)
        }
    });
    Client::new(service, namespace)
}

/// A client that holds readiness back while one of its watches keeps failing.
pub(crate) fn monitored(client: Client, health: &Health) -> Client {
    let namespace = client.default_namespace().to_owned();
    let (outages, view) = watch::channel(Outages::default());
    health.check(Severity::Unready, move || {
        view.borrow().lasting(Instant::now()).map(|path| format!("the watch of {path}, which keeps failing"))
    });
    let service = service_fn(move |request: http::Request<_>| {
        let (client, outages) = (client.clone(), outages.clone());
        async move {
            let watched = Outages::concern(request.uri()).then(|| request.uri().path().to_owned());
            let response = client.send(request).await;
            if let Some(path) = watched {
                let answer = response.as_ref().ok().map(http::Response::status);
                outages.send_modify(|outages| outages.record(&path, answer, Instant::now()));
            }
            response
        }
    });
    Client::new(service, namespace)
}
