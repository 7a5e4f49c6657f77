//! The planner on hand-built snapshots, for what manifests and the built-in catalog cannot express.

mod build;
mod capacity;
mod moves;
mod penalties;
mod reasons;
mod rules;
mod waves;
mod world;
