//! `trace`: one record's history and present state.

use erpsync_engine::{EntryView, Trace};
use serde_json::Value;

use crate::args::RecordArgs;
use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Result};
use crate::output::{Output, columns, count, indented, printable_json, table_of_rows, time, word};

pub(super) fn record_endpoint(record: &RecordArgs, what: &str) -> Endpoint {
    Endpoint::new(["routes", &record.route, what])
        .with("key", Some(&record.key))
        .with("partition", record.partition.as_ref())
}

pub(super) async fn fetch(client: &Client, record: &RecordArgs) -> Result<Trace> {
    client.get(record_endpoint(record, "trace")).await
}

pub(super) async fn trace(client: &Client, record: &RecordArgs, output: &mut Output) -> Result<Exit> {
    output.done(&fetch(client, record).await?, |trace| describe(trace, history(trace)))
}

pub(super) fn describe(trace: &Trace, history: Vec<String>) -> Vec<String> {
    let name = trace.entry.as_ref().map_or_else(|| trace.key.to_string(), name);
    let remembered = trace.link.as_ref().map(|link| &link.remembered).filter(|values| !values.is_empty());
    let facts = [
        ("Status", trace.entry.as_ref().map(entry_status).or(trace.status.map(word))),
        ("In the source", trace.record_url.clone()),
        (
            "In the target",
            trace.link.as_ref().map(|link| link.id.as_ref().map_or("no id known".into(), |id| format!("id {id}"))),
        ),
        ("Sent", sent(trace)),
        ("Verified", verified(trace)),
        ("Remembered", remembered.map(|values| Value::from(values.clone()).to_string())),
    ];
    let mut lines =
        vec![format!("{name} of route {}, partition {}", trace.route, trace.partition), trace.summary.clone()];
    lines.extend(indented(columns(facts.into_iter().filter_map(|(name, fact)| Some([name.to_owned(), fact?])))));
    let answer = trace.answer.as_ref().map(|answer| {
        let body = serde_json::from_str(&answer.body).map(|body| pretty(&body));
        let body = body.unwrap_or_else(|_| answer.body.lines().map(str::to_owned).collect());
        (format!("The target's answer: {}", answer.status), body)
    });
    let conflict = trace.entry.iter().flat_map(|entry| &entry.conflict).map(|it| (&it.field, &it.source, &it.target));
    let differences = trace.mismatch.iter().flat_map(|it| &it.fields).map(|it| (&it.field, &it.expected, &it.actual));
    let sections = [
        both_values(conflict).map(|table| ("Conflict".to_owned(), table)),
        both_values(differences).map(|table| ("What differed when it was verified".to_owned(), table)),
        (!history.is_empty()).then(|| ("History".to_owned(), history)),
        trace.row.as_ref().map(|row| ("Source row".to_owned(), pretty(row))),
        trace.content.as_ref().map(|text| ("Content".to_owned(), text.lines().map(str::to_owned).collect())),
        trace.payload.as_ref().map(|payload| ("Payload".to_owned(), pretty(payload))),
        answer,
    ];
    for (title, body) in sections.into_iter().flatten() {
        lines.extend([String::new(), title].into_iter().chain(indented(body)));
    }
    lines
}

pub(super) fn name(entry: &EntryView) -> String {
    let label = entry.label.as_ref().filter(|label| !label.is_empty());
    label.map_or_else(|| entry.key.to_string(), |label| format!("{} ({label})", entry.key))
}

fn entry_status(entry: &EntryView) -> String {
    let parts = [
        Some(word(entry.status)),
        Some(format!("queued to {} at {}", word(entry.kind), time(Some(entry.queued_at)))),
        (entry.attempts > 0).then(|| count(entry.attempts.into(), "attempt", "attempts")),
        entry.parked.then(|| "parked".to_owned()),
        entry.retry_at.map(|at| format!("next try at {}", time(Some(at)))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn sent(trace: &Trace) -> Option<String> {
    let link = trace.link.as_ref()?;
    let payload = if link.current { "the present" } else { "an earlier" };
    Some(link.delivered_at.map_or("never".into(), |at| format!("{}, with {payload} payload", time(Some(at)))))
}

fn verified(trace: &Trace) -> Option<String> {
    let found = trace.mismatch.as_ref().map_or("matching".into(), |found| word(found.state));
    let verified = trace.verified_at.map(|at| format!("{}, {found}", time(Some(at))));
    verified.or(trace.link.as_ref().map(|_| "not since".into()))
}

/// A table of fields, each with the source's mapped value and the target's.
fn both_values<'a>(fields: impl Iterator<Item = (&'a String, &'a Value, &'a Value)>) -> Option<Vec<String>> {
    let rows =
        Vec::from_iter(fields.map(|(field, ours, theirs)| [field.clone(), ours.to_string(), theirs.to_string()]));
    (!rows.is_empty()).then(|| table_of_rows(["FIELD", "SOURCE", "TARGET"], rows))
}

fn history(trace: &Trace) -> Vec<String> {
    let versions =
        trace.versions.iter().map(|it| (it.created_at, format!("{} in version {}", word(it.change), it.version)));
    let tries = trace.tries.iter().map(|it| (it.at, format!("{}: {}", word(it.status), it.error)));
    let delivery = trace.link.as_ref().and_then(|link| Some((link.delivered_at?, "delivered".to_owned())));
    let mut events: Vec<_> = versions.chain(tries).chain(delivery).collect();
    events.sort_by_key(|(at, _)| *at);
    columns(events.into_iter().map(|(at, what)| [time(Some(at)), what]))
}

fn pretty(document: &Value) -> Vec<String> {
    printable_json(&format!("{document:#}")).lines().map(str::to_owned).collect()
}
