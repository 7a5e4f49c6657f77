//! All that Tenon runs against: the model of the control plane, the simulated cloud and kubelets, and a network.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use tenon_models::{ControlPlane, User};
use tenon_sandbox::{AdmissionFaults, SandboxSettings, create_dns_service};
use tenon_simulators::cloud::Cloud;
use tenon_simulators::kubelet::{KubeletSettings, Kubelets, NODE_GRACE_PERIOD};

use crate::admission::FaultyAdmission;
use crate::replica::Network;

/// It only appears in URLs. Nothing listens there, and nothing dials it.
pub const CLOUD_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9);
/// Enough for a replica to see a pod's binding before its Node, or its own write long after the answer.
const WATCH_JITTER: Duration = Duration::from_millis(50);
/// The model takes a node to be alive for as long as its Lease lasts, so a fleet that stands still writes nothing.
const NODE_LEASE_DURATION: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub struct Infrastructure {
    // Fields drop in this order: clients before their servers.
    pub kubelets: Kubelets,
    pub cloud: Cloud,
    /// An administrator's.
    pub client: Client,
    pub control_plane: ControlPlane,
    pub admission: AdmissionFaults,
    pub network: Network,
}

impl Infrastructure {
    /// With Tenon's CRDs, and none of its services.
    pub async fn start(settings: &SandboxSettings) -> anyhow::Result<Self> {
        let control_plane = start_control_plane(settings).await?;
        let admission = AdmissionFaults::default();
        settings.faults.iter().for_each(|fault| admission.begin(*fault));
        control_plane.set_admission(Arc::new(FaultyAdmission(admission.clone())));

        let client = control_plane.client(User::Administrator);
        let cloud = Cloud::without_socket(settings.cloud.clone(), CLOUD_ADDRESS)?;
        let kubelets = KubeletSettings { lease_duration: NODE_LEASE_DURATION, ..settings.kubelets() };
        let kubelets = Kubelets::start(client.clone(), cloud.clone(), &settings.cloud, &kubelets);
        Ok(Self { kubelets, cloud, client, control_plane, admission, network: Network::default() })
    }
}

async fn start_control_plane(settings: &SandboxSettings) -> anyhow::Result<ControlPlane> {
    let defaults = tenon_models::Settings::default();
    let control_plane = ControlPlane::start(tenon_models::Settings {
        seed: settings.seed,
        scheduler_qps: settings.scheduler_qps.map_or(defaults.scheduler_qps, |qps| qps.get().into()),
        pod_topology_labels: settings.pod_topology_labels,
        node_grace_period: NODE_GRACE_PERIOD,
        watch_jitter: WATCH_JITTER,
        ..defaults
    });
    let client = control_plane.client(User::Administrator);
    create_dns_service(&client).await?;
    let definitions = Api::<CustomResourceDefinition>::all(client);
    for definition in tenon_definitions::all() {
        let created = definitions.create(&PostParams::default(), &definition).await;
        created.with_context(|| format!("cannot install {}", definition.name_any()))?;
    }
    Ok(control_plane)
}
