//! A load test on a user's own cluster, whose autoscaler is running already.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, ObjectMeta, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, Resource};
use tenon_aws_crds::EC2NodeClass;
use tenon_crds::{NodeClaim, NodePool};
use tenon_report::Run;
use tenon_sandbox::tools;
use tenon_simulators::cloud::catalog;
use tokio::time::{Instant, sleep};

use super::confinement::Confinement;
use super::objects::{Objects, is_deployment};
use super::{Journal, Player, Session, Target, fresh_plans};
use crate::Scenario;
use crate::observe::POOL_LABEL;
use crate::scenario::{Part, Step};

const CLEAN_UP_DEADLINE: Duration = Duration::from_secs(15 * 60);
const CLEAN_UP_POLL: Duration = Duration::from_secs(1);

/// Nothing is written to the cluster before [`ClusterTest::run`].
pub struct ClusterTest<'a> {
    scenario: &'a Scenario,
    client: Client,
    server: String,
    confinement: Confinement,
}

/// What a scenario is expected to cost, at us-east-1's on-demand prices and without the cluster's DaemonSets.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// At the scenario's peak.
    pub nodes: usize,
    /// At the scenario's peak.
    pub usd_per_hour: f64,
    /// How long the run takes if each wait uses up its patience.
    pub longest: Duration,
}

impl<'a> ClusterTest<'a> {
    /// Refuses a scenario that needs the sandbox, and a cluster that lacks the class.
    pub async fn prepare(
        scenario: &'a Scenario,
        kubeconfig: &Path,
        node_class: &str,
    ) -> anyhow::Result<Self> {
        ensure_fit(scenario).with_context(|| format!("{} cannot run on a real cluster", scenario.name))?;
        let file = Kubeconfig::read_from(kubeconfig).with_context(|| kubeconfig.display().to_string())?;
        let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        tenon_runtime::apply_no_proxy(&mut config);
        let (server, client) = (config.cluster_url.to_string(), Client::try_from(config)?);
        let class = untyped::<EC2NodeClass>(&client).get_opt(node_class).await;
        let class = class.with_context(|| format!("cannot read EC2NodeClasses from {server}"))?;
        ensure!(class.is_some(), "{server} has no EC2NodeClass {node_class}: choose one with --node-class");

        let name = format!("tenon-loadtest-{:06x}", rand::random_range(0..1 << 24));
        Ok(Self {
            scenario,
            client,
            server,
            confinement: Confinement { name, node_class: node_class.to_owned() },
        })
    }

    pub fn server(&self) -> &str {
        &self.server
    }

    /// Of the namespace and of the NodePool that the test creates.
    pub fn name(&self) -> &str {
        &self.confinement.name
    }

    /// Asks `tenon plan` for each state of the manifests. `tenon` is the binary, as for the sandbox.
    pub fn estimate(&self, tenon: Option<&Path>) -> anyhow::Result<Estimate> {
        let (tenon, script) = (tools::find_tenon(tenon)?, &self.scenario.script);
        let mut objects = self.objects();
        let (mut estimate, mut has_pods) = (Estimate::default(), false);
        for step in &script.steps {
            objects.documents.take(step);
            match step {
                Step::Apply(Part::Workloads) => has_pods = true,
                Step::Await(_) | Step::Apply(Part::Pools) => estimate.longest += script.patience,
                Step::Watch(time) => estimate.longest += *time,
                _ => {}
            }
            if has_pods
                && matches!(step, Step::Scale(_) | Step::Replicas(_) | Step::Patch(_) | Step::Apply(_))
            {
                let plan = fresh_plans::plan(&tenon, objects.manifests().iter())?;
                estimate.nodes = estimate.nodes.max(plan.nodes.len());
                estimate.usd_per_hour = estimate.usd_per_hour.max(plan.price_per_hour);
            }
        }
        Ok(estimate)
    }

    /// As [`super::SandboxTest::run`]. Call [`ClusterTest::clean_up`] afterwards, however this ends.
    pub async fn run(
        &self,
        stop: impl Future<Output = ()>,
        mut progress: impl FnMut(&Run),
    ) -> anyhow::Result<Run> {
        let metadata = ObjectMeta { name: Some(self.name().to_owned()), ..ObjectMeta::default() };
        let namespace = Namespace { metadata, ..Namespace::default() };
        let created = Api::all(self.client.clone()).create(&PostParams::default(), &namespace).await;
        created.with_context(|| format!("cannot create the namespace {}", self.name()))?;

        let journal = Journal::new(self.scenario, "cluster".to_owned(), 0, &mut progress);
        let session = Session::new(
            self.scenario,
            &self.client,
            Some(self.name()),
            Target::Cluster(catalog::load()?),
            journal,
        );
        Ok(Player::new(self.scenario, self.objects(), session).play(stop).await)
    }

    /// Deletes the namespace and the pool, and waits until the pool's claims are gone.
    pub async fn clean_up(&self) -> anyhow::Result<()> {
        let deadline = Instant::now() + CLEAN_UP_DEADLINE;
        loop {
            match self.delete_all().await {
                Err(_) if Instant::now() < deadline => sleep(CLEAN_UP_POLL).await,
                outcome => return outcome.with_context(|| format!("cannot clean up {}", self.name())),
            }
        }
    }

    async fn delete_all(&self) -> anyhow::Result<()> {
        // The pool goes first, since it is what costs. Its claims go with it.
        for api in [untyped::<NodePool>(&self.client), untyped::<Namespace>(&self.client)] {
            if api.get_opt(self.name()).await?.is_some_and(|it| it.metadata.deletion_timestamp.is_none()) {
                api.delete(self.name(), &DeleteParams::background()).await?;
            }
        }
        let of_pool = ListParams::default().labels(&format!("{POOL_LABEL}={}", self.name())).limit(1);
        let claims = untyped::<NodeClaim>(&self.client).list_metadata(&of_pool).await?;
        ensure!(claims.items.is_empty(), "the pool still has NodeClaims");
        Ok(())
    }

    fn objects(&self) -> Objects {
        Objects::new(self.client.clone(), self.scenario, Some(self.confinement.clone()))
    }
}

fn ensure_fit(scenario: &Scenario) -> anyhow::Result<()> {
    for step in &scenario.script.steps {
        ensure!(!step.needs_sandbox(), "the step \"{step}\" needs the sandbox");
    }
    ensure!(scenario.script.faults.is_empty(), "its faults need the sandbox");
    ensure!(
        scenario.script.other_scheduler.is_none() && scenario.script.node_agents.is_empty(),
        "otherScheduler and nodeAgents need the sandbox"
    );
    for object in &scenario.objects {
        let is_allowed =
            is_deployment(object) || object["kind"] == "NodePool" || object["kind"] == "EC2NodeClass";
        ensure!(
            is_allowed,
            "it has a {}, and only Deployments and a NodePool are created there",
            object["kind"]
        );
    }
    let pools = scenario.objects.iter().filter(|object| object["kind"] == "NodePool").count();
    ensure!(pools == 1, "it has {pools} NodePools, and needs exactly one");
    Ok(())
}

fn untyped<K: Resource<DynamicType = ()>>(client: &Client) -> Api<DynamicObject> {
    Api::all_with(client.clone(), &ApiResource::erase::<K>(&()))
}
