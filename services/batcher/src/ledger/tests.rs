use tokio::time::advance;

use super::*;
use crate::pod::tests::pending;

const IDLE: Duration = Duration::from_secs(1);
const MAX: Duration = Duration::from_secs(10);
const MOMENT: Duration = Duration::from_millis(1);

fn ledger() -> Ledger {
    let mut ledger = Ledger::new(IDLE, MAX);
    ledger.reshard(Shard::whole(), Instant::now());
    ledger
}

/// A ledger whose pods have all been sent.
async fn ledger_with(uids: &[&str]) -> Ledger {
    let mut ledger = ledger();
    for uid in uids {
        ledger.insert(pending(uid), Instant::now());
    }
    after(IDLE, &mut ledger).await.unwrap();
    ledger
}

/// The batch that is due after a while, as in `+added -removed`.
async fn after(time: Duration, ledger: &mut Ledger) -> Option<String> {
    advance(time).await;
    let batch = ledger.take_batch(Instant::now())?;
    let added = batch.added.values().flatten().map(|pod| format!("+{}", pod.uid));
    let removed = batch.removed.iter().map(|uid| format!("-{uid}"));
    Some(added.chain(removed).collect::<Vec<_>>().join(" "))
}

#[tokio::test(start_paused = true)]
async fn a_batch_closes_after_a_lull() {
    let mut ledger = ledger();
    ledger.insert(pending("a"), Instant::now());
    advance(IDLE / 2).await;
    ledger.insert(pending("b"), Instant::now());
    assert_eq!(after(IDLE - MOMENT, &mut ledger).await, None);
    assert_eq!(after(MOMENT, &mut ledger).await.unwrap(), "+a +b");
    assert_eq!(after(MAX, &mut ledger).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_steady_trickle_closes_at_the_maximum() {
    let mut ledger = ledger();
    for index in 0..19 {
        ledger.insert(pending(&index.to_string()), Instant::now());
        assert_eq!(after(IDLE / 2, &mut ledger).await, None);
    }
    ledger.insert(pending("last"), Instant::now());
    assert_eq!(after(IDLE / 2 - MOMENT, &mut ledger).await, None);
    advance(MOMENT).await;
    let batch = ledger.take_batch(Instant::now()).unwrap();
    assert_eq!((batch.added.len(), batch.added_pods()), (1, 20), "one shape holds all the pods");
}

#[tokio::test(start_paused = true)]
async fn a_write_that_leaves_the_shape_alone_neither_extends_a_window_nor_resends() {
    let mut ledger = ledger();
    let seated = |claim: &str| PendingPod { seats: vec![claim.into()], ..pending("a") };
    ledger.insert(pending("a"), Instant::now());
    advance(IDLE - MOMENT).await;
    ledger.insert(seated("one"), Instant::now());
    assert_eq!(after(MOMENT, &mut ledger).await.unwrap(), "+a");
    ledger.insert(seated("two"), Instant::now());
    assert_eq!(after(MAX, &mut ledger).await, None);
}

#[tokio::test(start_paused = true)]
async fn removals_do_not_wait_for_the_window() {
    let mut ledger = ledger_with(&["a"]).await;
    ledger.insert(pending("b"), Instant::now());
    ledger.remove("a", Instant::now());
    assert_eq!(after(REMOVAL_IDLE, &mut ledger).await.unwrap(), "-a");
    assert_eq!(after(IDLE, &mut ledger).await.unwrap(), "+b");
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_comes_and_goes_within_a_window_is_never_mentioned() {
    let mut ledger = ledger();
    ledger.insert(pending("a"), Instant::now());
    ledger.remove("a", Instant::now());
    assert_eq!(after(MAX, &mut ledger).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_new_stream_opens_with_the_whole_set_even_if_it_is_empty() {
    let mut ledger = ledger_with(&["a", "b"]).await;
    ledger.remove("a", Instant::now());
    ledger.start_over();
    assert_eq!(after(Duration::ZERO, &mut ledger).await.unwrap(), "+b");
    ledger.remove("b", Instant::now());
    ledger.start_over();
    assert_eq!(after(Duration::ZERO, &mut ledger).await.unwrap(), "");
}

#[tokio::test(start_paused = true)]
async fn a_relist_removes_pods_that_went_unseen() {
    let mut ledger = ledger_with(&["a", "b"]).await;
    ledger.begin_list();
    ledger.insert(pending("b"), Instant::now());
    ledger.finish_list(Instant::now());
    assert_eq!(after(MAX, &mut ledger).await.unwrap(), "-a");
}

#[tokio::test(start_paused = true)]
async fn pods_follow_their_shard() {
    let mut ledger = ledger_with(&["a"]).await;
    ledger.reshard(Shard::default(), Instant::now());
    ledger.insert(pending("b"), Instant::now());
    assert_eq!(after(MAX, &mut ledger).await.unwrap(), "-a");
    ledger.reshard(Shard::whole(), Instant::now());
    assert_eq!(after(MAX, &mut ledger).await.unwrap(), "+a +b");
}

#[tokio::test(start_paused = true)]
async fn a_pod_is_withdrawn_while_it_is_set_aside() {
    let mut ledger = ledger_with(&["a"]).await;
    ledger.insert(PendingPod { shape: Err("its volume is lost".into()), ..pending("a") }, Instant::now());
    assert_eq!(after(MAX, &mut ledger).await.unwrap(), "-a");
    ledger.insert(pending("a"), Instant::now());
    assert_eq!(after(MAX, &mut ledger).await.unwrap(), "+a");
}
