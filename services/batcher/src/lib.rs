//! Folds unschedulable pods into batches, and writes back seats and reasons.
