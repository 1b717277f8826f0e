//! Callers that start together.

use std::sync::Arc;

use tokio::sync::Barrier;
use tokio::task::JoinSet;

use super::Session;
use crate::failure::Check;

/// Runs `callers` tasks, spread over `handles`, and returns their results in no order.
pub(crate) async fn race<T, F>(
    handles: &[Session],
    callers: usize,
    caller: impl Fn(Session, usize) -> F,
) -> Check<Vec<T>>
where
    T: Send + 'static,
    F: Future<Output = Check<T>> + Send + 'static,
{
    let start = Arc::new(Barrier::new(callers));
    let mut tasks = JoinSet::new();
    for (index, handle) in handles.iter().cycle().take(callers).enumerate() {
        let (start, work) = (start.clone(), caller(handle.clone(), index));
        tasks.spawn(async move {
            start.wait().await;
            work.await
        });
    }
    let mut results = Vec::new();
    while let Some(result) = tasks.join_next().await {
        results.push(result??);
    }
    Ok(results)
}
