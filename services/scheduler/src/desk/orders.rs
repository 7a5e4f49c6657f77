//! Claims that have been decided on, from the plan until the watch shows them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use itertools::Itertools;
use tenon_model::{Motive, Node, NodePhase, Pool, Resources};
use tenon_planner::{Launch, PlannedNode};

use super::{Desk, Site, SiteId};
use crate::planned_pods::PlannedPods;

/// A claim's name is the value of its seat taint, which is at most this long.
const MAX_NAME_LENGTH: usize = 63;
const SUFFIX_LENGTH: usize = 5;
/// Kubernetes' own alphabet for generated names. With no vowels, it spells no words.
const SUFFIX_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
/// All claims of a batch wait for one request to the cloud, and the first can launch before the last exists.
const MAX_BATCH: usize = 200;

/// A NodeClaim to create.
#[derive(Clone, Debug)]
pub struct Order {
    pub name: SiteId,
    pub launch: Arc<Launch>,
    pub requests: Resources,
    /// With none, the node is not held.
    pub seats: usize,
    pub batch: Batch,
    pub replaces: Option<Purpose>,
    /// The pods that it is for, in words. Empty for a move's replacement.
    pub occasion: String,
    /// Empty for a move's replacement too.
    pub planned_pods: PlannedPods,
}

/// The move that a claim is launched for.
#[derive(Clone, Debug)]
pub struct Purpose {
    pub id: Arc<str>,
    pub motive: Motive,
}

/// A claim's place among those that one request to the cloud launches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Batch {
    pub id: u128,
    pub count: usize,
    pub index: usize,
}

impl Order {
    pub(super) fn new(name: SiteId, node: PlannedNode, seats: usize) -> Self {
        Self {
            name,
            launch: node.launch,
            requests: node.requests,
            seats,
            batch: Batch::default(),
            replaces: None,
            occasion: String::new(),
            planned_pods: PlannedPods::default(),
        }
    }

    /// Stands in for the claim until the watch shows it.
    pub(super) fn site(&self, pool: Option<&Pool>) -> Site {
        let mut labels = self.launch.claim_labels.clone();
        for (key, requirement) in self.launch.requirements.iter() {
            if let Some(Ok(value)) = requirement.listed_values().map(|values| values.iter().exactly_one()) {
                labels.insert(key.to_owned(), value.clone());
            }
        }
        let node = Node {
            name: self.name.to_string(),
            phase: NodePhase::Launching,
            labels,
            taints: pool.map(|pool| pool.taints.clone()).unwrap_or_default(),
            capacity: self.launch.largest_capacity.clone(),
            price: self.launch.highest_price,
            allocatable: self.launch.allocatable.clone(),
            pending_reservation: self.launch.reservation.clone(),
            ..Node::default()
        };
        Site { id: self.name.clone(), node: Arc::new(node), has_claim: true, held: self.seats > 0 }
    }
}

/// `<pool>-<random>`. Choosing it here, and not in the API server, makes creation safe to repeat.
pub(super) fn claim_name(
    pool: &str,
    mut random: impl FnMut() -> u64,
    is_taken: impl Fn(&SiteId) -> bool,
) -> SiteId {
    let prefix = pool[..pool.floor_char_boundary(MAX_NAME_LENGTH - SUFFIX_LENGTH - 1)].trim_end_matches('.');
    loop {
        let letter = |_| char::from(SUFFIX_ALPHABET[random() as usize % SUFFIX_ALPHABET.len()]);
        let name = format!("{prefix}-{}", (0..SUFFIX_LENGTH).map(letter).collect::<String>()).into();
        if !is_taken(&name) {
            return name;
        }
    }
}

/// Gives the orders with equal launches one batch, and puts each batch's orders next to each other.
pub fn assign_batches(orders: &mut [Order], mut random: impl FnMut() -> u64) {
    let mut distinct = Vec::<Arc<Launch>>::new();
    let mut kinds = BTreeMap::new();
    for order in orders.iter() {
        let known =
            distinct.iter().position(|other| Arc::ptr_eq(other, &order.launch) || *other == order.launch);
        kinds.insert(order.name.clone(), known.unwrap_or(distinct.len()));
        distinct.extend(known.is_none().then(|| order.launch.clone()));
    }
    orders.sort_by_cached_key(|order| kinds[&order.name]);

    let alike = orders.chunk_by_mut(|a, b| kinds[&a.name] == kinds[&b.name]);
    for batch in alike.flat_map(|orders| orders.chunks_mut(MAX_BATCH)) {
        let (id, count) = (u128::from(random()) << 64 | u128::from(random()), batch.len());
        for (index, order) in batch.iter_mut().enumerate() {
            order.batch = Batch { id, count, index };
        }
    }
}

impl Desk {
    /// The view speaks for this claim from now on, also by leaving it out.
    pub fn claim_seen(&mut self, name: &str) {
        self.unseen.remove(name);
    }

    pub fn has_unseen(&self) -> bool {
        !self.unseen.is_empty()
    }

    pub fn is_unseen(&self, name: &str) -> bool {
        self.unseen.contains_key(name)
    }

    /// Forgets a claim that could not be created. Its waiters are planned again after a back-off.
    pub fn order_failed(&mut self, name: &str, reason: &str) {
        self.static_pools.never_created(name);
        if let Some((name, _)) = self.unseen.remove_entry(name) {
            self.failed_orders.insert(name, reason.into());
        }
    }

    /// Ends the doubt about the orders that a lapse cut across. Call it once none is on its way any more.
    pub fn settle_orders(&mut self, exists: impl Fn(&str) -> bool, now: Instant) {
        let mut lost = std::mem::take(&mut self.unseen);
        lost.retain(|name, _| !exists(name));
        let reason = Arc::<str>::from("the scheduler's Lease had lapsed");
        self.failed_orders.extend(lost.into_keys().map(|name| (name, reason.clone())));
        self.cancel_failed_bookings(now);
    }

    /// Thousands of orders can fail together, so they share one walk of the waiters.
    pub(super) fn cancel_failed_bookings(&mut self, now: Instant) {
        let failed = std::mem::take(&mut self.failed_orders);
        if failed.is_empty() {
            return;
        }
        for waiter in self.queue.waiters.values_mut() {
            if let Some(reason) = waiter.booking.as_ref().and_then(|booking| failed.get(&booking.site)) {
                (waiter.booking, waiter.launches) = (None, None);
                self.parking.back_off(&waiter.class, reason.clone(), now);
            }
        }
    }
}
