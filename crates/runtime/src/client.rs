//! Clients for the API server.

use std::num::NonZeroU32;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use governor::clock::Clock;
use governor::{Quota, RateLimiter};
use kube::{Client, Config};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};
use tower::service_fn;

use crate::health::{Health, Severity};
use crate::link::Link;
use crate::outages::Outages;
use crate::proxy::apply_no_proxy;

/// Enough for the default rate at a quarter of a second each. More would only wait in a slow API server, where
/// they stand before the renewals of Leases.
const MAX_IN_FLIGHT: usize = 48;
/// A request that hangs, as in a webhook, stops counting after this long, so that it holds up no others.
const SLOT_LIFETIME: Duration = Duration::from_secs(5);

pub(crate) async fn connect() -> anyhow::Result<Link> {
    let mut config =
        Config::infer().await.context("cannot find a cluster: set KUBECONFIG, or run in a pod")?;
    apply_no_proxy(&mut config);
    // Hidden retries would outlive the checks made before a write, and sit on evictions that a budget refuses.
    config.default_retry = false;
    Link::open(Box::new(move || Client::try_from(config.clone()))).context("cannot build a Kubernetes client")
}

/// A client on the same connections, with a token bucket and a bound on requests in flight of its own.
pub(crate) fn limited(client: Client, per_second: NonZeroU32, burst: NonZeroU32) -> Client {
    let namespace = client.default_namespace().to_owned();
    let limiter = Arc::new(RateLimiter::direct(Quota::per_second(per_second).allow_burst(burst)));
    // Tokio's mutex is fair. Without it every waiting request would wake for each token, and some would starve.
    let turn = Arc::new(tokio::sync::Mutex::new(()));
    let slots = Arc::new(Semaphore::new(MAX_IN_FLIGHT));
    let service = service_fn(move |request: http::Request<_>| {
        let (client, limiter, turn, slots) = (client.clone(), limiter.clone(), turn.clone(), slots.clone());
        async move {
            // A watch that waited behind writes would leave them to be decided on old news. And one that is
            // not being polled would keep its turn, and so stop every other request.
            if Outages::is_watch_or_paged_list(request.uri()) {
                return client.send(request).await;
            }
            // A write must not go out long after the checks that allowed it.
            let slot = timeout(SLOT_LIFETIME, slots.acquire()).await;
            let my_turn = turn.lock().await;
            // `until_ready` would wait on a timer thread of its own, and not on tokio's clock.
            while let Err(empty) = limiter.check() {
                sleep(empty.wait_time_from(limiter.clock().now())).await;
            }
            drop(my_turn);
            let mut answer = pin!(client.send(request));
            if let Ok(prompt) = timeout(SLOT_LIFETIME, &mut answer).await {
                return prompt;
            }
            drop(slot);
            answer.await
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
            let watched =
                Outages::is_watch_or_paged_list(request.uri()).then(|| request.uri().path().to_owned());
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

#[cfg(test)]
mod tests {
    use futures::future;
    use kube::client::Body;

    use super::*;

    #[tokio::test]
    async fn a_watch_needs_no_token_and_so_never_holds_the_turn() {
        let answer = service_fn(|_| future::ok::<_, kube::Error>(http::Response::new(Body::empty())));
        let client = limited(Client::new(answer, "default"), NonZeroU32::MIN, NonZeroU32::MIN);
        let watches = (0..10_000).map(|_| {
            client.send(http::Request::get("/api/v1/nodes?watch=true").body(Body::empty()).unwrap())
        });
        let answers = timeout(Duration::from_secs(300), future::try_join_all(watches)).await;
        assert_eq!(answers.unwrap().unwrap().len(), 10_000);
    }

    #[tokio::test(start_paused = true)]
    async fn requests_that_hang_hold_up_others_for_a_while_and_watches_not_at_all() {
        let (arrived, start) = (watch::Sender::new(0), Instant::now());
        let mut count = arrived.subscribe();
        let mute = service_fn(move |_| {
            arrived.send_modify(|count| *count += 1);
            future::pending::<kube::Result<http::Response<Body>>>()
        });
        let client = limited(Client::new(mute, "default"), NonZeroU32::MIN, NonZeroU32::new(1000).unwrap());
        let send = |path| {
            let (client, request) = (client.clone(), http::Request::get(path).body(Body::empty()).unwrap());
            tokio::spawn(async move { client.send(request).await.is_ok() });
        };
        (0..=MAX_IN_FLIGHT).for_each(|_| send("/api/v1/nodes/one"));
        sleep(SLOT_LIFETIME / 2).await;
        assert_eq!(*count.borrow(), MAX_IN_FLIGHT);

        send("/api/v1/nodes?watch=true");
        count.wait_for(|count| *count == MAX_IN_FLIGHT + 1).await.unwrap();
        assert!(start.elapsed() < SLOT_LIFETIME);
        count.wait_for(|count| *count == MAX_IN_FLIGHT + 2).await.unwrap();
        assert_eq!(start.elapsed(), SLOT_LIFETIME);
    }
}
