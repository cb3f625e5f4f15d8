//! `verify`: compare targets with the mapped rows, and print what does not match.

use erpsync_core::job::VerifyMode;
use erpsync_engine::{RunAction, RunState, RunView, VerifiedRecord};
use serde_json::json;

use super::findings;
use super::results::ending;
use super::retention::clean_up_after_run;
use super::run::{exit_of, start_and_follow, warn_of_edited_file};
use crate::args::VerifyArgs;
use crate::client::Client;
use crate::failure::{Exit, Result};
use crate::output::{Output, count, excerpts, or_dash, table_of_rows, tell, unless_closed, word};

const RECORDS_SHOWN: usize = 20;
const FIELDS_SHOWN: usize = 5;
const CHARACTERS_PER_VALUE: usize = 40;

pub(super) async fn verify(client: &Client, args: &VerifyArgs, output: &mut Output) -> Result<Exit> {
    warn_of_edited_file(client).await;
    let mut options = json!(args);
    options["action"] = json!(RunAction::Verify);
    options["mode"] = json!(if args.repair { VerifyMode::Repair } else { VerifyMode::Report });
    let run = start_and_follow(client, &options).await?;
    unless_closed(match output.json {
        true => findings::write_json(client, &run, output).await.and_then(|()| output.write(b"\n")),
        false => output.say_all(&describe(&run, &findings::first(client, &run, None, RECORDS_SHOWN).await?)),
    })?;
    output.finish()?;
    run.notes.iter().for_each(|note| tell(&format!("warning: {note}")));
    run.problems.iter().for_each(|problem| tell(&format!("error: {problem}")));
    clean_up_after_run(client).await;
    Ok(exit_of(&run))
}

fn describe(run: &RunView, first: &[VerifiedRecord]) -> Vec<String> {
    let (counts, mut lines) = (run.verified.unwrap_or_default(), Vec::new());
    if !first.is_empty() {
        let header = ["ROUTE", "PARTITION", "KEY", "ID", "STATE", "FIELD", "EXPECTED", "ACTUAL", "ERROR"];
        lines = table_of_rows(header, first.iter().flat_map(rows));
    }
    let more = findings::listed(&counts).saturating_sub(first.len() as u64);
    lines.extend((more > 0).then(|| format!("and {}; --json has all.", count(more, "more record", "more records"))));
    let has_failed = matches!(run.state, RunState::Failed | RunState::Cancelled);
    let found = match findings::in_words(&counts) {
        _ if has_failed && counts.matching + findings::listed(&counts) == 0 => "nothing was compared".to_owned(),
        words if has_failed => format!("in the part that was compared, {words}"),
        words => words,
    };
    lines.push(format!("Run {} {}: {found}.", run.run, ending(run)));
    lines
}

/// A row for each field that differs. Only the first names the record.
fn rows(VerifiedRecord { route, partition, finding }: &VerifiedRecord) -> Vec<[String; 9]> {
    let mut rows = vec![<[String; 9]>::default(); finding.fields.len().clamp(1, FIELDS_SHOWN)];
    let id = finding.id.as_ref().map(|id| id.as_str().map_or_else(|| id.to_string(), str::to_owned));
    let state = word(finding.state) + if finding.repaired { ", repaired" } else { "" };
    rows[0][..5].clone_from_slice(&[
        route.clone(),
        partition.clone(),
        or_dash(finding.key.as_ref()),
        or_dash(id),
        state,
    ]);
    rows[0][8] = finding.error.clone().unwrap_or_default();
    for (row, it) in rows.iter_mut().zip(&finding.fields) {
        let [expected, actual] = excerpts([&it.expected.to_string(), &it.actual.to_string()], CHARACTERS_PER_VALUE);
        row[5..8].clone_from_slice(&[it.field.clone(), expected, actual]);
    }
    if let more @ 1.. = finding.fields.len().saturating_sub(FIELDS_SHOWN) {
        rows.push(std::array::from_fn(|column| if column == 5 { format!("and {more} more") } else { String::new() }));
    }
    rows
}
