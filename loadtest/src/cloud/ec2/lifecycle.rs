//! Instances, and the states that they pass through as time goes by.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;

use indexmap::IndexMap;
use jiff::Timestamp;

use crate::cloud::{CapacityType, InstanceType, Tags, Zone};

/// An EC2 instance. Cloning one is cheap.
#[derive(Clone, Debug)]
pub struct Instance {
    pub id: String,
    pub instance_type: Arc<InstanceType>,
    pub zone: Zone,
    pub capacity_type: CapacityType,
    /// US dollars. Spot prices are simulated.
    pub price_per_hour: f64,
    pub state: InstanceState,
    pub tags: Arc<Tags>,
    /// Decoded from base64. Empty if the launch template has none.
    pub user_data: Arc<str>,
    pub root_volume_gib: u64,
    /// The name that a kubelet gives its Node.
    pub private_dns_name: String,
    /// Nothing listens there: never dial it.
    pub private_ip: Ipv4Addr,
    pub launch_time: Timestamp,
    pub image_id: String,
    pub subnet_id: String,
    pub security_group_ids: Arc<[String]>,
    pub instance_profile: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstanceState {
    Pending,
    Running,
    ShuttingDown,
    Terminated,
}

impl InstanceState {
    /// Whether the instance is pending or running.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Pending | Self::Running)
    }

    /// EC2's name for the state.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::ShuttingDown => "shutting-down",
            Self::Terminated => "terminated",
        }
    }

    pub(super) fn code(self) -> u8 {
        match self {
            Self::Pending => 0,
            Self::Running => 16,
            Self::ShuttingDown => 32,
            Self::Terminated => 48,
        }
    }
}

/// Every instance ever launched, in order of launch.
#[derive(Default)]
pub(in crate::cloud) struct Instances {
    by_id: IndexMap<String, Instance>,
    /// When pending instances start running, by position in `by_id`.
    starts: BTreeSet<(Timestamp, usize)>,
    /// When instances finish shutting down, by position in `by_id`.
    ends: BTreeSet<(Timestamp, usize)>,
    revision: u64,
}

impl Instances {
    pub fn all(&self) -> impl ExactSizeIterator<Item = &Instance> {
        self.by_id.values()
    }

    pub fn get(&self, id: &str) -> Option<&Instance> {
        self.by_id.get(id)
    }

    /// Grows with every change.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn launch(&mut self, instance: Instance, running_at: Timestamp) {
        let (position, _) = self.by_id.insert_full(instance.id.clone(), instance);
        self.starts.insert((running_at, position));
        self.revision += 1;
    }

    pub fn set_tags(&mut self, id: &str, tags: Tags) {
        if let Some(instance) = self.by_id.get_mut(id) {
            instance.tags = Arc::new(tags);
            self.revision += 1;
        }
    }

    /// Does nothing to an instance that is already on its way out.
    pub fn shut_down(&mut self, id: &str, terminated_at: Timestamp) {
        if let Some((position, _, instance)) = self.by_id.get_full_mut(id)
            && instance.state.is_live()
        {
            instance.state = InstanceState::ShuttingDown;
            self.ends.insert((terminated_at, position));
            self.revision += 1;
        }
    }

    /// Makes the changes that are due, and reports each instance that has just terminated.
    pub fn advance(&mut self, now: Timestamp, mut on_terminated: impl FnMut(&Instance)) {
        let due = ..=(now, usize::MAX);
        for (_, position) in self.starts.extract_if(due, |_| true) {
            let instance = &mut self.by_id[position];
            if instance.state == InstanceState::Pending {
                instance.state = InstanceState::Running;
                self.revision += 1;
            }
        }
        for (_, position) in self.ends.extract_if(due, |_| true) {
            let instance = &mut self.by_id[position];
            instance.state = InstanceState::Terminated;
            self.revision += 1;
            on_terminated(instance);
        }
    }
}
