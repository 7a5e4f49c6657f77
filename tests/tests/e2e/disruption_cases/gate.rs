//! Has the API server refuse one of a move's writes, which stops the move at a known step.

use anyhow::ensure;
use tenon_crds::taints;
use tenon_e2e::{Cluster, eventually};

use super::Case;
use super::case::CASE;

const POLICY: &str = include_str!("../../../fixtures/refused-writes.yaml");
const LABEL: &str = "example.com/refuse";

#[derive(Clone, Copy)]
pub enum Gate {
    /// The nodes cannot be tainted as disrupted.
    Taint,
    /// The claims cannot be deleted.
    Deletion,
}

pub async fn install(cluster: &Cluster) {
    cluster.apply(POLICY).await;
}

impl Gate {
    /// For the nodes that the case has now. Returns once the API server enforces it.
    pub async fn close(self, cluster: &Cluster, case: &Case) {
        let (kind, selector) = (self.kind(), format!("--selector={CASE}={}", case.name));
        cluster.kubectl(&format!("label {kind} {selector} {LABEL}=true")).await;
        let taint = format!("{}:NoSchedule", taints::DISRUPTED);
        let trial = match self {
            Self::Taint => vec!["taint", kind, &selector, &taint, "--dry-run=server"],
            Self::Deletion => vec!["delete", kind, &selector, "--dry-run=server"],
        };
        eventually("the API server refuses the write", async || {
            let answer = format!("{:?}", cluster.control_plane().run_kubectl(&trial, "").await);
            ensure!(answer.contains("this write is refused"), "{answer}");
            Ok(())
        })
        .await;
    }

    pub async fn open(self, cluster: &Cluster, case: &Case) {
        cluster.kubectl(&format!("label {} --selector={CASE}={} {LABEL}-", self.kind(), case.name)).await;
    }

    fn kind(self) -> &'static str {
        match self {
            Self::Taint => "nodes",
            Self::Deletion => "nodeclaims",
        }
    }
}
