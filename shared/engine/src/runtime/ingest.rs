//! Stores ingested records in a partition's inbox in the order of their arrival, or parks them as dead letters.

use bytes::Bytes;
use object_store::ObjectStoreExt;
use object_store::path::Path;

use super::{Runtime, Slice, Writer};
use crate::base::{Digest, Expect, JobUpdate, Key, OutcomeKind, Result, Row, Write, json, limits};
use crate::records::{
    CleanUpTask, Content, DeadLetter, EntryStatus, INLINE_BYTES, IngestBatch, IngestRecord, PartitionRef, StorageFolder,
};

const BATCH_BYTES: usize = limits::VALUE_BYTES - 1000;
const BATCHES_PER_COMMIT: usize = limits::BYTES_PER_COMMIT / limits::VALUE_BYTES - 2;

impl Runtime {
    pub(crate) async fn keep_content(&self, route: &str, bytes: &[u8]) -> Result<Content> {
        if let Some(text) = str::from_utf8(bytes).ok().filter(|text| text.len() <= INLINE_BYTES) {
            return Ok(Content::Text(text.to_owned()));
        }
        // The clean-up task is stored first, so that the file is found even if no record ever refers to it.
        self.db.commit(&[CleanUpTask::Ingested { route: route.to_owned() }.due(self.after_grace())]).await?;
        let path =
            format!("{}/{:016x}{:016x}", StorageFolder::Ingested(route).path(), self.db.random(), self.db.random());
        let put = self.objects.put(&Path::from(path.as_str()), bytes.to_vec().into()).await;
        put.map_err(erpsync_replica::Error::from)?;
        Ok(Content::File(path))
    }

    pub(crate) async fn content(&self, content: Content) -> Result<Bytes> {
        match content {
            Content::Text(text) => Ok(text.into()),
            Content::File(path) => {
                let get = async { self.objects.get(&Path::from(path)).await?.bytes().await };
                Ok(get.await.map_err(erpsync_replica::Error::from)?)
            }
        }
    }
}

impl Writer<'_> {
    /// Stores the records durably. They are numbered by the count in the read job, which orders all batches.
    /// `from` is the route that dispatched them, if any did.
    pub(crate) async fn ingest(
        self,
        from: Option<&str>,
        place: PartitionRef<'_>,
        records: Vec<IngestRecord>,
    ) -> Result<()> {
        for batches in pack(from, records).chunks_mut(BATCHES_PER_COMMIT) {
            retry_on_conflict!(async {
                let mut update = JobUpdate::read(&self.runtime().db, &place.read_job()).await?;
                let mut writes = Vec::new();
                for batch in batches.iter_mut() {
                    update.job.ingested += batch.records.len() as u64;
                    batch.number = update.job.ingested;
                    writes.push(Write::overwrite(IngestBatch::item_key(place, batch.number), batch));
                }
                self.commit([writes, update.writes()].concat()).await
            })?;
        }
        Ok(())
    }
}

fn pack(from: Option<&str>, records: Vec<IngestRecord>) -> Vec<IngestBatch> {
    let (mut batches, mut bytes) = (Vec::<IngestBatch>::new(), 0);
    for record in records {
        let size = serde_json::to_vec(&record).expect("records serialize to JSON").len() + 1;
        bytes += size;
        match batches.last_mut().filter(|_| bytes <= BATCH_BYTES) {
            Some(batch) => batch.records.push(record),
            None => {
                bytes = size;
                batches.push(IngestBatch { number: 0, records: vec![record], from: from.map(str::to_owned) });
            }
        }
    }
    batches
}

impl Slice<'_> {
    /// Parks a row whose key another row has. That key becomes its label.
    pub(crate) async fn park_clash(
        &self,
        place: PartitionRef<'_>,
        row: &Row,
        from: Option<&str>,
        error: &str,
    ) -> Result<()> {
        let key = from
            .map_or_else(|| Key::new(format!("item-{}", row.hash())), |from| DeadLetter::key_from(&row.key(), from));
        let content = Some(self.runtime.keep_content(place.route, row.json()).await?);
        let (label, from) = (Some(row.key().to_string()), from.map(str::to_owned));
        let letter = DeadLetter { label, content, from, ..DeadLetter::new(place, key, error, self.runtime.now()) };
        self.commit(self.parking(place, &letter)).await
    }

    pub(crate) async fn park_item(&self, place: PartitionRef<'_>, item: &[u8], error: &str) -> Result<()> {
        let content = Some(self.runtime.keep_content(place.route, item).await?);
        let letter = DeadLetter::new(place, Key::new(format!("item-{}", Digest::of(item))), error, self.runtime.now());
        self.commit(self.parking(place, &DeadLetter { content, ..letter })).await
    }

    /// The writes that park a dead letter, and announce it.
    pub(crate) fn parking(&self, place: PartitionRef<'_>, letter: &DeadLetter) -> Vec<Write> {
        let DeadLetter { partition, key, error, .. } = letter;
        tracing::warn!(%key, error, "a record is parked as undispatched");
        let status = EntryStatus::Undispatched;
        let detail =
            json!({"route": place.route, "partition": partition, "key": key, "status": status, "error": error});
        let (item, skipped) = (DeadLetter::item_key(place, key), DeadLetter::skipped_key(place, key));
        let writes = [Write::overwrite(item, letter), Write::delete(skipped, Expect::Anything)];
        writes.into_iter().chain(self.outcome_event(OutcomeKind::EntryParked, detail)).collect()
    }
}
