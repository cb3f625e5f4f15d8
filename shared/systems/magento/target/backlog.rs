//! Keeps writes to one record in order. Magento cannot cancel a queued operation, and may run it long after `settle`.
//! So unfinished operations are stored, and no worker sends another request for that record until they have ended.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use erpsync_core::store::{Db, Expect, ItemKey, StoreError, Write};
use erpsync_http::{Digest, Fault, Key, RemoteError, Result};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::bulk::{Bulk, BulkReceipt};
use crate::magento::{Entity, Shop, errors};

/// An operation whose message the shop's broker has lost stays open for ever.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(7 * 24);
/// A bulk that ends sooner is not worth storing.
const NOTED_AFTER: Duration = Duration::from_millis(250);

pub(super) struct Backlog {
    db: Db,
    collection: String,
    shop: Arc<Shop>,
    bulk: Arc<Bulk>,
}

#[derive(Serialize, Deserialize)]
struct PendingBulks {
    #[serde(rename = "tickets")]
    receipts: Vec<BulkReceipt>,
    until: Timestamp,
}

impl Backlog {
    pub(super) fn new(db: Db, shop: Arc<Shop>, entity: Entity, bulk: Arc<Bulk>) -> Self {
        let place = Digest::of_json(&(shop.client.base.as_str(), entity.search_route()));
        Self { db, collection: format!("bulks#{place}"), shop, bulk }
    }

    /// Fails while an earlier operation on the record may still run.
    pub(super) async fn require_none(&self, record: &Value) -> Result<()> {
        let item = self.item_key(record);
        let Some(stored) = self.db.get::<PendingBulks>(&item).await.map_err(unavailable)? else { return Ok(()) };
        if self.shop.client.clock.now() < stored.record.until {
            self.bulk.require_ended(&stored.record.receipts).await?;
        }
        self.db.commit(&[Write::delete(item, Expect::Anything)]).await.map(drop).map_err(unavailable)
    }

    /// Runs a queued write. Its bulks are stored while it waits, and stay so unless it gets a result.
    pub(super) async fn watch<T>(&self, record: &Value, key: &Key, work: impl Future<Output = Result<T>>) -> Result<T> {
        let (mut write, mut noted) = (pin!(work), Vec::new());
        let outcome = loop {
            if let Ok(outcome) = tokio::time::timeout(NOTED_AFTER, &mut write).await {
                break outcome;
            }
            let awaited = self.bulk.awaited_for(key);
            if !awaited.is_empty() && awaited != noted {
                self.note(record, awaited.clone()).await?;
                noted = awaited;
            }
        };
        if outcome.as_ref().is_err_and(|error| error.may_have_applied) {
            self.note(record, self.bulk.overdue()).await?;
        } else if !noted.is_empty() {
            // If this delete fails, the record's next write only checks once more that the bulk has ended.
            let _ = self.db.commit(&[Write::delete(self.item_key(record), Expect::Anything)]).await;
        }
        outcome
    }

    async fn note(&self, record: &Value, receipts: Vec<BulkReceipt>) -> Result<()> {
        let left = PendingBulks { receipts, until: self.shop.client.clock.now() + LONGEST_WAIT };
        if left.receipts.is_empty() {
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
