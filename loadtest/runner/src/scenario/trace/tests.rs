use std::time::Duration;

use super::*;

const COLUMNS: &str =
    "instance_sn,app_name,cpu_request,gpu_request,memory_request,creation_time,deletion_time";
const ROWS: &str = "\
a,rank,48,0,240.0,,
b,rank,48,0,240.0,,100.4
c,rank,8,1,40.0,60,4000
d,search,64,0,320.0,200,200
e,search,192,0,960.0,,300
f,search,8,1,900.0,500,
";

fn dealt(rows: &str, options: ScenarioOptions) -> anyhow::Result<Dealt> {
    deal(Vec::new(), &format!("{COLUMNS}\n{rows}"), &options, 1)
}

/// Those between the two marks.
fn changes(dealt: &Dealt) -> Value {
    let steps = dealt.script["steps"].as_array().unwrap();
    steps[5..steps.len() - 2].into()
}

fn replicas(dealt: &Dealt) -> Vec<u64> {
    dealt.objects.iter().map(|it| it["spec"]["replicas"].as_u64().unwrap()).collect()
}

#[test]
fn each_size_of_a_service_is_scaled_as_its_pods_come_and_go() {
    let whole = dealt(ROWS, ScenarioOptions::default()).unwrap();
    assert_eq!(replicas(&whole), [0, 2, 0]);
    let expected = json!([
        {"watch": "60s"}, {"replicas": {"svc-000": 1}},
        {"watch": "40s"}, {"replicas": {"svc-001": 1}},
        {"watch": "3600s"}, {"watch": "300s"}, {"replicas": {"svc-000": 0}},
    ]);
    assert_eq!(changes(&whole), expected);
    assert_eq!(
        whole.objects[0]["spec"]["template"]["spec"]["containers"][0]["resources"],
        json!({"requests": {"cpu": "8000m", "memory": "40960Mi"}, "limits": {GPU: "1"}})
    );
    assert_eq!(whole.script["podsLeftOut"], 2);
}

#[test]
fn a_cut_begins_with_the_pods_of_its_first_moment_and_counts_only_its_own_as_left_out() {
    let (from, length) = (Some(Duration::from_secs(60)), Some(Duration::from_secs(90)));
    let cut = dealt(ROWS, ScenarioOptions { from, length, ..ScenarioOptions::default() }).unwrap();
    assert_eq!(replicas(&cut), [1, 2]);
    assert_eq!(changes(&cut), json!([{"watch": "40s"}, {"replicas": {"svc-001": 1}}, {"watch": "50s"}]));
    assert_eq!(cut.script["podsLeftOut"], 1);
}

#[test]
fn a_larger_share_has_the_services_of_a_smaller_one() {
    let rows = (0..20).map(|index| format!("pod,app_{index},1,0,1,,60\n")).join("");
    let services = |share| {
        let cut = dealt(&rows, ScenarioOptions { share: Some(share), ..ScenarioOptions::default() }).unwrap();
        BTreeSet::from_iter(cut.objects.iter().map(|it| it["metadata"]["annotations"].to_string()))
    };
    assert_eq!([0.001, 0.25, 1.0].map(|share| services(share).len()), [1, 5, 20]);
    assert!(services(0.25).is_subset(&services(0.5)));
}

#[test]
fn a_mistake_is_named_with_its_place() {
    let usual = ScenarioOptions::default();
    for (rows, options, complaint) in [
        ("", usual, "it has no pods"),
        ("a,rank,-1,0,1,,60", usual, "line 2: cpu_request: expected a number from 0"),
        ("a,rank,1,0,NaN,,60", usual, "line 2: memory_request: expected a number from 0"),
        ("a,rank,1,0,1,1767571200,", usual, "line 2: creation_time: expected seconds since the trace began"),
        ("a,rank,1,0,1,90,60", usual, "line 2: the pod is deleted before it is created"),
        ("a,rank,many,0,1,,60", usual, "line: 2"),
        ("a,rank,500,0,1,,60", usual, "no pod in this period that a node can hold"),
        (ROWS, ScenarioOptions { from: Some(Duration::from_secs(7200)), ..usual }, "comes or goes after 2h"),
        (ROWS, ScenarioOptions { length: Some(Duration::ZERO), ..usual }, "--length: expected at least 1s"),
        (ROWS, ScenarioOptions { share: Some(0.0), ..usual }, "--share: expected a number above 0"),
        (ROWS, ScenarioOptions { pods: Some(100), ..usual }, "--pods is only for the scenarios day"),
    ] {
        let error = format!("{:#}", dealt(rows, options).unwrap_err());
        assert!(error.contains(complaint), "{error}");
    }
    let error = deal(Vec::new(), "name,cpu_milli\n", &usual, 1).unwrap_err();
    assert_eq!(error.to_string(), "it has no column app_name");
}
