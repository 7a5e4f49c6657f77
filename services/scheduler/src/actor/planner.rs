//! Runs the planner off the actor's thread.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use tenon_planner::Planner;
use tenon_runtime::{Runtime, telemetry};
use tokio::task::JoinError;
use tracing::Span;

use crate::metrics::Metrics;
use crate::provisioner::{Decision, Pass, ScaleUp};
use crate::state::{Outcome, TraceParents};

/// It fails if the planner panics.
type Running = LocalBoxFuture<'static, Result<Outcome, JoinError>>;

/// Keeps the planner between passes. A pass takes it out, so one that panics leaves a new one behind.
#[derive(Clone, Default)]
pub struct KeptPlanner(Arc<Mutex<Planner>>);

impl KeptPlanner {
    fn replace(&self, planner: Planner) -> Planner {
        std::mem::replace(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner), planner)
    }
}

pub fn plan(
    runtime: &Runtime,
    kept: KeptPlanner,
    pass: Box<Pass>,
    parents: &TraceParents,
    metrics: Metrics,
) -> (Span, Running) {
    let pods: u32 = pass.snapshot.demands.iter().map(|demand| demand.count).sum();
    let span = tracing::info_span!(parent: None, "plan", pods, shapes = pass.snapshot.demands.len());
    if let Some(parent) = &parents.parent {
        telemetry::continue_trace(&span, parent);
    }
    parents.links.iter().for_each(|other| telemetry::link(&span, other));

    let planning = span.clone();
    let running = runtime.spawn_blocking(move || {
        let (_entered, start) = (planning.enter(), Instant::now());
        let mut planner = kept.replace(Planner::default());
        let decision = Decision::new(planner.plan(&pass.snapshot), &pass);
        kept.replace(planner);
        metrics.planned_in(start.elapsed());
        if !decision.nodes.is_empty() {
            let price: f64 = decision.nodes.iter().map(|node| node.launch.price).sum();
            let (nodes, seconds) = (decision.nodes.len(), start.elapsed().as_secs_f64());
            tracing::info!(nodes, price, seconds, "planned new nodes");
        }
        Outcome::Planned { pass, decision, traceparent: telemetry::traceparent(&planning) }
    });
    (span, running.boxed_local())
}

pub fn plan_replicas(runtime: &Runtime, scale_up: Box<ScaleUp>) -> (Span, Running) {
    let span = tracing::info_span!(parent: None, "scale up", pool = scale_up.pool_name());
    let traceparent = telemetry::traceparent(&span);
    let running = runtime.spawn_blocking(move || Outcome::PlannedReplicas {
        replicas: scale_up.plan(),
        scale_up,
        traceparent,
    });
    (span, running.boxed_local())
}
