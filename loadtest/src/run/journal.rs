//! The record of a run, while it grows.

use std::time::Instant;

use jiff::Timestamp;
use tenon_report::{Happening, Mark, Run, Sample, Verdict};

use crate::Scenario;
use crate::checks::Findings;

pub(super) struct Journal<'a> {
    pub run: Run,
    pub findings: Findings,
    began: Instant,
    progress: &'a mut dyn FnMut(&Run),
}

impl<'a> Journal<'a> {
    pub fn new(
        scenario: &Scenario,
        controller: String,
        seed: u64,
        progress: &'a mut dyn FnMut(&Run),
    ) -> Self {
        let mut run = Run::default();
        run.scenario = scenario.name().to_owned();
        run.description = scenario.description().to_owned();
        run.controller = controller;
        run.seed = seed;
        run.started_at = Timestamp::now();
        Self { run, findings: Findings::default(), began: Instant::now(), progress }
    }

    /// To the millisecond, which keeps the JSON short.
    pub fn seconds(&self) -> f64 {
        self.began.elapsed().as_millis() as f64 / 1000.0
    }

    pub fn note(&mut self, text: String) {
        self.run.happenings.push(Happening { seconds: self.seconds(), text });
        (self.progress)(&self.run);
    }

    pub fn add_sample(&mut self, sample: Sample) {
        self.run.samples.push(sample);
        (self.progress)(&self.run);
    }

    pub fn add_mark(&mut self, name: &str, sample: Sample) {
        self.run.marks.push(Mark { name: name.to_owned(), sample });
    }

    pub fn void(&mut self, reason: String) {
        if !self.run.void_reasons.contains(&reason) {
            self.run.void_reasons.push(reason.clone());
            self.note(format!("The run is void: {reason}"));
        }
    }

    pub fn close(self) -> Run {
        let mut run = self.run;
        run.checks = self.findings.into_checks();
        run.verdict = if !run.void_reasons.is_empty() {
            Verdict::Void
        } else if run.checks.iter().all(|check| check.violations.is_empty()) {
            Verdict::Passed
        } else {
            Verdict::Failed
        };
        run
    }
}
