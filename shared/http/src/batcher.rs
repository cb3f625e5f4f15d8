//! Collects concurrent calls into batches, and gives each caller its own result.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};

use crate::{Fault, Key, RemoteError, Result, lock};

/// A batch that is not full is sent when no call has joined it for this long, and none is announced.
const LINGER: Duration = Duration::from_millis(50);
const LONGEST_LINGER: Duration = Duration::from_secs(1);

type Dispatch<T, R> = Arc<dyn Fn(Vec<PendingCall<T, R>>) + Send + Sync>;

pub struct Batcher<T, R> {
    queue: mpsc::UnboundedSender<PendingCall<T, R>>,
    dispatch: Dispatch<T, R>,
    /// Each clone stands for a call that is about to come.
    announced: Arc<()>,
    /// Records of batches that failed as a whole. One of them may be the cause, so they go alone next.
    suspects: Mutex<HashSet<Key>>,
}

pub(crate) struct PendingCall<T, R> {
    pub item: T,
    caller: oneshot::Sender<Result<R>>,
}

impl<T, R> PendingCall<T, R> {
    pub(crate) fn is_abandoned(&self) -> bool {
        self.caller.is_closed()
    }

    pub(crate) fn complete(self, outcome: Result<R>) {
        let _ = self.caller.send(outcome);
    }
}

/// Completes when all callers have been cancelled. Like a single request, a batch must not be sent after that.
pub(crate) async fn abandoned<T, R>(batch: &mut [PendingCall<T, R>]) {
    for waiting in batch {
        waiting.caller.closed().await;
    }
}

impl<T: Send + 'static, R: Send + 'static> Batcher<T, R> {
    /// `deliver` must complete each call of a batch. The background task ends when the batcher is dropped.
    pub(crate) fn start<F>(size: usize, deliver: impl Fn(Vec<PendingCall<T, R>>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let dispatch: Dispatch<T, R> = Arc::new(move |batch| drop(tokio::spawn(deliver(batch))));
        let (queue, mut arrivals) = mpsc::unbounded_channel();
        let batcher = Self { queue, dispatch: dispatch.clone(), announced: Arc::default(), suspects: Mutex::default() };
        let announced = Arc::downgrade(&batcher.announced);
        tokio::spawn(async move {
            while let Some(first) = arrivals.recv().await {
                let (mut batch, began) = (vec![first], Instant::now());
                while batch.len() < size && began.elapsed() < LONGEST_LINGER {
                    match timeout(LINGER, arrivals.recv()).await {
                        Ok(Some(next)) => batch.push(next),
                        Err(_) if announced.strong_count() > 1 => {}
                        _ => break,
                    }
                }
                dispatch(batch);
            }
        });
        batcher
    }

    /// For `work` that returns all results at once, in the order of the items, or fails as a whole.
    pub fn of<F>(size: usize, work: impl Fn(Vec<T>) -> F + Send + Sync + 'static) -> Self
    where
        T: Clone,
        F: Future<Output = Result<Vec<Result<R>>>> + Send + 'static,
    {
        Self::start(size, move |mut batch| {
            batch.retain(|waiting| !waiting.is_abandoned());
            let working = work(batch.iter().map(|waiting| waiting.item.clone()).collect());
            async move {
                let outcomes = tokio::select! {
                    biased;
                    () = abandoned(&mut batch) => return,
                    outcomes = working => outcomes,
                };
                match outcomes {
                    Ok(each) => batch.into_iter().zip(each).for_each(|(waiting, outcome)| waiting.complete(outcome)),
                    Err(error) => batch.into_iter().for_each(|waiting| waiting.complete(Err(error.clone()))),
                }
            }
        })
    }

    /// Keeps a batch that is not full waiting, for as long as the value is held.
    pub(crate) fn announce(&self) -> Arc<()> {
        self.announced.clone()
    }

    pub async fn join(&self, key: &Key, item: T) -> Result<R> {
        let (caller, outcome) = oneshot::channel();
        if lock(&self.suspects).remove(key) {
            (self.dispatch)(vec![PendingCall { item, caller }]);
        } else {
            // If the task is gone, this drops `caller`, which is noticed below.
            let _ = self.queue.send(PendingCall { item, caller });
        }
        let outcome = outcome.await.unwrap_or_else(|_| {
            Err(RemoteError { may_have_applied: true, ..RemoteError::new(Fault::Unclear, "its batch was broken off") })
        });
        outcome.inspect_err(|error| lock(&self.suspects).extend(error.may_have_applied.then(|| key.clone())))
    }
}
