//! Steps the moves, runs their errands, and tells users and the pools' standings how they went.

use std::collections::BTreeMap;

use actix::Context;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::core::DeserializeGuard;
use kube::runtime::watcher;
use tenon_cluster::moves::MoveRecord;
use tenon_crds::NodeClaim;
use tenon_model::Motive;
use tracing::Instrument;

use super::{Disruptor, WORK_TIMEOUT};
use crate::moves::{
    Ending, Errand, Inspection, Move, Report, Savings, Scene, Stage, Step, Successors, Target, judge,
};
use crate::objects::Claim;
use crate::writer::Writer;

/// A move has clearly missed its saving if it brought less than this share of it.
const LEAST_SHARE_OF_SAVING: f64 = 0.5;

impl Disruptor {
    pub(super) fn advance_moves(&mut self, context: &mut Context<Self>, now: Timestamp) {
        let Some(reign) = &mut self.reign else { return };
        let unsettled = reign.moves.values().flat_map(|it| it.successors.unsettled(now)).collect();
        reign.tidying.is_due |= reign.standings.settle(&unsettled, self.settings.move_cooldown, now);
        if reign.moves.is_empty() {
            return;
        }
        let objects = &self.cluster.objects;
        let scene =
            Scene::new(objects, reign.tidying.marks.are_steering(objects), self.settings.move_timeout, now);
        let steps: Vec<_> = reign.moves.iter_mut().map(|(id, it)| (id.clone(), it.advance(&scene))).collect();
        let savings = self.real_savings(&steps, now);
        for (id, step) in steps {
            match step {
                Step::Wait => {}
                Step::Run(errand) => self.run_errand(id, errand, context),
                Step::End(ending) => self.end_move(&id, ending, savings.get(&id).copied(), now),
            }
        }
    }

    fn run_errand(&mut self, id: String, errand: Errand, context: &mut Context<Self>) {
        let Some((reign, it)) = self.reign.as_ref().and_then(|reign| Some((reign, reign.moves.get(&id)?)))
        else {
            return;
        };
        let (writer, record, targets) = (reign.writer.clone(), it.record.clone(), it.targets.clone());
        let work = async move {
            let done =
                tokio::time::timeout(WORK_TIMEOUT, carry_out(errand, &writer, &record, &targets)).await;
            done.unwrap_or_else(|_| Err(Report::Failed("the API server did not answer".to_owned())))
        };
        self.perform(context, work.instrument(it.span.clone()), move |this, done, context| {
            this.finish_errand(&id, done, context);
        });
    }

    fn finish_errand(
        &mut self,
        id: &str,
        done: Result<Vec<Inspection>, Report>,
        context: &mut Context<Self>,
    ) {
        let Some(reign) = &mut self.reign else { return };
        let Some(it) = reign.moves.get_mut(id) else { return };
        let (now, events, span) = (Timestamp::now(), self.runtime.events(), it.span.clone());
        let _entered = span.enter();
        let mut report = done
            .as_ref()
            .map_or_else(Report::clone, |nodes| judge(nodes, it.record.motive, &self.cluster.index, now));
        if report == Report::Done && it.stage() == Stage::Rechecking {
            report = self.cluster.judge_room(id, &it.room, now);
        }
        let objects = &self.cluster.objects;
        if let Report::Failed(cause) = &report {
            tracing::warn!(stage = ?it.stage(), cause, "a move will try again");
        }
        it.hear(report, now);

        let claims = || it.targets.iter().filter_map(|target| objects.claim(&target.claim));
        match it.stage() {
            Stage::Launching if it.record.replacements > 0 => {
                let message = format!("{}. It waits for the new nodes to be ready", it.summary);
                claims().for_each(|claim| {
                    events.normal(claim.reference.clone(), "DisruptionWaitingReadiness", &message)
                });
            }
            Stage::Deleting => {
                it.successors = Successors::of(done.iter().flatten().flat_map(|node| &node.pods), now);
                let (workloads, since) = (it.successors.workloads(), it.successors.since());
                reign.standings.evicting(&it.pool, workloads, since, self.settings.move_cooldown);
                if it.record.motive == Motive::Drifted && it.record.replacements > 0 {
                    reign.standings.trying_drift(&it.pool, now + self.settings.move_timeout);
                }
                reign.tidying.is_due = true;
                // At once, since what was checked ages with every moment.
                if let Some(errand) = it.errand(now) {
                    self.run_errand(id.to_owned(), errand, context);
                }
            }
            Stage::Draining => {
                tracing::info!("draining a move's nodes");
                claims().for_each(|claim| self.metrics.disrupted(claim, it.record.motive));
                for object in it.targets.iter().flat_map(|target| objects.references(&target.claim)) {
                    events.normal(object, "DisruptionTerminating", &it.summary);
                }
            }
            _ => {}
        }
    }

    fn end_move(&mut self, id: &str, ending: Ending, saving: Option<f64>, now: Timestamp) {
        let Some(ended) = self.reign.as_mut().and_then(|reign| reign.moves.remove(id)) else { return };
        let _entered = ended.span.enter();
        let failure = match ending {
            Ending::Finished { stalled: Some(workload) } => {
                Some(format!("the new pods of {workload} do not run"))
            }
            // A drain that is stuck shows nothing, good or bad.
            Ending::Finished { stalled: None } if !ended.successors.have_left() => return,
            Ending::Finished { stalled: None } => saving.and_then(|real| missed_saving(&ended, real)),
            Ending::Dropped(cause) => return self.undo(&ended, &cause, now),
            Ending::Failed(cause) => {
                self.undo(&ended, &cause, now);
                Some(cause)
            }
        };
        let Some(reign) = &mut self.reign else { return };
        reign.searches.note_change();
        reign.tidying.is_due = true;
        let Some(cause) = failure else {
            tracing::info!("a move is finished");
            return reign.standings.succeeded(&ended.pool, &ended.record);
        };
        for name in ended.other_pools_at_fault() {
            if let Some(pool) = self.cluster.objects.pool(name)
                && let Some(until) =
                    reign.searches.suspensions.failed(name, pool, ended.record.started_at, now)
            {
                let message =
                    format!("No move launches a node from this pool until {until:.0}, since {cause}");
                tracing::warn!(pool = name, cause, %until, "the pool's replacements are suspended");
                self.runtime.events().warning(pool.reference.clone(), "ReplacementsSuspended", message);
            }
        }
        let back_off = if ended.is_excused() {
            None
        } else {
            reign.standings.failed(&ended.pool, &ended.record, &cause, now)
        };
        if let Some(pool) = &ended.short_of_spot {
            reign.searches.shortages.note(pool, back_off.unwrap_or(now));
        }
        if let Some((until, pool)) = back_off.zip(self.cluster.objects.pool(&ended.pool)) {
            let message = format!("No node goes as {} until {until:.0}, since {cause}", ended.record.motive);
            tracing::warn!(pool = ended.pool, cause, %until, "the pool backs off");
            self.runtime.events().warning(pool.reference.clone(), "DisruptionBackOff", message);
        }
    }

    /// Of the moves that finish in this step and were made for their saving, by id.
    fn real_savings(&mut self, steps: &[(String, Step)], now: Timestamp) -> BTreeMap<String, f64> {
        let finished =
            steps.iter().filter(|(_, step)| *step == Step::End(Ending::Finished { stalled: None }));
        let finished = finished.filter_map(|(id, _)| self.reign.as_ref()?.moves.get(id));
        let finished: Vec<_> = finished.filter(|it| it.record.motive == Motive::Underutilized).collect();
        if finished.is_empty() {
            return BTreeMap::new();
        }
        let snapshot = self.cluster.snapshot(now);
        let savings = Savings::new(&self.cluster.objects, &snapshot, &self.cluster.index);
        finished.into_iter().map(|it| (it.record.id.clone(), savings.of(it))).collect()
    }

    /// The move has been forgotten, which leaves the writes to the chores.
    fn undo(&mut self, undone: &Move, cause: &str, now: Timestamp) {
        let Some(reign) = &mut self.reign else { return };
        tracing::info!(cause, "undoing a move");
        self.metrics.undone(&undone.record);
        reign.searches.note_change();
        reign.tidying.is_due = true;
        for Target { claim, .. } in undone.targets.iter() {
            reign.searches.spare(claim, now);
            for object in self.cluster.objects.references(claim) {
                self.runtime.events().normal(
                    object,
                    "DisruptionUndone",
                    format!("The node stays, since {cause}"),
                );
            }
        }
    }

    /// Call it before the event is applied.
    pub(super) fn follow_replacement(&mut self, event: &watcher::Event<DeserializeGuard<NodeClaim>>) {
        let Some(reign) = self.reign.as_mut().filter(|reign| !reign.moves.is_empty()) else { return };
        let (watcher::Event::Apply(DeserializeGuard(Ok(object)))
        | watcher::Event::Delete(DeserializeGuard(Ok(object)))) = event
        else {
            return;
        };
        let (name, claim) = (object.name_any(), Claim::read(object));
        let Some(it) = claim.replaces.and_then(|id| reign.moves.get_mut(&id)) else { return };
        if claim.is_deleted || matches!(event, watcher::Event::Delete(_)) {
            it.lose_replacement(object);
        } else if claim.is_initialised {
            reign.searches.suspensions.succeeded(&claim.pool, it.record.started_at);
        } else if self.cluster.objects.claim(&name).is_none() {
            it.span.in_scope(|| {
                self.runtime.events().normal(claim.reference, "DisruptionLaunching", &it.summary)
            });
        }
    }
}

fn missed_saving(finished: &Move, real: f64) -> Option<String> {
    let promised = finished.record.saving;
    tracing::info!(promised, real, "compared a move's saving with its promise");
    (real < promised * LEAST_SHARE_OF_SAVING)
        .then(|| format!("a move saved {real:.4} per hour of the {promised:.4} that it promised"))
}

/// Only securing has anything to return.
async fn carry_out(
    errand: Errand,
    writer: &Writer,
    record: &MoveRecord,
    targets: &[Target],
) -> Result<Vec<Inspection>, Report> {
    match errand {
        Errand::Secure => return writer.secure(record, targets).await,
        Errand::Record => writer.record(record, targets).await?,
        Errand::Commit(request) => writer.commit((*request).clone()).await?,
        Errand::Delete => writer.delete(record, targets).await?,
    }
    Ok(Vec::new())
}
