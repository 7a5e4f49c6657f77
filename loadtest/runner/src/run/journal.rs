//! The record of a run, while it grows.

use std::time::Instant;

use jiff::Timestamp;
use tenon_report::{Happening, Mark, Run, Sample, Verdict};

use crate::Scenario;
use crate::checks::{self, Circumstances, Findings, Rule};
use crate::observe::{self, NEVER, Timeline};

pub(super) struct Journal<'a> {
    pub run: Run,
    pub findings: Findings,
    pub circumstances: Circumstances,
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
        run.pods_left_out = scenario.script.pods_left_out;
        run.controller = controller;
        run.seed = seed;
        run.started_at = Timestamp::now();
        let circumstances = Circumstances::default();
        Self { run, findings: Findings::default(), circumstances, began: Instant::now(), progress }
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

    /// Call it at each tick.
    pub fn note_faults(&mut self, are_in_force: bool) {
        let faults = &mut self.circumstances.faults;
        match (faults.last_mut().filter(|last| last.end == NEVER), are_in_force) {
            (None, true) => faults.push(observe::now()..NEVER),
            (Some(open), false) => open.end = observe::now(),
            _ => {}
        }
    }

    pub fn close(mut self, timeline: &Timeline) -> Run {
        let mut run = self.run;
        run.harm =
            Some(checks::judge_harm(timeline, &self.circumstances, observe::now(), &mut self.findings));
        run.was_cut_short = self.findings.is_broken(Rule::Steps);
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
