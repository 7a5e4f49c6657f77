//! Answers that are kept for a while.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

/// A slot for each key, which is emptied some time after its first use.
pub struct Slots<T> {
    lifetime: Duration,
    slots: Mutex<HashMap<String, (Instant, Arc<T>)>>,
}

impl<T: Default> Slots<T> {
    pub fn new(lifetime: Duration) -> Self {
        Self { lifetime, slots: Mutex::default() }
    }

    pub fn of(&self, key: &str) -> Arc<T> {
        let (mut slots, now) = (lock(&self.slots), Instant::now());
        slots.retain(|_, (since, _)| now - *since < self.lifetime);
        slots.entry(key.to_owned()).or_insert_with(|| (now, Arc::default())).1.clone()
    }
}

/// For values that no panic can leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
