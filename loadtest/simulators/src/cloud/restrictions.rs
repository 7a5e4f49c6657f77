//! What an account may not launch, however much capacity EC2 has: vCPU quotas, and forbidden instance types.

use std::fmt;

use anyhow::ensure;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::account::Account;
use super::catalog::{self, CapacityType, InstanceType};
use super::error::{ApiError, ApiResult};
use super::{Cloud, RefusalId, policy};

/// The most vCPUs that the pending and running instances of one group may have together.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, clap::Args)]
#[group(skip)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Quota {
    #[arg(long)]
    pub vcpus: u32,
    #[arg(long, value_enum, default_value_t)]
    #[serde(default)]
    pub group: QuotaGroup,
    /// Without it, spot and on-demand each get a quota of this size
    #[arg(long, value_enum)]
    pub capacity_type: Option<CapacityType>,
}

/// The instance families that share a quota.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum QuotaGroup {
    /// A, C, D, H, I, M, R, T and Z
    #[default]
    Standard,
    /// G and VT
    G,
    P,
    Dl,
    F,
    Hpc,
    Inf,
    Trn,
    /// High Memory
    U,
    X,
}

impl QuotaGroup {
    fn of(instance_type: &InstanceType) -> Self {
        match instance_type.name.split(|letter: char| !letter.is_ascii_alphabetic()).next() {
            Some("g" | "gr" | "vt") => Self::G,
            Some("p") => Self::P,
            Some("dl") => Self::Dl,
            Some("f") => Self::F,
            Some("hpc") => Self::Hpc,
            Some("inf") => Self::Inf,
            Some("trn") => Self::Trn,
            Some("u") => Self::U,
            Some("x") => Self::X,
            _ => Self::Standard,
        }
    }
}

/// Instance types that the account may not launch. Names may have `*` and `?`.
#[derive(Clone, Debug, Default, Deserialize, Serialize, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct ForbiddenTypes {
    #[arg(long, value_enum, default_value_t)]
    #[serde(default)]
    pub by: ForbiddenBy,
    /// Such as 'c6a.*,m5.large'. Without it, every type
    #[arg(long, value_delimiter = ',')]
    #[serde(default)]
    pub types: Vec<String>,
    /// The types that stay allowed
    #[arg(long, value_delimiter = ',')]
    #[serde(default)]
    pub except: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum ForbiddenBy {
    /// An organisation's service control policy: UnauthorizedOperation, also in a dry run
    #[default]
    Policy,
    /// The account's free plan: InvalidParameterCombination
    Plan,
}

impl ForbiddenTypes {
    /// A mistyped name would forbid nothing, and the test would seem to have gone well.
    pub fn validate(&self) -> anyhow::Result<()> {
        let known = catalog::load()?;
        for pattern in self.types.iter().chain(&self.except) {
            let wanted = WildMatch::new(pattern);
            let is_known = known.keys().any(|name| wanted.matches(name));
            ensure!(is_known, "the simulated EC2 has no instance type {pattern}");
        }
        Ok(())
    }

    fn covers(&self, name: &str) -> bool {
        let is_among = |patterns: &[String]| patterns.iter().any(|it| WildMatch::new(it).matches(name));
        (self.types.is_empty() || is_among(&self.types)) && !is_among(&self.except)
    }
}

impl fmt::Display for Quota {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let market = self.capacity_type.map_or("each of spot and on-demand", CapacityType::as_str);
        write!(out, "{} vCPUs of {:?} instances for {market}", self.vcpus, self.group)
    }
}

impl fmt::Display for ForbiddenTypes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let types = if self.types.is_empty() { "every type".to_owned() } else { self.types.join(", ") };
        out.write_str(&types)?;
        if !self.except.is_empty() {
            write!(out, " except {}", self.except.join(", "))?;
        }
        out.write_str(match self.by {
            ForbiddenBy::Policy => " by the organisation's policy",
            ForbiddenBy::Plan => " by the account's plan",
        })
    }
}

impl Cloud {
    /// Holds until [`Cloud::lift_refusal`]. Instances that run already count, and go on running.
    pub fn set_quota(&self, quota: Quota) -> RefusalId {
        self.server.with_account(|account, _| account.refusals.add_quota(quota))
    }

    /// Holds until [`Cloud::lift_refusal`].
    pub fn forbid_types(&self, types: ForbiddenTypes) -> RefusalId {
        self.server.with_account(|account, _| account.refusals.add_forbidden(types))
    }
}

impl Account {
    /// The part of [`Self::check_type`] that a dry run meets too.
    pub fn check_type_policy(&self, name: &str) -> ApiResult<()> {
        if self.forbids(ForbiddenBy::Policy, name) {
            let deed = "perform: ec2:RunInstances on resource: arn:aws:ec2:*:*:instance/* \
                        with an explicit deny in a service control policy";
            return Err(policy::denied("UnauthorizedOperation", deed));
        }
        Ok(())
    }

    pub fn check_type(&self, name: &str) -> ApiResult<()> {
        self.check_type_policy(name)?;
        if self.forbids(ForbiddenBy::Plan, name) {
            let message = "The specified instance type is not eligible for Free Tier.";
            return Err(ApiError::invalid_combination(message));
        }
        Ok(())
    }

    fn forbids(&self, by: ForbiddenBy, name: &str) -> bool {
        self.refusals.forbidden().any(|rule| rule.by == by && rule.covers(name))
    }

    /// Whether one more instance fits. Like EC2, the error does not say how much is left.
    pub fn check_quota(&self, instance_type: &InstanceType, capacity_type: CapacityType) -> ApiResult<()> {
        let group = QuotaGroup::of(instance_type);
        let quotas = self.refusals.quotas().filter(|quota| {
            quota.group == group && quota.capacity_type.is_none_or(|limited| limited == capacity_type)
        });
        let Some(limit) = quotas.map(|quota| quota.vcpus).min() else { return Ok(()) };
        let counted = self.instances.live().filter(|instance| {
            instance.capacity_type == capacity_type && QuotaGroup::of(&instance.instance_type) == group
        });
        let used: u32 = counted.map(|instance| instance.instance_type.vcpus).sum();
        if used + instance_type.vcpus <= limit {
            return Ok(());
        }
        Err(match capacity_type {
            CapacityType::Spot => {
                ApiError::new("MaxSpotInstanceCountExceeded", "Max spot instance count exceeded")
            }
            CapacityType::OnDemand => ApiError::new(
                "VcpuLimitExceeded",
                format!(
                    "You have requested more vCPU capacity than your current vCPU limit of {limit} allows."
                ),
            ),
        })
    }
}
