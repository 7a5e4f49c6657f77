//! Decisions, read from the Events that the services publish.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};
use k8s_openapi::api::core::v1::Event;
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt};
use tenon_proto::admin::v1::{Decision, WatchDecisionsResponse};
use tenon_runtime::pages;
use tenon_runtime::telemetry::TRACE_ID_ANNOTATION;
use tonic::Status;

use crate::{errors, wire};

/// Tenon's Events name Karpenter as their source, so only their names tell them from Karpenter's own.
const OWN_NAME_PREFIX: &str = "tenon.";
pub const SOURCE: &str = "source=karpenter";
/// Where the Events of objects without a namespace go.
pub const CLUSTER_EVENTS_NAMESPACE: &str = "default";
/// These repeat for every node that stays, and would hide the rest. They are shown when an object is asked for.
const ROUTINE: [&str; 2] = ["DisruptionBlocked", "Unconsolidatable"];

const DEFAULT_LIMIT: u32 = 100;
const MAX_LIMIT: u32 = 5000;
/// The caller's rights are checked only as a stream opens.
const MAX_STREAM_DURATION: Duration = Duration::from_secs(600);

/// Keeps the latest of the decisions that are added to it.
pub struct Recent {
    /// If this is empty, decisions about any object are kept.
    objects: Vec<String>,
    limit: usize,
    kept: Vec<Decision>,
    /// The kind that each [`content`] is shown for: a Node and its claim get most Events alike.
    shown_for: HashMap<Content, String>,
}

/// The action, the trace and the message.
type Content = [String; 3];

fn content(decision: &Decision) -> Content {
    [&decision.action, &decision.trace_id, &decision.message].map(String::clone)
}

impl Recent {
    pub fn new(objects: impl IntoIterator<Item = String>, limit: u32) -> Self {
        let limit = if limit == 0 { DEFAULT_LIMIT } else { limit.min(MAX_LIMIT) };
        let objects = objects.into_iter().filter(|name| !name.is_empty()).collect();
        Self { objects, limit: limit as usize, kept: Vec::new(), shown_for: HashMap::new() }
    }

    pub async fn list(self, client: &Client) -> tonic::Result<Vec<Decision>> {
        self.list_from(Api::namespaced(client.clone(), CLUSTER_EVENTS_NAMESPACE), &not_about_pods()).await
    }

    pub async fn of_pod(client: &Client, namespace: &str, uid: &str) -> tonic::Result<Vec<Decision>> {
        let fields = format!("{SOURCE},involvedObject.uid={uid}");
        Self::new([], 0).list_from(Api::namespaced(client.clone(), namespace), &fields).await
    }

    pub async fn of_pool(client: &Client, name: &str) -> tonic::Result<Vec<Decision>> {
        let events = Api::namespaced(client.clone(), CLUSTER_EVENTS_NAMESPACE);
        let fields = format!("{SOURCE},involvedObject.kind=NodePool,involvedObject.name={name}");
        Self::new([name.to_owned()], 0).list_from(events, &fields).await
    }

    async fn list_from(mut self, events: Api<Event>, fields: &str) -> tonic::Result<Vec<Decision>> {
        let events = &events;
        let mut pages = pin!(pages(|params| async move { events.list(&params.fields(fields)).await }));
        while let Some(page) = pages.try_next().await.map_err(errors::cannot("list Events"))? {
            page.items.into_iter().for_each(|event| self.add(event));
        }
        Ok(self.take())
    }

    /// The past decisions in one response, and then each new one in its own.
    pub fn watch(mut self, client: &Client) -> BoxStream<'static, tonic::Result<WatchDecisionsResponse>> {
        let events = Api::<Event>::namespaced(client.clone(), CLUSTER_EVENTS_NAMESPACE);
        let mut sent = HashSet::new();
        let respond = move |change| {
            let is_end_of_list = matches!(change, watcher::Event::InitDone);
            let is_due = is_end_of_list || matches!(change, watcher::Event::Apply(_));
            if let watcher::Event::InitApply(event) | watcher::Event::Apply(event) = change {
                self.add(event);
            }
            let mut decisions = if is_due { self.take() } else { Vec::new() };
            // A watch that has fallen behind lists everything again.
            decisions.retain(|decision| sent.insert(decision.id.clone()));
            if decisions.is_empty() && !is_end_of_list {
                return stream::iter(None);
            }
            stream::iter(Some(Ok(WatchDecisionsResponse { decisions })))
        };
        watcher(events, watcher::Config::default().fields(&not_about_pods()))
            .filter(|change| future::ready(!change.as_ref().is_err_and(is_resumable)))
            .map_err(|error| Status::unavailable(format!("cannot watch Events: {error}")))
            .map_ok(respond)
            .try_flatten()
            .take_until(tokio::time::sleep(MAX_STREAM_DURATION))
            .boxed()
    }

    fn add(&mut self, event: Event) {
        let decision = decision(event).filter(|decision| self.wants(decision));
        self.kept.extend(decision);
        if self.kept.len() >= 4 * self.limit {
            // Half of these may be twins.
            self.kept = latest(std::mem::take(&mut self.kept), 2 * self.limit);
        }
    }

    fn wants(&self, decision: &Decision) -> bool {
        if self.objects.is_empty() {
            return !ROUTINE.contains(&decision.action.as_str());
        }
        let words = decision.message.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '.');
        let mut names = words.map(|word| word.trim_end_matches('.')).chain([decision.name.as_str()]);
        names.any(|name| self.objects.iter().any(|object| object == name))
    }

    /// Oldest first. Of twins, it gives the Node's, unless it has already given the claim's.
    fn take(&mut self) -> Vec<Decision> {
        let mut kept = std::mem::take(&mut self.kept);
        for kind in ["Node", "NodeClaim"] {
            for decision in kept.iter().filter(|decision| decision.kind == kind) {
                self.shown_for.entry(content(decision)).or_insert_with(|| kind.to_owned());
            }
        }
        kept.retain(|decision| {
            self.shown_for.get(&content(decision)).is_none_or(|kind| *kind == decision.kind)
        });
        latest(kept, self.limit)
    }
}

/// Oldest first.
fn latest(mut decisions: Vec<Decision>, count: usize) -> Vec<Decision> {
    decisions.sort_by_key(|decision| decision.time.map(|time| (time.seconds, time.nanos)));
    decisions.split_off(decisions.len().saturating_sub(count))
}

fn not_about_pods() -> String {
    format!("{SOURCE},involvedObject.kind!=Pod")
}

/// The API server ends a watch that is too far behind, and the watcher then starts over by itself.
fn is_resumable(error: &watcher::Error) -> bool {
    matches!(error, watcher::Error::WatchError(status) if status.code == 410)
}

pub fn decision(event: Event) -> Option<Decision> {
    event.name_any().starts_with(OWN_NAME_PREFIX).then(|| Decision {
        id: event.uid().unwrap_or_default(),
        time: event.last_timestamp.clone().or(event.creation_timestamp()).map(|time| wire::time(time.0)),
        trace_id: event.annotations().get(TRACE_ID_ANNOTATION).cloned().unwrap_or_default(),
        warning: event.type_.as_deref() == Some("Warning"),
        action: event.reason.unwrap_or_default(),
        kind: event.involved_object.kind.unwrap_or_default(),
        name: event.involved_object.name.unwrap_or_default(),
        message: event.message.unwrap_or_default(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn kept(objects: &[&str], limit: u32) -> Vec<String> {
        let mut recent = Recent::new(objects.iter().map(|name| name.to_string()), limit);
        for (name, second, reason, object, message) in [
            ("tenon.d", 4, "Terminated", "web-a", "node ip-1.internal."),
            ("tenon.a", 1, "Launching", "web-a", ""),
            ("web-a.17", 9, "Launched", "web-a", "from Karpenter"),
            ("tenon.c", 3, "Unconsolidatable", "ip-1.internal", ""),
            ("tenon.b", 2, "Launching", "web-ab", "replaces web-abc"),
        ] {
            let event = json!({
                "metadata": {"name": name, "uid": name}, "involvedObject": {"name": object},
                "reason": reason, "message": message, "lastTimestamp": format!("2030-01-01T00:00:0{second}Z"),
            });
            recent.add(serde_json::from_value(event).unwrap());
        }
        recent.take().into_iter().map(|decision| decision.id).collect()
    }

    #[test]
    fn the_latest_of_tenons_own_are_kept_oldest_first() {
        assert_eq!(kept(&[], 0), ["tenon.a", "tenon.b", "tenon.d"]);
        assert_eq!(kept(&[""], 1), ["tenon.d"]);
    }

    #[test]
    fn what_a_node_and_its_claim_were_both_told_is_shown_once() {
        let shown = |recent: &mut Recent, objects: &[(&str, &str)]| {
            for (kind, name) in objects {
                let about = json!({"kind": kind, "name": name});
                let event =
                    json!({"metadata": {"name": "tenon.a"}, "involvedObject": about, "reason": "Expired"});
                recent.add(serde_json::from_value(event).unwrap());
            }
            Vec::from_iter(recent.take().into_iter().map(|decision| decision.name))
        };
        let twins = [("NodeClaim", "web-a"), ("Node", "ip-1"), ("Node", "ip-2"), ("NodeClaim", "web-b")];
        assert_eq!(shown(&mut Recent::new([], 0), &twins), ["ip-1", "ip-2"]);
        assert_eq!(shown(&mut Recent::new(["web-a".to_owned()], 0), &twins), ["web-a"]);

        let mut watched = Recent::new([], 0);
        assert_eq!(shown(&mut watched, &twins[..1]), ["web-a"]);
        assert_eq!(shown(&mut watched, &twins[1..2]), [""; 0]);
    }

    #[test]
    fn an_object_is_matched_by_its_whole_name_also_within_messages() {
        assert_eq!(kept(&["web-a"], 0), ["tenon.a", "tenon.d"]);
        assert_eq!(kept(&["ip-1.internal"], 0), ["tenon.c", "tenon.d"]);
    }
}
