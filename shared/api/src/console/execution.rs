//! Routes at a glance, their runs, and who did what.

use axum::http::StatusCode;
use erpsync_engine::{RevisionState, RouteStatus, RunOptions, RunState, RunView};
use serde_json::{Value, json};

use super::ROWS_PER_PAGE;
use super::page::{Shown, Stopped, Visiting, go_to, wrong};
use crate::access::Permission;

/// One read serves the charts of all routes.
const RUNS_LOOKED_AT: usize = 400;
const BARS: usize = 20;
const BAR_HEIGHT: u64 = 24;
const LOWEST_BAR: u64 = 4;

pub(super) async fn overview(visit: Visiting) -> Shown {
    let engine = visit.engine();
    if let Some(why) = visit.denial(Permission::ExecutionRead) {
        let may_configure = visit.denial(Permission::ConfigurationRead).is_none();
        return if may_configure { go_to("configuration", []) } else { Err(Stopped(StatusCode::FORBIDDEN, why)) };
    }
    if !engine.is_configured().await? {
        let has_draft = engine.config_history().await?.iter().any(|it| it.state == RevisionState::Draft);
        return visit.show("execution.html", json!({"has_draft": has_draft}));
    }
    let (status, runs) = (
        engine.status(visit.fields.get("after"), ROWS_PER_PAGE).await?,
        engine.runs(None, None, RUNS_LOOKED_AT).await?,
    );
    let routes: Vec<Value> = status.items.iter().map(|status| with_runs(status, &runs.items)).collect();
    let is_running = runs.items.iter().any(|run| run.state == RunState::Running);
    let connections = engine.connections().await?;
    visit.show(
        "execution.html",
        json!({"routes": routes, "next": status.next, "connections": connections, "is_running": is_running}),
    )
}

/// A bar's height goes by the logarithm of its run's changes, since a first load would flatten all others.
fn with_runs(status: &RouteStatus, runs: &[RunView]) -> Value {
    let runs: Vec<&RunView> = runs
        .iter()
        .filter(|run| run.routes.contains(&status.route) && run.state != RunState::Merged)
        .take(BARS)
        .collect();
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

pub(super) async fn switch(visit: Visiting) -> Shown {
    let (operator, route) = (&visit.operator, visit.fields.need("route")?);
    match visit.fields.need("to")? {
        "active" => operator.resume(route).await?,
        "paused" => operator.pause(route).await?,
        _ => return Err(wrong("`to` is `active` or `paused`")),
    };
    go_to(&format!("./#switch-{route}"), [])
}

pub(super) async fn start(visit: Visiting) -> Shown {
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
    go_to("run", [("id", Some(visit.operator.start_run(options).await?.run.as_str()))])
}

pub(super) async fn runs(visit: Visiting) -> Shown {
    let (engine, route) = (visit.engine(), visit.fields.get("route"));
    let mut runs = engine
        .runs(route, visit.fields.owned("after"), if route.is_some() { RUNS_LOOKED_AT } else { ROWS_PER_PAGE })
        .await?;
    if runs.items.len() > ROWS_PER_PAGE {
        runs.items.truncate(ROWS_PER_PAGE);
        runs.next = runs.items.last().map(|run| run.run.clone());
    }
    visit.show("runs.html", json!({"runs": runs, "routes": engine.route_names().await?}))
}

pub(super) async fn run(visit: Visiting) -> Shown {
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

pub(super) async fn cancel(visit: Visiting) -> Shown {
    go_to("run", [("id", Some(visit.operator.cancel(visit.fields.need("id")?).await?.run.as_str()))])
}

pub(super) async fn audit(visit: Visiting) -> Shown {
    let with_records = visit.denial(Permission::ExecutionRead).is_none();
    let entries = crate::audit::list(visit.engine(), visit.fields.owned("after"), ROWS_PER_PAGE, with_records).await?;
    visit.show("audit.html", json!({"entries": entries}))
}
