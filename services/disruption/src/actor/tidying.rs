//! Runs the chores that are due, at a pace.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use actix::Context;

use super::{Disruptor, WORK_TIMEOUT};
use crate::chores::{self, Chore, ChoreKey, Marks};

/// Thousands of marks may be due at once, and moves share the client's rate limit with them.
const CONCURRENT_CHORES: usize = 32;
/// Time for the watch to show a write, before the chore is taken to be still due.
const REST: Duration = Duration::from_secs(1);
/// After a failure, and for a condition that nothing waits for: a watch that lags would have it read over and over.
const LONG_REST: Duration = Duration::from_secs(10);

pub(super) struct Tidying {
    /// Whether there may be any chores.
    pub is_due: bool,
    pub marks: Marks,
    /// Until when each is not run again. `None` while it runs.
    recent: BTreeMap<ChoreKey, Option<Instant>>,
}

impl Tidying {
    pub fn new() -> Self {
        Self { is_due: true, marks: Marks::default(), recent: BTreeMap::new() }
    }
}

impl Disruptor {
    pub(super) fn tidy(&mut self, context: &mut Context<Self>) {
        let Some(reign) = self.reign.as_mut().filter(|reign| reign.tidying.is_due) else { return };
        let (Tidying { is_due, marks, recent }, now) = (&mut reign.tidying, Instant::now());
        recent.retain(|_, until| until.is_none_or(|until| now < until));
        let free = CONCURRENT_CHORES.saturating_sub(recent.values().filter(|until| until.is_none()).count());

        let moves = reign.moves.keys().map(String::as_str).collect();
        let mut due = chores::due(&self.cluster.objects, &moves, &reign.standings, marks).peekable();
        *is_due = due.peek().is_some() || !recent.is_empty();
        let chores: Vec<Chore> = due.filter(|chore| !recent.contains_key(&chore.key())).take(free).collect();
        recent.extend(chores.iter().map(|chore| (chore.key(), None)));

        let writer = reign.writer.clone();
        for chore in chores {
            let (writer, key) = (writer.clone(), chore.key());
            let rest = if matches!(chore, Chore::MarkConsolidatable { .. }) { LONG_REST } else { REST };
            let work = async move { tokio::time::timeout(WORK_TIMEOUT, writer.run(&chore)).await? };
            self.perform(context, work, move |this, done, _| {
                let rest = done.map_or_else(
                    |error| {
                        tracing::warn!("cannot {} {}: {error:#}", key.0, key.1);
                        LONG_REST
                    },
                    |()| rest,
                );
                if let Some(reign) = &mut this.reign {
                    reign.tidying.recent.insert(key, Some(Instant::now() + rest));
                }
            });
        }
    }
}
