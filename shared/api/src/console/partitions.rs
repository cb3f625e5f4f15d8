//! A route's partitions, their versions and rows.

use std::sync::Arc;

use erpsync_core::Key;
use erpsync_engine::{DiffQuery, FieldChange, KeyedRow, PartitionFilter, RowChangeKind, RowDiff, RowsQuery};
use serde_json::{Value, json};

use super::page::{PageResult, Visit, go_to};
use super::templates::cell;
use super::{ROWS_PER_PAGE, TIME_PER_PART};
use crate::error::Refusal;

const VERSIONS_PER_PAGE: u64 = 25;
/// A record's own page has all of its fields.
const MOST_COLUMNS: usize = 40;

pub(super) async fn list(visit: Arc<Visit>) -> PageResult {
    let (fields, routes) = (&visit.fields, visit.engine().route_names().await?);
    let Some(route) = fields.get("route").or(routes.first().map(String::as_str)) else {
        return visit.show("partitions.html", json!({}));
    };
    let filter = PartitionFilter {
        name: fields.owned("name"),
        showing: fields.owned("showing"),
        after: fields.owned("after"),
        only: None,
    };
    let partitions = visit.engine().find_partitions(route, &filter, ROWS_PER_PAGE).await?;
    visit.show("partitions.html", json!({"route": route, "routes": routes, "partitions": partitions}))
}

pub(super) async fn detail(visit: Arc<Visit>) -> PageResult {
    let engine = visit.engine();
    let (route, name) = (visit.fields.need("route")?, visit.fields.need("partition")?);
    let filter = PartitionFilter { only: Some(name.to_owned()), ..PartitionFilter::default() };
    let partition = engine.find_partitions(route, &filter, 1).await?.items.pop();
    let ready = partition.as_ref().and_then(|partition| partition.view.version).unwrap_or_default();
    let oldest = engine.oldest_version(route, name).await?.unwrap_or_default();
    let newest = visit.fields.parsed("newest")?.unwrap_or(ready).max(oldest).min(ready);
    let versions = engine.versions_up_to(route, name, newest, VERSIONS_PER_PAGE).await?;
    let older = newest.checked_sub(VERSIONS_PER_PAGE).filter(|older| *older >= oldest);
    let webhook = engine.webhooks(route, Some(name), None, 1).await?.items.pop();
    visit.show(
        "partition.html",
        json!({"route": route, "it": partition, "versions": versions, "older": older, "oldest": oldest, "webhook": webhook}),
    )
}

pub(super) async fn assume_live(visit: Arc<Visit>) -> PageResult {
    let (route, partition) = (visit.fields.need("route")?, visit.fields.get("partition"));
    let mut after = visit.operator.assume_live(route, partition, None).await?.next;
    while after.is_some() {
        after = visit.operator.assume_live(route, partition, after.as_deref()).await?.next;
    }
    let page = if partition.is_some() { "partition" } else { "partitions" };
    go_to(page, &[("route", Some(route)), ("partition", partition)])
}

pub(super) async fn rows(visit: Arc<Visit>) -> PageResult {
    let fields = &visit.fields;
    let query = RowsQuery {
        partition: fields.owned("partition"),
        version: fields.parsed("version")?,
        held: fields.get("held").is_some(),
        after: fields.owned("after"),
    };
    let part = visit.engine().keyed_rows(fields.need("route")?, &query, ROWS_PER_PAGE).await?;
    let mut columns: Vec<&String> = Vec::new();
    let names = part.items.iter().flat_map(|item| item.row.keys());
    for name in names.filter(|name| !name.contains("odata.") && *name != "__metadata") {
        if columns.len() <= MOST_COLUMNS && !columns.contains(&name) {
            columns.push(name);
        }
    }
    let has_more_columns = columns.drain(MOST_COLUMNS.min(columns.len())..).count() > 0;
    let row = |KeyedRow { key, label, row }: &KeyedRow| {
        let cells = columns.iter().map(|name| row.get(*name).filter(|value| !value.is_null()).map(cell));
        json!({"key": key, "label": label, "cells": cells.collect::<Value>()})
    };
    let rows: Value = part.items.iter().map(row).collect();
    let values = json!({"columns": columns, "has_more_columns": has_more_columns, "rows": rows, "next": part.next});
    visit.show("rows.html", values)
}

pub(super) async fn diff(visit: Arc<Visit>) -> PageResult {
    let fields = &visit.fields;
    let (from, to) =
        fields.parsed("from")?.zip(fields.parsed("to")?).ok_or_else(|| Refusal::bad_request("name two versions"))?;
    let query = DiffQuery { partition: fields.owned("partition"), from, to, after: fields.get("after").map(Key::new) };
    let part = visit.engine().diff(fields.need("route")?, &query, ROWS_PER_PAGE, TIME_PER_PART).await?;
    let field = |FieldChange { field, before, after }: &FieldChange| json!({"field": field, "before": before.as_ref().map(cell), "after": after.as_ref().map(cell)});
    let row = |RowDiff { key, change, fields }: &RowDiff| {
        let most = if matches!(change, RowChangeKind::Updated) { fields.len() } else { MOST_COLUMNS };
        json!({"key": key, "change": change, "fields": fields.iter().take(most).map(field).collect::<Value>()})
    };
    visit.show("diff.html", json!({"rows": part.items.iter().map(row).collect::<Value>(), "next": part.next}))
}
