//! The gRPC contracts between Tenon's services, and with provider plug-ins.
//!
//! Every call between services is a fast path: each service also converges from what it watches, so a lost
//! message costs time and nothing else.

mod json;

/// The public API, which admin replicas serve. Its responses serialise as protobuf's JSON.
pub mod admin {
    pub mod v1 {
        pub use prost_types::Timestamp;

        tonic::include_proto!("tenon.admin.v1");

        /// For gRPC reflection, with the comments.
        pub const FILE_DESCRIPTOR_SET: &[u8] = tonic::include_file_descriptor_set!("tenon.admin.v1");
    }
}

/// What every replica of the disruption service serves.
pub mod disruption {
    pub mod v1 {
        tonic::include_proto!("tenon.disruption.v1");
    }
}

/// What launchers serve.
pub mod launcher {
    pub mod v1 {
        tonic::include_proto!("tenon.launcher.v1");
    }
}

/// What provider plug-ins serve.
pub mod provider {
    pub mod v1 {
        pub use prost_types::{Duration, Timestamp};

        tonic::include_proto!("tenon.provider.v1");
    }
}

/// What the leading scheduler serves.
pub mod scheduler {
    pub mod v1 {
        tonic::include_proto!("tenon.scheduler.v1");
    }
}
