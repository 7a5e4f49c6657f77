//! From winning the election to being fit to act, and back.

use actix::{ActorContext, Context, Handler};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::Api;
use tenon_crds::NodeClaim;
use tenon_runtime::{Changed, Term};
use tokio_util::sync::CancellationToken;

use super::{Disruptor, Reign, Searches, Tidying};
use crate::chores::Chore;
use crate::moves::{Scene, adopt};
use crate::standings::Standings;
use crate::writer::Writer;

const CONCURRENT_WITHDRAWALS: usize = 8;

impl Handler<Changed<Option<Term>>> for Disruptor {
    type Result = ();

    fn handle(&mut self, Changed(term): Changed<Option<Term>>, context: &mut Context<Self>) {
        self.metrics.clear_gauges();
        let over = CancellationToken::new();
        self.tenure = term.map(|_| (over.clone(), over.drop_guard()));
        if self.reign.take().is_some() && !self.runtime.may_act().borrow().0 {
            self.withdraw_hints();
        }
        if let Some(term) = term {
            self.catch_up(term, context);
        }
    }
}

impl Disruptor {
    pub(super) fn publish_progress(&self) {
        self.progress.set(self.cluster.is_synced().then(|| self.cluster.index.claims_version()));
    }

    /// Takes charge once the watch shows the last leader's moves.
    fn catch_up(&mut self, term: Term, context: &mut Context<Self>) {
        let catching_up = self.progress.clone().catch_up(Api::<NodeClaim>::all(self.runtime.client()));
        self.perform(context, catching_up, move |this, outcome, context| match outcome {
            Ok(()) => this.take_charge(term),
            Err(error) => {
                tracing::error!("{error:#}");
                context.stop();
            }
        });
    }

    fn take_charge(&mut self, term: Term) {
        let scene = Scene::new(&self.cluster.objects, true, self.settings.move_timeout, Timestamp::now());
        let adopted = adopt(&scene, term.0);
        tracing::info!(term = term.0, adopted_moves = adopted.len(), "in charge of disruption");
        self.reign = Some(Reign {
            term,
            writer: Writer {
                runtime: self.runtime.clone(),
                authority: Some((self.leadership.clone(), term)),
            },
            moves: adopted.into_iter().map(|adopted| (adopted.record.id.clone(), adopted)).collect(),
            standings: Standings::default(),
            searches: Searches::default(),
            tidying: Tidying::new(),
        });
    }

    /// Another autoscaler would never remove the taints on the next nodes, so this is the one write after it leads.
    fn withdraw_hints(&self) {
        let nodes = self.cluster.objects.nodes.entries().iter();
        let tainted =
            nodes.filter(|(name, node)| node.is_next && self.cluster.index.foreign_kind(name).is_none());
        let chores: Vec<_> =
            tainted.map(|(name, _)| Chore::MarkNext { node: name.clone(), is_next: false }).collect();
        let writer = Writer { runtime: self.runtime.clone(), authority: None };
        let withdrawal = stream::iter(chores).for_each_concurrent(CONCURRENT_WITHDRAWALS, move |chore| {
            let writer = writer.clone();
            async move { writer.run(&chore).await.unwrap_or_else(|error| tracing::warn!("{error:#}")) }
        });
        self.runtime.spawn("withdrawal of taints", withdrawal);
    }
}
