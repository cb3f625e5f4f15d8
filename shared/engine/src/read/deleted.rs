//! The stamps of a partition's latest pushed deletes, so that an older state that comes late brings no record back.

use std::collections::VecDeque;

use erpsync_core::store::{Expect, ItemKey, Range, Write};
use erpsync_core::{Digest, Key};
use serde::{Deserialize, Serialize};

use super::Reader;
use super::position::Mark;
use crate::error::Result;

const REMEMBERED: usize = 1000;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Deleted {
    /// With a hash of each key, oldest first.
    stamps: VecDeque<(Digest, Mark)>,
    #[serde(skip)]
    has_changed: bool,
}

impl Deleted {
    pub(crate) fn of_route(route: &str, limit: usize) -> Range {
        Range { collection: format!("deleted#{route}"), limit, ..Range::default() }
    }

    fn item_key(reader: &Reader<'_>) -> ItemKey {
        ItemKey::new(Self::of_route(reader.place.route, 0).collection, reader.place.partition)
    }

    pub(super) async fn of(reader: &Reader<'_>) -> Result<Self> {
        if reader.route.source.changed.is_none() {
            return Ok(Self::default());
        }
        Ok(reader.engine.db.record(&Self::item_key(reader)).await?.unwrap_or_default())
    }

    pub(super) fn stamp_of(&self, key: &Key) -> Option<Mark> {
        let key = Digest::of(key.as_str().as_bytes());
        self.stamps.iter().find(|(deleted, _)| *deleted == key).map(|(_, stamp)| *stamp)
    }

    pub(super) fn note(&mut self, key: &Key, stamp: Mark) {
        let key = Digest::of(key.as_str().as_bytes());
        self.stamps.retain(|(deleted, _)| *deleted != key);
        self.stamps.push_back((key, stamp));
        self.stamps.drain(..self.stamps.len().saturating_sub(REMEMBERED));
        self.has_changed = true;
    }

    pub(super) async fn store(&self, reader: &Reader<'_>) -> Result<()> {
        if self.has_changed {
            reader.slice.commit(vec![Write::put(Self::item_key(reader), self, Expect::Anything)]).await?;
        }
        Ok(())
    }
}
