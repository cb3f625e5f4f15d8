//! `run`: starts a run, follows it to its end, and tells what came of it.

use std::time::{Duration, Instant};

use axum::http::Method;
use erpsync_engine::{PartitionResult, RunProgress, RunState, RunView};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::args::RunArgs;
use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Failure, Result};
use crate::output::{Output, count, or_dash, printable, table, tell, word};

const SHORTEST_POLL: Duration = Duration::from_millis(5);
const LONGEST_POLL: Duration = Duration::from_millis(200);
const BETWEEN_NUDGES: Duration = Duration::from_millis(500);

#[derive(Serialize)]
pub(super) struct RunReport {
    #[serde(flatten)]
    pub run: RunView,
    pub partitions: Vec<PartitionResult>,
}

pub(super) async fn run(client: &Client, args: &RunArgs, output: &mut Output) -> Result<Exit> {
    let report = run_to_end(client, args).await?;
    let exit = match report.run.state {
        RunState::Succeeded => Exit::Done,
        RunState::Attention => Exit::Attention,
        RunState::Failed | RunState::Cancelled | RunState::Running => Exit::Failed,
    };
    // A reader that has left must not turn a failed run into a success.
    match output.show(&report, describe).and_then(|()| output.flush()) {
        Ok(()) | Err(Failure::OutputClosed) => {}
        Err(failure) => return Err(failure),
    }
    tell_troubles(&report);
    Ok(exit)
}

pub(super) async fn run_to_end(client: &Client, args: &RunArgs) -> Result<RunReport> {
    let started: RunView = client.send(Method::POST, Endpoint::new(["runs"]), args).await?;
    let id = started.run.as_str();
    // It draws on standard error, and only on a terminal.
    let style = ProgressStyle::with_template("{spinner} {elapsed} [{bar:24}] {pos}/{len} partitions  {wide_msg}");
    let bar = ProgressBar::new(0)
        .with_style(style.map_err(Failure::failed)?.progress_chars("=> "))
        .with_finish(ProgressFinish::AndClear);
    let (began, mut nudged) = (Instant::now(), Instant::now());
    loop {
        tokio::time::sleep((began.elapsed() / 30).clamp(SHORTEST_POLL, LONGEST_POLL)).await;
        let progress: RunProgress = client.get(Endpoint::new(["runs", id])).await?;
        if progress.run.state != RunState::Running {
            return Ok(RunReport {
                run: progress.run,
                partitions: client.list(Endpoint::new(["runs", id, "partitions"])).await?,
            });
        }
        bar.set_length(progress.partitions);
        bar.set_position(progress.partitions_read);
        bar.set_message(printable(&progress.activity));
        if nudged.elapsed() >= BETWEEN_NUDGES {
            client.send::<()>(Method::POST, Endpoint::new(["runs", id, "nudge"]), &()).await?;
            nudged = Instant::now();
        }
    }
}

fn describe(report: &RunReport) -> Vec<String> {
    let header = ["ROUTE", "PARTITION", "VERSION", "INSERTED", "UPDATED", "DELETED", "HELD", "READ"];
    let mut lines = table(
        header,
        report.partitions.iter().map(|result| {
            let read = match (&result.error, &result.reason) {
                (Some(_), _) => (if result.ended { "failed" } else { "waiting" }).to_owned(),
                (None, Some(reason)) => format!("{}, since {reason}", word(result.actual)),
                (None, None) => word(result.actual),
            };
            let [inserted, updated, deleted, held] =
                [result.inserted, result.updated, result.deleted, result.held_deletes].map(|n| n.to_string());
            [
                result.route.clone(),
                result.partition.clone(),
                or_dash(result.version),
                inserted,
                updated,
                deleted,
                held,
                read,
            ]
        }),
    );
    let ending = match report.run.state {
        RunState::Attention => "needs attention".to_owned(),
        state => word(state),
    };
    let delivered = count(report.run.totals.unwrap_or_default().delivered, "record", "records");
    lines.push(format!("Run {} {ending}; {delivered} delivered.", report.run.run));
    lines
}

fn tell_troubles(report: &RunReport) {
    for result in &report.partitions {
        for warning in &result.warnings {
            tell(&format!("warning: route `{}`, partition `{}`: {warning}", result.route, result.partition));
        }
        result.error.iter().for_each(|error| tell(&format!("error: {error}")));
    }
    report.run.problems.iter().for_each(|problem| tell(&format!("warning: {problem}")));
    if report.run.totals.is_some_and(|totals| totals.left_in_queue > 0) {
        tell("warning: records are left in the queue; `erpsync queue list` says why");
    }
}
