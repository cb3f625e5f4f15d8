//! The entries that wait for their targets, and what an operator can do about them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use erpsync_core::config::Side;
use erpsync_core::{Digest, Key};
use erpsync_engine::{EntryFilter, EntryStatus, EntryView, LaneActivity, RunAction, RunOptions, RunState};
use serde_json::{Value, json};

use super::TIME_PER_PART;
use super::page::{PageResult, Visit, go_to, parse};
use super::templates::compared;
use crate::error::Refusal;

const ENTRIES_PER_PAGE: usize = 100;
const FILTERS: [&str; 6] = ["route", "lane", "partition", "status", "parked", "error"];

pub(super) async fn list(visit: Arc<Visit>) -> PageResult {
    let (engine, fields) = (visit.engine(), &visit.fields);
    if !engine.is_configured().await? {
        return visit.show("queue.html", json!({}));
    }
    let filter = EntryFilter {
        partition: fields.owned("partition"),
        status: fields.parsed("status")?,
        parked: fields.get("parked").is_some(),
        error: fields.owned("error"),
        keys: BTreeSet::new(),
    };
    let queues = engine.queues(fields.get("route"), fields.get("lane"), fields.get("partition")).await?;
    // Read before the entries. A page that shows no running pass is not reloaded, so its entries must be no older.
    let mut values = pass_state(&visit).await?;
    let (from, mut after): (Option<String>, Option<String>) = fields.parsed("after")?.unwrap_or_default();
    let mut routes =
        queues.iter().map(|queue| &queue.route).skip_while(|route| from.as_ref().is_some_and(|from| from != *route));
    let mut route = routes.next();
    let mut entries = Vec::new();
    let deadline = engine.now() + TIME_PER_PART / 2;
    while let Some(name) = route {
        let part = engine.entries(name, &filter, after, ENTRIES_PER_PAGE).await?;
        entries.extend(part.items);
        after = part.next;
        route = if after.is_some() { route } else { routes.next() };
        // A route with a `next` has filled the page, or has been searched as far as one page may.
        if after.is_some() || entries.len() >= ENTRIES_PER_PAGE || engine.now() >= deadline {
            break;
        }
    }
    values["next"] = json!(route.map(|route| json!([route, after]).to_string()));
    values["skipped"] = json!(fields.parsed::<u32>("skipped")?);
    values["has_pairs"] = json!(queues.iter().any(|queue| queue.pair.is_some()));
    values["groups"] = groups(&entries);
    values["routes"] = json!(engine.route_names().await?);
    visit.show("queue.html", values)
}

/// By route, status and cause: those with an error first, and the largest first.
fn groups(entries: &[EntryView]) -> Value {
    let mut groups: BTreeMap<(&str, EntryStatus, Option<&str>), Vec<Value>> = BTreeMap::new();
    for entry in entries {
        groups.entry((&entry.route, entry.status, entry.cause.as_deref())).or_default().push(shown_entry(entry));
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|((.., cause), entries)| (cause.is_none(), std::cmp::Reverse(entries.len())));
    let group = |((route, status, cause), entries)| json!({"route": route, "status": status, "cause": cause, "entries": entries});
    groups.into_iter().map(group).collect()
}

pub(super) fn shown_entry(entry: &EntryView) -> Value {
    let mut shown = json!(entry);
    shown["name"] = json!([&entry.route, &entry.partition, entry.key.as_str()]).to_string().into();
    shown["conflict"] = entry.conflict.iter().map(|it| compared(&it.field, &it.source, &it.target)).collect();
    shown["seen"] = json!(conflict_mark(entry));
    shown
}

/// Changes with a conflict's values, so that a form can say which ones its page showed.
fn conflict_mark(entry: &EntryView) -> Option<String> {
    let mark = || Digest::of_json(&(&entry.route, &entry.partition, &entry.key, &entry.conflict)).to_string();
    (entry.status == EntryStatus::Conflict).then(mark)
}

/// The lanes that the page is about, and whether a delivery pass of them is running or requested.
async fn pass_state(visit: &Visit) -> Result<Value, Refusal> {
    let (engine, fields) = (visit.engine(), &visit.fields);
    let all = engine.lanes().await?;
    let shown = all.iter().filter(|lane| {
        fields.get("lane").is_none_or(|name| name == lane.lane)
            && fields.get("route").is_none_or(|name| lane.routes.iter().any(|route| route == name))
    });
    let shown: Vec<_> = shown.collect();
    let run = match fields.get("run") {
        Some(id) => Some(engine.run_progress(id).await?),
        None => None,
    };
    let is_running = shown.iter().any(|lane| lane.activity == LaneActivity::Running)
        || run.as_ref().is_some_and(|run| run.run.state == RunState::Running);
    Ok(json!({"lanes": shown, "all_lanes": all, "run": run, "is_running": is_running}))
}

pub(super) async fn pass(visit: Arc<Visit>) -> PageResult {
    visit.show("pass.html", pass_state(&visit).await?)
}

pub(super) async fn synchronize(visit: Arc<Visit>) -> PageResult {
    let fields = &visit.fields;
    let (routes, lane) = (Vec::from_iter(fields.owned("route")), fields.owned("lane"));
    let all = routes.is_empty() && lane.is_none();
    let partition = fields.owned("partition");
    let options = RunOptions { routes, lane, all, partition, action: RunAction::Deliver, ..RunOptions::default() };
    back_to_queue(&visit, &[("run", Some(visit.operator.start_run(options).await?.run.as_str()))])
}

#[derive(Clone, Copy, PartialEq)]
enum Mending {
    Retry,
    Skip,
    Take(Side),
}

/// All but a skip is followed by a delivery pass of the routes that it concerns.
pub(super) async fn mend(visit: Arc<Visit>) -> PageResult {
    let operator = &visit.operator;
    let (mending, done) = match visit.fields.need("do")? {
        "retry" => (Mending::Retry, "retried"),
        "skip" => (Mending::Skip, "skipped"),
        "source" => (Mending::Take(Side::Source), "resolved"),
        "target" => (Mending::Take(Side::Target), "resolved"),
        _ => return Err(Refusal::bad_request("`do` is `retry`, `skip`, `source` or `target`")),
    };
    let (chosen, mut routes) = (chosen_entries(&visit)?, Vec::new());
    for (route, filter) in chosen.iter().filter(|_| mending != Mending::Skip) {
        operator.engine.check_deliverable(route, filter.partition.as_deref()).await?;
        routes.push(route.clone());
        if mending != Mending::Retry {
            check_conflicts_were_seen(&visit, route, filter).await?;
            routes.extend(operator.engine.queues(Some(route), None, None).await?.pop().and_then(|queue| queue.pair));
        }
    }
    let mut count = 0;
    for (route, filter) in &chosen {
        let mut after = None;
        loop {
            let fixed = match mending {
                Mending::Retry => operator.retry_entries(route, filter, after).await?,
                Mending::Skip => operator.skip_entries(route, filter, after).await?,
                Mending::Take(side) => operator.resolve_conflicts(route, filter, side, after).await?,
            };
            count += fixed.entries;
            after = fixed.next;
            if after.is_none() {
                break;
            }
        }
    }
    let pass = RunOptions { routes, action: RunAction::Deliver, only_due: true, ..RunOptions::default() };
    let run = if mending == Mending::Skip { None } else { Some(operator.start_run(pass).await?.run) };
    back_to_queue(&visit, &[("run", run.as_deref()), (done, Some(&count.to_string()))])
}

/// A route and a filter for each partition that has selected entries.
fn chosen_entries(visit: &Visit) -> Result<Vec<(String, EntryFilter)>, Refusal> {
    let mut chosen: BTreeMap<(String, String), BTreeSet<Key>> = BTreeMap::new();
    for name in visit.fields.all("entry") {
        let (route, partition, key) = parse("entry", name)?;
        chosen.entry((route, partition)).or_default().insert(key);
    }
    if chosen.is_empty() {
        return Err(Refusal::bad_request("select at least one entry"));
    }
    let filter = |partition, keys| EntryFilter { partition: Some(partition), keys, ..EntryFilter::default() };
    Ok(chosen.into_iter().map(|((route, partition), keys)| (route, filter(partition, keys))).collect())
}

async fn check_conflicts_were_seen(visit: &Visit, route: &str, filter: &EntryFilter) -> Result<(), Refusal> {
    let entries = visit.engine().entries(route, filter, None, filter.keys.len()).await?.items;
    for key in &filter.keys {
        let wrong = match entries.iter().find(|entry| entry.key == *key).and_then(conflict_mark) {
            None => "is in no conflict",
            Some(mark) if visit.fields.all("seen").any(|seen| seen == mark) => continue,
            Some(_) => "has other values than the page showed; look at it again",
        };
        return Err(Refusal::bad_request(format!("`{key}` {wrong}")));
    }
    Ok(())
}

/// Keeps the filters that the page had.
fn back_to_queue(visit: &Visit, more: &[(&str, Option<&str>)]) -> PageResult {
    go_to("queue", &[&FILTERS.map(|name| (name, visit.fields.get(name))), more].concat())
}
