//! Bad input ends with status 2, no plan, and one line that says where the fault is and what it is.

use std::process::Output;

use crate::{POOL, WEB, documents, plan, plan_command, plan_with, stderr};

#[track_caller]
fn assert_refused(output: &Output, expected: &str) {
    let text = stderr(output);
    assert_eq!(output.status.code(), Some(2), "{text}");
    assert!(output.stdout.is_empty());
    let error = text.lines().find(|line| line.starts_with("error: ")).unwrap();
    assert!(error.contains(expected), "{error}");
}

#[test]
fn a_bad_field_is_named_with_its_file_and_object() {
    let web = "standard input: Deployment default/web";
    let pool = "standard input: NodePool general";
    let cpu = "spec.template.spec.containers[0].resources.requests.cpu";
    for (good, bad, expected) in [
        ("cpu: 1", "cpu: 1 core", format!(r#"{web}: {cpu}: "1 core" is not a quantity"#)),
        ("cpu: 1", "cpu: -1", format!(r#"{web}: {cpu}: "-1" is negative"#)),
        ("cpu: 1", "cpu: '1e99'", format!(r#"{web}: {cpu}: "1e99" is too large"#)),
        ("replicas: 3", "replicas: many", format!("{web}: spec.replicas: invalid type")),
        ("replicas: 3", "replicas: -3", format!("{web}: spec.replicas: must not be negative")),
        (
            "containers:",
            "container:",
            format!("{web}: spec.template.spec.containers: a pod needs at least one"),
        ),
        ("{name: web}", "{}", "Deployment (object 2): metadata.name: is required".into()),
        ("{name: web}", "{name: My App}", "default/My App: metadata.name: may have up to 253".into()),
        (
            "kind: Deployment",
            "kind: deployment",
            r#"object 2: kind: apps/v1 has no kind "deployment""#.into(),
        ),
        ("kind: Deployment\n", "", "standard input: object 2: kind: is required".into()),
        (
            "operator: In",
            "operator: Within",
            format!("{pool}: spec.template.spec.requirements[0].operator: "),
        ),
        ("spec:\n  template", "spec:\n  weight: 500\n  template", format!("{pool}: spec.weight: ")),
        ("karpenter.sh/v1", "karpenter.sh/v2", format!("{pool}: apiVersion: karpenter.sh/v2 is not served")),
    ] {
        assert_refused(&plan(documents(&[POOL, WEB]).replacen(good, bad, 1)), &expected);
    }
}

#[test]
fn a_fault_that_only_the_index_finds_is_named_too() {
    let daemon_set = WEB.replace("Deployment", "DaemonSet").replace("cpu: 1", "cpu: lots");
    assert_refused(
        &plan(daemon_set),
        "standard input: DaemonSet default/web: spec.template.spec.containers[0]",
    );
}

#[test]
fn what_is_no_manifest_is_refused() {
    assert_refused(&plan(""), "the input holds no Kubernetes objects");
    assert_refused(&plan("just words"), "standard input: object 1: a Kubernetes object has fields");
    assert_refused(&plan("kind: Pod\nspec: [1,\n"), "line 2");
    assert_refused(&plan([0xff, 0, 0xfe, 7]), "standard input: ");
    assert_refused(
        &plan_command().args(["-f", "no-such.yaml"]).output().unwrap(),
        "no-such.yaml: No such file",
    );
}

#[test]
fn a_missing_separator_does_not_lose_an_object() {
    assert_refused(&plan([POOL, WEB].concat()), "duplicate");
}

#[test]
fn too_many_replicas_are_refused() {
    for kind in ["Deployment", "StatefulSet"] {
        let huge = WEB.replace("Deployment", kind).replace("replicas: 3", "replicas: 2000000000");
        assert_refused(&plan(huge), "the most in one plan is 1000000");
    }
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let sparse = tempfile::NamedTempFile::new().unwrap();
    sparse.as_file().set_len((16 << 30) + 1).unwrap();
    let output = plan_command().arg("-f").arg(sparse.path()).output().unwrap();
    assert_refused(&output, "the input is larger than 16 GiB: dump only the kinds that planning uses");
}

#[test]
fn a_page_needs_a_savings_report() {
    assert_refused(&plan_with(WEB, &["-o", "html"]), "add --consolidate");
}

#[test]
fn deep_nesting_and_multiplying_aliases_are_refused() {
    assert_refused(&plan("[".repeat(100_000)), "standard input: ");
    assert_refused(&plan("- ".repeat(100_000)), "nested more than 100 deep");

    let multiplied = |levels: usize| {
        let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(10));
        format!("a0: &a0 x\n{}", (1..=levels).map(level).collect::<String>())
    };
    assert_refused(&plan(multiplied(9)), "aliases");
    assert_refused(&plan(documents(&[multiplied(4).as_str(); 100])), "aliases");
}

#[test]
fn control_characters_from_a_manifest_do_not_reach_the_terminal() {
    let input = WEB.replace("{name: web}", r#"{name: "a\e[2J\nb"}"#).replace("cpu: 1", "cpu: x");
    assert_refused(&plan(input), r"Deployment default/a\u{1b}[2J\nb: ");
}

#[test]
fn a_price_must_be_a_number_that_is_not_negative() {
    for price in ["NaN", "inf", "-1"] {
        let output = plan_command().args(["-f", "-", &format!("--node-price={price}")]).output().unwrap();
        assert_refused(&output, "a price is a number from 0");
    }
}
