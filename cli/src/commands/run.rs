//! `run` and `remap`: start a run, follow it to its end, and print its results.

use std::collections::BTreeMap;
use std::path::Path;

use axum::http::Method;
use erpsync_engine::{ConfigFile, PartitionResult, RevisionState, RevisionView, RunAction, RunState, RunView};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::follow::follow;
use super::results::describe;
use super::retention::clean_up_after_run;
use crate::args::{DeliveryArgs, RunArgs};
use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Result};
use crate::input::read_file;
use crate::output::{Output, a_few, count, tell};

#[derive(Serialize)]
pub(super) struct RunReport {
    #[serde(flatten)]
    pub run: RunView,
    pub partitions: Vec<PartitionResult>,
}

impl RunReport {
    pub(super) async fn of(client: &Client, run: RunView) -> Result<Self> {
        let mut partitions: Vec<PartitionResult> = client.list(Endpoint::new(["runs", &run.run, "partitions"])).await?;
        partitions.sort_by(|a, b| (&a.route, &a.partition).cmp(&(&b.route, &b.partition)));
        Ok(Self { run, partitions })
    }
}

pub(super) async fn run(client: &Client, args: &RunArgs, output: &mut Output) -> Result<Exit> {
    start(client, json!(args), &args.delivery, output).await
}

pub(super) async fn remap(client: &Client, args: &DeliveryArgs, output: &mut Output) -> Result<Exit> {
    let mut options = json!(args);
    options["action"] = json!(RunAction::Remap);
    start(client, options, args, output).await
}

async fn start(client: &Client, options: Value, args: &DeliveryArgs, output: &mut Output) -> Result<Exit> {
    warn_of_edited_file(client).await;
    let report = run_to_end(client, &options).await?;
    conclude(&report, &report, [describe(&report), remarks(args, &report)].concat(), output)
}

/// Prints a run's results and problems, and gives the exit status for it.
pub(super) fn conclude(
    report: &RunReport,
    json: &impl Serialize,
    text: Vec<String>,
    output: &mut Output,
) -> Result<Exit> {
    output.show(json, |_| text)?;
    output.finish()?;
    report_problems(report);
    Ok(exit_of(&report.run))
}

pub(super) fn exit_of(run: &RunView) -> Exit {
    match run.state {
        RunState::Succeeded | RunState::Merged => Exit::Done,
        RunState::Attention => Exit::Attention,
        RunState::Failed | RunState::Cancelled | RunState::Running => Exit::Failed,
    }
}

pub(super) async fn run_to_end(client: &Client, options: &impl Serialize) -> Result<RunReport> {
    let report = RunReport::of(client, start_and_follow(client, options).await?).await?;
    clean_up_after_run(client).await;
    Ok(report)
}

pub(super) async fn start_and_follow(client: &Client, options: &impl Serialize) -> Result<RunView> {
    let started: RunView = client.send(Method::POST, Endpoint::new(["runs"]), options).await?;
    follow(client, &started.run, |_| false).await.inspect_err(|_| {
        if !client.is_in_process() {
            tell(&format!("warning: run {} goes on; `erpsync runs` shows how it ends", started.run));
        }
    })
}

/// Says why nothing was delivered.
fn remarks(args: &DeliveryArgs, report: &RunReport) -> Vec<String> {
    let remark = match args {
        _ if report.partitions.iter().all(|result| result.queued == 0) => return Vec::new(),
        DeliveryArgs { no_deliver: true, .. } => "The changes are queued; `erpsync queue sync` delivers them.",
        DeliveryArgs { baseline: true, .. } => "This was a baseline: only later changes are sent.",
        _ => return Vec::new(),
    };
    vec![remark.into()]
}

pub(super) fn report_problems(report: &RunReport) {
    // A misspelt field is a warning in each of a route's partitions, which may be thousands.
    let mut unreported = BTreeMap::<_, Vec<&str>>::new();
    for result in &report.partitions {
        for warning in &result.warnings {
            unreported.entry((&result.route, warning)).or_default().push(&result.partition);
        }
    }
    for result in &report.partitions {
        for warning in &result.warnings {
            let location = match unreported.remove(&(&result.route, warning)).as_deref() {
                None => continue,
                Some([only]) => format!("partition `{only}`"),
                Some(all) => format!("{} partitions ({})", all.len(), a_few(all.iter().copied())),
            };
            tell(&format!("warning: route `{}`, {location}: {warning}", result.route));
        }
        result.error.iter().for_each(|error| tell(&format!("error: {error}")));
    }
    report.run.problems.iter().for_each(|problem| tell(&format!("warning: {problem}")));
    if let Some(unread @ 1..) = report.run.totals.map(|totals| totals.unread) {
        tell(&format!("warning: {} could not be read; `erpsync status` says why", count(unread, "record", "records")));
    }
    if report.run.totals.is_some_and(|totals| totals.left_in_queue > 0) {
        tell("warning: records are left in the queue; `erpsync queue list` says why");
    }
}

/// Runs use the stored configuration and not the file, which is easy to forget.
pub(super) async fn warn_of_edited_file(client: &Client) {
    if let Some(name) = edited_file(client).await {
        let fix = "`erpsync apply --activate` makes the change active";
        tell(&format!("warning: `{name}` has changed since it was applied; {fix}"));
    }
}

/// Errors are ignored, since this is only a hint.
async fn edited_file(client: &Client) -> Option<String> {
    // A deployment's configuration may have come from another machine.
    if !client.is_in_process() {
        return None;
    }
    let revisions: Vec<RevisionView> = client.list(Endpoint::new(["config", "revisions"])).await.ok()?;
    let latest = revisions.iter().filter(|it| it.state != RevisionState::Earlier).max_by_key(|it| it.revision)?;
    let path = Path::new(&latest.file);
    // An older file differs because of a rollback, or of an edit in the console.
    if Timestamp::try_from(path.metadata().ok()?.modified().ok()?).ok()? <= latest.applied_at {
        return None;
    }
    let endpoint = Endpoint::new(["config", "revisions", &latest.revision.to_string()]);
    let applied: ConfigFile = client.get(endpoint).await.ok()?;
    (read_file(path).ok()? != applied.text).then_some(applied.name)
}
