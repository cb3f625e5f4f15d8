//! The part of `plan --connect` that reads a target: what delivering every row would meet there.

use erpsync_core::job::VerifyMode;
use erpsync_engine::{OnDifference, RecordState, RunAction, RunOptions, RunView, VerifiedRecord};

use super::findings;
use super::plan::change;
use super::run::start_and_follow;
use crate::client::Client;
use crate::failure::{Exit, Failure, Result};
use crate::output::{count, indented, or_dash};

const RECORDS_PER_STATE: usize = 10;

/// Compares the route's rows, as the draft maps them, with its target. What keeps it from that is added to `notes`.
/// `None` if nothing was compared.
pub(super) async fn run(client: &Client, route: &str, notes: &mut Vec<String>) -> Result<Option<RunView>> {
    let (routes, action, mode) = (vec![route.to_owned()], RunAction::Verify, VerifyMode::Preview);
    let not_compared = |why: &String| format!("the target was not compared: {why}");
    // A token that may not start runs is refused for every route, and each then says so.
    let run = match start_and_follow(client, &RunOptions { routes, action, mode, ..RunOptions::default() }).await {
        Err(Failure::Error { exit: Exit::WrongCall, body }) => {
            notes.push(not_compared(&body.error));
            return Ok(None);
        }
        other => other?,
    };
    notes.extend(run.problems.iter().map(not_compared).chain(run.notes.iter().cloned()));
    let totals = run.totals.unwrap_or_default();
    Ok((totals.partitions > totals.failed_partitions).then_some(run))
}

pub(super) fn explain(on_difference: OnDifference) -> Option<&'static str> {
    match on_difference {
        OnDifference::Overwrite => None,
        OnDifference::Conflict => Some(
            "the route is one of a pair, so fields that differ are not overwritten: \
             they become conflicts, which `erpsync queue resolve` settles",
        ),
        OnDifference::Keep => Some(
            "fields that differ are not overwritten, since the target takes each record only once, or wins conflicts",
        ),
    }
}

pub(super) async fn describe(client: &Client, run: &RunView, on_difference: OnDifference) -> Result<Vec<String>> {
    let counts = run.verified.unwrap_or_default();
    let (fate, verb) = match on_difference {
        OnDifference::Overwrite => ("would be overwritten", "overwrite"),
        OnDifference::Conflict => ("would be in conflict", "conflict"),
        OnDifference::Keep => ("would stay different", "keep"),
    };
    let kinds = [
        (RecordState::Differing, counts.differing, fate, verb),
        (RecordState::Missing, counts.missing, "would be new", "new"),
        (RecordState::Extra, counts.extra, "only in the target", "only in the target:"),
        (RecordState::Unknown, counts.unknown, "not compared", "not compared:"),
    ];
    let said = kinds.iter().filter(|(state, count, ..)| *state != RecordState::Unknown || *count > 0);
    let said: String = said.map(|(_, count, fate, _)| format!(", {count} {fate}")).collect();
    let mut lines = vec![format!("{} already{said}.", count(counts.matching, "record matches", "records match"))];
    for (state, all, _, verb) in kinds.into_iter().filter(|kind| kind.1 > 0) {
        let first = findings::first(client, run, Some(state), RECORDS_PER_STATE).await?;
        lines.extend(first.iter().flat_map(|record| sample(verb, record)));
        let more = all.saturating_sub(first.len() as u64);
        lines.extend((more > 0).then(|| format!("and {more} more; --json has all")));
    }
    Ok(lines)
}

/// Each field goes from the target's value to the mapped one.
fn sample(verb: &str, VerifiedRecord { partition, finding, .. }: &VerifiedRecord) -> Vec<String> {
    let name = finding.key.as_ref().map_or_else(|| format!("id {}", or_dash(finding.id.as_ref())), ToString::to_string);
    let error = finding.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
    let fields =
        finding.fields.iter().map(|it| change(&it.field, Some(&it.actual.to_string()), Some(&it.expected.to_string())));
    std::iter::once(format!("{verb} {name} ({partition}){error}")).chain(indented(fields)).collect()
}
