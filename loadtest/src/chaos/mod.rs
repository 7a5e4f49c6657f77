//! Seeded faults, all inside the sandbox.
//!
//! `schedule` decides what strikes when, `stage` does it, and `links` stands between the replicas and their
//! peers. What a fault needs of the API server is done in the background, so any can overlap with its restart.

mod admission;
mod fault;
mod links;
mod probes;
mod schedule;
mod settings;
mod stage;

use std::collections::VecDeque;
use std::time::Duration;

pub use self::admission::{Admission, AdmissionFault};
pub(crate) use self::fault::Fault;
pub(crate) use self::links::{Cut, Links};
use self::schedule::{Cue, Edge};
pub(crate) use self::settings::ChaosSettings;
#[cfg(test)]
pub(crate) use self::settings::Kind;
pub(crate) use self::stage::{Background, Stage};
use crate::Sandbox;
use crate::controller::Controller;

pub(crate) struct Chaos {
    cues: VecDeque<Cue>,
    background: Background,
}

impl Chaos {
    pub(crate) fn new(settings: &ChaosSettings, seed: u64, names: &[String]) -> Self {
        let cues = schedule::cues(schedule::draw(settings, seed, names)).collect();
        Self { cues, background: Background::default() }
    }

    /// Begins and ends what is due `elapsed` after the start of the chaos, and returns a sentence for each.
    pub(crate) fn advance(
        &mut self,
        elapsed: Duration,
        sandbox: &mut Sandbox,
        controller: &mut Controller,
        links: &Links,
    ) -> anyhow::Result<Vec<String>> {
        let mut sentences = self.background.collect()?;
        let mut stage = Stage {
            sandbox,
            controller: Some(controller),
            links: Some(links),
            background: &mut self.background,
        };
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
        self.cues.is_empty() && self.background.is_done()
    }
}
