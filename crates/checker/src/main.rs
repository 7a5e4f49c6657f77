use std::fs;
use std::process::ExitCode;

fn main() -> anyhow::Result<ExitCode> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [manifests, plan] = arguments.as_slice() else {
        anyhow::bail!("usage: tenon-checker MANIFESTS PLAN_JSON");
    };
    let faults = tenon_checker::check(&fs::read_to_string(manifests)?, &fs::read_to_string(plan)?)?;
    faults.iter().for_each(|fault| println!("{fault}"));
    Ok(if faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
