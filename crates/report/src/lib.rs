//! The record of a load test, and the reports that are made from it.

mod run;

pub use run::{Check, Happening, Mark, Percentiles, Run, Sample, Verdict};
