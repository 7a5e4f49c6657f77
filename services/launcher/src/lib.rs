//! A node's whole life, from launch to termination.
