//! Compiles the contracts with `protox`, so that a build needs no `protoc`.

use std::path::Path;

const CONTRACTS: [&str; 6] = [
    "tenon/disruption/v1/disruption.proto",
    "tenon/launcher/v2/launcher.proto",
    "tenon/model/v1/model.proto",
    "tenon/provider/v1/provider.proto",
    "tenon/scheduler/v2/moves.proto",
    "tenon/scheduler/v2/scheduler.proto",
];
const ADMIN: &str = "tenon/admin/v1/admin.proto";

/// The admin API's fields that `serde` would not write as protobuf's JSON does, with the function that does.
const JSON_WRITERS: [(&str, &str); 15] = [
    ("Attention.deadline", "time"),
    ("Attention.severity", "severity"),
    ("Attention.since", "time"),
    ("Decision.time", "time"),
    ("ExplainNodeResponse.launch_time", "time"),
    ("ExplainPodResponse.state", "pod_state"),
    ("Finding.severity", "severity"),
    ("Freeze.next_switch", "time"),
    ("GetStatusResponse.mode", "mode"),
    ("Node.phase", "node_phase"),
    ("Pool.paused", "activities"),
    ("PoolPause.paused", "activities"),
    ("Replica.role", "role"),
    ("Rollout.since", "time"),
    ("SetFreezeRequest.until", "time"),
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=tenon");
    tonic_prost_build::configure().btree_map(".").compile_fds(protox::compile(CONTRACTS, ["."])?)?;
    compile_admin()
}

fn compile_admin() -> Result<(), Box<dyn std::error::Error>> {
    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_imports(true).include_source_info(true).open_file(ADMIN)?;
    let descriptors = Path::new(&std::env::var("OUT_DIR")?).join("tenon.admin.v1.bin");
    std::fs::write(descriptors, compiler.encode_file_descriptor_set())?;

    let as_json = "#[derive(serde::Serialize)] #[serde(rename_all = \"camelCase\")]";
    let mut builder = tonic_prost_build::configure().message_attribute(".tenon.admin.v1", as_json);
    for (field, writer) in JSON_WRITERS {
        let attribute = format!("#[serde(serialize_with = \"crate::json::{writer}\")]");
        builder = builder.field_attribute(format!(".tenon.admin.v1.{field}"), attribute);
    }
    Ok(builder.compile_fds(compiler.file_descriptor_set())?)
}
