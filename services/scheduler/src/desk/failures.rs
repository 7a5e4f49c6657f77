//! What a waiter does next when its claim has failed. That depends only on the cause that the claim records.

use std::collections::BTreeMap;
use std::time::Instant;

use tenon_cluster::{ClaimFailure, FailureCause};
use tenon_model::NodePhase;

use super::detours::Detours;
use super::ledger::Booking;
use super::parking::Parking;
use super::queue::Waiter;
use super::{Desk, SiteId, View};

/// The claims that are being deleted for a failure, each with its pool, until their waiters have been dealt with.
#[derive(Default)]
pub(super) struct FailedClaims(BTreeMap<SiteId, (String, ClaimFailure)>);

impl FailedClaims {
    pub fn cause(&self, claim: &str) -> FailureCause {
        self.0.get(claim).map_or(FailureCause::Deleted, |(_, failure)| failure.cause)
    }

    /// Keeps those whose deletion the view does not show yet, as during a relist.
    pub fn forget_shown(&mut self, view: &View) {
        self.0.retain(|id, _| view.sites.get(id).is_some_and(|site| !site.is(NodePhase::Leaving)));
    }

    /// Decides where and when a waiter tries again, now that this booking has been cancelled.
    pub fn plan_retry(
        &self,
        waiter: &mut Waiter,
        Booking { site, attempt, .. }: Booking,
        detours: &mut Detours,
        parking: &mut Parking,
        now: Instant,
    ) {
        let deleted = ClaimFailure::deleted();
        let (pool, failure) = match (self.0.get(&site), &attempt) {
            (Some((pool, failure)), _) => (pool.as_str(), failure),
            (None, Some(attempt)) => (attempt.avenue.pool(), &deleted),
            // The pod only lost its place on a node.
            (None, None) => return,
        };
        let reason = || format!("{pool}: the last NodeClaim for it failed ({failure})").into();
        let class = &waiter.class;
        match (failure.cause, &attempt) {
            // The offerings that failed are excluded, so the next launch asks for others and need not wait.
            (FailureCause::InsufficientCapacity, Some(attempt)) => detours.sold_out(class, attempt, now),
            (FailureCause::QuotaExceeded, Some(attempt)) => detours.over_quota(class, attempt, now),
            (cause, Some(attempt)) if cause.is_refusal() => {
                if parking.back_off_after_refusal(class, reason(), attempt.began_at, now) > 1 {
                    detours.refused_again(class, attempt);
                }
            }
            // The rest say nothing about any offering, so the same ones are tried again.
            (FailureCause::NodeClassNotReady | FailureCause::Drifted, _) => {
                return parking.until_pool_is_ready(class, reason(), pool, now);
            }
            _ => return parking.back_off(class, reason(), now),
        }
        if let Some(launches) = &mut waiter.launches {
            launches.last_refused_at = Some(now);
        }
    }
}

impl Desk {
    /// Call it when the watch shows a claim's deletion, before the next view.
    pub fn claim_deleted(&mut self, name: &str, pool: &str, failure: ClaimFailure) {
        if failure.cause != FailureCause::Deleted {
            self.failed_claims.0.insert(name.into(), (pool.to_owned(), failure));
        }
    }
}
