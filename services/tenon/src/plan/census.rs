//! The workloads of the input, whether it has their manifests or only their pods.

use std::collections::BTreeMap;

use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetStatus};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use tenon_cluster::{Workload, pods, translate};
use tenon_manifests::{Manifests, Ownership};
use tenon_model::Shape;

/// By namespace.
pub struct Census(BTreeMap<String, Vec<Member>>);

pub struct Member {
    /// As in `Deployment shop/web`.
    pub name: String,
    /// It runs to completion, so it has no availability to keep up.
    pub is_batch: bool,
    pub replicas: u32,
    /// Of its template, or of its first pod.
    pub shape: Shape,
}

impl Member {
    fn new(workload: &Workload, replicas: u32, shape: Shape) -> Self {
        let is_batch = workload.kind.ends_with("Job") || workload.kind.ends_with("SparkApplication");
        Self { name: workload.to_string(), is_batch, replicas, shape }
    }
}

impl Census {
    /// Leaves out DaemonSets, workloads without pods, and what cannot be planned.
    pub fn take(manifests: &Manifests) -> Self {
        let mut members = BTreeMap::<Workload, Member>::new();
        let ownership = Ownership::new(&manifests.workloads);
        for (_, workload) in ownership.roots() {
            let namespace = workload.namespace();
            let identity = Workload {
                namespace: namespace.into(),
                name: workload.name_with_part(),
                kind: workload.kind.clone(),
            };
            if let Ok(shape) = translate::template_shape(namespace, &workload.template) {
                let member = Member::new(&identity, workload.replicas, shape);
                members.insert(identity, member);
            }
        }
        for pod in manifests.all_pods() {
            if !pods::is_reschedulable(&pod) || ownership.root_of(&pod).is_some() {
                continue;
            }
            let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
            let identity = Workload::of(&pod).unwrap_or(Workload { namespace, name, kind: "Pod".into() });
            if let Some(member) = members.get_mut(&identity) {
                member.replicas = member.replicas.saturating_add(1);
            } else if let Ok(shape) = translate::pod_shape(&pod) {
                let member = Member::new(&identity, 1, shape);
                members.insert(identity, member);
            }
        }

        let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
        for (identity, member) in members.into_iter().filter(|(_, member)| member.replicas > 0) {
            by_namespace.entry(identity.namespace).or_default().push(member);
        }
        Self(by_namespace)
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.0.values().flatten()
    }

    pub fn covered_by(&self, budget: &PodDisruptionBudget) -> Vec<&Member> {
        let selector =
            budget.spec.as_ref().and_then(|spec| translate::label_selector(spec.selector.as_ref()?).ok());
        let neighbours = self.0.get(&budget.namespace().unwrap_or_default()).into_iter().flatten();
        neighbours
            .filter(|member| selector.as_ref().is_some_and(|it| it.matches(&member.shape.labels)))
            .collect()
    }

    /// A budget that has never been in a cluster gets the status that it would have with all its pods ready.
    pub fn fill_in_statuses(&self, budgets: &mut [PodDisruptionBudget]) {
        for budget in budgets.iter_mut().filter(|budget| budget.status.is_none()) {
            let allowed = i32::from(can_allow_eviction(budget, &self.covered_by(budget)));
            budget.status =
                Some(PodDisruptionBudgetStatus { disruptions_allowed: Some(allowed), ..Default::default() });
        }
    }
}

/// Whether the budget allows an eviction when all the pods that it covers are ready.
pub fn can_allow_eviction(budget: &PodDisruptionBudget, covered: &[&Member]) -> bool {
    let pods: u64 = covered.iter().map(|member| u64::from(member.replicas)).sum();
    // Kubernetes rounds percentages up, in both fields.
    let scaled = |amount: &IntOrString| match amount {
        IntOrString::Int(count) => u64::try_from(*count).ok(),
        IntOrString::String(text) => {
            Some(text.strip_suffix('%')?.parse::<u64>().ok()?.saturating_mul(pods).div_ceil(100))
        }
    };
    let Some(spec) = budget.spec.as_ref().filter(|_| pods > 0) else { return true };
    spec.max_unavailable.as_ref().and_then(scaled) != Some(0)
        && spec.min_available.as_ref().and_then(scaled).is_none_or(|least| least < pods)
}
