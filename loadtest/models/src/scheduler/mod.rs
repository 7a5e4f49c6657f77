//! kube-scheduler with its default plug-ins. It takes one pod at a time, against a view that lags.
//!
//! Left out: limits on attached volumes, dynamic resource allocation, image locality, default spreading by Service,
//! and Events. A failed attempt costs the time and the request that its new message would, but the message is
//! written only once. A change wakes only the pods that it could help, which are fewer than the real one retries.

mod cache;
mod filter;
mod pod;
mod preemption;
mod queue;
mod resources;
mod score;
mod topology;
mod volumes;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use rand::seq::IndexedRandom;
use serde_json::json;
use tokio::time::Instant;

use self::cache::{Cache, Node};
use self::filter::{Filter, Reason, Rejections, fits_alone, fits_now};
use self::pod::Pod;
use self::preemption::Preemption;
use self::queue::Queue;
pub(crate) use self::score::Strategy;
use self::volumes::Provisioning;
use crate::api::{Change, Deletion, Kind, Server, SharedServer, Store};
use crate::json::Json;
use crate::object::Object;
use crate::timers::{Inbox, Timers};

pub(crate) const DEFAULT_SCHEDULER: &str = "default-scheduler";
const ATTEMPT_TIME: Duration = Duration::from_millis(1);
/// The client may run this far ahead of its rate.
const BURST: Duration = Duration::from_secs(2);
const PROVISIONING_TIMEOUT: Duration = Duration::from_secs(10 * 60);

pub(crate) fn start(server: &SharedServer, name: &str, strategy: Strategy) {
    let scheduler = Scheduler {
        name: name.to_owned(),
        strategy,
        cache: Cache::default(),
        queue: Queue::new(),
        reserved: BTreeMap::new(),
        bindings: Timers::default(),
        last_node_searched: String::new(),
        busy_until: Instant::now(),
        requests_paid_until: Instant::now(),
    };
    let inbox = Inbox::new(server.lock().subscribe(is_concerned));
    tokio::spawn(scheduler.run(server.clone(), inbox));
}

fn is_concerned(change: &Change) -> bool {
    matches!(
        change.object.kind,
        Kind::Pod
            | Kind::Node
            | Kind::Namespace
            | Kind::PersistentVolumeClaim
            | Kind::PersistentVolume
            | Kind::StorageClass
    )
}

/// A pod that has its room on a node, and is yet to be bound.
struct Reservation {
    pod: Arc<Pod>,
    node: String,
    since: Instant,
}

struct Scheduler {
    name: String,
    strategy: Strategy,
    cache: Cache,
    queue: Queue,
    /// By the pod's UID, as are `bindings`.
    reserved: BTreeMap<String, Reservation>,
    bindings: Timers<String>,
    last_node_searched: String,
    busy_until: Instant,
    requests_paid_until: Instant,
}

impl Scheduler {
    async fn run(mut self, server: SharedServer, mut inbox: Inbox) {
        while inbox.wait(self.next_deadline()).await && server.wait_until_up().await {
            let mut server = server.lock();
            while let Some(change) = inbox.pop_due() {
                self.observe(&change, &server.store);
            }
            while let Some(uid) = self.bindings.pop_due() {
                self.bind(&uid, &mut server);
            }
            if self.busy_until <= Instant::now()
                && let Some(pod) = self.queue.pop()
            {
                self.busy_until = Instant::now() + ATTEMPT_TIME;
                self.attempt(&pod, &mut server);
            }
        }
    }

    fn next_deadline(&self) -> Option<Instant> {
        let attempt = self.queue.next_due().map(|due| due.max(self.busy_until));
        attempt.into_iter().chain(self.bindings.next_due()).min()
    }

    /// How long a request that is made now takes, with its wait for the rate limit.
    fn request(&mut self, server: &Server) -> Duration {
        let now = Instant::now();
        let interval = Duration::from_secs(1) / server.settings.scheduler_qps.max(1);
        self.requests_paid_until = self.requests_paid_until.max(now) + interval;
        self.requests_paid_until.saturating_duration_since(now + BURST) + server.settings.latency
    }

    fn observe(&mut self, change: &Change, store: &Store) {
        let object = &change.object;
        match object.kind {
            Kind::Pod => self.observe_pod(change, store),
            Kind::Node if change.is_removal => {
                self.cache.remove_node(&object.key.name);
                self.queue.wake(|_, rejections| rejections.depend_on_other_pods());
            }
            Kind::Node if change.affects(|it| (&it.labels, it.spec(), &it.status()["allocatable"])) => {
                let node = self.cache.set_node(object);
                self.queue.wake(|pod, rejections| rejections.depend_on_other_pods() || fits_alone(pod, node));
            }
            Kind::Namespace => self.cache.set_namespace(object),
            Kind::PersistentVolumeClaim | Kind::PersistentVolume | Kind::StorageClass => {
                self.queue.wake(|pod, _| !pod.claims.is_empty());
                for (uid, _) in self.reserved.iter().filter(|(_, it)| !it.pod.claims.is_empty()) {
                    self.bindings.add(uid.clone());
                }
            }
            _ => {}
        }
    }

    fn observe_pod(&mut self, change: &Change, store: &Store) {
        let (object, uid) = (&change.object, &change.object.uid);
        let is_bound = !object.node.is_empty();
        if change.is_removal || object.has_finished || object.is_deleting && !is_bound {
            self.queue.remove(uid);
            self.nominate(uid, None);
            return self.release(uid);
        }
        let has_changed = change.affects(|pod| (&pod.metadata()["generation"], &pod.labels));
        if is_bound {
            if has_changed {
                self.queue.remove(uid);
                self.reserved.remove(uid);
                self.nominate(uid, None);
                let pod = Arc::new(Pod::of(object, store));
                self.cache.place(&pod, &object.node);
                self.wake_related(&pod);
            }
            return;
        }
        let spec = object.spec();
        if spec["schedulerName"] != self.name
            || !spec["schedulingGates"].is_null()
            || self.cache.is_placed(uid)
        {
            return;
        }
        if has_changed {
            self.queue.add(Arc::new(Pod::of(object, store)));
        }
        // The change may be older than this scheduler's own last nomination.
        let latest = store.by_uid(uid).unwrap_or(object);
        self.nominate(uid, latest.status()["nominatedNodeName"].as_str());
    }

    /// Gives up a pod's room, whether it was bound or only reserved.
    fn release(&mut self, uid: &str) {
        self.reserved.remove(uid);
        if let Some((pod, node)) = self.cache.remove_pod(uid) {
            self.wake_for_room_on(&node);
            self.wake_related(&pod);
        }
    }

    fn nominate(&mut self, uid: &str, node: Option<&str>) {
        let previous = self.cache.withdraw_nomination(uid);
        if let (Some(pod), Some(node)) = (self.queue.get(uid), node) {
            self.cache.nominate(pod, node);
        }
        if let Some(previous) = previous.filter(|previous| Some(previous.as_str()) != node) {
            self.wake_for_room_on(&previous);
        }
    }

    fn wake_for_room_on(&mut self, name: &str) {
        if let Some(node) = self.cache.node(name) {
            self.queue.wake(|pod, _| fits_now(pod, node));
        }
    }

    fn wake_related(&mut self, other: &Pod) {
        self.queue.wake_dependent(|pod| self.cache.concerns(pod, other) || self.cache.concerns(other, pod));
    }

    fn attempt(&mut self, pod: &Arc<Pod>, server: &mut Server) {
        self.cache.count_for(pod);
        let filter = match Filter::new(pod, &self.cache, &server.store) {
            Ok(filter) => filter,
            Err(reason) => return self.reject(pod, Rejections::of_pod(reason), None, server),
        };
        let nominated = self.cache.nomination(pod.uid()).and_then(|name| self.cache.node(name));
        let (feasible, rejections) = match nominated.filter(|node| filter.check(node).is_ok()) {
            Some(node) => (vec![node], Rejections::default()),
            None => filter.search(&mut self.last_node_searched),
        };
        let best = score::best(pod, &feasible, &self.cache, self.strategy);
        if let Some(node) = best.choose(&mut server.random).map(|node| node.name().to_owned()) {
            return self.reserve(pod, node, server);
        }
        let nomination = match preemption::plan(pod, &filter, nominated, &self.cache, &server.store) {
            Preemption::Impossible => None,
            Preemption::Wait => nominated.map(|node| node.name().to_owned()),
            Preemption::Evict(node, victims) => {
                let (name, displaced) = (node.name().to_owned(), nominated_below(node, pod.priority));
                let victims = victims.iter().map(|victim| victim.object.clone()).collect_vec();
                for victim in victims {
                    self.request(server);
                    server.disrupt(&victim, "PreemptionByScheduler", Deletion::default());
                }
                for other in displaced {
                    server.edit(&other, |other| drop(other.at(&["status"]).take_field("nominatedNodeName")));
                }
                Some(name)
            }
        };
        self.reject(pod, rejections, nomination, server);
    }

    /// The next pod waits until the status is written.
    fn reject(&mut self, pod: &Pod, rejections: Rejections, nomination: Option<String>, server: &mut Server) {
        self.nominate(pod.uid(), nomination.as_deref());
        let latest = server.store.by_uid(pod.uid()).filter(|latest| latest.node.is_empty());
        if let Some(latest) = latest.cloned()
            && (latest.value.condition("PodScheduled")["reason"] != "Unschedulable"
                || latest.status()["nominatedNodeName"].as_str() != nomination.as_deref())
        {
            let reasons = rejections.reasons().map(Reason::message).join(", ");
            let message = format!("no node is available: {reasons}");
            let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
            let now = server.clock.stamp();
            server.edit(&latest, |pod| {
                pod.set_condition(condition, now);
                pod.at(&["status"]).set_field("nominatedNodeName", nomination.into());
            });
        }
        if self.queue.reject(pod.uid(), rejections) {
            self.busy_until = Instant::now() + ATTEMPT_TIME + self.request(server);
        }
    }

    /// The binding goes out later, whatever becomes of the node meanwhile.
    fn reserve(&mut self, pod: &Arc<Pod>, node: String, server: &mut Server) {
        self.cache.place(pod, &node);
        self.nominate(pod.uid(), None);
        volumes::select_node(pod, &node, server);
        let delay = self.request(server);
        self.bindings.add_after(pod.uid().to_owned(), delay);
        self.reserved
            .insert(pod.uid().to_owned(), Reservation { pod: pod.clone(), node, since: Instant::now() });
    }

    fn bind(&mut self, uid: &str, server: &mut Server) {
        let Some(Reservation { pod, node, since }) = self.reserved.get(uid) else { return };
        let patience = PROVISIONING_TIMEOUT.saturating_sub(since.elapsed());
        let is_bound = match volumes::provisioning(pod, node, &server.store) {
            Provisioning::Done => server.bind(&pod.object, node).is_ok(),
            Provisioning::UnderWay if !patience.is_zero() => {
                return self.bindings.add_after(uid.to_owned(), patience);
            }
            Provisioning::UnderWay | Provisioning::Failed => false,
        };
        if is_bound {
            self.reserved.remove(uid);
        } else {
            self.release(uid);
            self.queue.retry_after_error(uid);
        }
    }
}

/// They lose their nominations to a preemptor.
fn nominated_below(node: &Node, priority: i64) -> Vec<Arc<Object>> {
    node.load.nominated.values().filter(|pod| pod.priority < priority).map(|pod| pod.object.clone()).collect()
}
