//! Compiles the contracts with `protox`, so that a build needs no `protoc`.

const CONTRACTS: [&str; 2] = ["tenon/launcher/v1/launcher.proto", "tenon/scheduler/v1/scheduler.proto"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=tenon");
    tonic_prost_build::configure().compile_fds(protox::compile(CONTRACTS, ["."])?)?;
    Ok(())
}
