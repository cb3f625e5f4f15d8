//! `clean-up`, `removed` and `purge`.

use std::time::{Duration, Instant};

use erpsync_engine::{CleanUp, RemovedRoute};
use serde_json::json;

use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Failure, Result};
use crate::output::{Column, Output, count, table, tell, time};

/// The shortest and the longest time between two polls.
const POLL_IN_PROCESS: (Duration, Duration) = (Duration::from_millis(5), Duration::from_millis(500));
const POLL_DEPLOYMENT: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(10));

async fn start(client: &Client) -> Result<CleanUp> {
    client.post(Endpoint::new(["clean-up"])).await
}

async fn pause(client: &Client, began: Instant) {
    let (shortest, longest) = if client.is_in_process() { POLL_IN_PROCESS } else { POLL_DEPLOYMENT };
    tokio::time::sleep((began.elapsed() / 10).clamp(shortest, longest)).await;
}

/// On a data folder there may be no `serve` to start clean-up. The process ends once its workers have done what is due.
pub(super) async fn clean_up_after_run(client: &Client) {
    if client.is_in_process() {
        match start(client).await {
            Ok(CleanUp { error: Some(error), .. }) => tell(&format!("warning: clean-up failed: {error}")),
            Err(Failure::Error { body, .. }) => tell(&format!("warning: clean-up did not start: {}", body.error)),
            _ => {}
        }
    }
}

pub(super) async fn clean_up(client: &Client, output: &mut Output) -> Result<Exit> {
    let began = Instant::now();
    let mut state = start(client).await?;
    let done = if state.working { "Clean-up is done." } else { "Nothing is due." };
    while state.working {
        pause(client, began).await;
        state = start(client).await?;
    }
    if let Some(error) = state.error {
        return Err(Failure::failed(format!("clean-up failed, and tries again within two hours: {error}")));
    }
    let next = state.next_at.map(|at| format!(" The next is due at {}.", time(Some(at)))).unwrap_or_default();
    output.done(&state, |_| vec![format!("{done}{next}")])
}

async fn removed_routes(client: &Client) -> Result<Vec<RemovedRoute>> {
    client.list(Endpoint::new(["removed-routes"])).await
}

pub(super) async fn removed(client: &Client, output: &mut Output) -> Result<Exit> {
    let columns: &[Column<RemovedRoute>] = &[
        ("ROUTE", |it| it.route.clone()),
        ("STATE", |it| (if it.purging { "purging" } else { "kept" }).to_owned()),
        ("REMOVED", |it| time(Some(it.removed_at))),
        ("PARTITIONS", |it| it.partitions.to_string()),
        ("ROWS", |it| it.rows.to_string()),
        ("ERROR", |it| it.error.clone().unwrap_or_default()),
    ];
    output.done(&removed_routes(client).await?, |routes| {
        if routes.is_empty() { vec!["No removed route holds data.".into()] } else { table(routes, columns) }
    })
}

pub(super) async fn purge(client: &Client, route: &str, output: &mut Output) -> Result<Exit> {
    let RemovedRoute { partitions, rows, .. } = client.post(Endpoint::new(["routes", route, "purge"])).await?;
    let began = Instant::now();
    while let Some(left) = removed_routes(client).await?.into_iter().find(|it| it.route == route && it.purging) {
        if let Some(error) = left.error {
            let why = format!("the purge has stopped, and `erpsync purge {route}` continues it: {error}");
            return Err(Failure::failed(why));
        }
        // On a deployment, the tick restarts the job of a dead worker. In this process, only this call does.
        if client.is_in_process() {
            start(client).await?;
        }
        pause(client, began).await;
    }
    let held = format!("{} in {}", count(rows, "row", "rows"), count(partitions, "partition", "partitions"));
    output.done(&json!({"route": route, "partitions": partitions, "rows": rows}), |_| {
        vec![format!("Route {route} is purged: {held}. No source or target was touched.")]
    })
}
