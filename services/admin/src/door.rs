//! The gRPC handlers. They do the I/O around each answer, and bound how much work runs at once.

use std::sync::Arc;
use std::time::Duration;

use actix::Addr;
use futures::StreamExt;
use futures::stream::BoxStream;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ApiResource;
use kube::{Api, ResourceExt};
use tenon_cluster::Ownership;
use tenon_proto::admin::v1::admin_service_server::AdminService;
use tenon_proto::admin::v1::*;
use tenon_runtime::Runtime;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};
use tonic::{Request, Response, Result, Status};

use crate::decisions::Recent;
use crate::errors::{self, check_name};
use crate::gate::Caller;
use crate::observer::{Look, Observer, StillListing};
use crate::survey::Sight;
use crate::switches::{self, Switch};
use crate::{doctor, explain, pools, replicas, simulate};

/// Each has a copy of the cluster, and a thread for the planner.
const MAX_HEAVY_CALLS: usize = 2;
const MAX_WAIT_FOR_TURN: Duration = Duration::from_secs(15);
const MAX_STREAMS: usize = 32;
/// With the wait for a turn, this stays under the server's deadline of a minute, whose error says nothing.
const MAX_WAIT_FOR_LISTS: Duration = Duration::from_secs(35);
const LIST_CHECK: Duration = Duration::from_millis(50);

pub struct Door {
    runtime: Runtime,
    observer: Addr<Observer>,
    class_kinds: Vec<ApiResource>,
    ownership: Ownership,
    turns: Arc<Semaphore>,
    streams: Arc<Semaphore>,
}

/// The right to do heavy work.
pub struct Turn(Arc<OwnedSemaphorePermit>);

impl Turn {
    /// The work keeps the turn until it ends, also if its caller hangs up.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let turn = self.0.clone();
        let done = tokio::task::spawn_blocking(move || (work(), drop(turn)).0).await;
        done.map_err(|_| Status::internal("the call failed: see the admin service's log"))
    }
}

impl Door {
    pub fn new(runtime: Runtime, observer: Addr<Observer>, class_kinds: Vec<ApiResource>) -> Self {
        let [turns, streams] = [MAX_HEAVY_CALLS, MAX_STREAMS].map(|most| Arc::new(Semaphore::new(most)));
        Self { runtime, observer, ownership: Ownership::of_kinds(&class_kinds), class_kinds, turns, streams }
    }

    async fn take_turn(&self) -> Result<Turn> {
        match timeout(MAX_WAIT_FOR_TURN, self.turns.clone().acquire_owned()).await {
            Ok(Ok(permit)) => Ok(Turn(Arc::new(permit))),
            _ => Err(Status::resource_exhausted("this replica is busy with other calls: try again")),
        }
    }

    async fn look(&self) -> Result<Sight> {
        let mut sight = self.look_at_watched().await?;
        if self.runtime.feature_gates().capacity_buffer {
            let buffers = tenon_cluster::buffers::demands(self.runtime.client()).await;
            sight.buffers = buffers.map_err(errors::cannot("read CapacityBuffers"))?;
        }
        Ok(sight)
    }

    async fn look_at_watched(&self) -> Result<Sight> {
        let deadline = Instant::now() + MAX_WAIT_FOR_LISTS;
        loop {
            match self
                .observer
                .send(Look)
                .await
                .map_err(|_| Status::unavailable("the service is restarting"))?
            {
                Ok(sight) => return Ok(sight),
                Err(StillListing { last_error }) if deadline <= Instant::now() => {
                    let cause = last_error.unwrap_or_else(|| "try again".to_owned());
                    return Err(Status::unavailable(format!("the cluster has not been read yet: {cause}")));
                }
                Err(_) => sleep(LIST_CHECK).await,
            }
        }
    }

    /// Works an answer out from a copy of the cluster.
    async fn study<T: Send + 'static>(&self, work: impl FnOnce(Sight) -> T + Send + 'static) -> Result<T> {
        let turn = self.take_turn().await?;
        let sight = self.look().await?;
        turn.run(|| work(sight)).await
    }

    /// Who asks for a change, if Tenon may make one.
    fn changer<'a, T>(&self, request: &'a Request<T>) -> Result<&'a Caller> {
        switches::ensure_active(&self.runtime)?;
        request.extensions().get().ok_or_else(|| Status::unauthenticated("the call has not passed the gate"))
    }
}

#[tonic::async_trait]
impl AdminService for Door {
    async fn get_status(&self, _: Request<GetStatusRequest>) -> Result<Response<GetStatusResponse>> {
        let (mode, replicas) = (replicas::mode(&self.runtime), replicas::list(&self.runtime).await?);
        let all_pools = pools::list(&self.runtime.client()).await?;
        let status = self.study(move |mut sight| {
            let survey = sight.survey();
            let (fleet, snapshot) = (&survey.fleet, &survey.fleet.snapshot);
            let (plan, proposal) = (tenon_planner::forecast(snapshot).plan, tenon_planner::disrupt(fleet));
            GetStatusResponse {
                version: env!("CARGO_PKG_VERSION").to_owned(),
                mode: mode.into(),
                replicas,
                pools: pools::own(&all_pools, &survey.ownership)
                    .map(|pool| pools::summary(pool, &survey))
                    .collect(),
                nodes: survey.pool_nodes().count() as u32,
                price_per_hour: survey.bill().per_hour,
                price_estimated: survey.bill().is_estimate,
                pending_pods: sight.pending_pods().count() as u32,
                outlook: Some(survey.outlook(&plan, &proposal, &pools::idle(&all_pools, &survey))),
            }
        });
        status.await.map(Response::new)
    }

    async fn diagnose(&self, _: Request<DiagnoseRequest>) -> Result<Response<DiagnoseResponse>> {
        // The turn also bounds how often the launcher is made to ask its cloud.
        let _turn = self.take_turn().await?;
        let objects = async {
            let Sight { index, now, account_limits, .. } = self.look().await?;
            Ok([
                doctor::unused_objects(&index),
                doctor::real_nodes(&index, now),
                doctor::account_limits(&account_limits),
            ]
            .concat())
        };
        let findings = doctor::examine(&self.runtime, &self.class_kinds, objects).await;
        Ok(Response::new(DiagnoseResponse { findings }))
    }

    async fn list_nodes(&self, request: Request<ListNodesRequest>) -> Result<Response<ListNodesResponse>> {
        let pool = request.into_inner().pool;
        let mut nodes = self.study(|mut sight| sight.nodes()).await?;
        if !pool.is_empty() {
            let pool = check_name("pool", &pool)?;
            nodes.retain(|node| node.pool == pool);
            if nodes.is_empty()
                && !pools::list(&self.runtime.client()).await?.iter().any(|it| it.name_any() == pool)
            {
                return Err(Status::not_found(format!("there is no NodePool {pool}")));
            }
        }
        Ok(Response::new(ListNodesResponse { nodes }))
    }

    async fn get_cost(&self, _: Request<GetCostRequest>) -> Result<Response<GetCostResponse>> {
        self.study(|mut sight| sight.cost()).await.map(Response::new)
    }

    async fn explain_pod(&self, request: Request<ExplainPodRequest>) -> Result<Response<ExplainPodResponse>> {
        let (client, ExplainPodRequest { namespace, name }) = (self.runtime.client(), request.get_ref());
        let pods = Api::<Pod>::namespaced(client.clone(), check_name("namespace", namespace)?);
        let pod = pods.get_opt(check_name("name", name)?).await.map_err(errors::cannot("read the pod"))?;
        let pod = pod.ok_or_else(|| Status::not_found(format!("there is no pod {namespace}/{name}")))?;
        let decisions = Recent::of_pod(&client, namespace, &pod.uid().unwrap_or_default()).await?;
        let answer = match explain::unplanned_pod(&pod) {
            Some(answer) => answer,
            None => {
                let all_pools = pools::list(&client).await?;
                self.study(move |sight| explain::pending_pod(sight, pod, &all_pools)).await?
            }
        };
        Ok(Response::new(ExplainPodResponse { decisions, ..answer }))
    }

    async fn explain_node(
        &self,
        request: Request<ExplainNodeRequest>,
    ) -> Result<Response<ExplainNodeResponse>> {
        let name = check_name("name", &request.get_ref().name)?.to_owned();
        let explained = self.study(move |mut sight| {
            let survey = sight.survey();
            let located = explain::locate(&sight, &survey.fleet, &name)?;
            Result::Ok((explain::node(&survey, &located), located))
        });
        let (mut answer, located) = explained.await.flatten()?;
        if let Some(claim) = &located.claim {
            explain::add_claim(&mut answer, &switches::read_claim(&self.runtime, claim).await?);
        }
        let names = located.claim.into_iter().chain([located.node]);
        answer.decisions = Recent::new(names, 0).list(&self.runtime.client()).await?;
        Ok(Response::new(answer))
    }

    async fn simulate(&self, request: Request<SimulateRequest>) -> Result<Response<SimulateResponse>> {
        let turn = self.take_turn().await?;
        let files = request.into_inner().files;
        let change = simulate::gather(&self.runtime, &turn, self.class_kinds.clone(), files).await?;
        let sight = self.look().await?;
        turn.run(|| change.simulate(sight)).await?.map(Response::new).map_err(errors::bad_input)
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
        let (caller, PauseRequest { pools, activities }) = (self.changer(&request)?, request.get_ref());
        let pools = Switch::new(activities, true)?
            .throw(&self.runtime, &self.ownership, pools.as_ref(), caller)
            .await?;
        Ok(Response::new(PauseResponse { pools }))
    }

    async fn resume(&self, request: Request<ResumeRequest>) -> Result<Response<ResumeResponse>> {
        let (caller, ResumeRequest { pools, activities }) = (self.changer(&request)?, request.get_ref());
        let pools = Switch::new(activities, false)?
            .throw(&self.runtime, &self.ownership, pools.as_ref(), caller)
            .await?;
        Ok(Response::new(ResumeResponse { pools }))
    }

    async fn replace_node(
        &self,
        request: Request<ReplaceNodeRequest>,
    ) -> Result<Response<ReplaceNodeResponse>> {
        let (caller, name) =
            (self.changer(&request)?, check_name("name", &request.get_ref().name)?.to_owned());
        let all_pools = pools::list(&self.runtime.client()).await?;
        let examined = self.study(move |mut sight| {
            let fleet = sight.survey().fleet;
            let located = explain::locate(&sight, &fleet, &name)?;
            Result::Ok((explain::holdups(fleet, &located, &all_pools), located))
        });
        let (holdups, explain::Located { node, claim, foreign, .. }) = examined.await.flatten()?;
        let claim = claim.ok_or_else(|| {
            let why = foreign.as_deref().unwrap_or("has no NodeClaim, so Tenon leaves it alone");
            Status::failed_precondition(format!("node {node} {why}"))
        })?;
        let changed = switches::request_replacement(&self.runtime, &claim, caller).await?;
        Ok(Response::new(ReplaceNodeResponse { node, claim, changed, holdups }))
    }
}
