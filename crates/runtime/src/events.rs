//! Kubernetes events, paced and without repeats.

use std::collections::{HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU32;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{PollNext, select_with_strategy};
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use tokio_stream::wrappers::ReceiverStream;

use crate::{MayAct, client, telemetry};

/// Users' alerts and queries select on Karpenter's name.
const SOURCE: &str = "karpenter";
const QUEUE_CAPACITY: usize = 20_000;
/// Events share etcd with the writes that bring nodes up, so they get a modest share.
const PER_SECOND: NonZeroU32 = NonZeroU32::new(50).expect("not zero");
const CONCURRENT_WRITES: usize = 4;
const REPEAT_AFTER: Duration = Duration::from_secs(300);
const MAX_MESSAGE_BYTES: usize = 4096;

/// Publishes events without ever making its caller wait.
///
/// Each is stamped with the id of the trace that its caller is in. Warnings go first.
/// An event is dropped if the queue is full, or if it was published in the last five minutes.
#[derive(Clone)]
pub struct Events {
    normal: mpsc::Sender<Notice>,
    warnings: mpsc::Sender<Notice>,
}

impl Events {
    /// Get `object` from `kube::Resource::object_ref`.
    pub fn normal(&self, object: ObjectReference, reason: &'static str, message: impl Into<String>) {
        enqueue(&self.normal, Notice::new(object, "Normal", reason, message.into()));
    }

    pub fn warning(&self, object: ObjectReference, reason: &'static str, message: impl Into<String>) {
        enqueue(&self.warnings, Notice::new(object, "Warning", reason, message.into()));
    }

    /// Returns the handle, and the task that writes what it is given.
    pub(crate) fn new(client: Client, may_act: watch::Receiver<MayAct>) -> (Self, impl Future<Output = ()>) {
        let client = client::limited(client, PER_SECOND, PER_SECOND);
        let (normal, normal_queue) = mpsc::channel(QUEUE_CAPACITY);
        let (warnings, warning_queue) = mpsc::channel(QUEUE_CAPACITY);
        let mut recent = Recent::default();
        let writer = select_with_strategy(
            ReceiverStream::new(warning_queue),
            ReceiverStream::new(normal_queue),
            |(): &mut ()| PollNext::Left,
        )
        .filter(move |notice| std::future::ready(recent.admit(notice, Instant::now())))
        .for_each_concurrent(CONCURRENT_WRITES, move |notice| write(client.clone(), may_act.clone(), notice));
        (Self { normal, warnings }, writer)
    }
}

struct Notice {
    object: ObjectReference,
    severity: &'static str,
    reason: &'static str,
    message: String,
    trace_id: Option<String>,
}

impl Notice {
    fn new(object: ObjectReference, severity: &'static str, reason: &'static str, message: String) -> Self {
        Self { object, severity, reason, message, trace_id: telemetry::trace_id() }
    }
}

fn enqueue(queue: &mpsc::Sender<Notice>, mut notice: Notice) {
    notice.message.truncate(notice.message.floor_char_boundary(MAX_MESSAGE_BYTES));
    let reason = notice.reason;
    if queue.try_send(notice).is_err() {
        tracing::debug!(reason, "dropped an event, because too many are waiting");
    }
}

async fn write(client: Client, mut may_act: watch::Receiver<MayAct>, notice: Notice) {
    if may_act.wait_for(|may_act| may_act.0).await.is_err() {
        return;
    }
    let Notice { object, severity, reason, message, trace_id } = notice;
    let events = Api::namespaced(client, object.namespace.as_deref().unwrap_or("default"));
    let name = object.name.clone().unwrap_or_default();
    let now = Time(jiff::Timestamp::now());
    let event = Event {
        // An object's own name may leave no room for a suffix.
        metadata: ObjectMeta {
            name: Some(format!("tenon.{}", uuid::Uuid::new_v4())),
            annotations: trace_id.map(|id| [(telemetry::TRACE_ID_ANNOTATION.to_owned(), id)].into()),
            ..Default::default()
        },
        involved_object: object,
        type_: Some(severity.to_owned()),
        reason: Some(reason.to_owned()),
        message: Some(message),
        source: Some(EventSource { component: Some(SOURCE.to_owned()), host: None }),
        reporting_component: Some(SOURCE.to_owned()),
        first_timestamp: Some(now.clone()),
        last_timestamp: Some(now),
        count: Some(1),
        ..Default::default()
    };
    if let Err(error) = events.create(&PostParams::default(), &event).await {
        tracing::warn!(object = name, reason, %error, "cannot publish an event");
    }
}

/// Fingerprints of the events of the last [`REPEAT_AFTER`]. The pace of writes bounds their number.
#[derive(Default)]
struct Recent {
    hasher: RandomState,
    seen: HashSet<u64>,
    by_age: VecDeque<(Instant, u64)>,
}

impl Recent {
    fn admit(&mut self, notice: &Notice, now: Instant) -> bool {
        while let Some((_, expired)) = self.by_age.pop_front_if(|(at, _)| now - *at >= REPEAT_AFTER) {
            self.seen.remove(&expired);
        }
        let ObjectReference { kind, namespace, name, uid, .. } = &notice.object;
        let fingerprint = self.hasher.hash_one((kind, namespace, name, uid, notice.reason, &notice.message));
        let is_new = self.seen.insert(fingerprint);
        if is_new {
            self.by_age.push_back((now, fingerprint));
        }
        is_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notice(pod: &str, message: &str) -> Notice {
        let object = ObjectReference { name: Some(pod.into()), ..Default::default() };
        Notice::new(object, "Warning", "FailedScheduling", message.into())
    }

    #[test]
    fn only_a_recent_exact_repeat_is_dropped() {
        let (mut recent, start) = (Recent::default(), Instant::now());
        assert!(recent.admit(&notice("a", "too big"), start));
        assert!(recent.admit(&notice("b", "too big"), start));
        assert!(recent.admit(&notice("a", "over the limit"), start));
        assert!(!recent.admit(&notice("a", "too big"), start + REPEAT_AFTER - Duration::from_secs(1)));
        assert!(recent.admit(&notice("a", "too big"), start + REPEAT_AFTER));
    }

    #[test]
    fn a_long_message_is_cut_between_characters_and_a_full_queue_drops() {
        let (queue, mut written) = mpsc::channel(1);
        enqueue(&queue, notice("a", &"€".repeat(MAX_MESSAGE_BYTES)));
        enqueue(&queue, notice("b", "no room"));
        assert_eq!(written.try_recv().unwrap().message, "€".repeat(MAX_MESSAGE_BYTES / 3));
        assert!(written.try_recv().is_err());
    }
}
