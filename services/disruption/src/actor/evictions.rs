//! Tells the launchers which evictions would end in a preemption.

use actix::{Addr, AsyncContext, Context, Handler, Message};
use jiff::Timestamp;
use tenon_proto::disruption::v1::disruption_service_server::DisruptionService;
use tenon_proto::disruption::v1::{CheckEvictionsRequest, CheckEvictionsResponse};
use tokio::sync::oneshot;
use tonic::{Request, Response, Status};

use super::{Disruptor, MIN_STEP_DELAY};

/// Asks for the UIDs of a leaving node's pods that have to wait. It gets no answer while those are not known.
#[derive(Message)]
#[rtype(result = "()")]
pub struct EvictionCheck {
    request: CheckEvictionsRequest,
    answer: oneshot::Sender<Vec<String>>,
}

impl Handler<EvictionCheck> for Disruptor {
    type Result = ();

    /// A wave of drains shares one look at the cluster.
    fn handle(&mut self, check: EvictionCheck, context: &mut Context<Self>) {
        if self.eviction_checks.is_empty() {
            context.run_later(MIN_STEP_DELAY, |this, _| this.answer_eviction_checks());
        }
        self.eviction_checks.push(check);
    }
}

impl Disruptor {
    fn answer_eviction_checks(&mut self) {
        let checks = std::mem::take(&mut self.eviction_checks);
        if !self.cluster.is_synced() {
            return;
        }
        let due = checks.iter().flat_map(|check| &check.request.due_uids).map(String::as_str).collect();
        let waiting = self.cluster.pods_without_room(&due, Timestamp::now());
        for EvictionCheck { request, answer } in checks {
            if let Some(uids) = waiting.get(&request.node) {
                // This fails only if the launcher has stopped waiting.
                let _ = answer.send(uids.clone());
            }
        }
    }
}

pub struct EvictionHandler(pub Addr<Disruptor>);

#[tonic::async_trait]
impl DisruptionService for EvictionHandler {
    async fn check_evictions(
        &self,
        call: Request<CheckEvictionsRequest>,
    ) -> tonic::Result<Response<CheckEvictionsResponse>> {
        let (answer, answered) = oneshot::channel();
        self.0.send(EvictionCheck { request: call.into_inner(), answer }).await.ok();
        let uids_without_room =
            answered.await.map_err(|_| Status::unavailable("the node is not known to be leaving yet"))?;
        Ok(Response::new(CheckEvictionsResponse { uids_without_room }))
    }
}
