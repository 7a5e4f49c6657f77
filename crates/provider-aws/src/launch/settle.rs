//! Finding out what a launch has brought, whichever replica made it and whatever became of its answer.

use std::sync::Arc;

use jiff::Timestamp;
use tenon_provider::{Error, LaunchOutcome};
use tokio::time::Instant;

use super::Launch;
use super::choice::Choice;
use super::fleet::Answer;
use super::refusals::{self, Refusals, capacity_errors, whole_zone};
use crate::instances::Placed;
use crate::pacing::INSTANCES_LAUNCHED;
use crate::provider::VISIBILITY_DELAY;

/// How far a launch has come, as far as this replica knows.
#[derive(Debug, Clone)]
pub enum Progress {
    /// This many fleets came back empty from throttling. EC2 would repeat that answer, so the next one needs
    /// another token. Every replica walks the same tokens, and so stops at the one fleet that has instances.
    Throttled(u32),
    /// EC2 has known the token at least since then, and has not said what it launched for it.
    Unsettled(Instant),
    Filled(Fill),
}

#[derive(Debug, Clone, Default)]
pub struct Fill {
    pub placed: Vec<Placed>,
    /// All but its instances.
    pub outcome: LaunchOutcome,
}

impl From<Vec<Placed>> for Fill {
    fn from(placed: Vec<Placed>) -> Self {
        Self { placed, ..Self::default() }
    }
}

impl From<LaunchOutcome> for Fill {
    fn from(outcome: LaunchOutcome) -> Self {
        Self { outcome, ..Self::default() }
    }
}

impl Launch<'_> {
    pub(super) async fn settle(&self) -> Result<Fill, Error> {
        let round = match self.provider.launches.get(&self.request.launch_id) {
            Some(Progress::Filled(fill)) => return self.with_partitions(fill).await,
            Some(Progress::Unsettled(since)) => return self.wait_for_lookups(since).await,
            Some(Progress::Throttled(round)) => round,
            None => 0,
        };
        match Box::pin(self.create_fleet(round)).await {
            Ok(fill) => self.with_partitions(fill).await,
            Err(Error::LaunchUnsettled { .. }) => {
                let now = Instant::now();
                self.record(Progress::Unsettled(now));
                self.wait_for_lookups(now).await
            }
            // Neither rules out that an earlier call got further.
            Err(error @ (Error::ClassNotReady { .. } | Error::Unlaunchable { .. })) => {
                match (self.earlier_instances(self.request.count as usize).await?, self.shifted_zones()) {
                    (Some(placed), _) => Ok(placed.into()),
                    (None, shifted) if matches!(error, Error::Unlaunchable { .. }) && !shifted.is_empty() => {
                        Ok(LaunchOutcome { capacity_errors: shifted, ..LaunchOutcome::default() }.into())
                    }
                    (None, _) => Err(error),
                }
            }
            Err(error) => Err(error),
        }
    }

    pub(super) async fn conclude(
        &self,
        answer: Answer,
        choice: &Choice<'_>,
        round: u32,
    ) -> Result<Fill, Error> {
        let Answer { placed, failures } = answer;
        let count = self.request.count as usize;
        // The answer to a repeated request might keep its errors and not its instances.
        if placed.is_empty()
            && let Some(earlier) = self.earlier_instances(count).await?
        {
            return Ok(earlier.into());
        }
        let mut refusals =
            refusals::sort(failures, choice, self.siting.is_confined(), &self.inventory.machines);
        self.avoid_full_subnets(&mut refusals);
        let Refusals { for_all, for_class, mut full_subnets, throttling, faults } = refusals;
        let throttled = throttling.is_some() && placed.len() < count;
        if throttled {
            self.provider.account.pacer.exhaust(INSTANCES_LAUNCHED);
        }
        let is_blank =
            placed.is_empty() && for_all.is_empty() && for_class.is_empty() && full_subnets.is_empty();
        if let Some(throttling) = throttling.filter(|_| is_blank) {
            self.record(Progress::Throttled(round + 1));
            return Err(Error::Throttled { operation: "CreateFleet", source: Arc::new(throttling) });
        }
        if let Some(fault) = faults.first() {
            // EC2 would give this answer again for as long as it remembers the token.
            if is_blank {
                return Err(self.unlaunchable(fault.to_string()));
            }
            tracing::warn!(launch = self.request.launch_id, %fault, "EC2 could not use part of a fleet");
        }
        let outcome = LaunchOutcome {
            instances: Vec::new(),
            capacity_errors: capacity_errors(for_all),
            class_errors: capacity_errors(for_class),
            setback: full_subnets.pop_first().map(|(_, error)| error.to_string()),
            throttled,
        };
        let fill = Fill { placed, outcome };
        self.record(Progress::Filled(fill.clone()));
        Ok(fill)
    }

    /// The next launch takes another subnet of the zone. The class loses the zone only if it has none left.
    fn avoid_full_subnets(&self, Refusals { full_subnets, for_class, .. }: &mut Refusals) {
        let (addresses, subnets) = (&self.provider.lookups.addresses, &self.status.subnets);
        full_subnets.keys().for_each(|id| addresses.exhaust(id));
        for subnet in subnets {
            let mut in_zone = subnets.iter().filter(|other| other.zone == subnet.zone);
            if let Some(error) = full_subnets.get(&subnet.id)
                && in_zone.all(|other| addresses.is_exhausted(&other.id))
            {
                for_class.insert(whole_zone(&subnet.zone), error.clone());
            }
        }
    }

    /// Once lookups have had their time and still show nothing, the earlier call launched nothing.
    async fn wait_for_lookups(&self, since: Instant) -> Result<Fill, Error> {
        let had_their_time = since.elapsed() >= VISIBILITY_DELAY;
        match self.earlier_instances(self.request.count as usize).await? {
            Some(placed) => Ok(placed.into()),
            None if had_their_time => {
                let setback = Some("an earlier attempt at the launch got no instances".to_owned());
                Ok(LaunchOutcome { setback, ..LaunchOutcome::default() }.into())
            }
            None => Err(self.unsettled()),
        }
    }

    /// Waits until lookups show which partitions EC2 chose, since a node must have its label when it registers.
    async fn with_partitions(&self, fill: Fill) -> Result<Fill, Error> {
        if self.model.circumstances.partitions() == 0
            || self.siting.partition.is_some()
            || fill.placed.is_empty()
        {
            return Ok(fill);
        }
        let placed = self.earlier_instances(fill.placed.len()).await?.ok_or_else(|| self.unsettled())?;
        Ok(Fill { placed, ..fill })
    }

    /// `None` if lookups show none. While they may still be showing only some, it is too early to say which
    /// instance is whose.
    async fn earlier_instances(&self, expected: usize) -> Result<Option<Vec<Placed>>, Error> {
        let found = self.provider.instances.of_launch(&self.request.launch_id).await?;
        let Some(launched_at) = found.iter().map(|instance| instance.launched_at).max() else {
            return Ok(None);
        };
        if found.len() < expected && launched_at > Timestamp::now() - VISIBILITY_DELAY {
            return Err(self.unsettled());
        }
        Ok(Some(found.into_iter().map(|instance| instance.placed).collect()))
    }

    fn record(&self, progress: Progress) {
        self.provider.launches.put(&self.request.launch_id, progress);
    }

    fn unsettled(&self) -> Error {
        Error::LaunchUnsettled { launch_id: self.request.launch_id.clone() }
    }
}
