//! The draft and its plan, the history, connections and tokens.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use erpsync_config::Problem;
use erpsync_engine::{ConfigFile, Effect, Error, PlanSample, RevisionState, RevisionView};
use serde_json::{Value, json};

use super::page::{Shown, Stopped, Visit, Visiting, go_to, parse};
use super::templates::document;
use super::{ROWS_PER_PAGE, TIME_PER_PART};
use crate::access::Permission;

const STARTING_TEXT: &str = "version: 1\nconnections: {}\nroutes: {}\n";

/// The draft, or else the active one.
fn latest(history: &[RevisionView]) -> Option<u64> {
    history.first().filter(|first| first.state != RevisionState::Earlier).map(|first| first.revision)
}

async fn file_of(visit: &Visit, revision: Option<u64>) -> Result<ConfigFile, Stopped> {
    Ok(match revision {
        Some(revision) => {
            visit.engine().config_file(revision, visit.denial(Permission::ConfigurationFull).is_none()).await?
        }
        None => ConfigFile { name: "erpsync.yaml".into(), text: STARTING_TEXT.into(), files: BTreeMap::new() },
    })
}

pub(super) async fn editor(visit: Visiting) -> Shown {
    let history = visit.engine().config_history().await?;
    let shown = visit.fields.parsed("revision")?.or(latest(&history));
    let file = file_of(&visit, shown).await?;
    let warnings = if visit.denial(Permission::ConfigurationFull).is_none() { file.warnings() } else { Vec::new() };
    show_editor(&visit, &history, &file.text, json!({"shown": shown, "warnings": warnings}), &warnings)
}

fn show_editor(visit: &Visit, history: &[RevisionView], text: &str, mut values: Value, marked: &[Problem]) -> Shown {
    (values["history"], values["base"], values["text"]) = (json!(history), json!(latest(history)), text.into());
    values["marked"] = marked.iter().map(|problem| problem.line).collect();
    visit.show("configuration.html", values)
}

/// A text that is not taken stays in the editor.
pub(super) async fn save(visit: Visiting) -> Shown {
    let (fields, history) = (&visit.fields, visit.engine().config_history().await?);
    let (text, base) = (fields.get("text").unwrap_or_default().replace("\r\n", "\n"), fields.parsed("base")?);
    let (before, present) = (file_of(&visit, base).await?, file_of(&visit, latest(&history)).await?);
    if before.text != present.text {
        let page = show_editor(&visit, &history, &text, json!({"is_overtaken": true}), &[]);
        return Ok((StatusCode::CONFLICT, page).into_response());
    }
    match visit.operator.apply(&ConfigFile { text: text.clone(), ..present }, false).await {
        Err(Error::Config(problems)) => {
            let page = show_editor(&visit, &history, &text, json!({"problems": problems}), &problems);
            Ok((StatusCode::BAD_REQUEST, page).into_response())
        }
        saved => saved.map(drop).map_err(Stopped::from).and_then(|()| go_to("configuration", [("saved", Some("1"))])),
    }
}

pub(super) async fn plan(visit: Visiting) -> Shown {
    visit.show("plan.html", json!({"plan": visit.engine().plan().await?}))
}

/// The counts so far travel in the address of the next part.
pub(super) async fn plan_part(visit: Visiting) -> Shown {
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
    visit.show(
        "plan-part.html",
        json!({"samples": samples, "counts": counts, "carried": carried, "notes": part.notes, "next": part.next}),
    )
}

pub(super) async fn activate(visit: Visiting) -> Shown {
    visit.operator.activate(Some(parse("revision", visit.fields.need("revision")?)?)).await?;
    go_to("configuration", [("activated", Some("1"))])
}

pub(super) async fn rollback(visit: Visiting) -> Shown {
    visit.operator.rollback(Some(parse("revision", visit.fields.need("revision")?)?)).await?;
    go_to("configuration", [("rolled_back", Some("1"))])
}

pub(super) async fn connections(visit: Visiting) -> Shown {
    let engine = visit.engine();
    let connections = if engine.is_configured().await? { engine.connections().await? } else { Vec::new() };
    visit.show("connections.html", json!({"connections": connections}))
}

/// The policy lets no form lead to another site, so the answer is a page with a link.
pub(super) async fn connect(visit: Visiting) -> Shown {
    visit.show(
        "consent.html",
        json!({"consent": visit.operator.ask_for_consent(visit.fields.need("connection")?).await?}),
    )
}

pub(super) async fn consent(visit: Visiting) -> Shown {
    let consent = visit.engine().consent(visit.fields.need("connection")?, visit.fields.need("id")?).await?;
    visit.show("consent.html", json!({"consent": consent}))
}

pub(super) async fn tokens(visit: Visiting) -> Shown {
    visit.show(
        "tokens.html",
        json!({"tokens": crate::access::tokens::list(visit.engine(), visit.fields.owned("after"), ROWS_PER_PAGE).await?}),
    )
}

pub(super) async fn revoke(visit: Visiting) -> Shown {
    visit.operator.revoke_token(visit.fields.need("name")?).await?;
    go_to("tokens", [])
}
