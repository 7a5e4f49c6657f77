//! Books pending pods where the previous leader had planned them.
//!
//! Planned afresh, they would not pack into the nodes that were bought for them, and more would be bought.

use std::collections::{BTreeMap, VecDeque};

use itertools::Itertools;
use tenon_model::NodePhase;

use super::queue::WaiterId;
use super::{Desk, SiteId, View};
use crate::planned_pods::{RecordedPlan, ShapeDigest};

impl Desk {
    /// `plans` are by the name of the claim. Call it once the pods that have a seat are booked.
    pub fn recover_plans(&mut self, view: &View, plans: &BTreeMap<String, RecordedPlan>) {
        let mut unbooked = BTreeMap::<ShapeDigest, VecDeque<WaiterId>>::new();
        let mut booked = BTreeMap::<SiteId, Vec<ShapeDigest>>::new();
        let mut digests = BTreeMap::new();
        let pods = self.queue.waiters.iter().filter(|(id, _)| id.is_pod());
        for (id, pod) in pods.sorted_by_key(|(_, pod)| pod.created_at) {
            let digest = *digests.entry(&pod.class).or_insert_with(|| ShapeDigest::of(pod.shape()));
            match &pod.booking {
                Some(booking) => booked.entry(booking.site.clone()).or_default().push(digest),
                None => unbooked.entry(digest).or_default().push_back(id.clone()),
            }
        }

        for (claim, plan) in plans.iter().sorted_by_key(|(_, plan)| plan.created_at) {
            let Some(site) = view.sites.get(claim.as_str()).filter(|site| !site.is(NodePhase::Leaving))
            else {
                continue;
            };
            if !plan.pods.iter().any(|(digest, _)| unbooked.contains_key(&digest)) {
                continue;
            }
            let mut missing = plan.pods.clone();
            for resident in &site.node.residents {
                missing.subtract(ShapeDigest::of(&resident.shape), resident.count);
            }
            for &digest in booked.get(&site.id).into_iter().flatten() {
                missing.subtract(digest, 1);
            }

            for (digest, count) in missing.iter() {
                let Some(oldest_first) = unbooked.get_mut(&digest) else { continue };
                for _ in 0..count {
                    let pod = oldest_first.front().and_then(|id| Some((id, self.queue.waiters.get_mut(id)?)));
                    // A pod that is younger than the claim was not in its plan.
                    let Some((id, pod)) = pod.filter(|(_, pod)| pod.created_at <= plan.created_at) else {
                        break;
                    };
                    pod.booking = Some(self.holds.book(id, pod, site, &view.seats));
                    oldest_first.pop_front();
                }
            }
        }
    }
}
