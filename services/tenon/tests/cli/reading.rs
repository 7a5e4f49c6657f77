//! The forms in which manifests arrive, and the plan that is printed.

use std::fs;
use std::io::Write;

use serde_json::{Value, json};

use crate::{POOL, WEB, documents, plan, plan_command, report, stderr, without_warnings};

fn clean() -> String {
    documents(&[POOL, WEB])
}

fn parsed(yaml: &str) -> Value {
    serde_saphyr::from_str(yaml).unwrap()
}

#[test]
fn the_json_report_describes_each_new_node() {
    let output = plan(clean());
    assert_eq!(output.status.code(), Some(0));
    assert_eq!(
        without_warnings(&output),
        "note: EC2NodeClass default is not in the input: assuming AL2023 defaults\n"
    );

    let mut report = report(&output);
    let node = report["nodes"][0].as_object_mut().unwrap();
    assert_eq!(node.remove("labels").unwrap()["kubernetes.io/arch"], "amd64");
    assert_eq!(node.remove("allocatable").unwrap()["cpu"], "3920m");
    let expected = json!({
        "nodes": [{
            "name": "general-1", "nodePool": "general", "instanceType": "c5.xlarge", "zone": "us-east-1a",
            "capacityType": "on-demand", "pricePerHour": 0.17, "priceEstimated": false, "alternatives": [],
            "requests": {"cpu": "3", "pods": "3"},
            "pods": ["default/web-0", "default/web-1", "default/web-2"],
        }],
        "placed": [], "unschedulable": [], "pricePerHour": 0.17, "priceEstimated": false, "leftOut": [],
        "warnings": [{
            "code": "NoPodDisruptionBudget", "workloads": ["Deployment default/web"],
            "message": "no PodDisruptionBudget, so all their pods may be evicted at once",
        }],
    });
    assert_eq!(report, expected);
}

#[test]
fn each_replica_is_named_once_wherever_it_ends_up() {
    let node =
        "{apiVersion: v1, kind: Node, metadata: {name: old}, status: {allocatable: {cpu: 2, pods: 9}}}\n";
    let pool = format!("{POOL}  limits: {{nodes: 1}}\n");
    let output = plan(documents(&[&pool, &WEB.replace("replicas: 3", "replicas: 6"), node]));
    assert_eq!(output.status.code(), Some(1));

    let report = report(&output);
    let placed = json!([{"pod": "default/web-0", "node": "old"}, {"pod": "default/web-1", "node": "old"}]);
    assert_eq!(report["placed"], placed);
    assert_eq!(report["nodes"][0]["pods"], json!(["default/web-2", "default/web-3", "default/web-4"]));
    assert_eq!(report["unschedulable"][0]["pod"], "default/web-5");
    assert!(report["unschedulable"][0]["reason"].as_str().unwrap().contains("limit"));
}

#[test]
fn every_way_of_saving_the_manifests_gives_the_same_plan() {
    let (pool, web) = (parsed(POOL), parsed(WEB));
    let untyped_item = json!({"metadata": web["metadata"], "spec": web["spec"]});
    let api_list = json!({"apiVersion": "apps/v1", "kind": "DeploymentList", "items": [untyped_item]});
    let utf16: Vec<u8> = format!("\u{feff}{}", clean()).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms = [
        ("CRLF", clean().replace('\n', "\r\n").into_bytes()),
        ("BOM", format!("\u{feff}{}", clean()).into_bytes()),
        ("UTF-16", utf16),
        ("Latin-1 comment", [b"# caf\xe9\n", clean().as_bytes()].concat()),
        ("empty documents", documents(&["", "# nothing\n", POOL, "", "{}\n", WEB, ""]).into_bytes()),
        ("quoted quantity", clean().replace("cpu: 1", "cpu: '1000m'").into_bytes()),
        ("null field", format!("{}      tolerations:\n", clean()).into_bytes()),
        ("whole float", clean().replace("replicas: 3", "replicas: 3.0").into_bytes()),
        (
            "octal",
            clean().replace("cpu: 1", "cpu: 1000m").replace("replicas: 3", "replicas: 003").into_bytes(),
        ),
        ("key given twice", clean().replace("replicas: 3", "replicas: 9\n  replicas: 3").into_bytes()),
        ("merge key", clean().replace("{cpu: 1}", "{<<: {cpu: 2}, cpu: 1}").into_bytes()),
        (
            "kind after items",
            format!("items:\n- {untyped_item}\nkind: DeploymentList\napiVersion: apps/v1\n---\n{POOL}")
                .into_bytes(),
        ),
        (
            "appended lists",
            [&pool, &web]
                .map(|item| format!("apiVersion: v1\nitems:\n- {item}\nkind: List\nmetadata: {{}}\n"))
                .concat()
                .into_bytes(),
        ),
        ("given twice", documents(&[POOL, WEB, WEB]).into_bytes()),
        ("other kinds", documents(&[POOL, "apiVersion: v1\nkind: Service\n", WEB]).into_bytes()),
        ("List", json!({"apiVersion": "v1", "kind": "List", "items": [pool, web]}).to_string().into_bytes()),
        ("JSON in a row", format!("{pool:#}\n{api_list:#}\n").into_bytes()),
        ("JSON documents", format!("{pool}\n---\n{web}\n").into_bytes()),
    ];
    let expected = report(&plan(clean()));
    for (form, input) in forms {
        assert_eq!(report(&plan(input)), expected, "{form}");
    }
}

#[test]
fn a_folder_is_read_with_its_subfolders_and_without_other_files() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in
        [("pool.yaml", POOL), ("apps/web.yml", WEB), ("README.md", "["), (".github/ci.yml", "[")]
    {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let output = plan_command().args(["-o", "json", "-f"]).arg(folder.path()).output().unwrap();
    assert_eq!(report(&output), report(&plan(clean())));
}

#[test]
fn a_mistyped_field_is_pointed_out() {
    let output = plan(clean().replace("replicas:", "replica:"));
    let note = "note: standard input: Deployment default/web: spec.replica: unknown field, ignored\n";
    assert!(stderr(&output).contains(note), "{}", stderr(&output));
}

#[test]
fn a_leading_zero_means_octal() {
    let report = report(&plan(clean().replace("replicas: 3", "replicas: 010").replace("cpu: 1", "cpu: 10m")));
    assert_eq!(report["nodes"][0]["pods"].as_array().unwrap().len(), 8);
}

#[test]
fn a_field_that_planning_does_not_use_cannot_fail_a_plan() {
    let expected = report(&plan(clean()));
    for (field, faulty) in [
        ("env[0].value", "env: [{name: PORT, value: 8080}]"),
        ("ports[0].containerPort", "ports: [{containerPort: $PORT}]"),
        ("livenessProbe", "livenessProbe: yes"),
        ("args[0]", "args: [{nested: 1e999}]"),
    ] {
        let output = plan(format!("{}          {faulty}\n", clean()));
        assert_eq!(report(&output), expected, "{field}");
        assert!(
            stderr(&output).contains(&format!("containers[0].{field}: invalid type")),
            "{}",
            stderr(&output)
        );
    }
    let annotated = clean().replace("{name: web}", "{name: web, annotations: {prometheus.io/scrape: true}}");
    assert_eq!(report(&plan(annotated)), expected);
}

/// Neither the unused fields nor the list itself count against the limit on one object.
#[test]
fn a_list_is_read_item_by_item() {
    let filler =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"uid": "1"}, "data": vec![0; 100_000]});
    let items =
        [vec![filler.to_string(); 24], vec![parsed(POOL).to_string(), parsed(WEB).to_string()]].concat();
    let list = format!(r#"{{"items": [{}], "kind": "List"}}"#, items.join(","));
    assert_eq!(report(&plan(&list)), report(&plan(clean())));

    let one_object = plan(list.replace("items", "parts"));
    assert!(stderr(&one_object).contains("one object is larger than 64 MiB"), "{}", stderr(&one_object));
}

#[test]
fn a_setting_can_come_from_the_environment() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, clean()).unwrap();
    let output =
        plan_command().env("NODE_PRICE", "0.03").args(["-o", "json", "-f"]).arg(file.path()).output();
    assert_eq!(report(&output.unwrap())["pricePerHour"], 0.2);
}

#[test]
fn a_reader_that_has_left_is_no_error() {
    let mut child = plan_command().args(["-f", "-"]).spawn().unwrap();
    drop(child.stdout.take());
    drop(child.stderr.take());
    child.stdin.take().unwrap().write_all(clean().as_bytes()).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(0));
}
