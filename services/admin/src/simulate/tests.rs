use jiff::Timestamp;
use kube::api::{ApiResource, GroupVersionKind};
use serde_json::json;
use tenon_manifests::input;
use tenon_model::{CapacityType, InstanceType, Offering, Resources};
use tenon_proto::launcher::v2::{DriftedClaim, Finding};
use tenon_runtime::Now;
use tenon_view::ClusterView;

use super::*;

const METAL: &str = "{apiVersion: example.com/v1, kind: Metal, metadata: {name: default}, spec: {rack: a}}";
const VIRTUAL: &str = "{apiVersion: example.com/v1, kind: Virtual, metadata: {name: default}}";
/// Of the one kind that `tenon plan` has a schema for, in an old spelling.
const TYPED: &str = "
apiVersion: karpenter.k8s.aws/v1beta1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: node
  amiFamily: AL2023
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {team: web}}]
  securityGroupSelectorTerms: [{tags: {team: web}}]
  colour: red";
const POOL: &str = "
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: racks}
spec:
  template:
    spec:
      nodeClassRef: {group: example.com, kind: Metal, name: default}
      requirements: [{key: example.com/disk, operator: In, values: [ssd]}]";
const POD: &str = "
apiVersion: v1
kind: Pod
metadata: {name: web}
spec: {containers: [{name: web, resources: {requests: {cpu: 1}}}]}";

/// Each text is a file, named by its place from 1.
fn read(texts: &[&str]) -> anyhow::Result<(Change, Vec<Class>)> {
    let served =
        [("example.com", "Metal"), ("example.com", "Virtual"), ("karpenter.k8s.aws", "EC2NodeClass")]
            .map(|(group, kind)| ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind)));
    let files = texts.iter().zip(1..).map(|(text, number)| (format!("{number}.yaml"), (*text).to_owned()));
    Change::read(input::parse_texts(files)?, &served, Notes::new())
}

#[track_caller]
fn assert_noted<'a>(notes: impl IntoIterator<Item = &'a String>, start: &str) {
    let notes = Vec::from_iter(notes);
    assert!(notes.iter().any(|note| note.starts_with(start)), "no {start:?} in {notes:#?}");
}

/// Takes the name, the disk and the price of each type.
fn offering(types: &[(&str, &str, f64)]) -> PreviewResponse {
    let size = Resources::parse([("cpu", "4"), ("memory", "8Gi"), ("pods", "10")]).unwrap();
    let instance_types = types.iter().map(|&(name, disk, price)| InstanceType {
        name: name.to_owned(),
        labels: [("example.com/disk".to_owned(), disk.to_owned())].into(),
        capacity: size.clone(),
        allocatable: size.clone(),
        offerings: vec![Offering {
            zone: "a".to_owned(),
            capacity_type: CapacityType::OnDemand,
            price,
            labels: Arc::default(),
            price_estimated: false,
            reservation: None,
        }],
        ..InstanceType::default()
    });
    let catalog = Catalog { instance_types: instance_types.collect(), ..Catalog::default() };
    PreviewResponse { catalog: Some(catalog.to_wire()), ..PreviewResponse::default() }
}

fn empty_cluster() -> ClusterCopy {
    ClusterCopy {
        now: Now { time: Timestamp::UNIX_EPOCH, ..Now::read() },
        view: ClusterView::new(Default::default(), Default::default(), Default::default()),
        unbound: Vec::new(),
        failed_launches: Vec::new(),
    }
}

#[test]
fn a_pool_launches_from_the_preview_of_its_own_class() {
    let (mut change, classes) = read(&[METAL, VIRTUAL, POOL, POD]).unwrap();
    change.add_preview(&classes[0], offering(&[("slow", "hdd", 1.0), ("fast", "ssd", 2.0)])).unwrap();
    change.add_preview(&classes[1], offering(&[("virtual", "ssd", 0.5)])).unwrap();
    assert!(change.catalogs[&classes[0].name].as_ref().unwrap().provider_labels.contains("example.com/disk"));

    let simulation = change.simulate(empty_cluster()).unwrap();
    let launches = simulation.outlook.unwrap().launches;
    assert_eq!(Vec::from_iter(launches.iter().map(|launch| &launch.instance_type)), ["fast"]);
    assert_eq!(simulation.projected_price_per_hour, 2.0);
    assert!(!simulation.notes.iter().any(|note| note.contains("skipped")), "{:?}", simulation.notes);
}

#[test]
fn a_class_that_would_not_be_ready_loses_the_catalog_that_it_has() {
    let (mut change, classes) = read(&[METAL, POOL, POD]).unwrap();
    let mut cluster = empty_cluster();
    let live = Catalog::from_field("catalog", offering(&[("fast", "ssd", 2.0)]).catalog).unwrap();
    cluster.view.index.set_catalog(&classes[0].name, Some(Arc::new(live)));
    let problems = vec![Finding { message: "no such rack".into(), ..Finding::default() }];
    change.add_preview(&classes[0], PreviewResponse { problems, ..offering(&[]) }).unwrap();

    let simulation = change.simulate(cluster).unwrap();
    assert_noted(&simulation.problems, "1.yaml: Metal default: would not be ready: no such rack");
    assert_noted(
        &simulation.problems,
        "NodePool racks would not be ready: Metal default is missing or not ready",
    );
    assert_noted(&simulation.notes, "NodePool racks launches nothing");
    assert_eq!(simulation.outlook.unwrap().unschedulable[0].pods, 1);
}

/// Simulates the class with these pools and pods, beside a pending pod that no node is large enough for.
fn beside_a_stuck_pod(texts: &[&str]) -> SimulateResponse {
    let (mut change, classes) = read(&[&[METAL], texts].concat()).unwrap();
    change.add_preview(&classes[0], offering(&[("fast", "ssd", 2.0)])).unwrap();
    let stuck = json!({
        "metadata": {"namespace": "shop", "name": "stuck", "uid": "stuck"},
        "spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "64"}}}]},
        "status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]},
    });
    let unbound = vec![Arc::new(serde_json::from_value(stuck).unwrap())];
    change.simulate(ClusterCopy { unbound, ..empty_cluster() }).unwrap()
}

#[test]
fn only_the_pods_that_the_change_leaves_without_a_node_count_against_it() {
    let harmless = beside_a_stuck_pod(&[POOL, POD]);
    assert_eq!(harmless.outlook.unwrap().unschedulable[0].examples, ["shop/stuck"]);
    let caused = harmless.caused.unwrap();
    assert_eq!((caused.launches.len(), caused.unschedulable, harmless.problems), (1, vec![], vec![]));

    let harmful = beside_a_stuck_pod(&[POOL, &POD.replace("cpu: 1", "cpu: 5")]).caused.unwrap();
    assert_eq!(
        Vec::from_iter(harmful.unschedulable.into_iter().map(|pods| pods.examples)),
        [["default/web"]]
    );
}

#[test]
fn a_pool_that_could_launch_nothing_or_has_a_mistyped_setting_is_a_problem_even_without_pods() {
    let zone = "name: racks, annotations: {tenon.sh/budget-time-zone: Europe/Berln}";
    let freeze = "{apiVersion: v1, kind: Namespace, metadata: {name: kube-system, annotations: {tenon.sh/frozen-until: soon}}}";
    for (manifest, problem) in [
        (
            POOL.replace("name: default", "name: other"),
            "NodePool racks would not be ready: Metal other is missing",
        ),
        (
            POOL.replace("[ssd]", "[tape]"),
            "NodePool racks could launch nothing: its requirement example.com/disk In [tape]",
        ),
        (
            POOL.replace("name: racks", zone),
            "NodePool racks: annotation tenon.sh/budget-time-zone: \"Europe/Berln\"",
        ),
        (freeze.to_owned(), "Namespace kube-system: annotation tenon.sh/frozen-until: \"soon\""),
    ] {
        assert_noted(&beside_a_stuck_pod(&[&manifest]).problems, problem);
    }
}

#[test]
fn a_preview_brings_its_drifted_claims_and_notices() {
    let (mut change, classes) = read(&[METAL]).unwrap();
    let claim = DriftedClaim { name: "racks-1".into(), reason: "RackDrifted".into(), message: String::new() };
    let preview = PreviewResponse { drifted: vec![claim], notices: vec!["is old".into()], ..offering(&[]) };
    change.add_preview(&classes[0], preview).unwrap();
    assert_eq!(change.drifted_claims["racks-1"], "RackDrifted");
    assert_noted(&change.notes, "1.yaml: Metal default: is old");

    let unreadable = change.add_preview(&classes[0], PreviewResponse::default()).unwrap_err();
    assert!(unreadable.message().starts_with("1.yaml: Metal default: cannot read its catalog"));
}

#[test]
fn a_class_without_a_schema_keeps_its_spec_and_takes_the_served_version() {
    let old = METAL.replace("/v1", "/v1alpha1").replace("name: default", "name: default, namespace: web");
    let (change, classes) = read(&[&old]).unwrap();
    let expected = json!({
        "apiVersion": "example.com/v1", "kind": "Metal", "metadata": {"name": "default"}, "spec": {"rack": "a"},
    });
    assert_eq!(classes[0].manifest, expected);
    assert_noted(&change.notes, "1.yaml: Metal default: apiVersion: example.com/v1alpha1 is read as");
    assert_noted(&change.notes, "1.yaml: Metal default: goes to its provider as written");
}

#[test]
fn a_class_with_a_schema_is_read_as_for_a_plan() {
    let (change, classes) = read(&[TYPED]).unwrap();
    let mut notes = Notes::new();
    let documents = input::parse_texts([("1.yaml".to_owned(), TYPED.to_owned())]).unwrap();
    assert_eq!(classes[0].manifest, json!(Manifests::parse(documents, &mut notes).unwrap().classes[0]));
    assert_eq!(classes[0].name.provider.to_string(), "EC2NodeClass.karpenter.k8s.aws");
    assert_eq!(change.notes, notes);
    assert_noted(&change.notes, "1.yaml: EC2NodeClass default: spec.colour: unknown field");
}

#[test]
fn the_later_version_of_a_class_stands() {
    let (change, classes) = read(&[METAL, &METAL.replace("rack: a", "rack: b")]).unwrap();
    assert_eq!(Vec::from_iter(classes.iter().map(|class| &class.manifest["spec"]["rack"])), ["b"]);
    assert_noted(&change.notes, "2.yaml: Metal default: replaces the one in 1.yaml");
}

#[test]
fn a_class_that_no_provider_serves_is_named() {
    let texts = [METAL.replace("Metal", "OtherNodeClass"), METAL.replace("example.com", "example.org")];
    let (change, classes) = read(&[&texts[0], &texts[1], POOL]).unwrap();
    assert!(classes.is_empty());
    let notes = change.simulate(empty_cluster()).unwrap().notes;
    assert_noted(&notes, "1.yaml: OtherNodeClass default: is ignored: no provider serves OtherNodeClass.");
    assert_noted(&notes, "2.yaml: Metal default: is ignored: no provider serves Metal.example.org");
    assert_noted(&notes, "NodePool racks launches nothing: no launcher offers anything for Metal default");
}

#[test]
fn a_bad_class_is_refused_with_its_place_and_the_cause() {
    let many = (0..51).map(|number| format!("---\n{}\n", METAL.replace("default", &format!("c{number}"))));
    for (text, complaint) in [
        (METAL.replace("name: default", ""), "1.yaml: object 1: metadata.name: is required"),
        (METAL.replace("apiVersion: example.com/v1,", ""), "1.yaml: object 1: apiVersion: is required"),
        (METAL.replace("default", "a/status"), "1.yaml: Metal a/status: metadata.name: a name has"),
        (METAL.replace("{rack: a}", "[a]"), "1.yaml: Metal default: spec: must be an object"),
        (METAL.replace("default", "default, labels: 3"), "1.yaml: Metal default: metadata.labels"),
        (TYPED.replace("role: node", "role: [node]"), "1.yaml: EC2NodeClass default: spec.role"),
        (many.collect(), "a simulation takes at most 50 node classes"),
    ] {
        let error = format!("{:#}", read(&[&text]).err().unwrap());
        assert!(error.starts_with(complaint), "{error}");
    }
}
