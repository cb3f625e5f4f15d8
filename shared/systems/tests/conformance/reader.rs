//! How every target is read back.

use erpsync_core::connector::{Fault, Operation, Outgoing, RefusalReason};
use erpsync_sandbox::Fault as Mishap;
use futures::future::join_all;
use serde_json::{Value, json};

use super::PAGE_SIZE;
use super::rig::{error_of, text};
use super::target::{Start, Writer};
use crate::http::support::HOSTILE_KEY;

pub(crate) async fn what_was_written_is_listed_and_got_under_its_id(start: Start) {
    let (writer, mut written) = (Writer::new(start()).await, Vec::new());
    for code in (0..2 * PAGE_SIZE).map(|number| format!("a-{number}")).chain([HOSTILE_KEY.into()]) {
        let mut record = writer.record(&code, "new");
        record[writer.fields.amount.0] = writer.fields.amount.1.parse().unwrap();
        written.push((writer.create(&record).await.unwrap(), record));
    }
    let (reader, rows) = (writer.reader().await, writer.listed().await.unwrap());
    assert!(reader.gets() && rows.len() == written.len(), "{rows:?}");
    for (id, record) in &written {
        let listed = rows.iter().find(|row| reader.id_of(row).as_ref() == Ok(id)).expect("the link's id is listed");
        for id in [Some(id), None] {
            assert_eq!(reader.id_of(&writer.held(record, id).await.unwrap().unwrap().0), reader.id_of(listed));
        }
        for row in [listed, &writer.held(record, Some(id)).await.unwrap().unwrap().0] {
            let shown = reader.as_payload(row, record).unwrap();
            assert!(record.as_object().unwrap().iter().all(|(it, sent)| text(&shown[it]) == text(sent)), "{shown}");
        }
    }
    writer.assert_kept_the_rules();
}

pub(crate) async fn a_direct_edit_shows_and_a_deleted_record_is_absent(start: Start) {
    let writer = Writer::new(start()).await;
    let (reader, record) = (writer.reader().await, writer.record("A", "ours"));
    let id = writer.create(&record).await.unwrap();
    writer.twin.edit(&text(&id), json!({writer.fields.name: "theirs"}));
    let peeked = reader.peek(Outgoing { key: &writer.key(&record), payload: &record, id: Some(&id) }).await;
    for row in
        [writer.listed().await.unwrap().remove(0), serde_json::from_slice(&peeked.unwrap().unwrap().row).unwrap()]
    {
        assert_eq!(reader.as_payload(&row, &record).unwrap()[writer.fields.name], "theirs");
    }
    writer.twin.delete(&text(&id));
    assert_eq!((writer.held(&record, Some(&id)).await, writer.held(&record, None).await), (Ok(None), Ok(None)));
    assert_eq!(writer.listed().await, Ok(Vec::new()));
}

/// Side by side, since some are retried after a pause.
pub(crate) async fn a_failed_read_is_neither_an_empty_list_nor_an_absence(start: Start) {
    let fails = |(cause, mishap): (&'static str, Mishap)| async move {
        let writer = Writer::new(start()).await;
        let record = writer.record("A", "new");
        let id = writer.create(&record).await.unwrap();
        writer.listed().await.unwrap();
        writer.strike_records(mishap);
        let (listed, held) = tokio::join!(writer.listed(), writer.held(&record, Some(&id)));
        for error in [error_of(listed, cause), error_of(held, cause)] {
            assert_ne!(error.fault, Fault::NotFound, "{cause}: {error:?}");
            writer.assert_hides_secrets(&error);
        }
    };
    let mishaps = [
        ("a 500", Mishap::status(500)),
        ("half a body", Mishap::ShortBody),
        ("an HTML page", Mishap::html()),
        ("a 200 with an error", Mishap::error_in_200()),
    ];
    join_all(mishaps.map(fails)).await;
}

/// The id is text, as the opposite route's key is.
pub(crate) async fn an_update_writes_the_record_with_its_id(start: Start) {
    let writer = Writer::new(start()).await;
    let (record, other) = (writer.record("A", "new"), writer.record("B", "other"));
    let id = Value::from(text(&writer.create(&record).await.unwrap()));
    writer.create(&other).await.unwrap();
    let changed = writer.record("A", "changed");
    let is_partial = writer.target().await.unwrap().takes_partial_updates();
    let sent = if is_partial { json!({writer.fields.name: "changed"}) } else { changed.clone() };
    writer.write(Operation::Update, &sent, Some(&id)).await.unwrap();
    writer.assert_holds(&[&changed, &other]);
    writer.assert_kept_the_rules();
}

pub(crate) async fn a_stale_etag_writes_nothing(start: Start) {
    let writer = Writer::new(start()).await;
    let records = ["A", "B"].map(|code| writer.record(code, "ours"));
    let mut links = Vec::new();
    for record in &records {
        let id = writer.create(record).await.unwrap();
        let (_, etag) = writer.held(record, Some(&id)).await.unwrap().unwrap();
        assert_eq!(etag.is_some(), writer.has_etags);
        links.push((writer.key(record), id, etag));
    }
    let [(_, _, Some(_)), _] = &links[..] else { return };
    writer.twin.edit(&text(&links[0].1), json!({writer.fields.name: "theirs"}));
    let (target, changed) = (writer.target().await.unwrap(), ["A", "B"].map(|code| writer.record(code, "changed")));
    let write = |operation, at: usize| {
        let (key, id, etag) = &links[at];
        target.write_if_unchanged(
            operation,
            Outgoing { key, payload: &changed[at], id: Some(id) },
            etag.as_ref().unwrap(),
        )
    };
    // At once, so that a target with `batch` sends them together.
    let (stale, fresh) = tokio::join!(write(Operation::Update, 0), write(Operation::Update, 1));
    fresh.unwrap();
    for outcome in [stale, write(Operation::Delete, 0).await] {
        let error = error_of(outcome, "a stale tag");
        assert_eq!(
            (error.fault, error.refusal, error.may_have_applied),
            (Fault::Refused, Some(RefusalReason::Changed), false)
        );
    }
    writer.assert_holds(&[&writer.record("A", "theirs"), &changed[1]]);
    writer.assert_kept_the_rules();
}

/// Creates a record, and asserts that the listing and `get` both show exactly its payload. Returns its id.
pub(crate) async fn assert_shown(writer: &Writer, payload: &Value) -> Value {
    let (id, reader) = (writer.create(payload).await.unwrap(), writer.reader().await);
    let listed = reader.listing().unwrap().read_page(None, None).await.unwrap().rows;
    let mut rows: Vec<Value> = listed.iter().map(|row| serde_json::from_slice(row).unwrap()).collect();
    rows.retain(|row| reader.id_of(row).as_ref() == Ok(&id));
    rows.push(writer.held(payload, Some(&id)).await.unwrap().unwrap().0);
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| reader.as_payload(row, payload).unwrap())),
        [payload.clone(), payload.clone()]
    );
    id
}

/// The record with this id, in the shape of `payload`.
pub(crate) async fn shown(writer: &Writer, payload: &Value, id: &Value) -> Value {
    let reader = writer.reader().await;
    let held = reader.get(Outgoing { key: &writer.key(payload), payload, id: Some(id) }).await.unwrap().unwrap();
    reader.as_payload(&serde_json::from_slice(&held.row).unwrap(), payload).unwrap()
}
