//! `webhooks subscribe`.

use std::collections::BTreeMap;

use erpsync_core::administration::SubscriptionState;
use erpsync_engine::{ConnectionView, Listing, SubscriptionView};
use erpsync_systems::SYSTEMS;

use super::webhooks::NEEDS;
use crate::args::LoopArgs;
use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Failure, Result};
use crate::output::{Output, a_few, count, table, word};

const FAILURES_SHOWN: usize = 10;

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
    let mut groups: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for SubscriptionView { connection, partition, topic, state, .. } in subscriptions {
        groups.entry((connection, topic, state)).or_default().push(partition);
    }
    let rows = groups.into_iter().map(|((connection, topic, state), partitions)| {
        [connection.clone(), topic.clone(), word(state), a_few(partitions.into_iter())]
    });
    let failures: Vec<String> = subscriptions
        .iter()
        .filter_map(|it| Some(format!("{} ({}), {}: {}", it.connection, it.partition, it.topic, it.error.as_ref()?)))
        .collect();
    let more = failures.len().checked_sub(FAILURES_SHOWN).filter(|more| *more > 0);
    let more = more.map(|more| format!("--json shows {}.", count(more as u64, "more failure", "more failures")));
    let mut lines = table(["CONNECTION", "TOPIC", "STATE", "PARTITIONS"], rows);
    lines.extend(failures.into_iter().take(FAILURES_SHOWN).chain(more));
    lines
}
