//! The workloads that disruption would hurt, or that would block it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde::Serialize;

use super::census::{Census, can_allow_eviction};
use crate::output::first_few;

const MAX_NAMES_SHOWN: usize = 5;

/// All the workloads that have one fault.
#[derive(Serialize)]
pub struct Warning {
    code: Fault,
    pub message: &'static str,
    pub workloads: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
enum Fault {
    NoRequests,
    OneReplica,
    NoPodDisruptionBudget,
    BlockingPodDisruptionBudget,
}

impl Fault {
    fn message(self) -> &'static str {
        match self {
            Self::NoRequests => "no CPU or memory requests, so their pods may be packed onto a busy node",
            Self::OneReplica => "one replica, so an eviction is an outage",
            Self::NoPodDisruptionBudget => "no PodDisruptionBudget, so all their pods may be evicted at once",
            Self::BlockingPodDisruptionBudget => {
                "a PodDisruptionBudget that never allows an eviction, so their nodes cannot be drained"
            }
        }
    }
}

pub fn about(census: &Census, budgets: &[PodDisruptionBudget]) -> Vec<Warning> {
    // For each workload with a budget, whether it blocks. The Eviction API refuses a pod that has several.
    let mut is_blocked = BTreeMap::<&str, bool>::new();
    for budget in budgets {
        let covered = census.covered_by(budget);
        let blocks = !can_allow_eviction(budget, &covered);
        for member in covered {
            is_blocked.entry(&member.name).and_modify(|blocked| *blocked = true).or_insert(blocks);
        }
    }

    let mut by_fault = BTreeMap::<Fault, BTreeSet<String>>::new();
    for member in census.members() {
        let (requests, blocked) = (&member.shape.requests, is_blocked.get(member.name.as_str()));
        let faults = [
            (Fault::NoRequests, requests.cpu == 0 && requests.memory == 0),
            (Fault::OneReplica, !member.is_batch && member.replicas == 1),
            (Fault::NoPodDisruptionBudget, !member.is_batch && blocked.is_none()),
            (Fault::BlockingPodDisruptionBudget, blocked == Some(&true)),
        ];
        for (fault, _) in faults.into_iter().filter(|(_, applies)| *applies) {
            by_fault.entry(fault).or_default().insert(member.name.clone());
        }
    }
    let warning = |(code, workloads): (Fault, _)| Warning { code, message: code.message(), workloads };
    by_fault.into_iter().map(warning).collect()
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "workloads with {}: {}", self.message, first_few(MAX_NAMES_SHOWN, self.workloads.iter()))
    }
}
