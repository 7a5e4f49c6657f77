//! The moves that a new leader finds.

use itertools::Itertools;
use tenon_cluster::moves::MoveRecord;
use tenon_runtime::telemetry;

use super::{Move, Scene, Target};

/// Takes over the moves that the scheduler has committed, or that have begun to evict. The rest are left to be
/// undone, since their plans went with the last leader.
///
/// An adopted move starts over, so its records get the new term, and its nodes are checked again.
pub fn adopt(scene: &Scene, term: u32) -> Vec<Move> {
    let claims = scene.objects.claims.entries().iter();
    let marked = claims.filter_map(|(name, claim)| Some((name, claim, claim.record.as_ref()?)));
    let by_move = marked.into_group_map_by(|(_, _, record)| &record.id).into_values();
    let adopted = by_move.filter_map(|claims| {
        let (_, first, record) = claims[0];
        let has_evicted = claims.iter().any(|(_, claim, _)| claim.is_deleted);
        let has_replacements = scene.replacements_of(&record.id).len() >= record.replacements as usize;
        let standing = claims.iter().filter(|(_, claim, _)| !claim.is_deleted);
        let targets = standing.map(|(name, claim, record)| {
            Some(Target { claim: (*name).clone(), node: claim.node.clone()?, load: record.load })
        });
        let targets: Vec<Target> = targets.collect::<Option<_>>()?;
        if targets.is_empty() || !has_replacements || (record.replacements == 0 && !has_evicted) {
            return None;
        }
        let summary = format!("{}: finishing a move that an earlier leader began", record.motive);
        let adopted =
            Move::new(MoveRecord { term, ..record.clone() }, first.pool.clone(), targets, summary, scene.now);
        telemetry::continue_trace(&adopted.span, first.traceparent.as_deref().unwrap_or_default());
        Some(adopted)
    });
    adopted.collect()
}
