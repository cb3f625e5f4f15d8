//! `queue list` and `queue show`.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

use erpsync_engine::{EntryStatus, EntryView, Listing, QueueView};
use serde_json::json;

use super::trace;
use crate::args::{RecordArgs, Selection};
use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Failure, Result};
use crate::output::{Column, Output, a_few, excerpts, table, table_of_rows, tell, time, word};

/// The default limits for each route, unless the output is JSON.
const MOST_LISTED: usize = 1000;
const MOST_SHOWN: usize = 5;
const MOST_CONFLICTS: usize = 20;
const CHARACTERS_PER_VALUE: usize = 60;

pub(super) async fn queues(
    client: &Client,
    route: Option<&String>,
    lane: Option<&String>,
    partition: Option<&String>,
) -> Result<Vec<QueueView>> {
    client.list(Endpoint::new(["queues"]).with("route", route).with("lane", lane).with("partition", partition)).await
}

/// Passes up to `limit` entries of each route to `take`. Gives the routes that have more.
async fn each_entry(
    client: &Client,
    of: &Selection,
    limit: usize,
    mut take: impl FnMut(EntryView) -> Result<()>,
) -> Result<Vec<String>> {
    let keys: BTreeSet<Option<&String>> = of.keys.iter().map(Some).chain(of.keys.is_empty().then_some(None)).collect();
    let mut cut_short = Vec::new();
    for QueueView { route, .. } in queues(client, of.route.as_ref(), of.lane.as_ref(), of.partition.as_ref()).await? {
        let endpoint = Endpoint::new(["routes", &route, "queue"])
            .with("partition", of.partition.as_ref())
            .with("status", of.status.map(word))
            .with("parked", of.parked.then_some(true))
            .with("error", of.error.as_ref());
        let mut seen = 0;
        for key in &keys {
            let mut after = None;
            while seen <= limit {
                let room = limit - seen;
                // One entry beyond the limit is enough to tell that there are more.
                let part = endpoint.clone().with("key", *key).with("limit", Some(room.saturating_add(1)));
                let Listing::<EntryView> { items, next } = client.get(part.with("after", after)).await?;
                seen += items.len();
                items.into_iter().take(room).try_for_each(&mut take)?;
                after = next;
                if after.is_none() {
                    break;
                }
            }
        }
        cut_short.extend((seen > limit).then_some(route));
    }
    Ok(cut_short)
}

/// Gives the entries, and the lines that say which routes have more.
async fn first_entries(client: &Client, of: &Selection, limit: usize) -> Result<(Vec<EntryView>, Vec<String>)> {
    let mut entries = Vec::new();
    let take = |entry| {
        entries.push(entry);
        Ok(())
    };
    let cut_short = each_entry(client, of, limit, take).await?;
    let say = |route| format!("Route {route} has more entries than these first {limit}.");
    let mut more: Vec<String> = cut_short.iter().map(say).collect();
    if !more.is_empty() {
        more.insert(0, String::new());
        more.push("--status, --parked and --error search them all; --limit N takes more, and --json all.".into());
    }
    Ok((entries, more))
}

pub(super) async fn list(
    client: &Client,
    of: &Selection,
    each: bool,
    limit: Option<NonZeroUsize>,
    output: &mut Output,
) -> Result<Exit> {
    if output.json {
        each_entry(client, of, limit.map_or(usize::MAX, usize::from), |entry| output.list_item(&entry)).await?;
        return output.end_list().map(|()| Exit::Done);
    }
    let (entries, more) = first_entries(client, of, limit.map_or(MOST_LISTED, usize::from)).await?;
    let lines = match entries.as_slice() {
        [] => vec!["No entries.".to_owned()],
        entries if each || !of.keys.is_empty() => one_line_each(entries),
        entries => grouped(entries),
    };
    let most_conflicts = if each || !of.keys.is_empty() { usize::MAX } else { MOST_CONFLICTS };
    output.say_all(&[lines, conflicts(&entries, most_conflicts), more].concat())?;
    Ok(Exit::Done)
}

/// Both values of each field of the first conflicts.
fn conflicts(entries: &[EntryView], most: usize) -> Vec<String> {
    let held = Vec::from_iter(entries.iter().filter(|entry| !entry.conflict.is_empty()));
    if held.is_empty() {
        return Vec::new();
    }
    let rows = held.iter().take(most).flat_map(|entry| {
        entry.conflict.iter().map(|it| {
            let [source, target] = excerpts([&it.source.to_string(), &it.target.to_string()], CHARACTERS_PER_VALUE);
            [entry.route.clone(), entry.partition.clone(), trace::name(entry), it.field.clone(), source, target]
        })
    });
    let mut lines = vec![String::new()];
    lines.extend(table_of_rows(["ROUTE", "PARTITION", "CONFLICT", "FIELD", "SOURCE", "TARGET"], rows));
    lines.extend((held.len() > most).then(|| format!("and {} more; --each has all.", held.len() - most)));
    lines.push("`erpsync queue resolve ROUTE KEY --take source|target` settles a conflict.".into());
    lines
}

fn one_line_each(entries: &[EntryView]) -> Vec<String> {
    let columns: &[Column<EntryView>] = &[
        ("ROUTE", |it| it.route.clone()),
        ("PARTITION", |it| it.partition.clone()),
        ("KEY", trace::name),
        ("TYPE", |it| word(it.kind)),
        ("STATUS", |it| word(it.status)),
        ("ATTEMPTS", |it| it.attempts.to_string()),
        ("NEXT TRY", |it| if it.parked { "parked".to_owned() } else { time(it.retry_at) }),
        ("ERROR", |it| it.error.clone().unwrap_or_default()),
    ];
    table(entries, columns)
}

/// Route by route: errors before the rest, and the largest group first.
fn grouped(entries: &[EntryView]) -> Vec<String> {
    let groups = entries.chunk_by(|a, b| a.route == b.route).flat_map(|entries| {
        let mut groups = BTreeMap::<_, Vec<&EntryView>>::new();
        entries
            .iter()
            .for_each(|entry| groups.entry((entry.kind, entry.status, &entry.cause)).or_default().push(entry));
        let mut groups = Vec::from_iter(groups.into_values());
        groups.sort_by_key(|group| (group[0].error.is_none(), std::cmp::Reverse(group.len())));
        groups
    });
    let row = |group: Vec<&EntryView>| {
        let first = group[0];
        let is_one_error = group.iter().all(|entry| entry.error == first.error);
        [
            first.route.clone(),
            a_few(group.iter().map(|entry| entry.partition.as_str())),
            word(first.kind),
            word(first.status),
            group.len().to_string(),
            group.iter().filter(|entry| entry.parked).count().to_string(),
            a_few(group.iter().map(|entry| entry.key.as_str())),
            if is_one_error { &first.error } else { &first.cause }.clone().unwrap_or_default(),
        ]
    };
    table_of_rows(["ROUTE", "PARTITION", "TYPE", "STATUS", "ENTRIES", "PARKED", "KEYS", "ERROR"], groups.map(row))
}

pub(super) async fn show(
    client: &Client,
    of: &Selection,
    limit: Option<NonZeroUsize>,
    output: &mut Output,
) -> Result<Exit> {
    let by_default = if output.json || !of.keys.is_empty() { usize::MAX } else { MOST_SHOWN };
    let (entries, more) = first_entries(client, of, limit.map_or(by_default, usize::from)).await?;
    let is_absent = |key: &&String| more.is_empty() && entries.iter().all(|entry| entry.key.as_str() != *key);
    for key in of.keys.iter().filter(is_absent) {
        let message = format!("no entry matches `{key}`; `erpsync trace` shows any record");
        if entries.is_empty() {
            return Err(Failure::wrong_call(message));
        }
        tell(&format!("warning: {message}"));
    }
    for (index, entry) in entries.iter().enumerate() {
        let (route, partition) = (entry.route.clone(), Some(entry.partition.clone()));
        let mut trace = trace::fetch(client, &RecordArgs { route, key: entry.key.to_string(), partition }).await?;
        // A record can be undispatched, and wait for the route's own target too.
        if entry.status == EntryStatus::Undispatched {
            trace.entry = Some(entry.clone());
        }
        if output.json {
            let (mut item, mut trace) = (json!(trace.entry.as_ref().unwrap_or(entry)), json!(trace));
            for field in ["row", "content", "payload", "answer", "record_url"] {
                item[field] = trace[field].take();
            }
            output.list_item(&item)?;
        } else {
            let lines = (index > 0).then(String::new).into_iter().chain(trace::describe(&trace, Vec::new()));
            output.say_all(&Vec::from_iter(lines))?;
        }
    }
    match entries.as_slice() {
        _ if output.json => output.end_list()?,
        [] => output.say("No entries.")?,
        _ => output.say_all(&more)?,
    }
    Ok(Exit::Done)
}
