//! Launching a group of identical claims as one instant fleet.
//!
//! The launch id is the fleet's client token, so EC2 answers a repeated request with its first answer. A
//! request that has changed meanwhile is rejected, and the first one's instances are then found by their tag.

mod choice;
mod fleet;
mod mime;
mod refusals;
mod template;
mod templates;
pub mod user_data;

use std::collections::BTreeMap;

use backon::{ExponentialBuilder, Retryable};
use futures::future::try_join_all;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use tenon_crds::{EC2NodeClass, EC2NodeClassStatus, conditions};
use tenon_model::{InstanceType, Offering, labels};
use tenon_provider::{CapacityError, Error, LaunchOutcome, LaunchRequest, LaunchedInstance};

use crate::catalog::machine::Machine;
use crate::catalog::{EFA, Inventory, NodeModel, class_labels, zone_labels};
use crate::class::{self, Class};
use crate::cluster::Cluster;
use crate::instances::Placed;
use crate::provider::VISIBILITY_DELAY;
use crate::{AwsProvider, tags};
use choice::Choice;
use fleet::{Answer, Fleet};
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
    let launch = Launch {
        provider,
        class: &class,
        status: class.status.clone().unwrap_or_default(),
        model: provider.node_model(&class)?,
        cluster: &cluster,
        inventory: &inventory,
        request,
    };
    let (placed, capacity_errors) = match Box::pin(launch.create_fleet()).await {
        Ok(result) => result,
        // None of these rules out that an earlier call got further.
        Err(
            error
            @ (Error::LaunchUnsettled { .. } | Error::ClassNotReady { .. } | Error::Unlaunchable { .. }),
        ) => (launch.earlier_instances().await?.ok_or(error)?, Vec::new()),
        Err(error) => return Err(error),
    };
    Ok(LaunchOutcome { instances: launch.describe(&placed), capacity_errors })
}

struct Launch<'a> {
    provider: &'a AwsProvider,
    class: &'a EC2NodeClass,
    status: EC2NodeClassStatus,
    model: NodeModel<'a>,
    cluster: &'a Cluster,
    inventory: &'a Inventory,
    request: &'a LaunchRequest,
}

impl Launch<'_> {
    async fn create_fleet(&self) -> Result<(Vec<Placed>, Vec<CapacityError>), Error> {
        self.check_class()
            .map_err(|problem| Error::ClassNotReady { class: self.class.name_any(), problem })?;
        let prices = self.provider.market.prices().await?;
        // A claim names a few dozen of the region's types, and a burst has hundreds of launches.
        let named = self.request.requirements.get(labels::INSTANCE_TYPE);
        let candidates = self.inventory.only(|name| named.is_none_or(|named| named.allows(Some(name))));
        let catalog = self.model.catalog(&candidates, &prices, &self.status.subnets, &self.status.amis);
        let choice = Choice::new(&catalog, &self.status, self.request).ok_or_else(|| {
            self.unlaunchable(
                "no instance type on offer meets the requirements and holds the requests".to_owned(),
            )
        })?;
        let fleet = self.fleet(choice)?;

        let attempt = || self.attempt(&fleet);
        let backoff = ExponentialBuilder::new().with_max_times(MISSING_TEMPLATE_RETRIES);
        let Answer { placed, failures } = attempt.retry(backoff).when(fleet::is_missing_template).await?;

        let (capacity_errors, faults) =
            refusals::sort(failures, &fleet.choice, self.inventory.machines.keys());
        if let Some(fault) = faults.first() {
            // EC2 would give this answer again for as long as it remembers the token.
            if placed.is_empty() && capacity_errors.is_empty() {
                return Err(self.unlaunchable(fault.to_string()));
            }
            tracing::warn!(launch = self.request.launch_id, %fault, "EC2 could not use part of a fleet");
        }
        Ok((placed, capacity_errors))
    }

    fn check_class(&self) -> Result<(), String> {
        class::check(&self.class.spec, self.cluster).map_err(|problem| problem.message)?;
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
        };
        let mut templates = BTreeMap::new();
        for variant in choice.variants() {
            let template = Template::new(&shared, variant).map_err(|problem| self.unlaunchable(problem))?;
            templates.insert(variant, template);
        }
        Ok(Fleet { request, choice, templates, tags, context: class.spec.context.as_deref() })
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
    async fn earlier_instances(&self) -> Result<Option<Vec<Placed>>, Error> {
        let found = self.provider.instances.of_launch(&self.request.launch_id).await?;
        let Some(launched_at) = found.iter().map(|instance| instance.launched_at).max() else {
            return Ok(None);
        };
        if found.len() < self.request.count as usize && launched_at > Timestamp::now() - VISIBILITY_DELAY {
            return Err(Error::LaunchUnsettled { launch_id: self.request.launch_id.clone() });
        }
        Ok(Some(found.into_iter().map(|instance| instance.placed).collect()))
    }

    fn describe(&self, placed: &[Placed]) -> Vec<LaunchedInstance> {
        let annotations =
            class::claim_annotations(self.class, self.cluster, self.status.instance_profile.clone());
        let describe = |placed: &Placed| {
            let node = self.instance_type(&placed.instance_type);
            let subnet = self.status.subnets.iter().find(|subnet| subnet.zone == placed.zone);
            let mut labels = node.labels_with(&Offering {
                zone: placed.zone.clone(),
                capacity_type: placed.capacity_type,
                price: 0.0,
                labels: subnet.map(zone_labels).unwrap_or_default(),
                reservation: None,
            });
            labels.extend(class_labels(&self.class.name_any()));
            LaunchedInstance {
                provider_id: placed.provider_id(),
                image_id: placed.image_id.clone(),
                labels,
                annotations: annotations.clone(),
                capacity: node.capacity,
                allocatable: node.allocatable,
            }
        };
        placed.iter().map(describe).collect()
    }

    /// A type that only another replica knows yet gets no resources here. Its Node will tell them.
    fn instance_type(&self, name: &str) -> InstanceType {
        let describe = |machine: &Machine| self.model.instance_type(machine);
        let unknown = || InstanceType { name: name.to_owned(), ..InstanceType::default() };
        let mut node = self.inventory.machines.get(name).map_or_else(unknown, describe);
        // Fabric adapters are attached only for claims that ask for them.
        if self.request.requests.get(EFA) == 0 {
            node.capacity.set(EFA, 0);
            node.allocatable.set(EFA, 0);
        }
        node
    }

    fn unlaunchable(&self, problem: String) -> Error {
        Error::Unlaunchable { launch_id: self.request.launch_id.clone(), problem }
    }
}
