//! Runs the planner off the actor's thread, one pass at a time, and has its claims created.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use actix::{ActorContext, ActorFutureExt, AsyncContext, Context, WrapFuture};
use tenon_crds::NodeClaim;
use tenon_runtime::{Term, Urgency, telemetry};
use tracing::Span;

use super::Scheduler;
use crate::claims::{Creator, node_claim};
use crate::desk::{Decision, Order, Pass, View};
use crate::pools::Pool;

/// What a pass carries with it while the planner works.
struct Errand {
    reign: u64,
    /// As they were planned with, so that a claim's hash speaks for the template that it was made from.
    pools: BTreeMap<String, Arc<Pool>>,
    span: Span,
}

impl Scheduler {
    pub(super) fn start_pass(&mut self, view: &View, context: &mut Context<Self>, now: Instant) {
        let Some(reign) = self.reign.as_mut().filter(|reign| !reign.is_planning) else { return };
        let Some(pass) = reign.desk.begin_pass(view, now) else { return };
        reign.is_planning = true;

        let pods: u32 = pass.snapshot.demands.iter().map(|demand| demand.count).sum();
        let span = tracing::info_span!("plan", pods, shapes = pass.snapshot.demands.len());
        let (pending, unschedulable) = reign.desk.pod_counts();
        reign.causes.explain(&span, pending > unschedulable, now);
        let errand =
            Errand { reign: reign.number, pools: self.cluster.pools.entries().clone(), span: span.clone() };

        let metrics = self.metrics.clone();
        let planning = tokio::task::spawn_blocking(move || {
            let (_entered, start) = (span.enter(), Instant::now());
            let plan = tenon_planner::plan(&pass.snapshot);
            metrics.planned_in(start.elapsed());
            if !plan.nodes.is_empty() {
                let (nodes, price, seconds) = (plan.nodes.len(), plan.price(), start.elapsed().as_secs_f64());
                tracing::info!(nodes, price, seconds, "planned new nodes");
            }
            let decision = Decision::new(plan, &pass);
            (pass, decision)
        });
        context.spawn(planning.into_actor(self).map(|planned, this, context| match planned {
            Ok((pass, decision)) => this.finish_pass(errand, pass, decision, context),
            Err(error) => {
                tracing::error!(%error, "the planner failed");
                context.stop();
            }
        }));
    }

    fn finish_pass(
        &mut self,
        errand: Errand,
        pass: Pass,
        mut decision: Decision,
        context: &mut Context<Self>,
    ) {
        let lot = rand::random::<u16>().into();
        self.breakers.thin(&mut decision.nodes, |node| &node.launch.pool, lot, Instant::now());
        let Some(reign) = self.reign_numbered(errand.reign) else { return };
        reign.is_planning = false;
        reign.trials.finish(&mut decision.nodes, jiff::Timestamp::now());
        let (term, traceparent) = (reign.term, telemetry::traceparent(&errand.span));
        let orders = reign.desk.finish_pass(pass, decision, rand::random, Instant::now());
        let claims = orders.into_iter().map(|order| {
            let claim = node_claim(&order, &errand.pools[&order.launch.pool], term, traceparent.clone());
            (order, claim)
        });
        let claims = claims.collect();
        self.create_claims(claims, term, errand.span, context);
        self.nudge(Urgency::Prompt, context);
    }

    pub(super) fn create_claims(
        &self,
        mut claims: Vec<(Order, NodeClaim)>,
        term: Term,
        span: Span,
        context: &mut Context<Self>,
    ) {
        if claims.is_empty() {
            return;
        }
        if let Some(reign) = &self.reign {
            for (Order { launch, .. }, claim) in &mut claims {
                reign.learner.annotate(claim, &launch.pool, &launch.instance_type, &self.cluster.index);
            }
        }
        let mut lapses = self.leadership.terms();
        lapses.mark_unchanged();
        let creator = Creator {
            runtime: self.runtime.clone(),
            leadership: self.leadership.clone(),
            term,
            lapses,
            metrics: self.metrics.clone(),
            scheduler: context.address(),
        };
        self.runtime.spawn("claim creation", creator.create_all(claims, span, self.creations.token()));
    }
}
