//! Decides when a 404 means that a record is gone.
//!
//! A proxy in front of a target that is down answers 404 too, with any content type. So a 404 is trusted only if the
//! API is seen to work afterwards, and then answers the same request with 404 again.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use erpsync_core::connector::{Target, TargetRecord};
use tokio::sync::OnceCell;

use super::record::{RecordDelivery, Unsettled};
use super::register::Register;
use super::sharing::outgoing;
use crate::base::{
    Deserialize, Digest, Error, Fault, IgnoredAny, ItemKey, Key, Outgoing, Range, RemoteError, Result, Serialize,
    Timestamp, Value, Write,
};
use crate::records::{Dependency, Entry, Link};
use crate::workers::target::Owners;

/// How long an accepted write counts as proof that the API works: for a look-up that a create follows anyway, and for
/// an entry that the write has woken.
const JUST_BEFORE_LOOKUP: Duration = Duration::from_secs(2);
const JUST_BEFORE_WAKING: Duration = Duration::from_secs(30);
const LINKS_SAMPLED: usize = 8;

/// The evidence that the API works, shared by the records of one page.
#[derive(Default)]
pub(super) struct ApiEvidence {
    /// A counter that orders requests and answers, which a clock may be too coarse for.
    ticks: AtomicU64,
    /// When the latest request that succeeded began.
    worked: Mutex<Option<Moment>>,
    /// The tick at which the latest failed test read began. Locked during a test read, so that records share it.
    failed: tokio::sync::Mutex<u64>,
    delivered: OnceCell<Vec<(Key, Link)>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment {
    tick: u64,
    at: Timestamp,
}

impl ApiEvidence {
    pub(super) fn moment(&self, at: Timestamp) -> Moment {
        Moment { tick: self.ticks.fetch_add(1, Ordering::Relaxed) + 1, at }
    }

    pub(super) fn note_worked(&self, began: Moment) {
        let mut worked = self.worked.lock().unwrap_or_else(PoisonError::into_inner);
        *worked = (*worked).max(Some(began));
    }

    fn worked(&self) -> Option<Moment> {
        *self.worked.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn has_seen_work(&self) -> bool {
        self.worked().is_some()
    }

    /// The write that tells entries waiting on a 404 whether the API works. A readable API must prove that each time.
    pub(super) async fn api_status(
        &self,
        target: &dyn Target,
        register: &Register<'_>,
        owners: &Owners<'_>,
    ) -> Result<Option<Write>> {
        let item = api_status_key(owners);
        if register.slice.runtime.db.record(&item).await? == Some(ApiStatus::Readable) {
            return Ok(None);
        }
        let delivered = self.delivered_records(register).await?;
        let others: Vec<Outgoing<'_>> = delivered.iter().map(|(key, link)| outgoing(key, link)).collect();
        let nothing = Outgoing { key: &Key::new(""), payload: &Value::Null, id: None };
        let api_status = match (target.is_working(nothing, &others).await, self.worked()) {
            (Ok(true), _) => ApiStatus::Readable,
            (Ok(false), Some(worked)) if !target.capabilities().finds => ApiStatus::WorkedAt(worked.at),
            _ => return Ok(None),
        };
        Ok(Some(Write::overwrite(item, &api_status)))
    }

    /// Up to two records that the target should have, and that are not about to change.
    async fn delivered_records(&self, register: &Register<'_>) -> Result<&[(Key, Link)]> {
        let db = &register.slice.runtime.db;
        let sample = self.delivered.get_or_try_init(|| async move {
            let mut chosen = Vec::<(Key, Link)>::new();
            for descending in [false, true] {
                for stored in db.range::<Link>(&Range { descending, ..register.links(LINKS_SAMPLED) }).await? {
                    let (key, link) = (Key::from_sortable(&stored.key.name), stored.record);
                    if link.delivered_at.is_some()
                        && chosen.iter().all(|(other, _)| *other != key)
                        && db.get::<IgnoredAny>(&Entry::item_key(register.place, &key)).await?.is_none()
                    {
                        chosen.push((key, link));
                        break;
                    }
                }
            }
            Ok::<_, Error>(chosen)
        });
        Ok(sample.await?)
    }
}

/// What is stored of an API while entries wait with a 404.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ApiStatus {
    /// It answers test reads, so it is down whenever it does not.
    Readable,
    /// It has nothing to read, but accepted a write that began at this time.
    WorkedAt(Timestamp),
}

/// The dependency of a record whose 404 only another record's successful write can confirm.
pub(super) fn working_api(owners: &Owners<'_>) -> Dependency {
    owners.need(Digest(0))
}

fn api_status_key(owners: &Owners<'_>) -> ItemKey {
    owners.note_key("worked")
}

impl RecordDelivery<'_> {
    /// The target's records that `find` matches. A 404 counts as no match only if the API is seen to work.
    pub(super) async fn matches(&self, payload: &Value) -> Result<Vec<TargetRecord>, Unsettled> {
        let error = match self.find_once(payload).await {
            Err(error) if error.fault == Fault::NotFound => error,
            other => return Ok(other?),
        };
        let is_new = self.link.creating.is_none() && !self.is_linked_elsewhere(payload).await?;
        if is_new && self.evidence.worked().is_some_and(|worked| worked.at + JUST_BEFORE_LOOKUP > self.now()) {
            return Ok(Vec::new());
        }
        if self.api_works(payload).await? {
            return match self.find_once(payload).await {
                Err(error) if error.fault == Fault::NotFound => Ok(Vec::new()),
                other => Ok(other?),
            };
        }
        // An empty target may have nothing to read. The create that follows shows whether it works.
        let is_empty = is_new && self.evidence.delivered_records(self.register).await?.is_empty();
        if is_empty { Ok(Vec::new()) } else { Err(unconfirmed(error)) }
    }

    /// After a 404 to a write that addresses the record: fails unless the API is then seen to work.
    pub(super) async fn require_working_api(&mut self, error: RemoteError) -> Result<(), Unsettled> {
        let answered_at = self.now();
        if self.api_works(&self.link.recalled).await? || self.has_worked_since_last_404().await? {
            self.link.missing_at = None;
            return Ok(());
        }
        self.link.missing_at = Some(answered_at);
        self.notes.waits_for = Some(working_api(self.owners));
        Err(unconfirmed(error))
    }

    /// For an API that has nothing to read, only another record's write can tell.
    async fn has_worked_since_last_404(&self) -> Result<bool> {
        let Some(missed) = self.link.missing_at else { return Ok(false) };
        let api_status = self.slice.runtime.db.record(&api_status_key(self.owners)).await?;
        Ok(matches!(api_status, Some(ApiStatus::WorkedAt(at)) if missed < at && at + JUST_BEFORE_WAKING > self.now()))
    }

    /// After a 404 to any other request: reports an outage, not the record's fault, unless the API is seen to work.
    pub(super) async fn rule_out_outage(&self, error: RemoteError, payload: &Value) -> Result<(), Unsettled> {
        match self.api_works(payload).await {
            Ok(true) => Ok(()),
            Err(runtime @ Unsettled::Engine(_)) => Err(runtime),
            _ => Err(RemoteError { fault: Fault::Unclear, ..error }.into()),
        }
    }

    /// Whether the API answers a request that begins after this call: another record's, or a test read.
    async fn api_works(&self, payload: &Value) -> Result<bool, Unsettled> {
        let (evidence, asked) = (self.evidence, self.evidence.moment(self.now()));
        let has_worked = || evidence.worked().is_some_and(|worked| worked.tick > asked.tick);
        let mut failed = evidence.failed.lock().await;
        if has_worked() || *failed > asked.tick {
            return Ok(has_worked());
        }
        let delivered = self.evidence.delivered_records(self.register).await?;
        let others: Vec<Outgoing<'_>> = delivered.iter().map(|(key, link)| outgoing(key, link)).collect();
        let _turn = self.requests.acquire().await;
        let began = evidence.moment(self.now());
        if self.target.is_working(Outgoing { key: self.key, payload, id: self.link.id.as_ref() }, &others).await? {
            evidence.note_worked(began);
        } else {
            *failed = began.tick;
        }
        Ok(has_worked())
    }
}

pub(super) fn is_404(error: &RemoteError) -> bool {
    error.fault == Fault::NotFound || error.answer.as_ref().is_some_and(|answer| matches!(answer.status, 404 | 410))
}

fn unconfirmed(error: RemoteError) -> Unsettled {
    let message = format!(
        "{}; no other request showed that the API works, so this is taken for an outage. \
         If the target really does not have the record, say so with `link clear`",
        error.message
    );
    RemoteError { fault: Fault::Unclear, message, ..error }.into()
}
