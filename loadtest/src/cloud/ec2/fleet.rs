//! `CreateFleet`: fills a request from its pools, once for each client token.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::fleet_request::{FleetRequest, Pool};
use super::{Instance, InstanceState, stop_if_dry_run};
use crate::cloud::account::{Account, Reply};
use crate::cloud::error::{ApiError, ApiResult};
use crate::cloud::params::Params;
use crate::cloud::{CapacityError, CapacityType, Tags};

const MAX_TOKEN_LENGTH: usize = 64;

/// What is remembered of a fleet, to answer a repeated call.
pub(in crate::cloud) struct Fleet {
    input_hash: u64,
    reply: Reply,
}

pub(super) fn create(account: &mut Account, input: &Params, now: Timestamp) -> ApiResult<Reply> {
    let token = input.text("ClientToken");
    if let Some(token) = token.filter(|token| token.len() > MAX_TOKEN_LENGTH || !token.is_ascii()) {
        return Err(ApiError::invalid_value("ClientToken", token));
    }
    let input_hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(input);
    if let Some(earlier) = token.and_then(|token| account.fleets.get(token)) {
        if earlier.input_hash != input_hash {
            let message = "The client token was already used with different parameters.";
            return Err(ApiError::new("IdempotentParameterMismatch", message));
        }
        return Ok(earlier.reply.clone());
    }
    let request = FleetRequest::parse(account, input)?;
    stop_if_dry_run(input)?;
    let id = account.new_id("fleet");
    let reply = Filling { account, request: &request, id, now, delay: Duration::ZERO }.fill();
    if let Some(token) = token {
        account.fleets.insert(token.to_owned(), Fleet { input_hash, reply: reply.clone() });
    }
    Ok(reply)
}

/// A fleet while it is being filled.
struct Filling<'a> {
    account: &'a mut Account,
    request: &'a FleetRequest,
    id: String,
    now: Timestamp,
    delay: Duration,
}

/// What a pool's instances get from its template and its image.
struct Machine {
    tags: Arc<Tags>,
    root_volume_gib: u64,
    instance_profile: Option<String>,
}

impl Filling<'_> {
    /// The call succeeds however few instances it gets. Each pool that was tried and fell short has an error.
    fn fill(mut self) -> Reply {
        let FleetRequest { count, capacity_type, pools } = self.request;
        let (mut launched, mut filled, mut errors) = (Vec::new(), Vec::new(), Vec::new());
        for pool in pools {
            if launched.len() == *count {
                break;
            }
            let before = launched.len();
            let outcome = self.draw(pool, &mut launched);
            if launched.len() > before {
                filled.push(render_instances(pool, *capacity_type, &launched[before..]));
            }
            if let Err(error) = outcome {
                errors.push(render_error(pool, *capacity_type, &error));
                if error == ApiError::throttled() {
                    self.account.calls.entry("CreateFleet".to_owned()).or_default().throttled += 1;
                    break;
                }
            }
        }
        let body = json!({ "fleetId": self.id, "fleetInstanceSet": filled, "errorSet": errors });
        Reply { body, delay: self.delay, launched, ..Reply::default() }
    }

    /// Launches from one pool until the fleet is full or the pool fails.
    fn draw(&mut self, pool: &Pool, launched: &mut Vec<String>) -> ApiResult<()> {
        let machine = self.machine(pool)?;
        while launched.len() < self.request.count {
            if !self.account.throttle.admit_instance(self.now) {
                return Err(ApiError::throttled());
            }
            let address = self.reserve(pool).map_err(|error| {
                self.account.throttle.refund_instance();
                error.explain(&pool.instance_type.name, pool.zone)
            })?;
            launched.push(self.launch(pool, &machine, address));
        }
        Ok(())
    }

    /// Makes the checks that EC2 leaves until it tries a pool.
    fn machine(&self, pool: &Pool) -> ApiResult<Machine> {
        let (template, facts) = (&pool.source.template, &pool.instance_type);
        let image = self.account.images.get(&pool.image_id);
        let image = image.ok_or_else(|| ApiError::not_found("InvalidAMIID.NotFound", &pool.image_id))?;
        if image.arch != facts.arch {
            let message = format!("The {} image {} cannot run on {}.", image.arch, image.id, facts.name);
            return Err(ApiError::new("InvalidParameterValue", message));
        }
        if self.request.capacity_type == CapacityType::Spot && !facts.spot {
            return Err(CapacityError::Unsupported.explain(&facts.name, pool.zone));
        }
        if let Some(id) =
            template.security_group_ids.iter().find(|id| !self.account.network.has_security_group(id))
        {
            return Err(ApiError::not_found("InvalidGroup.NotFound", id));
        }
        let (root_device, snapshot_gib) = image.system.root_volume();
        let root_volume_gib = template.volumes_gib.get(root_device).copied().unwrap_or(snapshot_gib);
        if root_volume_gib < snapshot_gib {
            let message =
                format!("{root_device} has {root_volume_gib} GiB, and its snapshot needs {snapshot_gib}.");
            return Err(ApiError::new("InvalidBlockDeviceMapping", message));
        }
        let instance_profile =
            template.instance_profile.as_deref().map(|name| self.profile(name)).transpose()?;

        let mut tags = pool.source.instance_tags.clone();
        tags.insert("aws:ec2:fleet-id".to_owned(), self.id.clone());
        tags.insert("aws:ec2launchtemplate:id".to_owned(), template.id.clone());
        tags.insert("aws:ec2launchtemplate:version".to_owned(), "1".to_owned());
        Ok(Machine { tags: Arc::new(tags), root_volume_gib, instance_profile })
    }

    fn profile(&self, name_or_arn: &str) -> ApiResult<String> {
        let mut profiles = self.account.profiles.values();
        let cause = match profiles.find(|profile| profile.name == name_or_arn || profile.arn() == name_or_arn)
        {
            Some(profile) if profile.role.is_some() => return Ok(profile.name.clone()),
            Some(_) => "IAM Instance Profile has no associated IAM Roles",
            None => "Invalid IAM Instance Profile name",
        };
        let mut error = ApiError::invalid_value("iamInstanceProfile.name", name_or_arn);
        error.message = format!("{} {cause}", error.message);
        Err(error)
    }

    /// Takes capacity and an address for one instance.
    fn reserve(&mut self, pool: &Pool) -> Result<Ipv4Addr, CapacityError> {
        let capacity_type = self.request.capacity_type;
        if let Err(refusal) = self.account.refusals.admit(&pool.instance_type.name, pool.zone, capacity_type)
        {
            self.delay = self.delay.max(refusal.delay);
            return Err(refusal.error);
        }
        self.account.network.allocate(pool.zone).ok_or(CapacityError::InsufficientFreeAddressesInSubnet)
    }

    fn launch(&mut self, pool: &Pool, machine: &Machine, address: Ipv4Addr) -> String {
        let id = self.account.new_id("i");
        let template = &pool.source.template;
        let instance = Instance {
            id: id.clone(),
            instance_type: pool.instance_type.clone(),
            zone: pool.zone,
            capacity_type: self.request.capacity_type,
            price_per_hour: pool.price,
            state: InstanceState::Pending,
            tags: machine.tags.clone(),
            user_data: template.user_data.clone(),
            root_volume_gib: machine.root_volume_gib,
            private_dns_name: format!("ip-{}.ec2.internal", address.to_string().replace('.', "-")),
            private_ip: address,
            launch_time: self.now,
            image_id: pool.image_id.clone(),
            subnet_id: pool.subnet_id.clone(),
            security_group_ids: template.security_group_ids.clone(),
            instance_profile: machine.instance_profile.clone(),
            reclaimed_at: None,
        };
        self.account.instances.launch(instance, self.now + self.account.settings.pending_for);
        id
    }
}

fn render_instances(pool: &Pool, capacity_type: CapacityType, ids: &[String]) -> Value {
    json!({
        "launchTemplateAndOverrides": render_pool(pool),
        "lifecycle": capacity_type.as_str(),
        "instanceType": pool.instance_type.name,
        "availabilityZone": pool.zone.name,
        "availabilityZoneId": pool.zone.id,
        "subnetId": pool.subnet_id,
        "instanceIds": ids,
    })
}

fn render_error(pool: &Pool, capacity_type: CapacityType, error: &ApiError) -> Value {
    json!({
        "launchTemplateAndOverrides": render_pool(pool),
        "lifecycle": capacity_type.as_str(),
        "errorCode": error.code,
        "errorMessage": error.message,
    })
}

fn render_pool(pool: &Pool) -> Value {
    json!({
        "launchTemplateSpecification": { "launchTemplateId": pool.source.template.id, "version": "1" },
        "overrides": {
            "instanceType": pool.instance_type.name,
            "subnetId": pool.subnet_id,
            "availabilityZone": pool.zone.name,
            "imageId": pool.image_id,
        },
    })
}
