//! What kube-scheduler can do with no launch: bind pods to the nodes that run now.

use std::sync::Arc;

use tenon_model::{Demand, Node, NodePhase, Resources, Snapshot};

use crate::Placement;
use crate::provision::plan;

/// Places what it can of `demands` on the snapshot's running nodes, which count those pods from then on.
/// A preference holds only while some running node meets it. The placements index `demands`.
pub fn place_on_running_nodes(snapshot: &mut Snapshot, demands: &[Demand]) -> Vec<Placement> {
    // The other nodes stay in, because their pods count in spreads and affinities.
    let without_room = |node: &Arc<Node>| match node.phase {
        NodePhase::Running | NodePhase::Leaving => node.clone(),
        NodePhase::Starting | NodePhase::Launching => {
            Arc::new(Node { allocatable: Resources::default(), ..Node::clone(node) })
        }
    };
    let running = Snapshot {
        nodes: snapshot.nodes.iter().map(without_room).collect(),
        demands: demands.to_vec(),
        daemons: snapshot.daemons.clone(),
        namespaces: snapshot.namespaces.clone(),
        policy: snapshot.policy.clone(),
        ..Snapshot::default()
    };
    let placed = plan(&running).placed;
    for Placement { node, pods } in &placed {
        Arc::make_mut(&mut snapshot.nodes[*node]).admit(&demands[pods.demand].shape, pods.count);
    }
    placed
}
