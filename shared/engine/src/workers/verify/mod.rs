//! The verify job: it compares one partition's mapped rows with what its target or table holds.
//!
//! The target's listing and the mapped rows are both sorted by id into segment files, and then walked side by side.
//! What seems to differ is read once more by itself. The job runs beside reads and delivery, and holds neither up.

mod compare;
mod confirm;
mod expected;
mod finish;
mod listing;
mod progress;
mod repair;
mod table;

use std::sync::Arc;
use std::time::Duration;

use erpsync_core::job::{PendingRequest, VerifyMode};
use erpsync_core::target_reader::TargetReader;

use self::expected::Subject;
use self::progress::{Progress, Step, Worksheet};
use crate::base::{BackOff, Config, Error, Fault, Job, RemoteError, Request, Result, Write};
use crate::records::{PartitionRef, checkpoint_key};
use crate::runtime::{Slice, SliceEnd, doubling_delay};
use crate::workers::target::{Destination, delivery_hold};

/// An interrupted verification that is younger than this also serves the same request, if that is made again.
const WORTH_CONTINUING_FOR: Duration = Duration::from_secs(3600);
const WAITS_BEFORE_FAILING: u32 = 5;
const FIRST_WAIT: Duration = Duration::from_secs(120);
const LONGEST_WAIT: Duration = Duration::from_secs(1800);
/// How many records are read one by one between two chances to stop.
const READS_PER_BATCH: usize = 32;

/// Why a step stopped early.
enum Interruption {
    /// The checkpoint is saved.
    Pause(SliceEnd),
    Cancelled,
    Target(RemoteError),
    Engine(Error),
}

impl<E: Into<Error>> From<E> for Interruption {
    fn from(error: E) -> Self {
        Self::Engine(error.into())
    }
}

impl Interruption {
    fn refused(cause: impl Into<String>) -> Self {
        Self::Target(RemoteError::new(Fault::Refused, cause))
    }
}

struct Verifier<'a, 'w> {
    slice: &'a Slice<'a>,
    config: &'a Config,
    place: PartitionRef<'a>,
    subject: Subject<'a>,
    reader: Arc<dyn TargetReader>,
    sheet: &'w mut Worksheet<'a>,
}

pub(crate) async fn work(slice: &Slice<'_>, job: Job, route: &str, partition: &str) -> Result<SliceEnd> {
    match work_on(slice, job, PartitionRef { route, partition }).await {
        // Not even a checkpoint could be written, so it goes on from the last one.
        Err(Error::Rows(error)) => {
            let until = slice.runtime.now() + FIRST_WAIT;
            Ok(SliceEnd::Wait(BackOff { until, not_before: None, trouble: Some(error.to_string()) }))
        }
        other => other,
    }
}

async fn work_on(slice: &Slice<'_>, job: Job, place: PartitionRef<'_>) -> Result<SliceEnd> {
    let (runtime, PartitionRef { route, partition }) = (slice.runtime, place);
    let job = slice.take_request(job).await?;
    let Some(PendingRequest { sequence, request: Request::Verify(request), .. }) = &job.current else {
        return Ok(SliceEnd::Done);
    };
    slice.log_as(Some(route), Some(partition), request.run.as_deref());
    let stored = runtime.db.record::<Progress>(&checkpoint_key(slice.id)).await?;
    let progress = match stored.filter(|progress| progress.sequence == *sequence) {
        Some(progress) => with_repeated_request(slice, &job, progress).await?,
        None => Progress::new(*sequence, request.clone(), runtime.now()),
    };
    let config = runtime.config_of(request.config, request.mode == VerifyMode::Preview).await?;
    let mut sheet = Worksheet::new(slice, place, progress);
    let error = match verify(&config, place, &mut sheet).await {
        Ok(()) => None,
        Err(Interruption::Pause(end)) => return Ok(end),
        Err(Interruption::Cancelled) => Some("the run was cancelled".to_owned()),
        Err(Interruption::Engine(Error::Rows(error))) => Some(error.to_string()),
        Err(Interruption::Engine(error)) => return Err(error),
        Err(Interruption::Target(error)) => match back_off(&sheet, &error) {
            None => Some(error.message),
            Some(back_off) => {
                sheet.progress.failures += 1;
                return sheet.save().await.map(|()| SliceEnd::Wait(back_off));
            }
        },
    };
    finish::finish(sheet, place, error).await
}

/// Lets an interrupted verification serve the request behind it, which is often the same command given again.
async fn with_repeated_request(slice: &Slice<'_>, job: &Job, mut progress: Progress) -> Result<Progress> {
    let began = progress.report.started_at;
    let Some((current, next)) = job.current.as_ref().zip(job.pending.as_ref()) else { return Ok(progress) };
    if slice.lease.took_over
        && slice.runtime.now() < began + WORTH_CONTINUING_FOR
        && current.request.merge(&next.request).is_some()
        && progress.step.is_first_reading()
    {
        progress.sequence = next.sequence;
        progress.note(format!("went on with the verification that began at {began:.0}"));
        slice.update_job(vec![Write::overwrite(checkpoint_key(slice.id), &progress)], Job::take_next).await?;
    }
    Ok(progress)
}

async fn verify<'a>(
    config: &'a Config,
    place: PartitionRef<'a>,
    sheet: &mut Worksheet<'a>,
) -> Result<(), Interruption> {
    if matches!(sheet.progress.step, Step::Ended) {
        return Ok(());
    }
    sheet.stop_if_cancelled().await?;
    let mut verifier = Verifier::open(config, place, sheet).await?;
    loop {
        verifier.sheet.merge_spills().await?;
        match verifier.sheet.progress.step.clone() {
            Step::Listing { cursor, rechecks } => verifier.list(cursor, rechecks).await?,
            Step::Mapping { after } => verifier.map_rows(after).await?,
            Step::Comparing { after } => verifier.compare(after).await?,
            Step::Repairing { after } => verifier.repair(after).await?,
            Step::Delivering { after, since } => verifier.await_delivery(after, since).await?,
            Step::Rechecking { after } => verifier.recheck(after).await?,
            Step::Ended => return Ok(()),
        }
    }
}

/// How long to wait after the target's error. `None` if the verification fails.
fn back_off(sheet: &Worksheet<'_>, error: &RemoteError) -> Option<BackOff> {
    let (failures, manual) = (sheet.progress.failures, sheet.progress.report.request.manual);
    let own = sheet.slice.runtime.now() + doubling_delay(FIRST_WAIT, failures + 1, LONGEST_WAIT);
    let (until, not_before) = match error.fault {
        Fault::Throttled { until } if failures >= WAITS_BEFORE_FAILING => (until.max(own), Some(until)),
        Fault::Rationed { until } | Fault::Throttled { until } => (until, Some(until)),
        Fault::Unclear | Fault::Unreachable if !manual && failures < WAITS_BEFORE_FAILING => (own, None),
        _ => return None,
    };
    Some(BackOff { until, not_before, trouble: Some(error.message.clone()) })
}

impl<'a, 'w> Verifier<'a, 'w> {
    async fn open(
        config: &'a Config,
        place: PartitionRef<'a>,
        sheet: &'w mut Worksheet<'a>,
    ) -> Result<Self, Interruption> {
        let (slice, is_preview) = (sheet.slice, sheet.progress.report.request.mode == VerifyMode::Preview);
        let runtime = slice.runtime;
        let to = Destination::of(config, place)?.ok_or_else(|| Interruption::refused("it has no target"))?;
        let hold = delivery_hold(runtime, config, place.route, Some(place.partition)).await?.filter(|_| !is_preview);
        if let Some(cause) = config.obstacle(&to.lane.connection, runtime.now()).or(hold) {
            return Err(Interruption::refused(cause));
        }
        let reader = runtime.connectors.reader(config, place.route, place.partition, &to.lane.partition).await;
        let reader = reader.map_err(Interruption::Target)?;
        if reader.listing().is_none() && !reader.gets() {
            return Err(Interruption::refused(
                "its target cannot be read; add `read` to `target`, with a `list` such as `GET /products`, \
                 or a `get` such as `GET /products/${id}`",
            ));
        }
        let subject = Subject::open(runtime, config, place, is_preview).await?;
        Ok(Self { slice, config, place, subject, reader, sheet })
    }

    fn mode(&self) -> VerifyMode {
        self.sheet.progress.report.request.mode
    }

    fn is_whole(&self) -> bool {
        self.sheet.progress.report.request.keys.is_empty()
    }

    /// After each wait it is halved, so that even a small limit on requests lets a batch through.
    fn reads_per_batch(&self) -> usize {
        (READS_PER_BATCH >> self.sheet.progress.failures.min(READS_PER_BATCH.ilog2())).max(1)
    }
}
