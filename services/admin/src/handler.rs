//! The gRPC handlers. They do the I/O around each answer, and bound how much work runs at once.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use actix::Addr;
use futures::StreamExt;
use futures::stream::BoxStream;
use kube::ResourceExt;
use kube::api::ApiResource;
use tenon_cluster::{Ownership, qualified_name};
use tenon_proto::admin::v1::admin_service_server::AdminService;
use tenon_proto::admin::v1::*;
use tenon_runtime::Runtime;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};
use tonic::{Request, Response, Result, Status};

use crate::auth::Caller;
use crate::cluster_copy::ClusterCopy;
use crate::decisions::Recent;
use crate::errors::{self, check_name};
use crate::freeze::FreezeChange;
use crate::observer::{GetCopy, Observer, StillListing};
use crate::survey::Survey;
use crate::writes::{self, PauseChange};
use crate::{cost, doctor, explain, pools, replicas, simulate};

/// Each has a copy of the cluster, and a thread for the planner.
const MAX_HEAVY_CALLS: usize = 2;
const MAX_WAIT_FOR_PERMIT: Duration = Duration::from_secs(15);
const MAX_STREAMS: usize = 32;
/// With the wait for a permit, this stays under the server's deadline of a minute, whose error says nothing.
const MAX_WAIT_FOR_LISTS: Duration = Duration::from_secs(35);
const LIST_CHECK_INTERVAL: Duration = Duration::from_millis(50);

pub struct AdminHandler {
    runtime: Runtime,
    observer: Addr<Observer>,
    class_kinds: Vec<ApiResource>,
    ownership: Ownership,
    permits: Arc<Semaphore>,
    streams: Arc<Semaphore>,
}

/// Allows one call to copy the cluster and run the planner.
pub struct WorkPermit {
    permit: Arc<OwnedSemaphorePermit>,
    runtime: Runtime,
}

impl WorkPermit {
    /// The work keeps the permit until it ends, also if its caller hangs up.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let permit = self.permit.clone();
        let done = self.runtime.spawn_blocking(move || {
            let _permit = permit;
            work()
        });
        done.await.map_err(|_| Status::internal("the call failed: see the admin service's log"))
    }
}

impl AdminHandler {
    pub fn new(runtime: Runtime, observer: Addr<Observer>, class_kinds: Vec<ApiResource>) -> Self {
        let permits = Arc::new(Semaphore::new(MAX_HEAVY_CALLS));
        let streams = Arc::new(Semaphore::new(MAX_STREAMS));
        let ownership = Ownership::of_kinds(&class_kinds);
        Self { runtime, observer, class_kinds, ownership, permits, streams }
    }

    async fn acquire_permit(&self) -> Result<WorkPermit> {
        match timeout(MAX_WAIT_FOR_PERMIT, self.permits.clone().acquire_owned()).await {
            Ok(Ok(permit)) => Ok(WorkPermit { permit: Arc::new(permit), runtime: self.runtime.clone() }),
            _ => Err(Status::resource_exhausted("this replica is busy with other calls: try again")),
        }
    }

    async fn copy_cluster(&self) -> Result<ClusterCopy> {
        let mut cluster = self.copy_watched_objects().await?;
        if self.runtime.feature_gates().capacity_buffer {
            let buffers = tenon_cluster::buffers::list(&self.runtime.client()).await;
            cluster.view.set_buffers(buffers.map_err(errors::cannot("read CapacityBuffers"))?);
        }
        Ok(cluster)
    }

    async fn copy_watched_objects(&self) -> Result<ClusterCopy> {
        let deadline = Instant::now() + MAX_WAIT_FOR_LISTS;
        loop {
            let copy = self.observer.send(GetCopy).await;
            match copy.map_err(|_| Status::unavailable("the service is restarting"))? {
                Ok(cluster) => return Ok(cluster),
                Err(StillListing { last_error }) if deadline <= Instant::now() => {
                    let cause = last_error.unwrap_or_else(|| "try again".to_owned());
                    return Err(Status::unavailable(format!("the cluster has not been read yet: {cause}")));
                }
                Err(_) => sleep(LIST_CHECK_INTERVAL).await,
            }
        }
    }

    /// Runs `work` on a copy of the cluster, in a thread of its own.
    async fn with_cluster<T: Send + 'static>(
        &self,
        work: impl FnOnce(ClusterCopy) -> T + Send + 'static,
    ) -> Result<T> {
        let permit = self.acquire_permit().await?;
        let cluster = self.copy_cluster().await?;
        permit.run(|| work(cluster)).await
    }

    /// Who asks for a change, if Tenon may make one.
    fn caller_of_change<'a, T>(&self, request: &'a Request<T>) -> Result<&'a Caller> {
        writes::ensure_active(&self.runtime)?;
        let caller = request.extensions().get();
        caller.ok_or_else(|| Status::unauthenticated("the call has not been authenticated"))
    }
}

#[tonic::async_trait]
impl AdminService for AdminHandler {
    async fn get_status(&self, _: Request<GetStatusRequest>) -> Result<Response<GetStatusResponse>> {
        let (mode, replicas) = (replicas::mode(&self.runtime), replicas::list(&self.runtime).await?);
        let all_pools = pools::list(&self.runtime.client()).await?;
        let mut attention = doctor::for_status(&self.runtime, &replicas, &all_pools, &self.ownership);
        let status =
            self.with_cluster(move |cluster| Survey::new(cluster, &all_pools).status(&all_pools, mode));
        let mut status = status.await?;
        attention.append(&mut status.attention);
        attention.sort_by_key(|item| Reverse(item.severity));
        Ok(Response::new(GetStatusResponse { replicas, attention, ..status }))
    }

    async fn diagnose(&self, _: Request<DiagnoseRequest>) -> Result<Response<DiagnoseResponse>> {
        // The permit also bounds how often the launcher is made to ask its cloud.
        let permit = self.acquire_permit().await?;
        let objects = async {
            let (mode, all_pools) =
                (replicas::mode(&self.runtime), pools::list(&self.runtime.client()).await?);
            let cluster = self.copy_cluster().await?;
            permit.run(move || doctor::of_cluster(&Survey::new(cluster, &all_pools), mode)).await
        };
        let findings = doctor::run_checks(&self.runtime, &self.class_kinds, objects).await;
        Ok(Response::new(DiagnoseResponse { findings }))
    }

    async fn list_nodes(&self, request: Request<ListNodesRequest>) -> Result<Response<ListNodesResponse>> {
        let pool = request.into_inner().pool;
        let mut nodes = self.with_cluster(explain::node::list).await?;
        if !pool.is_empty() {
            let pool = check_name("pool", &pool)?;
            nodes.retain(|node| node.pool == pool);
            if nodes.is_empty()
                && !pools::list(&self.runtime.client()).await?.iter().any(|other| other.name_any() == pool)
            {
                return Err(Status::not_found(format!("there is no NodePool {pool}")));
            }
        }
        Ok(Response::new(ListNodesResponse { nodes }))
    }

    async fn get_cost(&self, request: Request<GetCostRequest>) -> Result<Response<GetCostResponse>> {
        let by = request.into_inner().by;
        let dimensions = cost::dimensions(&by)?;
        let report = self.with_cluster(move |cluster| cost::report(cluster, &dimensions)).await?;
        Ok(Response::new(GetCostResponse { by, ..report }))
    }

    async fn explain_pod(&self, request: Request<ExplainPodRequest>) -> Result<Response<ExplainPodResponse>> {
        let client = self.runtime.client();
        let pod = explain::pod::find(&client, request.get_ref()).await?;
        let (name, namespace) = (qualified_name(&pod), pod.namespace().unwrap_or_default());
        let decisions = Recent::of_pod(&client, &namespace, &pod.uid().unwrap_or_default()).await?;
        let answer = match explain::pod::unplanned(&pod) {
            Some(answer) => answer,
            None => {
                let all_pools = pools::list(&client).await?;
                self.with_cluster(move |cluster| explain::pod::pending(cluster, pod, &all_pools)).await?
            }
        };
        Ok(Response::new(ExplainPodResponse { pod: name, decisions, ..answer }))
    }

    async fn explain_workload(
        &self,
        request: Request<ExplainWorkloadRequest>,
    ) -> Result<Response<ExplainWorkloadResponse>> {
        let request = request.into_inner();
        check_name("namespace", &request.namespace)?;
        check_name("name", &request.name)?;
        if !request.kind.is_empty() {
            check_name("kind", &request.kind.to_lowercase())?;
        }
        let all_pools = pools::list(&self.runtime.client()).await?;
        let answer =
            self.with_cluster(move |cluster| explain::workload::explain(cluster, &request, &all_pools));
        answer.await.flatten().map(Response::new)
    }

    async fn explain_pool(
        &self,
        request: Request<ExplainPoolRequest>,
    ) -> Result<Response<ExplainPoolResponse>> {
        let (client, name) = (self.runtime.client(), check_name("name", &request.get_ref().name)?);
        let all_pools = pools::list(&client).await?;
        let pool = all_pools.iter().find(|pool| pool.name_any() == name).cloned();
        let pool = pool.ok_or_else(|| Status::not_found(format!("there is no NodePool {name}")))?;
        let mode = replicas::mode(&self.runtime);
        // Of this, only what concerns the pool is kept, so the replicas do not matter.
        let mut attention = doctor::for_status(&self.runtime, &[], &all_pools, &self.ownership);
        let answer = self.with_cluster(move |cluster| {
            let survey = Survey::new(cluster, &all_pools);
            attention.extend(survey.attention(mode));
            explain::pool::explain(&survey, &pool, attention)
        });
        let (answer, decisions) = tokio::try_join!(answer, Recent::of_pool(&client, name))?;
        Ok(Response::new(ExplainPoolResponse { decisions, ..answer }))
    }

    async fn explain_node(
        &self,
        request: Request<ExplainNodeRequest>,
    ) -> Result<Response<ExplainNodeResponse>> {
        let name = check_name("name", &request.get_ref().name)?.to_owned();
        let explained = self.with_cluster(move |mut cluster| {
            let input = cluster.planner_input();
            let located = explain::node::locate(&cluster, &input.fleet, &name)?;
            Result::Ok((explain::node::explain(&cluster.view.index, &input, &located), located))
        });
        let (mut answer, located) = explained.await.flatten()?;
        if let Some(claim) = &located.claim {
            explain::node::add_claim(&mut answer, &writes::read_claim(&self.runtime, claim).await?);
        }
        let names = located.claim.into_iter().chain([located.node]);
        answer.decisions = Recent::new(names, 0).list(&self.runtime.client()).await?;
        Ok(Response::new(answer))
    }

    async fn simulate(&self, request: Request<SimulateRequest>) -> Result<Response<SimulateResponse>> {
        let permit = self.acquire_permit().await?;
        let files = request.into_inner().files;
        let change = simulate::gather(&self.runtime, &permit, self.class_kinds.clone(), files).await?;
        let cluster = self.copy_cluster().await?;
        permit.run(|| change.simulate(cluster)).await?.map(Response::new).map_err(errors::bad_input)
    }

    async fn list_decisions(
        &self,
        request: Request<ListDecisionsRequest>,
    ) -> Result<Response<ListDecisionsResponse>> {
        let ListDecisionsRequest { object, limit } = request.into_inner();
        let decisions = Recent::new([object], limit).list(&self.runtime.client()).await?;
        Ok(Response::new(ListDecisionsResponse { decisions }))
    }

    type WatchDecisionsStream = BoxStream<'static, Result<WatchDecisionsResponse>>;

    async fn watch_decisions(
        &self,
        request: Request<WatchDecisionsRequest>,
    ) -> Result<Response<Self::WatchDecisionsStream>> {
        let permit = self.streams.clone().try_acquire_owned();
        let permit = permit.map_err(|_| Status::resource_exhausted("this replica has too many watchers"))?;
        let WatchDecisionsRequest { object, limit } = request.into_inner();
        let responses = Recent::new([object], limit).watch(&self.runtime.client()).inspect(move |_| {
            let _lives_as_long_as_the_stream = &permit;
        });
        Ok(Response::new(responses.take_until(self.runtime.stopping().cancelled_owned()).boxed()))
    }

    async fn pause(&self, request: Request<PauseRequest>) -> Result<Response<PauseResponse>> {
        let PauseRequest { pools, activities } = request.get_ref();
        let change = PauseChange::new(self.caller_of_change(&request)?, activities, true)?;
        let pools = change.apply(&self.runtime, &self.ownership, pools.as_ref()).await?;
        Ok(Response::new(PauseResponse { pools }))
    }

    async fn resume(&self, request: Request<ResumeRequest>) -> Result<Response<ResumeResponse>> {
        let ResumeRequest { pools, activities } = request.get_ref();
        let caller = self.caller_of_change(&request)?;
        let change = PauseChange::new(caller, activities, false)?;
        let is_for_all = pools.as_ref().is_some_and(|selector| selector.all);
        let pools = change.apply(&self.runtime, &self.ownership, pools.as_ref()).await?;
        let mut freeze = None;
        if activities.contains(&Activity::Disruption.into()) {
            let change = if is_for_all { FreezeChange::thaw() } else { FreezeChange::default() };
            freeze = Some(change.apply(&self.runtime, caller).await?);
        }
        Ok(Response::new(ResumeResponse { pools, freeze }))
    }

    async fn set_freeze(&self, request: Request<SetFreezeRequest>) -> Result<Response<SetFreezeResponse>> {
        let caller = self.caller_of_change(&request)?;
        let change = FreezeChange::new(request.get_ref(), jiff::Timestamp::now())?;
        Ok(Response::new(SetFreezeResponse { freeze: Some(change.apply(&self.runtime, caller).await?) }))
    }

    async fn replace_node(
        &self,
        request: Request<ReplaceNodeRequest>,
    ) -> Result<Response<ReplaceNodeResponse>> {
        let (caller, name) =
            (self.caller_of_change(&request)?, check_name("name", &request.get_ref().name)?.to_owned());
        let all_pools = pools::list(&self.runtime.client()).await?;
        let examined = self.with_cluster(move |mut cluster| {
            let fleet = cluster.planner_input().fleet;
            let located = explain::node::locate(&cluster, &fleet, &name)?;
            Result::Ok((explain::node::holdups(fleet, &located, &all_pools), located))
        });
        let (holdups, explain::node::Located { node, claim, foreign, .. }) = examined.await.flatten()?;
        let claim = claim.ok_or_else(|| {
            let why = foreign.as_deref().unwrap_or("has no NodeClaim, so Tenon leaves it alone");
            Status::failed_precondition(format!("node {node} {why}"))
        })?;
        let changed = writes::request_replacement(&self.runtime, &claim, caller).await?;
        Ok(Response::new(ReplaceNodeResponse { node, claim, changed, holdups }))
    }
}
