//! The provider contract, on EC2.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::ConfigLoader;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject};
use tenon_crds::{CapacityReservation, EC2NodeClass, annotations, finalizers, labels};
use tenon_model::{Labels, Requirements, Resources};
use tenon_provider::{
    Cached, ClassKind, Drift, Error, Finding, Instance, LabelChanges, LaunchOutcome, LaunchRequest,
    LaunchedClaim, NodeIdentity, Provider, ResolvedClass, StaticHash, Termination,
};
use tokio::sync::watch;

use crate::account::{Account, ConnectError};
use crate::catalog::{Circumstances, NodeModel, Overheads, SeenMemory};
use crate::class::reservations::Found;
use crate::class::{Intent, Lookups, leftovers};
use crate::cluster::{Cluster, given};
use crate::error::{chain, unavailable};
use crate::instances::{Described, Instances, Network};
use crate::launch::{Progress, Templates};
use crate::market::Market;
use crate::memo::Memo;
use crate::notices::Queue;
use crate::zonal_shift::ZonalShifts;
use crate::{NoticeSettings, Settings, class, diagnosis, drift, launch, reserved};

/// EC2 promises no bound. It usually takes a second or two.
pub const VISIBILITY_DELAY: Duration = Duration::from_secs(60);
/// How soon an upgrade of the control plane is noticed.
const CLUSTER_LIFETIME: Duration = Duration::from_secs(300);
/// Longer than the launcher goes on with one launch.
const LAUNCH_MEMORY: Duration = Duration::from_secs(600);
/// Outlasts several resolutions, before each of which the launcher tells of a class's pools.
const POOL_MEMORY: Duration = Duration::from_secs(600);
const DRY_RUN_LIFETIME: Duration = Duration::from_secs(1800);

/// Launches the nodes of one cluster.
pub struct AwsProvider {
    pub(crate) account: Account,
    pub(crate) market: Market,
    pub(crate) templates: Templates,
    pub(crate) instances: Instances,
    pub(crate) lookups: Lookups,
    /// By launch id. Claims that arrive late repeat their launch, and this saves them a call.
    pub(crate) launches: Memo<Progress>,
    /// The classes that have passed.
    pub(crate) dry_runs: Memo<()>,
    /// What instances are attached to, for drift.
    pub(crate) networks: Memo<Network>,
    /// The instance profiles that the last sweep found unused.
    pub(crate) unused_profiles: Memo<()>,
    /// By id.
    interrupted_reservations: Memo<()>,
    /// The requirements of each class's pools, by its name.
    pools: Memo<Vec<Requirements>>,
    pub(crate) settings: Settings,
    /// Only for diagnoses.
    pub(crate) queue: Option<Queue>,
    zonal_shifts: Option<ZonalShifts>,
    seen_memory: watch::Sender<SeenMemory>,
    kube: kube::Client,
    class_kind: ClassKind,
    cluster: Cached<Cluster>,
}

impl AwsProvider {
    /// Takes the region, credentials and endpoints from the environment, as every AWS tool does. AWS is first
    /// called when something is needed from it, so an outage does not keep a replica from starting.
    pub async fn connect(settings: Settings, kube: kube::Client) -> Result<Self, ConnectError> {
        Self::connect_with(aws_config::from_env(), settings, kube).await
    }

    /// Like [`Self::connect`], with what `loader` overrides.
    pub async fn connect_with(
        loader: ConfigLoader,
        settings: Settings,
        kube: kube::Client,
    ) -> Result<Self, ConnectError> {
        let cluster_name = given(&settings.cluster_name).ok_or(ConnectError::NoClusterName)?;
        let account =
            Account::connect(loader, cluster_name.to_owned(), settings.ec2_rate_limit_factor).await?;
        Ok(Self {
            market: Market::new(account.clone(), settings.isolated_vpc),
            templates: Templates::new(account.clone()),
            instances: Instances::start(&account),
            lookups: Lookups::new(account.clone(), &settings),
            launches: Memo::new(LAUNCH_MEMORY),
            dry_runs: Memo::new(DRY_RUN_LIFETIME),
            networks: Memo::new(drift::NETWORK_LIFETIME),
            zonal_shifts: settings.enable_zonal_shift.then(|| ZonalShifts::new(account.clone())),
            unused_profiles: Memo::new(leftovers::SUSPICION_LIFETIME),
            interrupted_reservations: Memo::new(reserved::INTERRUPTION_MEMORY),
            pools: Memo::new(POOL_MEMORY),
            queue: None,
            seen_memory: watch::Sender::default(),
            account,
            settings,
            kube,
            class_kind: ClassKind {
                resource: ApiResource::erase::<EC2NodeClass>(&()),
                finalizer: finalizers::EC2_NODE_CLASS.to_owned(),
                label: labels::EC2_NODE_CLASS.to_owned(),
            },
            cluster: Cached::new(CLUSTER_LIFETIME),
        })
    }

    /// Has [`Provider::diagnose`] check the interruption queue.
    pub fn diagnosing_queue(self, settings: &NoticeSettings) -> Self {
        Self { queue: settings.queue(&self.account), ..self }
    }

    pub(crate) async fn cluster(&self) -> Result<Arc<Cluster>, Error> {
        let last = self.cluster.last_value();
        self.cluster.get(Box::pin(Cluster::discover(&self.account, &self.settings, &self.kube, last))).await
    }

    pub(crate) fn pools_of(&self, class: &str) -> Vec<Requirements> {
        self.pools.get(class).unwrap_or_default()
    }

    /// Those that hold for every class.
    pub(crate) async fn circumstances(&self, cluster: &Cluster) -> Circumstances {
        let shifted_zones = self.shifted_zones().await;
        let memory = self.seen_memory.borrow().clone();
        Circumstances { ipv6: cluster.is_ipv6(), shifted_zones, memory, ..Circumstances::default() }
    }

    async fn shifted_zones(&self) -> BTreeSet<String> {
        let Some(shifts) = &self.zonal_shifts else { return BTreeSet::new() };
        let zones = async {
            match &self.cluster().await?.arn {
                Some(arn) => shifts.away_from(arn).await,
                None => Err(unavailable("GetManagedResource", "EKS has not told the cluster's ARN")),
            }
        };
        zones.await.unwrap_or_else(|error| {
            tracing::warn!(error = chain(&error), "going on as if no zone were shifted");
            BTreeSet::new()
        })
    }

    /// Calls about an impaired zone may hang, and take the rest of their batch with them.
    async fn unless_shifted(&self, operation: &'static str, provider_id: &str) -> Result<(), Error> {
        match self.shifted_zones().await.get(provider_id.rsplit('/').nth(1).unwrap_or_default()) {
            Some(zone) => {
                Err(unavailable(operation, format!("it waits while the cluster is shifted away from {zone}")))
            }
            None => Ok(()),
        }
    }

    /// Leaves no room in a reservation that EC2 is taking back.
    pub(crate) fn unless_interrupted(&self, Found { entry, room, .. }: Found) -> (CapacityReservation, u32) {
        let is_interrupted = self.interrupted_reservations.get(&entry.id).is_some();
        (entry, if is_interrupted { 0 } else { room })
    }

    pub(crate) fn node_model<'a>(
        &'a self,
        class: &'a EC2NodeClass,
        circumstances: Circumstances,
    ) -> Result<NodeModel<'a>, Error> {
        let overheads = Overheads {
            vm_memory: self.settings.vm_memory_overhead_percent,
            reserved_enis: self.settings.reserved_enis,
        };
        NodeModel::new(&class.spec, &self.account.region, overheads)
            .map(|model| model.under(circumstances))
            .map_err(|error| Error::ClassNotReady { class: class.name_any(), problem: error.to_string() })
    }
}

#[async_trait]
impl Provider for AwsProvider {
    fn name(&self) -> &str {
        "aws"
    }

    fn class_kind(&self) -> &ClassKind {
        &self.class_kind
    }

    fn visibility_delay(&self) -> Duration {
        VISIBILITY_DELAY
    }

    async fn resolve_class(&self, class: &DynamicObject) -> Result<ResolvedClass, Error> {
        let name = class.name_any();
        let (resolved, sweep) = tokio::join!(
            Box::pin(class::resolve(self, class, Intent::Apply)),
            Box::pin(self.templates.delete_old(&name))
        );
        if let Err(error) = sweep {
            tracing::warn!(class = name, error = chain(&error), "old launch templates were not deleted");
        }
        resolved
    }

    async fn preview_class(&self, class: &DynamicObject) -> Result<ResolvedClass, Error> {
        Box::pin(class::resolve(self, class, Intent::Preview)).await
    }

    async fn diagnose(&self, classes: &[DynamicObject]) -> Vec<Finding> {
        diagnosis::run(self, classes).await
    }

    async fn clean_up_class(&self, class: &DynamicObject) -> Result<(), Error> {
        self.templates.delete_all(&class.name_any()).await?;
        if self.settings.isolated_vpc {
            return Ok(());
        }
        Box::pin(leftovers::delete_of_class(&self.account, class)).await
    }

    async fn delete_unused(&self, classes: &[DynamicObject]) -> Result<(), Error> {
        if self.settings.isolated_vpc {
            return Ok(());
        }
        Box::pin(leftovers::sweep(self, classes)).await
    }

    async fn launch(&self, class: &DynamicObject, request: &LaunchRequest) -> Result<LaunchOutcome, Error> {
        launch::launch(self, class, request).await
    }

    async fn instance(&self, provider_id: &str) -> Result<Option<Instance>, Error> {
        Ok(self.instances.get(provider_id).await?.map(Described::into_instance))
    }

    async fn instances(&self) -> Result<Vec<Instance>, Error> {
        Ok(self.instances.list().await?.into_iter().map(Described::into_instance).collect())
    }

    async fn terminate(&self, provider_id: &str) -> Result<Termination, Error> {
        let Some(instance) = self.instances.get(provider_id).await? else { return Ok(Termination::Gone) };
        // Lookups have a far higher rate limit, so waiting for the end takes only those.
        if !instance.is_shutting_down() {
            self.unless_shifted("TerminateInstances", provider_id).await?;
            self.instances.terminate(&instance).await?;
        }
        Ok(Termination::InProgress)
    }

    async fn tag(&self, provider_id: &str, identity: &NodeIdentity) -> Result<(), Error> {
        self.unless_shifted("CreateTags", provider_id).await?;
        self.instances.tag(provider_id, identity).await
    }

    async fn relabel(&self, claim: LaunchedClaim<'_>) -> Result<LabelChanges, Error> {
        reserved::relabel(&self.instances, claim).await
    }

    fn observe_pools(&self, class: &str, pools: &[Requirements]) {
        self.pools.put(class, pools.to_vec());
    }

    fn observe_interruption(&self, labels: &Labels) {
        if let Some(id) = labels.get(labels::CAPACITY_RESERVATION_ID) {
            self.interrupted_reservations.put(id, ());
        }
    }

    async fn drift(
        &self,
        class: &DynamicObject,
        resolved: &ResolvedClass,
        claims: &[LaunchedClaim<'_>],
    ) -> Result<Vec<Drift>, Error> {
        drift::assess(self, class, resolved, claims).await
    }

    fn class_hash(&self, resolved: &ResolvedClass) -> Option<StaticHash> {
        drift::class_hash(resolved)
    }

    fn share_limits_among(&self, replicas: usize) {
        self.account.pacer.share_among(replicas);
    }

    fn observe_node(&self, instance_type: &str, image_id: &str, capacity: &Resources) {
        self.seen_memory.send_if_modified(|seen| seen.add(instance_type, image_id, capacity.memory));
    }

    fn tagged_annotations(&self) -> Labels {
        let keys = [annotations::TAGGED, annotations::CLUSTER_NAME_TAGGED];
        keys.into_iter().map(|key| (key.to_owned(), "true".to_owned())).collect()
    }
}
