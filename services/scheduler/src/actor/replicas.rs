//! Brings static pools to their replicas. A scale-up takes its turn with the passes, as it spends the same cap.

use std::sync::Arc;
use std::time::Instant;

use actix::{ActorContext, ActorFutureExt, AsyncContext, Context, WrapFuture};
use jiff::Timestamp;
use kube::Resource;
use tenon_planner::Replicas;
use tenon_runtime::{Urgency, telemetry};
use tracing::Span;

use super::Scheduler;
use crate::claims::node_claim;
use crate::desk::{ScaleUp, View};
use crate::pools::Pool;
use crate::scale_down::ScaleDown;

impl Scheduler {
    pub(super) fn scale_up(&mut self, view: &View, context: &mut Context<Self>, now: Instant) {
        let Some(reign) = self.reign.as_mut().filter(|reign| !reign.is_planning) else { return };
        let Some(scale_up) = reign.desk.begin_scale_up(view, now) else { return };
        let Some(pool) = self.cluster.pools.entries().get(scale_up.pool_name()).cloned() else { return };
        reign.is_planning = true;

        let number = reign.number;
        let span = tracing::info_span!(parent: None, "scale up", pool = scale_up.pool_name());
        let planning = tokio::task::spawn_blocking(move || (scale_up.plan(), scale_up));
        context.spawn(planning.into_actor(self).map(move |planned, this, context| match planned {
            Ok(planned) => this.finish_scale_up(number, &pool, planned, span, context),
            Err(error) => {
                tracing::error!(%error, "the planner failed");
                context.stop();
            }
        }));
    }

    fn finish_scale_up(
        &mut self,
        reign: u64,
        pool: &Arc<Pool>,
        (mut planned, scale_up): (Replicas, ScaleUp),
        span: Span,
        context: &mut Context<Self>,
    ) {
        self.breakers.thin(&mut planned.nodes, |node| &node.launch.pool, 0, Instant::now());
        let events = self.runtime.events();
        let Some(reign) = self.reign_numbered(reign) else { return };
        reign.is_planning = false;
        if let Some(obstacle) = reign.desk.news_of_obstacle(&scale_up, planned.obstacle) {
            let message = format!("The pool cannot reach its replicas: {obstacle}");
            events.warning(pool.object.object_ref(&()), "ReplicasUnavailable", message);
        }

        let (term, traceparent) = (reign.term, telemetry::traceparent(&span));
        let orders = reign.desk.finish_scale_up(&scale_up, planned.nodes, rand::random, Instant::now());
        let claims = orders.into_iter().map(|order| {
            let claim = node_claim(&order, pool, term, traceparent.clone());
            (order, claim)
        });
        self.create_claims(claims.collect(), term, span, context);
        self.nudge(Urgency::Prompt, context);
    }

    pub(super) fn scale_down(&mut self, view: &View, context: &mut Context<Self>, now: Instant) {
        let Some(reign) = self.reign.as_mut().filter(|reign| !reign.is_scaling_down) else { return };
        let index = &self.cluster.index;
        let order = |replicas: Vec<&str>| {
            index.scale_down_order(replicas, Timestamp::now()).into_iter().map(str::to_owned).collect()
        };
        let Some((pool, claims)) = reign.desk.begin_scale_down(view, order, now) else { return };
        reign.is_scaling_down = true;

        let (number, term) = (reign.number, reign.term);
        let work = ScaleDown {
            runtime: self.runtime.clone(),
            leadership: self.leadership.clone(),
            term,
            pool,
            claims,
            foreign_claims: index.foreign_claims().map(str::to_owned).collect(),
        };
        context.spawn(work.run().into_actor(self).map(move |(), this, context| {
            if let Some(reign) = this.reign_numbered(number) {
                reign.is_scaling_down = false;
                this.nudge(Urgency::Routine, context);
            }
        }));
    }
}
