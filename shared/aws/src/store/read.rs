//! Strongly consistent reads.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use aws_sdk_dynamodb::operation::query::builders::QueryFluentBuilder;
use aws_sdk_dynamodb::types::{AttributeValue, KeysAndAttributes};
use erpsync_core::store::{Item, ItemKey, Range, StoreError, limits};
use futures::{StreamExt, TryStreamExt, stream};

use super::DynamoStore;
use super::item::{self, Attributes, COLLECTION, NAME};

const KEYS_PER_BATCH: usize = 100;
const BATCHES_AT_ONCE: usize = 4;
const MAX_ROUNDS_WITHOUT_PROGRESS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);

impl DynamoStore {
    pub(super) async fn read_one(&self, key: &ItemKey) -> Result<Option<Item>, StoreError> {
        if !item::can_exist(&key.collection, &key.name) {
            return Ok(None);
        }
        let request = self.client.get_item().table_name(&self.table).set_key(Some(item::encode_key(key)));
        let answer = request.consistent_read(true).send().await.map_err(|error| self.classify(&error))?;
        answer.item.map(item::decode).transpose()
    }

    pub(super) async fn read_many(&self, keys: &[ItemKey]) -> Result<Vec<Option<Item>>, StoreError> {
        // One repeated key would fail its whole batch.
        let distinct: BTreeSet<_> = keys.iter().filter(|key| item::can_exist(&key.collection, &key.name)).collect();
        let distinct: Vec<_> = distinct.into_iter().map(item::encode_key).collect();
        let batches: Vec<_> = distinct.chunks(KEYS_PER_BATCH).map(|batch| self.read_batch(batch.to_vec())).collect();
        let items = stream::iter(batches).buffer_unordered(BATCHES_AT_ONCE).try_concat().await?;
        let found: HashMap<_, _> = items.iter().map(|item| (&item.key, item)).collect();
        Ok(keys.iter().map(|key| found.get(key).copied().cloned()).collect())
    }

    /// DynamoDB returns the keys that it did not get to, past 16 MB or when it throttles.
    async fn read_batch(&self, mut keys: Vec<Attributes>) -> Result<Vec<Item>, StoreError> {
        let (mut items, mut pause, mut fruitless_rounds) = (Vec::new(), FIRST_PAUSE, 0);
        while fruitless_rounds < MAX_ROUNDS_WITHOUT_PROGRESS {
            let asked = keys.len();
            let wanted = KeysAndAttributes::builder().set_keys(Some(keys)).consistent_read(true).build();
            let request = self.client.batch_get_item().request_items(&self.table, wanted.expect("keys are set"));
            let answer = request.send().await.map_err(|error| self.classify(&error))?;
            for attributes in answer.responses.into_iter().flat_map(HashMap::into_values).flatten() {
                items.push(item::decode(attributes)?);
            }
            let unprocessed = answer.unprocessed_keys.into_iter().flat_map(HashMap::into_values);
            keys = unprocessed.flat_map(|left| left.keys).collect();
            if keys.is_empty() {
                return Ok(items);
            }
            fruitless_rounds += u32::from(keys.len() >= asked);
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        Err(StoreError::Busy(self.about_table("a batch of reads keeps being left unprocessed")))
    }

    pub(super) async fn read_range(&self, range: &Range) -> Result<Vec<Item>, StoreError> {
        let can_match = (1..=limits::COLLECTION_BYTES).contains(&range.collection.len())
            && range.prefix.len() <= limits::NAME_BYTES;
        let Some(span) = range.span().filter(|_| can_match) else { return Ok(Vec::new()) };
        let (mut items, mut start) = (Vec::new(), start_of(range));
        while items.len() < range.limit {
            let limit = i32::try_from(range.limit - items.len()).ok();
            let request = self.query(range).set_exclusive_start_key(start).set_limit(limit);
            let page = request.send().await.map_err(|error| self.classify(&error))?;
            for attributes in page.items.unwrap_or_default() {
                let item = item::decode(attributes)?;
                // An `after` that is too long to be a start key takes effect only here.
                if span.contains(&item.key.name.as_bytes().to_vec()) {
                    items.push(item);
                }
            }
            start = page.last_evaluated_key.filter(|key| !key.is_empty());
            if start.is_none() {
                break;
            }
        }
        Ok(items)
    }

    fn query(&self, range: &Range) -> QueryFluentBuilder {
        let query = self
            .client
            .query()
            .table_name(&self.table)
            .consistent_read(true)
            .scan_index_forward(!range.descending)
            .expression_attribute_values(":collection", AttributeValue::S(range.collection.clone()));
        if range.prefix.is_empty() {
            return query.key_condition_expression(format!("{COLLECTION} = :collection"));
        }
        query
            .key_condition_expression(format!("{COLLECTION} = :collection AND begins_with({NAME}, :prefix)"))
            .expression_attribute_values(":prefix", AttributeValue::S(range.prefix.clone()))
    }
}

/// DynamoDB refuses a start key outside the prefix. Such an `after` leaves either all names or none.
fn start_of(range: &Range) -> Option<Attributes> {
    let after = range.after.as_ref()?;
    let is_usable = after.starts_with(&range.prefix) && item::can_exist(&range.collection, after);
    is_usable.then(|| item::encode_key(&ItemKey::new(&range.collection, after)))
}
