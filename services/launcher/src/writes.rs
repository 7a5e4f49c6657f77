//! Small helpers for writes to the API server.

use anyhow::Result;
use futures::{StreamExt, stream};
use kube::api::{DeleteParams, Preconditions};

const CONCURRENT_WRITES: usize = 16;

/// Whether a write failed only because its object had changed or gone since it was read.
pub fn is_outdated(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if matches!(status.code, 404 | 409))
}

/// Deletes this object, and never a later one of the same name.
pub fn only_uid(uid: &str) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { uid: Some(uid.to_owned()), resource_version: None })
}

/// Runs every write, even if some fail, and returns one of the errors.
pub async fn complete_all(writes: Vec<impl Future<Output = Result<()>>>) -> Result<()> {
    collect_all(writes).await.map(drop)
}

/// Like [`complete_all`], with what each write returned, in no order.
pub async fn collect_all<T>(writes: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    let results: Vec<_> = stream::iter(writes).buffer_unordered(CONCURRENT_WRITES).collect().await;
    results.into_iter().collect()
}
