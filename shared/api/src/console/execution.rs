//! The overview of routes, their runs, and the audit log.

use std::sync::Arc;

use axum::http::StatusCode;
use erpsync_engine::{RevisionState, RouteStatus, RunOptions, RunState, RunView};
use serde_json::{Value, json};

use super::ROWS_PER_PAGE;
use super::page::{PageResult, Visit, go_to};
use crate::access::Permission;
use crate::audit;
use crate::error::Refusal;

/// The latest runs are read once, for the charts of all routes.
const RECENT_RUNS: usize = 400;
const BARS: usize = 20;
const BAR_HEIGHT: u64 = 24;
const LOWEST_BAR: u64 = 4;

pub(super) async fn overview(visit: Arc<Visit>) -> PageResult {
    let engine = visit.engine();
    if let Some(why) = visit.caller.denial(Permission::ExecutionRead) {
        let may_configure = visit.caller.has(Permission::ConfigurationRead);
        return if may_configure { go_to("configuration", &[]) } else { Err(Refusal::new(StatusCode::FORBIDDEN, why)) };
    }
    if !engine.is_configured().await? {
        let has_draft = engine.config_history().await?.iter().any(|it| it.state == RevisionState::Draft);
        return visit.show("execution.html", json!({"has_draft": has_draft}));
    }
    let status = engine.status(visit.fields.get("after"), ROWS_PER_PAGE).await?;
    let runs = engine.runs(None, None, RECENT_RUNS).await?;
    let routes: Vec<Value> = status.items.iter().map(|status| with_runs(status, &runs.items)).collect();
    let is_running = runs.items.iter().any(|run| run.state == RunState::Running);
    let connections = engine.connections().await?;
    let values = json!({"routes": routes, "next": status.next, "connections": connections, "is_running": is_running});
    visit.show("execution.html", values)
}

/// Adds the chart of recent runs. Heights are logarithmic in the changes, since a first load would flatten the rest.
fn with_runs(status: &RouteStatus, runs: &[RunView]) -> Value {
    let is_shown = |run: &&RunView| run.routes.contains(&status.route) && run.state != RunState::Merged;
    let runs: Vec<&RunView> = runs.iter().filter(is_shown).take(BARS).collect();
    let changes = |run: &RunView| run.totals.map_or(0, |totals| totals.inserted + totals.updated + totals.deleted);
    let size = |run: &RunView| u64::from((changes(run) + 1).ilog2());
    let largest = runs.iter().map(|run| size(run)).max().unwrap_or_default().max(1);
    let bar = |run: &&RunView| {
        let height = LOWEST_BAR + (BAR_HEIGHT - LOWEST_BAR) * size(run) / largest;
        json!({"run": run.run, "state": run.state, "type": run.run_type, "at": run.created_at, "changes": changes(run), "height": height})
    };
    let mut route = json!(status);
    route["bars"] = runs.iter().rev().map(bar).collect();
    route["running"] = json!(runs.iter().find(|run| run.state == RunState::Running).map(|run| &run.run));
    route["partition_count"] = status.partitions.values().sum::<u64>().into();
    route
}

pub(super) async fn switch(visit: Arc<Visit>) -> PageResult {
    let (operator, route) = (&visit.operator, visit.fields.need("route")?);
    match visit.fields.need("to")? {
        "active" => operator.resume(route).await?,
        "paused" => operator.pause(route).await?,
        _ => return Err(Refusal::bad_request("`to` is `active` or `paused`")),
    };
    go_to(&format!("./#switch-{route}"), &[])
}

pub(super) async fn start(visit: Arc<Visit>) -> PageResult {
    let fields = &visit.fields;
    let options = RunOptions {
        routes: vec![fields.need("route")?.to_owned()],
        run_type: fields.parsed("type")?.unwrap_or_default(),
        partition: fields.get("partition").map(|name| name.trim().to_owned()),
        approved_deletes: fields.parsed("approved_deletes")?,
        approved_set: fields.owned("approved_set"),
        failed: fields.get("failed").is_some(),
        ..RunOptions::default()
    };
    go_to("run", &[("id", Some(visit.operator.start_run(options).await?.run.as_str()))])
}

pub(super) async fn runs(visit: Arc<Visit>) -> PageResult {
    let (engine, route) = (visit.engine(), visit.fields.get("route"));
    let limit = if route.is_some() { RECENT_RUNS } else { ROWS_PER_PAGE };
    let mut runs = engine.runs(route, visit.fields.owned("after"), limit).await?;
    if runs.items.len() > ROWS_PER_PAGE {
        runs.items.truncate(ROWS_PER_PAGE);
        runs.next = runs.items.last().map(|run| run.run.clone());
    }
    visit.show("runs.html", json!({"runs": runs, "routes": engine.route_names().await?}))
}

pub(super) async fn run(visit: Arc<Visit>) -> PageResult {
    let (engine, id) = (visit.engine(), visit.fields.need("id")?);
    let run = engine.run_progress(id).await?;
    let only_trouble = visit.fields.get("trouble").is_some();
    let limit = if only_trouble { 10 * ROWS_PER_PAGE } else { ROWS_PER_PAGE };
    let mut results = engine.read_results(id, visit.fields.owned("after"), limit).await?;
    results.items.retain(|it| {
        let has_remarks = !it.warnings.is_empty() || !it.schema_changes.is_empty();
        !only_trouble || it.error.is_some() || it.held_deletes > 0 || has_remarks
    });
    visit.show("run.html", json!({"run": run, "results": results}))
}

pub(super) async fn cancel(visit: Arc<Visit>) -> PageResult {
    go_to("run", &[("id", Some(visit.operator.cancel(visit.fields.need("id")?).await?.run.as_str()))])
}

pub(super) async fn audit(visit: Arc<Visit>) -> PageResult {
    let entries = audit::list(visit.engine(), &visit.caller, visit.fields.owned("after"), ROWS_PER_PAGE).await?;
    visit.show("audit.html", json!({"entries": entries}))
}
