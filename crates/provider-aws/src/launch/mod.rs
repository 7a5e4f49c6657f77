//! Launching a group of identical claims as one instant fleet.
//!
//! The launch id is the fleet's client token, so a repeated request launches nothing. If it has changed
//! meanwhile, or if its answer does not list the first one's instances, those are found by their tag.

mod choice;
pub mod dry_run;
mod fleet;
mod mime;
mod outcome;
mod refusals;
pub mod sample;
mod settle;
mod siting;
mod template;
mod templates;
pub mod user_data;

use std::collections::{BTreeMap, BTreeSet};

use backon::{ExponentialBuilder, Retryable};
use futures::future::try_join_all;
use kube::ResourceExt;
use kube::api::DynamicObject;
use tenon_crds::{EC2NodeClass, EC2NodeClassStatus, conditions};
use tenon_model::{Catalog, labels};
use tenon_provider::{Error, LaunchOutcome, LaunchRequest, Problem};

use crate::catalog::{Circumstances, Inventory, NodeModel, Prices};
use crate::class::{self, Class};
use crate::cluster::Cluster;
use crate::digest::digest;
use crate::pacing::INSTANCES_LAUNCHED;
use crate::{AwsProvider, tags};
use choice::Choice;
use fleet::{Answer, Fleet};
use settle::Fill;
pub use settle::Progress;
use siting::Siting;
use template::{Shared, Template};
pub use templates::Templates;

/// A template may be too new for `CreateFleet` to know, or just deleted by another replica.
const MISSING_TEMPLATE_RETRIES: usize = 3;

pub async fn launch(
    provider: &AwsProvider,
    class: &DynamicObject,
    request: &LaunchRequest,
) -> Result<LaunchOutcome, Error> {
    let not_ready = |problem| Error::ClassNotReady { class: class.name_any(), problem };
    let class = Class::read(class).map_err(|problem| not_ready(problem.message))?.object;
    let (cluster, inventory) = tokio::try_join!(provider.cluster(), provider.market.inventory())?;
    let launch = Launch::new(provider, &class, &cluster, &inventory, request).await?;
    let Fill { placed, outcome } = Box::pin(launch.settle()).await?;
    Ok(LaunchOutcome { instances: launch.describe(&placed), ..outcome })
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
        let prices = provider.market.launch_prices().await?;
        let catalog = self.catalog(&prices);
        let status = self.with_roomiest_subnets_first().await;
        let mut fleet = self.fleet(self.choose(&catalog, &status)?)?;
        if round > 0 {
            fleet.client_token = format!("{:016x}-{round}", digest(&request.launch_id));
        }
        let answer = self.send(&fleet).await?;
        self.conclude(answer, &fleet.choice, round).await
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
        // Another replica may be the one that resolves the class. If the lookup fails, the last one stands.
        if zones.len() < status.subnets.len() {
            lookups.subnets(&self.class.spec).await.ok();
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
        let context = class.spec.context.as_deref().filter(|_| !request.min_values_relaxed);
        let client_token = request.launch_id.clone();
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

    fn unlaunchable(&self, problem: String) -> Error {
        Error::Unlaunchable { launch_id: self.request.launch_id.clone(), problem }
    }
}
