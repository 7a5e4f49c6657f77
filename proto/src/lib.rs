//! The gRPC contracts between Tenon's services.
