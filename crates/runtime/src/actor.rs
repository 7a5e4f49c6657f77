//! Starting actors, and feeding them with back-pressure.

use std::fmt::Debug;
use std::panic::AssertUnwindSafe;
use std::pin::pin;

use actix::dev::channel;
use actix::{Actor, Addr, Arbiter, Context, Message, Recipient};
use futures::{FutureExt, Stream, StreamExt, future};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use crate::tasks::Tasks;

/// Senders wait for their answers, so this only has to cover the number of senders.
const MAILBOX_CAPACITY: usize = 256;

/// One event of a Kubernetes watch.
///
/// `Init` may come again at any time. Whatever is not named between it and `InitDone` has been deleted.
pub struct Watched<K>(pub watcher::Event<K>);

impl<K> Message for Watched<K> {
    type Result = ();
}

/// The latest state of a followed value.
pub struct Changed<T>(pub T);

impl<T> Message for Changed<T> {
    type Result = ();
}

/// A watch that never ends: errors are logged and retried with back-off. Objects come without `managedFields`.
///
/// One object that does not parse fails the whole list, so watch what users write as `DeserializeGuard<K>`.
pub fn watch<K>(api: Api<K>, config: watcher::Config) -> impl Stream<Item = watcher::Event<K>> + Send
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let resource = api.resource_url().to_owned();
    watcher(api, config)
        .default_backoff()
        .modify(|object| object.meta_mut().managed_fields = None)
        .filter_map(move |event| {
            future::ready(event.inspect_err(|error| tracing::warn!(resource, %error, "watch failed")).ok())
        })
}

pub(crate) fn supervise<A>(
    tasks: &Tasks,
    name: &'static str,
    build: impl FnOnce(&mut Context<A>) -> A + Send + 'static,
) -> Addr<A>
where
    A: Actor<Context = Context<A>>,
{
    let (sender, mailbox) = channel::channel(MAILBOX_CAPACITY);
    let tasks = tasks.clone();
    Arbiter::new().spawn_fn(move || {
        let life = async move {
            let mut context = Context::with_receiver(mailbox);
            let actor = build(&mut context);
            context.into_future(actor).await;
        };
        actix::spawn(async move {
            let ending =
                if AssertUnwindSafe(life).catch_unwind().await.is_ok() { "stopped" } else { "panicked" };
            tasks.fail(format!("the actor `{name}` {ending}"));
        });
    });
    Addr::new(sender)
}

pub(crate) async fn forward<M>(messages: impl Stream<Item = M>, actor: Recipient<M>)
where
    M: Message<Result = ()> + Send,
{
    let mut messages = pin!(messages);
    while let Some(message) = messages.next().await {
        if actor.send(message).await.is_err() {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use actix::Handler;

    use super::*;

    struct Divider;

    impl Actor for Divider {
        type Context = Context<Self>;
    }

    impl Handler<Changed<u32>> for Divider {
        type Result = ();

        fn handle(&mut self, Changed(divisor): Changed<u32>, _: &mut Context<Self>) {
            assert_ne!(divisor, 0);
        }
    }

    #[actix::test]
    async fn a_panicking_actor_stops_the_replica_and_is_named() {
        let tasks = Tasks::new();
        let divider = supervise(&tasks, "divider", |_| Divider);
        divider.send(Changed(1)).await.unwrap();
        assert!(!tasks.stopping.is_cancelled());

        divider.send(Changed(0)).await.unwrap_err();
        tasks.stopping.cancelled().await;
        assert_eq!(tasks.finish().await.unwrap_err().to_string(), "the actor `divider` panicked");
    }
}
