//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use prometheus_client::registry::{Metric, Registry};
use tokio::sync::watch;

/// One condition of `/readyz`. It starts unmet.
#[derive(Clone, Debug, Default)]
pub struct Readiness(Arc<AtomicBool>);

impl Readiness {
    pub fn set(&self, ready: bool) {
        self.0.store(ready, Ordering::Relaxed);
    }
}

#[derive(Clone, Default)]
pub(crate) struct Health {
    conditions: watch::Sender<Vec<(&'static str, Readiness)>>,
    registry: watch::Sender<Registry>,
}

impl Health {
    pub fn readiness(&self, name: &'static str) -> Readiness {
        let readiness = Readiness::default();
        self.conditions.send_modify(|conditions| conditions.push((name, readiness.clone())));
        readiness
    }

    pub fn register_metric(&self, name: &str, help: &str, metric: impl Metric) {
        self.registry.send_modify(|registry| registry.register(name, help, metric));
    }

    pub fn probes(&self) -> Router {
        Router::new().route("/healthz", get("ok\n")).route("/readyz", get(readyz)).with_state(self.clone())
    }

    pub fn metrics(&self) -> Router {
        Router::new().route("/metrics", get(metrics)).with_state(self.clone())
    }
}

async fn readyz(State(health): State<Health>) -> (StatusCode, String) {
    let conditions = health.conditions.borrow();
    let unmet: Vec<_> =
        conditions.iter().filter(|(_, met)| !met.0.load(Ordering::Relaxed)).map(|(name, _)| *name).collect();
    if unmet.is_empty() {
        (StatusCode::OK, "ok\n".to_owned())
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, format!("waiting for: {}\n", unmet.join(", ")))
    }
}

async fn metrics(State(health): State<Health>) -> Result<impl IntoResponse, StatusCode> {
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &health.registry.borrow())
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn readiness_names_what_it_waits_for() {
        let health = Health::default();
        let (pods, leases) = (health.readiness("pods"), health.readiness("leases"));
        leases.set(true);
        let waiting = readyz(State(health.clone())).await;
        assert_eq!(waiting, (StatusCode::SERVICE_UNAVAILABLE, "waiting for: pods\n".to_owned()));
        pods.set(true);
        assert_eq!(readyz(State(health)).await.0, StatusCode::OK);
    }
}
