//! The VPC: a subnet in each zone, and one security group.

use std::collections::VecDeque;
use std::net::Ipv4Addr;

use serde_json::{Value, json};

use super::filter::{Field, Filters, Named};
use super::{USUAL_PAGING, tag_set};
use crate::cloud::catalog::{ZONES, Zone, resource_id};
use crate::cloud::error::ApiResult;
use crate::cloud::params::Params;
use crate::cloud::tags::Tags;
use crate::cloud::{ACCOUNT_ID, CLUSTER_NAME, REGION};

pub(super) const VPC_ID: &str = "vpc-05a2d3c41b7e98f60";
const VPC_START: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 0);
const SUBNET_PREFIX_LENGTH: u32 = 18;
const SUBNET_SIZE: u32 = 1 << (32 - SUBNET_PREFIX_LENGTH);

pub(in crate::cloud) struct Network {
    subnets: Vec<Subnet>,
    security_groups: Vec<SecurityGroup>,
}

pub(super) struct Subnet {
    pub id: String,
    pub zone: Zone,
    start: Ipv4Addr,
    /// Released addresses go to the back, so a Node's name is not reused while the old Node may linger.
    free: VecDeque<Ipv4Addr>,
    tags: Tags,
}

struct SecurityGroup {
    id: String,
    name: String,
    tags: Tags,
}

impl Network {
    pub fn new() -> Self {
        let subnets = (0..).zip(ZONES).map(|(index, zone)| {
            let start = VPC_START.to_bits() + index * SUBNET_SIZE;
            Subnet {
                id: resource_id("subnet", zone.name),
                zone,
                start: start.into(),
                // AWS keeps a subnet's first four addresses and its last.
                free: (start + 4..start + SUBNET_SIZE - 1).map(Ipv4Addr::from).collect(),
                tags: discovery_tags(&format!("{CLUSTER_NAME}-private-{}", zone.name)),
            }
        });
        let name = format!("{CLUSTER_NAME}-node");
        let group = SecurityGroup { id: resource_id("sg", &name), tags: discovery_tags(&name), name };
        Self { subnets: subnets.collect(), security_groups: vec![group] }
    }

    pub(super) fn subnet(&self, id: &str) -> Option<&Subnet> {
        self.subnets.iter().find(|subnet| subnet.id == id)
    }

    pub(super) fn has_security_group(&self, id: &str) -> bool {
        self.security_groups.iter().any(|group| group.id == id)
    }

    pub(super) fn allocate(&mut self, zone: Zone) -> Option<Ipv4Addr> {
        self.subnets.iter_mut().find(|subnet| subnet.zone == zone)?.free.pop_front()
    }

    pub fn release(&mut self, zone: Zone, address: Ipv4Addr) {
        if let Some(subnet) = self.subnets.iter_mut().find(|subnet| subnet.zone == zone) {
            subnet.free.push_back(address);
        }
    }
}

fn discovery_tags(name: &str) -> Tags {
    Tags::from([
        ("Name".to_owned(), name.to_owned()),
        ("karpenter.sh/discovery".to_owned(), CLUSTER_NAME.to_owned()),
    ])
}

pub(super) fn describe_zones(input: &Params) -> ApiResult<Value> {
    const FIELDS: &[Field<Zone>] = &[
        ("zone-name", |zone| zone.name.into()),
        ("zone-id", |zone| zone.id.into()),
        ("zone-type", |_| "availability-zone".into()),
        ("state", |_| "available".into()),
    ];
    let filters = Filters::parse(input, FIELDS, None)?;
    let exists = |name: &str| ZONES.iter().any(|zone| zone.name == name);
    let named = Named::parse(input, "ZoneName", "InvalidParameterValue", exists)?;
    let zones = ZONES.iter().filter(|zone| named.includes(zone.name) && filters.pass(zone)).map(|zone| {
        json!({
            "zoneName": zone.name,
            "zoneId": zone.id,
            "zoneType": "availability-zone",
            "zoneState": "available",
            "regionName": REGION,
        })
    });
    Ok(json!({ "availabilityZoneInfo": Value::from_iter(zones) }))
}

pub(super) fn describe_subnets(network: &Network, input: &Params) -> ApiResult<Value> {
    const FIELDS: &[Field<Subnet>] = &[
        ("subnet-id", |subnet| subnet.id.as_str().into()),
        ("availability-zone", |subnet| subnet.zone.name.into()),
        ("availability-zone-id", |subnet| subnet.zone.id.into()),
        ("vpc-id", |_| VPC_ID.into()),
        ("state", |_| "available".into()),
    ];
    let filters = Filters::parse(input, FIELDS, Some(|subnet| &subnet.tags))?;
    let named =
        Named::parse(input, "SubnetId", "InvalidSubnetID.NotFound", |id| network.subnet(id).is_some())?;
    let page = USUAL_PAGING
        .page(input, &network.subnets, |subnet| named.includes(&subnet.id) && filters.pass(subnet))?;
    let subnets = page.render(|subnet| {
        json!({
            "subnetId": subnet.id,
            "vpcId": VPC_ID,
            "ownerId": ACCOUNT_ID,
            "state": "available",
            "availabilityZone": subnet.zone.name,
            "availabilityZoneId": subnet.zone.id,
            "cidrBlock": format!("{}/{SUBNET_PREFIX_LENGTH}", subnet.start),
            "availableIpAddressCount": subnet.free.len(),
            "mapPublicIpOnLaunch": false,
            "tagSet": tag_set(&subnet.tags),
        })
    });
    Ok(json!({ "subnetSet": subnets, "nextToken": page.next_token }))
}

pub(super) fn describe_security_groups(network: &Network, input: &Params) -> ApiResult<Value> {
    const FIELDS: &[Field<SecurityGroup>] = &[
        ("group-id", |group| group.id.as_str().into()),
        ("group-name", |group| group.name.as_str().into()),
        ("vpc-id", |_| VPC_ID.into()),
    ];
    let filters = Filters::parse(input, FIELDS, Some(|group| &group.tags))?;
    let named = Named::parse(input, "GroupId", "InvalidGroup.NotFound", |id| network.has_security_group(id))?;
    // The parameter `GroupName` looks only in the default VPC, and the account has none.
    Named::parse(input, "GroupName", "VPCIdNotSpecified", |_| false)?;
    let page = USUAL_PAGING
        .page(input, &network.security_groups, |group| named.includes(&group.id) && filters.pass(group))?;
    let groups = page.render(|group| {
        json!({
            "groupId": group.id,
            "groupName": group.name,
            "vpcId": VPC_ID,
            "ownerId": ACCOUNT_ID,
            "tagSet": tag_set(&group.tags),
        })
    });
    Ok(json!({ "securityGroupInfo": groups, "nextToken": page.next_token }))
}
