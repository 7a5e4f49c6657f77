//! A cluster with one class, one pool and one pending pod.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::Parser;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::serde::de::DeserializeOwned;
use kube::ResourceExt;
use kube::api::ApiResource;
use kube::core::DeserializeGuard;
use kube::runtime::watcher::Event::{Delete, InitApply, InitDone};
use serde_json::{Value, json};
use tenon_cluster::{Event, translate};
use tenon_crds::{EC2NodeClass, NodeClaim, NodeClassRef, NodePool, annotations};
use tenon_model::labels;
use tenon_runtime::Term;

use crate::Settings;
use crate::claims::node_claim;
use crate::cluster::Cluster;
use crate::desk::{Arrival, Decision, Desk, StreamId, Verdict};
use crate::learning::{Learner, Trials};

pub const HOUR: i64 = 3600;
const STEP: i64 = 2;
const BOOT: i64 = 30;
/// The launcher's default.
const TAINT_TIMEOUT: i64 = 120;
const STREAM: StreamId = StreamId(1);

/// How a node differs from its type.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub less_cpu: i64,
    /// Seconds from its registration.
    pub tainted_for: i64,
    /// Of a pod that something binds to it at once.
    pub stranger_cpu: i64,
}

impl Fault {
    pub const NONE: Self = Self { less_cpu: 0, tainted_for: 0, stranger_cpu: 0 };
}

struct Machine {
    claim: Value,
    instance_type: String,
    launched_at: i64,
    fault: Fault,
    node: Option<Value>,
    is_gone: bool,
}

pub struct World {
    /// By instance type, for the nodes that are launched from now on.
    pub fault: Box<dyn Fn(&str) -> Fault>,
    pub second: i64,
    pub pool: Value,
    pub is_running: bool,
    /// Why the pod was unschedulable.
    pub told: BTreeSet<String>,
    /// Their names and millicores, cheapest first.
    types: Vec<(&'static str, i64)>,
    pod_cpu: i64,
    class_generation: i64,
    machines: Vec<Machine>,
    start: Instant,
    scheduler: Scheduler,
}

struct Scheduler {
    cluster: Cluster,
    desk: Desk,
    learner: Learner,
    trials: Trials,
}

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    settings: Settings,
}

fn object<K: DeserializeOwned>(manifest: &Value) -> K {
    serde_json::from_value(manifest.clone()).unwrap()
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn pod(name: &str, millicores: i64, node: Option<&str>) -> Pod {
    let container = json!({"name": "app", "resources": {"requests": {"cpu": format!("{millicores}m")}}});
    let metadata = json!({"name": name, "uid": name, "namespace": "shop", "labels": {"app": name}});
    object(&json!({"metadata": metadata, "spec": {"nodeName": node, "containers": [container]}}))
}

impl Scheduler {
    fn new(now: Instant) -> Self {
        let settings = Arguments::parse_from(["tenon"]).settings;
        let cluster = Cluster::new(&settings, &[ApiResource::erase::<EC2NodeClass>(&())], false);
        Self { cluster, desk: Desk::new(now), learner: Learner::default(), trials: Trials::default() }
    }
}

impl World {
    pub fn new(types: &[(&'static str, i64)], pod_cpu: i64, fault: impl Fn(&str) -> Fault + 'static) -> Self {
        let template = json!({"spec": {"nodeClassRef": NodeClassRef::ec2("default"), "requirements": []}});
        let start = Instant::now();
        let mut world = Self {
            fault: Box::new(fault),
            second: 0,
            pool: json!({"metadata": {"name": "web", "annotations": {}}, "spec": {"template": template}}),
            is_running: false,
            told: BTreeSet::new(),
            types: types.to_vec(),
            pod_cpu,
            class_generation: 1,
            machines: Vec::new(),
            start,
            scheduler: Scheduler::new(start),
        };
        world.restart();
        world
    }

    pub fn launch_times(&self) -> Vec<i64> {
        self.machines.iter().map(|machine| machine.launched_at).collect()
    }

    pub fn launched_types(&self) -> Vec<&str> {
        self.machines.iter().map(|machine| machine.instance_type.as_str()).collect()
    }

    /// A scheduler that knows only the class, the pool and the pod. The nodes are gone by then.
    pub fn restart(&mut self) {
        self.machines.iter_mut().for_each(|machine| machine.is_gone = true);
        self.scheduler = Scheduler::new(self.instant());
        self.show_class();
        self.scheduler.cluster.apply(object::<NodePool>(&self.pool).into());
        let shape = translate::pod_shape(&pod("web", self.pod_cpu, None)).unwrap();
        let arrival = Arrival { uid: "web".into(), seats: Vec::new(), can_be_seated: true, created_at: 0 };
        self.scheduler.desk.add_pods(STREAM, Arc::new(shape), vec![arrival]);
    }

    pub fn edit_class(&mut self) {
        self.class_generation += 1;
        self.show_class();
    }

    pub fn annotate_pool(&mut self, learnt: Option<String>) {
        self.pool["metadata"]["annotations"] = Value::from_iter(learnt.map(|it| (annotations::LEARNT, it)));
        self.scheduler.cluster.apply(object::<NodePool>(&self.pool).into());
    }

    pub fn run(&mut self, seconds: i64) {
        for _ in 0..seconds / STEP {
            self.second += STEP;
            for index in 0..self.machines.len() {
                if !self.machines[index].is_gone && !self.is_running {
                    self.advance(index);
                }
            }
            self.schedule();
        }
    }

    fn instant(&self) -> Instant {
        self.start + Duration::from_secs(self.second.unsigned_abs())
    }

    fn show_class(&mut self) {
        let (name, generation) =
            (translate::class_name(&NodeClassRef::ec2("default")), self.class_generation);
        let ready = json!({"type": "Ready", "status": "True", "reason": "", "message": "",
                           "observedGeneration": generation, "lastTransitionTime": at(0)});
        let metadata = json!({"name": "default", "uid": "class", "generation": generation});
        let class = object(&json!({"metadata": metadata, "status": {"conditions": [ready]}}));
        let types = self.types.iter().zip(1..).map(|((name, cpu), price)| {
            let size = json!({"cpu": cpu, "memory": 1_i64 << 32, "pods": 20});
            let offerings = json!([{"zone": "a", "capacity_type": "on-demand", "price": price}]);
            json!({"name": name, "capacity": size, "allocatable": size, "offerings": offerings})
        });
        let catalog = object(&json!({"instance_types": Value::from_iter(types)}));
        let cluster = &mut self.scheduler.cluster;
        [InitApply(class), InitDone].iter().for_each(|event| cluster.classes.apply(&name.provider, event));
        cluster.set_catalog(&name, Some((generation, catalog)));
    }

    /// What the scheduler's actor does in a step, and once in each tick.
    fn schedule(&mut self) {
        let (instant, now) = (self.instant(), at(self.second));
        let Scheduler { cluster, desk, learner, trials } = &mut self.scheduler;
        learner.learn(cluster, desk, now);
        let mut view = cluster.view(Vec::new(), now);
        trials.begin(&mut view.snapshot, cluster, desk, now);
        desk.reconcile(&view, |uid| cluster.index.bound_to(uid).is_some(), instant);
        let pool = cluster.pools.entries()["web"].clone();
        if let Some(pass) = desk.begin_pass(&view, instant) {
            let mut decision = Decision::new(tenon_planner::plan(&pass.snapshot), &pass);
            trials.finish(&mut decision.nodes, now);
            for order in desk.finish_pass(pass, decision, rand::random, instant) {
                let instance_type = order.launch.instance_type.clone();
                let mut claim = node_claim(&order, &pool, Term(1), None);
                learner.annotate(&mut claim, "web", &instance_type, &cluster.index);
                claim.labels_mut().extend(order.launch.labels.clone());
                claim.labels_mut().retain(|key, _| key != labels::INITIALIZED && key != labels::REGISTERED);
                let mut claim = json!(claim);
                claim["metadata"]["creationTimestamp"] = json!(now);
                let estimate = self.types.iter().find(|(name, _)| *name == instance_type).unwrap().1;
                let allocatable = json!({"cpu": format!("{estimate}m"), "memory": "4Gi", "pods": "20"});
                claim["status"] = json!({"providerID": *order.name, "allocatable": allocatable});
                cluster.apply(object::<NodeClaim>(&claim).into());
                desk.claim_seen(&order.name);
                let (fault, launched_at) = ((self.fault)(&instance_type), self.second);
                self.machines.push(Machine {
                    claim,
                    instance_type,
                    launched_at,
                    fault,
                    node: None,
                    is_gone: false,
                });
            }
        }
        for verdict in desk.take_news(STREAM, 1).into_keys() {
            if let Verdict::Unschedulable(reason) = verdict {
                self.told.insert(reason.to_string());
            }
        }
        if let Some(record) = learner.record_for(&pool, Vec::new()) {
            self.annotate_pool(record.to_annotation());
        }
    }

    fn advance(&mut self, index: usize) {
        let (machine, cluster) = (&mut self.machines[index], &mut self.scheduler.cluster);
        let age = self.second - machine.launched_at - BOOT;
        if age < 0 {
            return;
        }
        let claim: NodeClaim = object(&machine.claim);
        let name = format!("node-{index}");
        let stranger = pod(&format!("stranger-{index}"), machine.fault.stranger_cpu, Some(&name));
        if let Some(node) =
            machine.node.as_ref().filter(|it| it["metadata"]["labels"][labels::INITIALIZED] == "true")
        {
            cluster.apply(Event::Pod(Box::new(Delete(stranger))));
            cluster.apply(Event::Node(Box::new(Delete(object(node)))));
            cluster.apply(Event::NodeClaim(Box::new(Delete(DeserializeGuard(Ok(claim))))));
            machine.is_gone = true;
            return;
        }

        let estimate = self.types.iter().find(|(name, _)| *name == machine.instance_type).unwrap().1;
        let (cpu, is_tainted) = (estimate - machine.fault.less_cpu, age < machine.fault.tainted_for);
        let is_waited_for =
            age < TAINT_TIMEOUT && !claim.annotations().contains_key(annotations::EXPECTED_TAINTS);
        let mut node = json!({
            "metadata": {"name": name, "labels": claim.labels()},
            "spec": {
                "providerID": claim.name_any(),
                "taints": Vec::from_iter(is_tainted.then(|| json!({"key": "odd", "effect": "NoSchedule"}))),
            },
            "status": {"allocatable": {"cpu": format!("{cpu}m"), "memory": "4Gi", "pods": "20"}},
        });
        node["metadata"]["labels"][labels::REGISTERED] = json!("true");
        if !(is_tainted && is_waited_for) {
            node["metadata"]["labels"][labels::INITIALIZED] = json!("true");
        }
        cluster.apply(object::<Node>(&node).into());
        machine.node = Some(node);

        if machine.fault.stranger_cpu > 0 {
            cluster.apply(stranger.into());
        }
        if !is_tainted && self.pod_cpu <= cpu - machine.fault.stranger_cpu {
            cluster.apply(pod("web", self.pod_cpu, Some(&name)).into());
            self.is_running = true;
        }
    }
}
