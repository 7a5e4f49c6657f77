//! Seeded faults, all inside the sandbox.
//!
//! `schedule` decides what strikes when, `stage` does it, and `links` stands between the replicas and their
//! peers. No fault needs the API server to begin or to end, so any of them can overlap with its restart.

mod fault;
mod links;
mod schedule;
mod settings;
mod stage;

use std::collections::VecDeque;
use std::time::Duration;

use tokio::task::JoinSet;

pub(crate) use self::links::Links;
use self::schedule::{Cue, Edge};
pub(crate) use self::settings::ChaosSettings;
use self::stage::Stage;
use crate::Sandbox;
use crate::controller::Controller;

pub(crate) struct Chaos {
    cues: VecDeque<Cue>,
    /// Waits for what has been lifted and is not yet back. Each ends with a sentence.
    recoveries: JoinSet<String>,
}

impl Chaos {
    pub(crate) fn new(settings: &ChaosSettings, seed: u64, names: &[String]) -> Self {
        let cues = schedule::cues(schedule::draw(settings, seed, names)).collect();
        Self { cues, recoveries: JoinSet::new() }
    }

    /// Begins and ends what is due `elapsed` after the start of the chaos, and returns a sentence for each.
    pub(crate) fn advance(
        &mut self,
        elapsed: Duration,
        sandbox: &mut Sandbox,
        controller: &mut Controller,
        links: &Links,
    ) -> anyhow::Result<Vec<String>> {
        let mut sentences = Vec::new();
        while let Some(recovered) = self.recoveries.try_join_next() {
            sentences.push(recovered?);
        }
        let mut stage = Stage { sandbox, controller, links, recoveries: &mut self.recoveries };
        let due = self.cues.partition_point(|cue| cue.at <= elapsed);
        for Cue { edge, fault, .. } in self.cues.drain(..due) {
            match edge {
                Edge::Begin => sentences.push(stage.begin(&fault)?),
                Edge::End => sentences.extend(stage.end(&fault)?),
            }
        }
        Ok(sentences)
    }

    /// Whether every fault has been lifted, and the API server is ready.
    pub(crate) fn is_over(&self) -> bool {
        self.cues.is_empty() && self.recoveries.is_empty()
    }
}
