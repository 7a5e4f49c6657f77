//! The order in which a claim, its Node and its instance go.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;
use serde_json::{Value, json};
use tenon_crds::conditions::{DRAINED, INSTANCE_TERMINATING};
use tenon_crds::{finalizers, taints};

use crate::records::{Claim, Node};
use crate::time::after;

const EXCLUDE_FROM_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// kube-scheduler may bind a pod just after the taint, having chosen the node just before it.
pub const SHORTEST_DRAIN: Duration = Duration::from_secs(5);

#[derive(Debug, PartialEq)]
pub enum Step<'a> {
    DeleteClaim,
    SetDeadline(Timestamp),
    DeleteNode(&'a Node),
    Empty(&'a Node),
    /// No Node is in service, as far as the watch shows.
    SkipDrain,
    EndInstance,
}

/// For a launched claim of which the claim itself or `node` is being deleted.
pub fn next_step<'a>(claim: &Claim, node: Option<&'a Node>) -> Step<'a> {
    let Some(deleted) = claim.meta.deleted else { return Step::DeleteClaim };
    if claim.conditions.is_true(INSTANCE_TERMINATING) {
        return Step::EndInstance;
    }
    if let (Some(grace), None) = (claim.termination_grace_period, claim.termination_deadline()) {
        return Step::SetDeadline(after(deleted, grace));
    }
    match node.filter(|node| node.may_run_pods()) {
        // Without the finalizer the Node would vanish undrained, so it is deleted last.
        Some(node) if node.meta.deleted.is_none() && node.meta.has_finalizer(finalizers::TERMINATION) => {
            Step::DeleteNode(node)
        }
        Some(node) => Step::Empty(node),
        None => Step::SkipDrain,
    }
}

/// The write that keeps new pods and traffic away, unless it has been made.
pub fn closing_patch(node: &Node) -> Option<Value> {
    if node.has_taint(taints::DISRUPTED) && node.labels.contains_key(EXCLUDE_FROM_LOAD_BALANCERS) {
        return None;
    }
    let taints = taints_with(node, taints::DISRUPTED);
    Some(
        json!({"metadata": {"labels": {EXCLUDE_FROM_LOAD_BALANCERS: "karpenter"}}, "spec": {"taints": taints}}),
    )
}

pub fn draining_patch(node: &Node) -> Value {
    json!({"spec": {"taints": taints_with(node, taints::DRAINING)}})
}

fn taints_with(node: &Node, key: &str) -> Vec<Taint> {
    let mut taints = node.taints_without(&[key]);
    taints.push(Taint { key: key.into(), effect: "NoSchedule".into(), ..Taint::default() });
    taints
}

/// The condition's time moves when the drain ends, which must not start the drain over while volumes detach.
pub fn drain_began(claim: &Claim, now: Timestamp) -> Timestamp {
    let began = if claim.conditions.is_true(DRAINED) { claim.meta.deleted } else { claim.since(DRAINED) };
    began.unwrap_or(now)
}

/// A drain that has been blocked for long is tried less often. A pod that leaves wakes it anyway.
pub fn retry_interval(began: Timestamp, now: Timestamp) -> Duration {
    let elapsed = now.duration_since(began).unsigned_abs();
    (elapsed / 4).clamp(Duration::from_secs(1), Duration::from_secs(10))
}

#[cfg(test)]
mod tests {
    use tenon_crds::conditions::Finding;
    use tenon_crds::{annotations, labels};

    use super::*;
    use crate::fixtures::{at, claim, node, taint};

    #[test]
    fn the_steps_come_in_order() {
        let mut claim = Claim { termination_grace_period: Some(Duration::from_secs(60)), ..claim() };
        let mut node = node(&[labels::REGISTERED]);
        node.meta.finalizers.push(finalizers::TERMINATION.into());
        assert_eq!(next_step(&claim, Some(&node)), Step::DeleteClaim);
        claim.meta.deleted = Some(at(10));
        assert_eq!(next_step(&claim, Some(&node)), Step::SetDeadline(at(70)));
        claim.annotations.insert(annotations::TERMINATION_TIMESTAMP.into(), at(20).to_string());
        assert_eq!(next_step(&claim, Some(&node)), Step::DeleteNode(&node));
        node.meta.deleted = Some(at(11));
        assert_eq!(next_step(&claim, Some(&node)), Step::Empty(&node));
        claim.conditions = claim.conditions_with([Finding::yes(INSTANCE_TERMINATING)], at(12));
        assert_eq!(next_step(&claim, Some(&node)), Step::EndInstance);
    }

    #[test]
    fn only_a_node_that_is_open_to_pods_is_drained_with_or_without_its_finalizer() {
        let mut claim = claim();
        claim.meta.deleted = Some(at(0));
        assert_eq!(next_step(&claim, None), Step::SkipDrain);
        let closed = Node { taints: vec![taint(taints::UNREGISTERED)], ..node(&[]) };
        assert_eq!(next_step(&claim, Some(&closed)), Step::SkipDrain);
        for open in [node(&[labels::REGISTERED]), node(&[])] {
            assert_eq!(next_step(&claim, Some(&open)), Step::Empty(&open));
        }
    }

    #[test]
    fn a_node_is_closed_once() {
        let tainted = |marks| Node { taints: vec![taint("gpu"), taint(taints::DISRUPTED)], ..node(marks) };
        assert_eq!(closing_patch(&tainted(&[])).unwrap()["spec"]["taints"], json!(tainted(&[]).taints));
        assert_eq!(closing_patch(&tainted(&[EXCLUDE_FROM_LOAD_BALANCERS])), None);
    }

    #[test]
    fn a_finished_drain_does_not_begin_again() {
        let mut claim = claim();
        claim.meta.deleted = Some(at(0));
        assert_eq!(drain_began(&claim, at(1)), at(1));
        claim.conditions = claim.conditions_with([Finding::unknown(DRAINED, "Draining", "")], at(1));
        assert_eq!(drain_began(&claim, at(6)), at(1));
        claim.conditions = claim.conditions_with([Finding::yes(DRAINED)], at(6));
        assert_eq!(drain_began(&claim, at(6)), at(0));
    }

    #[test]
    fn retries_thin_out_to_one_in_ten_seconds() {
        assert_eq!([0, 20, 3600].map(|now| retry_interval(at(0), at(now)).as_secs()), [1, 5, 10]);
    }
}
