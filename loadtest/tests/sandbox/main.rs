//! Tests of the sandbox itself. Tenon takes no part in them.

mod control_plane;
