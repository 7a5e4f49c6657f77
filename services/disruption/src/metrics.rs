//! Metrics under Karpenter's names. Only the leader has any gauges, so sums over replicas are true.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use tenon_cluster::Index;
use tenon_cluster::moves::MoveRecord;
use tenon_model::{Candidate, Consolidation, Fleet, Motive};
use tenon_runtime::Runtime;

use crate::forceful::DisruptedClaims;
use crate::objects::Claim;

type Labels = Vec<(&'static str, String)>;

#[derive(Clone)]
pub struct Metrics {
    pub disrupted_claims: DisruptedClaims,
    decisions: Family<Labels, Counter>,
    failures: Family<Labels, Counter>,
    eligible_nodes: Family<Labels, Gauge>,
    allowed_disruptions: Family<Labels, Gauge>,
    pass_duration: Histogram,
}

impl Metrics {
    pub fn register(runtime: &Runtime) -> Self {
        let metrics = Self {
            disrupted_claims: Family::default(),
            decisions: Family::default(),
            failures: Family::default(),
            eligible_nodes: Family::default(),
            allowed_disruptions: Family::default(),
            pass_duration: Histogram::new(exponential_buckets(0.001, 2.0, 16)),
        };
        for (name, help, counters) in [
            ("karpenter_nodeclaims_disrupted", "NodeClaims that were taken away", &metrics.disrupted_claims),
            ("karpenter_voluntary_disruption_decisions", "Moves that were started", &metrics.decisions),
            ("karpenter_voluntary_disruption_queue_failures", "Moves that were undone", &metrics.failures),
        ] {
            runtime.register_metric(name, help, counters.clone());
        }
        for (name, help, gauges) in [
            (
                "karpenter_voluntary_disruption_eligible_nodes",
                "Nodes that nothing blocks",
                &metrics.eligible_nodes,
            ),
            (
                "karpenter_nodepools_allowed_disruptions",
                "What budgets still allow",
                &metrics.allowed_disruptions,
            ),
        ] {
            runtime.register_metric(name, help, gauges.clone());
        }
        runtime.register_metric(
            "karpenter_voluntary_disruption_decision_evaluation_duration_seconds",
            "How long a search for moves took",
            metrics.pass_duration.clone(),
        );
        metrics
    }

    pub fn searched_in(&self, duration: Duration) {
        self.pass_duration.observe(duration.as_secs_f64());
    }

    pub fn started(&self, record: &MoveRecord) {
        self.decisions.get_or_create(&kind(record)).inc();
    }

    pub fn undone(&self, record: &MoveRecord) {
        self.failures.get_or_create(&kind(record)).inc();
    }

    pub fn disrupted(&self, claim: &Claim, motive: Motive) {
        let labels = vec![
            reason(motive),
            ("nodepool", claim.pool.clone()),
            ("capacity_type", claim.capacity_type.clone()),
        ];
        self.disrupted_claims.get_or_create(&labels).inc();
    }

    pub fn clear_gauges(&self) {
        self.eligible_nodes.clear();
        self.allowed_disruptions.clear();
    }

    /// `fleet` has to be the index's latest.
    pub fn set_gauges(&self, fleet: &Fleet, index: &Index) {
        self.clear_gauges();
        for motive in Motive::ALL {
            let eligible = fleet.candidates.iter().filter(|candidate| is_eligible(candidate, motive, fleet));
            self.eligible_nodes.get_or_create(&vec![reason(motive)]).set(eligible.count() as i64);
            for pool in fleet.pools.keys() {
                let allowance = index.budget_allowances(pool).and_then(|all| all.get(&motive));
                let labels = vec![("nodepool", pool.clone()), ("reason", motive.to_string())];
                let nodes = allowance.map_or(i32::MAX.into(), |allowance| allowance.nodes.into());
                self.allowed_disruptions.get_or_create(&labels).set(nodes);
            }
        }
    }
}

fn is_eligible(candidate: &Candidate, motive: Motive, fleet: &Fleet) -> bool {
    let Some(terms) = fleet.snapshot.nodes[candidate.node].pool().and_then(|pool| fleet.pools.get(pool))
    else {
        return false;
    };
    let is_empty = candidate.tenants.iter().all(|tenant| tenant.cost <= 0.0);
    let applies = match (motive, terms.consolidation) {
        (Motive::Drifted, _) => candidate.outdated.is_some(),
        (_, Consolidation::Never) | (Motive::Underutilized, Consolidation::WhenEmpty) => false,
        (Motive::Empty, _) => is_empty,
        (Motive::Underutilized, _) => !is_empty,
    };
    applies && !candidate.blocks.iter().any(|block| block.stops(motive, candidate.has_grace_period))
}

fn reason(motive: Motive) -> (&'static str, String) {
    ("reason", motive.as_str().to_lowercase())
}

fn kind(record: &MoveRecord) -> Labels {
    let decision = if record.replacements == 0 { "delete" } else { "replace" };
    let consolidation = match record.motive {
        Motive::Drifted => "",
        Motive::Empty => "empty",
        Motive::Underutilized if record.nodes == 1 => "single",
        Motive::Underutilized => "multi",
    };
    vec![
        ("decision", decision.to_owned()),
        reason(record.motive),
        ("consolidation_type", consolidation.to_owned()),
    ]
}
