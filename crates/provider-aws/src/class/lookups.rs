//! What classes select, kept so that launches and frequent resolutions need few calls.

use std::time::Duration;

use serde_json::json;
use tenon_crds::{EC2NodeClassSpec, Subnet};
use tenon_provider::Error;

use super::alias::ImageIds;
use super::{Lookup, images, network, placement};
use crate::Settings;
use crate::account::Account;
use crate::addresses::AddressBudget;
use crate::catalog::PlacementGroup;
use crate::memo::Memo;

const PLACEMENT_GROUP_LIFETIME: Duration = Duration::from_secs(60);

pub struct Lookups {
    pub addresses: AddressBudget,
    account: Account,
    subnets: Memo<Vec<Subnet>>,
    images: Memo<images::Found>,
    placement_groups: Memo<PlacementGroup>,
}

impl Lookups {
    pub fn new(account: Account, settings: &Settings) -> Self {
        Self {
            addresses: AddressBudget::default(),
            account,
            subnets: Memo::new(settings.subnet_refresh_interval),
            images: Memo::new(settings.ami_refresh_interval),
            placement_groups: Memo::new(PLACEMENT_GROUP_LIFETIME),
        }
    }

    pub async fn subnets(&self, spec: &EC2NodeClassSpec) -> Result<Lookup<Vec<Subnet>>, Error> {
        let terms = &spec.subnet_selector_terms;
        let fetch = Box::pin(network::subnets(&self.account.ec2, terms, &self.addresses));
        self.subnets.look_up(json!(terms), fetch).await
    }

    pub async fn images(
        &self,
        spec: &EC2NodeClassSpec,
        kubernetes: &str,
        kept: ImageIds,
    ) -> Result<Lookup<images::Found>, Error> {
        let question = json!([spec.ami_selector_terms, spec.ami_family, kubernetes, kept]);
        self.images.look_up(question, Box::pin(images::find(&self.account, spec, kubernetes, kept))).await
    }

    pub async fn placement_group(
        &self,
        spec: &EC2NodeClassSpec,
    ) -> Result<Lookup<Option<PlacementGroup>>, Error> {
        let Some(selector) = &spec.placement_group_selector else { return Ok(Ok(None)) };
        let fetch = Box::pin(placement::find(&self.account.ec2, selector));
        Ok(self.placement_groups.look_up(json!(selector), fetch).await?.map(Some))
    }
}
