//! Writes to `EventSubscriptions`, and the event catalog.

use std::sync::Mutex;

use serde_json::{Value, json};

use super::delivery::Receiver;
use super::{Answer, Call, Database, Refusal, SUBSCRIPTIONS, SetSchema, State, parse_key, rows};
use crate::{Reply, lock, outbound, plain_text};

pub(super) const CATALOG: &str = "EventSubscriptionsService_GetEventCatalog";

fn operations(shape: &SetSchema) -> &'static [&'static str] {
    match shape.type_name.as_str() {
        _ if shape.object_type.is_empty() => &[],
        "Document" => &["Created", "Updated", "Deleted", "Closed", "Cancelled", "Reopened"],
        _ => &["Created", "Updated", "Deleted"],
    }
}

pub(super) fn catalog(database: &Database) -> Reply {
    let entry = |shape: &SetSchema| {
        let types = operations(shape).join(",");
        json!({"BusinessObject": shape.set, "ObjectType": shape.object_type, "TransactionTypes": types})
    };
    let shapes = database.sets.values().map(|set| &*set.shape).filter(|shape| !shape.object_type.is_empty());
    Reply::json(200, json!({"Version": "1.0", "value": shapes.map(entry).collect::<Value>()}))
}

/// Holds no lock during the handshake, since the receiver may call back.
pub(super) fn write(call: &Call, state: &Mutex<State>, company: &str) -> Answer {
    let (_, key, action) = call.target();
    let mut guard = lock(state);
    let database = guard.database(company);
    let shape = database.sets[SUBSCRIPTIONS].shape.clone();
    let key = key.map(|text| parse_key(&text, &shape)).transpose()?;
    let mut row = match &key {
        Some(key) => database.row(SUBSCRIPTIONS, key)?,
        None => database.prepare(SUBSCRIPTIONS, &call.body()?, call.merge())?,
    };
    let id = plain_text(&row["WebhookID"]);
    let wants_handshake = row["Handshake"] == "tYES";
    let shakes_hands = match (call.method(), &key, action.as_str()) {
        ("POST", None, "") => wants_handshake,
        ("PATCH", Some(_), "") => {
            call.merge().apply(&shape.fields, &mut row, &call.body()?)?;
            row["WebhookID"] = id.as_str().into();
            false
        }
        ("DELETE", Some(key), "") => {
            database.feeds.remove(&id);
            return database.delete(SUBSCRIPTIONS, key).map(|()| Reply::empty(204));
        }
        ("POST", Some(_), "Pause") => {
            row["State"] = "Inactive".into();
            false
        }
        ("POST", Some(_), "Replay") if row["State"] != "Inactive" || !wants_handshake => {
            return Err(Refusal::not_allowed());
        }
        ("POST", Some(_), "Resume" | "Replay") => {
            row["State"] = "Active".into();
            wants_handshake
        }
        ("POST", Some(_), "Handshake") => true,
        _ => return Err(Refusal::unknown_path()),
    };
    let credential = match row["AuthenticationCred"].take() {
        Value::String(text) => text.parse().map_err(|_| Refusal::invalid("AuthenticationCred does not hold JSON"))?,
        _ => database.feeds.get(&id).map(|feed| feed.credential.clone()).unwrap_or_default(),
    };
    check(database, &row)?;
    let receiver = Receiver::new(&row, &credential)?;
    drop(guard);
    if shakes_hands && !tokio::task::block_in_place(|| receiver.shakes_hands()) {
        return Err(Refusal::invalid("The handshake with the webhook endpoint failed"));
    }
    let mut guard = lock(state);
    let database = guard.database(company);
    database.store(SUBSCRIPTIONS, row.clone());
    let feed = database.feeds.entry(id).or_default();
    feed.credential = credential;
    if matches!(action.as_str(), "Resume" | "Replay") {
        feed.restart(action == "Replay");
    }
    if key.is_none() { call.created(&shape, &row) } else { Ok(Reply::empty(204)) }
}

fn check(database: &Database, row: &Value) -> Result<(), Refusal> {
    const MOST_SUBSCRIPTIONS: usize = 16;
    let all = database.sets[SUBSCRIPTIONS].rows.values();
    let others: Vec<_> = all.filter(|other| other["WebhookID"] != row["WebhookID"]).collect();
    let is_listed = |event: &Value| {
        let set = database.sets.get(&plain_text(&event["BusinessObject"]));
        set.is_some_and(|set| operations(&set.shape).iter().any(|name| event["TransactionType"] == *name))
    };
    let events = rows(&row["EventCollection"]);
    if !row["WebhookURL"].as_str().is_some_and(outbound::is_callable) {
        Err(Refusal::invalid("WebhookURL must be an HTTPS address"))
    } else if others.iter().any(|other| other["WebhookURL"] == row["WebhookURL"]) {
        Err(Refusal::new(400, -10, "Another subscription has this WebhookURL"))
    } else if others.len() >= MOST_SUBSCRIPTIONS {
        Err(Refusal::invalid("There are too many subscriptions"))
    } else if events.is_empty() || !events.iter().all(is_listed) {
        Err(Refusal::invalid("EventCollection must name events of the catalog"))
    } else {
        Ok(())
    }
}
