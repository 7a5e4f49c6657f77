//! The disruption service's moves, from its call to the creation of their replacements.

use std::collections::BTreeMap;
use std::time::Instant;

use actix::{Context, Handler, Message};
use tenon_runtime::{Urgency, telemetry};
use tokio::sync::oneshot;
use tracing::Span;

use super::Scheduler;
use crate::claims::node_claim;
use crate::desk::{Declined, MoveRequest, SiteId, View, Wave, assign_batches};

/// Far more than one caller has under way. Past it, callers try again.
const MAX_WAITING: usize = 1024;

/// Dropping it tells the caller to try again.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Commit {
    pub request: MoveRequest,
    /// Of the pools that the replacements were planned from.
    pub pool_generations: BTreeMap<String, i64>,
    pub span: Span,
    pub answer: oneshot::Sender<Result<Vec<SiteId>, Declined>>,
}

impl Handler<Commit> for Scheduler {
    type Result = ();

    fn handle(&mut self, commit: Commit, context: &mut Context<Self>) {
        if let Some(reign) = self.reign.as_mut().filter(|reign| reign.commits.len() < MAX_WAITING) {
            reign.commits.push(commit);
            self.nudge(Urgency::Prompt, context);
        }
    }
}

impl Scheduler {
    /// Answers the waiting calls together, so that equal replacements share a launch. They wait while the
    /// planner works, since it may be spending the same limits.
    pub(super) fn commit_moves(&mut self, view: &View, context: &mut Context<Self>, now: Instant) {
        let Some(reign) = self.reign.as_mut().filter(|reign| !reign.is_planning) else { return };
        let pools = self.cluster.pools.entries();
        let (mut wave, mut traces) = (Wave::default(), BTreeMap::new());
        for Commit { request, pool_generations, span, answer } in std::mem::take(&mut reign.commits) {
            if answer.is_closed() {
                continue;
            }
            let generation = |name: &str| pools.get(name)?.object.metadata.generation;
            let edited = pool_generations.iter().find(|(name, planned)| generation(name) != Some(**planned));
            let outcome = match edited {
                Some((name, _)) => Err(Declined::Stale(format!("NodePool {name} has changed"))),
                None => reign.desk.commit(request, view, &mut wave, rand::random, now),
            };
            traces.extend(outcome.iter().flatten().map(|name| (name.clone(), telemetry::traceparent(&span))));
            answer.send(outcome).ok();
        }

        let mut orders = wave.orders;
        assign_batches(&mut orders, rand::random);
        let term = reign.term;
        let claims = orders.into_iter().map(|order| {
            let claim =
                node_claim(&order, &pools[&order.launch.pool], term, traces.remove(&order.name).flatten());
            (order, claim)
        });
        let claims = claims.collect();
        self.create_claims(claims, term, Span::none(), context);
    }
}
