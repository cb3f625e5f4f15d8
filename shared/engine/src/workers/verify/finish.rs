//! Ends a verification: stores its report, and removes the files and reports that are no longer needed.

use erpsync_core::job::VerifyMode;

use super::progress::{Pile, Step, Worksheet};
use crate::base::{Expect, OutcomeKind, Result, Write, json};
use crate::records::{LastVerified, PartitionRef, Report, VerifyCounts, checkpoint_key};
use crate::runtime::SliceEnd;

pub(super) async fn finish(
    mut sheet: Worksheet<'_>,
    place: PartitionRef<'_>,
    error: Option<String>,
) -> Result<SliceEnd> {
    let (slice, runtime) = (sheet.slice, sheet.slice.runtime);
    if let Some(error) = error {
        // Counts of a part would read as those of the whole.
        if sheet.progress.step.is_first_reading() {
            sheet.discard_findings();
            sheet.progress.report.counts = VerifyCounts::default();
        }
        sheet.progress.report.error = Some(format!("{place}: {error}"));
    }
    // Once this is stored, no worker adds a file that the report needs.
    sheet.progress.step = Step::Ended;
    sheet.save().await?;
    let (findings, extras) = (sheet.layers(Pile::Findings), sheet.layers(Pile::Extras));
    let (sequence, report) =
        (sheet.progress.sequence, Report { findings, extras, ended_at: Some(runtime.now()), ..sheet.progress.report });
    let needed = [&report.findings[..], &report.extras].concat();
    runtime.replica.remove_unused(&place.report_folder(report.first_sequence), &needed).await?;

    let mut writes = vec![Write::delete(checkpoint_key(slice.id), Expect::Anything)];
    writes.push(Write::overwrite(Report::item_key(place, sequence), &report));
    let last = runtime.db.record::<LastVerified>(&LastVerified::item_key(place)).await?;
    let mut earlier = runtime.db.range::<Report>(&Report::range(place)).await?;
    earlier.retain(|stored| stored.record.first_sequence < report.first_sequence);
    for stored in earlier.into_iter().skip(Report::KEPT - 1) {
        if last.as_ref().is_none_or(|last| Report::item_key(place, last.sequence) != stored.key) {
            runtime.replica.remove_unused(&place.report_folder(stored.record.first_sequence), &[]).await?;
            writes.push(Write::delete(stored.key, Expect::Anything));
        }
    }
    let Report { request, counts, started_at, error, .. } = report;
    if request.mode != VerifyMode::Preview && error.is_none() && request.keys.is_empty() {
        writes.push(Write::overwrite(LastVerified::item_key(place), &LastVerified { sequence, started_at, counts }));
    }
    if request.mode != VerifyMode::Preview && counts.differing + counts.missing > 0 {
        let mut detail = json!(counts);
        (detail["route"], detail["partition"], detail["run"]) =
            (place.route.into(), place.partition.into(), json!(request.run));
        writes.extend(slice.outcome_event(OutcomeKind::TargetMismatch, detail));
    }
    slice.serve(writes).await?;
    let VerifyCounts { matching, differing, missing, extra, repaired, .. } = counts;
    match error {
        Some(error) => tracing::error!(error, "the verification failed"),
        None => tracing::info!(matching, differing, missing, extra, repaired, "the verification ended"),
    }
    Ok(SliceEnd::Done)
}
