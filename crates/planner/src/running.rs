//! What kube-scheduler can do with no launch: bind pods to the nodes that run now.

use std::sync::Arc;

use tenon_model::{Demand, Node, NodePhase, PreferencePolicy, Resources, Snapshot, TaintEffect};

use crate::{Placement, Plan, provision};

/// Finds the cheapest nodes for the snapshot's demands. The same snapshot gives the same plan.
///
/// A pod with preferences gets a new node only if no running one has room, since kube-scheduler would not wait.
pub fn plan(snapshot: &Snapshot) -> Plan {
    let running = || snapshot.nodes.iter().filter(|node| node.phase == NodePhase::Running);
    let has_soft_taints =
        running().flat_map(|node| &node.taints).any(|taint| taint.effect == TaintEffect::PreferNoSchedule);
    let respects_preferences = snapshot.policy.preferences == PreferencePolicy::Respect;
    let with_preferences = |demand: &Demand| {
        let has_any = has_soft_taints || (respects_preferences && demand.shape.has_preferences());
        Demand { count: if has_any && !demand.is_buffer { demand.count } else { 0 }, ..demand.clone() }
    };
    let demands: Vec<Demand> = snapshot.demands.iter().map(with_preferences).collect();
    if running().next().is_none() || demands.iter().all(|demand| demand.count == 0) {
        return provision::plan(snapshot);
    }

    let mut rest = snapshot.clone();
    let placed = place_on_running_nodes(&mut rest, &demands);
    for Placement { pods, .. } in &placed {
        rest.demands[pods.demand].count -= pods.count;
    }
    let mut plan = provision::plan(&rest);
    plan.placed.extend(placed);
    plan
}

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
    let placed = provision::plan(&running).placed;
    for Placement { node, pods } in &placed {
        Arc::make_mut(&mut snapshot.nodes[*node]).admit(&demands[pods.demand].shape, pods.count);
    }
    placed
}
