//! Each `scenarios/NAME.yaml` must print `scenarios/NAME.out`.
//!
//! A first line such as `# flags: --max-nodes 2` adds flags. With `UPDATE_SCENARIOS=1` the outputs are
//! written instead of compared; review them as a diff. Warnings are kept only where NAME starts with `warn`.

use std::fs;
use std::path::Path;

use crate::{plan_command, stderr, without_warnings};

fn transcript(scenario: &Path) -> String {
    let text = fs::read_to_string(scenario).unwrap();
    let flags = text.lines().next().and_then(|line| line.strip_prefix("# flags:")).unwrap_or_default();
    let mut command = plan_command();
    command.current_dir(scenario.parent().unwrap()).arg("-f").arg(scenario.file_name().unwrap());
    let output = command.args(flags.split_whitespace()).output().unwrap();
    let is_about_warnings = scenario.file_name().unwrap().to_string_lossy().starts_with("warn");
    let remarks = if is_about_warnings { stderr(&output) } else { without_warnings(&output) };
    format!("{remarks}{}{}\n", String::from_utf8_lossy(&output.stdout), output.status)
}

#[test]
fn every_scenario_prints_its_reviewed_output() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scenarios");
    let mut scenarios: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    scenarios.retain(|path| path.extension().is_some_and(|extension| extension == "yaml"));
    scenarios.sort();
    assert!(!scenarios.is_empty());

    let mut differences = Vec::new();
    for scenario in scenarios {
        let (printed, reviewed_file) = (transcript(&scenario), scenario.with_extension("out"));
        let reviewed = fs::read_to_string(&reviewed_file).unwrap_or_default();
        if std::env::var_os("UPDATE_SCENARIOS").is_some() {
            fs::write(&reviewed_file, printed).unwrap();
        } else if printed != reviewed {
            differences
                .push(format!("{}\n--- reviewed\n{reviewed}--- printed\n{printed}", scenario.display()));
        }
    }
    assert!(differences.is_empty(), "{}\nTo accept these, set UPDATE_SCENARIOS=1.", differences.join("\n"));
}
