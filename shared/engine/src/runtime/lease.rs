//! Leases. Every commit of the holder also rewrites the lease, on condition that nobody else has:
//! that renews it, and fences out a worker that was replaced.

use std::collections::{HashSet, VecDeque};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use erpsync_core::store::Revision;
use tokio::sync::oneshot;

use super::Runtime;
use crate::base::{
    Deserialize, Error, Expect, ItemKey, JobId, Result, Serialize, StoreError, Timestamp, Write, limits,
};

const TERM: Duration = Duration::from_secs(15);
const RENEWAL: Duration = Duration::from_secs(5);
/// How long a commit is retried while the store throttles it. `PAUSE` lies between two rounds of tries.
const THROTTLING_TOLERATED: Duration = Duration::from_secs(45);
const PAUSE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct LeaseRecord {
    /// Grows by one with each holder.
    fence: u64,
    /// `None` once released.
    expires_at: Option<Timestamp>,
}

struct QueuedCommit {
    writes: Vec<Write>,
    answer: oneshot::Sender<Result<()>>,
}

pub(crate) struct Lease<'a> {
    runtime: &'a Runtime,
    key: ItemKey,
    pub fence: u64,
    /// Whether the previous holder let it expire instead of releasing it.
    pub took_over: bool,
    /// The lease record's revision. `None` once the lease is released, lost or uncertain. Locked during a commit.
    revision: tokio::sync::Mutex<Option<Revision>>,
    waiting: Mutex<VecDeque<QueuedCommit>>,
}

fn key(id: &JobId) -> ItemKey {
    ItemKey::new(id.to_string(), "lease")
}

impl<'a> Lease<'a> {
    pub(super) async fn is_held(runtime: &Runtime, id: &JobId) -> Result<bool> {
        let stored = runtime.db.get::<LeaseRecord>(&key(id)).await?;
        Ok(stored.is_some_and(|stored| stored.record.expires_at > Some(runtime.now())))
    }

    /// `None` if another worker holds the lease.
    pub(super) async fn acquire(runtime: &'a Runtime, id: &JobId) -> Result<Option<Self>> {
        let stored = runtime.db.get::<LeaseRecord>(&key(id)).await?;
        let expires_at = stored.as_ref().and_then(|stored| stored.record.expires_at);
        if expires_at > Some(runtime.now()) {
            return Ok(None);
        }
        let fence = stored.as_ref().map_or(0, |stored| stored.record.fence) + 1;
        let record = LeaseRecord { fence, expires_at: Some(runtime.now() + TERM) };
        let revision =
            match runtime.db.commit(&[Write::put(key(id), &record, Expect::unchanged(stored.as_ref()))]).await {
                Err(StoreError::Unexpected { .. }) => return Ok(None),
                other => other?,
            };
        let revision = tokio::sync::Mutex::new(Some(revision));
        Ok(Some(Self {
            runtime,
            key: key(id),
            fence,
            took_over: expires_at.is_some(),
            revision,
            waiting: Mutex::default(),
        }))
    }

    /// Renews the lease until that fails.
    pub(super) async fn keep_alive(&self) -> Error {
        loop {
            tokio::time::sleep(RENEWAL).await;
            let mut revision = self.revision.lock().await;
            if revision.is_some()
                && let Err(error) = self.write(&mut revision, Vec::new(), true).await
            {
                return error;
            }
        }
    }

    /// Concurrent commits share one transaction, since on DynamoDB they would conflict over the lease record. Each
    /// still succeeds or fails by itself.
    pub(super) async fn commit(&self, writes: Vec<Write>) -> Result<()> {
        let (answer, mut answered) = oneshot::channel();
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner).push_back(QueuedCommit { writes, answer });
        let mut revision = self.revision.lock().await;
        loop {
            match answered.try_recv() {
                Ok(result) => return result,
                Err(oneshot::error::TryRecvError::Closed) => return Err(Error::LeaseLost),
                Err(oneshot::error::TryRecvError::Empty) => self.commit_group(&mut revision, self.next_group()).await,
            }
        }
    }

    pub(super) async fn release(&self, writes: Vec<Write>) -> Result<()> {
        let mut revision = self.revision.lock().await;
        self.write(&mut revision, writes, false).await?;
        *revision = None;
        Ok(())
    }

    fn next_group(&self) -> Vec<QueuedCommit> {
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        // The lease's own write needs room too.
        let (mut count, mut bytes) = (1, limits::COLLECTION_BYTES);
        let mut items = HashSet::new();
        let fitting = waiting.iter().take_while(|member| {
            count += member.writes.len();
            bytes += member.writes.iter().map(Write::size).sum::<usize>();
            let each_item_once = member.writes.iter().all(|write| items.insert(&write.key));
            each_item_once && count <= limits::WRITES_PER_COMMIT && bytes <= limits::BYTES_PER_COMMIT
        });
        let members = fitting.count().max(1);
        waiting.drain(..members).collect()
    }

    async fn commit_group(&self, revision: &mut Option<Revision>, mut group: Vec<QueuedCommit>) {
        while !group.is_empty() {
            let writes = group.iter().flat_map(|member| member.writes.clone()).collect();
            let failure = match self.write(revision, writes, true).await {
                Ok(()) => None,
                Err(Error::Store(StoreError::Unexpected { mut write })) => {
                    let mut culprit = 0;
                    while write >= group[culprit].writes.len() {
                        write -= group[culprit].writes.len();
                        culprit += 1;
                    }
                    let _ = group.remove(culprit).answer.send(Err(StoreError::Unexpected { write }.into()));
                    continue;
                }
                Err(Error::Store(error)) => Some(error),
                // Dropping the group tells its members that the lease is lost.
                Err(_) => return,
            };
            for member in group.drain(..) {
                let _ = member.answer.send(failure.clone().map_or(Ok(()), |error| Err(error.into())));
            }
        }
    }

    /// Keeps trying while the store throttles, since a commit may hold the only record of what a target answered.
    async fn write(&self, revision: &mut Option<Revision>, writes: Vec<Write>, keep: bool) -> Result<()> {
        let give_up_at = self.runtime.now() + THROTTLING_TOLERATED;
        loop {
            match self.write_once(revision, &writes, keep).await {
                Err(error) if error.is_busy() && self.runtime.now() < give_up_at => tokio::time::sleep(PAUSE).await,
                other => return other,
            }
            // The store throttles by collection, so renewing only the lease may still succeed.
            match self.write_once(revision, &[], true).await {
                Err(error) if error.is_busy() => {}
                other => other?,
            }
        }
    }

    async fn write_once(&self, revision: &mut Option<Revision>, writes: &[Write], keep: bool) -> Result<()> {
        let held = revision.take().ok_or(Error::LeaseLost)?;
        let record = LeaseRecord { fence: self.fence, expires_at: keep.then(|| self.runtime.now() + TERM) };
        let lease = Write::put(self.key.clone(), &record, Expect::Revision(held));
        let written = self.runtime.db.commit(&[&[lease], writes].concat()).await;
        if matches!(written, Err(StoreError::Unexpected { write: 0 })) {
            return Err(Error::LeaseLost);
        }
        *revision = Some(written.as_ref().copied().unwrap_or(held));
        match written {
            Err(StoreError::Unexpected { write }) => Err(StoreError::Unexpected { write: write - 1 }.into()),
            other => Ok(other.map(drop)?),
        }
    }
}
