//! The contract that a cloud implements.
