//! The commands that fix deliveries: `queue sync`, `queue retry`, `queue skip`, `queue resolve` and `link`.

use std::collections::BTreeSet;

use axum::http::Method;
use erpsync_core::Key;
use erpsync_core::config::Side;
use erpsync_engine::{EntryFilter, FixedEntries, KeepLinks, QueueView, Relinked, ResetLinks, RunAction, RunOptions};
use serde::Serialize;
use serde_json::{Value, json};

use super::queue::queues;
use super::results::{describe, left_waiting, summary};
use super::run::{RunReport, conclude, run_to_end};
use super::trace::{fetch, record_endpoint};
use crate::args::{FixArgs, LinkCommand, ResolveArgs, Selection, SyncArgs};
use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Failure, Result};
use crate::output::{Output, count, tell, word};

/// The most that the API takes.
const KEYS_PER_CALL: usize = 500;

pub(super) async fn sync(client: &Client, args: SyncArgs, output: &mut Output) -> Result<Exit> {
    let SyncArgs { route, keys, lane, partition, detect } = args;
    if !keys.is_empty() {
        return Err(Failure::wrong_call("a pass takes the whole queue; `erpsync queue retry` takes keys"));
    }
    let mut queues = queues(client, route.as_ref(), lane.as_ref(), partition.as_ref()).await?;
    queues.retain(|queue| queue.lane.is_some());
    if queues.is_empty() {
        let which = route.map_or_else(|| "no route has a".to_owned(), |route| format!("route `{route}` has no"));
        return Err(Failure::wrong_call(format!("{which} target")));
    }
    // If none can run, the API says why.
    if queues.iter().any(|queue| queue.obstacle.is_none()) {
        queues.retain(|queue| queue.obstacle.is_none());
    }
    let routes = queues.into_iter().map(|queue| queue.route).collect();
    let action = if detect { RunAction::Read } else { RunAction::Deliver };
    let report = run_to_end(client, &RunOptions { action, routes, partition, ..RunOptions::default() }).await?;
    conclude(&report, &report, describe(&report), output)
}

/// Entries that were not retried keep their back-off.
async fn deliver(client: &Client, routes: Vec<String>, partition: Option<String>) -> Result<RunReport> {
    let options = RunOptions { action: RunAction::Deliver, routes, partition, only_due: true, ..RunOptions::default() };
    run_to_end(client, &options).await
}

pub(super) async fn retry(client: &Client, args: &FixArgs, output: &mut Output) -> Result<Exit> {
    let FixTotals { entries, unchanged, queues, refusals } = apply_to_entries(client, args, "retry", None).await?;
    let lines = [
        (entries > unchanged).then(|| format!("Gave {} fresh attempts.", count(entries - unchanged, "entry", "entries"))),
        (unchanged > 0).then(|| {
            let entries = count(unchanged, "undispatched entry", "undispatched entries");
            format!("Nothing changed for {entries}: a row needs other data or rules, and an item a `source.key` that it has.")
        }),
    ];
    let lines: Vec<String> = lines.into_iter().flatten().collect();
    let routes = Vec::from_iter(queues.into_iter().filter(|queue| queue.takes_passes).map(|queue| queue.route));
    if routes.is_empty() {
        let text = if entries == 0 { vec!["No entries match.".into()] } else { lines };
        let exit = if refusals > 0 || unchanged > 0 { Exit::Attention } else { Exit::Done };
        return output.show(&json!({"entries": entries, "unchanged": unchanged, "run": null}), |_| text).map(|()| exit);
    }
    let report = deliver(client, routes, args.of.partition.clone()).await?;
    let mut document = with_field(&report, "entries", entries);
    document["unchanged"] = json!(unchanged);
    let text = [lines, left_waiting(&report), vec![summary(&report.run)]].concat();
    let exit = conclude(&report, &document, text, output)?;
    Ok(if exit == Exit::Done && refusals > 0 { Exit::Attention } else { exit })
}

pub(super) async fn skip(client: &Client, args: &FixArgs, output: &mut Output) -> Result<Exit> {
    let FixTotals { entries, .. } = apply_to_entries(client, args, "skip", None).await?;
    let text = match entries {
        0 => "No entries match.".to_owned(),
        _ => format!(
            "Skipped {}. A change to the row, or `erpsync queue retry --status skip`, brings a record back.",
            count(entries, "entry", "entries")
        ),
    };
    output.done(&json!({"entries": entries}), |_| vec![text])
}

pub(super) async fn resolve(client: &Client, args: ResolveArgs, output: &mut Output) -> Result<Exit> {
    let ResolveArgs { route, keys, take, all, mut partition } = args;
    let of = Selection {
        route: Some(route.clone()),
        keys,
        lane: None,
        partition: partition.clone(),
        status: None,
        parked: false,
        error: None,
    };
    let mut fixed = apply_to_entries(client, &FixArgs { of, all }, "resolve", Some(take)).await?;
    let Some(QueueView { pair, .. }) = fixed.queues.pop() else {
        return output.done(&json!({"entries": 0, "run": null}), |_| vec![format!("Route {route} has no conflict.")]);
    };
    // The two routes read different connections, whose partitions need not have the same names.
    let alike = queues(client, None, None, partition.as_ref()).await?;
    partition.take_if(|_| pair.as_ref().is_some_and(|pair| alike.iter().all(|queue| queue.route != *pair)));
    let unread = pair.as_ref().filter(|_| take == Side::Target).map(|pair| {
        format!(
            "Values that route {pair} has not read yet reach the source with its next run, as in `erpsync run {pair}`."
        )
    });
    let report = deliver(client, [route].into_iter().chain(pair).collect(), partition).await?;
    let resolved = format!("The {} wins {}.", word(take), count(fixed.entries, "conflict", "conflicts"));
    let text = [resolved, summary(&report.run)].into_iter().chain(unread).collect();
    conclude(&report, &with_field(&report, "entries", fixed.entries), text, output)
}

struct FixTotals {
    entries: u64,
    unchanged: u64,
    /// The routes in which entries matched.
    queues: Vec<QueueView>,
    /// How many other routes cannot be delivered now, and were left as they are.
    refusals: usize,
}

/// `action` is `retry`, `skip`, or with `take`, `resolve`.
async fn apply_to_entries(
    client: &Client,
    FixArgs { of, all }: &FixArgs,
    action: &str,
    take: Option<Side>,
) -> Result<FixTotals> {
    let Selection { partition, status, parked, error, .. } = of.clone();
    let filter = EntryFilter { partition, keys: BTreeSet::new(), status, parked, error };
    if filter.takes_all() && of.keys.is_empty() && of.lane.is_none() && !all {
        let why = format!("say what to {action}: give keys, a filter such as --error, or --all");
        return Err(Failure::wrong_call(why));
    }
    // The API would refuse it too, but only after the keys of earlier calls had been acted on.
    if of.keys.iter().any(|key| !(1..=Key::MAX_BYTES).contains(&key.len())) {
        return Err(Failure::wrong_call(format!("a key has 1 to {} bytes", Key::MAX_BYTES)));
    }
    let keys = Vec::from_iter(of.keys.iter().map(Key::new).collect::<BTreeSet<_>>());
    let (mut total, mut unchanged) = (0, 0);
    let (mut touched, mut refusals) = (Vec::new(), Vec::new());
    for queue in queues(client, of.route.as_ref(), of.lane.as_ref(), of.partition.as_ref()).await? {
        let endpoint = Endpoint::new(["routes", &queue.route, "queue", action]).with("take", take.map(word));
        let before = total;
        for keys in keys.chunks(KEYS_PER_CALL).chain(keys.is_empty().then_some(&[][..])) {
            let filter = EntryFilter { keys: keys.iter().cloned().collect(), ..filter.clone() };
            let add = |part: FixedEntries| {
                total += part.entries;
                unchanged += part.unchanged;
                Ok(part.next)
            };
            match client.post_parts(endpoint.clone().with("all", Some(true)), &filter, add).await {
                Err(Failure::Error { exit: Exit::WrongCall, body }) => {
                    refusals.push(body.error);
                    break;
                }
                other => other?,
            }
        }
        touched.extend((total > before).then_some(queue));
    }
    refusals.dedup();
    if total == 0 && !refusals.is_empty() {
        return Err(Failure::wrong_call(refusals.join("; ")));
    }
    refusals.iter().for_each(|refusal| tell(&format!("warning: {refusal}")));
    if total == 0 && !keys.is_empty() {
        return Err(Failure::wrong_call(match take {
            Some(_) => "the route has no conflict with these keys; `erpsync queue list --status conflict` lists them",
            None => "no entry matches these keys; `erpsync trace` shows any record",
        }));
    } else if total < keys.len() as u64 {
        let given = count(keys.len() as u64, "key", "keys");
        tell(&format!("warning: {given} match only {}", count(total, "entry", "entries")));
    }
    Ok(FixTotals { entries: total, unchanged, queues: touched, refusals: refusals.len() })
}

pub(super) async fn link(client: &Client, command: LinkCommand, output: &mut Output) -> Result<Exit> {
    let record = match command {
        LinkCommand::Keep { route, from, partition } => {
            let nothing = match &from {
                Some(from) => format!("it has links of its own, or `{from}` has none for its partitions"),
                None => "its active target is the one that its links were made in".to_owned(),
            };
            let done = format!("Route {route} keeps its links. `erpsync run {route}` sends what has waited.");
            return relink(client, (&route, "keep"), &KeepLinks { partition, from }, (done, &nothing), output).await;
        }
        LinkCommand::Reset { route, force, partition } => {
            let nothing = "its active target is the one that its links were made in; \
                           with --force, every record is sent to it as a new one";
            let done = format!("The links of route {route} are reset. `erpsync run {route}` sends every record.");
            return relink(client, (&route, "reset"), &ResetLinks { partition, force }, (done, nothing), output).await;
        }
        LinkCommand::Set { record, id, text } => {
            let body = json!({"key": record.key, "partition": record.partition, "id": typed_id(id, text)});
            client.send::<()>(Method::PUT, Endpoint::new(["routes", &record.route, "link"]), &body).await?;
            record
        }
        LinkCommand::Clear(record) => {
            client.send::<()>(Method::DELETE, record_endpoint(&record, "link"), &()).await?;
            record
        }
    };
    let report = deliver(client, vec![record.route.clone()], record.partition.clone()).await?;
    let trace = fetch(client, &record).await?;
    let id = trace.link.as_ref().and_then(|link| link.id.as_ref());
    let linked = id.map_or_else(|| "has no id in the target".to_owned(), |id| format!("has the id {id} in the target"));
    let text = vec![summary(&report.run), format!("{} {linked}. {}", trace.key, trace.summary)];
    conclude(&report, &with_field(&report, "record", &trace), text, output)
}

/// Prints `done` if any partition had links to decide on. Otherwise it fails, with `nothing` as the reason.
async fn relink(
    client: &Client,
    (route, word): (&str, &str),
    body: &impl Serialize,
    (done, nothing): (String, &str),
    output: &mut Output,
) -> Result<Exit> {
    let mut partitions = 0;
    let add = |part: Relinked| {
        partitions += part.partitions;
        Ok(part.next)
    };
    client.post_parts(Endpoint::new(["routes", route, "links", word]), body, add).await?;
    if partitions == 0 {
        return Err(Failure::wrong_call(format!("route `{route}` has nothing to decide: {nothing}")));
    }
    output.done(&json!({"route": route, "partitions": partitions}), |_| vec![done])
}

/// Digits become a JSON number of any length. `007` is no JSON number, so it stays text.
fn typed_id(id: String, as_text: bool) -> Value {
    let is_digits = !as_text && id.bytes().all(|byte| byte.is_ascii_digit());
    serde_json::from_str(&id).ok().filter(|_| is_digits).unwrap_or_else(|| id.into())
}

/// The report as JSON, with one more field.
fn with_field(report: &RunReport, name: &str, value: impl Serialize) -> Value {
    let mut document = json!(report);
    document[name] = json!(value);
    document
}
