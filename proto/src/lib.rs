//! The gRPC contracts between Tenon's services.
//!
//! Every call is a fast path: each service also converges from what it watches, so a lost message
//! costs time and nothing else.

/// What launchers serve.
pub mod launcher {
    pub mod v1 {
        tonic::include_proto!("tenon.launcher.v1");
    }
}

/// What the leading scheduler serves.
pub mod scheduler {
    pub mod v1 {
        tonic::include_proto!("tenon.scheduler.v1");
    }
}
