//! What a test can make happen to an instance, and its view of the interruption queue.

use std::time::Duration;

use anyhow::{Context, bail};
use jiff::Timestamp;

use super::account::Account;
use super::notices::MAINTENANCE_LEAD;
use super::{Cloud, Instance, Message, Notice, ScheduledEvent, StatusCheck};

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

    pub(crate) fn was_interrupted(&self, instance_id: &str) -> bool {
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
