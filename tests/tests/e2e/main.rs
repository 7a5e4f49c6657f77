//! End-to-end tests, a module per topic. They share one binary, and so one link step and one limit on how
//! many sandboxes run at once.

mod batcher;
mod crash;
mod election;
mod manifests;
mod scale_up;
mod seats;
mod termination;
