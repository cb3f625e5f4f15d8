//! DynamoDB's wire format over a memory store. `tests/stores` checks the store against a full implementation.

use base64::prelude::{BASE64_STANDARD, Engine};
use erpsync_core::store::{Expect, Item, ItemKey, MemoryStore, Range, Revision, Store, StoreError, Write};
use serde_json::{Value, json};

use super::aws::Access;
use super::template::text;

pub(super) async fn answer(
    store: &MemoryStore,
    operation: &str,
    request: &Value,
    accesses: &mut Vec<Access>,
) -> Result<Value, Value> {
    let mut note = |action: &str, table: &str, collection: &str| {
        let access = Access::new(&format!("dynamodb:{action}"), format!("{table}.Arn"));
        accesses.push(Access { key: Some(collection.into()), ..access });
    };
    let parts: Vec<(String, &Value)> = match operation {
        "GetItem" => {
            let key = key_of(&request["Key"]);
            note(operation, text(&request["TableName"]), &key.collection);
            return Ok(store.get(&key).await.unwrap().map_or(json!({}), |item| json!({"Item": encode(item)})));
        }
        "BatchGetItem" => {
            let (table, wanted) = request["RequestItems"].as_object().unwrap().iter().next().unwrap();
            let keys: Vec<ItemKey> = wanted["Keys"].as_array().unwrap().iter().map(key_of).collect();
            keys.iter().for_each(|key| note(operation, table, &key.collection));
            let items: Value = store.get_many(&keys).await.unwrap().into_iter().flatten().map(encode).collect();
            return Ok(json!({"Responses": {table: items}}));
        }
        "Query" => {
            let values = &request["ExpressionAttributeValues"];
            let range = Range {
                collection: text(&values[":collection"]["S"]).into(),
                prefix: values[":prefix"]["S"].as_str().unwrap_or_default().into(),
                after: request["ExclusiveStartKey"]["sk"]["S"].as_str().map(str::to_owned),
                descending: request["ScanIndexForward"] == false,
                limit: request["Limit"].as_u64().map_or(usize::MAX, |limit| limit as usize),
            };
            note(operation, text(&request["TableName"]), &range.collection);
            let items: Value = store.range(&range).await.unwrap().into_iter().map(encode).collect();
            return Ok(json!({"Items": items}));
        }
        // IAM has no action for a transaction: it authorises each part as the call that it resembles.
        "TransactWriteItems" => (request["TransactItems"].as_array().unwrap().iter())
            .flat_map(|part| part.as_object().unwrap())
            .map(|(kind, part)| (format!("{kind}Item"), part))
            .collect(),
        _ => vec![(operation.to_owned(), request)],
    };
    let writes: Vec<Write> = parts.iter().map(|(_, part)| write_of(part)).collect();
    for ((action, part), write) in parts.iter().zip(&writes) {
        note(action, text(&part["TableName"]), &write.key.collection);
    }
    let revision = parts.iter().find_map(|(_, part)| revision_of(&part["Item"]["rev"])).unwrap_or(Revision(0));
    match store.commit(revision, &writes).await {
        Ok(()) => Ok(json!({})),
        Err(StoreError::Unexpected { write }) if operation == "TransactWriteItems" => {
            let reason = |index| json!({"Code": if index == write { "ConditionalCheckFailed" } else { "None" }});
            let reasons: Value = (0..writes.len()).map(reason).collect();
            Err(json!({"__type": "TransactionCanceledException", "CancellationReasons": reasons}))
        }
        Err(_) => Err(json!({"__type": "ConditionalCheckFailedException"})),
    }
}

fn write_of(part: &Value) -> Write {
    let expect = match part["ConditionExpression"].as_str() {
        Some("attribute_not_exists(rev)") => Expect::Absent,
        Some("rev = :revision") => {
            Expect::Revision(revision_of(&part["ExpressionAttributeValues"][":revision"]).unwrap())
        }
        _ => Expect::Anything,
    };
    let value = part["Item"]["val"]["B"].as_str().map(|value| BASE64_STANDARD.decode(value).unwrap());
    Write { key: key_of(part.get("Item").unwrap_or(&part["Key"])), expect, value }
}

fn key_of(attributes: &Value) -> ItemKey {
    ItemKey::new(text(&attributes["pk"]["S"]), text(&attributes["sk"]["S"]))
}

fn revision_of(attribute: &Value) -> Option<Revision> {
    Some(Revision(attribute["N"].as_str()?.parse().unwrap()))
}

fn encode(Item { key, revision, value }: Item) -> Value {
    json!({
        "pk": {"S": key.collection},
        "sk": {"S": key.name},
        "rev": {"N": revision.0.to_string()},
        "val": {"B": BASE64_STANDARD.encode(value)},
    })
}
