//! Talking to the launchers.

use std::collections::BTreeMap;
use std::time::Duration;

use actix::Addr;
use anyhow::Context;
use tenon_model::{Catalog, OfferingScope};
use tenon_proto::launcher::v1::launcher_service_client::LauncherServiceClient;
use tenon_proto::launcher::v1::watch_offerings_response::Update;
use tenon_proto::launcher::v1::{LaunchRequest, ReleaseSeatsRequest, WatchOfferingsRequest};
use tenon_runtime::{Member, Members, Runtime, Service, grpc};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tonic::transport::Channel;

use crate::actor::{Offered, Scheduler};

const RECONNECT_DELAY: Duration = Duration::from_millis(500);

fn client(launcher: &Member) -> LauncherServiceClient<Channel> {
    LauncherServiceClient::new(launcher.channel()).max_decoding_message_size(grpc::MAX_MESSAGE_BYTES)
}

/// Tells the launchers of new claims. Their watches do so too, so a failure costs nothing.
pub fn announce(runtime: &Runtime, claims: Vec<String>) {
    let request = LaunchRequest { claims };
    call_each(runtime, |mut launcher| {
        let request = grpc::request(request.clone());
        async move { launcher.launch(request).await.map(drop) }
    });
}

/// Asks for the seat taint of these claims' nodes to be lifted. The desk repeats what does not take effect.
pub fn release_seats(runtime: &Runtime, claims: Vec<String>) {
    let request = ReleaseSeatsRequest { claims };
    call_each(runtime, |mut launcher| {
        let request = grpc::request(request.clone());
        async move { launcher.release_seats(request).await.map(drop) }
    });
}

/// Each launcher picks out the claims of its own shard, so none is missed while shards move.
fn call_each<Call>(runtime: &Runtime, call: impl Fn(LauncherServiceClient<Channel>) -> Call)
where
    Call: Future<Output = tonic::Result<()>> + Send + 'static,
{
    let members = runtime.members().borrow().clone();
    for launcher in members.of(Service::Launcher) {
        let (id, call) = (launcher.id().to_owned(), call(client(launcher)));
        runtime.spawn("launcher call", async move {
            if let Err(error) = call.await {
                tracing::debug!(launcher = id, %error, "a call to a launcher failed");
            }
        });
    }
}

/// Keeps a subscription to every live launcher.
pub async fn subscribe(mut members: watch::Receiver<Members>, scheduler: Addr<Scheduler>) {
    let mut tasks = JoinSet::new();
    let mut subscriptions = BTreeMap::<String, AbortHandle>::new();
    loop {
        let live = members.borrow_and_update().clone();
        let mut departed = std::mem::take(&mut subscriptions);
        for launcher in live.of(Service::Launcher) {
            let known = departed.remove(launcher.id());
            let task = known.unwrap_or_else(|| tasks.spawn(follow(launcher.clone(), scheduler.clone())));
            subscriptions.insert(launcher.id().to_owned(), task);
        }
        departed.values().for_each(AbortHandle::abort);
        while tasks.try_join_next().is_some() {}
        if members.changed().await.is_err() {
            return;
        }
    }
}

async fn follow(launcher: Member, scheduler: Addr<Scheduler>) {
    let mut last_failure = None;
    loop {
        let failure = listen(&launcher, &scheduler).await.err().map(|error| format!("{error:#}"));
        if failure.is_some() && failure != last_failure {
            tracing::warn!(launcher = launcher.id(), error = failure, "the stream of offerings failed");
        }
        last_failure = failure;
        tokio::time::sleep(RECONNECT_DELAY).await;
    }
}

async fn listen(launcher: &Member, scheduler: &Addr<Scheduler>) -> anyhow::Result<()> {
    let mut responses = client(launcher).watch_offerings(WatchOfferingsRequest {}).await?.into_inner();
    while let Some(response) = responses.message().await? {
        match response.update.map(read).transpose() {
            Ok(Some(offered)) => scheduler.send(offered).await?,
            // A newer launcher may know kinds of update that this scheduler does not.
            Ok(None) => {}
            Err(error) => tracing::warn!(launcher = launcher.id(), "ignored an update: {error:#}"),
        }
    }
    Ok(())
}

fn read(update: Update) -> anyhow::Result<Offered> {
    Ok(match update {
        Update::Offerings(offerings) => {
            let class = offerings.node_class.context("the offerings name no class")?.name;
            let catalog: Catalog = serde_json::from_slice(&offerings.catalog)
                .with_context(|| format!("cannot read the catalog of class {class}"))?;
            Offered::Catalog { class, catalog: Some((offerings.generation, catalog)) }
        }
        Update::Withdrawn(class) => Offered::Catalog { class: class.name, catalog: None },
        Update::CapacityError(error) => {
            let capacity_type = error.capacity_type.map(|name| name.parse()).transpose();
            let scope = OfferingScope {
                instance_type: error.instance_type,
                zone: error.zone,
                capacity_type: capacity_type.map_err(anyhow::Error::msg)?,
            };
            tracing::debug!(?scope, reason = error.reason, "the cloud refused an offering");
            Offered::Refused(scope)
        }
    })
}
