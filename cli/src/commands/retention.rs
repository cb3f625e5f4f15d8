//! `clean-up`, `removed` and `purge`.

use std::time::{Duration, Instant};

use axum::http::Method;
use erpsync_engine::{CleanUp, RemovedRoute};
use serde_json::json;

use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Failure, Result};
use crate::output::{Output, count, table, tell, time};

/// The shortest and the longest time between two polls.
const POLL_IN_PROCESS: (Duration, Duration) = (Duration::from_millis(5), Duration::from_millis(500));
const POLL_DEPLOYMENT: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(10));

async fn start(client: &Client) -> Result<CleanUp> {
    client.send(Method::POST, Endpoint::new(["clean-up"]), &()).await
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
    output.show(&state, |_| vec![format!("{done}{next}")])?;
    Ok(Exit::Done)
}

async fn removed_routes(client: &Client) -> Result<Vec<RemovedRoute>> {
    client.list(Endpoint::new(["removed-routes"])).await
}

pub(super) async fn removed(client: &Client, output: &mut Output) -> Result<Exit> {
    let row = |it: &RemovedRoute| {
        [
            it.route.clone(),
            (if it.purging { "purging" } else { "kept" }).to_owned(),
            time(Some(it.removed_at)),
            it.partitions.to_string(),
            it.rows.to_string(),
            it.error.clone().unwrap_or_default(),
        ]
    };
    output.show(&removed_routes(client).await?, |routes| match routes.len() {
        0 => vec!["No removed route holds data.".into()],
        _ => table(["ROUTE", "STATE", "REMOVED", "PARTITIONS", "ROWS", "ERROR"], routes.iter().map(row)),
    })?;
    Ok(Exit::Done)
}

pub(super) async fn purge(client: &Client, route: &str, output: &mut Output) -> Result<Exit> {
    let RemovedRoute { partitions, rows, .. } =
        client.send(Method::POST, Endpoint::new(["routes", route, "purge"]), &()).await?;
    let began = Instant::now();
    while let Some(left) = removed_routes(client).await?.into_iter().find(|it| it.route == route && it.purging) {
        if let Some(error) = left.error {
            return Err(Failure::failed(format!(
                "the purge has stopped, and `erpsync purge {route}` continues it: {error}"
            )));
        }
        // On a deployment, the tick restarts the job of a dead worker. In this process, only this call does.
        if client.is_in_process() {
            start(client).await?;
        }
        pause(client, began).await;
    }
    let held = format!("{} in {}", count(rows, "row", "rows"), count(partitions, "partition", "partitions"));
    output.show(&json!({"route": route, "partitions": partitions, "rows": rows}), |_| {
        vec![format!("Route {route} is purged: {held}. No source or target was touched.")]
    })?;
    Ok(Exit::Done)
}
