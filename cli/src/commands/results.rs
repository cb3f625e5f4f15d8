//! A run's results, as text.

use std::collections::{BTreeMap, BTreeSet};

use erpsync_core::config::Approach;
use erpsync_engine::{PartitionResult, RunAction, RunState, RunView, SchemaChange, SchemaChangeKind};

use super::run::RunReport;
use crate::output::{a_few, count, or_dash, table_of_rows, word};

/// Beyond this many, partitions in which nothing happened share lines.
const MOST_LISTED_IN_FULL: usize = 20;

pub(super) fn describe(report: &RunReport) -> Vec<String> {
    let is_long = report.partitions.len() > MOST_LISTED_IN_FULL;
    let (quiet, listed): (Vec<_>, Vec<_>) = report.partitions.iter().partition(|result| is_long && is_quiet(result));
    let queued = |result: &&PartitionResult| {
        [result.route.clone(), result.partition.clone(), or_dash(result.version), result.queued.to_string()]
    };
    let header = ["ROUTE", "PARTITION", "VERSION", "INSERTED", "UPDATED", "DELETED", "HELD", "READ"];
    let mut lines = match report.run.action {
        RunAction::Deliver | RunAction::Verify => return [left_waiting(report), vec![summary(&report.run)]].concat(),
        _ if report.partitions.is_empty() => vec!["There was no partition to run.".to_owned()],
        _ if listed.is_empty() => Vec::new(),
        RunAction::Read => table_of_rows(header, listed.into_iter().map(read)),
        RunAction::Remap => table_of_rows(["ROUTE", "PARTITION", "VERSION", "QUEUED"], listed.iter().map(queued)),
    };
    lines.extend(unchanged(&quiet, report.run.action));
    lines.extend(report.partitions.chunk_by(|a, b| a.route == b.route).flat_map(findings));
    lines.extend(left_waiting(report));
    lines.push(summary(&report.run));
    lines
}

fn is_quiet(result: &PartitionResult) -> bool {
    let counts = [result.inserted, result.updated, result.deleted, result.held_deletes, result.queued, result.drained];
    counts == [0; 6] && result.error.is_none()
}

fn read(result: &PartitionResult) -> [String; 8] {
    let how = match result.error {
        Some(_) => (if result.ended { "failed" } else { "waiting" }).to_owned(),
        None => approach(result.requested, result.actual, result.reason.as_deref()),
    };
    let [inserted, updated, deleted, held] =
        [result.inserted, result.updated, result.deleted, result.held_deletes].map(|n| n.to_string());
    [result.route.clone(), result.partition.clone(), or_dash(result.version), inserted, updated, deleted, held, how]
}

pub(super) fn approach(requested: Approach, actual: Approach, reason: Option<&str>) -> String {
    let instead = if requested == actual { String::new() } else { format!(" instead of {}", word(requested)) };
    format!("{}{instead}{}", word(actual), reason.map(|reason| format!(", since {reason}")).unwrap_or_default())
}

fn unchanged(quiet: &[&PartitionResult], action: RunAction) -> Vec<String> {
    let mut groups = BTreeMap::<_, u64>::new();
    for result in quiet {
        let how = approach(result.requested, result.actual, result.reason.as_deref());
        let how = if action == RunAction::Read { format!(": {how}") } else { String::new() };
        *groups.entry((&result.route, how)).or_default() += 1;
    }
    let line = |((route, how), partitions)| {
        format!("Route {route} is unchanged in {}{how}.", count(partitions, "partition", "partitions"))
    };
    groups.into_iter().map(line).collect()
}

/// What one route's reads drained, what they found to have been missed, and how its fields changed.
fn findings(results: &[PartitionResult]) -> Vec<String> {
    let route = &results[0].route;
    let drained: u64 = results.iter().map(|result| result.drained).sum();
    let drift = |by: &str, of: fn(&PartitionResult) -> Option<u64>| {
        let missed = results.iter().filter_map(of).sum();
        let partitions = results.iter().filter(|result| of(result) > Some(0)).map(|result| result.partition.as_str());
        drift(route, by, missed).map(|line| format!("{line}, in {}.", a_few(partitions)))
    };
    let lines = [
        (drained > 0).then(|| format!("Route {route} drained {}.", count(drained, "item", "items"))),
        drift("events", |result| result.drift.missed_by_events),
        drift("incremental runs", |result| result.drift.missed_by_incremental),
    ];
    lines.into_iter().flatten().chain(schema_changes(results)).collect()
}

/// A change that several partitions share takes one line.
fn schema_changes(results: &[PartitionResult]) -> impl Iterator<Item = String> {
    let mut changed_in = BTreeMap::<_, Vec<&str>>::new();
    for result in results {
        for SchemaChange { field, change, from, to } in &result.schema_changes {
            let what = match (change, from, to) {
                (SchemaChangeKind::Retyped, Some(from), Some(to)) => format!("changed from {from} to {to}"),
                (_, _, Some(to)) => format!("{} as {to}", word(change)),
                _ => word(change),
            };
            changed_in.entry((change, field, what)).or_default().push(&result.partition);
        }
    }
    changed_in.into_iter().map(|((_, field, what), partitions)| {
        let (route, partitions) = (&results[0].route, a_few(partitions.into_iter()));
        format!("Schema change in route {route}: field `{field}` {what}, in {partitions}.")
    })
}

pub(super) fn drift(route: &str, by: &str, missed: u64) -> Option<String> {
    (missed > 0).then(|| format!("Drift in route {route}: {by} had missed {}", count(missed, "change", "changes")))
}

/// A line for each route that the run dispatched records to, and did not itself run.
pub(super) fn left_waiting(report: &RunReport) -> Vec<String> {
    let mut fed: BTreeSet<&String> = report.partitions.iter().flat_map(|result| &result.fed).collect();
    report.partitions.iter().for_each(|result| _ = fed.remove(&result.route));
    let line =
        |route| format!("The inbox of route {route} waits for `erpsync run {route}` or `erpsync resume {route}`.");
    let has_worked = matches!(report.run.state, RunState::Succeeded | RunState::Attention);
    fed.into_iter().filter(|_| has_worked).map(line).collect()
}

pub(super) fn ending(run: &RunView) -> String {
    match run.state {
        RunState::Attention => "needs attention".to_owned(),
        state => word(state),
    }
}

pub(super) fn summary(run: &RunView) -> String {
    let ending = ending(run);
    let delivered = count(run.totals.unwrap_or_default().delivered, "record", "records");
    let unsent = match run.totals.unwrap_or_default().unsent_changes {
        0 => String::new(),
        changes => format!(
            " {} not sent, since the target takes each record only once.",
            count(changes, "change was", "changes were")
        ),
    };
    format!("Run {} {ending}; {delivered} delivered.{unsent}", run.run)
}
