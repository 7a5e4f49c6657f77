//! How many addresses each subnet has left, counting the pods that recent launches will bring.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tenon_crds::Subnet;

/// An estimate, so it only ranks a zone's subnets. Whether one is full is for EC2 to say.
#[derive(Debug, Default)]
pub struct AddressBudget {
    free: Mutex<BTreeMap<String, i64>>,
}

impl AddressBudget {
    /// What EC2 reports replaces the estimate.
    pub fn set(&self, subnet_id: &str, free: i64) {
        self.free().insert(subnet_id.to_owned(), free);
    }

    /// A negative number gives addresses back.
    pub fn spend(&self, subnet_id: &str, addresses: i64) {
        if let Some(free) = self.free().get_mut(subnet_id) {
            *free = free.saturating_sub(addresses);
        }
    }

    pub fn is_full(&self, subnet_id: &str) -> bool {
        self.free().get(subnet_id).is_some_and(|free| *free <= 0)
    }

    /// By zone, and within a zone the one with the most room first.
    pub fn rank(&self, subnets: &mut [Subnet]) {
        let free = self.free();
        subnets.sort_by_key(|subnet| (subnet.zone.clone(), Reverse(free.get(&subnet.id).copied())));
    }

    fn free(&self) -> MutexGuard<'_, BTreeMap<String, i64>> {
        self.free.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::status;

    #[test]
    fn expected_pods_send_the_next_launch_to_the_zones_other_subnet() {
        let (budget, mut subnets) = (AddressBudget::default(), status().subnets);
        let mut first = || {
            budget.rank(&mut subnets);
            subnets[0].id.clone()
        };
        budget.set("subnet-a1", 200);
        budget.set("subnet-a2", 250);
        assert_eq!(first(), "subnet-a2");
        budget.spend("subnet-a2", 60);
        assert_eq!(first(), "subnet-a1");
        budget.set("subnet-a2", 240);
        assert_eq!(first(), "subnet-a2");
    }
}
