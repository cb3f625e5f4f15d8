//! What a verification has found: its counts in words, and its records, of which there may be millions.

use erpsync_engine::{Listing, RecordState, RunView, VerifiedRecord, VerifyCounts};
use serde::Serialize;
use serde_json::json;

use crate::client::{Client, Endpoint};
use crate::failure::Result;
use crate::output::{Output, word};

/// The most that the API gives.
const RECORDS_PER_CALL: usize = 10_000;

/// How many records are listed for these counts.
pub(super) fn listed(counts: &VerifyCounts) -> u64 {
    counts.differing + counts.missing + counts.extra + counts.queued + counts.parked + counts.unknown
}

/// As in `7 matching, 1 differing, 0 missing, 0 extra`. The rarer counts follow unless they are 0.
pub(super) fn in_words(counts: &VerifyCounts) -> String {
    let VerifyCounts { matching, differing, missing, extra, repaired, queued, parked, unknown, excluded } = *counts;
    let rarer = [
        (repaired, "repaired"),
        (queued, "queued"),
        (parked, "parked"),
        (unknown, "not compared"),
        (excluded, "left out"),
    ];
    let rarer: String = rarer.iter().filter(|it| it.0 > 0).map(|(count, what)| format!(", {count} {what}")).collect();
    format!("{matching} matching, {differing} differing, {missing} missing, {extra} extra{rarer}")
}

/// `None` if the run has no records. One that failed early may have no report to ask for either.
fn endpoint(run: &RunView) -> Option<Endpoint> {
    run.verified.filter(|counts| listed(counts) > 0).map(|_| Endpoint::new(["runs", &run.run, "findings"]))
}

pub(super) async fn first(
    client: &Client,
    run: &RunView,
    state: Option<RecordState>,
    limit: usize,
) -> Result<Vec<VerifiedRecord>> {
    let Some(endpoint) = endpoint(run) else { return Ok(Vec::new()) };
    client.list_up_to(endpoint.with("state", state.map(word)).with("limit", Some(limit)), limit).await
}

/// Writes one JSON object with the run's counts, its own fields, and all its `records`.
pub(super) async fn write_json(client: &Client, run: &RunView, output: &mut Output) -> Result<()> {
    #[derive(Serialize)]
    struct Head<'a> {
        #[serde(flatten)]
        counts: VerifyCounts,
        #[serde(flatten)]
        run: &'a RunView,
    }
    output.open_object(&Head { counts: run.verified.unwrap_or_default(), run }, "records")?;
    output.write(b"[")?;
    if let Some(endpoint) = endpoint(run) {
        let mut separator = "\n";
        let write = |Listing::<VerifiedRecord> { items, next }| {
            for record in items {
                output.write_json(&format!("{}{}", std::mem::replace(&mut separator, ",\n"), json!(record)))?;
            }
            Ok(next)
        };
        client.get_parts(endpoint.with("limit", Some(RECORDS_PER_CALL)), write).await?;
    }
    output.write(b"]}")
}
