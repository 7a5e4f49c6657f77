//! Turns orders into NodeClaims, and creates them.

use std::time::Duration;

use actix::Addr;
use backon::{ExponentialBuilder, Retryable};
use futures::{StreamExt, future, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Resource, ResourceExt};
use tenon_cluster::translate;
use tenon_crds::{HASH_VERSION, NodeClaim, NodeClaimSpec, annotations, finalizers};
use tenon_runtime::{Leadership, Runtime, Term, telemetry};
use tokio::sync::watch;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tracing::{Instrument, Span};

use crate::actor::{ClaimVanished, OrderFailed, Scheduler, StillUnseen};
use crate::desk::Order;
use crate::launchers;
use crate::metrics::Metrics;
use crate::pools::Pool;

/// Enough to use up the client's rate limit.
const CONCURRENT_CREATES: usize = 32;
const CREATE_TIMEOUT: Duration = Duration::from_secs(15);
/// A claim that the watch has not shown after this long is looked up, in case it came and went in a relist.
const UNSEEN_CHECK_INTERVAL: Duration = Duration::from_secs(15);

pub fn node_claim(order: &Order, pool: &Pool, term: Term, traceparent: Option<String>) -> NodeClaim {
    let (template, launch) = (pool.normalised.spec.template.clone(), &order.launch);
    let flag = |is_set: bool| is_set.then(|| "true".to_owned());
    let by_price = || [std::slice::from_ref(&launch.instance_type), &launch.alternatives].concat().join(",");
    let own = [
        (annotations::NODE_POOL_HASH, Some(pool.hash.clone())),
        (annotations::NODE_POOL_HASH_VERSION, Some(HASH_VERSION.to_owned())),
        (annotations::MIN_VALUES_RELAXED, Some(launch.min_values_relaxed.to_string())),
        (annotations::PRICE_OVERLAY_APPLIED, flag(launch.price_overlaid)),
        (annotations::PREFERRED_TYPES, launch.price_overlaid.then(by_price)),
        (annotations::CAPACITY_OVERLAY_APPLIED, flag(launch.capacity_overlaid)),
        (annotations::LAUNCH_ID, Some(format!("{:032x}", order.batch.id))),
        (annotations::LAUNCH_COUNT, Some(order.batch.count.to_string())),
        (annotations::LAUNCH_INDEX, Some(order.batch.index.to_string())),
        (annotations::LAUNCHED_FOR, Some(launched_for(order))),
        (annotations::TERM, Some(term.0.to_string())),
        (annotations::SEATS, (order.seats > 0).then(|| order.seats.to_string())),
        (annotations::PLANNED_PODS, (!order.planned_pods.is_empty()).then(|| order.planned_pods.to_string())),
        (annotations::REPLACES, order.replaces.as_ref().map(|purpose| purpose.id.to_string())),
        (telemetry::TRACE_ANNOTATION, traceparent),
    ];
    let mut annotations = template.metadata.annotations;
    for (key, value) in own {
        annotations.remove(key);
        annotations.extend(value.map(|value| (key.to_owned(), value)));
    }

    let mut spec = NodeClaimSpec::from(template.spec);
    spec.requirements = translate::claim_requirements(&launch.requirements);
    spec.resources.requests = translate::quantities(&order.requests);
    let owner = pool.object.owner_ref(&());
    let owner = owner.map(|owner| vec![OwnerReference { block_owner_deletion: Some(true), ..owner }]);
    let metadata = ObjectMeta {
        name: Some(order.name.to_string()),
        labels: Some(launch.claim_labels.clone()),
        annotations: Some(annotations),
        owner_references: owner,
        finalizers: Some(vec![finalizers::TERMINATION.to_owned()]),
        ..ObjectMeta::default()
    };
    NodeClaim { metadata, spec, status: None }
}

fn launched_for(Order { launch, replaces, occasion, .. }: &Order) -> String {
    let purpose = replaces.as_ref().map(|purpose| format!("for move {} ({})", purpose.id, purpose.motive));
    format!(
        "{}; first choice {} ({}) in {}, at {}{:.4} per hour",
        purpose.as_ref().unwrap_or(occasion),
        launch.instance_type,
        launch.capacity_type,
        launch.zone,
        if launch.price_estimated { "an estimated " } else { "" },
        launch.price
    )
}

/// Carries out the orders of one pass, for as long as the term lasts.
pub struct Creator {
    pub runtime: Runtime,
    pub leadership: Leadership,
    pub term: Term,
    /// Marked as seen when the pass ended. A leader that lapses keeps its term, but forgets its orders.
    pub lapses: watch::Receiver<Option<Term>>,
    pub metrics: Metrics,
    pub scheduler: Addr<Scheduler>,
}

impl Creator {
    pub async fn create_all(self, claims: Vec<(Order, NodeClaim)>, pass: Span, creating: TaskTrackerToken) {
        let creations = stream::iter(claims).map(|(order, claim)| self.carry_out(order, claim));
        let created = creations.buffer_unordered(CONCURRENT_CREATES).filter_map(future::ready);
        let created: Vec<String> = created.collect().instrument(pass.clone()).await;
        pass.in_scope(|| launchers::announce(&self.runtime, created.clone()));
        drop((pass, creating));
        self.await_sighting(created).await;
    }

    /// Returns the claim's name if it now exists.
    async fn carry_out(&self, order: Order, claim: NodeClaim) -> Option<String> {
        let (name, launch) = (claim.name_any(), &order.launch);
        let attempts = ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).with_max_times(4);
        let creation = (|| self.create(&claim)).retry(attempts).when(|failure| failure.may_pass);
        if let Err(Failure { cause, may_pass }) = creation.await {
            tracing::warn!(claim = name, cause, "cannot create the NodeClaim");
            // Without the claim's name, so that the pods' events do not differ with every attempt.
            let reason =
                format!("{}: cannot create a NodeClaim: {}", launch.pool, cause.replace(&name, &launch.pool));
            let refused_pool = (!may_pass && self.leads()).then(|| launch.pool.clone());
            self.scheduler.send(OrderFailed { name, reason, refused_pool }).await.ok();
            return None;
        }
        tracing::info!(
            claim = name, instance_type = launch.instance_type, zone = launch.zone,
            capacity_type = %launch.capacity_type, price = launch.price, seats = order.seats,
            "created a NodeClaim"
        );
        self.metrics.claim_created(launch, order.replaces.as_ref().map(|purpose| purpose.motive));
        Some(name)
    }

    fn leads(&self) -> bool {
        self.leadership.term() == Some(self.term) && !self.lapses.has_changed().unwrap_or(true)
    }

    async fn create(&self, claim: &NodeClaim) -> Result<(), Failure> {
        if !self.leads() {
            return Err(Failure { cause: "this scheduler no longer leads".to_owned(), may_pass: false });
        }
        let (api, params) = (self.api(), PostParams::default());
        match tokio::time::timeout(CREATE_TIMEOUT, api.create(&params, claim)).await {
            Ok(Ok(created)) => {
                let why = claim.annotations().get(annotations::LAUNCHED_FOR).cloned().unwrap_or_default();
                self.runtime.events().normal(created.object_ref(&()), "Launching", why);
                Ok(())
            }
            // An earlier attempt went through, and only its answer was lost.
            Ok(Err(kube::Error::Api(status))) if status.is_already_exists() => Ok(()),
            Ok(Err(kube::Error::Api(status))) => {
                Err(Failure { may_pass: status.code == 429 || status.code >= 500, cause: status.message })
            }
            Ok(Err(error)) => Err(Failure { cause: error.to_string(), may_pass: true }),
            Err(_) => Err(Failure { cause: "the API server did not answer".to_owned(), may_pass: true }),
        }
    }

    /// However far the watch lags, a claim counts until it is seen or is known to be gone.
    async fn await_sighting(&self, mut names: Vec<String>) {
        while !names.is_empty() {
            tokio::time::sleep(UNSEEN_CHECK_INTERVAL).await;
            names = self.scheduler.send(StillUnseen(names)).await.unwrap_or_default();
            for name in &names {
                match self.api().get_metadata_opt(name).await {
                    Ok(Some(_)) => {}
                    Ok(None) => {
                        self.scheduler.send(ClaimVanished(name.clone())).await.ok();
                    }
                    Err(error) => tracing::warn!(claim = %name, %error, "cannot read the NodeClaim"),
                }
            }
        }
    }

    fn api(&self) -> Api<NodeClaim> {
        Api::all(self.runtime.client())
    }
}

struct Failure {
    cause: String,
    may_pass: bool,
}
