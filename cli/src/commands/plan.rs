//! `plan`: what the draft would change and send.

use std::collections::BTreeMap;

use erpsync_config::Difference;
use erpsync_engine::{Effect, OnDifference, PlanOutline, PlanPart, PlanSample, PlannedRoute, RunView};
use serde::Serialize;
use serde_json::{Value, json};

use super::{findings, preview};
use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Failure, Result};
use crate::output::{Output, count, excerpts, indented, printable_json, table_of_rows, word};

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
    on_difference: Option<OnDifference>,
    /// With `--connect`, the run that has compared its target, and what that found as text.
    #[serde(skip)]
    preview: Option<(RunView, Vec<String>)>,
}

pub(super) async fn plan(client: &Client, only: Option<String>, connect: bool, output: &mut Output) -> Result<Exit> {
    let PlanOutline { revision, active, changes, routes, removed } = client.get(Endpoint::new(["plan"])).await?;
    let mut plan = Plan { revision, active, changes, routes: Vec::new(), removed };
    for route in routes.into_iter().filter(|route| only.as_ref().is_none_or(|only| *only == route.route)) {
        plan.routes.push(plan_route(client, revision, route).await?);
    }
    if let Some(only) = only.filter(|_| plan.routes.is_empty()) {
        return Err(Failure::wrong_call(format!("configuration {revision} has no route `{only}`")));
    }
    for route in plan.routes.iter_mut().filter(|_| connect) {
        let Some(on_difference) = route.on_difference else { continue };
        let Some(run) = preview::run(client, &route.route, &mut route.notes).await? else { continue };
        let differs = run.verified.is_some_and(|counts| counts.differing > 0);
        route.notes.extend(preview::explain(on_difference).filter(|_| differs).map(str::to_owned));
        let text = if output.json { Vec::new() } else { preview::describe(client, &run, on_difference).await? };
        route.preview = Some((run, text));
    }
    if connect && output.json {
        return write_with_targets(client, &plan, output).await.map(|()| Exit::Done);
    }
    output.done(&plan, describe)
}

/// The plan as JSON, in which each route has its `target` with every record that does not match.
async fn write_with_targets(client: &Client, plan: &Plan, output: &mut Output) -> Result<()> {
    let Plan { revision, active, changes, routes, removed } = plan;
    output.open_object(
        &json!({"revision": revision, "active": active, "changes": changes, "removed": removed}),
        "routes",
    )?;
    output.write(b"[")?;
    for (index, route) in routes.iter().enumerate() {
        output.write(if index == 0 { b"\n" } else { b",\n" })?;
        output.open_object(route, "target")?;
        match &route.preview {
            Some((run, _)) => findings::write_json(client, run, output).await?,
            None => output.write(b"null")?,
        }
        output.write(b"}")?;
    }
    output.write(b"]}\n")
}

async fn plan_route(client: &Client, revision: u64, planned: PlannedRoute) -> Result<RoutePlan> {
    let PlannedRoute { route, notes, on_difference } = planned;
    let endpoint = Endpoint::new(["plan", "routes", &route]).with("revision", Some(revision));
    let counts = EFFECTS.map(|effect| (effect, 0)).into();
    let mut plan = RoutePlan { route, notes, counts, samples: Vec::new(), on_difference, preview: None };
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
    for (route, (_, text)) in plan.routes.iter().filter_map(|it| Some((&it.route, it.preview.as_ref()?))) {
        lines.extend([String::new(), format!("The target of route {route}, if every row were delivered")]);
        lines.extend(indented(text.clone()));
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
pub(super) fn change(path: &str, before: Option<&str>, after: Option<&str>) -> String {
    let [old, new] = excerpts([before, after].map(Option::unwrap_or_default), CHARACTERS_PER_VALUE);
    let line = match (before.and(Some(old)), after.and(Some(new))) {
        (Some(before), Some(after)) if before != after => format!("~ {path}: {before} → {after}"),
        (Some(_), Some(_)) => format!("~ {path}"),
        (Some(before), None) => format!("- {path}: {before}"),
        (None, after) => format!("+ {path}: {}", after.unwrap_or_default()),
    };
    // The API gives only `…` for a section, and for what may be a credential.
    line.trim_end_matches(": …").to_owned()
}
