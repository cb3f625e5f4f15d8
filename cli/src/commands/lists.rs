//! `status`, `runs`, `partitions` and `versions`.

use std::collections::BTreeMap;

use erpsync_engine::{LoopState, PartitionView, RouteStatus, RunAction, RunView, VersionView};

use super::results::{approach, drift};
use crate::args::{PartitionState, RouteArgs};
use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Result};
use crate::output::{Output, count, or_dash, table, time, word};

pub(super) fn route_endpoint(of: &RouteArgs, list: &str) -> Endpoint {
    Endpoint::new(["routes", &of.route, list]).with("partition", of.partition.as_ref())
}

pub(super) async fn status(client: &Client, output: &mut Output) -> Result<Exit> {
    let routes: Vec<RouteStatus> = client.list(Endpoint::new(["routes"])).await?;
    let row = |route: &RouteStatus| {
        let states = route.partitions.iter().map(|(state, count)| format!("{count} {}", word(state)));
        let at_least = |number: u64, more: bool| format!("{number}{}", if more { "+" } else { "" });
        [
            route.route.clone(),
            (if route.paused { "paused" } else { "active" }).to_owned(),
            or_dash(route.source.as_ref()),
            or_dash(route.target.as_ref()),
            states.collect::<Vec<_>>().join(", "),
            route.rows.to_string(),
            time(route.checked_at),
            time(route.next_run),
            at_least(route.inbox.keys + route.inbox.records, route.inbox.more),
            at_least(route.queue.undelivered, route.queue.more),
            at_least(route.queue.failing, route.queue.more),
            at_least(route.queue.parked, route.queue.more),
            route.held_deletes.to_string(),
            route.error.clone().unwrap_or_default(),
        ]
    };
    let header = [
        "ROUTE",
        "STATE",
        "SOURCE",
        "TARGET",
        "PARTITIONS",
        "ROWS",
        "CHECKED",
        "NEXT RUN",
        "INBOX",
        "QUEUED",
        "FAILING",
        "PARKED",
        "HELD",
        "ERROR",
    ];
    output.show(&routes, |routes| {
        [
            table(header, routes.iter().map(row)),
            routes.iter().flat_map(missed_changes).collect(),
            ignored_events(routes),
        ]
        .concat()
    })?;
    Ok(Exit::Done)
}

/// Suspect loops, and what the last wider reads found to have been missed.
fn missed_changes(status: &RouteStatus) -> Vec<String> {
    let (route, loops) = (&status.route, status.loops.values().sum::<u64>());
    let suspect = status.loops.get(&LoopState::Suspect).map(|suspect| {
        let partitions = count(loops, "partition", "partitions");
        format!("The webhook loop of route {route} is suspect in {suspect} of {partitions}; `erpsync webhooks list` says which")
    });
    let lines = [
        suspect,
        drift(route, "events", status.missed_by_events),
        drift(route, "incremental runs", status.missed_by_incremental),
    ];
    lines.into_iter().flatten().map(|line| line + ".").collect()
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
    let row = |run: &RunView| {
        let total = |of: fn(erpsync_engine::RunTotals) -> u64| or_dash(run.totals.map(of));
        [
            run.run.clone(),
            if run.action == RunAction::Read { word(run.run_type) } else { word(run.action) },
            word(run.trigger),
            word(run.state),
            time(Some(run.created_at)),
            or_dash(run.ended_at.map(|ended| format!("{:.1}s", ended.duration_since(run.created_at).as_secs_f64()))),
            total(|totals| totals.inserted),
            total(|totals| totals.updated),
            total(|totals| totals.deleted),
            run.routes.join(", "),
            approaches(run),
        ]
    };
    let header =
        ["RUN", "TYPE", "TRIGGER", "STATE", "STARTED", "TOOK", "INSERTED", "UPDATED", "DELETED", "ROUTES", "READ"];
    output.show(&runs, |runs| table(header, runs.iter().map(row)))?;
    Ok(Exit::Done)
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
    partitions.retain(|partition| state.is_none_or(|state| word(state) == word(partition.state)));
    let row = |partition: &PartitionView| {
        [
            partition.partition.clone(),
            word(partition.state),
            or_dash(partition.version),
            partition.rows.to_string(),
            partition.held_deletes.to_string(),
            time(partition.checked_at),
            or_dash(partition.loop_state.map(word)),
            partition.error.clone().unwrap_or_default(),
        ]
    };
    let header = ["PARTITION", "STATE", "VERSION", "ROWS", "HELD", "CHECKED", "LOOP", "ERROR"];
    output.show(&partitions, |partitions| table(header, partitions.iter().map(row)))?;
    Ok(Exit::Done)
}

pub(super) async fn versions(client: &Client, of: RouteArgs, output: &mut Output) -> Result<Exit> {
    let versions: Vec<VersionView> = client.list(route_endpoint(&of, "versions")).await?;
    let row = |version: &VersionView| {
        [
            version.partition.clone(),
            version.version.to_string(),
            word(version.state),
            time(Some(version.created_at)),
            version.rows.to_string(),
            version.inserted.to_string(),
            version.updated.to_string(),
            version.deleted.to_string(),
            word(version.requested),
            word(version.actual),
            version.error.clone().or_else(|| version.reason.clone()).unwrap_or_default(),
        ]
    };
    let header = [
        "PARTITION",
        "VERSION",
        "STATE",
        "CREATED",
        "ROWS",
        "INSERTED",
        "UPDATED",
        "DELETED",
        "REQUESTED",
        "ACTUAL",
        "REASON",
    ];
    output.show(&versions, |versions| table(header, versions.iter().map(row)))?;
    Ok(Exit::Done)
}
