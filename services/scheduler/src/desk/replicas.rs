//! Keeps each static pool at its replicas.
//!
//! A claim counts from the moment that it is ordered, so a watch that lags never has one launched twice.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tenon_backoff::{Backoff, Delays};
use tenon_cluster::{Entry, FailureCause, Roll};
use tenon_model::{Node, NodePhase, Pool, Snapshot};
use tenon_planner::{PlannedNode, Replicas, expected_node, replicas};

use super::detours::{self, Avenue, MEMORY};
use super::orders::{self, Order};
use super::{Desk, Quota, Site, SiteId, View};

/// Between two rounds for one pool. It doubles until the pool has all its nodes launched.
pub(super) const WAITS: Delays = Delays::from_secs(1, 30);
/// Pods wait while a round is planned.
const MAX_PER_ROUND: u32 = 1_000;
/// How long pods count on a pool that is losing its launches. That is five rounds, for other zones and on-demand.
pub(super) const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct StaticPools(BTreeMap<String, Upkeep>);

struct Upkeep {
    /// An edit may be the repair, so it ends the wait.
    generation: Option<i64>,
    /// As of the last view.
    lacking: u32,
    surplus: u32,
    rounds: Backoff<()>,
    /// This desk's claims that have not launched yet.
    launching: BTreeMap<SiteId, Expected>,
    /// When the first claim was ordered that has been lost since one last launched.
    failing_since: Option<Instant>,
    /// Where the cloud refused a launch. An error excludes only a few types, and a pool may have hundreds.
    avoided: Backoff<Avenue>,
    obstacle: Option<String>,
}

struct Expected {
    /// What the claim should become.
    node: Arc<Node>,
    ordered_at: Instant,
}

impl Upkeep {
    fn new() -> Self {
        Self {
            generation: None,
            lacking: 0,
            surplus: 0,
            rounds: Backoff::new(WAITS),
            launching: BTreeMap::new(),
            failing_since: None,
            avoided: Backoff::new(Delays { first: MEMORY, max: MEMORY }),
            obstacle: None,
        }
    }

    fn is_trusted(&self, now: Instant) -> bool {
        self.failing_since.is_none_or(|since| now < since + BENEFIT_OF_DOUBT)
    }

    /// Whether a round may start now. If so, the next has to wait.
    fn take_turn(&mut self, now: Instant) -> bool {
        self.rounds.fail((), now).is_some()
    }
}

impl StaticPools {
    pub fn is_settled(&self) -> bool {
        self.0.values().all(|pool| pool.lacking == 0 && pool.surplus == 0)
    }

    /// Lets pods count on a replica that is launching. Otherwise other pools would launch for them meanwhile.
    /// A pool that cannot launch always has such a replica, and must not keep pods from the others with it.
    pub fn expected_node(&self, site: &Site, now: Instant) -> Option<&Arc<Node>> {
        let pool = self.0.get(site.node.pool()?)?;
        pool.launching.get(&site.id).filter(|_| pool.is_trusted(now)).map(|expected| &expected.node)
    }

    pub fn is_launching(&self, claim: &SiteId) -> bool {
        self.0.values().any(|pool| pool.launching.contains_key(claim))
    }

    /// Whether this is a launching replica that pods may no longer count on.
    pub fn is_doubted(&self, claim: &SiteId, now: Instant) -> bool {
        self.0.values().any(|pool| !pool.is_trusted(now) && pool.launching.contains_key(claim))
    }

    /// A failure, but one that says nothing of the cloud's capacity.
    pub fn never_created(&mut self, claim: &str) {
        for pool in self.0.values_mut() {
            if let Some(expected) = pool.launching.remove(claim) {
                pool.failing_since.get_or_insert(expected.ordered_at);
            }
        }
    }

    /// For a claim that is no longer wanted.
    fn forget(&mut self, claim: &str) {
        for pool in self.0.values_mut() {
            pool.launching.remove(claim);
        }
    }
}

/// The nodes that one pool lacks, to be planned off the actor's thread.
pub struct ScaleUp {
    snapshot: Snapshot,
    pool: Pool,
    count: u32,
    avoided: Vec<Avenue>,
    known_sites: BTreeSet<SiteId>,
}

impl ScaleUp {
    pub fn pool_name(&self) -> &str {
        &self.pool.name
    }

    pub fn plan(&self) -> Replicas {
        let mut detour = [self.pool.clone()];
        detours::close(&self.avoided.iter().collect(), &mut detour);
        let planned = replicas(&self.snapshot, &detour[0], self.count);
        // A detour that leads nowhere is no reason: what it skipped has yet to be tried.
        if planned.obstacle.is_some() && !self.avoided.is_empty() {
            return replicas(&self.snapshot, &self.pool, self.count);
        }
        planned
    }
}

impl Desk {
    /// Counts the static pools' claims. Call it before any round or pass is begun with this view.
    pub fn follow_replicas(&mut self, view: &View, now: Instant) {
        let mut known = std::mem::take(&mut self.static_pools.0);
        for (name, quota) in &view.quotas {
            let mut pool = known.remove(name).unwrap_or_else(Upkeep::new);
            pool.avoided.forget_after(Duration::ZERO, now);
            pool.launching.retain(|id, expected| {
                let phase = view.sites.get(id).or(self.unseen.get(id)).map(|site| site.node.phase);
                match phase {
                    Some(NodePhase::Launching) => {}
                    None | Some(NodePhase::Leaving) => {
                        let cause = self.failed_claims.cause(id);
                        if cause == FailureCause::InsufficientCapacity || cause.is_refusal() {
                            pool.avoided.fail(Avenue::of(&expected.node), now);
                        }
                        pool.failing_since.get_or_insert(expected.ordered_at);
                    }
                    Some(_) => pool.failing_since = None,
                }
                phase == Some(NodePhase::Launching)
            });

            let size = self.roll(name, view).size();
            pool.lacking = quota.replicas.min(quota.most_nodes).saturating_sub(size);
            pool.surplus = if quota.may_shrink { size.saturating_sub(quota.replicas) } else { 0 };
            let is_whole = pool.lacking == 0 && pool.surplus == 0 && pool.launching.is_empty();
            if is_whole || pool.generation != quota.generation {
                (pool.generation, pool.failing_since, pool.obstacle) = (quota.generation, None, None);
                pool.rounds.reset(&());
            }
            self.static_pools.0.insert(name.clone(), pool);
        }
    }

    /// The next pool that lacks nodes and may try. Finish it before beginning another, or a pass.
    pub fn begin_scale_up(&mut self, view: &View, now: Instant) -> Option<ScaleUp> {
        let (pool, count, avoided) = view.snapshot.static_pools.iter().find_map(|each| {
            let upkeep = self.static_pools.0.get_mut(&each.pool.name)?;
            let is_due = upkeep.lacking > 0 && upkeep.take_turn(now);
            is_due.then(|| (each.pool.clone(), upkeep.lacking, upkeep.avoided.keys().cloned().collect()))
        })?;
        let sites = Self::sites(&self.unseen, view);
        let nodes = sites.values().map(|site| site.node.clone()).collect();
        Some(ScaleUp {
            snapshot: Snapshot { nodes, ..view.snapshot.clone() },
            pool,
            count: count.min(MAX_PER_ROUND),
            avoided,
            known_sites: sites.into_keys().cloned().collect(),
        })
    }

    /// Returns the claims to create. They count as existing from here on.
    pub fn finish_scale_up(
        &mut self,
        ScaleUp { pool, known_sites, .. }: &ScaleUp,
        nodes: Vec<PlannedNode>,
        mut random: impl FnMut() -> u64,
        now: Instant,
    ) -> Vec<Order> {
        let Some(upkeep) = self.static_pools.0.get_mut(&pool.name) else { return Vec::new() };
        let mut orders = Vec::new();
        for node in nodes.into_iter().take(upkeep.lacking as usize) {
            let is_taken = |name: &SiteId| self.unseen.contains_key(name) || known_sites.contains(name);
            let name = orders::claim_name(&pool.name, &mut random, is_taken);
            let expected = Arc::new(expected_node(pool, &node.launch, &name));
            upkeep.launching.insert(name.clone(), Expected { node: expected, ordered_at: now });
            let order =
                Order { occasion: "as a replica of its NodePool".to_owned(), ..Order::new(name, node, 0) };
            self.unseen.insert(order.name.clone(), order.site(Some(pool)));
            orders.push(order);
        }
        upkeep.lacking -= orders.len() as u32;
        self.parking.cluster_changed();
        orders::assign_batches(&mut orders, random);
        orders
    }

    /// What held a scale-up back, unless that has been told already.
    pub fn news_of_obstacle(&mut self, scale_up: &ScaleUp, obstacle: Option<String>) -> Option<String> {
        let upkeep = self.static_pools.0.get_mut(scale_up.pool_name())?;
        let told = std::mem::replace(&mut upkeep.obstacle, obstacle.clone());
        obstacle.filter(|obstacle| told.as_ref() != Some(obstacle))
    }

    /// The next pool with too many nodes, and the claims to delete. `order` sorts its replicas, first to go first.
    pub fn begin_scale_down(
        &mut self,
        view: &View,
        order: impl FnOnce(Vec<&str>) -> Vec<String>,
        now: Instant,
    ) -> Option<(String, Vec<String>)> {
        let (name, surplus) = self.static_pools.0.iter_mut().find_map(|(name, pool)| {
            // A claim that is not seen yet would be the first to go, and cannot be named for it.
            let is_seen = || !self.unseen.values().any(|site| site.node.pool() == Some(name));
            (pool.surplus > 0 && is_seen() && pool.take_turn(now)).then(|| (name.clone(), pool.surplus))
        })?;
        let mut claims = order(self.roll(&name, view).replicas.into_iter().collect());
        claims.truncate(surplus as usize);
        claims.iter().for_each(|claim| self.static_pools.forget(claim));
        Some((name, claims))
    }

    /// Fails with the reason if these claims of a static pool may not get a successor now.
    pub(super) fn check_succession(
        &self,
        (pool, quota): (&str, &Quota),
        claims: &[SiteId],
        view: &View,
    ) -> Result<(), String> {
        let roll = self.roll(pool, view);
        if let Some(claim) = claims.iter().find(|claim| !roll.replicas.contains(&***claim)) {
            Err(format!("NodeClaim {claim} is leaving already, and its NodePool makes that good"))
        } else if roll.size() > quota.replicas {
            Err(format!("NodePool {pool} has more nodes than replicas"))
        } else if roll.peak > quota.most_nodes {
            Err(format!("NodePool {pool} has no room for a further node under its limit"))
        } else {
            Ok(())
        }
    }

    fn roll<'a>(&'a self, pool: &str, view: &'a View) -> Roll<'a> {
        // The watch may not show yet which move a claim was ordered for.
        let mut ordered_for = BTreeMap::new();
        for mark in view.moves.marks.values() {
            let replacements = self.moves.replacements_of(&mark.id).unwrap_or_default();
            ordered_for.extend(replacements.iter().map(|name| (name, &mark.id)));
        }
        let unseen = self.unseen.values().filter(|site| !view.sites.contains_key(&site.id));
        let own =
            view.sites.values().chain(unseen).filter(|site| site.has_claim && site.node.pool() == Some(pool));
        Roll::call(own.map(|site| {
            let launched_for = view.moves.replacements.get(&site.id).or(ordered_for.get(&site.id).copied());
            Entry {
                name: &site.id,
                is_leaving: site.is(NodePhase::Leaving),
                taken_by: view.moves.marks.get(&site.id).map(|mark| mark.id.as_str()),
                launched_for: launched_for.map(String::as_str),
            }
        }))
    }
}
