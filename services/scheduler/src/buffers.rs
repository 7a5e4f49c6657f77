//! CapacityBuffers, resolved to the room that they ask for.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use actix::Addr;
use futures::{StreamExt, stream};
use kube::core::DeserializeGuard;
use kube::runtime::watcher::Config;
use kube::{Api, Client};
use tenon_cluster::buffers::{CONCURRENT_READS, Room, Unresolved, resolve};
use tenon_crds::CapacityBuffer;
use tenon_model::Demand;

use crate::actor::{BuffersResolved, Scheduler};
use crate::desk::StandIns;
use crate::mirror::Mirror;

/// Buffers are few, so reading what they refer to at this pace costs less than watching every workload.
const REFRESH_INTERVAL: Duration = Duration::from_secs(10);
const EVENTS_AT_ONCE: usize = 1024;

pub struct Buffer {
    /// `namespace/name`.
    pub key: Arc<str>,
    pub object: CapacityBuffer,
    pub room: Result<Room, Unresolved>,
}

impl Buffer {
    pub fn stand_ins(&self) -> Option<StandIns> {
        let Demand { shape, count, .. } = self.room.as_ref().ok()?.demand.clone();
        Some(StandIns { buffer: Some(self.key.clone()), shape, count })
    }
}

/// Sends the scheduler all buffers, whenever one changes and every [`REFRESH_INTERVAL`].
pub async fn resolve_forever(client: Client, scheduler: Addr<Scheduler>) {
    let api = Api::<DeserializeGuard<CapacityBuffer>>::all(client.clone());
    let mut events = pin!(tenon_runtime::watch(api, Config::default()).ready_chunks(EVENTS_AT_ONCE));
    let mut known = Mirror::default();
    loop {
        let changes = tokio::time::timeout(REFRESH_INTERVAL, events.next()).await;
        for event in changes.into_iter().flatten().flatten() {
            known.fold(&event, |buffer| buffer.0.clone().ok());
        }
        let resolving = stream::iter(known.entries().clone()).map(|(key, object)| {
            let client = client.clone();
            async move { Buffer { key: key.into(), room: resolve(client, &object).await, object } }
        });
        let buffers = resolving.buffered(CONCURRENT_READS).collect().await;
        if scheduler.send(BuffersResolved(buffers)).await.is_err() {
            return;
        }
    }
}
