//! What a scenario has the cloud do to the fleet.

use std::collections::HashSet;
use std::time::Instant;

use anyhow::ensure;
use itertools::Itertools;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use super::Rig;
use crate::chaos::{Chaos, ChaosSettings};
use crate::cloud::{CapacityType, Refusal};
use crate::scenario::SoldOut;

impl Rig {
    /// Returns the ids of the instances that the seed has picked.
    pub fn interrupt(&mut self, share: f64) -> anyhow::Result<HashSet<String>> {
        let spot = self.live_instances().filter(|instance| instance.capacity_type == CapacityType::Spot);
        let mut ids = spot.map(|instance| instance.id).collect_vec();
        ensure!(!ids.is_empty(), "no spot instance runs");
        ids.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(self.seed));
        ids.truncate((ids.len() as f64 * share).ceil() as usize);
        // One that has ended in this very moment needs no warning.
        ids.retain(|id| self.sandbox.cloud().interrupt(id).is_ok());
        self.interrupted.extend(ids.clone());
        Ok(ids.into_iter().collect())
    }

    pub fn sell_out(&self, sold_out: &SoldOut) {
        self.sandbox.cloud().refuse_capacity(sold_out.refusal());
    }

    /// Returns the ids of the instances that were in it.
    pub fn lose_zone(&mut self, zone: &str) -> anyhow::Result<HashSet<String>> {
        let cloud = self.sandbox.cloud();
        cloud.refuse_capacity(Refusal { zone: Some(zone.to_owned()), ..Refusal::default() });
        let inside = self.live_instances().filter(|instance| instance.zone.name == zone);
        let ids: HashSet<_> =
            inside.map(|it| it.id).filter(|id| cloud.terminate_instance(id).is_ok()).collect();
        ensure!(!ids.is_empty(), "no instance runs in {zone}");
        self.lost.extend(ids.clone());
        Ok(ids)
    }

    pub fn begin_chaos(&mut self, settings: &ChaosSettings) -> anyhow::Result<()> {
        ensure!(self.is_calm(), "the earlier faults have not stopped: await calm first");
        self.chaos = Some((Chaos::new(settings, self.seed, &self.controller.names()), Instant::now()));
        Ok(())
    }

    pub fn is_calm(&self) -> bool {
        self.chaos.iter().all(|(chaos, _)| chaos.is_over())
    }
}
