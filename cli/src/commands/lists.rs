//! `status`, `runs`, `partitions`, `versions` and `diff`.

use std::collections::BTreeMap;

use erpsync_core::job::VerifyMode;
use erpsync_engine::{
    FieldChange, Listing, LoopState, PartitionState, PartitionView, RouteStatus, RowChangeKind, RowDiff, RunAction,
    RunView, VersionView,
};

use super::findings;
use super::results::{approach, drift};
use crate::args::RouteArgs;
use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Result};
use crate::output::{Column, Output, count, or_dash, table, time, word};

pub(super) fn route_endpoint(of: &RouteArgs, list: &str) -> Endpoint {
    Endpoint::new(["routes", &of.route, list]).with("partition", of.partition.as_ref())
}

pub(super) async fn status(client: &Client, output: &mut Output) -> Result<Exit> {
    let routes: Vec<RouteStatus> = client.list(Endpoint::new(["routes"])).await?;
    output.done(&routes, |routes| {
        let remarks = routes.iter().flat_map(|route| missed_changes(route).into_iter().chain(about_target(route)));
        [status_table(routes), remarks.collect(), ignored_events(routes)].concat()
    })
}

fn status_table(routes: &[RouteStatus]) -> Vec<String> {
    fn at_least(number: u64, more: bool) -> String {
        format!("{number}{}", if more { "+" } else { "" })
    }
    let columns: &[Column<RouteStatus>] = &[
        ("ROUTE", |it| it.route.clone()),
        ("STATE", |it| (if it.paused { "paused" } else { "active" }).to_owned()),
        ("SOURCE", |it| or_dash(it.source.as_ref())),
        ("TARGET", |it| or_dash(it.target.as_ref())),
        ("PARTITIONS", |it| {
            Vec::from_iter(it.partitions.iter().map(|(state, count)| format!("{count} {}", word(state)))).join(", ")
        }),
        ("ROWS", |it| it.rows.to_string()),
        ("CHECKED", |it| time(it.checked_at)),
        ("SENT", |it| time(it.sent_at)),
        ("VERIFIED", |it| time(it.verified.as_ref().map(|last| last.verified_at))),
        ("NEXT RUN", |it| time(it.next_run)),
        ("INBOX", |it| at_least(it.inbox.keys + it.inbox.records, it.inbox.more)),
        ("QUEUED", |it| at_least(it.queue.undelivered, it.queue.more)),
        ("FAILING", |it| at_least(it.queue.failing, it.queue.more)),
        ("PARKED", |it| at_least(it.queue.parked, it.queue.more)),
        ("HELD", |it| it.held_deletes.to_string()),
        ("ERROR", |it| it.error.clone().unwrap_or_default()),
    ];
    table(routes, columns)
}

/// Suspect loops, and what the last wider reads found to have been missed.
fn missed_changes(status: &RouteStatus) -> Vec<String> {
    let (route, loops) = (&status.route, status.loops.values().sum::<u64>());
    let suspect = status.loops.get(&LoopState::Suspect).map(|suspect| {
        let partitions = count(loops, "partition", "partitions");
        format!("The webhook loop of route {route} is suspect in {suspect} of {partitions}; `erpsync webhooks list` says which")
    });
    let by_events = drift(route, "events", status.missed_by_events);
    let by_runs = drift(route, "incremental runs", status.missed_by_incremental);
    [suspect, by_events, by_runs].into_iter().flatten().map(|line| line + ".").collect()
}

/// Its pair, which is named once, and what its last verification has left open.
fn about_target(RouteStatus { route, pair, verified, .. }: &RouteStatus) -> impl Iterator<Item = String> {
    let pair =
        pair.as_ref().filter(|pair| *pair > route).map(|pair| format!("Routes {route} and {pair} sync both ways."));
    let open = verified.as_ref().filter(|last| last.counts.needs_attention());
    let open =
        open.map(|last| format!("The last verification of route {route} found {}.", findings::in_words(&last.counts)));
    pair.into_iter().chain(open)
}

/// A line for each source connection that has ignored events.
fn ignored_events(routes: &[RouteStatus]) -> Vec<String> {
    let connections: BTreeMap<_, _> =
        routes.iter().filter_map(|route| Some((route.source.as_ref()?, &route.ignored_events))).collect();
    let lines = connections.into_iter().filter_map(|(connection, ignored)| {
        Some(format!(
            "Ignored events of {connection}: {} for an unknown entity, {} for an unknown partition, {} unusable. \
             The last, at {}: {}",
            ignored.unknown_entity,
            ignored.unknown_partition,
            ignored.unusable,
            time(ignored.last_at),
            ignored.last.as_ref()?
        ))
    });
    lines.collect()
}

pub(super) async fn runs(client: &Client, route: Option<String>, limit: usize, output: &mut Output) -> Result<Exit> {
    let runs: Vec<RunView> = client.list_up_to(Endpoint::new(["runs"]).with("route", route), limit).await?;
    let columns: &[Column<RunView>] = &[
        ("RUN", |it| it.run.clone()),
        ("TYPE", |it| match it.mode {
            Some(mode) if mode != VerifyMode::Report => word(mode),
            _ if it.action == RunAction::Read => word(it.run_type),
            _ => word(it.action),
        }),
        ("TRIGGER", |it| word(it.trigger)),
        ("STATE", |it| word(it.state)),
        ("STARTED", |it| time(Some(it.created_at))),
        ("TOOK", |it| {
            or_dash(it.ended_at.map(|end| format!("{:.1}s", end.duration_since(it.created_at).as_secs_f64())))
        }),
        ("INSERTED", |it| or_dash(it.totals.map(|totals| totals.inserted))),
        ("UPDATED", |it| or_dash(it.totals.map(|totals| totals.updated))),
        ("DELETED", |it| or_dash(it.totals.map(|totals| totals.deleted))),
        ("ROUTES", |it| it.routes.join(", ")),
        ("READ", |it| it.verified.as_ref().map_or_else(|| approaches(it), findings::in_words)),
    ];
    output.done(&runs, |runs| table(runs, columns))
}

fn approaches(run: &RunView) -> String {
    let described = run.approaches.iter().map(|it| {
        let how = approach(it.requested, it.actual, it.reason.as_deref());
        if run.approaches.len() > 1 { format!("{} × {how}", it.partitions) } else { how }
    });
    described.collect::<Vec<_>>().join("; ")
}

pub(super) async fn partitions(
    client: &Client,
    of: RouteArgs,
    state: Option<PartitionState>,
    output: &mut Output,
) -> Result<Exit> {
    let mut partitions: Vec<PartitionView> = client.list(route_endpoint(&of, "partitions")).await?;
    partitions.retain(|partition| state.is_none_or(|state| state == partition.state));
    let columns: &[Column<PartitionView>] = &[
        ("PARTITION", |it| it.partition.clone()),
        ("STATE", |it| word(it.state)),
        ("VERSION", |it| or_dash(it.version)),
        ("ROWS", |it| it.rows.to_string()),
        ("HELD", |it| it.held_deletes.to_string()),
        ("CHECKED", |it| time(it.checked_at)),
        ("LOOP", |it| or_dash(it.loop_state.map(word))),
        ("ERROR", |it| it.error.clone().unwrap_or_default()),
    ];
    output.done(&partitions, |partitions| table(partitions, columns))
}

pub(super) async fn versions(client: &Client, of: RouteArgs, output: &mut Output) -> Result<Exit> {
    let versions: Vec<VersionView> = client.list(route_endpoint(&of, "versions")).await?;
    let columns: &[Column<VersionView>] = &[
        ("PARTITION", |it| it.partition.clone()),
        ("VERSION", |it| it.version.to_string()),
        ("STATE", |it| word(it.state)),
        ("CREATED", |it| time(Some(it.created_at))),
        ("ROWS", |it| it.rows.to_string()),
        ("INSERTED", |it| it.inserted.to_string()),
        ("UPDATED", |it| it.updated.to_string()),
        ("DELETED", |it| it.deleted.to_string()),
        ("REQUESTED", |it| word(it.requested)),
        ("ACTUAL", |it| word(it.actual)),
        ("REASON", |it| it.error.clone().or_else(|| it.reason.clone()).unwrap_or_default()),
    ];
    output.done(&versions, |versions| table(versions, columns))
}

pub(super) async fn diff(client: &Client, of: &RouteArgs, from: u64, to: u64, output: &mut Output) -> Result<Exit> {
    let endpoint = route_endpoint(of, "diff");
    let mut differs = false;
    let show = |Listing::<RowDiff> { items: rows, next }| {
        differs |= !rows.is_empty();
        for row in &rows {
            if output.json { output.list_item(row)? } else { output.say_all(&describe_change(row))? }
        }
        Ok(next)
    };
    client.get_parts(endpoint.with("from", Some(from)).with("to", Some(to)), show).await?;
    if output.json {
        output.end_list()?;
    } else if !differs {
        output.say("No rows differ.")?;
    }
    Ok(Exit::Done)
}

fn describe_change(row: &RowDiff) -> Vec<String> {
    let field = |FieldChange { field, before, after }: &FieldChange| {
        format!("  {field}: {} -> {}", or_dash(before.as_ref()), or_dash(after.as_ref()))
    };
    let fields = row.fields.iter().filter(|_| row.change == RowChangeKind::Updated).map(field);
    [format!("{} {}", word(row.change), row.key)].into_iter().chain(fields).collect()
}
