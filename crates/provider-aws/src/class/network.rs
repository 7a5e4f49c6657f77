//! Subnets and security groups.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use aws_sdk_ec2::Client;
use aws_sdk_ec2::types::Filter;
use tenon_crds::{SecurityGroup, SecurityGroupSelectorTerm, Subnet, SubnetSelectorTerm};
use tenon_provider::Error;

use super::{Lookup, at_least_one};
use crate::account::{filter, tag_filters};
use crate::error::SdkResult;

/// By zone, and within a zone the one with the most free addresses first. Launches use that one.
pub async fn subnets(ec2: &Client, terms: &[SubnetSelectorTerm]) -> Result<Lookup<Vec<Subnet>>, Error> {
    let by_tags = terms.iter().map(|term| tag_filters(&term.tags));
    let by_id = any_of("subnet-id", terms.iter().map(|term| &term.id));
    let mut found = BTreeMap::new();
    for filters in by_tags.chain([by_id]).filter(|filters| !filters.is_empty()) {
        let request = ec2.describe_subnets().set_filters(Some(filters));
        let subnets = request.into_paginator().page_size(500).items().send().try_collect().await;
        for subnet in subnets.during("DescribeSubnets")? {
            if let (Some(id), Some(zone)) = (subnet.subnet_id, subnet.availability_zone) {
                let entry = Subnet { id: id.clone(), zone, zone_id: subnet.availability_zone_id };
                found.insert(id, (entry, subnet.available_ip_address_count));
            }
        }
    }
    let mut found: Vec<_> = found.into_values().collect();
    found.sort_by_key(|(subnet, free)| (subnet.zone.clone(), Reverse(*free)));
    let subnets = found.into_iter().map(|(subnet, _)| subnet).collect();
    Ok(at_least_one(subnets, "SubnetsNotFound", "spec.subnetSelectorTerms matches no subnet"))
}

/// Ordered by id.
pub async fn security_groups(
    ec2: &Client,
    terms: &[SecurityGroupSelectorTerm],
) -> Result<Lookup<Vec<SecurityGroup>>, Error> {
    let by_tags = terms.iter().map(|term| tag_filters(&term.tags));
    let by_id = any_of("group-id", terms.iter().map(|term| &term.id));
    let by_name = any_of("group-name", terms.iter().map(|term| &term.name));
    let mut found = BTreeMap::new();
    for filters in by_tags.chain([by_id, by_name]).filter(|filters| !filters.is_empty()) {
        let request = ec2.describe_security_groups().set_filters(Some(filters));
        let groups = request.into_paginator().page_size(500).items().send().try_collect().await;
        let groups = groups.during("DescribeSecurityGroups")?.into_iter();
        found.extend(groups.filter_map(|group| Some((group.group_id?, group.group_name))));
    }
    let groups = found.into_iter().map(|(id, name)| SecurityGroup { id, name }).collect();
    Ok(at_least_one(
        groups,
        "SecurityGroupsNotFound",
        "spec.securityGroupSelectorTerms matches no security group",
    ))
}

/// One query for all the values, or no filter if there are none.
fn any_of<'a>(name: &str, values: impl Iterator<Item = &'a Option<String>>) -> Vec<Filter> {
    let values: Vec<_> = values.flatten().collect();
    if values.is_empty() { Vec::new() } else { vec![filter(name, values)] }
}
