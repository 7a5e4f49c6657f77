//! Writes enums by name and times in RFC 3339, as protobuf's JSON does.

use prost_types::Timestamp;
use serde::{Serialize, Serializer};

use crate::admin::v1::{Activity, Mode, NodePhase, PodState, Role, Severity};

/// A value from a newer server is written as unspecified.
macro_rules! by_name {
    ($($writer:ident: $kind:ty,)*) => {$(
        pub fn $writer<S: Serializer>(value: &i32, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.serialize_str(<$kind>::try_from(*value).unwrap_or_default().as_str_name())
        }
    )*};
}

by_name! {
    mode: Mode,
    node_phase: NodePhase,
    pod_state: PodState,
    role: Role,
    severity: Severity,
}

pub fn activities<S: Serializer>(values: &[i32], serializer: S) -> Result<S::Ok, S::Error> {
    let name = |value: &i32| Activity::try_from(*value).unwrap_or_default().as_str_name();
    serializer.collect_seq(values.iter().map(name))
}

pub fn time<S: Serializer>(time: &Option<Timestamp>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(|time| time.to_string()).serialize(serializer)
}
