//! The draft and its plan, the history, connections and tokens.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use erpsync_config::Problem;
use erpsync_engine::{ConfigFile, Effect, Error, PlanSample, RevisionState, RevisionView};
use serde_json::{Value, json};

use super::page::{PageResult, Visit, go_to, parse};
use super::templates::document;
use super::{ROWS_PER_PAGE, TIME_PER_PART};
use crate::access::{Permission, tokens};
use crate::error::Refusal;

const STARTING_TEXT: &str = "version: 1\nconnections: {}\nroutes: {}\n";

/// The draft, or else the active one.
fn latest(history: &[RevisionView]) -> Option<u64> {
    history.first().filter(|first| first.state != RevisionState::Earlier).map(|first| first.revision)
}

async fn file_of(visit: &Visit, revision: Option<u64>) -> Result<ConfigFile, Refusal> {
    Ok(match revision {
        Some(revision) => visit.engine().config_file(revision, visit.caller.has(Permission::ConfigurationFull)).await?,
        None => ConfigFile { name: "erpsync.yaml".into(), text: STARTING_TEXT.into(), files: BTreeMap::new() },
    })
}

pub(super) async fn editor(visit: Arc<Visit>) -> PageResult {
    let history = visit.engine().config_history().await?;
    let shown = visit.fields.parsed("revision")?.or(latest(&history));
    let file = file_of(&visit, shown).await?;
    let may_edit = visit.caller.has(Permission::ConfigurationFull);
    let warnings = if may_edit { file.warnings(visit.engine().systems()) } else { Vec::new() };
    Ok(show_editor(&visit, &history, &file.text, json!({"shown": shown, "warnings": warnings}), &warnings))
}

fn show_editor(visit: &Visit, history: &[RevisionView], text: &str, mut values: Value, marked: &[Problem]) -> Response {
    values["history"] = json!(history);
    values["base"] = json!(latest(history));
    values["text"] = text.into();
    values["marked"] = marked.iter().map(|problem| problem.line).collect();
    visit.render("configuration.html", values)
}

/// If the text is refused, or somebody else has saved meanwhile, it stays in the editor.
pub(super) async fn save(visit: Arc<Visit>) -> PageResult {
    let history = visit.engine().config_history().await?;
    let text = visit.fields.get("text").unwrap_or_default().replace("\r\n", "\n");
    let before = file_of(&visit, visit.fields.parsed("base")?).await?;
    let present = file_of(&visit, latest(&history)).await?;
    if before.text != present.text {
        let page = show_editor(&visit, &history, &text, json!({"has_conflict": true}), &[]);
        return Ok((StatusCode::CONFLICT, page).into_response());
    }
    match visit.operator.apply(&ConfigFile { text: text.clone(), ..present }, false).await {
        Err(Error::Config(problems)) => {
            let page = show_editor(&visit, &history, &text, json!({"problems": problems}), &problems);
            Ok((StatusCode::BAD_REQUEST, page).into_response())
        }
        Err(error) => Err(error.into()),
        Ok(_) => go_to("configuration", &[("saved", Some("1"))]),
    }
}

pub(super) async fn plan(visit: Arc<Visit>) -> PageResult {
    visit.show("plan.html", json!({"plan": visit.engine().plan().await?}))
}

/// The counts so far are passed on in the address of the next part.
pub(super) async fn plan_part(visit: Arc<Visit>) -> PageResult {
    let (fields, revision) = (&visit.fields, visit.fields.parsed("revision")?.unwrap_or_default());
    let part = visit.engine().plan_records(revision, fields.need("route")?, fields.get("after"), TIME_PER_PART).await?;
    let mut counts: BTreeMap<Effect, u32> = fields.parsed("counts")?.unwrap_or_default();
    let sample = |PlanSample { partition, key, effect, before, after, error }: &PlanSample| {
        let [before, after] = [before, after].map(|payload| payload.as_ref().map(document));
        json!({"partition": partition, "key": key, "effect": effect, "before": before, "after": after, "error": error})
    };
    let samples: Value = part.samples.iter().filter(|it| !counts.contains_key(&it.effect)).map(sample).collect();
    for (effect, count) in part.counts {
        let total = counts.entry(effect).or_default();
        *total = total.saturating_add(count.try_into().unwrap_or(u32::MAX));
    }
    let carried = json!(counts).to_string();
    let values =
        json!({"samples": samples, "counts": counts, "carried": carried, "notes": part.notes, "next": part.next});
    visit.show("plan-part.html", values)
}

pub(super) async fn activate(visit: Arc<Visit>) -> PageResult {
    visit.operator.activate(Some(parse("revision", visit.fields.need("revision")?)?)).await?;
    go_to("configuration", &[("activated", Some("1"))])
}

pub(super) async fn rollback(visit: Arc<Visit>) -> PageResult {
    visit.operator.rollback(Some(parse("revision", visit.fields.need("revision")?)?)).await?;
    go_to("configuration", &[("rolled_back", Some("1"))])
}

pub(super) async fn connections(visit: Arc<Visit>) -> PageResult {
    let engine = visit.engine();
    let connections = if engine.is_configured().await? { engine.connections().await? } else { Vec::new() };
    visit.show("connections.html", json!({"connections": connections}))
}

/// The content security policy lets no form redirect to another site, so the response is a page with a link.
pub(super) async fn connect(visit: Arc<Visit>) -> PageResult {
    let consent = visit.operator.ask_for_consent(visit.fields.need("connection")?).await?;
    let system = visit.engine().systems().titles(|it| it.needs_consent);
    visit.show("consent.html", json!({"consent": consent, "system": system}))
}

pub(super) async fn consent(visit: Arc<Visit>) -> PageResult {
    let consent = visit.engine().consent(visit.fields.need("connection")?, visit.fields.need("id")?).await?;
    visit.show("consent.html", json!({"consent": consent}))
}

pub(super) async fn tokens(visit: Arc<Visit>) -> PageResult {
    let tokens = tokens::list(visit.engine(), visit.fields.owned("after"), ROWS_PER_PAGE).await?;
    visit.show("tokens.html", json!({"tokens": tokens}))
}

pub(super) async fn revoke(visit: Arc<Visit>) -> PageResult {
    visit.operator.revoke_token(visit.fields.need("name")?).await?;
    go_to("tokens", &[])
}
