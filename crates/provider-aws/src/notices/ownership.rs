//! Tells someone else's instance from one of the cluster's whose claim has yet to record it.

use aws_sdk_ec2::Client;
use aws_sdk_ec2::types::{Instance, InstanceStateName};
use jiff::Timestamp;
use tenon_provider::Error;

use crate::account::{Account, filter};
use crate::batch::{Answers, Batcher, same_for_all};
use crate::error::SdkResult;
use crate::provider::VISIBILITY_DELAY;
use crate::tags;

const DESCRIBE: &str = "DescribeInstances";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Sighting {
    Foreign,
    Alive,
    Terminated,
}

pub struct Ownership(Batcher<Sighting>);

impl Ownership {
    pub fn start(account: &Account) -> Self {
        let (ec2, cluster) = (account.ec2.clone(), account.cluster_name.clone());
        Self(Batcher::start(DESCRIBE, move |ids| look_up(ec2.clone(), cluster.clone(), ids)))
    }

    pub async fn may_be_claimed(&self, instance: &str, announced_at: Timestamp) -> Result<bool, Error> {
        Ok(may_be_claimed(self.0.ask(instance).await?, announced_at, Timestamp::now()))
    }
}

/// The doubt ends for a live instance too: it gets its claim, or garbage collection terminates it.
fn may_be_claimed(sighting: Option<Sighting>, announced_at: Timestamp, now: Timestamp) -> bool {
    match sighting {
        Some(Sighting::Foreign) => false,
        Some(Sighting::Alive) => true,
        Some(Sighting::Terminated) | None => {
            now.duration_since(announced_at).unsigned_abs() < VISIBILITY_DELAY
        }
    }
}

async fn look_up(ec2: Client, cluster: String, ids: Vec<String>) -> Answers<Sighting> {
    let request = ec2.describe_instances().filters(filter("instance-id", &ids));
    match request.into_paginator().page_size(1000).items().send().try_collect().await.during(DESCRIBE) {
        Ok(groups) => {
            let instances = groups.iter().flat_map(|group| group.instances());
            instances.filter_map(|one| Some((one.instance_id.clone()?, Ok(sight(one, &cluster))))).collect()
        }
        Err(error) => same_for_all(ids, Err(error)),
    }
}

fn sight(instance: &Instance, cluster: &str) -> Sighting {
    let tag = |key| instance.tags().iter().find(|tag| tag.key() == Some(key)).and_then(|tag| tag.value());
    if tag(tags::CLUSTER_NAME) != Some(cluster) || tag(tags::NODE_POOL).is_none() {
        Sighting::Foreign
    } else if instance.state().and_then(|state| state.name()) == Some(&InstanceStateName::Terminated) {
        Sighting::Terminated
    } else {
        Sighting::Alive
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notice_waits_while_its_instance_is_the_clusters_or_may_be_too_new_to_show() {
        let announced = Timestamp::UNIX_EPOCH;
        let waits = |sighting| {
            [announced, announced + VISIBILITY_DELAY].map(|now| may_be_claimed(sighting, announced, now))
        };
        assert_eq!(waits(Some(Sighting::Alive)), [true, true]);
        assert_eq!(waits(Some(Sighting::Foreign)), [false, false]);
        assert_eq!(waits(Some(Sighting::Terminated)), [true, false]);
        assert_eq!(waits(None), [true, false]);
    }
}
