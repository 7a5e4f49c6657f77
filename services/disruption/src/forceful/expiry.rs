//! Which expiries come on time. Only those ignore budgets.
//!
//! Nodes that reach their age while there is no leader, while their pool is paused or the cluster is frozen, add up.
//! Deleting them together would drain far more at once than on any other day, so they are left to voluntary disruption.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::core::DeserializeGuard;
use tenon_cluster::Paused;
use tenon_cluster::settings::Expiry;
use tenon_crds::NodePool;

/// Lasts for as long as one replica leads without a break.
pub struct ExpiryRules {
    /// When this leader began, or the cluster was last seen to be frozen, or first seen not to be any more.
    acting_since: Timestamp,
    is_frozen: bool,
    pools: BTreeMap<String, PoolRule>,
}

#[derive(Clone, Copy)]
struct PoolRule {
    is_paused: bool,
    is_within_budgets: bool,
    /// When it was last seen to be paused, or first seen not to be any more.
    paused_until: Timestamp,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Timing {
    OnTime,
    /// The claim waits for its pool's budgets, or for the end of a pause or a freeze.
    LeftToPool,
    /// Its moment was missed, and it has no pool whose budgets could pace it.
    MissedWithoutPool,
}

impl ExpiryRules {
    pub fn new(leading_since: Timestamp) -> Self {
        Self { acting_since: leading_since, is_frozen: false, pools: BTreeMap::new() }
    }

    pub fn observe_freeze(&mut self, is_frozen: bool, now: Timestamp) {
        if is_frozen || self.is_frozen {
            self.acting_since = now;
        }
        self.is_frozen = is_frozen;
    }

    /// Takes in all pools. One that cannot be read counts as paused.
    pub fn observe<'a>(
        &mut self,
        pools: impl Iterator<Item = &'a DeserializeGuard<NodePool>>,
        now: Timestamp,
    ) {
        let before = std::mem::take(&mut self.pools);
        for pool in pools {
            let (name, expiry) = (pool.name_any(), Expiry::of(pool));
            // While provisioning is paused, the pods of an expired node would get no other.
            let Paused { provisioning, disruption } = Paused::of(pool);
            let is_paused = pool.0.is_err() || provisioning || disruption || expiry == Expiry::Stopped;
            let paused_until = match before.get(&name) {
                _ if is_paused => now,
                Some(rule) if rule.is_paused => now,
                Some(rule) => rule.paused_until,
                None => Timestamp::MIN,
            };
            self.pools.insert(
                name,
                PoolRule { is_paused, is_within_budgets: expiry == Expiry::WithinBudgets, paused_until },
            );
        }
    }

    pub fn timing(&self, pool: Option<&String>, expired_at: Timestamp) -> Timing {
        let was_seen = expired_at >= self.acting_since;
        match pool.and_then(|name| self.pools.get(name)) {
            _ if self.is_frozen => Timing::LeftToPool,
            Some(rule) if rule.is_paused || rule.is_within_budgets => Timing::LeftToPool,
            Some(rule) if was_seen && expired_at > rule.paused_until => Timing::OnTime,
            Some(_) => Timing::LeftToPool,
            None if was_seen => Timing::OnTime,
            None => Timing::MissedWithoutPool,
        }
    }

    pub fn has_pool(&self, pool: Option<&String>) -> bool {
        pool.is_some_and(|name| self.pools.contains_key(name))
    }
}
