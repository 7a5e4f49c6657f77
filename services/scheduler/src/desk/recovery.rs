//! Books pending pods where the previous leader had planned them.
//!
//! Planned afresh, they would not pack into the nodes that were bought for them, and more would be bought.

use std::collections::{BTreeMap, VecDeque};

use itertools::Itertools;
use tenon_model::NodePhase;

use super::queue::{Waiter, WaiterId};
use super::{Desk, View};
use crate::planned_pods::{RecordedPlan, ShapeDigest};

impl Desk {
    /// `plans` are by the name of the claim. Call it before each pass, once the pods that have a seat are booked: the
    /// pods of a dead batcher's shard may arrive well after the takeover. Each pod is looked at once.
    pub fn recover_plans(&mut self, view: &View, plans: &BTreeMap<String, RecordedPlan>) {
        let arrivals = std::mem::take(&mut self.queue.arrivals);
        let waiters = &mut self.queue.waiters;
        let unbooked = arrivals.iter().filter_map(|id| Some((id, waiters.get(id)?)));
        let unbooked = unbooked.filter(|(_, pod)| pod.booking.is_none());
        let unbooked = unbooked.sorted_by_key(|(_, pod)| pod.created_at).collect_vec();
        let Some(oldest) = unbooked.first().map(|(_, pod)| pod.created_at) else { return };

        // A pod that is younger than a claim was not in its plan.
        let plans = plans.iter().filter(|(_, plan)| oldest <= plan.created_at);
        let plans = plans.filter_map(|(claim, plan)| Some((view.sites.get(claim.as_str())?, plan)));
        let plans = plans.filter(|(site, _)| !site.is(NodePhase::Leaving));
        let plans = plans.sorted_by_key(|(_, plan)| plan.created_at).collect_vec();
        if plans.is_empty() {
            return;
        }

        let mut digests = BTreeMap::new();
        let mut digest_of =
            |pod: &Waiter| *digests.entry(pod.class.clone()).or_insert_with(|| ShapeDigest::of(pod.shape()));
        let mut candidates = BTreeMap::<ShapeDigest, VecDeque<&WaiterId>>::new();
        for (id, pod) in unbooked {
            candidates.entry(digest_of(pod)).or_default().push_back(id);
        }
        let booked =
            waiters.values().filter_map(|pod| Some((pod.booking.as_ref()?.site.clone(), digest_of(pod))));
        let booked = booked.into_group_map();

        for (site, plan) in plans {
            let mut missing = plan.pods.clone();
            for resident in &site.node.residents {
                missing.subtract(ShapeDigest::of(&resident.shape), resident.count);
            }
            for &digest in booked.get(&site.id).into_iter().flatten() {
                missing.subtract(digest, 1);
            }

            for (digest, count) in missing.iter() {
                let Some(oldest_first) = candidates.get_mut(&digest) else { continue };
                for _ in 0..count {
                    let next = oldest_first.front().and_then(|&id| Some((id, waiters.get_mut(id)?)));
                    let Some((id, pod)) = next.filter(|(_, pod)| pod.created_at <= plan.created_at) else {
                        break;
                    };
                    pod.booking = Some(self.holds.book(id, pod, site, &view.seats));
                    oldest_first.pop_front();
                }
            }
        }
    }
}
