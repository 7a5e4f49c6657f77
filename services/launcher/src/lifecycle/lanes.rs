//! The queues in which one provider's jobs wait.

use std::sync::Arc;
use std::time::Duration;

use tenon_backoff::Delays;

use crate::queue::Queue;
use crate::world::World;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    /// Keyed by launch id.
    Launch,
    /// Keyed by claim, as are the next three.
    Join,
    Terminate,
    Tag,
    PodEvents,
    /// Keyed by Node.
    Unclaimed,
}

impl Lane {
    /// In the order of their declaration.
    pub const ALL: [Self; 6] =
        [Self::Launch, Self::Join, Self::Terminate, Self::Tag, Self::PodEvents, Self::Unclaimed];

    fn queue(self) -> Queue {
        let brisk = Delays { first: Duration::from_millis(100), max: Duration::from_secs(10) };
        let patient = Delays::from_secs(1, 60);
        match self {
            Self::Launch => Queue::new(32, patient),
            Self::Join | Self::Terminate => Queue::new(64, brisk),
            Self::Unclaimed => Queue::new(8, brisk),
            // Nothing waits for these, so they leave the rate limits to the others.
            Self::Tag | Self::PodEvents => Queue::new(4, patient),
        }
    }
}

/// Each provider has its own lanes, so one that hangs uses up only its own runs.
pub struct Track {
    pub world: Arc<World>,
    queues: [Queue; Lane::ALL.len()],
}

impl Track {
    pub fn new(world: Arc<World>) -> Self {
        Self { world, queues: Lane::ALL.map(Lane::queue) }
    }

    pub fn queue(&mut self, lane: Lane) -> &mut Queue {
        &mut self.queues[lane as usize]
    }

    pub fn is_running(&self, lane: Lane, key: &str) -> bool {
        self.queues[lane as usize].is_running(key)
    }
}
