//! What a verification has found, and starting one.

use std::sync::Arc;

use erpsync_core::job::VerifyMode;
use erpsync_engine::{RunAction, RunOptions, VerifiedRecord};
use serde_json::{Value, json};

use super::ROWS_PER_PAGE;
use super::page::{PageResult, Visit, go_to};
use super::templates::{cell, compared};
use crate::error::Refusal;

/// The findings of `run`, or else the last ones of `route`.
pub(super) async fn show(visit: Arc<Visit>) -> PageResult {
    let (engine, fields) = (visit.engine(), &visit.fields);
    let (state, after) = (fields.parsed("state")?, fields.get("after"));
    let (mut values, found) = match fields.get("run") {
        Some(id) => {
            let run = engine.run_progress(id).await?.run;
            if run.action != RunAction::Verify {
                return Err(Refusal::bad_request("this run verifies nothing"));
            }
            let values = json!({"run": run, "counts": run.verified, "at": run.created_at, "routes": run.routes});
            (values, engine.run_findings(id, state, after, ROWS_PER_PAGE).await?)
        }
        None => {
            let route = fields.need("route")?;
            let (queue, last) =
                (engine.queues(Some(route), None, None).await?.pop(), engine.route_verified(route).await?);
            let at = last.as_ref().map(|last| last.verified_at);
            let values = json!({"queue": queue, "counts": last, "at": at, "routes": [route]});
            (values, engine.route_findings(route, state, after, ROWS_PER_PAGE).await?)
        }
    };
    values["records"] = found.items.iter().map(shown).collect();
    values["next"] = json!(found.next);
    visit.show("verification.html", values)
}

fn shown(record: &VerifiedRecord) -> Value {
    let mut shown = json!(record);
    shown["id"] = json!(record.finding.id.as_ref().map(cell));
    shown["fields"] = record.finding.fields.iter().map(|it| compared(&it.field, &it.expected, &it.actual)).collect();
    shown
}

pub(super) async fn start(visit: Arc<Visit>) -> PageResult {
    let mode = match visit.fields.need("mode")? {
        "report" => VerifyMode::Report,
        "repair" => VerifyMode::Repair,
        _ => return Err(Refusal::bad_request("`mode` is `report` or `repair`")),
    };
    let routes = vec![visit.fields.need("route")?.to_owned()];
    let options = RunOptions { routes, action: RunAction::Verify, mode, ..RunOptions::default() };
    go_to("run", &[("id", Some(visit.operator.start_run(options).await?.run.as_str()))])
}
