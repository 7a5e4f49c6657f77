//! Where a scenario plays in virtual time.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use async_trait::async_trait;
use kube::Client;
use tenon_models::ControlPlane;
use tenon_runner::{ControllerRecord, FaultTarget, Lead, Scenario, Testbed};
use tenon_sandbox::controller::{Crash, Requests, Usage, ensure_leads};
use tenon_sandbox::{Layout, SandboxSettings};
use tenon_simulators::Machines;
use tenon_simulators::cloud::Cloud;
use tenon_virtual::{Infrastructure, Replica, panics};
use tokio::time::{Instant, sleep};

use crate::faults::VirtualTarget;

const START_DEADLINE: Duration = Duration::from_secs(240);
const START_POLL: Duration = Duration::from_millis(200);

pub struct VirtualTestbed {
    // Fields drop in this order: clients before their servers.
    replicas: Vec<Replica>,
    infrastructure: Infrastructure,
    layout: Layout,
    requests: Requests,
}

impl VirtualTestbed {
    /// Returns once every replica is ready, and one leads.
    pub async fn start(
        scenario: &Scenario,
        settings: &SandboxSettings,
        layout: Layout,
    ) -> anyhow::Result<Self> {
        let infrastructure = Infrastructure::start(settings).await?;
        if let Some(name) = scenario.other_scheduler() {
            infrastructure.control_plane.add_packing_scheduler(name);
        }
        let mut replicas = Vec::new();
        for (name, service) in layout.replicas() {
            // The scenario's variables are those of this process.
            replicas.push(Replica::start(&name, service, &BTreeMap::new(), &infrastructure)?);
        }
        let mut testbed = Self { replicas, infrastructure, layout, requests: Requests::default() };
        testbed.wait_until_ready().await?;
        Ok(testbed)
    }

    /// It runs on for as long as this is kept.
    pub fn control_plane(&self) -> ControlPlane {
        self.infrastructure.control_plane.clone()
    }

    /// Empties the API server's log, which a month would otherwise fill with gigabytes.
    fn count_requests(&mut self) {
        for request in self.infrastructure.control_plane.take_requests() {
            let object = (request.namespace, request.name);
            self.requests.add(request.verb.to_owned(), request.resource, request.status.into(), object);
        }
    }

    async fn wait_until_ready(&mut self) -> anyhow::Result<()> {
        let deadline = Instant::now() + START_DEADLINE;
        while let Err(error) = self.ensure_ready().await {
            if let Some(crash) = self.revive()?.first() {
                bail!("{}", crash.complaint);
            }
            ensure!(Instant::now() < deadline, "Tenon never became ready: {error:#}");
            sleep(START_POLL).await;
        }
        Ok(())
    }

    async fn ensure_ready(&self) -> anyhow::Result<()> {
        for replica in &self.replicas {
            replica.ensure_ready().await.with_context(|| replica.name().to_owned())?;
        }
        ensure_leads(self.client(), true).await
    }
}

#[async_trait(?Send)]
impl Testbed for VirtualTestbed {
    fn client(&self) -> Client {
        self.infrastructure.client.clone()
    }

    fn cloud(&self) -> &Cloud {
        &self.infrastructure.cloud
    }

    fn machines(&self) -> Machines {
        self.infrastructure.kubelets.machines()
    }

    fn fault_target(&mut self) -> Box<dyn FaultTarget + '_> {
        let Infrastructure { cloud, client, control_plane, admission, .. } = &self.infrastructure;
        Box::new(VirtualTarget { replicas: &mut self.replicas, cloud, client, control_plane, admission })
    }

    fn controller_label(&self) -> String {
        self.layout.label().to_owned()
    }

    fn runs_other_controller(&self) -> bool {
        false
    }

    fn replica_names(&self) -> Vec<String> {
        self.replicas.iter().map(|replica| replica.name().to_owned()).collect()
    }

    fn usage(&mut self) -> Option<Usage> {
        None
    }

    /// The models end only by a panic, which [`Testbed::finish`] reports.
    fn ensure_running(&mut self) -> anyhow::Result<()> {
        self.count_requests();
        Ok(())
    }

    fn revive(&mut self) -> anyhow::Result<Vec<Crash>> {
        self.replicas.iter_mut().filter_map(|replica| replica.revive().transpose()).collect()
    }

    async fn switch_to(&mut self, _: Lead) -> anyhow::Result<()> {
        bail!("only Tenon runs in virtual time")
    }

    async fn finish(&mut self) -> anyhow::Result<ControllerRecord> {
        self.count_requests();
        let requests = std::mem::take(&mut self.requests);
        Ok(ControllerRecord { requests, tenon_panics: Some(panics::take()), void_reasons: Vec::new() })
    }
}
