//! The zones that Application Recovery Controller has shifted the cluster away from.

use std::collections::BTreeSet;
use std::time::Duration;

use aws_sdk_arczonalshift::Client;
use aws_sdk_arczonalshift::types::{AppliedStatus, AutoshiftAppliedStatus};
use tenon_provider::Error;

use crate::cache::Cached;
use crate::error::SdkResult;

const LIFETIME: Duration = Duration::from_secs(30);

pub struct ZonalShifts {
    client: Client,
    zones: Cached<BTreeSet<String>>,
}

impl ZonalShifts {
    pub fn new(client: Client) -> Self {
        Self { client, zones: Cached::new(LIFETIME) }
    }

    /// Zone ids, not names.
    pub async fn away_from(&self, cluster_arn: &str) -> Result<BTreeSet<String>, Error> {
        Ok(self.zones.get(Box::pin(self.fetch(cluster_arn))).await?.as_ref().clone())
    }

    async fn fetch(&self, cluster_arn: &str) -> Result<BTreeSet<String>, Error> {
        let request = self.client.get_managed_resource().resource_identifier(cluster_arn);
        let resource = request.send().await.during("GetManagedResource")?;
        let manual =
            resource.zonal_shifts().iter().filter(|shift| shift.applied_status == AppliedStatus::Applied);
        let automatic = resource
            .autoshifts()
            .iter()
            .filter(|shift| shift.applied_status == AutoshiftAppliedStatus::Applied);
        let zones = manual.map(|shift| &shift.away_from).chain(automatic.map(|shift| &shift.away_from));
        Ok(zones.cloned().collect())
    }
}
