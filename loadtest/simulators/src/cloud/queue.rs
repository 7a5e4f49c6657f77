//! The interruption queue, and the record of all that was ever sent to it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::catalog::resource_id;

/// That of the queue in Karpenter's installation guide.
const RETENTION: Duration = Duration::from_secs(300);
/// One duplicate races the original, and one comes after it has been dealt with.
const DUPLICATES_AFTER: [Duration; 2] = [Duration::ZERO, Duration::from_secs(5)];

/// A message, and what has become of it.
#[derive(Clone, Debug)]
pub struct Message {
    pub id: String,
    pub body: Arc<str>,
    pub sent_at: Timestamp,
    pub receive_count: u32,
    pub first_received_at: Option<Timestamp>,
    /// Stays `None` for a message that expired.
    pub deleted_at: Option<Timestamp>,
}

#[derive(Default)]
pub(super) struct Queue {
    pub duplicates: bool,
    sent: Vec<Message>,
    /// When each message that is still queued can next be received, by position in `sent`.
    visible_at: BTreeMap<usize, Timestamp>,
}

impl Queue {
    pub fn sent(&self) -> &[Message] {
        &self.sent
    }

    pub fn depth(&self) -> usize {
        self.visible_at.len()
    }

    pub fn send(&mut self, body: &str, now: Timestamp) -> Message {
        let position = self.sent.len();
        let message = Message {
            id: resource_id("message", position),
            body: body.into(),
            sent_at: now,
            receive_count: 0,
            first_received_at: None,
            deleted_at: None,
        };
        self.visible_at.insert(position, now);
        self.sent.push(message.clone());
        if self.duplicates {
            for delay in DUPLICATES_AFTER {
                self.visible_at.insert(self.sent.len(), now + delay);
                self.sent.push(message.clone());
            }
        }
        message
    }

    /// From when a message can be received. It may be in the past.
    pub fn next_visible(&self, now: Timestamp) -> Option<Timestamp> {
        let times = || self.visible_at.values().copied();
        times().find(|time| *time <= now).or_else(|| times().min())
    }

    /// Returns messages with their receipt handles.
    pub fn receive(&mut self, most: usize, hide_for: Duration, now: Timestamp) -> Vec<(String, Message)> {
        let visible = self.visible_at.iter_mut().filter(|(_, visible_at)| **visible_at <= now);
        let mut received = Vec::new();
        for (position, visible_at) in visible.take(most) {
            *visible_at = now + hide_for;
            let message = &mut self.sent[*position];
            message.receive_count += 1;
            message.first_received_at.get_or_insert(now);
            received.push((format!("{position}/{}", message.receive_count), message.clone()));
        }
        received
    }

    /// Returns `None` for a handle that was never issued. An outdated one succeeds and deletes nothing, which
    /// is the least that SQS promises.
    pub fn delete(&mut self, handle: &str, now: Timestamp) -> Option<()> {
        let (position, receipt) = handle.split_once('/')?;
        let (position, receipt): (usize, u32) = (position.parse().ok()?, receipt.parse().ok()?);
        let message =
            self.sent.get_mut(position).filter(|message| (1..=message.receive_count).contains(&receipt))?;
        if receipt == message.receive_count && self.visible_at.remove(&position).is_some() {
            message.deleted_at = Some(now);
        }
        Some(())
    }

    pub fn expire(&mut self, now: Timestamp) {
        while let Some(oldest) = self.visible_at.first_entry()
            && self.sent[*oldest.key()].sent_at + RETENTION <= now
        {
            oldest.remove();
        }
    }
}
