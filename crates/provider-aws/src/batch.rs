//! Joins calls about single instances into calls about many, which is what EC2's rate limits count.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use tenon_provider::Error;
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;

use crate::error::unavailable;

/// The most values that a filter takes.
const MAX_IDS: usize = 200;
const WINDOW: Duration = Duration::from_millis(100);
const CONCURRENT_CALLS: usize = 4;

/// An answer for each id. One that is left out is unknown.
pub type Answers<T> = BTreeMap<String, Result<T, Error>>;

type Question<T> = (String, oneshot::Sender<Option<Result<T, Error>>>);

/// Its task ends when it is dropped.
pub struct Batcher<T> {
    operation: &'static str,
    questions: mpsc::Sender<Question<T>>,
}

impl<T: Clone + Send + 'static> Batcher<T> {
    /// `call` gets each id once.
    pub fn start<F>(operation: &'static str, call: impl Fn(Vec<String>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Answers<T>> + Send + 'static,
    {
        let (questions, inbox) = mpsc::channel(MAX_IDS * CONCURRENT_CALLS);
        let batches = tokio_stream::StreamExt::chunks_timeout(ReceiverStream::new(inbox), MAX_IDS, WINDOW);
        tokio::spawn(batches.for_each_concurrent(CONCURRENT_CALLS, move |batch: Vec<Question<T>>| {
            let mut ids: Vec<_> = batch.iter().map(|(id, _)| id.clone()).collect();
            ids.sort();
            ids.dedup();
            let answers = call(ids);
            async move {
                let answers = answers.await;
                for (id, reply) in batch {
                    // Its caller may have stopped waiting.
                    reply.send(answers.get(&id).cloned()).ok();
                }
            }
        }));
        Self { operation, questions }
    }

    pub async fn ask(&self, id: &str) -> Result<Option<T>, Error> {
        let stopped = || unavailable(self.operation, "the provider is shutting down");
        let (reply, answer) = oneshot::channel();
        self.questions.send((id.to_owned(), reply)).await.map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?.transpose()
    }
}

pub fn same_for_all<T: Clone>(ids: Vec<String>, answer: Result<T, Error>) -> Answers<T> {
    ids.into_iter().map(|id| (id, answer.clone())).collect()
}
