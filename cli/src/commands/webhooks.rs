//! `webhooks list` and `webhooks assume-live`.

use erpsync_engine::{AssumedLive, LoopState, RouteWithLoop, WebhookView};
use serde::Serialize;

use crate::args::LoopArgs;
use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Failure, Result};
use crate::output::{Output, count, table, time, word};

pub(super) const NEEDS: &str = "that needs a `webhook` on the connection, and an event trigger or `approach: trickle`";

#[derive(Serialize)]
struct Assumed {
    route: String,
    partitions: u64,
}

async fn routes(client: &Client, of: &LoopArgs) -> Result<Vec<String>> {
    if let Some(route) = &of.route {
        return Ok(vec![route.clone()]);
    }
    let routes: Vec<RouteWithLoop> =
        client.list(Endpoint::new(["webhooks"]).with("partition", of.partition.as_ref())).await?;
    match &of.partition {
        Some(partition) if routes.is_empty() => {
            Err(Failure::wrong_call(format!("no route that collects events has a partition `{partition}`")))
        }
        _ => Ok(routes.into_iter().map(|it| it.route).collect()),
    }
}

pub(super) async fn list(client: &Client, of: &LoopArgs, output: &mut Output) -> Result<Exit> {
    let mut webhooks: Vec<WebhookView> = Vec::new();
    for route in routes(client, of).await? {
        let endpoint = Endpoint::new(["routes", &route, "webhooks"]).with("partition", of.partition.as_ref());
        webhooks.extend(client.list(endpoint).await?);
    }
    let row = |webhook: &WebhookView| {
        [
            webhook.route.clone(),
            webhook.partition.clone(),
            word(webhook.state),
            time(webhook.since),
            time(webhook.last_event_at),
            webhook.url.clone(),
            note(webhook),
        ]
    };
    output.show(&webhooks, |webhooks| match webhooks.as_slice() {
        [] => vec![format!("No known partition collects events; {NEEDS}.")],
        webhooks => {
            table(["ROUTE", "PARTITION", "LOOP", "SINCE", "LAST EVENT", "URL", "NOTE"], webhooks.iter().map(row))
        }
    })?;
    Ok(Exit::Done)
}

fn note(webhook: &WebhookView) -> String {
    match webhook {
        WebhookView { state: LoopState::Suspect, missed: 0, .. } => "a subscription lapsed".into(),
        WebhookView { state: LoopState::Suspect, missed, .. } => {
            format!("no event came for {}", count(*missed, "change", "changes"))
        }
        WebhookView { awaited: awaited @ 1.., .. } => {
            format!("{} within `grace`", count(*awaited, "change awaits its event", "changes await their events"))
        }
        WebhookView { gap: true, .. } => "one more wider read closes the gap before the first event".into(),
        _ => String::new(),
    }
}

pub(super) async fn assume_live(client: &Client, of: &LoopArgs, output: &mut Output) -> Result<Exit> {
    let mut assumed = Vec::new();
    for route in routes(client, of).await? {
        let endpoint =
            Endpoint::new(["routes", &route, "webhooks", "assume-live"]).with("partition", of.partition.as_ref());
        let mut total = 0;
        let add = |part: AssumedLive| {
            total += part.partitions;
            Ok(part.next)
        };
        client.post_parts(endpoint, &(), add).await?;
        assumed.push(Assumed { route, partitions: total });
    }
    if assumed.is_empty() {
        return Err(Failure::wrong_call(format!("no route collects events; {NEEDS}")));
    }
    let line = |Assumed { route, partitions }: &Assumed| match partitions {
        0 => format!("Route {route} has no known partition yet; its first run lists them."),
        _ => format!("Route {route} is assumed live in {}.", count(*partitions, "partition", "partitions")),
    };
    output.show(&assumed, |assumed| assumed.iter().map(line).collect())?;
    Ok(Exit::Done)
}
