mod duplicates;
mod interleavings;
mod model;
mod rules;
