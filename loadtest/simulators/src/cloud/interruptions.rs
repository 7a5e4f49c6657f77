//! What a test can make happen to an instance, and its view of the interruption queue.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use super::account::Account;
use super::notices::MAINTENANCE_LEAD;
use super::{
    CapacityType, Cloud, Instance, Message, Notice, Refusal, RefusalId, ScheduledEvent, StatusCheck,
};

impl Cloud {
    /// Queues any text, such as junk or the body of an earlier message.
    pub fn send_message(&self, body: &str) -> Message {
        self.server.with_account(|account, now| account.queue.send(body, now))
    }

    /// Queues an event, and does nothing to the instance, which need not exist.
    pub fn send_notice(&self, instance_id: &str, notice: Notice) -> Message {
        self.server.with_account(|account, now| account.announce(instance_id, notice, now))
    }

    /// Every message ever sent, oldest first.
    pub fn messages(&self) -> Vec<Message> {
        self.server.with_account(|account, _| account.queue.sent().to_vec())
    }

    /// How many messages are neither deleted nor expired. This includes those that a consumer holds.
    pub fn queue_depth(&self) -> usize {
        self.server.with_account(|account, _| account.queue.depth())
    }

    /// Queues the warning for an instance that is spot, in a capacity block or in an interruptible reservation,
    /// and reclaims the instance after the settings' `reclaim_after`.
    pub fn interrupt(&self, instance_id: &str) -> anyhow::Result<Message> {
        self.server.with_account(|account, now| account.interrupt(instance_id, now))
    }

    /// Interrupts a share of the spot instances, and returns the ids of those that the seed has picked.
    pub fn interrupt_share(&self, share: f64, seed: u64) -> anyhow::Result<HashSet<String>> {
        let mut ids = self.live_ids(|instance| instance.capacity_type == CapacityType::Spot);
        ensure!(!ids.is_empty(), "no spot instance runs");
        ids.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(seed));
        ids.truncate((ids.len() as f64 * share).ceil() as usize);
        // One that has ended in this very moment needs no warning.
        Ok(ids.into_iter().filter(|id| self.interrupt(id).is_ok()).collect())
    }

    /// Ends a zone's instances without warning, and refuses launches there. Does neither if none runs there.
    pub fn lose_zone(&self, zone: &str) -> anyhow::Result<(HashSet<String>, RefusalId)> {
        let inside = || self.live_ids(|instance| instance.zone.name == zone);
        ensure!(!inside().is_empty(), "no instance runs in {zone}");
        let refusal = self.refuse_capacity(Refusal { zone: Some(zone.to_owned()), ..Refusal::default() });
        Ok((inside().into_iter().filter(|id| self.terminate_instance(id).is_ok()).collect(), refusal))
    }

    /// Of the pending and running instances that match, oldest first.
    pub fn live_ids(&self, matches: impl Fn(&Instance) -> bool) -> Vec<String> {
        self.live_instances().into_iter().filter(matches).map(|instance| instance.id).collect()
    }

    pub fn was_interrupted(&self, instance_id: &str) -> bool {
        self.server.with_account(|account, _| account.interrupted.contains(instance_id))
    }

    /// Stops an instance, as someone else in the account might.
    pub fn stop_instance(&self, instance_id: &str) -> anyhow::Result<()> {
        self.server.with_account(|account, now| {
            account.live_instance(instance_id)?;
            account.instances.stop(instance_id, now + account.settings.shutting_down_for);
            Ok(())
        })
    }

    /// Terminates an instance without warning, as someone else in the account might.
    pub fn terminate_instance(&self, instance_id: &str) -> anyhow::Result<()> {
        self.server.with_account(|account, now| {
            account.instances.get(instance_id).with_context(|| format!("no instance {instance_id}"))?;
            account.instances.shut_down(instance_id, now + account.settings.shutting_down_for);
            Ok(())
        })
    }

    /// Makes `DescribeInstanceStatus` report a check that began to fail `ago`.
    pub fn fail_status_check(
        &self,
        instance_id: &str,
        check: StatusCheck,
        ago: Duration,
    ) -> anyhow::Result<()> {
        self.server.with_account(|account, now| {
            account.live_instance(instance_id)?;
            let health = account.health.entry(instance_id.to_owned()).or_default();
            health.failed_since.insert(check, now.checked_sub(ago)?);
            Ok(())
        })
    }

    /// Makes `DescribeInstanceStatus` list an event. [`Notice::ScheduledChange`] is its counterpart in the queue.
    pub fn schedule_event(&self, instance_id: &str, event: ScheduledEvent) -> anyhow::Result<()> {
        self.server.with_account(|account, now| {
            account.live_instance(instance_id)?;
            let health = account.health.entry(instance_id.to_owned()).or_default();
            health.events.push((event, now + MAINTENANCE_LEAD));
            Ok(())
        })
    }

    /// Makes all of an instance's checks pass again, and drops its events.
    pub fn restore_health(&self, instance_id: &str) {
        self.server.with_account(|account, _| account.health.remove(instance_id));
    }
}

impl Account {
    pub fn interrupt(&mut self, instance_id: &str, now: Timestamp) -> anyhow::Result<Message> {
        let instance = self.live_instance(instance_id)?;
        let notice = match instance.lifecycle {
            Some("spot") => Notice::SpotInterruption,
            Some(_) => Notice::ReservationInterruption,
            None => bail!("EC2 does not interrupt the on-demand instance {instance_id}"),
        };
        self.interrupted.insert(instance_id.to_owned());
        self.instances.reclaim(instance_id, now + self.settings.reclaim_after);
        Ok(self.announce(instance_id, notice, now))
    }

    fn live_instance(&self, id: &str) -> anyhow::Result<&Instance> {
        let instance = self.instances.get(id).filter(|instance| instance.state.is_live());
        instance.with_context(|| format!("no pending or running instance {id}"))
    }
}
