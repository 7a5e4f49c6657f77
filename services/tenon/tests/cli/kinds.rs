//! Autoscalers, and the pods of kinds that are not Kubernetes' own.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{POOL, WEB, documents, plan, plan_with, report, stderr, stdout};

const TEMPLATE: &str = "{spec: {containers: [{name: app, resources: {requests: {cpu: 100m}}}]}}";

/// `TEMPLATE` in the spec stands for a small pod.
fn object(api_version: &str, kind: &str, spec: &str) -> String {
    let spec = spec.replace("TEMPLATE", TEMPLATE);
    format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: it}}\nspec: {spec}\n")
}

fn planned(objects: &[&str]) -> Value {
    report(&plan(documents(&[&[POOL], objects].concat())))
}

/// How many pods get a new node, by the name that they are numbered after.
fn pods(objects: &[&str]) -> Value {
    let (report, mut counts) = (planned(objects), BTreeMap::<String, u32>::new());
    assert_eq!(report["unschedulable"], json!([]));
    for pod in report["nodes"].as_array().unwrap().iter().flat_map(|node| node["pods"].as_array().unwrap()) {
        let (name, _) = pod.as_str().unwrap().strip_prefix("default/").unwrap().rsplit_once('-').unwrap();
        *counts.entry(name.to_owned()).or_default() += 1;
    }
    json!(counts)
}

#[test]
fn an_autoscaler_keeps_the_replicas_within_its_bounds() {
    let hpa = |bounds| {
        let spec = format!("{{scaleTargetRef: {{kind: Deployment, name: web}}, {bounds}}}");
        object("autoscaling/v2", "HorizontalPodAutoscaler", &spec)
    };
    let keda = |bounds| {
        object("keda.sh/v1alpha1", "ScaledObject", &format!("{{scaleTargetRef: {{name: web}}, {bounds}}}"))
    };
    let paused = "{name: it, annotations: {autoscaling.keda.sh/paused-replicas: '7'}}";
    for (autoscaler, replicas) in [
        (hpa("minReplicas: 5, maxReplicas: 9"), 5),
        (hpa("minReplicas: 2, maxReplicas: 9"), 3),
        (hpa("maxReplicas: 2"), 2),
        (keda("minReplicaCount: 4"), 4),
        (keda("maxReplicaCount: 9"), 3),
        (keda("minReplicaCount: 4").replace("{name: it}", paused), 7),
    ] {
        assert_eq!(pods(&[&autoscaler, WEB]), json!({"web": replicas}), "{autoscaler}");
    }
    assert_eq!(pods(&[&hpa("minReplicas: 5"), &WEB.replace("replicas: 3", "replicas: 0")]), json!({}));
}

#[test]
fn a_rollout_may_take_the_template_of_a_deployment() {
    let spec = "{replicas: 4, workloadRef: {kind: Deployment, name: web, scaleDown: onsuccess}}";
    let rollout = object("argoproj.io/v1alpha1", "Rollout", spec);
    assert_eq!(pods(&[&rollout, WEB]), json!({"it": 4}));
    assert_eq!(planned(&[&rollout])["leftOut"][0]["workload"], "Rollout default/it");
}

#[test]
fn ray_has_a_head_and_groups_of_workers() {
    let cluster = "{headGroupSpec: {template: TEMPLATE}, workerGroupSpecs: [
        {groupName: small, replicas: 1, minReplicas: 2, template: TEMPLATE},
        {groupName: hosts, replicas: 3, numOfHosts: 2, template: TEMPLATE},
        {groupName: idle, maxReplicas: 9, template: TEMPLATE}]}";
    let mut expected = json!({"it-head": 1, "it-small": 2, "it-hosts": 6});
    assert_eq!(pods(&[&object("ray.io/v1", "RayCluster", cluster)]), expected);
    assert_eq!(
        pods(&[&object("ray.io/v1", "RayService", &format!("{{rayClusterConfig: {cluster}}}"))]),
        expected
    );
    expected["it-submitter"] = json!(1);
    assert_eq!(pods(&[&object("ray.io/v1", "RayJob", &format!("{{rayClusterSpec: {cluster}}}"))]), expected);
}

#[test]
fn spark_pods_request_their_heap_and_its_overhead() {
    let spark = |spec: &str| object("sparkoperator.k8s.io/v1beta2", "SparkApplication", spec);
    let requests = |spec: &str| planned(&[&spark(spec)])["nodes"][0]["requests"].clone();
    // 512 + 384, and twice 1,024 + 384.
    let jvm = "{driver: {cores: 1, memory: 512m}, executor: {instances: 2, coreRequest: 500m, memory: 1g}}";
    assert_eq!(requests(jvm), json!({"cpu": "2", "memory": "3712Mi", "pods": "3"}));
    // 1,024 + 100, and 2,000 + 800.
    let python = "{type: Python, driver: {memoryOverhead: '100'}, sparkConf: {spark.executor.memory: 2000m}}";
    assert_eq!(requests(python), json!({"cpu": "2", "memory": "3924Mi", "pods": "2"}));

    let dynamic = spark("{executor: {instances: 1}, dynamicAllocation: {enabled: true, minExecutors: 3}}");
    assert_eq!(pods(&[&dynamic]), json!({"it-driver": 1, "it-executor": 3}));
    let error = stderr(&plan(spark("{driver: {memory: lots}}")));
    assert!(
        error.contains(r#"SparkApplication default/it: spec.driver.memory: "lots" is not a size"#),
        "{error}"
    );
}

#[test]
fn any_kind_with_a_pod_template_makes_pods() {
    let job_set =
        "{replicatedJobs: [{name: a, replicas: 2, template: {spec: {parallelism: 3, template: TEMPLATE}}}]}";
    let roles =
        "{pytorchReplicaSpecs: {Master: {template: TEMPLATE}, Worker: {replicas: 3, template: TEMPLATE}}}";
    let groups =
        "{replicas: 2, leaderWorkerTemplate: {size: 4, leaderTemplate: TEMPLATE, workerTemplate: TEMPLATE}}";
    for (api_version, kind, spec, expected) in [
        ("apps.kruise.io/v1alpha1", "CloneSet", "{replicas: 4, template: TEMPLATE}", json!({"it": 4})),
        ("serving.knative.dev/v1", "Service", "{template: TEMPLATE}", json!({"it": 1})),
        ("jobset.x-k8s.io/v1alpha2", "JobSet", job_set, json!({"it": 6})),
        ("kubeflow.org/v1", "PyTorchJob", roles, json!({"it-master": 1, "it-worker": 3})),
        ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", groups, json!({"it-leader": 2, "it-worker": 6})),
        ("kyverno.io/v1", "ClusterPolicy", "{rules: [{pattern: {spec: {template: TEMPLATE}}}]}", json!({})),
    ] {
        assert_eq!(pods(&[&object(api_version, kind, spec)]), expected, "{kind}");
    }
    let daemon = object("apps.kruise.io/v1alpha1", "DaemonSet", "{template: TEMPLATE}");
    assert_eq!(planned(&[WEB, &daemon])["nodes"][0]["requests"]["cpu"], "3100m");
}

#[test]
fn the_pods_in_a_dump_are_not_made_again() {
    let dumped = |object: String| object.replace("{name: it}", "{name: it, uid: a}");
    let rollout = dumped(object("argoproj.io/v1alpha1", "Rollout", "{replicas: 3, template: TEMPLATE}"));
    let service = dumped(object("serving.knative.dev/v1", "Service", "{template: TEMPLATE}"));
    let running = "\
apiVersion: v1
kind: Pod
metadata:
  name: it-5d9-x
  uid: b
  labels: {rollouts-pod-template-hash: 5d9}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: it-5d9}]
spec: {nodeName: full, containers: [{name: app}]}
---
{apiVersion: v1, kind: Node, metadata: {name: full}, status: {allocatable: {pods: 1}}}
";
    assert_eq!(pods(&[&rollout, &service, running]), json!({"it": 2}));
}

#[test]
fn workloads_that_make_no_pods_here_are_named_beside_the_price() {
    let kafka = object("kafka.strimzi.io/v1beta2", "Kafka", "{kafka: {replicas: 3}}");
    let faulty = object("example.com/v1", "App", "{template: TEMPLATE}").replace("100m", "lots");
    let certificate = object("cert-manager.io/v1", "Certificate", "{secretName: tls}");
    let class = object("example.com/v1", "MetalNodeClass", "{image: linux}");
    let output = plan_with(documents(&[POOL, WEB, &kafka, &faulty, &certificate, &class]), &[]);
    let expected = "per month.
Not in this price: Kafka default/it (it has no pod template).
Not in this price: App default/it (spec.template.spec.containers[0].resources.requests.cpu: \"lots\" is not a quantity";
    assert!(output.status.success() && stdout(&output).contains(expected), "{}", stdout(&output));
    assert_eq!(stdout(&output).matches("Not in this price").count(), 2);
}

#[test]
fn auto_mode_nodes_have_its_labels_and_the_disk_of_their_class() {
    let pool = POOL
        .replace("group: karpenter.k8s.aws, kind: EC2NodeClass", "group: eks.amazonaws.com, kind: NodeClass");
    let class = object("eks.amazonaws.com/v1", "NodeClass", "{ephemeralStorage: {size: 200Gi}}");
    let class = class.replace("name: it", "name: default");
    let selector = "{eks.amazonaws.com/compute-type: auto, eks.amazonaws.com/instance-family: c5}";
    let web = format!("{WEB}      nodeSelector: {selector}\n").replace("cpu: 1", "ephemeral-storage: 50Gi");
    let report = report(&plan(documents(&[&pool, &class, &web])));
    // A c5.xlarge costs 0.17, and its disk the rest.
    assert_eq!((&report["pricePerHour"], &report["unschedulable"]), (&json!(0.191917808), &json!([])));
}
