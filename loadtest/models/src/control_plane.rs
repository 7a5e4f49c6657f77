//! Starts the parts, and lets a simulation disturb them.

use std::sync::Arc;
use std::time::Duration;

use crate::api::{Admission, ApiService, LoggedRequest, SharedServer, User};
use crate::controllers;
use crate::scheduler::{self, DEFAULT_SCHEDULER, Strategy};

/// What to start.
#[derive(Clone, Debug)]
pub struct Settings {
    pub seed: u64,
    /// Also run the controllers and kube-scheduler. Default: true.
    pub controllers: bool,
    /// kube-scheduler's requests a second. Default: 1,000.
    pub scheduler_qps: u32,
    /// Copy a node's zone and region labels to the pods that are bound to it.
    pub pod_topology_labels: bool,
    /// How long a node may stay silent before it counts as lost, unless its Lease lasts longer. Default: 15 minutes.
    pub node_grace_period: Duration,
    /// How long a request takes. Default: 2 ms.
    pub latency: Duration,
    /// How long a change takes to reach a watcher. Default: 2 ms.
    pub watch_lag: Duration,
    /// Each watch of a ServiceAccount lags by up to this much more, so kinds arrive out of order. Default: 0.
    pub watch_jitter: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            seed: 0,
            controllers: true,
            scheduler_qps: 1000,
            pod_topology_labels: false,
            node_grace_period: Duration::from_secs(15 * 60),
            latency: Duration::from_millis(2),
            watch_lag: Duration::from_millis(2),
            watch_jitter: Duration::ZERO,
        }
    }
}

/// The control plane. Clones share it, and it stops when the last clone is dropped.
#[derive(Clone)]
pub struct ControlPlane(Arc<Running>);

struct Running {
    server: SharedServer,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.server.lock().shut_down();
    }
}

impl ControlPlane {
    /// Call it inside a Tokio runtime. It starts with the namespaces `default`, `kube-system`, `kube-public` and
    /// `kube-node-lease`, and the two system PriorityClasses. Create CRDs and the kube-dns Service through a client,
    /// as for a real one: a CRD is established at once.
    pub fn start(settings: Settings) -> Self {
        let server = SharedServer::new(settings.clone());
        if settings.controllers {
            controllers::start(&server);
            scheduler::start(&server, DEFAULT_SCHEDULER, Strategy::LeastAllocated);
        }
        Self(Arc::new(Running { server }))
    }

    /// Starts another scheduler, which fills the fullest nodes first, for pods with this `schedulerName`.
    pub fn add_packing_scheduler(&self, name: &str) {
        scheduler::start(&self.0.server, name, Strategy::MostAllocated);
    }

    /// The API server's HTTP interface. Each frame of a watch holds whole lines.
    pub fn service(&self, user: User) -> ApiService {
        ApiService::new(self.0.server.clone(), user)
    }

    pub fn client(&self, user: User) -> kube::Client {
        let namespace = match user {
            User::Administrator => "default",
            User::ServiceAccount(_) => "kube-system",
        };
        kube::Client::new(self.service(user), namespace)
    }

    /// Every request that a ServiceAccount has made.
    pub fn requests(&self) -> Vec<LoggedRequest> {
        self.0.server.lock().requests.clone()
    }

    /// The same, and forgets them.
    pub fn take_requests(&self) -> Vec<LoggedRequest> {
        std::mem::take(&mut self.0.server.lock().requests)
    }

    pub fn set_admission(&self, admission: Arc<dyn Admission>) {
        self.0.server.lock().admission = Some(admission);
    }

    pub fn set_watch_lag(&self, lag: Duration) {
        self.0.server.lock().settings.watch_lag = lag;
    }

    /// Ends the user's watches with 410 Gone, and returns how many there were.
    pub fn expire_watches(&self, user: &User) -> usize {
        self.0.server.lock().watches.expire(user)
    }

    /// Until `start_api_server`, requests fail as refused connections, and the controllers and schedulers do nothing.
    /// Watches end, and cannot be resumed from an older version afterwards.
    pub fn stop_api_server(&self) {
        self.0.server.lock().stop();
    }

    pub fn start_api_server(&self) {
        self.0.server.lock().start();
    }
}
