//! From winning the election to being fit to plan.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use actix::{ActorContext, ActorFutureExt, AsyncContext, Context, Handler, WrapFuture};
use kube::Api;
use tenon_crds::NodeClaim;
use tenon_runtime::{Changed, Runtime, Service, Term, Urgency};

use super::{Reign, Reports, Scheduler};
use crate::causes::Causes;
use crate::cluster::Cluster;
use crate::desk::Desk;
use crate::learning::{Learner, Trials};

/// A dead batcher or launcher delays a new leader by this much, once.
const MAX_GATHERING: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// The index may still lack claims that the last leader created.
    Listing,
    /// Pods or catalogs may still be missing, and a plan without them would buy the wrong nodes.
    Gathering {
        until: Instant,
    },
    InCharge,
}

impl Handler<Changed<Option<Term>>> for Scheduler {
    type Result = ();

    fn handle(&mut self, Changed(term): Changed<Option<Term>>, context: &mut Context<Self>) {
        self.metrics.clear_gauges();
        self.metrics.set_synced(term.map(|_| false));
        self.reigns += 1;
        let now = Instant::now();
        if let Some(last) = self.reign.take() {
            let is_at_rest = !last.is_planning;
            self.lapsed = is_at_rest.then(|| (last.term, last.desk.suspend(last.streams.into_keys(), now)));
        }
        let lapsed = self.lapsed.take_if(|_| term.is_some()).filter(|(last, _)| Some(*last) == term);
        if term.is_some() && lapsed.is_none() {
            self.has_listed_claims = false;
        }
        self.reign = term.map(|term| Reign {
            number: self.reigns,
            term,
            stage: Stage::Listing,
            desk: lapsed.map_or_else(|| Desk::new(now), |(_, desk)| desk),
            learner: Learner::default(),
            trials: Trials::default(),
            streams: BTreeMap::new(),
            is_planning: false,
            is_scaling_down: false,
            commits: Vec::new(),
            causes: Causes::default(),
            reports: Reports::default(),
        });
        if let Some(of_last_reign) = self.catching_up.take() {
            context.cancel_future(of_last_reign);
        }
        self.catch_up(context);
    }
}

impl Scheduler {
    /// Whether the index can be compared with a list. After a lapse, a claim of the last reign may still be on its way
    /// to the API server.
    fn is_comparable(&self) -> bool {
        self.cluster.is_synced() && self.creations.is_empty()
    }

    pub(super) fn publish_progress(&self) {
        self.progress.set(self.is_comparable().then(|| self.cluster.index.claims_version()));
    }

    fn catch_up(&mut self, context: &mut Context<Self>) {
        let Some(reign) = &self.reign else { return };
        // A lapse often comes of an overloaded API server, and if no other has led since, a list would add nothing.
        if self.has_listed_claims && self.is_comparable() && !reign.desk.has_unseen() {
            return self.begin_gathering(context);
        }
        self.publish_progress();
        let catching_up = self.progress.clone().catch_up(Api::<NodeClaim>::all(self.runtime.client()));
        let catching_up = catching_up.into_actor(self).map(|outcome, this, context| match outcome {
            Ok(()) => this.begin_gathering(context),
            Err(error) => {
                tracing::error!("{error:#}");
                context.stop();
            }
        });
        self.catching_up = Some(context.spawn(catching_up));
    }

    fn begin_gathering(&mut self, context: &mut Context<Self>) {
        let Some(reign) = &mut self.reign else { return };
        reign.desk.settle_orders(|claim| self.cluster.index.has_claim(claim), Instant::now());
        reign.stage = Stage::Gathering { until: Instant::now() + MAX_GATHERING };
        self.has_listed_claims = true;
        self.nudge(Urgency::Prompt, context);
    }
}

impl Reign {
    pub(super) fn finish_takeover(&mut self, runtime: &Runtime, cluster: &Cluster, now: Instant) {
        let Stage::Gathering { until } = self.stage else { return };
        let batchers = runtime.members().borrow().of(Service::Batcher).count();
        let has_all_pods = self.streams.values().filter(|stream| stream.has_reported).count() >= batchers;
        let awaited = [("a batcher's pods", !has_all_pods), ("a catalog", cluster.awaits_catalogs())];
        let missing: Vec<_> =
            awaited.into_iter().filter(|(_, is_missing)| *is_missing).map(|(what, _)| what).collect();
        if missing.is_empty() || now >= until {
            tracing::info!(
                term = self.term.0,
                is_complete = missing.is_empty(),
                ?missing,
                "in charge of capacity"
            );
            self.stage = Stage::InCharge;
        }
    }
}
