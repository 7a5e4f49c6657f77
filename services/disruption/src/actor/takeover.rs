//! From winning the election to being fit to act, and back.

use std::time::Duration;

use actix::{Context, Handler};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::core::PartialObjectMeta;
use kube::{Api, ResourceExt};
use tenon_cluster::moves::MoveRecord;
use tenon_crds::NodeClaim;
use tenon_runtime::{Changed, Term, list_in_pages};
use tokio_util::sync::CancellationToken;

use super::{Disruptor, Reign, Searches, Tidying};
use crate::chores::Chore;
use crate::moves::{Scene, adopt};
use crate::standings::Standings;
use crate::writer::Writer;

const RELIST_DELAY: Duration = Duration::from_millis(500);
/// The client has no deadline of its own. By then the pages of a list have expired.
const LIST_TIMEOUT: Duration = Duration::from_secs(300);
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
            self.list_claims(term, Duration::ZERO, context);
        }
    }
}

impl Disruptor {
    /// Lists the claims afresh, again and again, until the watch shows them all with the same moves.
    fn list_claims(&mut self, term: Term, delay: Duration, context: &mut Context<Self>) {
        let (api, is_synced) = (Api::<NodeClaim>::all(self.runtime.client()), self.cluster.is_synced());
        let listing = async move {
            tokio::time::sleep(delay).await;
            let api = is_synced.then_some(&api)?;
            let listing = list_in_pages(|params| async move { api.list_metadata(&params).await });
            let listed = tokio::time::timeout(LIST_TIMEOUT, listing).await.ok()?;
            listed.inspect_err(|error| tracing::warn!(%error, "cannot list NodeClaims")).ok()
        };
        self.perform(context, listing, move |this, listed, context| {
            if listed.is_some_and(|claims| claims.iter().all(|claim| this.knows(claim))) {
                this.take_charge(term);
            } else {
                this.list_claims(term, RELIST_DELAY, context);
            }
        });
    }

    fn knows(&self, listed: &PartialObjectMeta<NodeClaim>) -> bool {
        let name = listed.name_any();
        let is_set_aside =
            || self.cluster.index.set_aside().any(|it| it.kind == "NodeClaim" && it.name == name);
        self.cluster
            .objects
            .claim(&name)
            .map_or_else(is_set_aside, |claim| claim.record == MoveRecord::of(listed))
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
