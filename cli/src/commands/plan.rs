//! `plan`: what the draft would change and send.

use std::collections::BTreeMap;

use erpsync_config::Difference;
use erpsync_engine::{Effect, PlanOutline, PlanPart, PlanSample, PlannedRoute};
use serde::Serialize;
use serde_json::Value;

use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Failure, Result};
use crate::output::{Output, count, indented, printable_json, table_of_rows, word};

const EFFECTS: [Effect; 7] =
    [Effect::Create, Effect::Update, Effect::Delete, Effect::Fail, Effect::Wait, Effect::Leave, Effect::Unchanged];

const SAMPLES_PER_EFFECT: usize = 3;
const FIELDS_PER_SAMPLE: usize = 20;
const CHARACTERS_PER_VALUE: usize = 100;

#[derive(Serialize)]
struct Plan {
    revision: u64,
    active: Option<u64>,
    changes: Vec<Difference>,
    routes: Vec<RoutePlan>,
    removed: Vec<String>,
}

#[derive(Serialize)]
struct RoutePlan {
    route: String,
    notes: Vec<String>,
    counts: BTreeMap<Effect, u64>,
    samples: Vec<PlanSample>,
}

pub(super) async fn plan(client: &Client, only: Option<String>, output: &mut Output) -> Result<Exit> {
    let PlanOutline { revision, active, changes, routes, removed } = client.get(Endpoint::new(["plan"])).await?;
    let mut plan = Plan { revision, active, changes, routes: Vec::new(), removed };
    for route in routes.into_iter().filter(|route| only.as_ref().is_none_or(|only| *only == route.route)) {
        plan.routes.push(plan_route(client, revision, route).await?);
    }
    if let Some(only) = only.filter(|_| plan.routes.is_empty()) {
        return Err(Failure::wrong_call(format!("configuration {revision} has no route `{only}`")));
    }
    output.done(&plan, describe)
}

async fn plan_route(client: &Client, revision: u64, PlannedRoute { route, notes }: PlannedRoute) -> Result<RoutePlan> {
    let endpoint = Endpoint::new(["plan", "routes", &route]).with("revision", Some(revision));
    let mut plan = RoutePlan { route, notes, counts: EFFECTS.map(|effect| (effect, 0)).into(), samples: Vec::new() };
    let add = |PlanPart { counts, samples, notes, next }| {
        plan.notes.extend(notes);
        counts.into_iter().for_each(|(effect, count)| *plan.counts.entry(effect).or_default() += count);
        for sample in samples {
            if plan.samples.iter().filter(|other| other.effect == sample.effect).count() < SAMPLES_PER_EFFECT {
                plan.samples.push(sample);
            }
        }
        Ok(next)
    };
    client.get_parts(endpoint, add).await?;
    plan.samples.sort_by_key(|sample| sample.effect);
    Ok(plan)
}

fn describe(plan: &Plan) -> Vec<String> {
    let revision = plan.revision;
    let is_draft = plan.active != Some(revision);
    let mut lines = vec![match plan.active {
        _ if !is_draft => {
            format!("There is no draft, so this is what the active configuration {revision} has left to do.")
        }
        None => format!("Draft {revision} is the first configuration:"),
        Some(active) if plan.changes.is_empty() => {
            format!("Draft {revision} says the same as the active configuration {active}.")
        }
        Some(active) => format!("Draft {revision} changes the active configuration {active}:"),
    }];
    lines.extend(indented(plan.changes.iter().map(|it| change(&it.path, it.before.as_deref(), it.after.as_deref()))));
    let row = |route: &RoutePlan| {
        std::array::from_fn(|column| match column {
            0 => route.route.clone(),
            _ => route.counts[&EFFECTS[column - 1]].to_string(),
        })
    };
    let header = ["ROUTE", "CREATE", "UPDATE", "DELETE", "FAIL", "WAIT", "LEAVE", "UNCHANGED"];
    lines.push(String::new());
    lines.extend(table_of_rows(header, plan.routes.iter().map(row)));
    for route in plan.routes.iter().filter(|route| route.notes.len() + route.samples.len() > 0) {
        lines.extend([String::new(), format!("Route {}", route.route)]);
        let notes = route.notes.iter().map(|note| format!("note: {note}"));
        lines.extend(indented(notes.chain(route.samples.iter().flat_map(sample))));
    }
    for route in &plan.removed {
        let kept = format!("Its data is kept until `erpsync purge {route}`, and its target is left as it is.");
        lines.extend([String::new(), format!("Route {route} is removed. {kept}")]);
    }
    let sends =
        plan.routes.iter().flat_map(|route| &route.counts).any(|(&it, &count)| it <= Effect::Delete && count > 0);
    let next = match (is_draft, sends) {
        (true, true) => {
            "`erpsync activate` makes the draft active. `erpsync remap` or a full run then sends these records."
        }
        (true, false) => "`erpsync activate` makes the draft active.",
        (false, true) => "`erpsync remap` or a full run sends these records.",
        (false, false) => return lines,
    };
    lines.extend([String::new(), next.to_owned()]);
    let waits = plan.routes.iter().any(|route| route.counts[&Effect::Wait] > 0);
    lines.extend((sends && waits).then(|| "Those that wait follow as soon as what they wait for is delivered.".into()));
    lines
}

fn sample(sample: &PlanSample) -> Vec<String> {
    let error = sample.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
    let title = format!("{} {} ({}){error}", word(sample.effect), sample.key, sample.partition);
    let fields = match (sample.effect, &sample.before, &sample.after) {
        (Effect::Update, Some(before), Some(after)) if before == after => {
            vec!["The draft leaves its payload as it is, but the target was last sent another.".to_owned()]
        }
        (Effect::Update, before, Some(after)) => differences(before.as_ref(), after),
        (Effect::Create, _, Some(after)) => differences(None, after),
        _ => Vec::new(),
    };
    std::iter::once(title).chain(indented(fields)).collect()
}

/// A line for each field that differs, and a count of the others.
fn differences(before: Option<&Value>, after: &Value) -> Vec<String> {
    let (mut lines, mut same) = (Vec::new(), 0);
    compare("", before, Some(after), &mut lines, &mut same);
    let beyond = lines.drain(FIELDS_PER_SAMPLE.min(lines.len())..).count() as u64;
    lines.extend((beyond > 0).then(|| format!("  and {}; --json has all", count(beyond, "more field", "more fields"))));
    lines.extend((same > 0).then(|| format!("  {} the same", count(same, "field stays", "fields stay"))));
    lines
}

fn compare(path: &str, before: Option<&Value>, after: Option<&Value>, lines: &mut Vec<String>, same: &mut u64) {
    match (before, after) {
        (None | Some(Value::Object(_)), Some(Value::Object(new))) if before.is_some() || path.is_empty() => {
            let old = before.and_then(Value::as_object);
            let removed = old.into_iter().flat_map(|old| old.keys()).filter(|name| !new.contains_key(*name));
            for name in new.keys().chain(removed) {
                let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
                compare(&path, old.and_then(|old| old.get(name)), new.get(name), lines, same);
            }
        }
        _ if before == after => *same += 1,
        (Some(Value::Array(old)), Some(Value::Array(new))) => {
            for at in 0..old.len().max(new.len()) {
                compare(&format!("{path}[{at}]"), old.get(at), new.get(at), lines, same);
            }
        }
        _ => {
            let [before, after] = [before, after].map(|it| it.map(|it| printable_json(&it.to_string()).into_owned()));
            lines.push(change(path, before.as_deref(), after.as_deref()));
        }
    }
}

/// Long values are cut to where they begin to differ.
fn change(path: &str, before: Option<&str>, after: Option<&str>) -> String {
    let alike = before.unwrap_or_default().chars().zip(after.unwrap_or_default().chars()).take_while(|(a, b)| a == b);
    let from =
        alike.count().checked_sub(CHARACTERS_PER_VALUE * 3 / 4).map_or(0, |over| over + CHARACTERS_PER_VALUE / 2);
    let cut = |text: &str| {
        let mut rest = text.chars().skip(from);
        let shown: String = rest.by_ref().take(CHARACTERS_PER_VALUE).collect();
        format!("{}{shown}{}", if from > 0 { "…" } else { "" }, if rest.next().is_some() { "…" } else { "" })
    };
    let line = match (before.map(cut), after.map(cut)) {
        (Some(before), Some(after)) if before != after => format!("~ {path}: {before} → {after}"),
        (Some(_), Some(_)) => format!("~ {path}"),
        (Some(before), None) => format!("- {path}: {before}"),
        (None, after) => format!("+ {path}: {}", after.unwrap_or_default()),
    };
    // The API gives only `…` for a section, and for what may be a credential.
    line.trim_end_matches(": …").to_owned()
}
