//! Never two autoscalers: Tenon stands still while anything else holds Karpenter's Lease.

use tokio::time::Instant;

use crate::election::HOLDER_PREFIX;
use crate::leases::{Leases, holder};

/// False in shadow mode, while another autoscaler leads in any namespace, and until it is known that none does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MayAct(pub bool);

/// Judges by the leader Leases of all namespaces.
pub(crate) fn may_act(leaders: &Leases, now: Instant) -> MayAct {
    MayAct(leaders.listed() && rival(leaders, now).is_none())
}

pub(crate) fn rival(leaders: &Leases, now: Instant) -> Option<&str> {
    leaders.live(now).filter_map(holder).find(|holder| !holder.starts_with(HOLDER_PREFIX))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use kube::runtime::watcher::Event;

    use super::*;
    use crate::leases::tests::lease;

    #[test]
    fn tenon_acts_only_when_it_knows_of_no_rival() {
        let (mut leaders, now) = (Leases::default(), Instant::now());
        assert!(!may_act(&leaders, now).0, "nothing is known yet");

        leaders.apply(Event::InitDone, now);
        assert!(may_act(&leaders, now).0, "there is no holder");

        leaders.apply(Event::Apply(lease("tenon", "tenon/a", 0)), now);
        assert!(may_act(&leaders, now).0, "Tenon leads");

        leaders.apply(Event::Apply(lease("kube-system", "karpenter-0_1", 0)), now);
        assert!(!may_act(&leaders, now).0, "Karpenter leads elsewhere");
        assert!(may_act(&leaders, now + Duration::from_secs(15)).0, "Karpenter died with the Lease");

        leaders.apply(Event::Apply(lease("kube-system", "", 1)), now);
        assert!(may_act(&leaders, now).0, "Karpenter released the Lease");
    }
}
