//! A provider in memory that keeps the contract, but for one fault.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use tenon_model::{CapacityType, Catalog, InstanceType, Labels, Offering, Resources};
use tenon_provider::{
    ClassCondition, ClassKind, Drift, Error, Finding, Instance, InstanceState, LaunchOutcome, LaunchRequest,
    LaunchedClaim, LaunchedInstance, NodeIdentity, Problem, Provider, ResolvedClass, Severity, Termination,
};
use tokio::time::{Instant, sleep};

use self::Fault::*;
use crate::catalog::offers;

const VISIBILITY_DELAY: Duration = Duration::from_secs(10);
const SETTLING_TIME: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    NeverReady,
    StatusKeepsChanging,
    EmptyPreview,
    Blocked,
    PriceIsNotANumber,
    OneTooMany,
    OutOfOrder,
    NeverSettles,
    OverstatesMemory,
    SlowToShow,
    ForgetsLaunchIds,
    LaunchesAtEachCall,
    RacesWithItself,
    IgnoresRequests,
    IgnoresRequirements,
    FailsOnUnknownIds,
    TaggingDropsThePool,
    AlwaysDrifted,
    KeysLaunchesByGeneration,
    NeverDrifted,
    HidesAnExtraInstance,
    EndsTheWholeLaunch,
    NeverTerminates,
    CleansUpOnlyOnce,
    PanicsWhileTagging,
}

#[derive(Default)]
pub struct State {
    /// With the moment from which lookups show each.
    pub instances: BTreeMap<String, (Instance, Instant)>,
    /// With the moment at which each settles.
    launches: BTreeMap<String, (Vec<LaunchedInstance>, Instant)>,
    serial: u32,
    is_cleaned_up: bool,
}

pub struct Cloud {
    fault: Option<Fault>,
    kind: ClassKind,
    state: Mutex<State>,
}

impl Cloud {
    pub fn new(fault: Option<Fault>) -> Self {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("test.tenon.sh", "v1", "TestNodeClass"));
        let (finalizer, label) = ("test.tenon.sh/termination".into(), "test.tenon.sh/testnodeclass".into());
        Self { fault, kind: ClassKind { resource, finalizer, label }, state: Mutex::default() }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn has(&self, fault: Fault) -> bool {
        self.fault == Some(fault)
    }

    fn catalog(&self) -> Catalog {
        let instance_type = |name: &str, cpu: &str, price: f64| {
            let resources = Resources::parse([("cpu", cpu), ("memory", "8Gi"), ("pods", "20")]).unwrap();
            let offering = Offering {
                zone: "a".into(),
                capacity_type: CapacityType::OnDemand,
                price: if self.has(PriceIsNotANumber) { f64::NAN } else { price },
                labels: Default::default(),
                price_estimated: false,
                reservation: None,
            };
            let (capacity, allocatable) = (resources.clone(), resources);
            InstanceType {
                name: name.into(),
                capacity,
                allocatable,
                offerings: vec![offering],
                ..Default::default()
            }
        };
        let instance_types = vec![instance_type("small", "2", 0.1), instance_type("large", "4", 0.2)];
        Catalog { instance_types, ..Catalog::default() }
    }

    /// Returns its provider id.
    pub fn add_instance(&self, request: &LaunchRequest) -> String {
        let mut state = self.state();
        state.serial += 1;
        let provider_id = format!("test://{:03}", state.serial);
        let instance = Instance {
            provider_id: provider_id.clone(),
            state: InstanceState::Running,
            launch_id: Some(request.launch_id.clone()).filter(|_| !self.has(ForgetsLaunchIds)),
            launched_at: Timestamp::now(),
            node_pool: Some(request.node_pool.clone()),
        };
        let delay = if self.has(SlowToShow) { 2 * VISIBILITY_DELAY } else { VISIBILITY_DELAY };
        state.instances.insert(provider_id.clone(), (instance, Instant::now() + delay));
        provider_id
    }

    fn create(&self, class: &DynamicObject, request: &LaunchRequest) -> Result<Vec<LaunchedInstance>, Error> {
        let catalog = self.catalog();
        let fitting = offers(&catalog).find(|offer| {
            let mut labels = offer.instance_type.labels_with(offer.offering);
            labels.extend(request.labels.clone());
            (self.has(IgnoresRequirements) || request.requirements.matches(&labels))
                && (self.has(IgnoresRequests) || request.requests.fits_in(&offer.instance_type.allocatable))
        });
        let launch_id = request.launch_id.clone();
        let offer = fitting.ok_or(Error::Unlaunchable { launch_id, problem: "nothing fits".into() })?;
        let mut capacity = offer.instance_type.capacity.clone();
        capacity.memory -= i64::from(self.has(OverstatesMemory));
        let launch = |_| LaunchedInstance {
            provider_id: self.add_instance(request),
            image_id: class.data["spec"]["image"].to_string(),
            labels: offer.instance_type.labels_with(offer.offering),
            annotations: Labels::new(),
            capacity: capacity.clone(),
            allocatable: capacity.clone(),
        };
        let mut instances: Vec<_> =
            (0..request.count + u32::from(self.has(OneTooMany))).map(launch).collect();
        if self.has(OutOfOrder) {
            instances.reverse();
        }
        if self.has(HidesAnExtraInstance) {
            self.add_instance(request);
        }
        Ok(instances)
    }

    fn visible(&self) -> Vec<Instance> {
        let state = self.state();
        let visible = state.instances.values().filter(|(_, from)| *from <= Instant::now());
        visible.map(|(instance, _)| instance.clone()).collect()
    }
}

fn failure(message: &str) -> Error {
    Error::Unavailable {
        operation: "a call",
        source: Box::<dyn std::error::Error + Send + Sync>::from(message).into(),
    }
}

#[async_trait]
impl Provider for Cloud {
    fn class_kind(&self) -> &ClassKind {
        &self.kind
    }

    fn visibility_delay(&self) -> Duration {
        VISIBILITY_DELAY
    }

    async fn resolve_class(&self, _: &DynamicObject) -> Result<ResolvedClass, Error> {
        let problem = self.has(NeverReady).then(|| Problem::new("ImageNotFound", "no such\nok       image"));
        let conditions = vec![ClassCondition { name: "ImageReady".into(), problem }];
        let mut resolved = ResolvedClass { conditions, catalog: self.catalog(), ..ResolvedClass::default() };
        if self.has(StatusKeepsChanging) {
            resolved.status.insert("nonce".into(), uuid::Uuid::new_v4().to_string().into());
        }
        Ok(resolved)
    }

    async fn preview_class(&self, class: &DynamicObject) -> Result<ResolvedClass, Error> {
        if self.has(EmptyPreview) { Ok(ResolvedClass::default()) } else { self.resolve_class(class).await }
    }

    async fn diagnose(&self, _: &[DynamicObject]) -> Vec<Finding> {
        let severity = if self.has(Blocked) { Severity::Blocker } else { Severity::Warning };
        vec![Finding::new(severity, "quota", "QuotaLow", "it is nearly used up")]
    }

    async fn clean_up_class(&self, _: &DynamicObject) -> Result<(), Error> {
        let is_repeat = std::mem::replace(&mut self.state().is_cleaned_up, true);
        if is_repeat && self.has(CleansUpOnlyOnce) { Err(failure("no such template")) } else { Ok(()) }
    }

    async fn launch(&self, class: &DynamicObject, request: &LaunchRequest) -> Result<LaunchOutcome, Error> {
        let generation = class.metadata.generation.filter(|_| self.has(KeysLaunchesByGeneration));
        let key = format!("{} {generation:?}", request.launch_id);
        let known = self.state().launches.get(&key).cloned().filter(|_| !self.has(LaunchesAtEachCall));
        let (instances, settles_at) = match known {
            Some(known) => known,
            None => {
                if self.has(RacesWithItself) {
                    sleep(Duration::from_millis(1)).await;
                }
                let is_instant = self.has(LaunchesAtEachCall) || self.has(RacesWithItself);
                let settles_at = Instant::now() + if is_instant { Duration::ZERO } else { SETTLING_TIME };
                let launch = (self.create(class, request)?, settles_at);
                self.state().launches.insert(key, launch.clone());
                launch
            }
        };
        if Instant::now() < settles_at || self.has(NeverSettles) {
            return Err(Error::LaunchUnsettled { launch_id: request.launch_id.clone() });
        }
        Ok(LaunchOutcome { instances, ..LaunchOutcome::default() })
    }

    async fn instance(&self, provider_id: &str) -> Result<Option<Instance>, Error> {
        match self.visible().into_iter().find(|instance| instance.provider_id == provider_id) {
            None if self.has(FailsOnUnknownIds) => Err(failure("not found")),
            found => Ok(found),
        }
    }

    async fn instances(&self) -> Result<Vec<Instance>, Error> {
        Ok(self.visible())
    }

    async fn terminate(&self, provider_id: &str) -> Result<Termination, Error> {
        let instances = &mut self.state().instances;
        let Some((doomed, _)) = instances.get(provider_id).cloned() else { return Ok(Termination::Gone) };
        if self.has(EndsTheWholeLaunch) {
            instances.retain(|_, (instance, _)| instance.launch_id != doomed.launch_id);
        } else if !self.has(NeverTerminates) {
            instances.remove(provider_id);
        }
        Ok(Termination::InProgress)
    }

    async fn tag(&self, provider_id: &str, _: &NodeIdentity) -> Result<(), Error> {
        assert!(!self.has(PanicsWhileTagging), "as the test wants");
        if self.has(TaggingDropsThePool) {
            self.state().instances.get_mut(provider_id).unwrap().0.node_pool = None;
        }
        Ok(())
    }

    async fn drift(
        &self,
        class: &DynamicObject,
        _: &ResolvedClass,
        claims: &[LaunchedClaim<'_>],
    ) -> Result<Vec<Drift>, Error> {
        let image = class.data["spec"]["image"].to_string();
        let verdict = |claim: &LaunchedClaim<'_>| {
            if self.has(AlwaysDrifted) || (claim.image_id != Some(&image) && !self.has(NeverDrifted)) {
                Drift::because("ImageDrifted", "it has another image")
            } else {
                Drift::Current
            }
        };
        Ok(claims.iter().map(verdict).collect())
    }

    fn tagged_annotations(&self) -> Labels {
        Labels::new()
    }
}
