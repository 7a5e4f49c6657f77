//! One process of Tenon, from start to handover.

use std::fmt::Display;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use kube::{Api, Client};
use opentelemetry_sdk::trace::SdkTracerProvider;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tonic::service::RoutesBuilder;

use crate::health::Health;
use crate::peers::{Announcement, Peers};
use crate::tasks::Tasks;
use crate::{Events, Runtime, Service, Settings, client, grpc, shadow, telemetry};

/// A collector that does not answer must not hold up a restart.
const LAST_EXPORT_TIMEOUT: Duration = Duration::from_secs(1);

/// What the services of a replica have in common.
pub(crate) struct Shared {
    pub id: String,
    pub namespace: String,
    pub settings: Settings,
    /// Has no rate limit, so that a busy service cannot cost the replica its leases.
    pub client: Client,
    pub tasks: Tasks,
    pub health: Health,
    pub peers: Peers,
    pub events: Events,
}

/// A process that runs one or more services.
pub struct Replica {
    shared: Arc<Shared>,
    announcement: Announcement,
    grpc: TcpListener,
    traces: Option<SdkTracerProvider>,
}

impl Replica {
    /// Runs `main` in an actor system, beside a thread pool for everything that is not an actor.
    pub fn block_on(main: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
        let pool = tokio::runtime::Runtime::new().context("cannot start the thread pool")?;
        actix::System::with_tokio_rt(|| pool).block_on(main)
    }

    /// Sets up telemetry, binds the ports and starts to look for peers. Call it once per process.
    pub async fn start(name: &str, settings: Settings) -> anyhow::Result<Self> {
        let advertised = settings.advertise_address.unwrap_or(settings.bind_address);
        ensure!(
            !advertised.is_unspecified(),
            "no replica can be reached at {advertised}: set --advertise-address"
        );
        let traces = telemetry::install(name, settings.log_level)?;
        let client = client::connect().await?;
        let namespace = settings.leader_election_namespace.as_deref().filter(|name| !name.is_empty());
        let namespace = namespace.unwrap_or(client.default_namespace()).to_owned();
        let id = format!("{name}-{:08x}", uuid::Uuid::new_v4().as_fields().0);
        let (client, id) = if settings.shadow {
            (shadow::confine(client, &namespace), format!("{}{id}", shadow::ID_PREFIX))
        } else {
            (client, id)
        };

        let grpc = listen(&settings, "--grpc-port", settings.grpc_port).await?;
        let metrics = listen(&settings, "--metrics-port", settings.metrics_port).await?;
        let probes = listen(&settings, "--health-probe-port", settings.health_probe_port).await?;
        let address = SocketAddr::new(advertised, grpc.local_addr()?.port());
        tracing::info!(
            replica = id, grpc = %address, metrics = %metrics.local_addr()?, health = %probes.local_addr()?,
            "listening"
        );

        let (tasks, health) = (Tasks::new(), Health::default());
        stop_on_signal(&tasks)?;
        let peers = Peers::discover(&tasks, &client, &namespace, &id, health.readiness("leases"));
        let (events, writer) = Events::new(client.clone(), peers.may_act.clone());
        tasks.spawn("events", writer);
        spawn_server(&tasks, "metrics", axum::serve(metrics, health.metrics()).into_future());
        spawn_server(&tasks, "health", axum::serve(probes, health.probes()).into_future());

        let announcement = Announcement { id: id.clone(), services: Vec::new(), address };
        let shared = Arc::new(Shared { id, namespace, settings, client, tasks, health, peers, events });
        Ok(Self { shared, announcement, grpc, traces })
    }

    /// Adds a service to those that this replica announces, and returns its handle.
    pub fn host(&mut self, service: Service) -> Runtime {
        self.announcement.services.push(service.name());
        let Settings { kube_client_qps, kube_client_burst, .. } = self.shared.settings;
        let client = client::limited(self.shared.client.clone(), kube_client_qps, kube_client_burst);
        Runtime { service, client, shared: self.shared.clone() }
    }

    /// Joins the other replicas and serves, until SIGTERM, SIGINT or a crash. Then hands its leases over.
    pub async fn serve(self, routes: RoutesBuilder) -> anyhow::Result<()> {
        let Shared { tasks, client, namespace, .. } = &*self.shared;
        spawn_server(tasks, "gRPC", grpc::serve(self.grpc, routes.routes()));
        let leases = Api::namespaced(client.clone(), namespace);
        tasks.spawn_graceful("announcement", self.announcement.keep(leases, tasks.stopping.clone()));

        tasks.stopping.cancelled().await;
        let outcome = tasks.finish().await;
        if let Some(Err(error)) = self.traces.map(|traces| traces.shutdown_with_timeout(LAST_EXPORT_TIMEOUT))
        {
            tracing::warn!(%error, "the last traces were not exported");
        }
        outcome
    }
}

async fn listen(settings: &Settings, flag: &str, port: u16) -> anyhow::Result<TcpListener> {
    let address = SocketAddr::new(settings.bind_address, port);
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address} ({flag})"))
}

fn spawn_server<E: Display>(
    tasks: &Tasks,
    name: &'static str,
    server: impl Future<Output = Result<(), E>> + Send + 'static,
) {
    let supervisor = tasks.clone();
    tasks.spawn(name, async move {
        if let Err(error) = server.await {
            supervisor.fail(format!("the {name} server failed: {error}"));
        }
    });
}

fn stop_on_signal(tasks: &Tasks) -> anyhow::Result<()> {
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let mut signals = signal(kind).context("cannot listen for signals")?;
        let stopping = tasks.stopping.clone();
        tasks.spawn("signals", async move {
            signals.recv().await;
            tracing::info!("stopping");
            stopping.cancel();
        });
    }
    Ok(())
}
