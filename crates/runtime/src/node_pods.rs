//! Reads the pods of one node, none of which may be missed.
//!
//! An API server with an older etcd answers a fresh list by reading every pod of the cluster. Once that proves slow,
//! the list goes to its cache instead, which is indexed by node and is told to catch up with the store first.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::StatusCode;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, VersionMatch};
use kube::{Api, Client};
use tokio::sync::Semaphore;
use tokio::time::timeout;

/// Hundreds of scans at once stall an API server for longer than a Lease lasts.
const MAX_SCANS: usize = 4;
const SLOW_SCAN: Duration = Duration::from_secs(1);
/// A list by name reads one key, and tells the store's version whether or not such a pod exists.
const ANY_ONE_POD: &str = "metadata.name=tenon-version-probe";

/// Cheap to clone. Clones share their turns, and what they learn of the API server.
#[derive(Clone)]
pub struct NodePods {
    client: Client,
    turns: Arc<Semaphore>,
    are_scans_slow: Arc<AtomicBool>,
}

impl NodePods {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, turns: Arc::new(Semaphore::new(MAX_SCANS)), are_scans_slow: Arc::default() }
    }

    /// The answer is no older than the call.
    pub async fn read(&self, node: &str) -> kube::Result<Vec<Pod>> {
        let on_node = on_node(node);
        if !self.are_scans_slow() {
            let _turn = self.turns.acquire().await;
            if !self.are_scans_slow() {
                return self.scan(&on_node).await;
            }
        }
        let caught_up = self.at_present_version(on_node.clone()).await?;
        if let Some(pods) = self.read_cache(&caught_up).await? {
            return Ok(pods);
        }
        let _turn = self.turns.acquire().await;
        // The reads ahead of this one lead to evictions, which bring the cache up to date.
        if self.are_scans_slow()
            && let Some(pods) = self.read_cache(&caught_up).await?
        {
            return Ok(pods);
        }
        self.scan(&on_node).await
    }

    /// From the API server's cache, which is indexed by node and may be behind.
    pub async fn read_cached(&self, node: &str) -> kube::Result<Vec<Pod>> {
        self.list(&on_node(node).match_any()).await
    }

    fn are_scans_slow(&self) -> bool {
        self.are_scans_slow.load(Ordering::Relaxed)
    }

    async fn scan(&self, on_node: &ListParams) -> kube::Result<Vec<Pod>> {
        let mut scan = pin!(self.list(on_node));
        match timeout(SLOW_SCAN, &mut scan).await {
            Ok(prompt) => prompt.inspect(|_| self.are_scans_slow.store(false, Ordering::Relaxed)),
            Err(_) => {
                self.are_scans_slow.store(true, Ordering::Relaxed);
                scan.await
            }
        }
    }

    async fn at_present_version(&self, params: ListParams) -> kube::Result<ListParams> {
        let probe = ListParams::default().fields(ANY_ONE_POD);
        let present = Api::<Pod>::default_namespaced(self.client.clone()).list(&probe).await?;
        Ok(match present.metadata.resource_version {
            Some(version) => params.at(&version).matching(VersionMatch::NotOlderThan),
            None => params,
        })
    }

    /// Nothing if the cache stays behind. With an older etcd it learns of a version only when some pod changes.
    async fn read_cache(&self, caught_up: &ListParams) -> kube::Result<Option<Vec<Pod>>> {
        match self.list(caught_up).await {
            Err(kube::Error::Api(status)) if status.code == StatusCode::GATEWAY_TIMEOUT => Ok(None),
            answer => answer.map(Some),
        }
    }

    async fn list(&self, params: &ListParams) -> kube::Result<Vec<Pod>> {
        Ok(Api::<Pod>::all(self.client.clone()).list(params).await?.items)
    }
}

fn on_node(node: &str) -> ListParams {
    ListParams::default().fields(&format!("spec.nodeName={node}"))
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use futures::future::try_join_all;
    use kube::ResourceExt;
    use kube::client::Body;
    use serde_json::json;
    use tower::service_fn;

    use super::*;

    #[derive(Clone, Copy)]
    struct Server {
        scan_takes: Duration,
        cache_catches_up: bool,
    }

    /// The reader of a server that names its one pod after the way in which it was read.
    fn reader(server: Server) -> (NodePods, Arc<Mutex<Server>>) {
        let server = Arc::new(Mutex::new(server));
        let shared = server.clone();
        let service = service_fn(move |request: http::Request<Body>| {
            let (server, query) = (*shared.lock().unwrap(), request.uri().query().unwrap().to_owned());
            let list = |source| json!({"metadata": {"resourceVersion": "7"}, "items": [{"metadata": {"name": source}}]});
            async move {
                let is_cached = query.contains("resourceVersion=7") && query.contains("Match=NotOlderThan");
                let (code, body) = match (query.contains("spec.nodeName"), is_cached) {
                    (false, _) => (200, list("probe")),
                    (true, true) if server.cache_catches_up => (200, list("cache")),
                    (true, true) => (504, json!({"status": "Failure", "reason": "Timeout", "code": 504})),
                    (true, false) => {
                        tokio::time::sleep(server.scan_takes).await;
                        (200, list("scan"))
                    }
                };
                http::Response::builder().status(code).body(Body::from(body.to_string().into_bytes()))
            }
        });
        (NodePods::new(Client::new(service, "default")), server)
    }

    async fn sources(reader: &NodePods, reads: usize) -> Vec<String> {
        let answers = try_join_all((0..reads).map(|_| reader.read("node"))).await.unwrap();
        answers.iter().map(|pods| pods[0].name_any()).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_prompt_server_is_asked_directly() {
        let (reader, _) = reader(Server { scan_takes: SLOW_SCAN / 2, cache_catches_up: true });
        assert_eq!(sources(&reader, 6).await, ["scan"; 6]);
    }

    #[tokio::test(start_paused = true)]
    async fn once_scans_prove_slow_even_those_that_wait_go_to_the_cache() {
        let (reader, _) = reader(Server { scan_takes: SLOW_SCAN * 10, cache_catches_up: true });
        assert_eq!(sources(&reader, 6).await, ["scan", "scan", "scan", "scan", "cache", "cache"]);
        assert_eq!(sources(&reader, 1).await, ["cache"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_cache_that_stays_behind_is_not_believed() {
        let (reader, server) = reader(Server { scan_takes: SLOW_SCAN * 10, cache_catches_up: false });
        assert_eq!(sources(&reader, 6).await, ["scan"; 6]);

        server.lock().unwrap().scan_takes = Duration::ZERO;
        assert_eq!(sources(&reader, 1).await, ["scan"]);
        assert!(!reader.are_scans_slow());
    }

    #[tokio::test(start_paused = true)]
    async fn reads_that_wait_for_a_scan_use_a_cache_that_has_caught_up_since() {
        let (reader, server) = reader(Server { scan_takes: SLOW_SCAN * 10, cache_catches_up: false });
        assert_eq!(sources(&reader, 1).await, ["scan"]);

        let catch_up = async {
            tokio::time::sleep(SLOW_SCAN * 5).await;
            server.lock().unwrap().cache_catches_up = true;
        };
        let (sources, ()) = tokio::join!(sources(&reader, 6), catch_up);
        assert_eq!(sources, ["scan", "scan", "scan", "scan", "cache", "cache"]);
    }
}
