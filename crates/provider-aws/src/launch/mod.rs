//! Launching a group of identical claims as one instant fleet.
//!
//! The launch id is the fleet's client token, so EC2 answers a repeated request with its first answer. A
//! request that has changed meanwhile is rejected, and the first one's instances are then found by their tag.

mod choice;
pub mod dry_run;
mod fleet;
mod mime;
mod outcome;
mod refusals;
mod siting;
mod template;
mod templates;
pub mod user_data;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use backon::{ExponentialBuilder, Retryable};
use futures::future::try_join_all;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use tenon_crds::{EC2NodeClass, EC2NodeClassStatus, conditions};
use tenon_model::{Catalog, labels};
use tenon_provider::{CapacityError, Error, LaunchOutcome, LaunchRequest, Problem};

use crate::catalog::{Circumstances, Inventory, NodeModel, Prices};
use crate::class::{self, Class};
use crate::cluster::Cluster;
use crate::digest::digest;
use crate::instances::Placed;
use crate::pacing::INSTANCES_LAUNCHED;
use crate::provider::VISIBILITY_DELAY;
use crate::{AwsProvider, tags};
use choice::Choice;
use fleet::{Answer, Fleet};
use siting::Siting;
use template::{Shared, Template};
pub use templates::Templates;

/// A template may be too new for `CreateFleet` to know, or just deleted by another replica.
const MISSING_TEMPLATE_RETRIES: usize = 3;

/// How far a launch has come, as far as this replica knows.
#[derive(Debug, Clone)]
pub enum Progress {
    /// This many fleets came back empty from throttling. EC2 would repeat that answer, so the next one needs
    /// another token. Every replica walks the same tokens, and so stops at the one fleet that has instances.
    Throttled(u32),
    Filled(Fill),
}

#[derive(Debug, Clone, Default)]
pub struct Fill {
    placed: Vec<Placed>,
    capacity_errors: Vec<CapacityError>,
    throttled: bool,
}

pub async fn launch(
    provider: &AwsProvider,
    class: &DynamicObject,
    request: &LaunchRequest,
) -> Result<LaunchOutcome, Error> {
    let not_ready = |problem| Error::ClassNotReady { class: class.name_any(), problem };
    let class = Class::read(class).map_err(|problem| not_ready(problem.message))?.object;
    let (cluster, inventory) = tokio::try_join!(provider.cluster(), provider.market.inventory())?;
    let launch = Launch::new(provider, &class, &cluster, &inventory, request).await?;
    let fill = match provider.launches.get(&request.launch_id) {
        Some(Progress::Filled(fill)) => Ok(fill),
        Some(Progress::Throttled(round)) => Box::pin(launch.create_fleet(round)).await,
        None => Box::pin(launch.create_fleet(0)).await,
    };
    let Fill { placed, capacity_errors, throttled } = match fill {
        Ok(fill) => launch.with_partitions(fill).await?,
        // None of these rules out that an earlier call got further.
        Err(
            error
            @ (Error::LaunchUnsettled { .. } | Error::ClassNotReady { .. } | Error::Unlaunchable { .. }),
        ) => match (launch.earlier_instances(request.count as usize).await?, launch.shifted_zones()) {
            (Some(placed), _) => Fill { placed, ..Fill::default() },
            (None, shifted) if matches!(error, Error::Unlaunchable { .. }) && !shifted.is_empty() => {
                Fill { capacity_errors: shifted, ..Fill::default() }
            }
            (None, _) => return Err(error),
        },
        Err(error) => return Err(error),
    };
    Ok(LaunchOutcome { instances: launch.describe(&placed), capacity_errors, throttled })
}

struct Launch<'a> {
    provider: &'a AwsProvider,
    class: &'a EC2NodeClass,
    status: EC2NodeClassStatus,
    model: NodeModel<'a>,
    siting: Siting,
    missing_group: Option<Problem>,
    cluster: &'a Cluster,
    inventory: &'a Inventory,
    request: &'a LaunchRequest,
}

impl<'a> Launch<'a> {
    async fn new(
        provider: &'a AwsProvider,
        class: &'a EC2NodeClass,
        cluster: &'a Cluster,
        inventory: &'a Inventory,
        request: &'a LaunchRequest,
    ) -> Result<Self, Error> {
        let status = class.status.clone().unwrap_or_default();
        let group = provider.lookups.placement_group(&class.spec).await?;
        let uses_reservations = provider.settings.reserved_capacity;
        let reservations = status.capacity_reservations.iter().filter(|_| uses_reservations);
        let circumstances = Circumstances {
            placement_group: group.clone().unwrap_or_default(),
            // The plan has counted their room, and EC2 has the last word on it.
            reservations: reservations.map(|reservation| (reservation.clone(), request.count)).collect(),
            ..provider.circumstances(cluster).await
        };
        let siting = Siting::new(request, &circumstances, uses_reservations);
        let model = provider.node_model(class, circumstances)?;
        Ok(Self {
            provider,
            class,
            status,
            model,
            siting,
            missing_group: group.err(),
            cluster,
            inventory,
            request,
        })
    }

    async fn create_fleet(&self, round: u32) -> Result<Fill, Error> {
        let Self { provider, request, .. } = *self;
        self.check_class()
            .map_err(|problem| Error::ClassNotReady { class: self.class.name_any(), problem })?;
        let prices = provider.market.prices().await?;
        let catalog = self.catalog(&prices);
        let status = self.with_roomiest_subnets_first().await;
        let mut fleet = self.fleet(self.choose(&catalog, &status)?)?;
        if round > 0 {
            fleet.client_token = format!("{:016x}-{round}", digest(&request.launch_id));
        }
        let Answer { placed, failures } = self.send(&fleet).await?;

        let (capacity_errors, faults) = {
            let others = failures.iter().filter(|failure| !failure.error.is_throttling()).cloned().collect();
            refusals::sort(others, &fleet.choice, self.inventory.machines.keys())
        };
        let throttling =
            failures.into_iter().map(|failure| failure.error).find(|error| error.is_throttling());
        let throttled = throttling.is_some() && placed.len() < request.count as usize;
        if throttled {
            provider.account.pacer.exhaust(INSTANCES_LAUNCHED);
        }
        let is_blank = placed.is_empty() && capacity_errors.is_empty();
        if let Some(throttling) = throttling.filter(|_| is_blank) {
            provider.launches.put(&request.launch_id, Progress::Throttled(round + 1));
            return Err(Error::Throttled { operation: "CreateFleet", source: Arc::new(throttling) });
        }
        if let Some(fault) = faults.first() {
            // EC2 would give this answer again for as long as it remembers the token.
            if is_blank {
                return Err(self.unlaunchable(fault.to_string()));
            }
            tracing::warn!(launch = request.launch_id, %fault, "EC2 could not use part of a fleet");
        }
        let fill = Fill { placed, capacity_errors, throttled };
        provider.launches.put(&request.launch_id, Progress::Filled(fill.clone()));
        Ok(fill)
    }

    fn catalog(&self, prices: &Prices) -> Catalog {
        // A claim names a few dozen of the region's types, and a burst has hundreds of launches.
        let named = self.request.requirements.get(labels::INSTANCE_TYPE);
        let candidates = self.inventory.only(|name| named.is_none_or(|named| named.allows(Some(name))));
        self.model.catalog(&candidates, prices, &self.status.subnets, &self.status.amis)
    }

    fn choose<'c>(&self, catalog: &'c Catalog, status: &'c EC2NodeClassStatus) -> Result<Choice<'c>, Error> {
        let problem = "no instance type on offer meets the requirements and holds the requests";
        Choice::new(catalog, status, self.request).ok_or_else(|| self.unlaunchable(problem.to_owned()))
    }

    async fn with_roomiest_subnets_first(&self) -> EC2NodeClassStatus {
        let (lookups, mut status) = (&self.provider.lookups, self.status.clone());
        let zones: BTreeSet<_> = self.status.subnets.iter().map(|subnet| &subnet.zone).collect();
        // Another replica may be the one that resolves the class. If the lookup fails, its order stands.
        if zones.len() < status.subnets.len() && lookups.subnets(&self.class.spec).await.is_ok() {
            lookups.addresses.rank(&mut status.subnets);
        }
        status
    }

    /// Takes tokens and addresses for the whole fleet in each of its subnets, and returns what it did not use.
    async fn send(&self, fleet: &Fleet<'_>) -> Result<Answer, Error> {
        let (pacer, addresses) = (&self.provider.account.pacer, &self.provider.lookups.addresses);
        let count = self.request.count as usize;
        let for_nodes =
            |nodes: usize| self.request.requests.pods.saturating_add(1).saturating_mul(nodes as i64);
        let subnets: BTreeMap<_, _> =
            fleet.choice.pools.iter().map(|pool| (pool.subnet_id, &pool.offering.zone)).collect();
        subnets.keys().for_each(|subnet| addresses.spend(subnet, for_nodes(count)));
        pacer.take(INSTANCES_LAUNCHED, count).await;

        let backoff = ExponentialBuilder::new().with_max_times(MISSING_TEMPLATE_RETRIES);
        let answer = (|| self.attempt(fleet)).retry(backoff).when(fleet::is_missing_template).await;

        let placed = answer.as_ref().map_or(&[][..], |answer| &answer.placed);
        pacer.refund(INSTANCES_LAUNCHED, count.saturating_sub(placed.len()));
        for (subnet, zone) in subnets {
            let used = placed.iter().filter(|instance| instance.zone == *zone).count();
            addresses.spend(subnet, -for_nodes(count.saturating_sub(used)));
        }
        answer
    }

    /// Waits until lookups show which partitions EC2 chose, since a node must have its label when it registers.
    async fn with_partitions(&self, fill: Fill) -> Result<Fill, Error> {
        if self.model.circumstances.partitions() == 0
            || self.siting.partition.is_some()
            || fill.placed.is_empty()
        {
            return Ok(fill);
        }
        let unsettled = || Error::LaunchUnsettled { launch_id: self.request.launch_id.clone() };
        Ok(Fill { placed: self.earlier_instances(fill.placed.len()).await?.ok_or_else(unsettled)?, ..fill })
    }

    fn check_class(&self) -> Result<(), String> {
        class::check(&self.class.spec, self.cluster).map_err(|problem| problem.message)?;
        if let Some(problem) = &self.missing_group {
            return Err(problem.message.clone());
        }
        let EC2NodeClassStatus { subnets, security_groups, amis, instance_profile, .. } = &self.status;
        if subnets.is_empty() || security_groups.is_empty() || amis.is_empty() || instance_profile.is_none() {
            return Err("its status lacks subnets, security groups, images or an instance profile".to_owned());
        }
        let resolved =
            self.status.conditions.get(conditions::AMIS_READY).and_then(|found| found.observed_generation);
        if resolved.is_some_and(|generation| Some(generation) < self.class.metadata.generation) {
            return Err("its status is older than its spec".to_owned());
        }
        Ok(())
    }

    fn fleet<'c>(&'c self, choice: Choice<'c>) -> Result<Fleet<'c>, Error> {
        let Self { class, request, cluster, .. } = *self;
        let pool = (tags::NODE_POOL, request.node_pool.as_str());
        let tags = tags::for_resource(&class.spec.tags, &cluster.name, &class.name_any(), pool);
        let shared = Shared {
            spec: &class.spec,
            status: &self.status,
            cluster,
            region: &self.provider.account.region,
            request,
            capacity_type: choice.capacity_type,
            tags: &tags,
            siting: &self.siting,
        };
        let mut templates = BTreeMap::new();
        for variant in choice.variants() {
            let template = Template::new(&shared, variant).map_err(|problem| self.unlaunchable(problem))?;
            templates.insert(variant, template);
        }
        let (context, client_token) = (class.spec.context.as_deref(), request.launch_id.clone());
        let annotations = self.claim_annotations();
        let tags = tags.into_iter().chain(tags::class_hash(&class.spec.tags, &annotations)).collect();
        Ok(Fleet { request, choice, templates, tags, annotations, context, client_token })
    }

    async fn attempt(&self, fleet: &Fleet<'_>) -> Result<Answer, Error> {
        let templates = &self.provider.templates;
        try_join_all(fleet.templates.values().map(|template| templates.ensure(template))).await?;
        let answer = fleet.create(&self.provider.account.ec2).await;
        if answer.as_ref().map_or_else(fleet::is_missing_template, Answer::lacks_template) {
            templates.forget(fleet.templates.values().map(|template| template.name.as_str()));
        }
        answer
    }

    /// `None` if lookups show none. While they may still be showing only some, it is too early to say which
    /// instance is whose.
    async fn earlier_instances(&self, expected: usize) -> Result<Option<Vec<Placed>>, Error> {
        let found = self.provider.instances.of_launch(&self.request.launch_id).await?;
        let Some(launched_at) = found.iter().map(|instance| instance.launched_at).max() else {
            return Ok(None);
        };
        if found.len() < expected && launched_at > Timestamp::now() - VISIBILITY_DELAY {
            return Err(Error::LaunchUnsettled { launch_id: self.request.launch_id.clone() });
        }
        Ok(Some(found.into_iter().map(|instance| instance.placed).collect()))
    }

    fn unlaunchable(&self, problem: String) -> Error {
        Error::Unlaunchable { launch_id: self.request.launch_id.clone(), problem }
    }
}
