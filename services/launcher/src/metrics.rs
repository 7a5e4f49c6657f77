//! Counters under Karpenter's names. Only the replica whose write succeeded counts, so sums stay true.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tenon_crds::labels::{CAPACITY_TYPE, NODE_POOL, ZONE};
use tenon_model::Labels;
use tenon_runtime::Runtime;

use crate::records::{Claim, Node};

type Counters = Family<Vec<(&'static str, String)>, Counter>;

pub struct Metrics {
    claims_terminated: Counters,
    nodes_created: Counters,
    nodes_terminated: Counters,
}

impl Metrics {
    pub fn register(runtime: &Runtime) -> Self {
        let counters = |name, help| {
            let counters = Counters::default();
            runtime.register_metric(name, help, counters.clone());
            counters
        };
        Self {
            claims_terminated: counters("karpenter_nodeclaims_terminated", "NodeClaims that were removed"),
            nodes_created: counters("karpenter_nodes_created", "Nodes that were registered"),
            nodes_terminated: counters("karpenter_nodes_terminated", "Nodes that were removed"),
        }
    }

    pub fn claim_terminated(&self, claim: &Claim) {
        let dimensions = [("nodepool", NODE_POOL), ("capacity_type", CAPACITY_TYPE), ("zone", ZONE)];
        count(&self.claims_terminated, &dimensions, &claim.labels);
    }

    pub fn node_created(&self, node: &Node) {
        count(&self.nodes_created, &[("nodepool", NODE_POOL), ("zone", ZONE)], &node.labels);
    }

    pub fn node_terminated(&self, node: &Node) {
        count(&self.nodes_terminated, &[("nodepool", NODE_POOL), ("zone", ZONE)], &node.labels);
    }
}

fn count(counters: &Counters, dimensions: &[(&'static str, &str)], labels: &Labels) {
    let value = |key| labels.get(key).cloned().unwrap_or_default();
    counters.get_or_create(&dimensions.iter().map(|&(name, key)| (name, value(key))).collect()).inc();
}
