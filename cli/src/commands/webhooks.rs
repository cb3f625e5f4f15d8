//! `webhooks list`, `webhooks assume-live` and `webhooks subscribe`.

use std::collections::BTreeMap;

use erpsync_core::administration::SubscriptionState;
use erpsync_engine::{AssumedLive, ConnectionView, Listing, LoopState, RouteWithLoop, SubscriptionView, WebhookView};
use erpsync_systems::SYSTEMS;
use serde::Serialize;

use crate::args::LoopArgs;
use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Failure, Result};
use crate::output::{Column, Output, a_few, count, table, table_of_rows, time, word};

const NEEDS: &str = "that needs a `webhook` on the connection, and an event trigger or `approach: trickle`";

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
    let columns: &[Column<WebhookView>] = &[
        ("ROUTE", |it| it.route.clone()),
        ("PARTITION", |it| it.partition.clone()),
        ("LOOP", |it| word(it.state)),
        ("SINCE", |it| time(it.since)),
        ("LAST EVENT", |it| time(it.last_event_at)),
        ("URL", |it| it.url.clone()),
        ("NOTE", note),
    ];
    let none = format!("No known partition collects events; {NEEDS}.");
    output.done(&webhooks, |webhooks| if webhooks.is_empty() { vec![none] } else { table(webhooks, columns) })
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
    output.done(&assumed, |assumed| assumed.iter().map(line).collect())
}

pub(super) async fn subscribe(client: &Client, of: &LoopArgs, output: &mut Output) -> Result<Exit> {
    let subscriptions = subscribe_all(client, of).await?;
    output.show(&subscriptions, |subscriptions| describe(subscriptions))?;
    Ok(if subscriptions.iter().any(|it| it.state == SubscriptionState::Failed) { Exit::Failed } else { Exit::Done })
}

/// A route selects its whole connection, since a system may have one subscription for all of a company's events.
pub(super) async fn subscribe_all(client: &Client, of: &LoopArgs) -> Result<Vec<SubscriptionView>> {
    let mut connections: Vec<ConnectionView> = client.list(Endpoint::new(["connections"])).await?;
    connections.retain(|connection| match &of.route {
        Some(route) => connection.collecting_routes.contains(route),
        None => connection.subscribes && !connection.collecting_routes.is_empty(),
    });
    if connections.is_empty() {
        let which = of.route.as_ref().map(|route| format!(" `{route}`")).unwrap_or_default();
        let systems = SYSTEMS.titles(|it| it.subscriptions.is_some());
        return Err(Failure::wrong_call(format!("no route{which} collects events of {systems}; {NEEDS}")));
    }
    if of.partition.is_some() && connections.len() > 1 {
        return Err(Failure::wrong_call("several connections collect events, so --partition needs a route"));
    }
    let mut subscriptions = Vec::new();
    for ConnectionView { connection, .. } in &connections {
        let endpoint = Endpoint::new(["connections", connection, "subscribe"]).with("partition", of.partition.as_ref());
        let take = |part: Listing<SubscriptionView>| {
            subscriptions.extend(part.items);
            Ok(part.next)
        };
        client.post_parts(endpoint, &(), take).await?;
    }
    Ok(subscriptions)
}

fn describe(subscriptions: &[SubscriptionView]) -> Vec<String> {
    const FAILURES_SHOWN: usize = 10;
    let mut groups: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for SubscriptionView { connection, partition, topic, state, .. } in subscriptions {
        groups.entry((connection, topic, state)).or_default().push(partition);
    }
    let rows = groups.into_iter().map(|((connection, topic, state), partitions)| {
        [connection.clone(), topic.clone(), word(state), a_few(partitions.into_iter())]
    });
    let failed = subscriptions.iter().filter_map(|it| Some((it, it.error.as_ref()?)));
    let failures =
        Vec::from_iter(failed.map(|(it, why)| format!("{} ({}), {}: {why}", it.connection, it.partition, it.topic)));
    let more = failures.len().checked_sub(FAILURES_SHOWN).filter(|more| *more > 0);
    let more = more.map(|more| format!("--json shows {}.", count(more as u64, "more failure", "more failures")));
    let mut lines = table_of_rows(["CONNECTION", "TOPIC", "STATE", "PARTITIONS"], rows);
    lines.extend(failures.into_iter().take(FAILURES_SHOWN).chain(more));
    lines
}
