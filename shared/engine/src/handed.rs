//! The records that pushes, drains and dispatch put in an inbox, in numbered parcels.

use bytes::Bytes;
use erpsync_core::Key;
use erpsync_core::job::JobUpdate;
use erpsync_core::store::{Expect, ItemKey, Range, Write, limits};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use crate::Engine;
use crate::error::Result;
use crate::jobs::Writer;
use crate::partition::Place;
use crate::retention::{Chore, Folder};

/// Larger content goes into a file. As a JSON string it can grow sixfold, and must still fit a record.
pub(crate) const INLINE_BYTES: usize = 50_000;
const PARCEL_BYTES: usize = limits::VALUE_BYTES - 1000;
const PARCELS_PER_COMMIT: usize = limits::BYTES_PER_COMMIT / limits::VALUE_BYTES - 2;

/// Bytes as they came.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Content {
    Text(String),
    /// No name comes twice, so clean-up cannot take a new file for one that it has found unused.
    File(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Handed {
    /// Valid JSON.
    Row(Content),
    Gone(Key),
    /// A pushed delete, whose stamp says which state of the record it ends.
    Delete(Content),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Parcel {
    /// The number of its last record.
    pub number: u64,
    pub records: Vec<Handed>,
    /// The route that dispatched them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
}

impl Parcel {
    /// The number of the last record before it.
    pub(crate) fn follows(&self) -> u64 {
        self.number.saturating_sub(self.records.len() as u64)
    }

    pub(crate) fn of_route(route: &str, limit: usize) -> Range {
        Range { collection: format!("parcels#{route}"), limit, ..Range::default() }
    }

    fn item_key(place: Place<'_>, number: u64) -> ItemKey {
        ItemKey::new(Self::of_route(place.route, 0).collection, format!("{}\t{number:020}", place.partition))
    }

    pub(crate) fn range(place: Place<'_>, after: u64, limit: usize) -> Range {
        let after = Some(Self::item_key(place, after).name);
        Range { prefix: format!("{}\t", place.partition), after, ..Self::of_route(place.route, limit) }
    }
}

impl Engine {
    pub(crate) async fn keep_content(&self, route: &str, bytes: &[u8]) -> Result<Content> {
        if let Some(text) = str::from_utf8(bytes).ok().filter(|text| text.len() <= INLINE_BYTES) {
            return Ok(Content::Text(text.to_owned()));
        }
        // First, so that the file is found even if nothing comes to refer to it.
        self.db.commit(&[Chore::Handed { route: route.to_owned() }.due(self.after_grace())]).await?;
        let path = format!("{}/{:016x}{:016x}", Folder::Handed(route).path(), self.db.random(), self.db.random());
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
    pub(crate) async fn hand_in(self, place: Place<'_>, records: Vec<Handed>) -> Result<()> {
        self.hand_in_from(None, place, records).await
    }

    /// Durable once it returns. The read job's record counts the records, which puts parcels in one order.
    pub(crate) async fn hand_in_from(self, from: Option<&str>, place: Place<'_>, records: Vec<Handed>) -> Result<()> {
        for parcels in pack(from, records).chunks_mut(PARCELS_PER_COMMIT) {
            loop {
                let mut update = JobUpdate::read(&self.engine().db, &place.read_job()).await?;
                let mut writes = Vec::new();
                for parcel in parcels.iter_mut() {
                    update.job.handed_in += parcel.records.len() as u64;
                    parcel.number = update.job.handed_in;
                    writes.push(Write::put(Parcel::item_key(place, parcel.number), parcel, Expect::Anything));
                }
                match self.commit([writes, update.writes()].concat()).await {
                    Err(error) if error.is_conflict() => continue,
                    other => break other?,
                }
            }
        }
        Ok(())
    }
}

fn pack(from: Option<&str>, records: Vec<Handed>) -> Vec<Parcel> {
    let (mut parcels, mut bytes) = (Vec::<Parcel>::new(), 0);
    for record in records {
        let size = serde_json::to_vec(&record).expect("records serialize to JSON").len() + 1;
        bytes += size;
        match parcels.last_mut().filter(|_| bytes <= PARCEL_BYTES) {
            Some(parcel) => parcel.records.push(record),
            None => {
                bytes = size;
                parcels.push(Parcel { number: 0, records: vec![record], from: from.map(str::to_owned) });
            }
        }
    }
    parcels
}
