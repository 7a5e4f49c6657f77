//! The account's whole state. It has no clock and no socket: a call and the time go in, a reply comes out.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde_json::Value;

use super::catalog::{self, Catalog};
use super::ec2::{self, Fleet, Health, InstanceState, Instances, LaunchTemplate, Network};
use super::error::{ApiError, ApiResult};
use super::faults::Refusals;
use super::iam::{self, InstanceProfile};
use super::images::Images;
use super::params::Params;
use super::queue::Queue;
use super::settings::CloudSettings;
use super::throttle::Throttle;
use super::{Notice, eks, policy, pricing, sqs, ssm};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Service {
    Ec2,
    Eks,
    Iam,
    Pricing,
    Sqs,
    Ssm,
}

pub(super) struct Call {
    pub service: Service,
    pub action: String,
    pub input: Params,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Reply {
    /// With the member names of the service's own protocol. Nulls are left out on the wire.
    pub body: Value,
    /// How long the call takes.
    pub delay: Duration,
    /// How long a `ReceiveMessage` that found nothing goes on looking.
    pub poll_for: Duration,
    /// The instances of a fleet.
    pub launched: Vec<String>,
}

impl From<Value> for Reply {
    fn from(body: Value) -> Self {
        Self { body, ..Self::default() }
    }
}

/// How often an action was called.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CallCount {
    /// Includes the calls that failed or were throttled.
    pub total: u64,
    /// Includes fleets that the limit on instances launched cut short.
    pub throttled: u64,
}

pub(super) struct Account {
    pub settings: CloudSettings,
    /// Where the account is served. The queue's URL starts with it.
    pub endpoint: String,
    pub catalog: Catalog,
    pub images: Images,
    pub network: Network,
    pub instances: Instances,
    /// By name.
    pub templates: IndexMap<String, LaunchTemplate>,
    /// By name.
    pub profiles: IndexMap<String, InstanceProfile>,
    /// By client token.
    pub fleets: HashMap<String, Fleet>,
    /// By instance id. An instance that is not here is healthy.
    pub health: HashMap<String, Health>,
    pub queue: Queue,
    pub refusals: Refusals,
    pub throttle: Throttle,
    pub calls: BTreeMap<String, CallCount>,
    ids_issued: u64,
}

impl Account {
    pub fn new(settings: CloudSettings) -> anyhow::Result<Self> {
        let profile = InstanceProfile::made_by_administrator();
        Ok(Self {
            endpoint: String::new(),
            catalog: catalog::load()?,
            images: Images::published(),
            network: Network::new(),
            instances: Instances::default(),
            templates: IndexMap::new(),
            profiles: IndexMap::from([(profile.name.clone(), profile)]),
            fleets: HashMap::new(),
            health: HashMap::new(),
            queue: Queue::default(),
            refusals: Refusals::default(),
            throttle: Throttle::new(settings.throttles),
            calls: BTreeMap::new(),
            ids_issued: 0,
            settings,
        })
    }

    /// Makes the changes that time alone brings. `now` must never go backwards.
    pub fn advance(&mut self, now: Timestamp) {
        self.instances.advance(now, self.settings.shutting_down_for);
        for instance in self.instances.take_transitions() {
            if instance.state == InstanceState::Terminated {
                self.network.release(instance.zone, instance.private_ip);
            }
            if self.settings.announce_state_changes {
                self.announce(&instance.id, Notice::StateChange(instance.state), now);
            }
        }
        self.queue.expire(now);
    }

    pub fn handle(&mut self, call: &Call, now: Timestamp) -> ApiResult<Reply> {
        let Call { service, action, input } = call;
        self.advance(now);
        let count = self.calls.entry(action.clone()).or_default();
        count.total += 1;
        if *service == Service::Ec2 && !self.throttle.admit_call(action, now) {
            count.throttled += 1;
            return Err(ApiError::throttled());
        }
        match (service, action.as_str()) {
            (Service::Ec2, _) => ec2::handle(self, action, input, now),
            (Service::Iam, _) => iam::handle(self, action, input, now).map(Reply::from),
            (Service::Sqs, _) => {
                policy::use_queue(action).and_then(|()| sqs::handle(self, action, input, now))
            }
            (Service::Eks, "DescribeCluster") => eks::describe_cluster(self, input).map(Reply::from),
            (Service::Pricing, "GetProducts") => pricing::get_products(self, input).map(Reply::from),
            (Service::Ssm, "GetParameter") => ssm::get_parameter(self, input).map(Reply::from),
            _ => Err(ApiError::unknown_action(action)),
        }
    }

    pub fn new_id(&mut self, prefix: &str) -> String {
        self.ids_issued += 1;
        catalog::resource_id(prefix, self.ids_issued)
    }
}
