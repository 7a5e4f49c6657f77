//! The one authority on capacity.
