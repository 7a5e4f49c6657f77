//! What a reader has to know before trusting the figures.

use itertools::Itertools;

use crate::text::run_names;
use crate::{Run, Verdict};

/// What was simulated, and what the ratios mean.
pub(crate) fn method(runs: &[Run]) -> Vec<String> {
    let names = run_names(runs);
    let simulated =
        runs.iter().zip(&names).filter(|(run, _)| run.simulated).map(|(_, name)| name).collect_vec();
    let in_virtual_time =
        runs.iter().zip(&names).filter(|(run, _)| run.virtual_time).map(|(_, name)| name).join(", ");
    let mut notes = Vec::new();
    match simulated.len() {
        _ if runs.is_empty() => {}
        0 => notes.push(
            "Measured on an existing cluster: the load test simulated neither cloud nor kubelets.".into(),
        ),
        all if all == runs.len() && !in_virtual_time.is_empty() => {
            notes.push("The cloud and the kubelets were simulated.".into());
        }
        all if all == runs.len() => {
            notes.push(
                "The cloud and the kubelets were simulated; the Kubernetes control plane was real.".into(),
            );
        }
        _ => notes.push(format!(
            "The cloud and the kubelets were simulated only for {}.",
            simulated.iter().join(", ")
        )),
    }
    if !in_virtual_time.is_empty() {
        notes.push(format!(
            "Played in virtual time, on a model of the Kubernetes control plane, with no figures for CPU or memory: {in_virtual_time}."
        ));
    }
    for count in runs.iter().map(|run| run.pods_left_out).filter(|count| *count > 0).unique() {
        notes.push(format!("Pods of the trace that no node can hold, and that no figure counts: {count}."));
    }
    if let [baseline, _, ..] = &names[..] {
        notes.push(format!(
            "The baseline is {baseline}. A ratio such as 0.5x is a figure divided by the baseline's."
        ));
    }
    notes
}

/// Why a run is void or failed, and why runs may not be comparable.
pub(crate) fn warnings(runs: &[Run]) -> Vec<String> {
    let names = run_names(runs);
    let mut warnings = Vec::new();
    for (index, (run, name)) in runs.iter().zip(&names).enumerate() {
        let (outcome, reasons) = match run.verdict {
            Verdict::Passed => continue,
            Verdict::Void => ("is void", run.void_reasons.join("; ")),
            Verdict::Failed => {
                let mut broken = run.checks.iter().filter_map(|check| {
                    let first = check.violations.first()?;
                    Some(format!("the check \"{}\" did not hold ({first})", check.name))
                });
                ("failed", broken.join("; "))
            }
        };
        let consequence = match index {
            _ if runs.len() == 1 => "",
            0 => " and is the baseline, so no run gets ratios",
            _ => ", so it gets no ratios",
        };
        let reasons =
            if reasons.is_empty() { reasons } else { format!(": {}", reasons.trim_end_matches('.')) };
        warnings.push(format!("The run of {name} {outcome}{consequence}{reasons}."));
    }
    let mut warn_of_different = |what: &str, of: fn(&Run) -> String| {
        if !runs.iter().map(of).all_equal() {
            let values = runs.iter().map(of).join(", ");
            warnings
                .push(format!("The runs have different {what} ({values}), so they are not like for like."));
        }
    };
    warn_of_different("scenarios", |run| run.scenario.clone());
    warn_of_different("seeds", |run| run.seed.to_string());
    warn_of_different("conditions", |run| run.conditions.clone());
    warnings
}
