//! Magento cannot withdraw a queued operation, and may run it long after `settle`. So a record with one left behind
//! gets no other request until that has ended, whichever worker comes next.

use std::sync::Arc;

use erpsync_core::Digest;
use erpsync_core::connector::{Fault, RemoteError};
use erpsync_core::store::{Db, Expect, ItemKey, StoreError, Write};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::bulk::{Bulk, Ticket};
use crate::magento::{Entity, Shop, errors};

/// An operation whose message the shop's broker has lost stays open for ever.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(7 * 24);

pub(super) struct Backlog {
    db: Db,
    collection: String,
    shop: Arc<Shop>,
    bulk: Arc<Bulk>,
}

#[derive(Serialize, Deserialize)]
struct LeftBehind {
    tickets: Vec<Ticket>,
    until: Timestamp,
}

impl Backlog {
    pub(super) fn new(db: Db, shop: Arc<Shop>, entity: Entity, bulk: Arc<Bulk>) -> Self {
        let place = Digest::of_json(&(shop.client.base.as_str(), entity.search_route()));
        Self { db, collection: format!("bulks#{place}"), shop, bulk }
    }

    /// Fails while an earlier operation on the record may still run.
    pub(super) async fn require_none(&self, record: &Value) -> Result<(), RemoteError> {
        let item = self.item_key(record);
        let Some(stored) = self.db.get::<LeftBehind>(&item).await.map_err(unavailable)? else { return Ok(()) };
        if self.shop.client.clock.now() < stored.record.until {
            self.bulk.require_ended(&stored.record.tickets).await?;
        }
        self.db.commit(&[Write::delete(item, Expect::Anything)]).await.map(drop).map_err(unavailable)
    }

    /// For a record whose queued write has got no result.
    pub(super) async fn note(&self, record: &Value) -> Result<(), RemoteError> {
        let left = LeftBehind { tickets: self.bulk.overdue(), until: self.shop.client.clock.now() + LONGEST_WAIT };
        if left.tickets.is_empty() {
            return Ok(());
        }
        let noted = self.db.commit(&[Write::put(self.item_key(record), &left, Expect::Anything)]).await;
        noted.map(drop).map_err(unavailable).map_err(errors::after_a_write)
    }

    fn item_key(&self, record: &Value) -> ItemKey {
        ItemKey::new(&self.collection, Digest::of_json(record).to_string())
    }
}

fn unavailable(error: StoreError) -> RemoteError {
    RemoteError::new(Fault::Unreachable, format!("the list of unfinished bulks cannot be read or stored: {error}"))
}
