//! How an item is laid out in the table.

use std::collections::HashMap;

use aws_sdk_dynamodb::types::AttributeValue;
use erpsync_core::store::{Item, ItemKey, Revision, StoreError, limits};

pub(super) const COLLECTION: &str = "pk";
pub(super) const NAME: &str = "sk";
pub(super) const REVISION: &str = "rev";
const VALUE: &str = "val";

pub(super) type Attributes = HashMap<String, AttributeValue>;

/// DynamoDB refuses a key that is empty or too long, whereas a [`Store`](erpsync_core::store::Store) finds nothing.
pub(super) fn can_exist(collection: &str, name: &str) -> bool {
    (1..=limits::COLLECTION_BYTES).contains(&collection.len()) && (1..=limits::NAME_BYTES).contains(&name.len())
}

pub(super) fn encode_key(key: &ItemKey) -> Attributes {
    HashMap::from([
        (COLLECTION.to_owned(), AttributeValue::S(key.collection.clone())),
        (NAME.to_owned(), AttributeValue::S(key.name.clone())),
    ])
}

pub(super) fn encode_revision(revision: Revision) -> AttributeValue {
    AttributeValue::N(revision.0.to_string())
}

pub(super) fn encode(key: &ItemKey, revision: Revision, value: &[u8]) -> Attributes {
    let mut attributes = encode_key(key);
    attributes.insert(REVISION.to_owned(), encode_revision(revision));
    attributes.insert(VALUE.to_owned(), AttributeValue::B(value.into()));
    attributes
}

pub(super) fn revision_of(attributes: &Attributes) -> Option<Revision> {
    attributes.get(REVISION)?.as_n().ok()?.parse().ok().map(Revision)
}

pub(super) fn decode(mut attributes: Attributes) -> Result<Item, StoreError> {
    let (Some(AttributeValue::S(collection)), Some(AttributeValue::S(name))) =
        (attributes.remove(COLLECTION), attributes.remove(NAME))
    else {
        return Err(StoreError::Refused(format!("the table's keys are not the strings `{COLLECTION}` and `{NAME}`")));
    };
    match (revision_of(&attributes), attributes.remove(VALUE)) {
        (Some(revision), Some(AttributeValue::B(value))) => {
            Ok(Item { key: ItemKey { collection, name }, revision, value: value.into_inner() })
        }
        _ => Err(StoreError::Refused(format!("the record `{name}` in `{collection}` was not written by erpsync"))),
    }
}
