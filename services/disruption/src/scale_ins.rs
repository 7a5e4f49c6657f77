//! Has ReplicaSets remove the pods of a node first when they scale in, so that it empties with no eviction.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};
use tenon_cluster::pods;
use tenon_crds::annotations::{POD_DELETION_COST, SET_DELETION_COST};

/// Just below the default of 0, so that any pod that its user wants gone sooner still goes first.
const COST: &str = "-1";

/// The merge patch that gives the pod Tenon's deletion cost, or takes it off. `None` if the pod is to stay as it is.
pub fn deletion_cost_patch(pod: &Pod, goes_first: bool) -> Option<Value> {
    let cost = pod.annotations().get(POD_DELETION_COST);
    let annotations = if goes_first {
        let is_due = cost.is_none() && may_go_first(pod);
        is_due.then(|| json!({POD_DELETION_COST: COST, SET_DELETION_COST: COST}))?
    } else if cost == Some(pod.annotations().get(SET_DELETION_COST)?) {
        json!({POD_DELETION_COST: null, SET_DELETION_COST: null})
    } else {
        // Somebody has set a cost of their own since.
        json!({SET_DELETION_COST: null})
    };
    let patch = json!({"metadata": {"annotations": annotations, "resourceVersion": pod.resource_version()}});
    (!pods::is_terminating(pod)).then_some(patch)
}

/// Only ReplicaSets heed the cost. By themselves they thin out the nodes with the most replicas, which helps a spread.
fn may_go_first(pod: &Pod) -> bool {
    let spreads = pod.spec.as_ref().is_some_and(|spec| {
        let apart = spec.affinity.as_ref().and_then(|affinity| affinity.pod_anti_affinity.as_ref());
        let preferred = apart.and_then(|it| it.preferred_during_scheduling_ignored_during_execution.as_ref());
        spec.topology_spread_constraints.as_ref().is_some_and(|spreads| !spreads.is_empty())
            || preferred.is_some_and(|terms| !terms.is_empty())
    });
    !spreads && pod.owner_references().iter().any(|owner| owner.kind == "ReplicaSet")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::pod;

    fn annotated(annotations: Value) -> Pod {
        let mut pod = pod("web", 0, Some("node"), true);
        pod.metadata.annotations = serde_json::from_value(annotations).unwrap();
        pod
    }

    fn change(pod: &Pod, goes_first: bool) -> Option<Value> {
        Some(deletion_cost_patch(pod, goes_first)?["metadata"]["annotations"].take())
    }

    #[test]
    fn a_cost_is_set_once_and_taken_off_again() {
        let ours = json!({POD_DELETION_COST: "-1", SET_DELETION_COST: "-1"});
        assert_eq!(change(&annotated(json!({})), true), Some(ours.clone()));
        assert_eq!(change(&annotated(ours.clone()), true), None);
        assert_eq!(
            change(&annotated(ours), false),
            Some(json!({POD_DELETION_COST: null, SET_DELETION_COST: null}))
        );
    }

    #[test]
    fn a_users_own_cost_is_neither_replaced_nor_taken_off() {
        let theirs = annotated(json!({POD_DELETION_COST: "-1"}));
        assert_eq!([change(&theirs, true), change(&theirs, false)], [None, None]);
        let overwritten = annotated(json!({POD_DELETION_COST: "100", SET_DELETION_COST: "-1"}));
        assert_eq!(change(&overwritten, false), Some(json!({SET_DELETION_COST: null})));
    }

    #[test]
    fn a_pod_that_spreads_or_has_no_replica_set_gets_no_cost() {
        let mut spreading = annotated(json!({}));
        spreading.spec.as_mut().unwrap().topology_spread_constraints = Some(vec![Default::default()]);
        let mut stateful = annotated(json!({}));
        stateful.owner_references_mut()[0].kind = "StatefulSet".into();
        assert_eq!([change(&spreading, true), change(&stateful, true)], [None, None]);
    }
}
