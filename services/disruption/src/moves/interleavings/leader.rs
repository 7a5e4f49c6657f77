//! What the actor does, with each thing that it awaits as a step of its own.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kube::core::DeserializeGuard;
use kube::runtime::watcher;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IteratorRandom, SliceRandom};
use serde_json::json;
use tenon_cluster::Event;
use tenon_cluster::moves::POOL_STATE_ANNOTATION;
use tenon_model::{Fleet, Motive};

use super::BUDGET;
use super::server::{Call, Server, Watch};
use crate::chores::{self, Marks};
use crate::fixtures::{World, at, pool};
use crate::moves::{Admission, Errand, Inspection, Move, Report, Scene, Step, admit, adopt, judge};
use crate::objects::Claim;
use crate::standings::Standings;

const TIMEOUT: SignedDuration = SignedDuration::from_mins(5);
/// A standby is behind by up to this many events of each watch.
const STANDBY_LAG: usize = 20;

pub struct Leader {
    pub term: u32,
    world: World,
    /// How many events each watch has delivered.
    delivered: [usize; 3],
    is_in_charge: bool,
    /// What the running search was given.
    searched: Option<Fleet>,
    moves: BTreeMap<String, Move>,
    errands: BTreeMap<String, (VecDeque<Call>, Vec<Inspection>)>,
}

impl Leader {
    pub fn new(term: u32, server: &Server, rng: &mut StdRng) -> Self {
        let mut world = World::default();
        // A proven roll-out, so that the budget is the only limit.
        let state = json!({"driftProvenAt": at(0)}).to_string();
        world.apply(pool(1, json!({POOL_STATE_ANNOTATION: state}), &BUDGET.to_string()));
        let (moves, errands) = Default::default();
        let mut leader =
            Self { term, world, delivered: [0; 3], is_in_charge: false, searched: None, moves, errands };
        let written = [server.claim_log.len(), server.node_log.len(), server.pod_log.len()];
        for (watch, written) in Watch::ALL.into_iter().zip(written) {
            leader.catch_up(server, watch, written.saturating_sub(rng.random_range(0..STANDBY_LAG)));
        }
        leader
    }

    pub fn catch_up(&mut self, server: &Server, watch: Watch, most: usize) {
        for _ in 0..most {
            let next = self.delivered[watch as usize];
            let event = match watch {
                Watch::Claims => server.claim_log.get(next).map(|it| Event::NodeClaim(it.clone().into())),
                Watch::Nodes => server.node_log.get(next).map(|it| Event::Node(it.clone().into())),
                Watch::Pods => server.pod_log.get(next).map(|it| Event::Pod(it.clone().into())),
            };
            let Some(event) = event else { return };
            if let Event::NodeClaim(event) = &event
                && let watcher::Event::Delete(DeserializeGuard(Ok(gone))) = &**event
                && let Some(it) = Claim::read(gone).replaces.and_then(|id| self.moves.get_mut(&id))
            {
                it.lose_replacement(gone);
            }
            self.delivered[watch as usize] += 1;
            self.world.apply(event);
        }
    }

    fn fleet(&mut self, now: Timestamp) -> Fleet {
        let unseen: Vec<_> = self.moves.values().flat_map(Move::unseen_claims).collect();
        self.world.index.fleet_with_moves(&unseen, &Default::default(), now)
    }

    /// Begins a search, or ends it with moves that heed neither budgets nor blocks.
    pub fn search(&mut self, rng: &mut StdRng, now: Timestamp) {
        let Some(planned) = self.searched.take() else {
            self.searched = self.is_in_charge.then(|| self.fleet(now));
            return;
        };
        let mut nodes: Vec<_> = planned.candidates.iter().map(|candidate| candidate.node).collect();
        nodes.shuffle(rng);
        let propose = |nodes: &[usize]| tenon_planner::Move {
            motive: Motive::Drifted,
            pool: "default".into(),
            nodes: nodes.to_vec(),
            replacements: Vec::new(),
            placed: Vec::new(),
            saving: 0.0,
            holds: false,
            is_at_risk: false,
        };
        let proposed: Vec<_> = nodes.chunks(rng.random_range(1..=2)).map(propose).collect();
        let fresh = self.fleet(now);
        let admission = Admission {
            planned: &planned,
            pool_generations: &BTreeMap::new(),
            fresh: &fresh,
            index: &self.world.index,
            term: self.term,
            holds_replacements: false,
            now,
        };
        for mut started in admit(&proposed, &admission, || rng.random::<u64>().to_string()) {
            started.record.replacements = rng.random_range(0..=2);
            started.commit = (started.record.replacements > 0).then(Arc::default);
            self.moves.insert(started.record.id.clone(), started);
        }
    }

    pub fn advance(&mut self, server: &Server, now: Timestamp) {
        let objects = &self.world.objects;
        let scene = Scene::new(objects, true, TIMEOUT, now);
        if !self.is_in_charge {
            let mut listed = server.machines.iter();
            self.is_in_charge =
                listed.all(|(name, it)| objects.claim(name).is_some_and(|seen| seen.record == it.record));
            let adopted = if self.is_in_charge { adopt(&scene, self.term) } else { Vec::new() };
            self.moves = adopted.into_iter().map(|it| (it.record.id.clone(), it)).collect();
        }
        self.moves.retain(|id, it| match it.advance(&scene) {
            Step::Wait => true,
            Step::Run(errand) => {
                self.errands.insert(id.clone(), (calls(&errand, it), Vec::new()));
                true
            }
            Step::End(_) => false,
        });
    }

    /// Takes one errand a call further. A call that fails may have had its effect all the same.
    pub fn make_a_call(&mut self, server: &mut Server, failure_rate: f64, rng: &mut StdRng, now: Timestamp) {
        let Some((id, (calls, inspections))) = self.errands.iter_mut().choose(rng) else { return };
        let it = self.moves.get_mut(id).unwrap();
        let report = match calls.pop_front() {
            None => judge(inspections, it.record.motive, &self.world.index, now),
            Some(call) if rng.random_bool(failure_rate) => {
                if rng.random_bool(0.5) {
                    server.call(&it.record, call).ok();
                }
                Report::Failed(String::new())
            }
            Some(call) => match server.call(&it.record, call) {
                Ok(inspection) => return inspections.extend(inspection),
                Err(report) => report,
            },
        };
        it.hear(report, now);
        self.errands.remove(&it.record.id);
    }

    pub fn tidy(&self, server: &mut Server, rng: &mut StdRng) {
        let moves = self.moves.keys().map(String::as_str).collect();
        let (standings, marks) = (Standings::default(), Marks::default());
        let chore = chores::due(&self.world.objects, &moves, &standings, &marks).choose(rng);
        if let Some(chore) = chore.filter(|_| self.is_in_charge) {
            server.work_on(&chore);
        }
    }
}

fn calls(errand: &Errand, it: &Move) -> VecDeque<Call> {
    let targets = || it.targets.iter().cloned();
    match errand {
        Errand::Record => targets().map(Call::Record).collect(),
        Errand::Secure => targets().map(Call::Taint).chain(targets().map(Call::ReadPods)).collect(),
        Errand::Commit(_) => [Call::Commit].into(),
        Errand::Delete => targets().map(Call::Delete).collect(),
    }
}
