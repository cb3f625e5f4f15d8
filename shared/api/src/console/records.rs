//! Finding a record, showing its history, and linking it by hand.

use std::sync::Arc;

use erpsync_core::Key;
use erpsync_engine::{EntryStatus, RunAction, RunOptions, Search};
use serde_json::{Value, json};

use super::page::{PageResult, Visit, go_to};
use super::queue::shown_entry;
use super::templates::{cell, compared, document};
use super::{ROWS_PER_PAGE, TIME_PER_PART};
use crate::error::Refusal;

pub(super) async fn search(visit: Arc<Visit>) -> PageResult {
    let (fields, routes) = (&visit.fields, visit.engine().route_names().await?);
    let Some(text) = fields.owned("text").filter(|text| !text.trim().is_empty() && !routes.is_empty()) else {
        return visit.show("records.html", json!({"routes": routes}));
    };
    let search = Search {
        text,
        route: fields.owned("route"),
        partition: fields.owned("partition"),
        after: fields.owned("after"),
    };
    let found = visit.engine().search(&search, TIME_PER_PART).await?;
    if let ([only], None, None) = (&found.items[..], &found.next, &search.after) {
        let record = [("route", &*only.route), ("partition", &only.partition), ("key", only.key.as_str())];
        return go_to("record", &record.map(|(name, value)| (name, Some(value))));
    }
    let so_far = fields.parsed::<u32>("found")?.unwrap_or_default() as usize + found.items.len();
    let values = json!({"routes": routes, "found": found, "so_far": so_far, "is_full": so_far >= ROWS_PER_PAGE});
    visit.show("records.html", values)
}

pub(super) async fn trace(visit: Arc<Visit>) -> PageResult {
    let fields = &visit.fields;
    let trace =
        visit.engine().trace(fields.need("route")?, fields.get("partition"), Key::new(fields.need("key")?)).await?;
    let mut it = json!(trace);
    it["row"] = json!(trace.row.as_ref().map(document));
    it["payload"] = json!(trace.payload.as_ref().map(document));
    if let Some(link) = &trace.link {
        it["link"]["id"] = json!(link.id.as_ref().map(cell));
        it["link"]["remembered"] = link.remembered.iter().map(|(name, value)| (name.clone(), cell(value))).collect();
    }
    it["entry"] = json!(trace.entry.as_ref().map(shown_entry));
    let fields = trace.mismatch.iter().flat_map(|found| &found.fields);
    it["differences"] = fields.map(|it| compared(&it.field, &it.expected, &it.actual)).collect();
    // The template sorts versions and delivery attempts together, by `at`.
    for version in it["versions"].as_array_mut().into_iter().flatten() {
        version["at"] = version["created_at"].take();
    }
    let name = json!([&trace.route, &trace.partition, trace.key.as_str()]).to_string();
    visit.show("record.html", json!({"it": it, "name": name}))
}

/// Settles a record whose outcome is unknown. No id means that the target does not have the record.
pub(super) async fn link(visit: Arc<Visit>) -> PageResult {
    let fields = &visit.fields;
    let (route, partition, key) = (fields.need("route")?, fields.need("partition")?, fields.need("key")?);
    // From a stale page, or sent twice, "no id" would drop a link made since, and so create the record again.
    if visit.engine().trace(route, Some(partition), Key::new(key)).await?.status != Some(EntryStatus::OutcomeUnknown) {
        return Err(Refusal::bad_request("this record's outcome is no longer unknown; look at it again"));
    }
    let id = fields.get("id").map(str::trim).map(|id| id.parse().map_or_else(|_| id.into(), Value::Number));
    visit.operator.set_link(route, Some(partition), Key::new(key), id).await?;
    let options = RunOptions {
        routes: vec![route.to_owned()],
        partition: Some(partition.to_owned()),
        action: RunAction::Deliver,
        only_due: true,
        ..RunOptions::default()
    };
    let run = visit.operator.start_run(options).await?;
    go_to("queue", &[("route", Some(route)), ("run", Some(&*run.run))])
}
