//! Takes notices from each source. All replicas read its queue, and only one polls its status checks.

use std::time::Duration;

use actix::Addr;
use anyhow::Result;
use futures::{FutureExt, StreamExt, future, stream};
use tenon_provider::{Error, Message, Notice, NoticeKind};
use tenon_runtime::{Runtime, Shard};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::claims::{Claims, Find};
use crate::metrics::Metrics;
use crate::responder::Responder;
use crate::sources::{Instance, Source};

/// At three writes each, this many are done well before the queue gives them to another replica.
const CONCURRENT_NOTICES: usize = 100;
/// By now the message has been delivered again, and a call that hangs only takes up room.
const HANDLING_TIMEOUT: Duration = Duration::from_secs(30);
const RECEIVE_RETRY_DELAY: Duration = Duration::from_secs(2);
/// A condition is set for about half a minute before its instance is gone.
const CONDITION_RETRY_DELAY: Duration = Duration::from_millis(500);
const STATUS_CHECKS_SHARD_KEY: &str = "standing-notices";

#[derive(Clone)]
pub struct Intake {
    runtime: Runtime,
    claims: Addr<Claims>,
    is_synced: watch::Receiver<bool>,
    responder: Responder,
    metrics: Metrics,
}

impl Intake {
    pub fn new(runtime: &Runtime, claims: Addr<Claims>, is_synced: watch::Receiver<bool>) -> Self {
        let (responder, metrics) = (Responder::new(runtime), Metrics::register(runtime));
        Self { runtime: runtime.clone(), claims, is_synced, responder, metrics }
    }

    pub async fn consume_messages(self, source: Source) {
        let (this, source) = (&self, &source);
        let messages = stream::repeat(()).then(|()| this.receive(source)).flat_map(stream::iter);
        let handle = |message: Message| async move {
            if let Err(error) = with_timeout(this.handle_message(source, &message)).await {
                tracing::warn!(error = format!("{error:#}"), "left a message in the queue");
            }
        };
        messages.for_each_concurrent(CONCURRENT_NOTICES, handle).await;
    }

    /// Only one replica polls. A failure needs no retry, since the next poll returns the notice again.
    pub async fn poll_status_checks(
        self,
        source: Source,
        mut shard: watch::Receiver<Shard>,
        interval: Duration,
    ) {
        while shard.wait_for(|shard| shard.owns(STATUS_CHECKS_SHARD_KEY)).await.is_ok() {
            self.wait_until_active().await;
            match source.notices.standing().await {
                Ok(notices) => {
                    let handle = |Notice { instance, kind }| {
                        self.handle_lasting(source.instance(&instance), kind).map(drop)
                    };
                    stream::iter(notices).for_each_concurrent(CONCURRENT_NOTICES, handle).await;
                }
                Err(error @ Error::Refused { .. }) => {
                    tracing::warn!(
                        error = with_causes(error),
                        "status checks are off until this replica restarts"
                    );
                    return;
                }
                Err(error) => tracing::warn!(error = with_causes(error), "cannot read status checks"),
            }
            sleep(interval).await;
        }
    }

    /// Returns once the notice has had its effect. One replica acts, and another if that one leaves first.
    pub async fn follow_condition(
        self,
        instance: Instance,
        kind: NoticeKind,
        mut shard: watch::Receiver<Shard>,
    ) {
        while shard.wait_for(|shard| shard.owns(&instance.name)).await.is_ok() {
            self.wait_until_active().await;
            if self.handle_lasting(instance.clone(), kind).await {
                return;
            }
            sleep(CONDITION_RETRY_DELAY).await;
        }
    }

    /// Either wait fails only when the replica is stopping, and every write checks again.
    async fn wait_until_active(&self) {
        self.is_synced.clone().wait_for(|is_synced| *is_synced).await.ok();
        self.runtime.may_act().wait_for(|may_act| may_act.0).await.ok();
    }

    async fn receive(&self, source: &Source) -> Vec<Message> {
        self.wait_until_active().await;
        match source.notices.receive().await {
            Ok(messages) => messages,
            Err(error) => {
                tracing::warn!(error = with_causes(error), "cannot read the interruption queue");
                sleep(RECEIVE_RETRY_DELAY).await;
                Vec::new()
            }
        }
    }

    /// A message that is not acknowledged comes back, which is the only retry that there is.
    async fn handle_message(&self, source: &Source, message: &Message) -> Result<()> {
        let attempts = message.notices.iter().map(|notice| self.handle_queued(source, notice, message));
        let handled: Vec<bool> = future::join_all(attempts).await.into_iter().collect::<Result<_>>()?;
        if handled.contains(&false) {
            return Ok(());
        }
        self.responder.ensure_may_act()?;
        source.notices.acknowledge(message).await?;
        self.metrics.message_deleted(message);
        Ok(())
    }

    /// Returns `false` if the notice has to wait for its claim.
    async fn handle_queued(&self, source: &Source, notice: &Notice, message: &Message) -> Result<bool> {
        match self.claims.send(Find(source.instance(&notice.instance))).await? {
            Some(claim) => self.responder.respond(notice.kind, &claim).await.map(|_| true),
            None => Ok(!source.notices.may_be_claimed(&notice.instance, message.announced_at).await?),
        }
    }

    /// For a notice that is seen again for as long as it applies.
    ///
    /// Returns whether a claim has the instance, and the notice has had its effect on it.
    async fn handle_lasting(&self, instance: Instance, kind: NoticeKind) -> bool {
        let attempt = async {
            let Some(claim) = self.claims.send(Find(instance)).await? else { return Ok(false) };
            if self.responder.respond(kind, &claim).await? {
                self.metrics.notice_handled(Some(kind));
            }
            Ok(true)
        };
        with_timeout(attempt).await.unwrap_or_else(|error| {
            tracing::warn!(error = format!("{error:#}"), "cannot act on a status check or a node condition");
            false
        })
    }
}

async fn with_timeout<T>(attempt: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(HANDLING_TIMEOUT, attempt).await?
}

fn with_causes(error: Error) -> String {
    format!("{:#}", anyhow::Error::new(error))
}
