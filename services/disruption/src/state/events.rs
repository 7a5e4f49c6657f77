//! All that voluntary disruption reacts to, and all that it can do.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use k8s_openapi::api::core::v1::{ObjectReference, Pod};
use kube::runtime::watcher;
use tenon_cluster::buffers::Buffer;
use tenon_cluster::moves::MoveRecord;
use tenon_model::Fleet;
use tenon_offerings::Offered;
use tenon_planner::Proposal;
use tenon_runtime::Term;
use tracing::Span;

use crate::cleanups::Cleanup;
use crate::growth;
use crate::metrics::Metric;
use crate::moves::{Action, Inspection, Outcome, Target};
use crate::steering::Steering;

pub enum Event {
    /// Changes to the cluster's objects. Its pods are the bound ones.
    Watched(Vec<tenon_cluster::Event>),
    PendingPods(Vec<Arc<watcher::Event<Pod>>>),
    /// A launcher has sent a catalog, or what the cloud refused it.
    Offered(Offered),
    /// All CapacityBuffers.
    Buffers(Vec<Buffer>),
    /// This replica has won or lost the election. `may_act` is false while another autoscaler leads.
    TermChanged {
        term: Option<Term>,
        may_act: bool,
    },
    /// Comes several times a second, so that deadlines are noticed.
    Tick,
    /// Follows [`Effect::ScheduleReconcile`]. `term` is `None` if the Lease is not held at this very moment.
    Reconcile {
        term: Option<Term>,
    },
    /// Follows [`Effect::Start`].
    Finished {
        term: Term,
        result: WorkResult,
    },
    /// Launchers are about to evict the pods with these UIDs.
    EvictionChecks {
        due_uids: BTreeSet<String>,
    },
}

pub enum Effect {
    /// Send one [`Event::Reconcile`] soon, however often this is asked for until then.
    ScheduleReconcile,
    /// Do this in the background, and send [`Event::Finished`]. The next [`Event::TermChanged`] cancels it.
    Start {
        term: Term,
        work: Work,
    },
    /// Untaint these Nodes, although this replica no longer leads.
    RemoveSteeringTaints(Vec<(String, Steering)>),
    /// For each node that is known to be leaving, the UIDs of the pods that have to wait for room.
    AnswerEvictionChecks(BTreeMap<String, Vec<String>>),
    Publish(Box<KubernetesEvent>),
    Record(Metric),
}

pub enum Work {
    /// Wait until the watch shows all that the last leader wrote.
    CatchUp,
    Search(Box<Search>),
    Action(MoveAction),
    Cleanup(Cleanup),
}

pub enum WorkResult {
    CaughtUp,
    Searched(Box<Search>, Proposal),
    /// Only [`Action::TaintAndInspect`] returns any inspections.
    Action {
        move_id: String,
        result: Result<Vec<Inspection>, Outcome>,
    },
    Cleanup {
        cleanup: Cleanup,
        result: anyhow::Result<()>,
    },
}

/// The input of one search for moves.
pub struct Search {
    pub fleet: Fleet,
    pub pool_generations: BTreeMap<String, i64>,
    pub started_at: Instant,
}

impl Search {
    /// This can take seconds.
    pub fn run(&self) -> Proposal {
        growth::trivial_proposal(&self.fleet).unwrap_or_else(|| tenon_planner::disrupt(&self.fleet))
    }
}

/// An action, with what is needed of its move.
pub struct MoveAction {
    pub action: Action,
    pub record: MoveRecord,
    pub targets: Arc<[Target]>,
    pub span: Span,
}

pub struct KubernetesEvent {
    pub object: ObjectReference,
    pub is_warning: bool,
    pub reason: &'static str,
    pub message: String,
    /// The event gets the id of this span's trace.
    pub span: Span,
}

impl Effect {
    pub(super) fn normal(object: ObjectReference, reason: &'static str, message: &str) -> Self {
        Self::publish(object, false, reason, message)
    }

    pub(super) fn warning(object: ObjectReference, reason: &'static str, message: &str) -> Self {
        Self::publish(object, true, reason, message)
    }

    fn publish(object: ObjectReference, is_warning: bool, reason: &'static str, message: &str) -> Self {
        let (message, span) = (message.to_owned(), Span::current());
        Self::Publish(Box::new(KubernetesEvent { object, is_warning, reason, message, span }))
    }
}
