//! Runs a Job's pods until enough have succeeded, or too many have failed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::Controller;
use super::workload::{CREATIONS_PER_SYNC, pod_from_template, sync_delay};
use crate::api::{Change, Deletion, Kind, Result, Server, Store};
use crate::json::Json;
use crate::object::Object;
use crate::timers::{Timers, back_off};

/// Keeps a pod until it has been counted.
const TRACKING_FINALIZER: &str = "batch.kubernetes.io/job-tracking";
const FIRST_RETRY: Duration = Duration::from_secs(10);
const LONGEST_RETRY: Duration = Duration::from_secs(6 * 60);

#[derive(Default)]
pub(super) struct Jobs {
    /// By the Job's UID: the failures since the last success, and when the last one was.
    failures: BTreeMap<String, (u32, Instant)>,
}

impl Controller for Jobs {
    /// The Job's UID, by which its pods are found when it is gone.
    type Item = String;

    fn is_concerned(change: &Change) -> bool {
        let object = &change.object;
        object.kind == Kind::Job
            || object.is_controlled_by("Job")
            || object.kind == Kind::Pod && object.controller().is_none()
    }

    fn observe(&mut self, change: &Change, store: &Store, queue: &mut Timers<String>) {
        let object = &change.object;
        let uid = match object.controller() {
            _ if object.kind == Kind::Job => &object.uid,
            Some(owner) if owner.kind == "Job" => &owner.uid,
            None if object.kind == Kind::Pod && object.has_finalizer(TRACKING_FINALIZER) => &object.uid,
            _ => return,
        };
        queue.add_after(uid.clone(), sync_delay(store.count_dependents(uid)));
    }

    fn sync(&mut self, uid: &String, server: &mut Server, queue: &mut Timers<String>) -> Result<()> {
        let mut pods = server.store.owned(uid, Kind::Pod);
        let found = server.store.by_uid(uid).cloned();
        // An orphan is queued under its own UID.
        pods.extend(found.clone().filter(|it| it.kind == Kind::Pod));
        pods.retain(|pod| pod.has_finalizer(TRACKING_FINALIZER));
        let Some(job) = found.filter(|it| it.kind == Kind::Job && !it.is_deleting && !has_ended(it)) else {
            self.failures.remove(uid);
            pods.iter().for_each(|pod| server.remove_finalizer(pod, TRACKING_FINALIZER));
            return Ok(());
        };

        let spec = job.spec();
        let (mut succeeded, mut failed) = (job.status()["succeeded"].int(), job.status()["failed"].int());
        let (ended, running): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| has_pod_ended(pod, spec));
        for pod in &ended {
            if pod.status()["phase"] == "Succeeded" {
                succeeded += 1;
                self.failures.remove(uid);
            } else {
                failed += i64::from(!is_ignored(pod, spec));
                let earlier = self.failures.get(uid).map_or(0, |(count, _)| *count);
                self.failures.insert(uid.clone(), (earlier + 1, Instant::now()));
            }
            server.remove_finalizer(pod, TRACKING_FINALIZER);
        }

        let has_failed = failed > spec["backoffLimit"].int();
        let left = match spec["completions"].as_i64() {
            _ if has_failed => 0,
            Some(completions) => completions - succeeded,
            None if succeeded > 0 => running.len() as i64,
            None => i64::MAX,
        };
        let outcome =
            if has_failed { Some("Failed") } else { (left <= 0 && running.is_empty()).then_some("Complete") };
        let status = json!({
            "active": running.iter().filter(|pod| pod.is_active()).count(),
            "succeeded": succeeded,
            "failed": failed,
            "conditions": outcome.map(|outcome| json!([{"type": outcome, "status": "True"}])),
        });
        server.set_status(&job, status);

        let wanted =
            if spec["suspend"] == true { 0 } else { left.min(spec["parallelism"].int()).max(0) as usize };
        for surplus in running.iter().skip(wanted) {
            server.remove_finalizer(surplus, TRACKING_FINALIZER);
            server.delete(surplus, Deletion::default());
        }
        if let Some((count, last)) = self.failures.get(uid)
            && let Some(pause) = back_off(*count, FIRST_RETRY, LONGEST_RETRY).checked_sub(last.elapsed())
            && !pause.is_zero()
        {
            queue.add_after(uid.clone(), pause);
            return Ok(());
        }
        let lacking = wanted.saturating_sub(running.len()).min(CREATIONS_PER_SYNC);
        (0..lacking).try_for_each(|_| create_pod(server, &job).map(drop))
    }
}

fn has_ended(job: &Object) -> bool {
    ["Complete", "Failed"].iter().any(|outcome| job.value.condition(outcome)["status"] == "True")
}

/// Under a failure policy, a pod that is being deleted is replaced only once it has stopped.
fn has_pod_ended(pod: &Object, job_spec: &Value) -> bool {
    let waits = !job_spec["podFailurePolicy"].is_null() || job_spec["podReplacementPolicy"] == "Failed";
    pod.has_finished || pod.is_deleting && (!waits || pod.metadata()["deletionGracePeriodSeconds"] == 0)
}

fn is_ignored(pod: &Object, job_spec: &Value) -> bool {
    let rules =
        job_spec["podFailurePolicy"]["rules"].items().iter().filter(|rule| rule["action"] == "Ignore");
    let mut patterns = rules.flat_map(|rule| rule["onPodConditions"].items());
    patterns
        .any(|it| pod.value.condition(it["type"].text())["status"] == it["status"].as_str().unwrap_or("True"))
}

fn create_pod(server: &mut Server, job: &Object) -> Result<Arc<Object>> {
    let mut pod = pod_from_template(job);
    pod.at(&["metadata", "finalizers"]).push(TRACKING_FINALIZER.into());
    let labels = pod.at(&["metadata", "labels"]);
    labels.set_field("batch.kubernetes.io/job-name", job.key.name.as_str().into());
    labels.set_field("batch.kubernetes.io/controller-uid", job.uid.as_str().into());
    server.create(Kind::Pod, &job.key.namespace, pod)
}
