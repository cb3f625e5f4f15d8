//! `examples/exact-ledger.yaml`, with fifty divisions.

use std::collections::BTreeSet;

use erpsync_engine::{ConsentView, PartitionResult, RouteStatus};
use erpsync_sandbox::exact_online::{ExactDivision, ExactJournal, ExactOnline};
use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::runner::{Runner, local_http};
use crate::client::Endpoint;
use crate::commands::connect::await_consent;
use crate::commands::run::RunReport;
use crate::failure::{Failure, Result};

const EXAMPLE: (&str, &str) = ("exact-ledger.yaml", include_str!("../../../../examples/exact-ledger.yaml"));

pub(super) async fn scenario(runner: &mut Runner<'_>) -> Result<()> {
    let exact = ExactOnline::start().map_err(Failure::failed)?;
    let divisions: Vec<ExactDivision> = (700_001..=700_050).map(|code| exact.division(code)).collect();
    divisions.iter().for_each(|division| division.seed(4, 5));
    let secrets = [
        ("EXACT_CLIENT_ID", ExactOnline::CLIENT_ID),
        ("EXACT_CLIENT_SECRET", ExactOnline::CLIENT_SECRET),
        ("EXACT_WEBHOOK_SECRET", ExactOnline::WEBHOOK_SECRET),
    ];
    runner.activate(EXAMPLE, &[("https://start.exactonline.nl", exact.url())], &secrets).await?;

    consent(runner).await?;
    let seen = json!({"subscriptions": runner.subscribe().await?});
    runner.report_step("set-up", "A person gives consent, and each division is subscribed to its topics.", seen)?;

    let run = runner.run(json!({"all": true})).await?;
    runner.report_step("first load", "Three tables are copied from every division.", seen_of(&run, &exact))?;
    for RouteStatus { route, .. } in runner.status().await? {
        runner.post(["routes", &route, "webhooks", "assume-live"]).await?;
    }

    let lines = || [json!({"AmountDC": 121.5}), json!({"AmountDC": -121.5})];
    divisions[6].post_entry(ExactJournal::Sales, lines());
    divisions[20].post_entry(ExactJournal::Bank, lines());
    let booked = divisions[41].rows("TransactionLines");
    divisions[41].delete_entry(booked[0]["EntryID"].as_str().unwrap_or_default());
    block_in_place(|| exact.deliver());
    let run = runner.run(json!({"all": true})).await?;
    runner.report_step("trickle", "Two divisions book an entry, and a third deletes one.", seen_of(&run, &exact))?;

    let run = runner.run(json!({"all": true})).await?;
    runner.report_step("quiet run", "Nothing changes.", seen_of(&run, &exact))?;

    divisions[12].post_entry(ExactJournal::Stock, lines());
    let run = runner.run(json!({"routes": ["ledger-lines"], "approach": "incremental"})).await?;
    let story = "A stock entry has no topic, so it takes the daily read.";
    runner.report_step("morning read", story, seen_of(&run, &exact))?;

    let ledger = runner.status().await?.into_iter().find(|status| status.route == "ledger-lines");
    let seen = json!({
        "ledger_lines_in_exact": divisions.iter().map(|division| division.rows("TransactionLines").len()).sum::<usize>(),
        "ledger_lines_replicated": ledger.map(|status| status.rows),
        "most_calls_of_a_division": divisions.iter().map(|division| division.usage().calls).max(),
        "calls_beyond_a_quota": divisions.iter().map(|division| division.usage().throttled).sum::<usize>(),
        "broken_rules": exact.violations(),
    });
    runner.report_step("totals", "A division has 60 calls a minute and 5,000 a day.", seen)?;
    runner.finish().await
}

/// Acts as the person's browser, which the twin redirects back at once.
async fn consent(runner: &Runner<'_>) -> Result<()> {
    let asked: ConsentView = runner.client.post(Endpoint::new(["connections", "exact", "consent"])).await?;
    let page = local_http()?.get(asked.url.clone().unwrap_or_default()).send().await;
    page.and_then(reqwest::Response::error_for_status).map_err(Failure::failed)?;
    await_consent(&runner.client, asked).await.map(drop)
}

fn seen_of(run: &RunReport, exact: &ExactOnline) -> Value {
    let total = |count: fn(&PartitionResult) -> u64| run.partitions.iter().map(count).sum::<u64>();
    let paths: Vec<String> = exact.take_log().into_iter().map(|exchange| exchange.request.path).collect();
    let reads: Vec<&str> = paths.iter().filter_map(|path| Some(path.split_once("/sync/")?.0)).collect();
    json!({
        "divisions_read": BTreeSet::from_iter(&reads).len(),
        "calls_to_sync_endpoints": reads.len(),
        "rows_inserted": total(|result| result.inserted),
        "rows_deleted": total(|result| result.deleted),
    })
}
