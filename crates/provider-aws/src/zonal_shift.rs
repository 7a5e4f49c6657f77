//! The zones that Application Recovery Controller has shifted the cluster away from.

use std::collections::BTreeSet;
use std::time::Duration;

use aws_sdk_arczonalshift::types::{AppliedStatus, AutoshiftAppliedStatus};
use tenon_provider::{Cached, Error};

use crate::account::{Account, filter};
use crate::error::SdkResult;

const LIFETIME: Duration = Duration::from_secs(30);

pub struct ZonalShifts {
    account: Account,
    zones: Cached<BTreeSet<String>>,
}

impl ZonalShifts {
    pub fn new(account: Account) -> Self {
        Self { account, zones: Cached::new(LIFETIME) }
    }

    /// By name.
    pub async fn away_from(&self, cluster_arn: &str) -> Result<BTreeSet<String>, Error> {
        Ok(self.zones.get(Box::pin(self.fetch(cluster_arn))).await?.as_ref().clone())
    }

    async fn fetch(&self, cluster_arn: &str) -> Result<BTreeSet<String>, Error> {
        let request = self.account.zonal_shift.get_managed_resource().resource_identifier(cluster_arn);
        let resource = request.send().await.during("GetManagedResource")?;
        let manual =
            resource.zonal_shifts().iter().filter(|shift| shift.applied_status == AppliedStatus::Applied);
        let automatic = resource
            .autoshifts()
            .iter()
            .filter(|shift| shift.applied_status == AutoshiftAppliedStatus::Applied);
        let zones = manual.map(|shift| &shift.away_from).chain(automatic.map(|shift| &shift.away_from));
        self.names_of(zones.collect()).await
    }

    /// Each account names the zones in its own way, and one without a subnet is of no concern.
    async fn names_of(&self, zone_ids: Vec<&String>) -> Result<BTreeSet<String>, Error> {
        if zone_ids.is_empty() {
            return Ok(BTreeSet::new());
        }
        let request = self.account.ec2.describe_subnets().filters(filter("availability-zone-id", zone_ids));
        let subnets = request.into_paginator().page_size(500).items().send().try_collect().await;
        Ok(subnets
            .during("DescribeSubnets")?
            .into_iter()
            .filter_map(|subnet| subnet.availability_zone)
            .collect())
    }
}
