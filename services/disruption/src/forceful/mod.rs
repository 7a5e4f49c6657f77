//! Expiry and repair, which delete a claim with no budget and no replacement launched first.
//!
//! They have watches of their own, so that no search for moves delays them. Only the leader acts.

mod decide;
mod enforce;
mod expiry;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use futures::{Stream, StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, NodeStatus};
use kube::core::DeserializeGuard;
use kube::runtime::reflector::{self, Store};
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Resource};
use tenon_cluster::{Ownership, watch_claims, watch_nodes};
use tenon_crds::{NodeClaim, NodePool};
use tenon_runtime::{Leadership, Runtime, Service};

use self::decide::{Scene, Verdict};
pub use self::enforce::DisruptedClaims;
use self::enforce::Enforcer;
use self::expiry::ExpiryRules;

const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
/// A round walks every claim, which each second would take a hundredth of a core at thousands of nodes.
const INTERVAL_PER_CLAIM: Duration = Duration::from_millis(2);
const LONGEST_INTERVAL: Duration = Duration::from_secs(10);
const INTERVAL_AFTER_FAILURE: Duration = Duration::from_secs(10);
/// A hold concerns much of a pool, and lasts.
const HOLD_REMINDER_INTERVAL: Duration = Duration::from_secs(60);
const CONCURRENT_WRITES: usize = 16;

pub fn start(runtime: &Runtime, leadership: Leadership, ownership: Ownership, disrupted: DisruptedClaims) {
    let client = runtime.client();
    // No decision reads the bulk of these objects.
    let claims = watch_claims(&client).map(|event| {
        event.modify(|claim| {
            if let Ok(claim) = &mut claim.0 {
                claim.spec.requirements = Vec::new();
            }
        })
    });
    let nodes = watch_nodes(&client).map(|event| {
        event.modify(|node| {
            node.status = node
                .status
                .take()
                .map(|status| NodeStatus { conditions: status.conditions, ..NodeStatus::default() });
        })
    });
    let watched = Watched {
        ownership,
        pools: mirror(runtime, tenon_runtime::watch(Api::all(client), Config::default())),
        claims: mirror(runtime, claims),
        nodes: mirror(runtime, nodes),
    };
    runtime.spawn(
        "expiry and repair",
        watched.enforce(Enforcer { runtime: runtime.clone(), leadership, disrupted }),
    );
}

fn mirror<K>(runtime: &Runtime, events: impl Stream<Item = Event<K>> + Send + 'static) -> Store<K>
where
    K: Resource<DynamicType = ()> + Clone + Send + Sync + 'static,
{
    let (store, mut writer) = reflector::store();
    let mirroring = events.for_each(move |event| {
        writer.apply_watcher_event(&event);
        std::future::ready(())
    });
    runtime.spawn("watch for expiry and repair", mirroring);
    store
}

/// Otherwise deleted claims would add up, and all be drained when the missing service returns.
fn can_replace_nodes(runtime: &Runtime) -> bool {
    let members = runtime.members().borrow().clone();
    [Service::Launcher, Service::Scheduler].into_iter().all(|service| members.of(service).next().is_some())
}

struct Watched {
    ownership: Ownership,
    pools: Store<DeserializeGuard<NodePool>>,
    claims: Store<DeserializeGuard<NodeClaim>>,
    nodes: Store<Node>,
}

impl Watched {
    async fn enforce(self, enforcer: Enforcer) {
        let listed = tokio::try_join!(
            self.pools.wait_until_ready(),
            self.claims.wait_until_ready(),
            self.nodes.wait_until_ready()
        );
        if listed.is_err() {
            return;
        }
        let (mut next_reminder, mut terms) = (Instant::now(), enforcer.leadership.terms());
        let mut expiry = None;
        loop {
            // Also a Lease that lapsed and came back between two rounds was a break.
            let has_lapsed = terms.has_changed().unwrap_or(true) || enforcer.leadership.term().is_none();
            if has_lapsed || !can_replace_nodes(&enforcer.runtime) {
                terms.mark_unchanged();
                expiry = None;
            }
            let claims = u32::try_from(self.claims.len()).unwrap_or(u32::MAX);
            let mut pause = (INTERVAL_PER_CLAIM * claims).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
            if enforcer.leadership.term().is_some() {
                let expiry = expiry.get_or_insert_with(|| ExpiryRules::new(Timestamp::now()));
                if let Err(error) = self.round(&enforcer, expiry, &mut next_reminder).await {
                    tracing::warn!(error = format!("{error:#}"), "will try again");
                    pause = INTERVAL_AFTER_FAILURE;
                }
            }
            tokio::time::sleep(pause).await;
        }
    }

    /// Carries out every decision, even if some fail, and returns one of the errors.
    async fn round(
        &self,
        enforcer: &Enforcer,
        expiry: &mut ExpiryRules,
        next_reminder: &mut Instant,
    ) -> anyhow::Result<()> {
        let (claims, nodes) = (self.claims.state(), self.nodes.state());
        let pools = self.pools.state();
        // Another controller's pool has no budget for a claim of Tenon's.
        let own =
            pools.iter().filter(|pool| pool.0.as_ref().ok().is_none_or(|pool| self.ownership.owns(pool)));
        expiry.observe(own.map(AsRef::as_ref), Timestamp::now());
        let scene = Scene {
            claims: claims.iter().filter_map(|claim| self.ownership.own(claim)).collect(),
            nodes: nodes.iter().map(AsRef::as_ref).collect(),
            expiry,
            repairs: enforcer.runtime.feature_gates().node_repair,
        };
        let mut decisions = decide::decide(&scene, Timestamp::now());
        let is_hold = |verdict: &Verdict| matches!(verdict, Verdict::HoldRepair(..));
        if Instant::now() < *next_reminder {
            decisions.retain(|decision| !is_hold(&decision.verdict));
        } else if decisions.iter().any(|decision| is_hold(&decision.verdict)) {
            *next_reminder = Instant::now() + HOLD_REMINDER_INTERVAL;
        }
        let writes: Vec<_> = decisions.iter().map(|decision| enforcer.carry_out(decision)).collect();
        let results: Vec<_> = stream::iter(writes).buffer_unordered(CONCURRENT_WRITES).collect().await;
        results.into_iter().collect()
    }
}
