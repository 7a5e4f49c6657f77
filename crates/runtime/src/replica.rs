//! One process of Tenon, from start to handover.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use kube::{Api, Client};
use opentelemetry_sdk::trace::SdkTracerProvider;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tonic::service::RoutesBuilder;

use crate::grpc::Audience;
use crate::health::{Report, mirror_in_gauge};
use crate::host::{Host, Listener, Simulator};
use crate::link::Link;
use crate::peers::{Announcement, Peers};
use crate::supervisor::{Router, Supervisor};
use crate::tasks::Tasks;
use crate::tls::{Reloader, Tls};
use crate::{Events, Runtime, Service, Settings, WatchHub, client, grpc, shadow, telemetry};

/// A collector that does not answer must not hold up a restart.
const LAST_EXPORT_TIMEOUT: Duration = Duration::from_millis(500);
/// The name under which the replica's own checks and metrics stand beside those of its services.
const OWN_PART: &str = "replica";

/// What the services of a replica have in common.
pub(crate) struct Shared {
    pub id: String,
    pub namespace: String,
    pub settings: Settings,
    /// Has no rate limit, so that a busy service cannot cost the replica its leases.
    pub client: Client,
    pub tls: Tls,
    pub tasks: Tasks,
    pub report: Report,
    pub routes: Router,
    pub announcement: watch::Sender<Announcement>,
    pub peers: Peers,
    pub watches: WatchHub,
    pub events: Events,
}

/// A process that runs one or more services.
pub struct Replica {
    shared: Arc<Shared>,
    grpc: Listener,
    restarts: Family<[(&'static str, &'static str); 1], Counter>,
    link: Option<Link>,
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
        let advertised = settings.advertised();
        ensure!(
            !advertised.is_unspecified(),
            "no replica can be reached at {advertised}: set --advertise-address"
        );
        let traces = telemetry::install(name, &settings)?;
        let link = client::connect().await?;
        let replica = Self::on(Host::system(), link.client(), name, settings).await?;
        stop_on_signal(&replica.shared.tasks)?;
        Ok(Self { link: Some(link), traces: Some(traces), ..replica })
    }

    /// Like [`start`](Self::start), in a process that is shared with other replicas. Its logs and signals are the
    /// caller's business.
    pub async fn start_simulated(
        name: &str,
        settings: Settings,
        simulator: Arc<dyn Simulator>,
    ) -> anyhow::Result<Self> {
        let host = Host::Simulated(simulator.clone());
        let link = Link::open(Box::new(move || Ok(simulator.api_client())))?;
        let replica = Self::on(host, link.client(), name, settings).await?;
        Ok(Self { link: Some(link), ..replica })
    }

    async fn on(host: Host, client: Client, name: &str, settings: Settings) -> anyhow::Result<Self> {
        let namespace = settings.leader_election_namespace.as_deref().filter(|name| !name.is_empty());
        let namespace = namespace.unwrap_or(client.default_namespace()).to_owned();
        let id = format!("{name}-{:08x}", uuid::Uuid::new_v4().as_fields().0);
        let (client, id) = if settings.shadow {
            (shadow::confine(client, &namespace), format!("{}{id}", shadow::ID_PREFIX))
        } else {
            (client, id)
        };
        let (tasks, report) = (Tasks::new(host.clone()), Report::default());
        let health = report.reset(OWN_PART);

        let mut tls = None;
        if let Some(dir) = &settings.tls_dir {
            let reloader = Reloader::open(dir).await?;
            tls = Some(reloader.subscribe());
            tasks.spawn("certificates", reloader.run(health.clone()));
        }

        let listen = |flag, port| host.listen(flag, SocketAddr::new(settings.bind_address, port));
        let grpc = listen("--grpc-port", settings.grpc_port).await?;
        let metrics = listen("--metrics-port", settings.metrics_port).await?;
        let probes = listen("--health-probe-port", settings.health_probe_port).await?;
        let address = SocketAddr::new(settings.advertised(), grpc.local_addr()?.port());
        tracing::info!(
            replica = id, grpc = %address, metrics = %metrics.local_addr()?, health = %probes.local_addr()?,
            tls = tls.is_some(), "listening"
        );

        let (watcher, ready) = (client::monitored(client.clone(), &health), health.readiness("leases"));
        let leader_lease = &settings.leader_election_name;
        let peers = Peers::discover(&tasks, &watcher, &namespace, &id, leader_lease, tls.clone(), ready);
        let watches = WatchHub::new(watcher, client.clone(), tasks.clone());
        let (events, writer) = Events::new(client.clone(), peers.may_act.clone());
        tasks.spawn("events", writer);
        tasks.spawn_server("metrics", metrics.serve_http(report.metrics()));
        tasks.spawn_server("health", probes.serve_http(report.probes()));

        let build: Family<_, Gauge> = health.metric("karpenter_build_info", "1 for each replica");
        build.get_or_create(&[("version", env!("CARGO_PKG_VERSION"))]).set(1);
        let restarts = health.metric("tenon_service_restarts", "Restarts after a crash");
        let may_act = health.metric("tenon_may_act", "1 while this replica may change things");
        tasks.spawn("may act", mirror_in_gauge(may_act, peers.may_act.clone(), |may_act| may_act.0));

        let announcement = watch::Sender::new(Announcement::new(id.clone(), address));
        let routes = Router::default();
        let shared = Shared {
            id,
            namespace,
            settings,
            client,
            tls,
            tasks,
            report,
            routes,
            announcement,
            peers,
            watches,
            events,
        };
        Ok(Self { shared: Arc::new(shared), grpc, restarts, link: None, traces: None })
    }

    /// Hosts a service, which `start` starts now and again after each crash. Only an error of the first start is
    /// returned.
    ///
    /// A crash ends all the service's actors and tasks, and gives up its leadership and its shard. The replica is
    /// not ready until the service is. The pause before a restart doubles from 2 s, and the fifth crash within ten
    /// minutes stops the replica with an error.
    pub async fn supervise(
        &mut self,
        service: Service,
        start: impl AsyncFn(&Runtime, &mut RoutesBuilder) -> anyhow::Result<()> + 'static,
    ) -> anyhow::Result<()> {
        let restarts = self.restarts.get_or_create_owned(&[("service_name", service.name())]);
        let supervisor = Supervisor { replica: self.shared.clone(), service, start, restarts };
        let first_life = supervisor.begin().await;
        if first_life.tasks.stopping.is_cancelled() {
            return first_life.tasks.finish().await;
        }
        self.shared.tasks.spawn_local(supervisor.keep_alive(first_life));
        Ok(())
    }

    /// Joins the other replicas and serves, until SIGTERM, SIGINT or a failure. Then hands its leases over.
    pub async fn serve(self) -> anyhow::Result<()> {
        let Shared { tasks, client, namespace, tls, routes, announcement, .. } = &*self.shared;
        self.shared.watches.start();
        let server = grpc::serve(self.grpc, Audience::Replicas, tls.clone(), routes.merged.subscribe());
        tasks.spawn_server("gRPC", server);
        let leases = Api::namespaced(client.clone(), namespace);
        let renewals = Announcement::keep_renewed(announcement.subscribe(), leases, tasks.stopping.clone());
        tasks.spawn_graceful("announcement", renewals);
        // No sooner, since until now the replica had no Lease to miss.
        if let Some(link) = self.link {
            let (id, members) = (self.shared.id.clone(), self.shared.peers.members.clone());
            tasks.spawn("link", link.reconnect_when_cut_off(members, move |members| !members.includes(&id)));
        }

        tasks.stopping.cancelled().await;
        let outcome = tasks.finish().await;
        if let Some(Err(error)) = self.traces.map(|traces| traces.shutdown_with_timeout(LAST_EXPORT_TIMEOUT))
        {
            tracing::warn!(%error, "the last traces were not exported");
        }
        outcome
    }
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

#[cfg(test)]
mod tests;
